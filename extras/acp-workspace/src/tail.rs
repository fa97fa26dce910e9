use std::collections::VecDeque;

/// The end of a command's output (TERM-3).
#[derive(Debug)]
pub(crate) struct Tail {
    bytes: VecDeque<u8>,
    limit: usize,
    /// How many bytes came before these.
    dropped: u64,
}

impl Tail {
    pub(crate) fn new(limit: usize) -> Self {
        Self { bytes: VecDeque::new(), limit, dropped: 0 }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        let excess = self.bytes.len().saturating_sub(self.limit);
        self.bytes.drain(..excess);
        self.dropped += excess as u64;
    }

    /// The text, cut between characters, and whether some was dropped. Until the output `is_complete`,
    /// a character that is still arriving is left out.
    pub(crate) fn text(&self, is_complete: bool) -> (String, bool) {
        let mut text = self.text_from(&mut 0, is_complete);
        // A replacement character is longer than the byte that it replaces.
        let start = text.ceil_char_boundary(text.len().saturating_sub(self.limit));
        text.drain(..start);
        (text, self.dropped > 0 || start > 0)
    }

    /// The same for what is left of the output past `position`, which is moved to its end.
    pub(crate) fn text_from(&self, position: &mut u64, is_complete: bool) -> String {
        let start = position.saturating_sub(self.dropped).min(self.bytes.len() as u64) as usize;
        let copy: Vec<u8> = self.bytes.range(start..).copied().collect();
        let mut bytes = &*copy;
        if *position < self.dropped {
            bytes = &bytes
                [bytes.iter().take(3).take_while(|byte| (0x80..0xC0).contains(*byte)).count()..];
        }
        let arriving = bytes
            .utf8_chunks()
            .last()
            .filter(|_| !is_complete)
            .map_or(0, |chunk| chunk.invalid().len());
        *position = self.dropped + (self.bytes.len() - arriving) as u64;
        String::from_utf8_lossy(&bytes[..bytes.len() - arriving]).into_owned()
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

    #[test]
    fn a_follower_gets_each_character_once_and_whole() {
        let (mut tail, mut position) = (Tail::new(4), 0);
        let mut follow = |bytes| {
            tail.push(bytes);
            tail.text_from(&mut position, false)
        };
        assert_eq!(follow(b"a\xE2\x82"), "a");
        assert_eq!(follow(b"\xAC"), "€");
        assert_eq!(follow(b""), "");
        assert_eq!(follow("€€".as_bytes()), "€");
    }
}
