//! Reads what an agent sends. A frame can be large, so this needs no access to the machine.

use std::sync::Arc;

use acp_types::*;

use super::event::Callback;
use crate::error::{Error, Result};
use crate::extensions::session_of;
use crate::limits::Limits;
use crate::rpc::{AgentOutput, CustomCall, Decode, Input, Payload};
use crate::transport::Inbound;

/// Decodes one agent's frames, which it must be given in order.
///
/// Agents print banners and log lines among their frames. What tells the two apart is learnt from the
/// agent's first answer, so a decoder has state.
#[derive(Debug)]
pub struct Decoder {
    output: AgentOutput,
    limits: Arc<Limits>,
}

/// A decoded frame, for [`handle_received`](super::ClientMachine::handle_received).
#[derive(Debug)]
pub struct Received {
    pub(super) input: Input<Call>,
    pub(super) frame_bytes: usize,
    /// The session that a custom notification names.
    pub(super) session: Option<SessionId>,
}

impl Decoder {
    /// A decoder for a new connection.
    pub fn new(limits: Arc<Limits>) -> Self {
        Self { output: AgentOutput::default(), limits }
    }

    /// Returns nothing for what needs no handling, such as a log line or a bad notification.
    pub fn decode(&mut self, inbound: &Inbound) -> Option<Received> {
        let line = match inbound.frame(&self.limits) {
            Ok(line) => line,
            Err(discarded) => {
                let input = Input::Malformed(discarded);
                return Some(Received { input, frame_bytes: 0, session: None });
            }
        };
        let frame = line.slice_ref(self.output.frame_in(line));
        let input = match Input::decode(&frame, &self.limits)? {
            Input::Malformed(malformed) => Input::Malformed(self.output.fault(&frame, malformed)?),
            Input::Response { .. } if !self.output.is_answer(&frame) => return None,
            input => input,
        };
        let session = match &input {
            Input::CustomNotification { call, .. } => {
                session_of(Payload::new(call.params.as_str()))
            }
            _ => None,
        };
        Some(Received { input, frame_bytes: frame.len(), session })
    }
}

/// What an agent can send to a client.
#[derive(Debug)]
pub(super) enum Call {
    /// It is large, and is handed on many times before it is read.
    Update(Box<SessionNotification>),
    Permission(Box<RequestPermissionRequest>),
    Elicitation(Arc<CreateElicitationRequest>),
    ElicitationCompleted(Box<CompleteElicitationNotification>),
    AuthStatus(Box<AuthStatusUpdateNotification>),
    Callback(SessionId, Box<Callback>),
    Custom(CustomCall),
}

impl From<CustomCall> for Call {
    fn from(custom: CustomCall) -> Self {
        Self::Custom(custom)
    }
}

impl From<Box<SessionNotification>> for Call {
    fn from(params: Box<SessionNotification>) -> Self {
        Self::Update(params)
    }
}

impl Decode for Call {
    const DIRECTION: Direction = Direction::ToClient;
    const FREQUENT: Method = Method::SessionUpdate;
    type Frequent = Box<SessionNotification>;

    fn decode(method: Method, params: Payload<'_>) -> Result<Self> {
        macro_rules! callback {
            ($variant:ident, $params:ty $(, $field:ident)?) => {{
                let request: $params = params.parse()?;
                let session = request.session_id.clone();
                Self::Callback(session, Box::new(Callback::$variant(request$(.$field)?)))
            }};
        }
        Ok(match method {
            Method::SessionUpdate => Self::Update(params.parse()?),
            Method::SessionRequestPermission => Self::Permission(params.parse()?),
            Method::ElicitationCreate => Self::Elicitation(Arc::new(params.parse()?)),
            Method::ElicitationComplete => Self::ElicitationCompleted(params.parse()?),
            Method::AuthStatusUpdate => Self::AuthStatus(params.parse()?),
            Method::FsReadTextFile => callback!(ReadFile, ReadTextFileRequest),
            Method::FsWriteTextFile => callback!(WriteFile, WriteTextFileRequest),
            Method::TerminalCreate => callback!(CreateTerminal, CreateTerminalRequest),
            Method::TerminalOutput => callback!(TerminalOutput, TerminalOutputRequest, terminal_id),
            Method::TerminalWaitForExit => {
                callback!(WaitForTerminal, WaitForTerminalExitRequest, terminal_id)
            }
            Method::TerminalKill => callback!(KillTerminal, KillTerminalRequest, terminal_id),
            Method::TerminalRelease => {
                callback!(ReleaseTerminal, ReleaseTerminalRequest, terminal_id)
            }
            other => return Err(Error::method_not_found(other.name())),
        })
    }
}
