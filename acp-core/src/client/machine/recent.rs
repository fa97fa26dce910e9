//! A short memory of ids that the agent may still use, such as those of the sessions that ended last.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// The latest ids, each with a `T`. It keeps only a hash of each, because the agent chooses how long
/// an id is.
#[derive(Debug)]
pub(super) struct RecentIds<T = ()> {
    entries: VecDeque<(u64, T)>,
    most: usize,
}

impl<T> RecentIds<T> {
    pub(super) fn new(most: usize) -> Self {
        Self { entries: VecDeque::new(), most }
    }

    /// Forgets the oldest once there are too many.
    pub(super) fn insert(&mut self, id: &str, value: T) {
        self.entries.push_back((hash(id), value));
        if self.entries.len() > self.most {
            self.entries.pop_front();
        }
    }

    pub(super) fn contains(&self, id: &str) -> bool {
        self.position(id).is_some()
    }

    pub(super) fn remove(&mut self, id: &str) -> Option<T> {
        self.entries.remove(self.position(id)?).map(|(_, value)| value)
    }

    fn position(&self, id: &str) -> Option<usize> {
        let wanted = hash(id);
        self.entries.iter().rposition(|(hash, _)| *hash == wanted)
    }
}

fn hash(id: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(id)
}
