//! The agent role as two state machines, for a program that brings its own event loop.
//!
//! Most programs want [`AgentServer`](super::AgentServer), which runs these on an async runtime. The
//! machines do no I/O, read no clock and hold no future. Frames, the agent's actions and time go in;
//! frames, jobs and deadlines come out.
//!
//! ```text
//!              Received                  SessionInput               Effect
//!  transport ────────────▶ Connection ───────────────▶ Session ─────────────▶ the agent's code,
//!            ◀────────────            ◀───────────────         ◀───────────── its store, a timer
//!            poll_transmit               SessionOutput          send, finish
//! ```
//!
//! A program keeps one [`Connection`] for each client, and one [`Session`] for each principal and
//! session id. A session belongs to no connection: that is how another one can take it over. Each
//! type's documentation gives the order of its calls.
//!
//! This is a whole agent, on a thread that blocks:
//!
//! ```no_run
#![doc = include_str!("../../../examples/blocking-agent.rs")]
//! ```

mod config;
mod connection;
mod message;
mod session;

pub use self::config::{AgentConfig, HistoryKind, LoginKind};
pub use self::connection::{Connection, ConnectionEvent, ConnectionRequest, Received};
pub use self::message::{
    Attachment, CallId, ClientInfo, ConnectionId, SessionInput, SessionOutput,
};
pub use self::session::{Answer, Effect, Fence, Job, Outcome, SaveMark, Session, Ticket};
pub use crate::history::keys::PromptKeys;
pub use crate::protocol::event::Update;
pub use crate::protocol::request::Opening;
