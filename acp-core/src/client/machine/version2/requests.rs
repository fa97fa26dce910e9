//! The requests that differ in version 2, and their answers.

use acp_types::*;
use serde::Serialize;

use crate::client::machine::ids::{CallId, SessionKey};
use crate::client::machine::state::{ClientMachine, Purpose};
use crate::error::{Error, Result};
use crate::protocol::capabilities::shows_boolean_options;
use crate::protocol::v2::settings::{read_commands, read_options};
use crate::protocol::v2::unpack::Unpacker;
use crate::protocol::{marks, models};
use crate::rpc::Reply;

/// The method and the params that stand for a request of version 1, unless it stays as it is.
pub(in crate::client::machine) fn write_request(
    method: &str,
    params: &impl Serialize,
) -> Result<Option<(&'static str, Json)>> {
    let same = || Json::new(params);
    Ok(Some(match Method::from_name(method) {
        Some(Method::Authenticate) => (v2::LoginAuthRequest::METHOD, same()?),
        Some(Method::Logout) => (v2::LogoutAuthRequest::METHOD, same()?),
        Some(method @ (Method::SessionNew | Method::SessionResume | Method::SessionFork)) => {
            (method.name(), Json::new(&write_opening(same()?.parse()?))?)
        }
        Some(Method::SessionLoad) => {
            let mut resume = write_opening(same()?.parse()?);
            resume.unknown.insert(
                "replayFrom",
                Json::new(&v2::ReplayFrom::from(v2::ReplayFromStart::new()))?,
            );
            (v2::ResumeSessionRequest::METHOD, Json::new(&resume)?)
        }
        Some(method @ Method::SessionSetConfigOption) => {
            (method.name(), Json::new(&write_change(same()?.parse()?)?)?)
        }
        _ => return Ok(None),
    }))
}

/// Every opening has the members of `session/new`, and a session's id passes as an unknown one.
fn write_opening(setup: NewSessionRequest) -> v2::NewSessionRequest {
    let mut request = v2::NewSessionRequest::new(setup.cwd);
    // Any other kind has been refused, since no agent of this version can advertise it.
    request.mcp_servers.extend(setup.mcp_servers.into_iter().filter_map(|server| match server {
        McpServer::Stdio(mut stdio) => {
            stdio.unknown.remove("type");
            Some(stdio.into())
        }
        McpServer::Http(http) => Some(http.into()),
        // This version's stable schema lacks the kind, so it passes as an unknown one.
        acp @ McpServer::Acp(_) => Json::new(&acp).and_then(|it| it.parse()).ok(),
        _ => None,
    }));
    (request.additional_directories, request.system_prompt) =
        (setup.additional_directories, setup.system_prompt);
    (request.meta, request.unknown) = (setup.meta, setup.unknown);
    request
}

fn write_change(
    change: SetSessionConfigOptionRequest,
) -> Result<v2::SetSessionConfigOptionRequest> {
    let value = match change.value {
        SessionConfigValue::Boolean(flag) => v2::SessionConfigValue::Boolean(flag),
        SessionConfigValue::ValueId(choice) => v2::SessionConfigValue::Id(choice),
        _ => return Err(Error::invalid_params("value: version 2 has no such type")),
    };
    let mut request =
        v2::SetSessionConfigOptionRequest::new(change.session_id, change.config_id, value);
    request.meta = change.meta;
    Ok(request)
}

/// The option of the category `mode`, and the modes that version 1 would have for it.
pub(super) fn modes_of(
    options: &[SessionConfigOption],
) -> Option<(&SessionConfigId, SessionModeState)> {
    options.iter().find_map(|option| {
        let (Some(SessionConfigOptionCategory::Mode), SessionConfigKind::Select(select)) =
            (&option.category, &option.kind)
        else {
            return None;
        };
        let modes = select.options.iter().map(|choice| {
            let mut mode = SessionMode::new(choice.value.as_str(), &choice.name);
            (mode.description, mode.meta) = (choice.description.clone(), choice.meta.clone());
            mode
        });
        Some((&option.id, SessionModeState::new(select.current_value.as_str(), modes)))
    })
}

impl ClientMachine {
    /// Sets the mode, or else the model, through its option, which is the only way in this version.
    pub(in crate::client::machine) fn set_by_category(
        &mut self,
        session: SessionId,
        is_mode: bool,
        value: &str,
        meta: Option<Meta>,
    ) -> Result<CallId> {
        let (key, open) = self.named_session(&session)?;
        let options = &open.settings.options;
        let option = match is_mode {
            true => {
                modes_of(options).map(|(id, _)| id).ok_or_else(|| Error::unsupported("modes"))?
            }
            false => models::find_option(options).ok_or_else(|| Error::unsupported("models"))?.0,
        };
        let mut request = SetSessionConfigOptionRequest::new(session, option, value);
        request.meta = meta;
        self.send_standard(&request, Purpose::SetConfig(key))
    }

    /// Whether a tool call of the session or subagent `id` can be cancelled by itself now.
    ///
    /// # Errors
    ///
    /// If it cannot, which under version 1 is always so.
    pub fn check_tool_call_cancel(&self, id: &SessionId, call: &ToolCallId) -> Result<()> {
        self.check_cancel_offer(id, |shown, speaker| shown.can_cancel_call(speaker, call))
    }

    /// Fails unless the session or subagent `id` offers the cancel that `is_offered` looks for.
    pub(in crate::client::machine) fn check_cancel_offer(
        &self,
        id: &SessionId,
        is_offered: impl FnOnce(&Unpacker, Option<&SessionId>) -> bool,
    ) -> Result<()> {
        let key = self.stream_of(id).ok_or_else(|| Error::unknown_session(id))?;
        let (own, session) = self.open_session(key)?;
        let is_offered = session
            .reading
            .as_ref()
            .is_some_and(|it| is_offered(&it.unpacker, Some(id).filter(|id| *id != own)));
        if is_offered { Ok(()) } else { Err(Error::unsupported("capabilities.cancel")) }
    }

    /// The result as version 1 has it.
    pub(in crate::client::machine) fn read_result(
        &mut self,
        purpose: &Purpose,
        reply: Reply,
        bytes: usize,
    ) -> Result<Reply> {
        match *purpose {
            Purpose::Create(key) | Purpose::Reopen(key) => {
                Reply::of(&self.read_opening(key, reply.parse()?, bytes))
            }
            Purpose::SetConfig(_) => {
                // Some agents answer `{}`.
                let set: v2::ResumeSessionResponse = reply.parse()?;
                let mut answer = SetSessionConfigOptionResponse::new(
                    self.visible(read_options(set.config_options)),
                );
                (answer.meta, answer.unknown) = (set.meta, set.unknown);
                Reply::of(&answer)
            }
            _ => Ok(reply),
        }
    }

    /// The id of a new session passes as an unknown member.
    fn read_opening(
        &mut self,
        key: SessionKey,
        opened: v2::ResumeSessionResponse,
        bytes: usize,
    ) -> ResumeSessionResponse {
        let mut answer = ResumeSessionResponse::new();
        (answer.meta, answer.unknown) = (opened.meta, opened.unknown);
        let is_working = self
            .sessions
            .get(&key)
            .and_then(|it| it.reading.as_ref())
            .is_some_and(|it| it.prompts.is_working());
        if is_working {
            marks::add(&mut answer.meta, marks::TURN_RUNNING);
        }
        let options = self.visible(read_options(opened.config_options));
        answer.modes = modes_of(&options).map(|(_, modes)| modes);
        answer.config_options = Some(options).filter(|options| !options.is_empty());
        if !opened.available_commands.is_empty() {
            let commands = AvailableCommandsUpdate::new(read_commands(opened.available_commands));
            self.push_update(key, commands.into(), None, bytes);
        }
        answer
    }

    /// An agent of this version sends on/off options to every client.
    pub(super) fn visible(
        &self,
        mut options: Vec<SessionConfigOption>,
    ) -> Vec<SessionConfigOption> {
        let shows_boolean = shows_boolean_options(&self.capabilities);
        options.retain(|option| {
            shows_boolean || !matches!(option.kind, SessionConfigKind::Boolean(_))
        });
        options
    }

    /// Keeps a session's modes in step with its options, and reports a change of mode as one.
    pub(in crate::client::machine) fn follow_mode(&mut self, key: SessionKey) {
        let Some(session) = self.sessions.get_mut(&key).filter(|session| session.reading.is_some())
        else {
            return;
        };
        let modes = modes_of(&session.settings.options).map(|(_, modes)| modes);
        let current =
            |modes: &Option<SessionModeState>| modes.as_ref().map(|it| it.current_mode_id.clone());
        let changed =
            current(&modes).filter(|mode| Some(mode) != current(&session.settings.modes).as_ref());
        session.settings.modes = modes;
        if let Some(mode) = changed {
            self.push_update(key, CurrentModeUpdate::new(mode).into(), None, 0);
        }
    }
}
