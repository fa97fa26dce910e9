//! Writes the commonest frame, a chunk of plain text, without a walk through serde.
//!
//! What surrounds the text is learnt from the types, so no wire shape is written here.

use std::sync::LazyLock;

use acp_types::*;

use crate::rpc;

const EMPTY: &str = r#""""#;

pub(super) static MESSAGE: LazyLock<Template> =
    LazyLock::new(|| Template::learn(SessionUpdate::AgentMessageChunk));
pub(super) static THOUGHT: LazyLock<Template> =
    LazyLock::new(|| Template::learn(SessionUpdate::AgentThoughtChunk));

/// The three pieces around the session's id and the text.
pub(super) struct Template([String; 3]);

impl Template {
    fn learn(kind: fn(ContentChunk) -> SessionUpdate) -> Self {
        let pieces = || {
            let sample = SessionNotification::new("", kind("".into()));
            let frame = rpc::notification(SessionNotification::METHOD, &sample).ok()?;
            frame.split(EMPTY).map(String::from).collect::<Vec<_>>().try_into().ok()
        };
        Self(pieces().expect("a chunk has its session's id and then its text"))
    }

    pub(super) fn fill(&self, session: &SessionId, text: &str) -> String {
        let [before, between, after] = &self.0;
        // With some room for escapes, and for the newline that a transport adds.
        let fixed = self.0.iter().map(String::len).sum::<usize>() + session.as_str().len();
        let mut frame = String::with_capacity(fixed + text.len() + text.len() / 16 + 16);
        frame += before;
        push_string(&mut frame, session.as_str());
        frame += between;
        push_string(&mut frame, text);
        frame + after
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
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn it_writes_what_serde_would(id: SessionId, text in "([a-zé🎉]{0,40}[\\x00-\\x7F]){0,6}") {
            let (message, thought) = (SessionUpdate::AgentMessageChunk((&text).into()), SessionUpdate::AgentThoughtChunk((&text).into()));
            for (template, update) in [(&MESSAGE, message), (&THOUGHT, thought)] {
                let frame = template.fill(&id, &text);
                prop_assert_eq!(frame, rpc::notification("session/update", &SessionNotification::new(&id, update))?);
            }
        }
    }
}
