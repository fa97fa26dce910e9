//! What a newer peer sent that this version of the schema does not define.

use std::collections::HashSet;
use std::fmt;

use serde::Serialize;
use serde::de::MapAccess;
use serde::ser::SerializeMap;

use crate::Json;
use crate::wire::{Decode, Decoded, Members, Object, Repair, Scalar, Taken, Verbatim, decode_text};

/// The members of an object that the schema does not define. `Debug` shows only their names.
///
/// They are written out again, so an adapter can pass on what it does not understand. One that has
/// the name of a field of the value that holds it is not written. Data of your own belongs in
/// `_meta`: a later schema may give any other name a meaning.
///
/// ```
/// use acp_types::{LoadSessionResponse, NewSessionResponse};
///
/// let theirs: LoadSessionResponse = serde_json::from_str(r#"{"sessionId":"a","region":"eu"}"#)?;
/// let mut ours = NewSessionResponse::new("b");
/// ours.unknown.merge(&theirs.unknown);
/// ours.unknown.insert("tier", "free");
/// assert_eq!(serde_json::to_string(&ours)?, r#"{"sessionId":"b","region":"eu","tier":"free"}"#);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct UnknownMembers {
    /// Names and values in turn, each a line of compact JSON. One buffer keeps a flood of tiny
    /// members as small as it was on the wire.
    lines: String,
}

impl UnknownMembers {
    /// The value of the member `name`.
    pub fn get(&self, name: &str) -> Option<Json> {
        self.iter().find(|(found, _)| found == name)?.1.parse().ok()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// Their names, in order.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.iter().map(|(name, _)| name)
    }

    /// Adds a member, in place of any that has this name.
    pub fn insert(&mut self, name: &str, value: impl Into<Json>) {
        self.retain(|other| other != name);
        self.push(name, value.into().as_str());
    }

    /// Takes the member `name` out, and returns its value.
    pub fn remove(&mut self, name: &str) -> Option<Json> {
        let value = self.get(name);
        self.retain(|other| other != name);
        value
    }

    /// Adds the members of `other`, in place of any that have their names.
    pub fn merge(&mut self, other: &Self) {
        let names: HashSet<_> = other.names().collect();
        self.retain(|name| !names.contains(name));
        self.lines.push_str(&other.lines);
    }

    /// The members that `object` is written with.
    pub(crate) fn of(object: &impl Serialize) -> Self {
        let read = Json::new(object).and_then(|json| decode_text(json.as_str(), Repair::Never));
        read.ok().and_then(Result::ok).unwrap_or_default()
    }

    fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        for (name, value) in std::mem::take(self).iter().filter(|(name, _)| is_kept(name)) {
            self.push(&name, value);
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (String, &str)> {
        let mut lines = self.lines.split_terminator('\n');
        std::iter::from_fn(move || Some((serde_json::from_str(lines.next()?).ok()?, lines.next()?)))
    }

    pub(crate) fn push(&mut self, name: &str, compact_value: &str) {
        self.lines.extend([Json::from(name).as_str(), "\n", compact_value, "\n"]);
    }
}

impl Decode for UnknownMembers {
    const EXPECTED: &'static str = "an object";

    fn from_map<'de, A: MapAccess<'de>>(map: A, repair: Repair) -> Result<Decoded<Self>, A::Error> {
        Self::read(&mut Members::new(map, repair))
    }
}

impl Object for UnknownMembers {
    fn read<'de, A: MapAccess<'de>>(
        members: &mut Members<'de, A>,
    ) -> Result<Decoded<Self>, A::Error> {
        members.rest().map(Ok)
    }

    fn write<M: SerializeMap>(&self, map: &mut M, taken: &Taken<'_>) -> Result<(), M::Error> {
        if self.is_empty() {
            return Ok(());
        }
        for (name, value) in self.iter().filter(|(name, _)| !taken.contains(name)) {
            map.serialize_entry(&name, &Verbatim(value))?;
        }
        Ok(())
    }
}

impl fmt::Debug for UnknownMembers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}

/// A variant of a union that the schema does not define.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownVariant {
    tag: Box<str>,
    members: UnknownMembers,
}

impl UnknownVariant {
    pub(crate) fn new(tag: &str, members: UnknownMembers) -> Self {
        Self { tag: tag.into(), members }
    }

    /// The variant's name on the wire.
    pub fn tag(&self) -> &str {
        &self.tag
    }

    /// All its members, the tag among them.
    pub fn members(&self) -> &UnknownMembers {
        &self.members
    }

    pub(crate) fn members_mut(&mut self) -> &mut UnknownMembers {
        &mut self.members
    }
}

/// A value of a string enum that the schema does not define.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UnknownValue(Box<str>);

impl UnknownValue {
    /// The value as it was written on the wire.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Decode for UnknownValue {
    const EXPECTED: &'static str = String::EXPECTED;

    fn from_scalar(scalar: Scalar<'_>) -> Option<Self> {
        String::from_scalar(scalar).map(|text| Self(text.into()))
    }
}
