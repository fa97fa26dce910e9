//! Capturing a value as JSON text.

use std::fmt;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::value::{RawValue, Value};

/// serde_json refuses to parse this many levels.
const NESTING_LIMIT: usize = 128;

/// Reads a `RawValue` from any deserializer.
///
/// serde_json's own hand over the text. Others cannot, notably the buffer behind a user's
/// `#[serde(untagged)]` enum, and from those the value is rebuilt.
pub(crate) fn capture<'de, D: Deserializer<'de>>(from: D) -> Result<Box<RawValue>, D::Error> {
    Deserialize::deserialize(AnySource(from))
}

struct AnySource<D>(D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for AnySource<D> {
    type Error = D::Error;

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.0.deserialize_newtype_struct(name, Rebuild { name, visitor })
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
        unit_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

struct Rebuild<V> {
    name: &'static str,
    visitor: V,
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Rebuild<V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.visitor.expecting(f)
    }

    fn visit_map<A: MapAccess<'de>>(self, text: A) -> Result<V::Value, A::Error> {
        self.visitor.visit_map(text)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<V::Value, D::Error> {
        let value = Value::deserialize(from)?;
        value.deserialize_newtype_struct(self.name, self.visitor).map_err(de::Error::custom)
    }
}

/// Reads the next value of a map with [`capture`].
pub(super) struct Capture;

impl<'de> DeserializeSeed<'de> for Capture {
    type Value = Box<RawValue>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        capture(from)
    }
}

/// Drops white space, which would break line framing, and refuses what could not be parsed later.
pub(crate) fn compact<E: de::Error>(raw: Box<RawValue>) -> Result<Box<RawValue>, E> {
    let text = raw.get();
    if is_plainly_compact(text) {
        return Ok(raw);
    }
    if has_lone_surrogate(text) {
        return Err(E::custom("a lone surrogate"));
    }
    let (mut at, mut depth) = (0, 0_usize);
    let (mut compacted, mut copied) = (String::new(), 0);
    while let Some(byte) = text.as_bytes().get(at) {
        match byte {
            b'"' => at = closing_quote(text.as_bytes(), at),
            b'[' | b'{' if depth + 1 == NESTING_LIMIT => {
                return Err(E::custom(format_args!(
                    "nesting reaches the limit of {NESTING_LIMIT} levels"
                )));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b' ' | b'\t' | b'\r' | b'\n' => {
                compacted.push_str(&text[copied..at]);
                copied = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    if copied == 0 {
        return Ok(raw);
    }
    RawValue::from_string(compacted + &text[copied..]).map_err(E::custom)
}

/// Most values have no white space or escape at all, and are too short to nest deeply. Without a branch
/// for each byte, the compiler compares many at once.
fn is_plainly_compact(text: &str) -> bool {
    text.len() < 2 * NESTING_LIMIT
        && !text.bytes().fold(false, |any, byte| any | (byte <= b' ') | (byte == b'\\'))
}

/// The end of the string that opens at `opening`.
fn closing_quote(text: &[u8], opening: usize) -> usize {
    let mut quotes = memchr::memchr_iter(b'"', &text[opening + 1..]).map(|at| opening + 1 + at);
    quotes.find(|at| !is_escaped(text, *at)).unwrap_or(text.len())
}

/// Whether an odd number of backslashes comes right before `at`.
fn is_escaped(text: &[u8], at: usize) -> bool {
    text[..at].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1
}

fn has_lone_surrogate(text: &str) -> bool {
    static ESCAPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(r"\u"));
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok();
    let mut escapes =
        ESCAPE.find_iter(text.as_bytes()).filter(|at| !is_escaped(text.as_bytes(), *at));
    while let Some(at) = escapes.next() {
        match unit(at) {
            Some(0xD800..0xDC00) if matches!(unit(at + 6), Some(0xDC00..0xE000)) => {
                _ = escapes.next()
            }
            Some(0xD800..0xE000) => return true,
            _ => {}
        }
    }
    false
}
