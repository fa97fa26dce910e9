//! Questions about session updates that the journal, the replay and the session all ask.

use acp_types::*;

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
    pub(crate) is_thought: bool,
    pub(crate) message: Option<MessageId>,
    pub(crate) text: T,
}

impl<'a> Text<&'a str> {
    pub(crate) fn of(update: &'a SessionUpdate) -> Option<Self> {
        let (chunk, is_thought) = match update {
            SessionUpdate::AgentMessageChunk(chunk) => (chunk, false),
            SessionUpdate::AgentThoughtChunk(chunk) => (chunk, true),
            _ => return None,
        };
        let ContentBlock::Text(TextContent {
            text, annotations: None, meta: None, unknown, ..
        }) = &chunk.content
        else {
            return None;
        };
        let is_plain = chunk.meta.is_none() && chunk.unknown.is_empty() && unknown.is_empty();
        is_plain.then(|| Self { is_thought, message: chunk.message_id.clone(), text })
    }

    pub(crate) fn into_owned(self) -> Text<String> {
        Text { is_thought: self.is_thought, message: self.message, text: self.text.to_owned() }
    }
}

impl Text<String> {
    /// Adds `more` if it continues this message and the whole stays within `most_bytes`.
    pub(crate) fn extend(&mut self, more: &Text<&str>, most_bytes: usize) -> bool {
        let fits = self.text.len() + more.text.len() <= most_bytes
            && (self.is_thought, &self.message) == (more.is_thought, &more.message);
        if fits {
            self.text += more.text;
        }
        fits
    }

    pub(crate) fn into_update(self) -> SessionUpdate {
        let mut chunk = ContentChunk::new(self.text);
        chunk.message_id = self.message;
        match self.is_thought {
            true => SessionUpdate::AgentThoughtChunk(chunk),
            false => SessionUpdate::AgentMessageChunk(chunk),
        }
    }
}

/// The most text that is joined into one update. Escaping can make it six times as long.
pub(crate) fn most_joined_bytes(frame_bytes: usize) -> usize {
    (frame_bytes / 8).min(128 << 10)
}
