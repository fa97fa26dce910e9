//! Steps through JSON text, one value at a time.
//!
//! Most values of an envelope are a short word or a small number, and calling serde_json for those costs
//! several times as much as looking at them. It reads all others.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::tolerance;

/// A longer string is left to serde_json, which looks at several bytes at once.
const LONGEST_WORD: usize = 64;

/// Whether each byte ends a word: a quote, an escape or a control character. One look costs less than three
/// comparisons.
const ENDS_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < table.len() {
        table[byte] = matches!(byte as u8, b'"' | b'\\' | ..b' ');
        byte += 1;
    }
    table
};

pub(super) struct Scanner<'a> {
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { rest: text }
    }

    pub(super) fn is_at_end(&mut self) -> bool {
        self.skip_white_space().is_empty()
    }

    /// The text from the next value on.
    pub(super) fn rest(&mut self) -> &'a str {
        self.skip_white_space();
        self.rest
    }

    /// Passes `punctuation`, if that comes next.
    pub(super) fn take(&mut self, punctuation: u8) -> Option<()> {
        (self.skip_white_space().first() == Some(&punctuation)).then(|| _ = self.advance(1))
    }

    /// Passes `text`, if exactly that comes next.
    pub(super) fn take_text(&mut self, text: &str) -> Option<()> {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest)
    }

    /// The name of the next member.
    pub(super) fn name(&mut self) -> Option<Cow<'a, str>> {
        match word_length(self.skip_white_space()) {
            Some(length) => Some(self.advance(length)[1..length - 1].into()),
            None => string(self.value()?),
        }
    }

    /// The text of the next value.
    pub(super) fn value(&mut self) -> Option<&'a str> {
        let text = self.skip_white_space();
        match word_length(text).or_else(|| integer_length(text)) {
            Some(length) => Some(self.advance(length)),
            None => {
                let start = self.rest;
                self.parse::<IgnoredAny>()?;
                Some(&start[..start.len() - self.rest.len()])
            }
        }
    }

    /// The next value.
    pub(super) fn parse<T: Deserialize<'a>>(&mut self) -> Option<T> {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter();
        let value = values.next()?.ok()?;
        self.advance(values.byte_offset());
        Some(value)
    }

    fn skip_white_space(&mut self) -> &'a [u8] {
        while let [b' ' | b'\t' | b'\r' | b'\n', ..] = self.rest.as_bytes() {
            self.advance(1);
        }
        self.rest.as_bytes()
    }

    fn advance(&mut self, length: usize) -> &'a str {
        let (passed, rest) = self.rest.split_at(length);
        self.rest = rest;
        passed
    }
}

/// The length of the value that starts `text`, if that is a word without escapes.
fn word_length(text: &[u8]) -> Option<usize> {
    let rest = text.strip_prefix(b"\"")?;
    let word = &rest[..rest.len().min(LONGEST_WORD)];
    let end = word.iter().position(|byte| ENDS_WORD[usize::from(*byte)])?;
    (rest[end] == b'"').then_some(end + 2)
}

/// The same for a positive integer that is a member's value.
fn integer_length(text: &[u8]) -> Option<usize> {
    let [b'1'..=b'9', ..] = text else { return None };
    let end = text.iter().position(|byte| !byte.is_ascii_digit())?;
    matches!(text[end], b',' | b'}').then_some(end)
}

/// What `json` says, if it is a string.
pub(super) fn string(json: &str) -> Option<Cow<'_, str>> {
    match json.strip_prefix('"')?.strip_suffix('"')? {
        plain if plain.bytes().all(|byte| byte != b'\\') => Some(plain.into()),
        _ => tolerance::parse::<String>(json).ok().map(Cow::Owned),
    }
}
