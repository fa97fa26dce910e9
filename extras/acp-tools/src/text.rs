//! Keeps an agent's text from driving the terminal.

use std::io::Write;

/// Controls, and the characters that reorder the text around them.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, must_escape: impl Fn(char) -> bool, out: &mut String) {
    for c in text.chars() {
        if must_escape(c) { out.extend(c.escape_default()) } else { out.push(c) }
    }
}

/// `text` as one line, so that it cannot pass for a line of ours.
pub(crate) fn line(text: &str) -> String {
    let mut out = String::new();
    escape(text, is_active, &mut out);
    out
}

/// JSON with the controls that serde leaves in strings escaped too. It means the same.
pub(crate) fn json(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        if is_active(c) && c != '\n' {
            out += &format!("\\u{:04x}", u32::from(c))
        } else {
            out.push(c)
        }
    }
    out
}

/// Writes lines to stderr. If that is closed, there is nobody to tell.
pub(crate) fn note(text: &str) {
    let mut out = String::new();
    escape(text, |c| is_active(c) && !matches!(c, '\n' | '\t'), &mut out);
    writeln!(std::io::stderr(), "{out}").ok();
}

/// A stream of prose. Line breaks and tabs pass, and every other control is spelled out.
#[derive(Default)]
pub(crate) struct Prose {
    /// A carriage return passes only before a line feed, which may come in the next chunk.
    holds_return: bool,
}

impl Prose {
    pub(crate) fn push(&mut self, text: &str, out: &mut String) {
        for c in text.chars() {
            if std::mem::replace(&mut self.holds_return, c == '\r') {
                out.push_str(if c == '\n' { "\r" } else { "\\r" });
            }
            match c {
                '\r' => {}
                '\n' | '\t' => out.push(c),
                _ if c.is_control() => out.extend(c.escape_default()),
                _ => out.push(c),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_keeps_its_layout_and_loses_its_escapes() {
        let (mut prose, mut out) = (Prose::default(), String::new());
        for chunk in ["é\t\x1b", "[2J\r", "\n\u{9b}a\r", "b"] {
            prose.push(chunk, &mut out);
        }
        assert_eq!(out, "é\t\\u{1b}[2J\r\n\\u{9b}a\\rb");
    }

    #[test]
    fn a_title_stays_one_line_and_json_stays_json() {
        assert_eq!(line("ls\nAllow? \u{202E}"), "ls\\nAllow? \\u{202e}");
        assert_eq!(serde_json::from_str::<String>(&json("\"\u{9b}\"")).unwrap(), "\u{9b}");
        assert!(json("\"\u{9b}\"").is_ascii());
    }
}
