//! What an agent can ask of a client.

use acp_types::*;

use crate::engine::Decode;
use crate::extensions::Custom;
use crate::rpc::Payload;
use crate::{Error, Result};

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every call is an update")]
pub(crate) enum Call {
    Update(SessionNotification),
    Permission(Box<RequestPermissionRequest>),
    Errand(SessionId, Errand),
    Custom(Custom),
}

/// A callback on a session's files or terminals.
#[derive(Debug)]
pub(crate) enum Errand {
    Read(ReadTextFileRequest),
    Write(WriteTextFileRequest),
    Create(CreateTerminalRequest),
    Output(TerminalId),
    Wait(TerminalId),
    Kill(TerminalId),
    Release(TerminalId),
}

impl From<Custom> for Call {
    fn from(custom: Custom) -> Self {
        Self::Custom(custom)
    }
}

impl From<SessionNotification> for Call {
    fn from(params: SessionNotification) -> Self {
        Self::Update(params)
    }
}

impl Decode for Call {
    const DIRECTION: Direction = Direction::ToClient;
    const FREQUENT: Method = Method::SessionUpdate;
    type Frequent = SessionNotification;

    fn decode(method: Method, params: Payload<'_>) -> Result<Self> {
        macro_rules! errand {
            ($variant:ident, $params:ty $(, $field:ident)?) => {{
                let request: $params = params.parse()?;
                Self::Errand(request.session_id.clone(), Errand::$variant(request$(.$field)?))
            }};
        }
        Ok(match method {
            Method::SessionUpdate => Self::Update(params.parse()?),
            Method::SessionRequestPermission => Self::Permission(params.parse()?),
            Method::FsReadTextFile => errand!(Read, ReadTextFileRequest),
            Method::FsWriteTextFile => errand!(Write, WriteTextFileRequest),
            Method::TerminalCreate => errand!(Create, CreateTerminalRequest),
            Method::TerminalOutput => errand!(Output, TerminalOutputRequest, terminal_id),
            Method::TerminalWaitForExit => errand!(Wait, WaitForTerminalExitRequest, terminal_id),
            Method::TerminalKill => errand!(Kill, KillTerminalRequest, terminal_id),
            Method::TerminalRelease => errand!(Release, ReleaseTerminalRequest, terminal_id),
            other => return Err(Error::method_not_found(other.name())),
        })
    }
}
