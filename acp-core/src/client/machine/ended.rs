//! The ids of the sessions that ended last, in which an agent may still be at work.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use acp_types::SessionId;

/// Keeps only a hash of each, because the agent chooses how long an id is.
#[derive(Debug, Default)]
pub(super) struct EndedIds(VecDeque<u64>);

impl EndedIds {
    /// Forgets the oldest once there are more than `most`.
    pub(super) fn insert(&mut self, id: &SessionId, most: usize) {
        self.0.push_back(hash(id));
        if self.0.len() > most {
            self.0.pop_front();
        }
    }

    pub(super) fn contains(&self, id: &SessionId) -> bool {
        self.0.contains(&hash(id))
    }
}

fn hash(id: &SessionId) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(id.as_str())
}
