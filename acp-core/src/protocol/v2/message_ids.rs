//! Ids for the messages of an agent that gives them none.

use crate::protocol::event::Place;
pub(super) use crate::protocol::messages::Author;

/// The id of the message that a chunk at `place` is part of.
pub(super) fn message_id(author: Author, place: Place) -> String {
    let kind = match author {
        Author::User => "user",
        Author::Agent => "message",
        Author::Thought => "thought",
    };
    format!("{kind}-{}", place.message_start.unwrap_or_default())
}
