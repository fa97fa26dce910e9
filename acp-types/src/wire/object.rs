//! Reading and writing the members of an object.

use std::borrow::Cow;
use std::collections::VecDeque;

use serde::de::{self, MapAccess};
use serde::ser::SerializeMap;

use super::decode::{Place, Reader, check_count, filled};
use super::raw::{Capture, Text};
use super::{Decode, Decoded, Invalid, Repair, compact};
use crate::{Json, Patch, UnknownMembers};

/// With `arbitrary_precision`, serde_json presents a fraction as an object with this one member.
const NUMBER_IN_DISGUISE: &str = "$serde_json::private::Number";

/// A type that is an object on the wire, and can share that object with a tag.
pub(crate) trait Object: Sized {
    fn read<'de, A: MapAccess<'de>>(
        members: &mut Members<'de, A>,
    ) -> Result<Decoded<Self>, A::Error>;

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

/// Members that were passed while a tag was sought, each with its value as text.
type Aside<'de> = VecDeque<(Cow<'de, str>, Cow<'de, str>)>;

/// The members of an object: first those set aside while its tag was sought, then the live ones.
pub(crate) struct Members<'de, A> {
    aside: Aside<'de>,
    /// The value for the last name, if that came from `aside`.
    value_aside: Option<Cow<'de, str>>,
    live: Option<A>,
    tag: Option<&'static str>,
    repair: Repair,
    is_number: bool,
}

impl<'de, A: MapAccess<'de>> Members<'de, A> {
    #[inline]
    pub(crate) fn new(map: A, repair: Repair) -> Self {
        Self::from_parts(Aside::new(), Some(map), repair)
    }

    #[inline]
    fn from_parts(aside: Aside<'de>, live: Option<A>, repair: Repair) -> Self {
        Self { aside, value_aside: None, live, tag: None, repair, is_number: false }
    }

    /// The members that a struct left over, for the union that is flattened into it.
    pub(crate) fn leftover(&self, members: &UnknownMembers) -> Result<Self, A::Error> {
        let mut aside = Aside::new();
        for (name, value) in members.iter() {
            set_aside(&mut aside, name.into(), value.to_owned().into())?;
        }
        Ok(Self::from_parts(aside, None, self.repair))
    }

    #[inline]
    pub(crate) fn next_name(&mut self) -> Result<Option<Cow<'de, str>>, A::Error> {
        if let Some((name, value)) = self.aside.pop_front() {
            self.value_aside = Some(value);
            return Ok(Some(name));
        }
        let Some(live) = &mut self.live else { return Ok(None) };
        let name = live.next_key_seed(Text)?;
        if name.is_none() {
            self.live = None;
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
        let mut place = None;
        self.value_into(&mut place, self.repair.limit(mark))?;
        Ok(filled(place))
    }

    #[inline]
    fn value_into<T: Decode>(
        &mut self,
        place: &mut Place<T>,
        repair: Repair,
    ) -> Result<(), A::Error> {
        match (self.value_aside.take(), &mut self.live) {
            (Some(text), _) => *place = Some(T::from_text(&text, repair)?),
            (None, Some(live)) => live.next_value_seed(Reader::new(repair, place))?,
            (None, None) => {}
        }
        Ok(())
    }

    pub(crate) fn fill<T: Decode>(
        &mut self,
        slot: &mut Slot<T>,
        mark: Repair,
    ) -> Result<(), A::Error> {
        let (is_repeated, repair) = (slot.value.is_some(), self.repair.limit(mark));
        slot.repairable = matches!(repair, Repair::Reset | Repair::SkipItems);
        self.value_into(&mut slot.value, repair)?;
        if is_repeated {
            slot.value = Some(Err(Invalid::repeated()));
        }
        Ok(())
    }

    /// Takes a member that no field has.
    pub(crate) fn keep(&mut self, name: &str, kept: &mut UnknownMembers) -> Result<(), A::Error> {
        if let Some(value) = self.value_as_text(name)? {
            kept.push(name, &compact::<A::Error>(&value)?);
        }
        Ok(())
    }

    /// The value of the member `name`, unless that only looks like a member.
    fn value_as_text(&mut self, name: &str) -> Result<Option<Cow<'de, str>>, A::Error> {
        if let Some(tag) = self.tag.filter(|tag| *tag == name && self.value_aside.is_none()) {
            return Err(de::Error::duplicate_field(tag));
        }
        if name == NUMBER_IN_DISGUISE {
            self.is_number = true;
            return self.value::<String>(Repair::Never).map(|_| None);
        }
        match (self.value_aside.take(), &mut self.live) {
            (None, Some(live)) => live.next_value_seed(Capture).map(Some),
            (aside, _) => Ok(aside),
        }
    }

    /// Fails if what has been read was not an object after all.
    #[inline]
    pub(crate) fn confirm_object(&self) -> Decoded<()> {
        if self.is_number { Err(Invalid::mismatch("an object", "a fraction")) } else { Ok(()) }
    }

    /// Takes the member `tag` out. The members before it are set aside, and stay to be read.
    pub(crate) fn take_tag<T: Decode>(
        &mut self,
        tag: &'static str,
    ) -> Result<Decoded<Option<T>>, A::Error> {
        let (mut passed, mut found) = (Aside::new(), Ok(None));
        while let Some(name) = self.next_name()? {
            if name == tag {
                found = self.value(Repair::Never)?;
                break;
            }
            if let Some(value) = self.value_as_text(&name)? {
                set_aside(&mut passed, name, value)?;
            }
        }
        if self.aside.iter().any(|(name, _)| name == tag) {
            return Err(de::Error::duplicate_field(tag));
        }
        if !passed.is_empty() {
            passed.append(&mut self.aside);
            self.aside = passed;
        }
        self.tag = Some(tag);
        if found.is_err() {
            self.rest()?;
        }
        Ok(found.map_err(|invalid| invalid.in_member(tag)))
    }

    /// Whether the member `name` is among those still to be read, all of which it sets aside.
    pub(crate) fn has(&mut self, name: &str) -> Result<bool, A::Error> {
        let rest = self.rest()?;
        self.aside = self.leftover(&rest)?.aside;
        Ok(self.aside.iter().any(|(other, _)| other == name))
    }

    /// Returns a tag to the members, for a variant that does not write one itself.
    pub(crate) fn put_back(&mut self, tag: &'static str, value: Option<&str>) {
        self.aside.extend(value.map(|value| (tag.into(), Json::from(value).to_string().into())));
    }

    pub(crate) fn rest(&mut self) -> Result<UnknownMembers, A::Error> {
        let mut rest = UnknownMembers::default();
        while let Some(name) = self.next_name()? {
            self.keep(&name, &mut rest)?;
        }
        Ok(rest)
    }
}

/// A member that is set aside takes many times its size on the wire, so their number has a limit.
fn set_aside<'de, E: de::Error>(
    aside: &mut Aside<'de>,
    name: Cow<'de, str>,
    value: Cow<'de, str>,
) -> Result<(), E> {
    check_count(aside.len())?;
    aside.push_back((name, value));
    Ok(())
}

/// What has been read for one field.
pub(crate) struct Slot<T> {
    pub(crate) value: Place<T>,
    repairable: bool,
}

impl<T> Slot<T> {
    pub(crate) fn empty() -> Self {
        Self { value: None, repairable: false }
    }

    /// Why the field `name` has no value.
    #[cold]
    pub(crate) fn fault(&mut self, name: &'static str) -> Invalid {
        filled(self.value.take()).err().unwrap_or_else(Invalid::missing).in_member(name)
    }

    /// Fails unless the field `name`, which has no value, may have its default.
    #[inline]
    pub(crate) fn forgive(&mut self, name: &'static str) -> Decoded<()> {
        match &self.value {
            Some(Err(invalid)) if !invalid.is_null() => match self.repairable {
                true => crate::repairs::note(self.fault(name)),
                false => return Err(self.fault(name)),
            },
            _ => {}
        }
        Ok(())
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
