#![cfg_attr(feature = "server", doc = include_str!("../README.md"))]
#![cfg_attr(not(feature = "server"), doc = "The Streamable HTTP transport of ACP.")]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "client")]
mod client;
#[cfg(feature = "server")]
mod server;
#[cfg(any(feature = "client", feature = "server"))]
mod sync;
#[cfg(any(feature = "client", feature = "server"))]
mod wire;

pub use acp_transport_ws::Key;
#[cfg(feature = "client")]
pub use acp_transport_ws::Remote;
#[cfg(any(feature = "tls", feature = "tls-no-provider"))]
pub use acp_transport_ws::rustls;
#[cfg(feature = "server")]
pub use acp_transport_ws::{Admission, Applicant, Listen, Listener, Refusal, Server, Service};

#[cfg(feature = "client")]
pub use self::client::{connect, transport};
#[cfg(feature = "server")]
pub use self::server::StreamableHttp;
