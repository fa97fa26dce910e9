//! What a client can ask of an agent.

use acp_types::*;

use crate::engine::Decode;
use crate::extensions::Custom;
use crate::rpc::Payload;
use crate::settings::MODE_OPTION;
use crate::{Error, Result, Roots};

#[derive(Debug)]
pub(crate) enum Call {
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
    Custom(Custom),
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

/// What new, load and resume have in common.
#[derive(Debug)]
pub(crate) struct Opening {
    pub(crate) kind: OpenKind,
    pub(crate) roots: Roots,
    pub(crate) mcp_servers: Vec<McpServer>,
    pub(crate) meta: Option<Meta>,
}

/// A new mode or a new value for an option. Modes are an option too (CONF-9).
#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub(crate) option: SessionConfigId,
    pub(crate) value: SessionConfigValue,
    pub(crate) by_set_mode: bool,
}

impl From<Custom> for Call {
    fn from(custom: Custom) -> Self {
        Self::Custom(custom)
    }
}

impl From<PromptRequest> for Call {
    fn from(params: PromptRequest) -> Self {
        Self::Prompt(params)
    }
}

impl Decode for Call {
    const DIRECTION: Direction = Direction::ToAgent;
    const FREQUENT: Method = Method::SessionPrompt;
    type Frequent = PromptRequest;

    fn decode(method: Method, params: Payload<'_>) -> Result<Self> {
        macro_rules! opening {
            ($kind:ident, $request:ident) => {
                Box::new(Opening {
                    kind: OpenKind::$kind,
                    roots: Roots::new($request.cwd, $request.additional_directories),
                    mcp_servers: $request.mcp_servers,
                    meta: $request.meta,
                })
            };
        }
        Ok(match method {
            Method::Initialize => Self::Initialize(params.parse()?),
            Method::Authenticate => Self::Authenticate(params.parse()?),
            Method::Logout => params.parse().map(|_: LogoutRequest| Self::Logout)?,
            Method::SessionList => Self::List(params.parse()?),
            Method::SessionNew => {
                let request: NewSessionRequest = params.parse()?;
                Self::Open(None, opening!(New, request))
            }
            Method::SessionLoad => {
                let request: LoadSessionRequest = params.parse()?;
                Self::Open(Some(request.session_id), opening!(Load, request))
            }
            Method::SessionResume => {
                let request: ResumeSessionRequest = params.parse()?;
                Self::Open(Some(request.session_id), opening!(Resume, request))
            }
            Method::SessionClose => Self::Close(params.parse::<CloseSessionRequest>()?.session_id),
            Method::SessionDelete => {
                Self::Delete(params.parse::<DeleteSessionRequest>()?.session_id)
            }
            Method::SessionSetMode => {
                let SetSessionModeRequest { session_id, mode_id, .. } = params.parse()?;
                let change = Change {
                    option: MODE_OPTION.into(),
                    value: mode_id.as_str().into(),
                    by_set_mode: true,
                };
                Self::Change(session_id, change)
            }
            Method::SessionSetConfigOption => {
                let SetSessionConfigOptionRequest { session_id, config_id, value, .. } =
                    params.parse()?;
                Self::Change(session_id, Change { option: config_id, value, by_set_mode: false })
            }
            Method::SessionPrompt => Self::Prompt(params.parse()?),
            Method::SessionCancel => Self::Cancel(params.parse::<CancelNotification>()?.session_id),
            other => return Err(Error::method_not_found(other.name())),
        })
    }
}
