#![doc = include_str!("../README.md")]

#[cfg(feature = "server")]
mod client_tools;
mod connection;
mod connector;
mod fault;
mod in_client;
mod route;
mod server;
mod servers;
mod tool;
mod transport;

#[cfg(feature = "server")]
pub use self::client_tools::ClientTools;
pub use self::connector::Connector;
pub use self::servers::McpServers;
pub use self::tool::{McpAnnotations, McpOutput, McpTool};
