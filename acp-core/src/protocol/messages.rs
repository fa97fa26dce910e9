//! Where each message of an agent that gives them no ids begins.
//!
//! A message is known by the place of its first entry in the history, so a replay finds the same one,
//! under whichever version it was sent. For that, only what a replay also has may end a message.

use std::collections::BTreeMap;

use acp_types::{SessionId, SessionUpdate};

use super::event::{News, Update};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Author {
    User,
    Agent,
    Thought,
}

/// The message that each speaker is in the middle of, in one stream of updates.
#[derive(Debug, Default)]
pub(crate) struct OpenMessages {
    own: Option<(Author, u64)>,
    of_subagents: BTreeMap<SessionId, (Author, u64)>,
}

/// What an update does to the messages.
enum Step<'a> {
    Adds(Author),
    /// The message of this speaker is over.
    Ends(Option<&'a SessionId>),
}

impl<'a> Step<'a> {
    fn of(news: News<'a>) -> Option<Self> {
        use SessionUpdate::*;
        let (author, chunk) = match news.update {
            Update::Message(_) => return Some(Self::Adds(Author::Agent)),
            Update::Thought(_) => return Some(Self::Adds(Author::Thought)),
            Update::Other(UserMessageChunk(chunk)) => (Author::User, chunk),
            Update::Other(AgentMessageChunk(chunk)) => (Author::Agent, chunk),
            Update::Other(AgentThoughtChunk(chunk)) => (Author::Thought, chunk),
            Update::Other(ToolCall(_) | CompactionUpdate(_) | SessionMessage(_)) => {
                return Some(Self::Ends(news.speaker));
            }
            Update::Other(SubagentUpdate(it)) if it.state != acp_types::Patch::Keep => {
                return Some(Self::Ends(Some(&it.session_id)));
            }
            Update::Other(_) => return None,
        };
        Some(if chunk.message_id.is_some() { Self::Ends(news.speaker) } else { Self::Adds(author) })
    }
}

impl OpenMessages {
    /// Where the message that `news` adds to begins, which is `here` unless that is open already.
    pub(crate) fn start_of(&self, news: News<'_>, here: impl FnOnce() -> u64) -> Option<u64> {
        let Step::Adds(author) = Step::of(news)? else { return None };
        let open = news.speaker.map_or(self.own, |it| self.of_subagents.get(it).copied());
        Some(open.filter(|(open, _)| *open == author).map_or_else(here, |(_, start)| start))
    }

    /// Takes note of `news`, which has been sent as part of the message at `start`, if of any.
    pub(crate) fn note(&mut self, news: News<'_>, start: Option<u64>) {
        match (Step::of(news), news.speaker, start) {
            (Some(Step::Ends(speaker)), ..) => self.end(speaker),
            (Some(Step::Adds(author)), None, Some(start)) => self.own = Some((author, start)),
            (Some(Step::Adds(author)), Some(subagent), Some(start)) => {
                self.of_subagents.insert(subagent.clone(), (author, start));
            }
            _ => {}
        }
    }

    pub(crate) fn end(&mut self, speaker: Option<&SessionId>) {
        match speaker {
            None => self.own = None,
            Some(subagent) => _ = self.of_subagents.remove(subagent),
        }
    }

    /// The end of a turn ends them all.
    pub(crate) fn end_all(&mut self) {
        *self = Self::default();
    }
}
