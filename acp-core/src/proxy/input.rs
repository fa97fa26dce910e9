//! Reads as much of a frame as a relay needs. That takes no lock, so the user's inspector runs here.

use std::sync::Arc;

use acp_types::{Method, RequestId, SessionId};

use super::layer::Stack;
use super::side::Side;
use crate::error::Result;
use crate::extensions::session_of;
use crate::limits::Limits;
use crate::rpc::{self, AgentOutput, Malformed, Message, Payload, tolerance};
use crate::streams::Pace;
use crate::transport::{Arrival, Inbound, LinkState};

pub(super) type Inspector = Arc<dyn Fn(Side, &Message<'_>) -> Result<()> + Send + Sync>;

/// A message's envelope, with the `frame` to pass on. A `method` of `None` is a custom one, and
/// `handled` is the method's name if a layer has a handler for it.
pub(super) enum Input<'a> {
    Request {
        id: RequestId,
        method: Option<Method>,
        handled: Option<&'static str>,
        session: Option<SessionId>,
        /// The error is the inspector's.
        frame: Result<String>,
    },
    Notification {
        method: Option<Method>,
        handled: Option<&'static str>,
        params: Payload<'a>,
        frame: String,
    },
    /// An agent's update that the inspector has stopped. What it says of the agent's work is still true.
    WithheldUpdate(Payload<'a>),
    Response {
        id: RequestId,
        /// `None` for an error.
        result: Option<Payload<'a>>,
        frame: String,
    },
    /// Never passed on: once made one line, it might be a message that nobody has inspected.
    Malformed(Malformed),
    Link(LinkState),
    Pace(SessionId, Pace),
}

/// Reads the frames of one side.
pub(super) struct Reader {
    side: Side,
    inspector: Option<Inspector>,
    layers: Stack,
    agent_output: AgentOutput,
}

impl Reader {
    pub(super) fn new(side: Side, inspector: Option<Inspector>, layers: Stack) -> Self {
        Self { side, inspector, layers, agent_output: AgentOutput::default() }
    }

    /// Returns nothing for an agent's log line, and for most notifications that the inspector stops.
    pub(super) fn read<'a>(&mut self, inbound: &'a Inbound, limits: &Limits) -> Option<Input<'a>> {
        let is_agent = self.side == Side::Agent;
        let line = match inbound.arrival(limits) {
            Arrival::Frame(line) if is_agent => self.agent_output.frame_in(line),
            Arrival::Frame(line) => tolerance::trim(line),
            Arrival::Discarded(cause) => return Some(Input::Malformed(cause)),
            Arrival::Link(state) => return Some(Input::Link(state)),
            Arrival::Pace(session, pace) => return Some(Input::Pace(session.clone(), pace)),
        };
        match Message::parse_to_forward(line) {
            Ok((Message::Response { .. }, _)) if is_agent && !self.agent_output.is_answer(line) => {
                None
            }
            Ok((message, text)) => self.inspect(message, text),
            Err(fault) if is_agent => self.agent_output.fault(line, fault).map(Input::Malformed),
            Err(fault) => Some(Input::Malformed(fault)),
        }
    }

    fn inspect<'a>(&self, message: Message<'a>, text: &str) -> Option<Input<'a>> {
        let verdict =
            self.inspector.as_ref().map_or(Ok(()), |inspect| inspect(self.side, &message));
        let frame = verdict.map(|()| tolerance::one_line(text).into_owned());
        Some(match message {
            Message::Request { id, method, params } => {
                let handled = self.layers.handled(self.side, &method, true);
                let (method, session) = (Method::from_name(&method), session_of(params));
                Input::Request { id, method, handled, session, frame }
            }
            Message::Notification { method: name, params } => {
                match (Method::from_name(&name), frame) {
                    (method, Ok(frame)) => Input::Notification {
                        method,
                        handled: self.layers.handled(self.side, &name, false),
                        params,
                        frame,
                    },
                    (Some(Method::SessionUpdate), Err(_)) if self.side == Side::Agent => {
                        Input::WithheldUpdate(params)
                    }
                    (_, Err(_)) => return None,
                }
            }
            Message::Response { id, result } => match frame {
                Ok(frame) => Input::Response { id, result: result.ok(), frame },
                Err(error) => {
                    Input::Response { frame: rpc::failure(&id, &error), id, result: None }
                }
            },
        })
    }
}
