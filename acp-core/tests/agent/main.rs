//! The agent role against a scripted client, on the simulated runtime.

mod answers;
mod background;
mod bounds;
mod callbacks;
#[path = "../common/commands.rs"]
mod commands;
mod deadlines;
mod editors;
mod edits;
mod extensions;
#[path = "../common/flaky_store.rs"]
mod flaky_store;
mod forks;
mod forms;
mod history;
mod kept_turns;
mod leases;
mod login;
mod mcp;
mod memory;
mod openings;
mod permissions;
mod plain_forms;
mod principals;
mod relay;
mod settings;
mod setup;
mod steering;
mod store;
mod store_failures;
mod stored_form;
mod subagents;
mod support;
mod terminals;
mod titles;
mod turns;
mod version2;
mod work;
