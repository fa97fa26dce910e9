//! The connection machine. `state` has its data, and each sibling adds the methods for one concern.

mod absence;
mod answers;
mod calls;
mod input;
mod requests;
mod routes;
mod state;

pub use self::input::Received;
pub use self::state::{Connection, ConnectionEvent, ConnectionRequest};
