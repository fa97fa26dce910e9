//! The items of a conversation, and how updates change them.

use acp_types::*;

/// One item of a conversation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Entry {
    /// A message, with its chunks joined.
    Message(Message),
    /// A tool call, with its updates applied.
    ToolCall(Box<ToolCall>),
    /// The agent has shortened its context here.
    Compaction(Compaction),
    /// This [subagent](super::SessionView::subagent) was started here.
    Subagent(SessionId),
    /// A message to or from another session.
    DirectedMessage(DirectedMessage),
}

/// A message or a thought.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Message {
    /// Whose it is.
    pub author: Author,
    /// Its id, if the agent gave it one.
    pub id: Option<MessageId>,
    /// Its blocks. Plain text that follows plain text is joined into one.
    pub content: Vec<ContentBlock>,
}

/// Whose a [`Message`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Author {
    /// The user's.
    User,
    /// The agent's answer.
    Agent,
    /// The agent's reasoning.
    Thought,
}

/// A compaction of the agent's context, with its updates applied.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Compaction {
    /// Its id.
    pub id: CompactionId,
    /// How far it has come.
    pub status: CompactionStatus,
    /// What the agent keeps in place of the conversation so far.
    pub summary: Vec<ContentBlock>,
    /// Why it failed.
    pub error: Option<String>,
    /// Extension data.
    pub meta: Option<Meta>,
}

/// A message between two sessions, such as a subagent's task or its report: a [`SessionMessage`] with
/// its updates and chunks applied.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DirectedMessage {
    /// Its id in this session.
    pub id: MessageId,
    /// The session that sent it.
    pub sender: Option<SessionId>,
    /// The session that it is for.
    pub recipient: Option<SessionId>,
    /// Its id in the sender's conversation, if it was received here.
    pub id_at_sender: Option<MessageId>,
    /// Its id in the recipient's conversation, if it was sent from here.
    pub id_at_recipient: Option<MessageId>,
    /// Its blocks.
    pub content: Vec<ContentBlock>,
    /// Extension data.
    pub meta: Option<Meta>,
}

impl Compaction {
    pub(super) fn new(id: CompactionId) -> Self {
        let status = CompactionStatus::InProgress;
        Self { id, status, summary: Vec::new(), error: None, meta: None }
    }

    pub(super) fn apply(&mut self, update: &CompactionUpdate) {
        self.status.clone_from(&update.status);
        patch_blocks(&update.summary, &mut self.summary);
        update.error.apply(&mut self.error);
        update.meta.apply(&mut self.meta);
    }
}

impl DirectedMessage {
    pub(super) fn new(id: MessageId) -> Self {
        Self {
            id,
            sender: None,
            recipient: None,
            id_at_sender: None,
            id_at_recipient: None,
            content: Vec::new(),
            meta: None,
        }
    }

    pub(super) fn apply(&mut self, update: &SessionMessage) {
        update.sender_session_id.apply(&mut self.sender);
        update.recipient_session_id.apply(&mut self.recipient);
        update.sender_message_id.apply(&mut self.id_at_sender);
        update.recipient_message_id.apply(&mut self.id_at_recipient);
        patch_blocks(&update.content, &mut self.content);
        update.meta.apply(&mut self.meta);
    }
}

/// Adds a chunk's block. Plain text that follows plain text is joined into one.
pub(super) fn append_block(blocks: &mut Vec<ContentBlock>, block: &ContentBlock) {
    match (blocks.last_mut(), block) {
        (Some(ContentBlock::Text(text)), ContentBlock::Text(more))
            if (&text.annotations, &text.meta) == (&more.annotations, &more.meta) =>
        {
            text.text.push_str(&more.text);
        }
        _ => blocks.push(block.clone()),
    }
}

fn patch_blocks(patch: &Patch<Vec<ContentBlock>>, blocks: &mut Vec<ContentBlock>) {
    match patch {
        Patch::Keep => {}
        Patch::Clear => blocks.clear(),
        Patch::Set(new) => blocks.clone_from(new),
    }
}
