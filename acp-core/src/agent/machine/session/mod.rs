//! The session machine. `job` has what it asks for and `state` what it holds. Each other sibling adds
//! the methods for one concern.

mod branches;
mod calls;
mod cancels;
mod changes;
mod delays;
mod job;
mod joining;
mod keeping;
mod log;
mod mcp;
mod naming;
mod opening;
mod parts;
mod questions;
mod queue;
mod reopening;
mod retries;
mod saving;
mod state;
mod steering;
mod subagents;
mod transition;
mod turn;
mod work;

pub use self::job::{Answer, Effect, Fence, Job, Outcome, SaveMark, Ticket};
pub use self::state::Session;
