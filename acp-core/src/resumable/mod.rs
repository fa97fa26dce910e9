//! A connection that outlives its sockets.
//!
//! Each side counts the frames that it has taken, says so now and then, and keeps those of its own that
//! the other has not acknowledged. A new socket goes on from there, so every frame arrives once and in
//! order. Nothing here knows of ACP's methods, or of what a socket is.
//!
//! [`Resumable`] makes one [`Transport`](crate::transport::Transport) of a series of them, and
//! [`Machine`] is its logic with no I/O. Both peers must have agreed to this, and a new socket must
//! have proved whose it is. That is up to a transport's handshake, and `acp-transport-ws` does it by
//! default. Streamable HTTP has many streams in place of one socket, so `acp-transport-http` puts the same
//! parts together in its own way: a [`Backlog`] for each stream, [`Patience`] and [`Attempts`].

mod backlog;
mod dialer;
mod machine;
mod patience;
mod resumer;
mod transport;
mod wire;

pub use self::backlog::Backlog;
pub use self::dialer::DialError;
pub use self::machine::{Machine, Role};
pub use self::patience::{AbsentClient, Attempts, Patience};
pub use self::resumer::Resumer;
pub use self::transport::Resumable;
