//! The client's calls, other than opening a session and prompting it.

use std::sync::Arc;
use std::time::Duration;

use acp_types::*;

use super::command::{Command, WholeRequest};
use super::encode::{CustomNotification, CustomRequest};
use super::event::Event;
use super::ids::{CallId, SessionKey};
use super::state::{ClientMachine, Purpose, Scope};
use crate::error::{Error, ErrorKind, Result, quoted};
use crate::paths::{check_absolute, without_verbatim_prefix};
use crate::protocol::content::check_prompt;
use crate::protocol::settings::not_offered;
use crate::rpc::{Class, Reply};

impl ClientMachine {
    /// Starts a call, which ends with one [`Event::Answered`].
    ///
    /// # Errors
    ///
    /// If the agent did not offer what is asked for, the session is not open, too many calls are in
    /// flight or the connection has ended. Nothing is sent then.
    pub fn call(&mut self, command: Command, now: Duration) -> Result<CallId> {
        let request = match command {
            Command::Authenticate(id) => AuthenticateRequest::new(id).into(),
            Command::Logout => LogoutRequest::new().into(),
            Command::ListSessions(request) => request.into(),
            Command::DeleteSession(id) => DeleteSessionRequest::new(id).into(),
            Command::SetMode(key, mode) => {
                SetSessionModeRequest::new(self.open_session(key)?.0, mode).into()
            }
            Command::SetConfig(key, option, value) => {
                let (id, session) = self.open_session(key)?;
                session.settings.clone().set_option(&option, &value)?;
                SetSessionConfigOptionRequest::new(id, option, value).into()
            }
            Command::Close(key) => match self.open_session(key) {
                Ok((id, _)) => CloseSessionRequest::new(id).into(),
                Err(_) => return Ok(self.close_unasked(key)),
            },
            Command::Steer(turn, prompt) => self.steering(turn, prompt)?.into(),
            Command::Whole(request) => request,
            Command::Custom(CustomRequest(request)) => {
                return self.send_awaited(request, Purpose::Plain);
            }
        };
        self.send_whole(request, now)
    }

    /// Nobody waits for this call any more. The agent is told, and no event follows. If the agent
    /// carries it out all the same, the session still shows the change.
    pub fn abandon(&mut self, call: CallId) {
        if self.awaited.remove(&call) {
            if matches!(self.rpc.pending.get(&call.0), Some(Purpose::Plain)) {
                self.rpc.pending.remove(&call.0);
            }
            self.rpc.withdraw(call.0);
            self.cancel_questions(|_, question| question.scope == Scope::Call(call.0));
        }
    }

    /// Sends a custom notification.
    ///
    /// # Errors
    ///
    /// If the connection has ended.
    pub fn notify(&mut self, notification: CustomNotification) -> Result<()> {
        self.rpc.check_open()?;
        self.rpc.outbox.push(notification.0, Class::Call);
        Ok(())
    }

    /// An open session's modes, as the agent last reported them.
    pub fn modes(&self, session: SessionKey) -> Option<&SessionModeState> {
        self.open_session(session).ok()?.1.settings.modes.as_ref()
    }

    /// A session's options as the agent last reported them, without those of an unknown type.
    ///
    /// # Errors
    ///
    /// If the session is not open.
    pub fn config_options(&self, session: SessionKey) -> Result<&[SessionConfigOption]> {
        Ok(&self.open_session(session)?.1.settings.options)
    }

    /// The agent's whole answer to the opening of a session. That to a load, a resume or a fork has the
    /// same members.
    pub fn opening_answer(&self, session: SessionKey) -> Option<&Arc<NewSessionResponse>> {
        self.sessions.get(&session)?.opening_answer.as_ref()
    }

    fn send_whole(&mut self, request: WholeRequest, now: Duration) -> Result<CallId> {
        match request {
            WholeRequest::Authenticate(request) => {
                check_login(&request.method_id, &self.encoder.hello()?.auth_methods)?;
                self.send_standard(&request, Purpose::Plain)
            }
            WholeRequest::Logout(request) => self.send_standard(&request, Purpose::Plain),
            WholeRequest::AuthStatus(request) => self.send_standard(&request, Purpose::Plain),
            WholeRequest::ListSessions(mut request) => {
                if let Some(cwd) = &mut request.cwd {
                    *cwd = without_verbatim_prefix(cwd);
                    check_absolute("cwd", cwd)?;
                }
                self.send_standard(&request, Purpose::Plain)
            }
            WholeRequest::DeleteSession(request) => {
                self.check_served(Method::SessionDelete)?;
                let key = self.keys.get(&request.session_id).copied();
                key.into_iter().for_each(|key| self.cancel_turn(key, now));
                self.send_standard(&request, key.map_or(Purpose::Plain, Purpose::Delete))
            }
            WholeRequest::SetTitle(request) => {
                let key = self.keys.get(&request.session_id).copied();
                self.send_standard(&request, key.map_or(Purpose::Plain, Purpose::SetTitle))
            }
            WholeRequest::SetMode(request) => {
                let (key, session) = self.named_session(&request.session_id)?;
                session.settings.clone().set_mode(&request.mode_id)?;
                #[cfg(feature = "v2")]
                if self.encoder.is_v2() {
                    return self.set_by_category(
                        request.session_id,
                        true,
                        request.mode_id.as_str(),
                        request.meta,
                    );
                }
                self.send_standard(&request, Purpose::SetMode(key, request.mode_id.clone()))
            }
            WholeRequest::SetConfig(request) => self.set_config(request),
            #[cfg(feature = "v2")]
            WholeRequest::SetModel(request) if self.encoder.is_v2() => self.set_by_category(
                request.session_id,
                false,
                request.model_id.as_str(),
                request.meta,
            ),
            WholeRequest::SetModel(request) => {
                let (key, _) = self.named_session(&request.session_id)?;
                self.send_standard(&request, Purpose::SetModel(key, request.model_id.clone()))
            }
            WholeRequest::Steer(request) => {
                self.named_session(&request.session_id)?;
                let agent = &self.encoder.hello()?.agent_capabilities;
                check_prompt(&request.prompt, &agent.prompt_capabilities)?;
                #[cfg(feature = "v2")]
                if let Some(reading) =
                    self.stream_of(&request.session_id).and_then(|key| self.reading(key))
                {
                    reading.prompts.note_steering(&request.prompt);
                }
                self.send_standard(&request, Purpose::Plain)
            }
            WholeRequest::Close(request) => self.close(&request, now),
            #[cfg(feature = "v2")]
            WholeRequest::CancelToolCall(request) => {
                self.check_tool_call_cancel(&request.session_id, &request.tool_call_id)?;
                self.send_standard(&request, Purpose::Plain)
            }
            #[cfg(feature = "v2")]
            WholeRequest::CancelTerminal(request) => {
                self.check_cancel_offer(&request.session_id, |shown, speaker| {
                    shown.can_cancel_terminal(speaker, &request.terminal_id)
                })?;
                self.send_standard(&request, Purpose::Plain)
            }
        }
    }

    fn set_config(&mut self, request: SetSessionConfigOptionRequest) -> Result<CallId> {
        let (key, session) = self.named_session(&request.session_id)?;
        match request.value.as_str() {
            Some(model) if session.stands_for_models(&request.config_id) => {
                let mut set_model = SetSessionModelRequest::new(&request.session_id, model);
                set_model.meta = request.meta;
                self.send_standard(&set_model, Purpose::SetModelOption(key, model.into()))
            }
            _ => self.send_standard(&request, Purpose::SetConfig(key)),
        }
    }

    fn close(&mut self, request: &CloseSessionRequest, now: Duration) -> Result<CallId> {
        let Some(&key) = self.keys.get(&request.session_id) else {
            return self.send_standard(request, Purpose::Plain);
        };
        if self.open_session(key).is_err() || self.check_served(Method::SessionClose).is_err() {
            return Ok(self.close_unasked(key));
        }
        self.cancel_turn(key, now);
        self.send_standard(request, Purpose::Close(key))
    }

    /// Closes a session for which no answer of the agent's can be awaited.
    fn close_unasked(&mut self, key: SessionKey) -> CallId {
        self.walk_away(key, &Error::cancelled("the session was closed"));
        let call = CallId(self.rpc.ids.next());
        self.events.push_back(Event::Answered(call, Ok(Reply::null())));
        call
    }

    /// Takes the answer to a close or a delete. Returns whether the agent is rid of the session.
    pub(super) fn left(&mut self, key: SessionKey, result: &Result<Reply>) -> bool {
        let is_gone = result.as_ref().err().is_none_or(|it| it.meaning() == ErrorKind::NotFound);
        if is_gone {
            self.end_session(key, &Error::cancelled("the session was closed"));
        }
        is_gone
    }

    /// Puts the options that an answer confirmed into the stream, where the agent's own changes are.
    pub(super) fn configured(
        &mut self,
        key: SessionKey,
        reply: Reply,
        bytes: usize,
    ) -> Result<Reply> {
        let (set, list_bytes) = meter_lists(self.rpc.limits.request_bytes, || reply.parse());
        let SetSessionConfigOptionResponse { config_options, .. } = set?;
        // Some agents answer `{}`, which cannot mean that the option just set is gone.
        if !config_options.is_empty() {
            let update = ConfigOptionUpdate::new(config_options).into();
            self.push_update(key, update, None, bytes + list_bytes.unwrap_or(0));
        }
        Ok(reply)
    }

    /// Puts the model that an answer confirmed into the stream, as the value of its option.
    pub(super) fn model_set(&mut self, key: SessionKey, model: ModelId) {
        if let Some(options) = self.sessions.get_mut(&key).and_then(|it| it.set_model(model)) {
            self.push_update(key, ConfigOptionUpdate::new(options).into(), None, 0);
        }
    }

    /// The answer to `session/set_model`, for a caller who has set a config option.
    pub(super) fn as_config_answer(&self, key: SessionKey, reply: &Reply) -> Result<Reply> {
        let options = self.config_options(key).unwrap_or_default();
        let mut answer = SetSessionConfigOptionResponse::new(options.to_vec());
        if let Ok(SetSessionModelResponse { meta, unknown, .. }) = reply.parse() {
            (answer.meta, answer.unknown) = (meta, unknown);
        }
        Reply::of(&answer)
    }

    /// Puts the title that the agent has stored into the stream. It may differ from the one sent.
    pub(super) fn retitled(&mut self, key: SessionKey, reply: &Reply, bytes: usize) {
        if let Ok(SetSessionTitleResponse { title, .. }) = reply.parse() {
            let mut update = SessionInfoUpdate::new();
            update.title = Patch::Set(title);
            self.push_update(key, update.into(), None, bytes);
        }
    }

    pub(super) fn send_standard<R: Request>(
        &mut self,
        params: &R,
        purpose: Purpose,
    ) -> Result<CallId> {
        Method::from_name(R::METHOD).into_iter().try_for_each(|it| self.check_served(it))?;
        self.send_awaited(self.encoder.standard(params)?, purpose)
    }

    fn send_awaited(&mut self, request: (i64, String), purpose: Purpose) -> Result<CallId> {
        let call = CallId(request.0);
        self.rpc.send_request(request, purpose)?;
        self.awaited.insert(call);
        Ok(call)
    }
}

/// Only a login that the agent carries out itself is asked of it.
fn check_login(id: &AuthMethodId, offered: &[AuthMethod]) -> Result<()> {
    match offered.iter().find(|method| method.id() == Some(id)) {
        Some(AuthMethod::Agent(_)) => Ok(()),
        Some(_) => Err(Error::invalid_params(format!(
            "the login method {} is a command to run in a terminal",
            quoted(id.as_str())
        ))),
        None => Err(not_offered("login method", id.as_str())),
    }
}
