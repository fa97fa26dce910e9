//! The client role.
//!
//! Describe the program in a [`Client`] and connect it through a transport crate. The
//! [`Connection`] opens [`Session`]s, and each of those is one ordered stream of [`Event`]s.

mod builder;
mod connection;
mod event;
mod files;
mod habits;
mod link;
pub(crate) mod machine;
mod permission;
mod session;
mod tasks;
pub(crate) mod terminals;
mod unasked;
mod view;

pub use self::builder::Client;
pub use self::connection::Connection;
pub use self::event::{Event, Origin};
pub use self::habits::ModeChoice;
pub use self::link::AgentHandle;
pub use self::permission::PermissionRequest;
pub use self::session::{Session, SessionHandle, TurnHandle};
pub use self::terminals::{RunningTerminal, Terminals};
pub use self::unasked::UnaskedChanges;
pub use self::view::{Author, Entry, Message, SessionView};
