//! The harmless ways in which real peers stray from the protocol.
//!
//! Those that concern single fields (null lists, odd versions) are in `acp-types`.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

const BOM: &[u8] = b"\xEF\xBB\xBF";
const ESCAPE: u8 = 0x1B;
const BELL: u8 = 0x07;

/// The frame without a byte order mark and surrounding white space.
pub(crate) fn trim(frame: &[u8]) -> &[u8] {
    frame.strip_prefix(BOM).unwrap_or(frame).trim_ascii()
}

/// Valid JSON has line breaks only between tokens, where a space means the same.
pub(crate) fn one_line(json: &str) -> Cow<'_, str> {
    match memchr::memchr2(b'\n', b'\r', json.as_bytes()) {
        Some(_) => json.replace(['\n', '\r'], " ").into(),
        None => json.into(),
    }
}

/// Names the framing that this line belongs to, if that is another protocol's.
pub(super) fn foreign_framing(line: &[u8]) -> Option<&'static str> {
    let starts = |prefix: &str| {
        line.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
    };
    if starts("content-length:") {
        Some("Content-Length framing belongs to LSP; ACP sends one JSON message on each line")
    } else if line.ends_with(b" HTTP/1.1") || starts("HTTP/1.") {
        Some("this is HTTP; ACP sends one JSON message on each line")
    } else if matches!(line, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] | [b'{', 0, ..] | [0, b'{', ..]) {
        Some("this is UTF-16; ACP is UTF-8")
    } else {
        None
    }
}

/// Parses, and only if that fails tries the repairs: `null` for `{}`, and U+FFFD for half a
/// surrogate pair, which JavaScript writes when it cuts a string inside an emoji.
pub(super) fn parse<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text).or_else(|error| match text {
        "null" => serde_json::from_str("{}"),
        _ => without_lone_surrogates(text).map_or(Err(error), |text| serde_json::from_str(&text)),
    })
}

fn without_lone_surrogates(text: &str) -> Option<String> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut repaired, mut copied, mut at) = (String::new(), 0, 0);
    while let Some(offset) = text.as_bytes().get(at..).and_then(|rest| memchr::memchr(b'\\', rest))
    {
        at += offset;
        at += match unit(at) {
            Some(0xD800..0xDC00) if matches!(unit(at + 6), Some(0xDC00..0xE000)) => 12,
            Some(0xD800..0xE000) => {
                repaired.extend([&text[copied..at], "\u{FFFD}"]);
                copied = at + 6;
                6
            }
            _ => 2,
        };
    }
    (copied > 0).then(|| repaired + &text[copied..])
}

/// The frame in a line of an agent's output, which shells and wrappers decorate.
///
/// Terminal escapes are dropped, and so is what a carriage return overwrites. Other text in front
/// of a frame is dropped only `at_start`, as a banner: later it could be a log line that quotes a
/// frame, and acting on that would run it twice.
pub(crate) fn undecorated(line: &[u8], at_start: bool) -> &[u8] {
    let line = trim(line);
    let mut rest = line;
    while !rest.starts_with(b"{") {
        let skipped = match rest {
            [ESCAPE, sequence @ ..] => 1 + escape_length(sequence),
            [first, ..] if first.is_ascii_control() || *first == b' ' => 1,
            _ => match memchr::memchr(b'\r', rest) {
                Some(overwritten) => overwritten,
                None => match memchr::memmem::find(rest, b"{\"").filter(|_| at_start) {
                    Some(banner) => banner,
                    None => return line,
                },
            },
        };
        rest = &rest[skipped..];
    }
    // JSON cannot hold a bare escape character, so the first one ends the frame.
    &rest[..memchr::memchr(ESCAPE, rest).unwrap_or(rest.len())]
}

/// The length of an ECMA-48 sequence after its escape character.
fn escape_length(sequence: &[u8]) -> usize {
    let through = |from: usize, is_last: fn(&u8) -> bool| {
        sequence[from..].iter().position(is_last).map_or(sequence.len(), |last| from + last + 1)
    };
    match sequence.first() {
        Some(b'[') => through(1, |byte| (0x40..=0x7E).contains(byte)),
        // A string ends at a bell, or at an escape that starts a sequence of its own.
        Some(b']' | b'P' | b'_' | b'^') => sequence
            .iter()
            .position(|byte| matches!(*byte, BELL | ESCAPE))
            .unwrap_or(sequence.len()),
        _ => through(0, |byte| (0x30..=0x7E).contains(byte)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        let text: String = parse(r#""\ud83e \ud83c\udf89 \\ud83e \udf89""#).unwrap();
        assert_eq!(text, "\u{FFFD} 🎉 \\ud83e \u{FFFD}");
    }

    #[test]
    fn decoration_around_a_frame_is_dropped() {
        let frame = r#"{"id":1}"#;
        for (before, after) in [
            ("\x1b]0;a {title}\x07", ""),
            ("\x1b]1337;x\x1b\\\x1b[?25l\x1b(B", "\x1b[0m\r"),
            ("\u{FEFF}50%\r100%\r\x1b[2K", ""),
        ] {
            assert_eq!(
                undecorated(format!("{before}{frame}{after}").as_bytes(), false),
                frame.as_bytes()
            );
        }
    }

    #[test]
    fn a_log_line_that_quotes_a_frame_is_not_one() {
        let line = br#"sending {"id":1}"#;
        assert_eq!(undecorated(line, false), line);
        assert_eq!(undecorated(line, true), br#"{"id":1}"#);
    }
}
