//! Real MCP servers: on loopback HTTP, and shell scripts on stdio.

mod http;
#[cfg(unix)]
mod missing;
#[cfg(unix)]
mod script;
mod session;
#[cfg(unix)]
mod stdio;
