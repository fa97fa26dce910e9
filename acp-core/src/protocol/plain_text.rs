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
        let fixed = self.before.iter().map(String::len).sum::<usize>() + self.end.len();
        let mut frame =
            String::with_capacity(fixed + strings.map(rpc::room_for).iter().sum::<usize>());
        for (before, string) in self.before.iter().zip(strings) {
            frame += before;
            rpc::push_string(&mut frame, string);
        }
        frame + &self.end
    }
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
