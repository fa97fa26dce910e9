//! Reading and writing a value as JSON text.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde::ser::{Serialize, SerializeStruct, Serializer};
use serde_json::Value;

/// serde_json refuses to parse this many levels.
const NESTING_LIMIT: usize = 128;
/// serde_json reads and writes a struct of this name as JSON text. Its `RawValue` asks in the same way,
/// but then parses the text a second time, and cannot be read from any other deserializer.
const AS_TEXT: &str = "$serde_json::private::RawValue";

/// Text that is JSON already.
pub(crate) struct Verbatim<'a>(pub(crate) &'a str);

impl Serialize for Verbatim<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut text = to.serialize_struct(AS_TEXT, 1)?;
        text.serialize_field(AS_TEXT, self.0)?;
        text.end()
    }
}

/// Reads any value as JSON text.
///
/// serde_json's own deserializers hand that over. Others cannot, notably the buffer behind a user's
/// `#[serde(untagged)]` enum, and from those the value is rebuilt.
pub(crate) fn capture<'de, D: Deserializer<'de>>(from: D) -> Result<Cow<'de, str>, D::Error> {
    from.deserialize_newtype_struct(AS_TEXT, Capture)
}

/// [`capture`], as a seed and as a visitor.
pub(super) struct Capture;

impl<'de> DeserializeSeed<'de> for Capture {
    type Value = Cow<'de, str>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        capture(from)
    }
}

impl<'de> Visitor<'de> for Capture {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        match map.next_entry_seed(Text, Text)? {
            Some((name, text)) if name == AS_TEXT => Ok(text),
            _ => Err(de::Error::invalid_type(de::Unexpected::Map, &self)),
        }
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        Ok(Value::deserialize(from)?.to_string().into())
    }
}

/// Reads a string, borrowed where the input allows.
pub(super) struct Text;

impl<'de> DeserializeSeed<'de> for Text {
    type Value = Cow<'de, str>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        from.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for Text {
    type Value = Cow<'de, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(text.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(text.to_owned().into())
    }
}

/// Drops white space, which would break line framing, and refuses what could not be parsed later.
pub(crate) fn compact<E: de::Error>(text: &str) -> Result<Cow<'_, str>, E> {
    if is_plainly_compact(text) {
        return Ok(text.into());
    }
    if has_lone_surrogate(text) {
        return Err(E::custom("a lone surrogate"));
    }
    let (mut at, mut depth) = (0, 0_usize);
    let (mut compacted, mut copied) = (String::new(), 0);
    while let Some(byte) = text.as_bytes().get(at) {
        match byte {
            b'"' => {
                let opening = at;
                at = closing_quote(text.as_bytes(), opening);
                if text[..opening].trim_ascii_end().ends_with('{')
                    && text.get(opening..=at).is_some_and(spells_as_text)
                {
                    return Err(E::custom("an object starts with a name that serde_json reserves"));
                }
            }
            b'[' | b'{' if depth + 1 == NESTING_LIMIT => {
                return Err(E::custom(format_args!(
                    "nesting reaches the limit of {NESTING_LIMIT} levels"
                )));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b' ' | b'\t' | b'\r' | b'\n' => {
                compacted.push_str(&text[copied..at]);
                copied = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    Ok(if copied == 0 { text.into() } else { (compacted + &text[copied..]).into() })
}

/// Most values have no white space, escape or `$` at all, and are too short to nest deeply. Without a branch
/// for each byte, the compiler compares many at once.
fn is_plainly_compact(text: &str) -> bool {
    let is_special = |byte: u8| (byte <= b' ') | (byte == b'\\') | (byte == b'$');
    text.len() < 2 * NESTING_LIMIT && !text.bytes().fold(false, |any, byte| any | is_special(byte))
}

/// In place of an object that starts with [`AS_TEXT`], a `Value` has what that member's string says as JSON.
fn spells_as_text(quoted: &str) -> bool {
    matches!(quoted.as_bytes(), [_, b'$' | b'\\', ..])
        && serde_json::from_str::<String>(quoted).is_ok_and(|name| name == AS_TEXT)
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
