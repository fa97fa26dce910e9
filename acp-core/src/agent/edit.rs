//! Replacing one piece of a text, whatever its line endings.

use std::borrow::Cow;

use memchr::memmem;

use crate::error::{Error, Result};

/// Models write `\n` whatever the file has, so the search ignores the difference. Everything outside
/// the match is kept byte for byte, and `new` takes the ending of the line that it starts on.
pub(super) fn replace_once(text: &str, old: &str, new: &str) -> Result<String> {
    let (haystack, needle) = (unix(text), unix(old));
    if needle.is_empty() {
        return Err(Error::invalid_params("the text to replace is empty"));
    }
    let find_from = |start: usize| memmem::find(&haystack.as_bytes()[start..], needle.as_bytes());
    let at = find_from(0)
        .ok_or_else(|| Error::invalid_params("the text to replace is not in the file"))?;
    // From the next byte, so that overlapping occurrences count too.
    if find_from(at + 1).is_some() {
        return Err(Error::invalid_params("the text to replace occurs more than once"));
    }

    let (start, end) = (original_offset(text, at), original_offset(text, at + needle.len()));
    let line_end = text[start..].find('\n').map(|offset| start + offset).or(text.rfind('\n'));
    let ending = if line_end.is_some_and(|at| text[..at].ends_with('\r')) { "\r\n" } else { "\n" };
    Ok([&text[..start], &unix(new).replace('\n', ending), &text[end..]].concat())
}

fn unix(text: &str) -> Cow<'_, str> {
    if text.contains('\r') { text.replace("\r\n", "\n").into() } else { text.into() }
}

/// Maps an offset in the text without its `\r`s back.
fn original_offset(text: &str, mut offset: usize) -> usize {
    for at in memmem::find_iter(text.as_bytes(), "\r\n") {
        if at >= offset {
            break;
        }
        offset += 1;
    }
    offset
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_endings_are_kept() {
        for (text, old, new, expected) in [
            ("a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"),
            ("a\r\nb\r\nc", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc"),
            ("a\r\nb\r\nc", "\nc", "\nd\ne", "a\r\nb\r\nd\r\ne"),
            ("a\r\nb\r\nc", "c", "d\ne", "a\r\nb\r\nd\r\ne"),
            ("\u{FEFF}é\r\nb\nc\r\n", "b\n", "", "\u{FEFF}é\r\nc\r\n"),
        ] {
            assert_eq!(replace_once(text, old, new).unwrap(), expected);
        }
    }

    #[test]
    fn anything_but_one_occurrence_is_refused() {
        for (text, old, cause) in
            [("ab", "c", "not in"), ("aaa", "aa", "more than once"), ("", "", "empty")]
        {
            assert!(replace_once(text, old, "x").unwrap_err().message().contains(cause));
        }
    }
}
