//! The client's calls, other than opening a session and prompting it.

use std::time::Duration;

use acp_types::*;

use super::encode::{CustomNotification, CustomRequest};
use super::event::Event;
use super::ids::{CallId, SessionKey};
use super::state::{ClientMachine, Purpose};
use crate::error::{Error, ErrorKind, Result};
use crate::paths::{check_absolute, without_verbatim_prefix};
use crate::protocol::settings::not_offered;
use crate::rpc::{Class, Reply};

/// Something to [ask](ClientMachine::call) of the agent.
#[derive(Debug)]
#[non_exhaustive]
pub enum Command {
    /// Log in by one of the methods that the agent offers.
    Authenticate(AuthMethodId),
    /// Forget the login.
    Logout,
    /// One page of the agent's sessions, answered with a [`ListSessionsResponse`].
    ListSessions(ListSessionsRequest),
    /// Remove a session from the agent's history. If it is open, it ends.
    DeleteSession(SessionId),
    /// Switch to one of a session's modes. The change also appears in its stream.
    SetMode(SessionKey, SessionModeId),
    /// Set an option to a value that it offers. The new options also appear in the stream.
    SetConfig(SessionKey, SessionConfigId, SessionConfigValue),
    /// Cancel a session's turn and close it. An agent that cannot close is only told to cancel.
    Close(SessionKey),
    /// Call a custom method.
    Custom(CustomRequest),
}

impl ClientMachine {
    /// Starts a call, which ends with one [`Event::Answered`].
    ///
    /// # Errors
    ///
    /// If the agent did not offer what is asked for, the session is not open, too many calls are in
    /// flight or the connection has ended. Nothing is sent then.
    pub fn call(&mut self, command: Command, now: Duration) -> Result<CallId> {
        match command {
            Command::Authenticate(id) => {
                let is_meant = |it: &_| matches!(it, AuthMethod::Agent(method) if method.id == id);
                if !self.encoder.hello()?.auth_methods.iter().any(is_meant) {
                    return Err(not_offered("login method", id.as_str()));
                }
                self.send_standard(&AuthenticateRequest::new(id), Purpose::Plain)
            }
            Command::Logout => {
                self.check_served(Method::Logout)?;
                self.send_standard(&LogoutRequest::new(), Purpose::Plain)
            }
            Command::ListSessions(mut request) => {
                if let Some(cwd) = &mut request.cwd {
                    *cwd = without_verbatim_prefix(cwd);
                    check_absolute("cwd", cwd)?;
                }
                self.check_served(Method::SessionList)?;
                self.send_standard(&request, Purpose::Plain)
            }
            Command::DeleteSession(id) => {
                self.check_served(Method::SessionDelete)?;
                let key = self.keys.get(&id).copied();
                key.into_iter().for_each(|key| self.cancel_turn(key, now));
                let purpose = key.map_or(Purpose::Plain, Purpose::Delete);
                self.send_standard(&DeleteSessionRequest::new(id), purpose)
            }
            Command::SetMode(key, mode) => {
                let (id, session) = self.open_session(key)?;
                session.settings.clone().set_mode(&mode)?;
                let request = SetSessionModeRequest::new(id, &mode);
                self.send_standard(&request, Purpose::SetMode(key, mode))
            }
            Command::SetConfig(key, option, value) => {
                let (id, session) = self.open_session(key)?;
                session.settings.clone().set_option(&option, &value)?;
                let request = SetSessionConfigOptionRequest::new(id, option, value);
                self.send_standard(&request, Purpose::SetConfig(key))
            }
            Command::Close(key) => self.close(key, now),
            Command::Custom(CustomRequest(request)) => self.send_awaited(request, Purpose::Plain),
        }
    }

    /// Nobody waits for this call any more. The agent is told, and no event follows. If the agent
    /// carries it out all the same, the session still shows the change.
    pub fn abandon(&mut self, call: CallId) {
        if self.awaited.remove(&call) {
            if matches!(self.rpc.pending.get(&call.0), Some(Purpose::Plain)) {
                self.rpc.pending.remove(&call.0);
            }
            self.rpc.withdraw(call.0);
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

    fn close(&mut self, key: SessionKey, now: Duration) -> Result<CallId> {
        if let (Ok((id, _)), Ok(())) =
            (self.open_session(key), self.check_served(Method::SessionClose))
        {
            let request = CloseSessionRequest::new(id);
            self.cancel_turn(key, now);
            return self.send_standard(&request, Purpose::Close(key));
        }
        self.walk_away(key, &Error::cancelled("the session was closed"));
        let call = CallId(self.rpc.ids.next());
        self.events.push_back(Event::Answered(call, Ok(Reply::null())));
        Ok(call)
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

    fn send_standard<R: Request>(&mut self, params: &R, purpose: Purpose) -> Result<CallId> {
        self.send_awaited(self.encoder.standard(params)?, purpose)
    }

    fn send_awaited(&mut self, request: (i64, String), purpose: Purpose) -> Result<CallId> {
        let call = CallId(request.0);
        self.rpc.send_request(request, Class::Call, purpose)?;
        self.awaited.insert(call);
        Ok(call)
    }
}
