//! The client's side of one connection as a state machine, for a program that brings its own event
//! loop. [`Client`](crate::client::Client) is a thin layer on it. Start at [`ClientMachine`].

mod callbacks;
mod calls;
mod command;
mod decode;
mod dropped;
mod dropped_frames;
mod encode;
mod event;
mod greeting;
mod ids;
mod inbox;
mod listener;
mod mcp;
mod opening;
mod questions;
mod receive;

mod session;
mod state;
mod stream;
mod subagents;
mod turn;
#[cfg(feature = "v2")]
mod version2;

pub use self::command::{Command, WholeRequest};
pub use self::decode::{Decoder, Received};
pub use self::encode::{CustomNotification, CustomRequest, Encoder, Prompt, Response};
pub use self::event::{Callback, Event, Origin, SessionEvent};
pub use self::ids::{CallId, CallbackId, QuestionId, SessionKey, TurnId};
pub use self::opening::Opening;
pub use self::state::ClientMachine;
