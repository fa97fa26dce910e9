//! A session's live frames that have overtaken its replay.
//!
//! The official Python server replays on the connection's stream, and goes on live on the session's. A
//! turn's end could so arrive before the replay that says that the turn is running.

use std::collections::{HashMap, VecDeque};

use acp_core::rpc::Head;
use acp_core::types::SessionId;
use bytes::Bytes;

/// Beyond this, frames go on out of order. The replay could not be read if they were left unread.
const MOST_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Early {
    /// An entry for each session whose replay is on the connection's stream.
    held: HashMap<SessionId, Vec<Bytes>>,
    held_bytes: usize,
    released: VecDeque<(SessionId, Bytes)>,
}

fn cost(frame: &Bytes) -> usize {
    frame.len() + 2 * size_of::<Bytes>()
}

impl Early {
    pub(super) fn start_holding(&mut self, session: SessionId) {
        self.held.entry(session).or_default();
    }

    /// Returns whether it has taken this frame of the session's stream.
    pub(super) fn hold(&mut self, session: &SessionId, frame: &Bytes) -> bool {
        let Some(held) = self.held.get_mut(session) else { return false };
        // A copy, since the frame may be a small part of a large buffer.
        held.push(Bytes::copy_from_slice(frame));
        self.held_bytes += cost(frame);
        // An answer may be the very one that the frames wait for.
        let is_answer = Head::of_bytes(frame).is_some_and(|head| head.answered().is_some());
        if is_answer || self.held_bytes > MOST_BYTES {
            self.release(session);
        }
        true
    }

    pub(super) fn release(&mut self, session: &SessionId) {
        for frame in self.held.remove(session).unwrap_or_default() {
            self.held_bytes -= cost(&frame);
            self.released.push_back((session.clone(), frame));
        }
    }

    pub(super) fn release_all(&mut self) {
        for session in self.held.keys().cloned().collect::<Vec<_>>() {
            self.release(&session);
        }
    }

    /// A frame that is to be received again, before any other.
    pub(super) fn next_released(&mut self) -> Option<(SessionId, Bytes)> {
        self.released.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_or_too_much_ends_the_holding() {
        for last in [r#"{"id":1,"result":{}}"#.to_owned(), " ".repeat(MOST_BYTES)] {
            let (mut early, session) = (Early::default(), SessionId::from("s"));
            let frames = [Bytes::from(r#"{"method":"_note"}"#), Bytes::from(last)];
            early.start_holding(session.clone());
            assert!(frames.iter().all(|frame| early.hold(&session, frame)));
            assert!(!early.hold(&session, &frames[0]) && early.held_bytes == 0);
            assert!(std::iter::from_fn(|| early.next_released()).map(|(_, it)| it).eq(frames));
        }
    }
}
