//! The retry keys of a session's prompts.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::entry::read_key;

/// The prompts of one session that a retry must not run again.
#[derive(Debug, Default)]
pub struct PromptKeys {
    /// The place of each prompt by a hash of its key, which is smaller than most keys. Keys that collide
    /// on purpose trouble only the session of whoever has made them.
    places: BTreeMap<u64, u64>,
}

impl PromptKeys {
    /// Takes note of the history's entry of this `number`, if it has a key.
    pub fn note_entry(&mut self, number: u64, entry: &str) {
        if let Some(key) = read_key(entry) {
            self.insert(&key, number);
        }
    }

    pub(crate) fn insert(&mut self, key: &str, place: u64) {
        self.places.insert(hash(key), place);
    }

    pub(crate) fn place_of(&self, key: &str) -> Option<u64> {
        self.places.get(&hash(key)).copied()
    }
}

fn hash(key: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(key)
}
