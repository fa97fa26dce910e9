//! The scenarios. Requests have fixed ids, and `$session` is the session that `open` makes.

mod messages;
mod newer_features;
mod own_choices;
mod sessions;
mod steps;
mod turns;

use super::Scenario;

/// Every scenario: those for the specification's rules, then those for this library's own choices.
pub fn scenarios() -> Vec<Scenario> {
    [messages::all(), turns::all(), sessions::all(), newer_features::all(), own_choices::all()]
        .concat()
}
