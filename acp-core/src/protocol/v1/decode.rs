//! Reads a client's calls. That happens before the connection is looked at, so a later version finds its
//! own methods among the custom ones, and its own members among the unknown ones.

use acp_types::*;

use crate::error::{Error, Result};
use crate::files::Roots;
use crate::protocol::request::{AskedAs, Change, ClientCall, OpenKind, Opening};
use crate::protocol::settings::MODE_OPTION;
use crate::rpc::{Decode, Payload};

impl Decode for ClientCall {
    const DIRECTION: Direction = Direction::ToAgent;
    const FREQUENT: Method = Method::SessionPrompt;
    type Frequent = PromptRequest;

    fn decode(method: Method, params: Payload<'_>) -> Result<Self> {
        macro_rules! opening {
            ($kind:ident, $request:ident, $source:expr) => {
                Box::new(Opening {
                    kind: OpenKind::$kind,
                    source: $source,
                    roots: Roots::new($request.cwd, $request.additional_directories),
                    mcp_servers: $request.mcp_servers,
                    system_prompt: $request.system_prompt,
                    meta: $request.meta,
                    replays: OpenKind::$kind == OpenKind::Load,
                    unknown: $request.unknown,
                })
            };
        }
        Ok(match method {
            Method::Initialize => Self::Initialize(params.parse()?),
            Method::Authenticate => Self::Authenticate(params.parse()?),
            Method::AuthStatus => Self::AuthStatus(params.parse()?),
            Method::Logout => Self::Logout(params.parse()?),
            Method::SessionSetTitle => Self::SetTitle(params.parse()?),
            Method::SessionList => Self::List(params.parse()?),
            Method::SessionNew => {
                let request: NewSessionRequest = params.parse()?;
                Self::Open(None, opening!(New, request, None))
            }
            Method::SessionLoad => {
                let request: LoadSessionRequest = params.parse()?;
                Self::Open(Some(request.session_id), opening!(Load, request, None))
            }
            Method::SessionResume => {
                let request: ResumeSessionRequest = params.parse()?;
                Self::Open(Some(request.session_id), opening!(Resume, request, None))
            }
            Method::SessionFork => {
                let request: ForkSessionRequest = params.parse()?;
                Self::Open(None, opening!(Fork, request, Some(request.session_id)))
            }
            Method::SessionClose => Self::Close(params.parse()?),
            Method::SessionDelete => Self::Delete(params.parse()?),
            Method::SessionSetMode => {
                let SetSessionModeRequest { session_id, mode_id, meta, .. } = params.parse()?;
                let (option, value) = (MODE_OPTION.into(), mode_id.as_str().into());
                Self::Change(
                    session_id,
                    Box::new(Change { option, value, asked_as: AskedAs::Mode, meta }),
                )
            }
            Method::SessionSetModel => {
                let SetSessionModelRequest { session_id, model_id, meta, .. } = params.parse()?;
                let (option, value) = ("".into(), model_id.as_str().into());
                Self::Change(
                    session_id,
                    Box::new(Change { option, value, asked_as: AskedAs::Model, meta }),
                )
            }
            Method::SessionSetConfigOption => {
                let SetSessionConfigOptionRequest {
                    session_id,
                    config_id: option,
                    value,
                    meta,
                    ..
                } = params.parse()?;
                Self::Change(
                    session_id,
                    Box::new(Change { option, value, asked_as: AskedAs::Option, meta }),
                )
            }
            Method::SessionPrompt => Self::Prompt(params.parse()?, None),
            Method::SessionCancel => Self::Cancel(params.parse()?),
            other => return Err(Error::method_not_found(other.name())),
        })
    }
}
