//! What a client can ask of an agent, in no version's shape.

use acp_types::*;

use crate::files::Roots;
use crate::rpc::{CustomCall, Payload};

#[derive(Debug)]
pub(crate) enum ClientCall {
    Initialize(Box<InitializeRequest>),
    Authenticate(AuthenticateRequest),
    AuthStatus(AuthStatusRequest),
    Logout(LogoutRequest),
    List(ListSessionsRequest),
    SetTitle(SetSessionTitleRequest),
    /// A new session has no id yet.
    Open(Option<SessionId>, Box<Opening>),
    Close(CloseSessionRequest),
    Delete(DeleteSessionRequest),
    Change(SessionId, Box<Change>),
    /// With the key that a retry of it has too.
    Prompt(PromptRequest, Option<Box<str>>),
    Cancel(CancelNotification),
    #[cfg_attr(not(feature = "v2"), expect(dead_code, reason = "only version 2 can ask for it"))]
    CancelPart(SessionId, Part),
    Custom(CustomCall),
}

impl ClientCall {
    /// The session that it names.
    pub(crate) fn session(&self) -> Option<SessionId> {
        match self {
            Self::SetTitle(SetSessionTitleRequest { session_id, .. })
            | Self::Close(CloseSessionRequest { session_id, .. })
            | Self::Delete(DeleteSessionRequest { session_id, .. })
            | Self::Change(session_id, _)
            | Self::CancelPart(session_id, _)
            | Self::Prompt(PromptRequest { session_id, .. }, _)
            | Self::Cancel(CancelNotification { session_id, .. }) => Some(session_id.clone()),
            Self::Open(session, opening) => session.as_ref().or(opening.source.as_ref()).cloned(),
            Self::Custom(call) => Payload::new(call.params.as_str()).leading_session(),
            Self::Initialize(_)
            | Self::Authenticate(_)
            | Self::AuthStatus(_)
            | Self::Logout(_)
            | Self::List(_) => None,
        }
    }

    /// The `_meta` of a request that the agent's code serves outside a turn.
    pub(crate) fn meta(&self) -> Option<&Meta> {
        match self {
            Self::Authenticate(AuthenticateRequest { meta, .. })
            | Self::AuthStatus(AuthStatusRequest { meta, .. })
            | Self::Logout(LogoutRequest { meta, .. })
            | Self::List(ListSessionsRequest { meta, .. })
            | Self::SetTitle(SetSessionTitleRequest { meta, .. })
            | Self::Close(CloseSessionRequest { meta, .. })
            | Self::Delete(DeleteSessionRequest { meta, .. }) => meta.as_ref(),
            Self::Change(_, change) => change.meta.as_ref(),
            Self::Open(_, opening) => opening.meta.as_ref(),
            Self::Initialize(_)
            | Self::Prompt(..)
            | Self::Cancel(_)
            | Self::CancelPart(..)
            | Self::Custom(_) => None,
        }
    }
}

/// Something of a turn's that can be cancelled by itself.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Tool(ToolCallId),
    Terminal(TerminalId),
}

/// How a client opens a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OpenKind {
    /// `session/new`.
    New,
    /// `session/load`, or a resume that asks for the history. That is replayed once the session is open.
    Load,
    /// `session/resume`.
    Resume,
    /// `session/fork`: a new session that starts with another's history.
    Fork,
}

impl OpenKind {
    /// Whether the session did not exist before.
    pub(crate) fn makes_session(self) -> bool {
        matches!(self, Self::New | Self::Fork)
    }
}

/// What a client says when it opens a session, whichever way it does.
#[derive(Debug)]
#[non_exhaustive]
pub struct Opening {
    /// Which way that is.
    pub kind: OpenKind,
    /// For a fork, the session whose history it starts with.
    pub source: Option<SessionId>,
    /// The session's folders.
    pub roots: Roots,
    /// The MCP servers that the client names, whether the agent can use them or not.
    pub mcp_servers: Vec<McpServer>,
    /// The client's instructions for the model, in a mode that the agent has advertised.
    pub system_prompt: Option<SystemPrompt>,
    /// The request's `_meta`.
    pub meta: Option<Meta>,
    /// Whether the client wants the history.
    pub(crate) replays: bool,
    /// The request's members that version 1 does not define.
    #[cfg_attr(not(feature = "v2"), expect(dead_code, reason = "only version 2 has any"))]
    pub(crate) unknown: UnknownMembers,
}

/// A new value for an option. The modes are an option too (CONF-9).
#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) option: SessionConfigId,
    pub(crate) value: SessionConfigValue,
    pub(crate) asked_as: AskedAs,
    pub(crate) meta: Option<Meta>,
}

/// By which method a change was asked for. The answer must be that method's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AskedAs {
    Option,
    Mode,
    /// Which option that is, only the session knows.
    Model,
}

impl From<CustomCall> for ClientCall {
    fn from(call: CustomCall) -> Self {
        Self::Custom(call)
    }
}

impl From<PromptRequest> for ClientCall {
    fn from(params: PromptRequest) -> Self {
        Self::Prompt(params, None)
    }
}
