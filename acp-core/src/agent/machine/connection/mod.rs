//! The connection machine. `state` has its data, and each sibling adds the methods for one concern.

mod calls;
mod input;
mod routes;
mod state;

pub use self::input::Received;
pub use self::state::{Connection, ConnectionEvent, ConnectionRequest};
