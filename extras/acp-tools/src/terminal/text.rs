//! Keeps an agent's text from driving the terminal.

use std::borrow::Cow;

/// Controls, and the characters that reorder the text around them.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Copies the runs between the characters that `replace` has something to say about.
fn replace_each(text: &str, replace: impl Fn(char) -> Option<String>) -> Cow<'_, str> {
    // The first bytes of all active characters. Most text has none but its line breaks.
    let is_suspect = |byte: u8| matches!(byte, ..0x20 | 0x7F | 0xC2 | 0xE2);
    // Unlike `any`, this never stops early, and so compiles to vector instructions.
    if !text.bytes().fold(false, |found, byte| found | is_suspect(byte)) {
        return text.into();
    }
    let suspects = text.bytes().enumerate().filter(|(_, byte)| is_suspect(*byte));
    let (mut out, mut copied) = (String::new(), 0);
    for (at, c) in suspects.filter_map(|(at, _)| Some((at, text[at..].chars().next()?))) {
        if let Some(replacement) = replace(c) {
            out.extend([&text[copied..at], &replacement]);
            copied = at + c.len_utf8();
        }
    }
    if copied == 0 { text.into() } else { (out + &text[copied..]).into() }
}

/// `text` as one line, so that it cannot pass for a line of ours.
pub(crate) fn line(text: &str) -> Cow<'_, str> {
    replace_each(text, |c| (is_active(c) && c != '\t').then(|| c.escape_default().collect()))
}

/// JSON with the controls that serde leaves in strings escaped too. It means the same.
pub(crate) fn json(text: &str) -> Cow<'_, str> {
    // Those below the space can stand only between tokens.
    replace_each(text, |c| (is_active(c) && c > ' ').then(|| format!("\\u{:04x}", u32::from(c))))
}

/// The start and the end of a long text, with its white space as single spaces.
pub(crate) fn abridged(text: &str) -> String {
    const HALF_BYTES: usize = 150;
    let spaced = |part: &str| part.split_whitespace().collect::<Vec<_>>().join(" ");
    if text.len() <= 2 * HALF_BYTES {
        return spaced(text);
    }
    let start = &text[..text.floor_char_boundary(HALF_BYTES)];
    let end = &text[text.ceil_char_boundary(text.len() - HALF_BYTES)..];
    format!("{} … {}", spaced(start), spaced(end))
}

/// A stream of prose. Line breaks and tabs pass, and every other control is spelled out.
#[derive(Default)]
pub(super) struct Prose {
    /// A carriage return passes only before a line feed, which may come in the next chunk.
    holds_return: bool,
}

impl Prose {
    pub(super) fn push(&mut self, text: &str, out: &mut String) {
        for (index, part) in text.split('\r').enumerate() {
            if index > 0 && std::mem::replace(&mut self.holds_return, true) {
                out.push_str("\\r");
            }
            if !part.is_empty() && std::mem::take(&mut self.holds_return) {
                out.push_str(if part.starts_with('\n') { "\r" } else { "\\r" });
            }
            let spell = |c: char| {
                (c.is_control() && !matches!(c, '\n' | '\t')).then(|| c.escape_default().collect())
            };
            out.push_str(&replace_each(part, spell));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_keeps_its_layout_and_loses_its_escapes() {
        let (mut prose, mut out) = (Prose::default(), String::new());
        for chunk in ["é\t\x1b", "[2J\r", "\n\u{9b}a\r", "\rb"] {
            prose.push(chunk, &mut out);
        }
        assert_eq!(out, "é\t\\u{1b}[2J\r\n\\u{9b}a\\r\\rb");
    }

    #[test]
    fn a_title_stays_one_line_and_json_stays_json() {
        assert_eq!(line("ls\nAllow? \u{202E}€"), "ls\\nAllow? \\u{202e}€");
        assert_eq!(json("[\t\"\u{9b}\"]"), "[\t\"\\u009b\"]");
    }
}
