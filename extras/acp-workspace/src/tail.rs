use std::collections::VecDeque;

/// The end of a command's output (TERM-3).
#[derive(Debug)]
pub(crate) struct Tail {
    bytes: VecDeque<u8>,
    limit: usize,
    is_truncated: bool,
}

impl Tail {
    pub(crate) fn new(limit: usize) -> Self {
        Self { bytes: VecDeque::new(), limit, is_truncated: false }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        let excess = self.bytes.len().saturating_sub(self.limit);
        self.bytes.drain(..excess);
        self.is_truncated |= excess > 0;
    }

    /// The text, cut between characters, and whether some was dropped. Until the output `is_complete`,
    /// a character that is still arriving is left out.
    pub(crate) fn text(&mut self, is_complete: bool) -> (String, bool) {
        let mut bytes = &*self.bytes.make_contiguous();
        if self.is_truncated {
            bytes = &bytes
                [bytes.iter().take(3).take_while(|byte| (0x80..0xC0).contains(*byte)).count()..];
        }
        if !is_complete {
            bytes = &bytes[..bytes.len()
                - bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len())];
        }
        // A replacement character is longer than the byte that it replaces.
        let text = String::from_utf8_lossy(bytes);
        let start = text.ceil_char_boundary(text.len().saturating_sub(self.limit));
        (text[start..].to_owned(), self.is_truncated || start > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tail(limit: usize, bytes: &[u8], is_complete: bool) -> (String, bool) {
        let mut tail = Tail::new(limit);
        bytes.chunks(2).for_each(|chunk| tail.push(chunk));
        tail.text(is_complete)
    }

    /// TERM-3
    #[test]
    fn the_oldest_output_is_dropped_between_characters() {
        assert_eq!(tail(7, "a€€".as_bytes(), true), ("a€€".into(), false));
        assert_eq!(tail(5, "a€€".as_bytes(), true), ("€".into(), true));
        assert_eq!(tail(0, b"a", true), (String::new(), true));
        assert_eq!(tail(4, b"\xFF\xFFa", true), ("\u{FFFD}a".into(), true));
        assert_eq!(tail(9, b"a\xE2\x82", false), ("a".into(), false));
    }
}
