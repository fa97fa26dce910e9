//! What a client can ask of an agent, in no version's shape.

use acp_types::*;

use crate::files::Roots;
use crate::rpc::CustomCall;

#[derive(Debug)]
pub(crate) enum ClientCall {
    Initialize(Box<InitializeRequest>),
    Authenticate(AuthenticateRequest),
    Logout,
    List(ListSessionsRequest),
    /// A new session has no id yet.
    Open(Option<SessionId>, Box<Opening>),
    Close(SessionId),
    Delete(SessionId),
    Change(SessionId, Change),
    Prompt(PromptRequest),
    Cancel(SessionId),
    Custom(CustomCall),
}

/// How a client opens a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OpenKind {
    /// `session/new`.
    New,
    /// `session/load`: the history is replayed once the session is open.
    Load,
    /// `session/resume`.
    Resume,
}

/// What a client says when it opens a session, whichever way it does.
#[derive(Debug)]
#[non_exhaustive]
pub struct Opening {
    /// Which way that is.
    pub kind: OpenKind,
    /// The session's folders.
    pub roots: Roots,
    /// The MCP servers that the client names, whether the agent can use them or not.
    pub mcp_servers: Vec<McpServer>,
    /// The request's `_meta`.
    pub meta: Option<Meta>,
}

/// A new value for an option. The modes are an option too (CONF-9).
#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) option: SessionConfigId,
    pub(crate) value: SessionConfigValue,
    /// Whether it was asked for as a mode, which the answer must match.
    pub(crate) is_set_mode: bool,
}

impl From<CustomCall> for ClientCall {
    fn from(call: CustomCall) -> Self {
        Self::Custom(call)
    }
}

impl From<PromptRequest> for ClientCall {
    fn from(params: PromptRequest) -> Self {
        Self::Prompt(params)
    }
}
