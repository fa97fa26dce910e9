#![doc = include_str!("../README.md")]

mod connection;
mod connector;
mod fault;
mod server;
mod servers;
mod tool;
mod transport;

pub use self::connector::Connector;
pub use self::servers::McpServers;
pub use self::tool::{McpAnnotations, McpOutput, McpTool};
