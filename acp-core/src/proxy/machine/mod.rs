//! The state machine of one relay: two endpoints, and the rules for what passes between them.

mod absence;
mod alias;
mod answers;
mod calls;
mod connection;
mod events;
mod jobs;
mod lanes;
mod members;
mod own_calls;
mod queues;
mod sessions;
mod state;
mod streams;
mod subagents;
mod turns;
mod version;
#[cfg(feature = "v2")]
mod version2;
mod waiting;
mod work;

pub(super) use self::jobs::{Call, Effect, LayerTerms, Ticket};
pub(super) use self::state::Machine;
