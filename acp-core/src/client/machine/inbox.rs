//! A session's unread events, and the memory that they hold.

use std::collections::VecDeque;

use acp_types::{ContentBlock, SessionUpdate};

use super::event::{Origin, SessionEvent};

/// What an event takes before any of its text or lists.
pub(super) const EVENT_BYTES: usize = size_of::<(SessionEvent, usize)>();
/// Replayed chunks are joined up to this length.
const JOINED_BYTES: usize = 64 << 10;
/// Joined text grows by at least this much. Doubling would waste up to half of a long history's room.
const GROWTH_BYTES: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Inbox {
    events: VecDeque<(SessionEvent, usize)>,
    bytes: usize,
}

impl Inbox {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds an event whose text and lists hold `bytes`. Returns how much more the inbox now holds.
    pub(super) fn push(&mut self, event: SessionEvent, bytes: usize) -> usize {
        let joined = self.events.back_mut().and_then(|(last, last_bytes)| {
            join_replayed(last, &event).inspect(|growth| *last_bytes += growth)
        });
        let growth = joined.unwrap_or_else(|| {
            self.events.push_back((event, EVENT_BYTES + bytes));
            EVENT_BYTES + bytes
        });
        self.bytes += growth;
        growth
    }

    /// The oldest event, and how much less the inbox now holds.
    pub(super) fn pop(&mut self) -> Option<(SessionEvent, usize)> {
        self.events.pop_front().inspect(|(_, bytes)| self.bytes -= bytes)
    }

    /// Gives back the room that a burst took.
    pub(super) fn shrink(&mut self) {
        self.events.shrink_to(4);
    }
}

/// Appends the text of `next` to `last`, if both are history and differ in nothing but their text.
/// Returns how much `last` has grown.
fn join_replayed(last: &mut SessionEvent, next: &SessionEvent) -> Option<usize> {
    use SessionUpdate::{AgentMessageChunk, AgentThoughtChunk, UserMessageChunk};

    let (
        SessionEvent::Update { update: last, origin: Origin::Replay, meta: last_meta },
        SessionEvent::Update { update: next, origin: Origin::Replay, meta: next_meta },
    ) = (last, next)
    else {
        return None;
    };
    let ((UserMessageChunk(last), UserMessageChunk(next))
    | (AgentMessageChunk(last), AgentMessageChunk(next))
    | (AgentThoughtChunk(last), AgentThoughtChunk(next))) = (last, next)
    else {
        return None;
    };
    let (ContentBlock::Text(text), ContentBlock::Text(more)) = (&mut last.content, &next.content)
    else {
        return None;
    };
    let are_alike = last_meta == next_meta
        && (&last.message_id, &last.meta, &last.unknown)
            == (&next.message_id, &next.meta, &next.unknown)
        && (&text.annotations, &text.meta, &text.unknown)
            == (&more.annotations, &more.meta, &more.unknown);
    let (text, more) = (&mut text.text, &more.text);
    if !are_alike || text.len() + more.len() > JOINED_BYTES {
        return None;
    }
    let capacity = text.capacity();
    if text.len() + more.len() > capacity {
        text.reserve_exact(more.len().max(GROWTH_BYTES));
    }
    text.push_str(more);
    Some(text.capacity() - capacity)
}
