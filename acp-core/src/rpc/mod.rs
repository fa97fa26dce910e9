//! JSON-RPC as ACP uses it, with no knowledge of any method.
//!
//! Agents and clients need nothing from here. It is for programs that stand between the two: they
//! can read a frame with [`Message::parse`] and write one with [`request`], [`notification`],
//! [`response`] or [`failure`]. [`Proxy`](crate::proxy::Proxy) is built on it.

mod agent_output;
mod encode;
mod endpoint;
mod envelope;
mod head;
mod input;
mod message;
mod outbox;
mod parse;
mod routes;
mod scanner;
pub(crate) mod tolerance;
mod writer;

pub(crate) use self::agent_output::AgentOutput;
pub(crate) use self::encode::to_json;
pub use self::encode::{failure, notification, request, response};
pub(crate) use self::endpoint::{Endpoint, RequestIds};
pub use self::head::Head;
pub use self::input::{CustomCall, Reply};
pub(crate) use self::input::{Decode, Input};
pub use self::message::{Malformed, Message, Payload, Subject};
pub(crate) use self::outbox::Class;
pub(crate) use self::writer::{push_string, room_for};
