//! Reading and writing the members of an object.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde::ser::SerializeMap;

use super::decode::Reader;
use super::{Decode, Decoded, Invalid, Repair, decode_text};
use crate::{Json, Patch, UnknownMembers};

/// With `arbitrary_precision`, serde_json presents a fraction as an object with this one member.
const NUMBER_IN_DISGUISE: &str = "$serde_json::private::Number";

/// A type that is an object on the wire, and can share that object with a tag.
pub(crate) trait Object: Sized {
    fn read<'de, A: MapAccess<'de>>(members: Members<A>) -> Result<Decoded<Self>, A::Error>;

    fn write<M: SerializeMap>(&self, map: &mut M, taken: &Taken<'_>) -> Result<(), M::Error>;
}

/// The names that the fields and tags of an object have, so that no other member is written
/// under one of them.
pub(crate) enum Taken<'a> {
    Nothing,
    Also(&'static [&'static str], &'a Self),
}

impl Taken<'_> {
    pub(crate) fn contains(&self, name: &str) -> bool {
        matches!(self, Self::Also(names, outer) if names.contains(&name) || outer.contains(name))
    }
}

/// The members of an object: first those set aside while its tag was sought, then the live ones.
pub(crate) struct Members<A> {
    aside: UnknownMembers,
    /// How far into `aside` reading has come.
    offset: usize,
    /// Where the value for the last name lies in `aside`, if it came from there.
    value_aside: Option<std::ops::Range<usize>>,
    live: Option<A>,
    tag: Option<&'static str>,
    repair: Repair,
    is_number: bool,
}

impl<'de, A: MapAccess<'de>> Members<A> {
    pub(crate) fn new(map: A, repair: Repair) -> Self {
        Self::from_parts(UnknownMembers::default(), Some(map), repair)
    }

    fn from_parts(aside: UnknownMembers, live: Option<A>, repair: Repair) -> Self {
        Self { aside, offset: 0, value_aside: None, live, tag: None, repair, is_number: false }
    }

    /// The members that a struct left over, for the union that is flattened into it.
    pub(crate) fn leftover(&self, members: UnknownMembers) -> Self {
        Self::from_parts(members, None, self.repair)
    }

    pub(crate) fn next_name(&mut self) -> Result<Option<Cow<'de, str>>, A::Error> {
        if !self.aside.is_empty()
            && let Some((name, value)) = self.aside.member_at(self.offset)
        {
            self.offset = value.end + 1;
            self.value_aside = Some(value);
            return Ok(Some(name.into()));
        }
        let Some(live) = &mut self.live else { return Ok(None) };
        let name = live.next_key_seed(Name)?;
        match (name.as_deref(), self.tag) {
            (None, _) => self.live = None,
            (Some(name), Some(tag)) if name == tag => return Err(de::Error::duplicate_field(tag)),
            _ => {}
        }
        Ok(name)
    }

    /// The next key of a map, whose names are not known beforehand.
    pub(crate) fn next_entry_key(&mut self) -> Result<Option<Cow<'de, str>>, A::Error> {
        match self.next_name()? {
            Some(name) if name == NUMBER_IN_DISGUISE => {
                self.keep(&name, &mut UnknownMembers::default())?;
                self.rest().map(|_| None)
            }
            name => Ok(name),
        }
    }

    pub(crate) fn value<T: Decode>(&mut self, mark: Repair) -> Result<Decoded<T>, A::Error> {
        let repair = self.repair.limit(mark);
        match (self.value_aside.take(), &mut self.live) {
            (Some(range), _) => decode_text(self.aside.text(range), repair),
            (None, Some(live)) => live.next_value_seed(Reader::new(repair)),
            (None, None) => Ok(Err(Invalid::missing())),
        }
    }

    pub(crate) fn fill<T: Decode>(
        &mut self,
        slot: &mut Slot<T>,
        mark: Repair,
    ) -> Result<(), A::Error> {
        let value = self.value(mark)?;
        slot.repairable = matches!(self.repair.limit(mark), Repair::Reset | Repair::SkipItems);
        slot.value = Some(if slot.value.is_some() { Err(Invalid::repeated()) } else { value });
        Ok(())
    }

    pub(crate) fn keep(&mut self, name: &str, kept: &mut UnknownMembers) -> Result<(), A::Error> {
        if name == NUMBER_IN_DISGUISE {
            self.is_number = true;
            return self.value::<String>(Repair::Never).map(drop);
        }
        let value = self.value::<Json>(Repair::Never)?;
        kept.push(name, value.as_ref().map_or("null", Json::as_str));
        Ok(())
    }

    /// Fails if what has been read was not an object after all.
    pub(crate) fn confirm_object(&self) -> Decoded<()> {
        if self.is_number { Err(Invalid::mismatch("an object", "a fraction")) } else { Ok(()) }
    }

    /// Takes the member `tag` out. The members before it stay to be read, and only they are copied.
    pub(crate) fn take_tag(
        &mut self,
        tag: &'static str,
    ) -> Result<Decoded<Option<String>>, A::Error> {
        let (mut passed, mut found) = (UnknownMembers::default(), Ok(None));
        while let Some(name) = self.next_name()? {
            if name == tag {
                found = self.value(Repair::Never)?;
                break;
            }
            self.keep(&name, &mut passed)?;
        }
        passed.append_from(&self.aside, self.offset);
        if passed.get(tag).is_some() {
            return Err(de::Error::duplicate_field(tag));
        }
        (self.aside, self.offset, self.tag) = (passed, 0, Some(tag));
        if found.is_err() {
            self.rest()?;
        }
        Ok(found.map_err(|invalid| invalid.in_member(tag)))
    }

    /// Whether the member `name` is among those still to be read, all of which it sets aside.
    pub(crate) fn has(&mut self, name: &str) -> Result<bool, A::Error> {
        (self.aside, self.offset) = (self.rest()?, 0);
        Ok(self.aside.get(name).is_some())
    }

    /// Returns a tag to the members, for a variant that does not write one itself.
    pub(crate) fn put_back(&mut self, tag: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.aside.push(tag, Json::from(value).as_str());
        }
    }

    pub(crate) fn rest(&mut self) -> Result<UnknownMembers, A::Error> {
        let mut rest = UnknownMembers::default();
        while let Some(name) = self.next_name()? {
            self.keep(&name, &mut rest)?;
        }
        Ok(rest)
    }
}

/// What has been read for one field.
pub(crate) struct Slot<T> {
    value: Option<Decoded<T>>,
    repairable: bool,
}

impl<T> Slot<T> {
    pub(crate) fn empty() -> Self {
        Self { value: None, repairable: false }
    }

    pub(crate) fn required(self, name: &'static str) -> Decoded<T> {
        let value = self.value.unwrap_or_else(|| Err(Invalid::missing()));
        value.map_err(|invalid| invalid.in_member(name))
    }

    pub(crate) fn or_default(self, name: &'static str) -> Decoded<T>
    where
        T: Default,
    {
        match self.value {
            Some(Ok(value)) => Ok(value),
            Some(Err(invalid)) if !invalid.is_null() => {
                if !self.repairable {
                    return Err(invalid.in_member(name));
                }
                crate::repairs::note(invalid.in_member(name));
                Ok(T::default())
            }
            _ => Ok(T::default()),
        }
    }
}

/// A field that is left off the wire while it says nothing.
pub(crate) trait Omittable {
    fn is_omitted(&self) -> bool;
}

impl<T> Omittable for Option<T> {
    fn is_omitted(&self) -> bool {
        self.is_none()
    }
}

impl<T> Omittable for Vec<T> {
    fn is_omitted(&self) -> bool {
        self.is_empty()
    }
}

impl<T> Omittable for Patch<T> {
    fn is_omitted(&self) -> bool {
        matches!(self, Self::Keep)
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Reads a member's name, borrowed where the input allows.
struct Name;

impl<'de> DeserializeSeed<'de> for Name {
    type Value = Cow<'de, str>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        from.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for Name {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a member's name")
    }

    fn visit_borrowed_str<E>(self, name: &'de str) -> Result<Self::Value, E> {
        Ok(name.into())
    }

    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        Ok(name.to_owned().into())
    }
}
