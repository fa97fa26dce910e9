//! A client may still have the conversation that it is replayed. So whatever is built from chunks
//! must be emptied before its first one.

use std::collections::HashSet;
use std::hash::BuildHasher;

use acp_types::v2::*;
use acp_types::{Patch, SessionId, ToolCallId};

const CALL: &str = "call";

/// Hashes of the ids that the running replay has started afresh.
#[derive(Debug, Default)]
pub(super) struct Replayed(HashSet<u64>);

impl Replayed {
    /// What to send for `update`, and the key to [note](Self::note) once that is certain to be sent.
    pub(super) fn prepare(
        &self,
        speaker: Option<&SessionId>,
        update: SessionUpdate,
    ) -> (Vec<SessionUpdate>, Option<u64>) {
        let key = built_by(&update).map(|built| self.key(speaker, built));
        if key.is_none_or(|key| self.0.contains(&key)) {
            return (vec![update], None);
        }
        /// A plain chunk is sent as the whole message, which takes one frame.
        macro_rules! restart {
            ($chunk:ident, $kind:ident, $message:ident) => {{
                let message = $message::new(&$chunk.message_id);
                match $chunk.meta.is_none() && $chunk.unknown.is_empty() {
                    true => vec![message.with_content([$chunk.content]).into()],
                    false => vec![message.with_content([]).into(), SessionUpdate::$kind($chunk)],
                }
            }};
        }
        let updates = match update {
            SessionUpdate::UserMessageChunk(chunk) => {
                restart!(chunk, UserMessageChunk, UserMessage)
            }
            SessionUpdate::AgentMessageChunk(chunk) => {
                restart!(chunk, AgentMessageChunk, AgentMessage)
            }
            SessionUpdate::AgentThoughtChunk(chunk) => {
                restart!(chunk, AgentThoughtChunk, AgentThought)
            }
            SessionUpdate::SessionMessageChunk(chunk) => {
                vec![SessionMessage::new(&chunk.message_id).with_content([]).into(), chunk.into()]
            }
            SessionUpdate::CompactionSummaryChunk(chunk) => {
                vec![
                    CompactionUpdate::new(&chunk.compaction_id).with_summary([]).into(),
                    chunk.into(),
                ]
            }
            SessionUpdate::ToolCallContentChunk(chunk) => {
                vec![ToolCallUpdate::new(&chunk.tool_call_id).with_content([]).into(), chunk.into()]
            }
            SessionUpdate::TerminalOutputChunk(chunk) => {
                let emptied =
                    TerminalUpdate::new(&chunk.terminal_id).with_output(TerminalOutput::new(""));
                vec![emptied.into(), chunk.into()]
            }
            whole => vec![whole],
        };
        (updates, key)
    }

    pub(super) fn note(&mut self, key: Option<u64>) {
        self.0.extend(key);
    }

    /// The replay has set all of a tool call's content.
    pub(super) fn note_call(&mut self, speaker: Option<&SessionId>, id: &ToolCallId) {
        self.0.insert(self.key(speaker, (CALL, id.as_str())));
    }

    fn key(&self, speaker: Option<&SessionId>, built: (&str, &str)) -> u64 {
        self.0.hasher().hash_one((speaker, built))
    }
}

/// The kind and the id of what `update` adds content to, or replaces the content of.
fn built_by(update: &SessionUpdate) -> Option<(&'static str, &str)> {
    use SessionUpdate as Update;
    let message = match update {
        Update::UserMessageChunk(it)
        | Update::AgentMessageChunk(it)
        | Update::AgentThoughtChunk(it) => &it.message_id,
        Update::UserMessage(UserMessage { message_id, content, .. })
        | Update::AgentMessage(AgentMessage { message_id, content, .. })
        | Update::AgentThought(AgentThought { message_id, content, .. })
        | Update::SessionMessage(SessionMessage { message_id, content, .. })
            if *content != Patch::Keep =>
        {
            message_id
        }
        Update::SessionMessageChunk(it) => &it.message_id,
        Update::CompactionSummaryChunk(it) => return Some(("summary", it.compaction_id.as_str())),
        Update::CompactionUpdate(it) if it.summary != Patch::Keep => {
            return Some(("summary", it.compaction_id.as_str()));
        }
        Update::ToolCallContentChunk(it) => return Some((CALL, it.tool_call_id.as_str())),
        Update::ToolCallUpdate(it) if it.content != Patch::Keep => {
            return Some((CALL, it.tool_call_id.as_str()));
        }
        Update::TerminalOutputChunk(it) => return Some(("terminal", it.terminal_id.as_str())),
        Update::TerminalUpdate(it) if it.output != Patch::Keep => {
            return Some(("terminal", it.terminal_id.as_str()));
        }
        _ => return None,
    };
    Some(("message", message.as_str()))
}
