//! An agent of version 2 may rewrite a message. The chunks that follow go where it has started.

use std::collections::HashMap;

use acp_types::{MessageId, SessionUpdate, v2};

use super::{Author, Entry, Message};

/// Each author has ids of its own.
type Key = (Author, MessageId);

/// It stays empty until a message is rewritten.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Rewrites {
    /// The entries of each message that have content. There are several if something came between.
    parts: HashMap<Key, Vec<usize>>,
    /// How many entries `parts` covers.
    indexed: usize,
    rewritten: HashMap<Key, usize>,
}

impl Rewrites {
    /// The entry of a message that has been rewritten.
    pub(super) fn place(&self, author: Author, id: &MessageId) -> Option<usize> {
        if self.rewritten.is_empty() {
            return None;
        }
        self.rewritten.get(&(author, id.clone())).copied()
    }

    /// Empties the message that `update` is about to send anew, if it is such an update.
    pub(super) fn empty(&mut self, update: &SessionUpdate, entries: &mut [Entry]) {
        let key = match update.to_v2() {
            Some(v2::SessionUpdate::UserMessage(it)) => (Author::User, it.message_id),
            Some(v2::SessionUpdate::AgentMessage(it)) => (Author::Agent, it.message_id),
            Some(v2::SessionUpdate::AgentThought(it)) => (Author::Thought, it.message_id),
            _ => return,
        };
        for (place, entry) in entries.iter().enumerate().skip(self.indexed) {
            if let Entry::Message(Message { author, id: Some(id), .. }) = entry {
                self.parts.entry((*author, id.clone())).or_default().push(place);
            }
        }
        self.indexed = entries.len();
        let Some(parts) = self.parts.get_mut(&key) else { return };
        for place in &*parts {
            if let Some(Entry::Message(message)) = entries.get_mut(*place) {
                message.content.clear();
            }
        }
        parts.truncate(1);
        self.rewritten.extend(parts.first().map(|first| (key, *first)));
    }
}
