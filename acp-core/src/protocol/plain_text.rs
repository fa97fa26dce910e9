//! Writes the commonest frame, a chunk of plain text, without a walk through serde.
//!
//! What surrounds the text is learnt from the types, so no wire shape is written here.

use acp_types::Notification;

use crate::rpc;

const EMPTY: &str = r#""""#;

/// The pieces of a frame around its `N` strings, of which the text is the last.
pub(super) struct Template<const N: usize> {
    before: [String; N],
    end: String,
}

impl<const N: usize> Template<N> {
    /// Each empty string in `sample` is one to be filled in.
    pub(super) fn learn<P: Notification>(sample: &P) -> Self {
        let learnt = || {
            let frame = rpc::notification(P::METHOD, sample).ok()?;
            let mut pieces: Vec<_> = frame.split(EMPTY).map(String::from).collect();
            Some(Self { end: pieces.pop()?, before: pieces.try_into().ok()? })
        };
        learnt().expect("a chunk has its ids and then its text")
    }

    pub(super) fn fill(&self, strings: [&str; N]) -> String {
        // With some room for escapes, and for the newline that a transport adds.
        let fixed = self.before.iter().map(String::len).sum::<usize>() + self.end.len();
        let filled = strings.iter().map(|string| string.len()).sum::<usize>();
        let mut frame = String::with_capacity(fixed + filled + filled / 16 + 16);
        for (before, string) in self.before.iter().zip(strings) {
            frame += before;
            push_string(&mut frame, string);
        }
        frame + &self.end
    }
}

/// Appends `text` as a JSON string, as serde_json would, but looking at 16 bytes at a time.
fn push_string(frame: &mut String, mut text: &str) {
    let is_special = |byte: &u8| (*byte < b' ') | (*byte == b'"') | (*byte == b'\\');
    frame.push('"');
    loop {
        // Without a branch in the block, the compiler makes this one vector comparison.
        let blocks = text.as_bytes().as_chunks::<16>().0.iter();
        let clean = 16
            * blocks
                .take_while(|block| {
                    !block.iter().fold(false, |found, byte| found | is_special(byte))
                })
                .count();
        let Some(at) = text.as_bytes()[clean..].iter().position(is_special).map(|at| clean + at)
        else {
            break;
        };
        frame.push_str(&text[..at]);
        match text.as_bytes()[at] {
            b'"' => frame.push_str(r#"\""#),
            b'\\' => frame.push_str(r"\\"),
            b'\n' => frame.push_str(r"\n"),
            b'\r' => frame.push_str(r"\r"),
            b'\t' => frame.push_str(r"\t"),
            0x08 => frame.push_str(r"\b"),
            0x0C => frame.push_str(r"\f"),
            control => frame.push_str(&format!(r"\u{control:04x}")),
        }
        text = &text[at + 1..];
    }
    frame.extend([text, "\""]);
}

#[cfg(test)]
mod tests {
    use acp_types::{SessionId, SessionNotification, SessionUpdate};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_writes_what_serde_would(id: SessionId, text in "([a-zé🎉]{0,40}[\\x00-\\x7F]){0,6}") {
            let chunk = |id: &str, text: &str| SessionNotification::new(id, SessionUpdate::AgentMessageChunk(text.into()));
            let frame = Template::learn(&chunk("", "")).fill([id.as_str(), &text]);
            prop_assert_eq!(frame, rpc::notification("session/update", &chunk(id.as_str(), &text))?);
        }
    }
}
