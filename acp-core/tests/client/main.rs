//! The client role, against a scripted agent and against our own, on the simulated runtime.

mod callbacks;
mod connection;
mod continuing;
mod dropped;
mod elicitation;
mod files;
mod habits;
mod login;
mod mcp;
mod pair;
mod reopening;
mod sessions;
#[path = "../common/simulate.rs"]
mod simulate;
mod subagents;
mod support;
mod unread;
mod version2;
mod view;
mod whole;
