//! JSON-RPC as ACP uses it, with no knowledge of any method.
//!
//! Agents and clients need nothing from here. It is for programs that stand between the two: they
//! can read a frame with [`Message::parse`] and write one with [`request`], [`notification`],
//! [`response`] or [`failure`]. [`Proxy`](crate::proxy::Proxy) is built on it.

mod agent_output;
pub(crate) mod dialect;
mod encode;
mod envelope;
mod message;
pub(crate) mod outbox;

pub(crate) use self::agent_output::AgentOutput;
pub use encode::{failure, notification, request, response};
pub use message::{Malformed, Message, Payload, Subject};
