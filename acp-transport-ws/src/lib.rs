#![cfg_attr(all(feature = "client", feature = "server"), doc = include_str!("../README.md"))]
#![cfg_attr(
    not(all(feature = "client", feature = "server")),
    doc = "The WebSocket transport of ACP."
)]
#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg_attr(
    not(all(feature = "extend", feature = "server")),
    allow(unreachable_pub, reason = "some types are public only through `extend`")
)]

#[cfg(all(feature = "tls-no-provider", any(feature = "client", feature = "server")))]
mod alpn;
#[cfg(feature = "client")]
mod client;
#[cfg(any(feature = "client", feature = "server"))]
mod deadline;
mod error;
#[cfg(all(feature = "extend", any(feature = "client", feature = "server")))]
pub mod extend;
#[cfg(any(feature = "client", feature = "server"))]
mod headers;
mod key;
#[cfg(feature = "server")]
mod server;
#[cfg(any(feature = "client", feature = "server"))]
mod socket;
#[cfg(any(feature = "client", feature = "server"))]
mod tcp;
#[cfg(all(feature = "tls", any(feature = "client", feature = "server")))]
mod tls;

/// The version of rustls whose configurations this crate takes.
#[cfg(feature = "tls-no-provider")]
pub use rustls;

#[cfg(feature = "client")]
pub use self::client::{Remote, connect};
pub use self::key::Key;
#[cfg(feature = "server")]
pub use self::server::{Admission, Applicant, Listen, Listener, Refusal, Server, Service};
