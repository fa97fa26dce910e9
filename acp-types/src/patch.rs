use serde::{Deserializer, Serialize, Serializer};

use crate::wire::{Decode, Decoded, Repair};

/// A field of an update in which null and absence differ.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Patch<T> {
    /// Absent: the value stays as it is.
    #[default]
    Keep,
    /// Null: the value is removed.
    Clear,
    /// The value is replaced.
    Set(T),
}

impl<T: Clone> Patch<T> {
    /// Makes the change to `target`.
    pub fn apply(&self, target: &mut Option<T>) {
        match self {
            Self::Keep => {}
            Self::Clear => *target = None,
            Self::Set(value) => *target = Some(value.clone()),
        }
    }
}

impl<T: Serialize> Serialize for Patch<T> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Keep | Self::Clear => to.serialize_none(),
            Self::Set(value) => to.serialize_some(value),
        }
    }
}

impl<T: Decode> Decode for Patch<T> {
    const EXPECTED: &'static str = T::EXPECTED;

    fn decode<'de, D: Deserializer<'de>>(
        from: D,
        repair: Repair,
    ) -> Result<Decoded<Self>, D::Error> {
        Ok(Option::decode(from, repair)?.map(|value| value.map_or(Self::Clear, Self::Set)))
    }
}
