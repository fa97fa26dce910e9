#![doc = include_str!("../README.md")]

mod connector;
mod server;
mod servers;

pub use self::connector::Connector;
pub use self::servers::{McpOutput, McpServers, McpTool};
