//! Reading one value.
//!
//! Results are nested. The outer error is the deserializer's and ends the parse. The inner one says
//! that the value was consumed and did not fit, so the caller may repair it and read on.

use std::fmt;
use std::path::PathBuf;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{Invalid, Members};
use crate::Json;

/// An item can take 25 times its size on the wire, so the frame limit alone would not bound a list.
const MOST_ITEMS: usize = 1 << 18;

pub(crate) type Decoded<T> = Result<T, Invalid>;

/// Where a value goes once it has been read.
pub(crate) type Place<T> = Option<Decoded<T>>;

#[inline]
pub(super) fn filled<T>(place: Place<T>) -> Decoded<T> {
    place.unwrap_or_else(|| Err(Invalid::missing()))
}

/// What may be done about a value that does not fit.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Repair {
    /// Nothing, here or anywhere inside.
    Never,
    /// Nothing here. Members inside follow their own marks.
    Within,
    /// Use the default.
    Reset,
    /// Drop the bad items of a list, and use the default for what is no list.
    SkipItems,
}

impl Repair {
    /// What applies to an inner value that is marked `mark`.
    pub(crate) fn limit(self, mark: Self) -> Self {
        if self == Self::Never { self } else { mark }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Scalar<'a> {
    Null,
    Bool(bool),
    Integer(i128),
    Fraction,
    Str(&'a str),
}

/// A type implements the method for the kind of JSON that it takes. The others report a mismatch.
pub(crate) trait Decode: Sized {
    const EXPECTED: &'static str;
    /// Builds one from a name and a value. A list of such a type may be written as an object.
    const FROM_PAIR: Option<fn(String, String) -> Self> = None;

    fn decode<'de, D: Deserializer<'de>>(
        from: D,
        repair: Repair,
    ) -> Result<Decoded<Self>, D::Error> {
        let mut place = None;
        from.deserialize_any(Reader::new(repair, &mut place))?;
        Ok(filled(place))
    }

    /// The same, with the value left in `place`. A struct overrides this to be written there at once:
    /// to pass a large one up through the deserializer's calls would take a third of the time.
    #[inline]
    fn decode_into<'de, D: Deserializer<'de>>(
        from: D,
        repair: Repair,
        place: &mut Place<Self>,
    ) -> Result<(), D::Error> {
        *place = Some(Self::decode(from, repair)?);
        Ok(())
    }

    /// From a value that was captured before its type was known.
    fn from_text<E: de::Error>(text: &str, repair: Repair) -> Result<Decoded<Self>, E> {
        decode_text(text, repair)
    }

    fn from_scalar(_: Scalar<'_>) -> Option<Self> {
        None
    }

    fn from_seq<'de, A: SeqAccess<'de>>(seq: A, _: Repair) -> Result<Decoded<Self>, A::Error> {
        IgnoredAny.visit_seq(seq)?;
        Ok(Err(Invalid::mismatch(Self::EXPECTED, "a list")))
    }

    fn from_map<'de, A: MapAccess<'de>>(map: A, _: Repair) -> Result<Decoded<Self>, A::Error> {
        IgnoredAny.visit_map(map)?;
        Ok(Err(Invalid::mismatch(Self::EXPECTED, "an object")))
    }
}

/// The body of every `Deserialize` impl.
pub(crate) fn deserialize<'de, T: Decode, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    let mut place = None;
    T::decode_into(from, Repair::Within, &mut place)?;
    match place {
        Some(Ok(value)) => Ok(value),
        other => filled(other).map_err(de::Error::custom),
    }
}

pub(crate) fn decode_text<T: Decode, E: de::Error>(
    text: &str,
    repair: Repair,
) -> Result<Decoded<T>, E> {
    T::decode(&mut serde_json::Deserializer::from_str(text), repair).map_err(E::custom)
}

/// Reads a `T` into a place.
pub(crate) struct Reader<'a, T> {
    repair: Repair,
    place: &'a mut Place<T>,
}

impl<'a, T: Decode> Reader<'a, T> {
    pub(crate) fn new(repair: Repair, place: &'a mut Place<T>) -> Self {
        Self { repair, place }
    }

    fn scalar<E>(self, scalar: Scalar<'_>, found: &'static str) -> Result<(), E> {
        *self.place =
            Some(T::from_scalar(scalar).ok_or_else(|| Invalid::mismatch(T::EXPECTED, found)));
        Ok(())
    }
}

impl<'de, T: Decode> DeserializeSeed<'de> for Reader<'_, T> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        T::decode_into(from, self.repair, self.place)
    }
}

impl<'de, T: Decode> Visitor<'de> for Reader<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(T::EXPECTED)
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.scalar(Scalar::Null, "null")
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.scalar(Scalar::Bool(value), "a boolean")
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.visit_i128(value.into())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.visit_i128(value.into())
    }

    fn visit_i128<E>(self, value: i128) -> Result<(), E> {
        self.scalar(Scalar::Integer(value), "a number")
    }

    fn visit_u128<E: de::Error>(self, value: u128) -> Result<(), E> {
        self.visit_i128(value.try_into().unwrap_or(i128::MAX))
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        self.scalar(Scalar::Fraction, "a fraction")
    }

    fn visit_str<E>(self, value: &str) -> Result<(), E> {
        self.scalar(Scalar::Str(value), "a string")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, seq: A) -> Result<(), A::Error> {
        *self.place = Some(T::from_seq(seq, self.repair)?);
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<(), A::Error> {
        // An assignment would first drop what is there, and so copy the value once more.
        T::from_map(map, self.repair).map(|decoded| _ = self.place.get_or_insert(decoded))
    }
}

macro_rules! scalars {
    ($($ty:ty, $expected:literal, $pattern:pat => $value:expr;)*) => {$(
        impl Decode for $ty {
            const EXPECTED: &'static str = $expected;

            fn from_scalar(scalar: Scalar<'_>) -> Option<Self> {
                if let $pattern = scalar { $value } else { None }
            }
        }
    )*};
}

scalars! {
    bool, "a boolean", Scalar::Bool(value) => Some(value);
    String, "a string", Scalar::Str(text) => Some(text.into());
    PathBuf, "a path", Scalar::Str(text) => Some(text.into());
    i32, "a 32-bit integer", Scalar::Integer(value) => value.try_into().ok();
    i64, "a 64-bit integer", Scalar::Integer(value) => value.try_into().ok();
    u16, "an unsigned 16-bit integer", Scalar::Integer(value) => value.try_into().ok();
    u32, "an unsigned 32-bit integer", Scalar::Integer(value) => value.try_into().ok();
    u64, "an unsigned 64-bit integer", Scalar::Integer(value) => value.try_into().ok();
}

impl Decode for f64 {
    const EXPECTED: &'static str = "a number";

    // Read as text, which is the same with and without serde_json's `arbitrary_precision`.
    fn decode<'de, D: Deserializer<'de>>(
        from: D,
        repair: Repair,
    ) -> Result<Decoded<Self>, D::Error> {
        Ok(Json::decode(from, repair)?.and_then(|json| {
            let number = json.as_str().parse().ok().filter(|number: &f64| number.is_finite());
            number.ok_or_else(|| Invalid::mismatch(Self::EXPECTED, json.kind()))
        }))
    }
}

impl<T: Decode> Decode for Option<T> {
    const EXPECTED: &'static str = T::EXPECTED;

    fn decode<'de, D: Deserializer<'de>>(
        from: D,
        repair: Repair,
    ) -> Result<Decoded<Self>, D::Error> {
        T::decode(from, repair).map(null_as_none)
    }

    fn from_text<E: de::Error>(text: &str, repair: Repair) -> Result<Decoded<Self>, E> {
        T::from_text(text, repair).map(null_as_none)
    }
}

#[inline]
fn null_as_none<T>(decoded: Decoded<T>) -> Decoded<Option<T>> {
    match decoded {
        Err(invalid) if invalid.is_null() => Ok(None),
        decoded => decoded.map(Some),
    }
}

impl<T: Decode> Decode for Box<T> {
    const EXPECTED: &'static str = T::EXPECTED;

    fn decode<'de, D: Deserializer<'de>>(
        from: D,
        repair: Repair,
    ) -> Result<Decoded<Self>, D::Error> {
        Ok(T::decode(from, repair)?.map(Self::new))
    }
}

impl<T: Decode> Decode for Vec<T> {
    const EXPECTED: &'static str = "a list";

    fn from_seq<'de, A: SeqAccess<'de>>(
        mut seq: A,
        repair: Repair,
    ) -> Result<Decoded<Self>, A::Error> {
        let (mut items, mut item) = (Vec::new(), None);
        while seq.next_element_seed(Reader::new(repair.limit(Repair::Within), &mut item))?.is_some()
        {
            match filled(item.take()) {
                Ok(item) => push_within_limit(&mut items, item)?,
                Err(invalid) if repair == Repair::SkipItems => {
                    crate::repairs::note(invalid.in_item(items.len()));
                }
                Err(invalid) => {
                    IgnoredAny.visit_seq(seq)?;
                    return Ok(Err(invalid.in_item(items.len())));
                }
            }
        }
        Ok(Ok(items))
    }

    /// Editors forward `env` and `headers` as people write them in settings: `{"PORT": 8080}`.
    fn from_map<'de, A: MapAccess<'de>>(map: A, repair: Repair) -> Result<Decoded<Self>, A::Error> {
        let Some(from_pair) = T::FROM_PAIR else {
            IgnoredAny.visit_map(map)?;
            return Ok(Err(Invalid::mismatch(Self::EXPECTED, "an object")));
        };
        let mut members = Members::new(map, repair);
        let (pairs, mut items) = (members.rest()?, Vec::new());
        for (index, (name, value)) in pairs.iter().enumerate() {
            let value = match value.as_bytes() {
                b"null" => continue,
                [b'"' | b'{' | b'[', ..] => match decode_text(value, repair)? {
                    Ok(text) => text,
                    Err(invalid) => return Ok(Err(invalid.in_item(index))),
                },
                _ => value.to_owned(),
            };
            push_within_limit(&mut items, from_pair(name, value))?;
        }
        Ok(members.confirm_object().map(|()| items))
    }
}

fn push_within_limit<T, E: de::Error>(items: &mut Vec<T>, item: T) -> Result<(), E> {
    admit_item::<T, E>(items.len())?;
    // Most lists have one item, and `push` would make room for four large ones.
    if items.is_empty() {
        items.reserve_exact(1);
    }
    items.push(item);
    Ok(())
}

/// Fails if a list or map that has `count` items may not take one more `T`.
pub(crate) fn admit_item<T, E: de::Error>(count: usize) -> Result<(), E> {
    check_count(count)?;
    if !crate::list_meter::admit::<T>() {
        return Err(E::custom("the lists take too much memory"));
    }
    Ok(())
}

/// Fails if `count` items are as many as there may be.
pub(super) fn check_count<E: de::Error>(count: usize) -> Result<(), E> {
    if count == MOST_ITEMS {
        return Err(E::custom(format_args!("a list passes the limit of {MOST_ITEMS} items")));
    }
    Ok(())
}
