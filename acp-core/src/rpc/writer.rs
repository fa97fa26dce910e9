//! Writes JSON byte for byte as serde_json does, but escapes strings with SIMD.
//!
//! Most of a frame's bytes are text, source code or base64, and serde_json looks at those one at a time
//! with no way to change that. Writing to a `String` also saves checking the result as UTF-8.

use serde::ser::{self, Error as _, Serialize};
use serde_json::{Error, Result};

/// Escaping needs six times the room of its input, so long text is escaped in pieces of this size.
const PIECE_BYTES: usize = 4 << 10;
/// Up to this length, to see that a string needs no escapes costs less than to escape it.
const SHORT_BYTES: usize = 64;
/// serde_json passes raw values and long numbers as structs with such a name, whose one field is JSON.
const VERBATIM_PREFIX: &str = "$serde_json::private::";

/// Appends `value` as JSON on one line.
pub(crate) fn push_json<T: Serialize + ?Sized>(out: &mut String, value: &T) -> Result<()> {
    value.serialize(Writer { out, is_verbatim: false })
}

/// Appends `text` as a JSON string.
#[inline]
pub(crate) fn push_string(out: &mut String, text: &str) {
    out.push('"');
    if is_short_and_plain(text.as_bytes()) {
        out.push_str(text);
    } else {
        push_escaped(out, text);
    }
    out.push('"');
}

#[inline]
fn is_short_and_plain(text: &[u8]) -> bool {
    // Without a branch for each byte, the compiler compares many at once.
    let is_special = |byte: &u8| (*byte < b' ') | (*byte == b'"') | (*byte == b'\\');
    text.len() <= SHORT_BYTES && !text.iter().fold(false, |any, byte| any | is_special(byte))
}

fn push_escaped(out: &mut String, mut text: &str) {
    out.reserve(room_for(text));
    while !text.is_empty() {
        let (piece, rest) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
        let quoted = escape_simd::json::escape(piece);
        out.push_str(&quoted[1..quoted.len() - 1]);
        text = rest;
    }
}

/// Enough for `text` with as many escapes as source code has, and for the end of its frame.
pub(crate) fn room_for(text: &str) -> usize {
    text.len() + text.len() / 8 + 16
}

struct Writer<'a> {
    out: &'a mut String,
    /// Whether a string is JSON already.
    is_verbatim: bool,
}

/// A list or an object that is being written.
struct Open<'a> {
    out: &'a mut String,
    is_empty: bool,
    /// Empty for the struct around a verbatim value, which has no brackets.
    end: &'static str,
}

impl<'a> Writer<'a> {
    #[inline]
    fn open(self, start: &str, end: &'static str) -> Result<Open<'a>> {
        self.out.push_str(start);
        Ok(Open { out: self.out, is_empty: true, end })
    }

    /// An enum's variant with data is an object with one member.
    fn open_variant(self, variant: &str, start: &str, end: &'static str) -> Result<Open<'a>> {
        self.out.push('{');
        push_string(self.out, variant);
        self.out.push(':');
        self.open(start, end)
    }
}

/// Methods that write their value as the text which an expression gives.
macro_rules! scalars {
    ($value:ident => $text:expr; $($method:ident: $ty:ty),*) => {$(
        fn $method(self, $value: $ty) -> Result<()> {
            self.out.push_str($text);
            Ok(())
        }
    )*};
}

impl<'a> ser::Serializer for Writer<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Open<'a>;
    type SerializeTuple = Open<'a>;
    type SerializeTupleStruct = Open<'a>;
    type SerializeTupleVariant = Open<'a>;
    type SerializeMap = Open<'a>;
    type SerializeStruct = Open<'a>;
    type SerializeStructVariant = Open<'a>;

    scalars!(value => if value { "true" } else { "false" }; serialize_bool: bool);
    scalars!(value => &serde_json::to_string(&value)?; serialize_f32: f32, serialize_f64: f64, serialize_char: char, serialize_bytes: &[u8]);
    scalars!(value => itoa::Buffer::new().format(value);
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64, serialize_i128: i128,
        serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64, serialize_u128: u128);
    scalars!(_name => "null"; serialize_unit_struct: &'static str);

    #[inline]
    fn serialize_str(self, text: &str) -> Result<()> {
        match self.is_verbatim {
            true => self.out.push_str(&super::tolerance::one_line(text)),
            false => push_string(self.out, text),
        }
        Ok(())
    }

    fn serialize_unit(self) -> Result<()> {
        self.serialize_unit_struct("")
    }

    fn serialize_none(self) -> Result<()> {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<()> {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Result<()> {
        value.serialize(self)
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<()> {
        self.serialize_str(variant)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Result<()> {
        let mut open = self.open_variant(variant, "", "}")?;
        open.item(value)?;
        open.close()
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Open<'a>> {
        self.open("[", "]")
    }

    fn serialize_tuple(self, _: usize) -> Result<Open<'a>> {
        self.open("[", "]")
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Open<'a>> {
        self.open("[", "]")
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, variant: &str, _: usize) -> Result<Open<'a>> {
        self.open_variant(variant, "[", "]}")
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<Open<'a>> {
        self.open("{", "}")
    }

    #[inline]
    fn serialize_struct(self, name: &str, _: usize) -> Result<Open<'a>> {
        if name.starts_with(VERBATIM_PREFIX) { self.open("", "") } else { self.open("{", "}") }
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Open<'a>> {
        self.open_variant(variant, "{", "}}")
    }
}

impl Open<'_> {
    #[inline]
    fn separate(&mut self) {
        if !std::mem::take(&mut self.is_empty) {
            self.out.push(',');
        }
    }

    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        self.separate();
        push_json(self.out, value)
    }

    #[inline]
    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<()> {
        if self.end.is_empty() {
            return value.serialize(Writer { out: self.out, is_verbatim: true });
        }
        ser::SerializeMap::serialize_entry(self, name, value)
    }

    #[inline]
    fn close(self) -> Result<()> {
        self.out.push_str(self.end);
        Ok(())
    }

    /// A number or a boolean that is a map's key, from `start` on, is put in quotes.
    #[cold]
    fn quote_key(&mut self, start: usize) -> Result<()> {
        if self.out[start..].starts_with(['{', '[', 'n']) {
            return Err(Error::custom("key must be a string"));
        }
        self.out.insert(start, '"');
        self.out.push('"');
        Ok(())
    }
}

impl ser::SerializeMap for Open<'_> {
    type Ok = ();
    type Error = Error;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<()> {
        self.separate();
        let start = self.out.len();
        push_json(self.out, key)?;
        if self.out.as_bytes().get(start) != Some(&b'"') {
            self.quote_key(start)?;
        }
        self.out.push(':');
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        push_json(self.out, value)
    }

    #[inline]
    fn end(self) -> Result<()> {
        self.close()
    }
}

/// serde has a trait for each kind of list and of struct, and they differ only in their names.
macro_rules! containers {
    ($($kind:ident::$method:ident($($name:ident)?) by $write:ident),*) => {$(
        impl ser::$kind for Open<'_> {
            type Ok = ();
            type Error = Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Result<()> {
                self.$write($($name,)? value)
            }

            #[inline]
            fn end(self) -> Result<()> {
                self.close()
            }
        }
    )*};
}

containers!(
    SerializeSeq::serialize_element() by item,
    SerializeTuple::serialize_element() by item,
    SerializeTupleStruct::serialize_field() by item,
    SerializeTupleVariant::serialize_field() by item,
    SerializeStruct::serialize_field(name) by field,
    SerializeStructVariant::serialize_field(name) by field
);

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use acp_types::{Json, SessionNotification};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde::Serialize;

    use super::*;

    fn assert_as_serde_json(value: &impl Serialize) {
        let mut written = String::new();
        let written = push_json(&mut written, value).map(|()| written);
        assert_eq!(written.ok(), serde_json::to_string(value).ok());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn updates_are_written_as_serde_json_would(update: SessionNotification) {
            assert_as_serde_json(&update);
        }

        #[test]
        fn text_is_escaped_across_pieces(text in "([a-zé🎉]{0,40}[\\x00-\\x7F]){0,6}", times in 1..200_usize) {
            assert_as_serde_json(&text);
            assert_as_serde_json(&text.repeat(times));
        }
    }

    #[test]
    fn every_shape_of_a_users_type_is_written_as_serde_json_would() {
        #[derive(Serialize, PartialEq, Eq, PartialOrd, Ord)]
        enum Choice {
            Unit,
            Newtype(u8),
            Tuple(i128, char),
            Struct { a: (), b: Option<bool> },
            Empty {},
        }
        #[derive(Serialize)]
        struct Unit;
        #[derive(Serialize)]
        struct Newtype(f32);
        #[derive(Serialize)]
        struct Pair(f64, [f64; 2]);

        let choices = [
            Choice::Unit,
            Choice::Newtype(1),
            Choice::Tuple(i128::MIN, '\n'),
            Choice::Struct { a: (), b: Some(true) },
            Choice::Empty {},
        ];
        assert_as_serde_json(&(
            &choices,
            Unit,
            Newtype(0.1),
            Pair(1e21, [f64::NAN, -0.0]),
            c"bytes",
        ));
        assert_as_serde_json(&(
            "{\"a\":1.50}".parse::<Json>().unwrap(),
            serde_json::json!([1.5, {}, []]),
        ));
        for key in &choices {
            assert_as_serde_json(&BTreeMap::from([(key, 1)]));
        }
        assert_as_serde_json(&(BTreeMap::from([(-1, 1), (2, 2)]), BTreeMap::from([(true, ())])));
        assert_as_serde_json(&BTreeMap::from([(None::<u8>, 1)]));
    }
}
