//! Free-form JSON, kept as text.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::wire::{self, Decode, Decoded, Invalid, Repair};

/// Any JSON value, held as compact text and parsed on request.
///
/// It takes no more memory than it did on the wire, and long numbers keep their digits. It has no
/// line breaks and fewer than 128 levels. Two are equal when their text is.
///
/// ```
/// let input: acp_types::Json = "{ \"lines\": [1, 2] }".parse()?;
/// assert_eq!(input.as_str(), r#"{"lines":[1,2]}"#);
/// assert_eq!(input.parse::<serde_json::Value>()?["lines"][1], 2);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Json(Box<str>);

impl Json {
    /// Serializes `value`.
    pub fn new<T: Serialize + ?Sized>(value: &T) -> serde_json::Result<Self> {
        Self::compacted(&serde_json::to_string(value)?)
    }

    /// Deserializes the value as a `T`.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn compacted<E: de::Error>(text: &str) -> Result<Self, E> {
        wire::compact(text).map(|text| Self(text.into()))
    }

    pub(crate) fn kind(&self) -> &'static str {
        match self.as_str().bytes().next() {
            Some(b'{') => "an object",
            Some(b'[') => "a list",
            Some(b'"') => "a string",
            Some(b't' | b'f') => "a boolean",
            Some(b'n') => "null",
            _ => "a number",
        }
    }
}

/// A JSON string with this content. To read JSON text, use [`str::parse`].
impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self(serde_json::to_string(text).expect("a string always serializes").into())
    }
}

impl FromStr for Json {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }
}

/// `null`.
impl Default for Json {
    fn default() -> Self {
        Self("null".into())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        wire::Verbatim(self.as_str()).serialize(to)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::compacted(&wire::capture(from)?)
    }
}

/// In a field, null means that there is no value.
impl Decode for Json {
    const EXPECTED: &'static str = "a value";

    fn decode<'de, D: Deserializer<'de>>(
        from: D,
        repair: Repair,
    ) -> Result<Decoded<Self>, D::Error> {
        Self::from_text(&wire::capture(from)?, repair)
    }

    fn from_text<E: de::Error>(text: &str, _: Repair) -> Result<Decoded<Self>, E> {
        let json = Self::compacted(text)?;
        Ok(match json.kind() {
            "null" => Err(Invalid::mismatch(Self::EXPECTED, "null")),
            _ => Ok(json),
        })
    }
}

/// The `_meta` member: a JSON object in which either side may put data of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Meta(Json);

/// A JSON object of free form. That is all that a [`Meta`] is, so one type serves for both.
pub type JsonObject = Meta;

impl Meta {
    /// Serializes `value`, which must become a JSON object.
    pub fn new<T: Serialize + ?Sized>(value: &T) -> serde_json::Result<Self> {
        Self::from_json(Json::new(value)?).map_err(serde::ser::Error::custom)
    }

    fn from_json(json: Json) -> Decoded<Self> {
        match json.kind() {
            Self::EXPECTED => Ok(Self(json)),
            other => Err(Invalid::mismatch(Self::EXPECTED, other)),
        }
    }
}

impl std::ops::Deref for Meta {
    type Target = Json;

    fn deref(&self) -> &Json {
        &self.0
    }
}

impl Serialize for Meta {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(to)
    }
}

impl Decode for Meta {
    const EXPECTED: &'static str = "an object";

    fn decode<'de, D: Deserializer<'de>>(
        from: D,
        repair: Repair,
    ) -> Result<Decoded<Self>, D::Error> {
        Self::from_text(&wire::capture(from)?, repair)
    }

    fn from_text<E: de::Error>(text: &str, _: Repair) -> Result<Decoded<Self>, E> {
        Json::compacted(text).map(Self::from_json)
    }
}

wire::deserialize_by_decode!(Meta);
