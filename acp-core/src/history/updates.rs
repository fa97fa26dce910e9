//! Questions about session updates that the journal, the replay and the session all ask.

use acp_types::*;

use super::entry::Entry;
use crate::protocol::event::{News, Update};

/// The call that `update` is about, and whether it leaves that call open, if it says.
pub(crate) fn tool_status(update: &SessionUpdate) -> Option<(&ToolCallId, Option<bool>)> {
    match update {
        SessionUpdate::ToolCall(call) => {
            Some((&call.tool_call_id, Some(call.status.as_ref().is_none_or(is_open))))
        }
        SessionUpdate::ToolCallUpdate(call) => {
            Some((&call.tool_call_id, call.status.as_ref().map(is_open)))
        }
        _ => None,
    }
}

pub(crate) fn is_open(status: &ToolCallStatus) -> bool {
    !matches!(status, ToolCallStatus::Completed | ToolCallStatus::Failed)
}

/// The content of a tool call or of an update to one.
pub(crate) fn tool_content(update: &mut SessionUpdate) -> Option<&mut Vec<ToolCallContent>> {
    match update {
        SessionUpdate::ToolCall(call) => Some(&mut call.content),
        SessionUpdate::ToolCallUpdate(call) => call.content.as_mut(),
        _ => None,
    }
}

pub(crate) fn terminal_of(item: &ToolCallContent) -> Option<&TerminalId> {
    match item {
        ToolCallContent::Terminal(terminal) => Some(&terminal.terminal_id),
        _ => None,
    }
}

/// A piece of the agent's text that has nothing else to it, and so can be joined with the next.
#[derive(Clone, Debug)]
pub(crate) struct Text<T> {
    pub(crate) speaker: Option<SessionId>,
    pub(crate) is_thought: bool,
    pub(crate) message: Option<MessageId>,
    pub(crate) text: T,
}

impl<'a> Text<&'a str> {
    pub(crate) fn of(news: News<'a>) -> Option<Self> {
        let plain = |is_thought, text| Self {
            speaker: news.speaker.cloned(),
            is_thought,
            message: None,
            text,
        };
        let (chunk, is_thought) = match news.update {
            Update::Message(text) => return Some(plain(false, text)),
            Update::Thought(text) => return Some(plain(true, text)),
            Update::Other(SessionUpdate::AgentMessageChunk(chunk)) => (chunk, false),
            Update::Other(SessionUpdate::AgentThoughtChunk(chunk)) => (chunk, true),
            Update::Other(_) => return None,
        };
        let ContentBlock::Text(TextContent {
            text, annotations: None, meta: None, unknown, ..
        }) = &chunk.content
        else {
            return None;
        };
        let is_plain = chunk.meta.is_none() && chunk.unknown.is_empty() && unknown.is_empty();
        is_plain.then(|| Self { message: chunk.message_id.clone(), ..plain(is_thought, text) })
    }

    pub(crate) fn into_owned(self) -> Text<String> {
        let Self { speaker, is_thought, message, text } = self;
        Text { speaker, is_thought, message, text: text.to_owned() }
    }
}

impl Text<String> {
    /// Adds `more` if it continues this message and the whole stays within `most_bytes`.
    pub(crate) fn extend(&mut self, more: &Text<&str>, most_bytes: usize) -> bool {
        let fits = self.text.len() + more.text.len() <= most_bytes
            && (&self.speaker, self.is_thought, &self.message)
                == (&more.speaker, more.is_thought, &more.message);
        if fits {
            self.text += more.text;
        }
        fits
    }

    pub(crate) fn into_entry(self) -> Entry {
        let mut chunk = ContentChunk::new(self.text);
        chunk.message_id = self.message;
        let update = match self.is_thought {
            true => SessionUpdate::AgentThoughtChunk(chunk),
            false => SessionUpdate::AgentMessageChunk(chunk),
        };
        Entry { speaker: self.speaker, update }
    }
}

/// The most text that is joined into one update. Escaping can make it six times as long.
pub(crate) fn most_joined_bytes(frame_bytes: usize) -> usize {
    (frame_bytes / 8).min(128 << 10)
}
