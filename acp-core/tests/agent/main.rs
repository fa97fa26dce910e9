//! The agent role against a scripted client, on the simulated runtime.

mod bounds;
mod callbacks;
mod deadlines;
mod editors;
mod edits;
mod extensions;
#[path = "../common/flaky_store.rs"]
mod flaky_store;
mod history;
mod login;
mod mcp;
mod memory;
mod openings;
mod permissions;
mod settings;
mod store;
mod store_failures;
mod stored_form;
mod support;
mod terminals;
mod turns;
mod work;
