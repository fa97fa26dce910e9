//! Which capability allows which method (INIT-8). The caller and the callee ask the same table.

use acp_types::{AgentCapabilities, ClientCapabilities, Method};

/// The capability that `method` needs and the agent lacks.
pub(crate) fn agent_lacks(method: Method, agent: &AgentCapabilities) -> Option<&'static str> {
    let session = &agent.session_capabilities;
    let (capability, is_on) = match method {
        Method::Logout => ("auth.logout", agent.auth.logout.is_some()),
        Method::SessionLoad => ("loadSession", agent.load_session),
        Method::SessionResume => ("sessionCapabilities.resume", session.resume.is_some()),
        Method::SessionList => ("sessionCapabilities.list", session.list.is_some()),
        Method::SessionClose => ("sessionCapabilities.close", session.close.is_some()),
        Method::SessionDelete => ("sessionCapabilities.delete", session.delete.is_some()),
        _ => return None,
    };
    (!is_on).then_some(capability)
}

/// The capability that `method` needs and the client lacks.
pub(crate) fn client_lacks(method: Method, client: &ClientCapabilities) -> Option<&'static str> {
    let (capability, is_on) = match method {
        Method::FsReadTextFile => ("fs.readTextFile", client.fs.read_text_file),
        Method::FsWriteTextFile => ("fs.writeTextFile", client.fs.write_text_file),
        _ if method.name().starts_with("terminal/") => ("terminal", client.terminal),
        _ => return None,
    };
    (!is_on).then_some(capability)
}

/// A client that has not said so cannot show an on/off option (CONF-3).
pub(crate) fn shows_boolean_options(client: &ClientCapabilities) -> bool {
    client
        .session
        .as_ref()
        .and_then(|session| session.config_options.as_ref()?.boolean.as_ref())
        .is_some()
}
