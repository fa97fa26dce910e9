//! A short memory of ids that the agent may still use, such as those of the sessions that ended last.

use std::collections::VecDeque;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// The latest ids, each with a `T`. It keeps only a hash of each, because the agent chooses how long
/// an id is.
#[derive(Debug)]
pub(crate) struct RecentIds<T = ()> {
    entries: VecDeque<(u64, T)>,
    most: usize,
}

impl<T> RecentIds<T> {
    pub(crate) fn new(most: usize) -> Self {
        Self { entries: VecDeque::new(), most }
    }

    /// Forgets the oldest once there are too many.
    pub(crate) fn insert(&mut self, id: impl Hash, value: T) {
        self.entries.push_back((hash(id), value));
        if self.entries.len() > self.most {
            self.entries.pop_front();
        }
    }

    pub(crate) fn contains(&self, id: impl Hash) -> bool {
        self.position(id).is_some()
    }

    #[cfg(feature = "v2")]
    pub(crate) fn get(&self, id: impl Hash) -> Option<&T> {
        self.entries.get(self.position(id)?).map(|(_, value)| value)
    }

    pub(crate) fn remove(&mut self, id: impl Hash) -> Option<T> {
        self.entries.remove(self.position(id)?).map(|(_, value)| value)
    }

    fn position(&self, id: impl Hash) -> Option<usize> {
        let wanted = hash(id);
        self.entries.iter().rposition(|(hash, _)| *hash == wanted)
    }
}

fn hash(id: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(id)
}
