//! Real MCP servers: on loopback HTTP, shell scripts on stdio, and in the client.

mod client_tools;
mod http;
mod in_client;
#[cfg(unix)]
mod missing;
#[cfg(unix)]
mod script;
mod session;
#[cfg(unix)]
mod stdio;
