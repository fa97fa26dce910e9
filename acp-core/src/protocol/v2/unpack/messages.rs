//! Whole messages as chunks.
//!
//! An agent may stream a message and then send it whole. A reader that prints chunks must not get
//! its text twice, so only what the whole adds is passed on.

use acp_types::*;

use crate::protocol::v2::message_ids::Author;
use crate::protocol::v2::recast::from_patch;
use crate::recent::RecentIds;

/// So many messages may be streamed in turns, as those of subagents are.
const MOST_KEPT_TEXTS: usize = 16;
/// Of each of those.
const MOST_KEPT_BYTES: usize = 1 << 20;
const MOST_KEPT_IDS: usize = 1024;

#[derive(Debug)]
pub(super) struct Messages {
    /// The one that has grown last is last.
    latest: Vec<Latest>,
    /// Those that have had content.
    known: RecentIds,
}

#[derive(Debug)]
struct Latest {
    speaker: Option<SessionId>,
    author: Author,
    id: MessageId,
    /// `None` if it has more than text, or too much of that.
    text: Option<String>,
}

impl Latest {
    fn is(&self, speaker: Option<&SessionId>, author: Author, id: &MessageId) -> bool {
        self.id == *id && self.author == author && self.speaker.as_ref() == speaker
    }
}

impl Messages {
    pub(super) fn new() -> Self {
        Self { latest: Vec::new(), known: RecentIds::new(MOST_KEPT_IDS) }
    }

    pub(super) fn chunk(
        &mut self,
        speaker: Option<&SessionId>,
        author: Author,
        chunk: v2::ContentChunk,
    ) -> SessionUpdate {
        let mut latest = self.take(speaker, author, &chunk.message_id);
        match (&mut latest.text, chunk.content.as_text()) {
            (Some(text), Some(more)) if text.len() + more.len() <= MOST_KEPT_BYTES => *text += more,
            (text, _) => *text = None,
        }
        self.latest.push(latest);
        let mut read = ContentChunk::new(chunk.content);
        (read.message_id, read.meta, read.unknown) =
            (Some(chunk.message_id), chunk.meta, chunk.unknown);
        match author {
            Author::User => SessionUpdate::UserMessageChunk(read),
            Author::Agent => SessionUpdate::AgentMessageChunk(read),
            Author::Thought => SessionUpdate::AgentThoughtChunk(read),
        }
    }

    pub(super) fn replace(
        &mut self,
        speaker: Option<&SessionId>,
        author: Author,
        (id, content, meta): (MessageId, Patch<Vec<ContentBlock>>, Patch<Meta>),
        mut out: impl FnMut(SessionUpdate),
    ) {
        let Some(mut blocks) = from_patch(content, Vec::new) else { return };
        let latest = self.latest.iter().rfind(|it| it.is(speaker, author, &id));
        let shown = latest.and_then(|it| it.text.as_deref());
        if !shown.is_some_and(|shown| strip_text(&mut blocks, shown))
            && self.known.remove((speaker, author as u8, &id)).is_some()
        {
            self.latest.retain(|it| !it.is(speaker, author, &id));
            out(emptying(author, &id).into());
        }
        let mut first_meta = None;
        meta.apply(&mut first_meta);
        for block in blocks {
            let mut chunk = v2::ContentChunk::new(&id, block);
            chunk.meta = first_meta.take();
            out(self.chunk(speaker, author, chunk));
        }
    }

    /// What is known of a message, with room left to put it back.
    fn take(&mut self, speaker: Option<&SessionId>, author: Author, id: &MessageId) -> Latest {
        if let Some(place) = self.latest.iter().rposition(|it| it.is(speaker, author, id)) {
            return self.latest.remove(place);
        }
        if self.latest.len() >= MOST_KEPT_TEXTS {
            self.latest.remove(0);
        }
        let key = (speaker, author as u8, id);
        let is_new = !self.known.contains(key);
        if is_new {
            self.known.insert(key, ());
        }
        Latest { speaker: speaker.cloned(), author, id: id.clone(), text: is_new.then(String::new) }
    }
}

/// Takes `start` off the front of `blocks`, if that is how their text starts.
fn strip_text(blocks: &mut Vec<ContentBlock>, mut start: &str) -> bool {
    let mut whole_blocks = 0;
    while !start.is_empty() {
        let Some(ContentBlock::Text(TextContent { text, .. })) = blocks.get_mut(whole_blocks)
        else {
            return false;
        };
        if let Some(rest) = start.strip_prefix(&**text) {
            (start, whole_blocks) = (rest, whole_blocks + 1);
        } else if text.starts_with(start) {
            text.drain(..start.len());
            break;
        } else {
            return false;
        }
    }
    blocks.drain(..whole_blocks);
    true
}

fn emptying(author: Author, id: &MessageId) -> v2::SessionUpdate {
    match author {
        Author::User => v2::UserMessage::new(id).with_content([]).into(),
        Author::Agent => v2::AgentMessage::new(id).with_content([]).into(),
        Author::Thought => v2::AgentThought::new(id).with_content([]).into(),
    }
}
