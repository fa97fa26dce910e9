//! The agent role.
//!
//! Implement [`Agent`], or write one async function, and give it to an [`AgentServer`]. A transport
//! crate then serves that. Each prompt gets a [`Turn`], through which the agent speaks, runs tools
//! and calls back. A program with an event loop of its own can use the [`machine`]s underneath.

mod branch;
mod client_handle;
mod connection_requests;
mod current_request;
mod display;
mod edit;
mod elicitation;
mod files;
mod handler;
mod history;
mod history_jobs;
mod jobs;
mod list;
mod local_terminal;
mod login;
pub mod machine;
mod mcp_channel;
mod mcp_inboxes;
mod relay;
mod remote;
mod serve;
mod server;
mod session;
mod shared;
mod shown_terminals;
mod subagent;
mod terminal;
mod tool;
mod tool_effect;
mod tool_output;
mod turn;
mod winding_down;
mod work;

pub use self::client_handle::ClientHandle;
pub use self::current_request::CurrentRequest;
pub use self::files::{Files, PlannedEdit};
pub use self::handler::{Agent, Setup};
pub use self::history::{OwnHistory, Replay};
pub use self::login::Login;
pub use self::mcp_channel::McpChannel;
pub use self::remote::RemoteAccess;
pub use self::server::AgentServer;
pub use self::session::SessionHandle;
pub use self::terminal::{Command, Terminal};
pub use self::tool::{Approved, Choice, Permission, Tool, ToolCallHandle};
pub use self::tool_output::ToolOutput;
pub use self::turn::{GrowingText, Turn};
pub use self::work::Hold;
pub use crate::peer::{Peer, Principal};
pub use crate::protocol::request::OpenKind;
