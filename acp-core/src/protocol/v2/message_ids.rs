//! Ids for the messages of an agent that gives them none.
//!
//! An id is made from the message's place in the history, so a replay gives the same one, under
//! whichever version the message was sent. For that, only what a replay also has may end a message.

use std::collections::BTreeMap;

use acp_types::{MessageId, SessionId};

use crate::protocol::codec::Codec;
use crate::protocol::event::Place;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Author {
    User,
    Agent,
    Thought,
}

/// The message that each speaker is in the middle of.
#[derive(Debug, Default)]
pub(super) struct MessageIds {
    own: Option<(Author, MessageId)>,
    of_subagents: BTreeMap<SessionId, Option<(Author, MessageId)>>,
}

impl MessageIds {
    /// The id for the next chunk of `author`.
    pub(super) fn next(
        &mut self,
        codec: &Codec,
        speaker: Option<&SessionId>,
        author: Author,
        place: Place,
    ) -> &MessageId {
        let current = match speaker {
            None => &mut self.own,
            Some(subagent) => self.of_subagents.entry(subagent.clone()).or_default(),
        };
        current.take_if(|(current, _)| *current != author);
        let (_, id) = current.get_or_insert_with(|| {
            let kind = match author {
                Author::User => "user",
                Author::Agent => "message",
                Author::Thought => "thought",
            };
            (
                author,
                format!("{kind}-{}", place.entry.unwrap_or_else(|| codec.unique_place())).into(),
            )
        });
        id
    }

    pub(super) fn end_message(&mut self, speaker: Option<&SessionId>) {
        match speaker {
            None => self.own = None,
            Some(subagent) => _ = self.of_subagents.remove(subagent),
        }
    }
}
