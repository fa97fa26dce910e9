//! Questions about session updates that the journal, the replay and the session all ask.

use acp_types::*;

use super::entry::Entry;
use crate::protocol::event::{News, Update};

/// The content of a tool call or of an update to one.
pub(crate) fn tool_content(update: &mut SessionUpdate) -> Option<&mut Vec<ToolCallContent>> {
    match update {
        SessionUpdate::ToolCall(call) => Some(&mut call.content),
        SessionUpdate::ToolCallUpdate(call) => call.content.as_mut(),
        _ => None,
    }
}

/// A piece of the agent's text that has nothing else to it, and so can be joined with the next.
#[derive(Clone, Debug)]
pub(crate) struct Text<T> {
    pub(crate) speaker: Option<SessionId>,
    pub(crate) part_of: Whole,
    pub(crate) text: T,
}

/// What a piece of text belongs to.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Whole {
    Message(Option<MessageId>),
    Thought(Option<MessageId>),
    Summary(CompactionId),
    SessionMessage(MessageId),
}

impl<'a> Text<&'a str> {
    pub(crate) fn of(news: News<'a>) -> Option<Self> {
        let (part_of, text) = match news.update {
            Update::Message(text) => (Whole::Message(None), text),
            Update::Thought(text) => (Whole::Thought(None), text),
            Update::Other(update) => plain_chunk(update)?,
        };
        Some(Self { speaker: news.speaker.cloned(), part_of, text })
    }

    pub(crate) fn into_owned(self) -> Text<String> {
        let Self { speaker, part_of, text } = self;
        Text { speaker, part_of, text: text.to_owned() }
    }
}

fn plain_chunk(update: &SessionUpdate) -> Option<(Whole, &str)> {
    let (whole, content, meta, unknown) = match update {
        SessionUpdate::AgentMessageChunk(it) => {
            (Whole::Message(it.message_id.clone()), &it.content, &it.meta, &it.unknown)
        }
        SessionUpdate::AgentThoughtChunk(it) => {
            (Whole::Thought(it.message_id.clone()), &it.content, &it.meta, &it.unknown)
        }
        SessionUpdate::CompactionSummaryChunk(it) => {
            (Whole::Summary(it.compaction_id.clone()), &it.content, &it.meta, &it.unknown)
        }
        SessionUpdate::SessionMessageChunk(it) => {
            (Whole::SessionMessage(it.message_id.clone()), &it.content, &it.meta, &it.unknown)
        }
        _ => return None,
    };
    let ContentBlock::Text(text @ TextContent { annotations: None, meta: None, .. }) = content
    else {
        return None;
    };
    (meta.is_none() && unknown.is_empty() && text.unknown.is_empty()).then_some((whole, &text.text))
}

impl Text<String> {
    /// Adds `more` if it continues this message and the whole stays within `most_bytes`.
    pub(crate) fn extend(&mut self, more: &Text<&str>, most_bytes: usize) -> bool {
        let fits = self.text.len() + more.text.len() <= most_bytes
            && (&self.speaker, &self.part_of) == (&more.speaker, &more.part_of);
        if fits {
            self.text += more.text;
        }
        fits
    }

    pub(crate) fn into_entry(self) -> Entry {
        let chunk = |text: String, message| {
            let mut chunk = ContentChunk::new(text);
            chunk.message_id = message;
            chunk
        };
        let update = match self.part_of {
            Whole::Message(id) => SessionUpdate::AgentMessageChunk(chunk(self.text, id)),
            Whole::Thought(id) => SessionUpdate::AgentThoughtChunk(chunk(self.text, id)),
            Whole::Summary(id) => CompactionSummaryChunk::new(id, self.text).into(),
            Whole::SessionMessage(id) => SessionMessageChunk::new(id, self.text).into(),
        };
        Entry::new(self.speaker, update)
    }
}

/// The most text that is joined into one update. Escaping can make it six times as long.
pub(crate) fn most_joined_bytes(frame_bytes: usize) -> usize {
    (frame_bytes / 8).min(128 << 10)
}
