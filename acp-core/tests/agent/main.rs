//! The agent role against a scripted client, on the simulated runtime.

mod bounds;
mod callbacks;
mod editors;
mod edits;
mod extensions;
mod history;
mod login;
mod mcp;
mod permissions;
mod settings;
mod store;
mod support;
mod terminals;
mod turns;
