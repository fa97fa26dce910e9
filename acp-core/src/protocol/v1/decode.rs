//! Reads a client's calls.

use acp_types::*;

use crate::error::{Error, Result};
use crate::files::Roots;
use crate::protocol::request::{Change, ClientCall, OpenKind, Opening};
use crate::protocol::settings::MODE_OPTION;
use crate::rpc::{Decode, Payload};

impl Decode for ClientCall {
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
                    is_set_mode: true,
                };
                Self::Change(session_id, change)
            }
            Method::SessionSetConfigOption => {
                let SetSessionConfigOptionRequest { session_id, config_id, value, .. } =
                    params.parse()?;
                Self::Change(session_id, Change { option: config_id, value, is_set_mode: false })
            }
            Method::SessionPrompt => Self::Prompt(params.parse()?),
            Method::SessionCancel => Self::Cancel(params.parse::<CancelNotification>()?.session_id),
            other => return Err(Error::method_not_found(other.name())),
        })
    }
}
