//! The scenarios of version 2. `$message` is the id that the first prompt is answered with.

mod cancels;
mod prompts;
mod sessions;
mod steps;

use super::{messages, newer_features};
use crate::check::Scenario;
use crate::check::v2::V2;

/// Every scenario of version 2.
pub fn scenarios() -> Vec<Scenario> {
    let all = [
        messages::all(&V2),
        prompts::all(),
        cancels::all(),
        super::sessions::all(&V2, steps::short_turn),
        sessions::all(),
        newer_features::all(&V2),
    ];
    all.into_iter().flatten().map(|scenario| Scenario { version: &V2, ..scenario }).collect()
}
