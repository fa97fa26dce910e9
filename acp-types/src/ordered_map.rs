//! A map that keeps the order of its keys.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::MapAccess;
use serde::{Serialize, Serializer};

use crate::wire::{self, Decode, Decoded, Invalid, Members, Omittable, Repair};

/// A JSON object with keys of the sender's choosing, in the order in which they were written.
///
/// That is the order in which a client shows a form's fields. Two maps are equal only if their
/// order is too. A key whose value is null reads as absent.
///
/// ```
/// let mut map = acp_types::OrderedMap::<i64>::from_iter([("b", 1), ("a", 2)]);
/// map.insert("b", 3);
/// assert_eq!(map.get("b"), Some(&3));
/// assert_eq!(serde_json::to_string(&map)?, r#"{"b":3,"a":2}"#);
/// # Ok::<(), serde_json::Error>(())
/// ```
// `indexmap` would add three crates to every agent for these few methods.
#[derive(Clone, PartialEq, Eq)]
pub struct OrderedMap<V> {
    entries: Vec<(Arc<str>, V)>,
    /// Where each key is in `entries`. A peer's map may be long, so no lookup scans it.
    positions: BTreeMap<Arc<str>, usize>,
}

impl<V> OrderedMap<V> {
    /// An empty map.
    pub const fn new() -> Self {
        Self { entries: Vec::new(), positions: BTreeMap::new() }
    }

    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<&V> {
        Some(&self.entries[*self.positions.get(key)?].1)
    }

    /// Whether there is a value under `key`.
    pub fn contains_key(&self, key: &str) -> bool {
        self.positions.contains_key(key)
    }

    /// Adds an entry at the end. A key that is there keeps its place, and its old value is returned.
    pub fn insert(&mut self, key: impl Into<String>, value: impl Into<V>) -> Option<V> {
        let key = Arc::<str>::from(key.into());
        let position = *self.positions.entry(key.clone()).or_insert(self.entries.len());
        if let Some((_, old)) = self.entries.get_mut(position) {
            return Some(std::mem::replace(old, value.into()));
        }
        self.entries.push((key, value.into()));
        None
    }

    /// The entries, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &V)> {
        self.entries.iter().map(|(key, value)| (&**key, value))
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

impl<V> Default for OrderedMap<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Into<String>, T: Into<V>, V> FromIterator<(K, T)> for OrderedMap<V> {
    fn from_iter<I: IntoIterator<Item = (K, T)>>(entries: I) -> Self {
        let mut map = Self::new();
        for (key, value) in entries {
            map.insert(key, value);
        }
        map
    }
}

impl<V> IntoIterator for OrderedMap<V> {
    type Item = (String, V);
    type IntoIter = std::vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        let entries = self.entries.into_iter().map(|(key, value)| (key.to_string(), value));
        entries.collect::<Vec<_>>().into_iter()
    }
}

impl<V: fmt::Debug> fmt::Debug for OrderedMap<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl<V: Serialize> Serialize for OrderedMap<V> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.iter())
    }
}

impl<V> Omittable for OrderedMap<V> {
    fn is_omitted(&self) -> bool {
        self.is_empty()
    }
}

impl<V: Decode> Decode for OrderedMap<V> {
    const EXPECTED: &'static str = "an object";

    fn from_map<'de, A: MapAccess<'de>>(map: A, repair: Repair) -> Result<Decoded<Self>, A::Error> {
        let (mut members, mut read) = (Members::new(map, repair), Self::new());
        while let Some(key) = members.next_entry_key()? {
            // The key is the peer's text, so a fault is located by its position.
            let fault = match members.value::<Option<V>>(Repair::Within)? {
                Ok(None) => continue,
                Ok(Some(_)) if read.contains_key(&key) => Invalid::repeated(),
                Ok(Some(value)) => {
                    wire::admit_item::<(Arc<str>, V, Arc<str>, usize), A::Error>(read.len())?;
                    read.insert(key, value);
                    continue;
                }
                Err(invalid) => invalid,
            };
            members.rest()?;
            return Ok(Err(fault.in_item(read.len())));
        }
        Ok(members.confirm_object().map(|()| read))
    }
}
