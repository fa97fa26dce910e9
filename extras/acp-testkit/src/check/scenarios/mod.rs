//! The scenarios. Requests have fixed ids, and `$session` is the session that `open` makes.

mod messages;
mod newer_features;
mod own_choices;
mod sessions;
mod steps;
mod turns;
#[cfg(feature = "v2")]
pub(super) mod v2;

use super::Scenario;
use super::version::V1;

/// Every scenario of version 1: those for the specification's rules, then those for this library's own choices.
pub fn scenarios() -> Vec<Scenario> {
    [
        messages::all(&V1),
        turns::all(),
        sessions::all(&V1, steps::short_turn),
        sessions::only_in_v1(),
        vec![newer_features::newer_client()],
        newer_features::all(&V1),
        own_choices::all(),
    ]
    .concat()
}
