//! Which capability allows which method (INIT-8). The caller and the callee ask the same table.

use acp_types::*;

/// The capability that `method` needs and the agent lacks.
pub(crate) fn agent_lacks(method: Method, agent: &AgentCapabilities) -> Option<&'static str> {
    let session = &agent.session_capabilities;
    let (capability, is_on) = match method {
        Method::Logout => ("auth.logout", agent.auth.logout.is_some()),
        Method::AuthStatus => ("auth.status", agent.auth.status.is_some()),
        Method::SessionLoad => ("loadSession", agent.load_session),
        Method::SessionResume => ("sessionCapabilities.resume", session.resume.is_some()),
        Method::SessionList => ("sessionCapabilities.list", session.list.is_some()),
        Method::SessionClose => ("sessionCapabilities.close", session.close.is_some()),
        Method::SessionDelete => ("sessionCapabilities.delete", session.delete.is_some()),
        Method::SessionFork => ("sessionCapabilities.fork", session.fork.is_some()),
        Method::SessionSetTitle => ("sessionCapabilities.title", session.title.is_some()),
        _ => return None,
    };
    (!is_on).then_some(capability)
}

/// The capability that `method` needs and the client lacks.
pub(crate) fn client_lacks(method: Method, client: &ClientCapabilities) -> Option<&'static str> {
    let (capability, is_on) = match method {
        Method::FsReadTextFile => ("fs.readTextFile", client.fs.read_text_file),
        Method::FsWriteTextFile => ("fs.writeTextFile", client.fs.write_text_file),
        Method::ElicitationCreate => ("elicitation", takes_forms(client) || takes_urls(client)),
        Method::ElicitationComplete => ("elicitation.url", takes_urls(client)),
        _ if method.name().starts_with("terminal/") => ("terminal", client.terminal),
        _ => return None,
    };
    (!is_on).then_some(capability)
}

/// The capability that the mode of `request` needs and the client lacks.
pub(crate) fn client_lacks_mode(
    request: &CreateElicitationRequest,
    client: &ClientCapabilities,
) -> Option<&'static str> {
    let (capability, is_on) = match &request.mode {
        ElicitationMode::Form(_) => ("elicitation.form", takes_forms(client)),
        ElicitationMode::Url(_) => ("elicitation.url", takes_urls(client)),
        // A mode of a later schema is advertised under its own name, as these two are.
        other => {
            let offered = client.elicitation.as_ref().and_then(|it| it.unknown.get(other.tag()));
            ("this mode of elicitation", offered.is_some_and(|it| it.as_str() != "null"))
        }
    };
    (!is_on).then_some(capability)
}

fn takes_forms(client: &ClientCapabilities) -> bool {
    client.elicitation.as_ref().is_some_and(|modes| modes.form.is_some())
}

fn takes_urls(client: &ClientCapabilities) -> bool {
    client.elicitation.as_ref().is_some_and(|modes| modes.url.is_some())
}

/// A client that has not said so cannot show an on/off option (CONF-3).
pub(crate) fn shows_boolean_options(client: &ClientCapabilities) -> bool {
    client
        .session
        .as_ref()
        .and_then(|session| session.config_options.as_ref()?.boolean.as_ref())
        .is_some()
}

pub(crate) fn shows_notices(client: &ClientCapabilities) -> bool {
    client.session.as_ref().is_some_and(|session| session.notices.is_some())
}

pub(crate) fn shows_compaction(client: &ClientCapabilities) -> bool {
    client.session.as_ref().is_some_and(|session| session.compaction.is_some())
}

/// Whether the client advertises nothing that is newer than schema v1.19.0. It may then fail on
/// whatever that schema lacks, gated or not.
pub(crate) fn is_baseline(client: &ClientCapabilities) -> bool {
    let has_newer = client.elicitation.is_some()
        || client.plan.is_some()
        || client.subagents.is_some()
        || client.auth.terminal
        || shows_notices(client)
        || shows_compaction(client);
    !has_newer
}

/// The speaker, if `client` does not know of subagents and so hears it under the session's own id.
pub(crate) fn hidden_speaker<'a>(
    speaker: Option<&'a SessionId>,
    client: &ClientCapabilities,
) -> Option<&'a SessionId> {
    speaker.filter(|_| client.subagents.is_none())
}

/// The id under which the tool call of a hidden subagent appears. Its own may be the session's too.
pub(crate) fn tool_id(hidden: Option<&SessionId>, id: &ToolCallId) -> ToolCallId {
    hidden.map_or_else(|| id.clone(), |subagent| format!("{subagent}/{id}").into())
}
