//! Clients of version 2. Each frame that they read is held to that version's schema.

mod held_prompts;
mod histories;
mod message_ids;
mod native_updates;
mod patches;
mod prompts;
mod resuming;
mod retries;
mod setup;
mod subagents;
mod support;
mod terminals;
mod tools;
