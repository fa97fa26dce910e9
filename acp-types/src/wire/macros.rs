//! The macros through which generated types describe their wire form.

/// `Deserialize` for a type that has `Decode`.
macro_rules! deserialize_by_decode {
    ($name:ty) => {
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                $crate::wire::deserialize(from)
            }
        }
    };
}

/// `Arbitrary` from a strategy, when the feature is on.
macro_rules! arbitrary {
    ($name:ty, $strategy:expr) => {
        #[cfg(feature = "proptest")]
        const _: () = {
            use proptest::prelude::*;
            use $crate::sample::Sample;

            impl Sample for $name {
                fn sample() -> BoxedStrategy<Self> {
                    $strategy.boxed()
                }
            }

            impl Arbitrary for $name {
                type Parameters = ();
                type Strategy = BoxedStrategy<Self>;

                fn arbitrary_with((): ()) -> Self::Strategy {
                    Self::sample()
                }
            }
        };
    };
}

/// The serde traits for a type that has `Object`.
macro_rules! serde_by_object {
    ($name:ident $(, $from_pair:ident)?) => {
        impl wire::Decode for $name {
            const EXPECTED: &'static str = "an object";
            $(const FROM_PAIR: Option<fn(String, String) -> Self> = Some(Self::$from_pair);)?

            fn decode_into<'de, D: serde::Deserializer<'de>>(
                from: D,
                repair: wire::Repair,
                place: &mut wire::Place<Self>,
            ) -> Result<(), D::Error> {
                from.deserialize_any(wire::Reader::new(repair, place))
            }

            fn from_map<'de, A: serde::de::MapAccess<'de>>(
                map: A,
                repair: wire::Repair,
            ) -> Result<wire::Decoded<Self>, A::Error> {
                wire::Object::read(&mut wire::Members::new(map, repair))
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                let mut map = to.serialize_map(None)?;
                wire::Object::write(self, &mut map, &wire::Taken::Nothing)?;
                serde::ser::SerializeMap::end(map)
            }
        }

        wire::deserialize_by_decode!($name);
    };
}

/// A struct. Each field has its wire name, its presence and its `Repair`.
///
/// A `Required` field must be there. A `Defaulted` one may be absent or null, and is always
/// written. An `Omittable` one is also left out when it is empty, and an `Added` one, which older
/// peers do not know, when it has its default. `non_empty` names another way to sample a field.
/// `pair by` names the constructor of a struct that is just a name and a value.
macro_rules! object {
    (
        $name:ident { $($field:ident: $wire:literal $presence:ident $repair:ident $($sample:ident)?,)* }
        $how:ident $rest:ident $(, pair by $from_pair:ident)?
    ) => {
        impl wire::Object for $name {
            fn read<'de, A: serde::de::MapAccess<'de>>(
                members: &mut wire::Members<'de, A>,
            ) -> Result<wire::Decoded<Self>, A::Error> {
                $(let mut $field = wire::Slot::empty();)*
                let mut unknown = UnknownMembers::default();
                while let Some(name) = members.next_name()? {
                    match &*name {
                        $($wire => members.fill(&mut $field, wire::Repair::$repair)?,)*
                        _ => members.keep(&name, &mut unknown)?,
                    }
                }
                let $rest = wire::object!(@read_rest $how members unknown);
                wire::object!(@or_return members.confirm_object());
                Ok(Ok(Self {
                    $($field: wire::object!(@take $presence $field $wire),)*
                    $rest: wire::object!(@or_return $rest),
                }))
            }

            fn write<M: serde::ser::SerializeMap>(
                &self,
                map: &mut M,
                taken: &wire::Taken<'_>,
            ) -> Result<(), M::Error> {
                $(if wire::object!(@is_written $presence self.$field) {
                    map.serialize_entry($wire, &self.$field)?;
                })*
                wire::Object::write(&self.$rest, map, &wire::Taken::Also(&[$($wire),*], taken))
            }
        }

        wire::serde_by_object!($name $(, $from_pair)?);
        wire::arbitrary!(
            $name,
            ($(wire::object!(@sample $($sample)?),)* Sample::sample(),)
                .prop_map(|($($field,)* $rest,)| Self { $($field,)* $rest })
        );
    };
    (@sample) => { Sample::sample() };
    (@sample $sample:ident) => { Sample::$sample() };
    (@read_rest keeps $members:ident $unknown:ident) => { wire::Decoded::Ok($unknown) };
    (@read_rest flattens $members:ident $unknown:ident) => { wire::Object::read(&mut $members.leftover(&$unknown)?)? };
    (@or_return $decoded:expr) => {
        match $decoded {
            Ok(value) => value,
            Err(invalid) => return Ok(Err(invalid)),
        }
    };
    // A good value goes straight from its slot to its field, since each step between would copy it.
    (@take $presence:ident $slot:ident $wire:literal) => {
        match $slot.value {
            Some(Ok(value)) => value,
            _ => wire::object!(@lacking $presence $slot $wire),
        }
    };
    (@lacking Required $slot:ident $wire:literal) => { return Ok(Err($slot.fault($wire))) };
    (@lacking $presence:ident $slot:ident $wire:literal) => {{
        wire::object!(@or_return $slot.forgive($wire));
        Default::default()
    }};
    (@is_written Omittable $value:expr) => { !wire::Omittable::is_omitted(&$value) };
    (@is_written Added $value:expr) => { !wire::is_default(&$value) };
    (@is_written $presence:ident $value:expr) => { true };
}

/// A union of objects that one member tells apart.
///
/// The `untagged` variant is chosen when the tag is absent or spells its name, and whatever the
/// tag when the member after `with` is there. Without `else` it also takes every other tag.
macro_rules! tagged {
    (
        $name:ident by $tag:literal { $($wire:literal => $variant:ident,)* }
        $(untagged $title:literal => $untagged:ident $(with $member:literal)?)? $(, else $unknown:ident)?
    ) => {
        impl $name {
            /// The variant's name in the protocol.
            pub fn tag(&self) -> &str {
                match self {
                    $(Self::$variant(_) => $wire,)*
                    $(Self::$untagged(_) => $title,)?
                    $(Self::$unknown(unknown) => unknown.tag(),)?
                }
            }
        }

        impl wire::Object for $name {
            #[allow(unreachable_patterns, reason = "which arms exist depends on the union")]
            fn read<'de, A: serde::de::MapAccess<'de>>(
                members: &mut wire::Members<'de, A>,
            ) -> Result<wire::Decoded<Self>, A::Error> {
                $($(if members.has($member)? {
                    return Ok(wire::Object::read(members)?.map(Self::$untagged));
                })?)?
                /// A known one is read without an allocation.
                enum Tag {
                    $($variant,)*
                    OfNoVariant(String),
                }

                impl wire::Decode for Tag {
                    const EXPECTED: &'static str = "a string";

                    fn from_scalar(scalar: wire::Scalar<'_>) -> Option<Self> {
                        match scalar {
                            $(wire::Scalar::Str($wire) => Some(Self::$variant),)*
                            other => wire::Decode::from_scalar(other).map(Self::OfNoVariant),
                        }
                    }
                }

                let found = match members.take_tag($tag)? {
                    $(Ok(Some(Tag::$variant)) => return Ok(wire::Object::read(members)?.map(Self::$variant)),)*
                    Ok(Some(Tag::OfNoVariant(found))) => Some(found),
                    Ok(None) => None,
                    Err(invalid) => return Ok(Err(invalid)),
                };
                let found = found.as_deref();
                members.put_back($tag, found);
                Ok(match found {
                    $(None | Some($title) => wire::Object::read(members)?.map(Self::$untagged),)?
                    $(Some(tag) => Ok(Self::$unknown(UnknownVariant::new(tag, members.rest()?))),)?
                    $(_ => wire::Object::read(members)?.map(Self::$untagged),)?
                    _ => members.rest().map(|_| Err(wire::Invalid::missing().in_member($tag)))?,
                })
            }

            fn write<M: serde::ser::SerializeMap>(
                &self,
                map: &mut M,
                taken: &wire::Taken<'_>,
            ) -> Result<(), M::Error> {
                match self {
                    $(Self::$variant(body) => {
                        map.serialize_entry($tag, $wire)?;
                        wire::Object::write(body, map, &wire::Taken::Also(&[$tag], taken))
                    })*
                    $(Self::$untagged(body) => wire::Object::write(body, map, taken),)?
                    $(Self::$unknown(unknown) => wire::Object::write(unknown.members(), map, taken),)?
                }
            }
        }

        wire::serde_by_object!($name);
        wire::arbitrary!($name, proptest::strategy::Union::new([
            $(Sample::sample().prop_map(Self::$variant).boxed(),)*
            $(Sample::sample().prop_map(Self::$untagged).boxed(),)?
        ]));
    };
}

/// A union with no tag. The first variant that fits wins, and the first one's mismatch is reported.
///
/// A `flattened` one has only objects, and can share its object with a struct.
macro_rules! untagged {
    (
        $name:ident { $first_title:literal => $first:ident, $($title:literal => $variant:ident,)* }
        flattened
    ) => {
        impl wire::Object for $name {
            fn read<'de, A: serde::de::MapAccess<'de>>(
                members: &mut wire::Members<'de, A>,
            ) -> Result<wire::Decoded<Self>, A::Error> {
                let all = members.rest()?;
                let first = wire::Object::read(&mut members.leftover(&all)?)?.map(Self::$first);
                $(if first.is_err() && let Ok(body) = wire::Object::read(&mut members.leftover(&all)?)? {
                    return Ok(Ok(Self::$variant(body)));
                })*
                Ok(first)
            }

            fn write<M: serde::ser::SerializeMap>(
                &self,
                map: &mut M,
                taken: &wire::Taken<'_>,
            ) -> Result<(), M::Error> {
                match self {
                    Self::$first(body) => wire::Object::write(body, map, taken),
                    $(Self::$variant(body) => wire::Object::write(body, map, taken),)*
                }
            }
        }

        wire::serde_by_object!($name);
        wire::arbitrary!($name, prop_oneof![
            Sample::sample().prop_map(Self::$first),
            $(Sample::sample().prop_map(Self::$variant),)*
        ]);
    };
    ($name:ident { $first_title:literal => $first:ident, $($title:literal => $variant:ident,)* }) => {
        impl wire::Decode for $name {
            const EXPECTED: &'static str = $first_title;

            fn decode<'de, D: serde::Deserializer<'de>>(
                from: D,
                repair: wire::Repair,
            ) -> Result<wire::Decoded<Self>, D::Error> {
                let text = wire::capture(from)?;
                let first = wire::decode_text(&text, repair)?.map(Self::$first);
                $(if first.is_err() && let Ok(body) = wire::decode_text(&text, repair)? {
                    return Ok(Ok(Self::$variant(body)));
                })*
                Ok(first)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                match self {
                    Self::$first(body) => body.serialize(to),
                    $(Self::$variant(body) => body.serialize(to),)*
                }
            }
        }

        wire::deserialize_by_decode!($name);
        wire::arbitrary!($name, proptest::strategy::Union::new([
            Sample::sample().prop_map(Self::$first).boxed(),
            // An empty list would read back as the first variant.
            $(Sample::non_empty().prop_map(Self::$variant).boxed(),)*
        ]));
    };
}

/// The traits of a type that is a string on the wire, given `as_str` and a way to build it.
macro_rules! string_like {
    ($name:ident, $text:ident => $value:expr) => {
        impl wire::Decode for $name {
            const EXPECTED: &'static str = "a string";

            fn from_scalar(scalar: wire::Scalar<'_>) -> Option<Self> {
                if let wire::Scalar::Str($text) = scalar { Some($value) } else { None }
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_str(self.as_str())
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        wire::deserialize_by_decode!($name);
    };
}

/// An enum of strings. The `else` variant keeps any other.
macro_rules! strings {
    ($name:ident { $($wire:literal => $variant:ident,)* } else $other:ident) => {
        impl $name {
            /// The value as it is written on the wire.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $wire,)*
                    Self::$other(other) => other.as_str(),
                }
            }
        }

        wire::string_like!($name, text => match text {
            $($wire => Self::$variant,)*
            _ => Self::$other(wire::Decode::from_scalar(wire::Scalar::Str(text))?),
        });
        wire::arbitrary!($name, proptest::sample::select(vec![$(Self::$variant),*]));
    };
}

/// An identifier: a string that is cheap to clone.
macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(std::sync::Arc<str>);

        impl $name {
            /// The id as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl From<&str> for $name {
            fn from(id: &str) -> Self {
                Self(id.into())
            }
        }

        impl From<String> for $name {
            fn from(id: String) -> Self {
                Self(id.into())
            }
        }

        impl From<&$name> for $name {
            fn from(id: &Self) -> Self {
                id.clone()
            }
        }

        wire::string_like!($name, text => text.into());
        wire::arbitrary!($name, String::sample().prop_map(Self::from));
    };
}

pub(crate) use {
    arbitrary, deserialize_by_decode, id, object, serde_by_object, string_like, strings, tagged,
    untagged,
};
