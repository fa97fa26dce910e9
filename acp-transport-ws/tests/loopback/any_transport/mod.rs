//! What holds on every remote transport. The tests of `acp-transport-http` compile this folder too.
//!
//! Each crate's `main.rs` gives its `connect`, the `SCHEME` of its URLs without TLS, `with_transports` for its
//! server, and the words by which its client says that the server has ended a connection.

mod admission;
mod memory;
mod resuming;
pub(crate) mod support;
#[cfg(feature = "tls")]
mod tls;
