//! The client role.
//!
//! Describe the program in a [`Client`] and connect it through a transport crate. The
//! [`Connection`] opens [`Session`]s, and each of those is one ordered stream of [`Event`]s. A client
//! that shows forms or subagents reads the same stream in full, as [`Activity`].
//!
//! All of that is a thin layer on the [`machine`], which a program with its own event loop can use
//! directly.

mod activity;
mod builder;
mod connection;
mod elicitation;
mod event;
mod habits;
mod listener;
pub mod machine;
mod mcp;
mod permission;
mod question;
mod running;
mod session;
mod setup;
mod shared;
mod tasks;
mod terminals;
mod unasked;
mod view;
mod writes;

pub use self::activity::Activity;
pub use self::builder::Client;
pub use self::connection::Connection;
pub use self::elicitation::Elicitation;
pub use self::event::Event;
pub use self::habits::ModeChoice;
pub use self::listener::Listener;
pub use self::machine::{Origin, WholeRequest};
pub use self::mcp::{McpHandler, McpNotifier};
pub use self::permission::PermissionRequest;
pub use self::session::{Session, SessionHandle, TurnHandle};
pub use self::setup::SessionSetup;
pub use self::shared::AgentHandle;

pub use self::unasked::UnaskedChanges;
pub use self::view::{Author, Compaction, DirectedMessage, Entry, Message, SessionView, Subagent};
#[doc(no_inline)]
pub use crate::terminals::{RunningTerminal, Terminals};
