//! The events of a session's log. They belong to no version of the protocol.

use std::path::Path;

use acp_types::*;

use super::carried::Carried;
use super::request::OpenKind;
use crate::error::Result;

/// Something that has happened in a session. The journal keeps it, and a codec renders it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Event<'a> {
    /// A client has been given the session, and its history if it has asked for that.
    Opened(Opened),
    TurnStarted(UserMessage<'a>),
    /// The user has added a message to the running turn.
    Steered(UserMessage<'a>),
    Update(News<'a>),
    /// News of a command that runs on the agent's machine. The history keeps only what a tool call shows
    /// of it.
    Terminal {
        speaker: Option<&'a SessionId>,
        id: &'a TerminalId,
        news: TerminalNews<'a>,
    },
    /// The turn has begun to wait for the user, or goes on again.
    Activity(Activity),
    TurnEnded(&'a Result<PromptResponse>),
    /// What the presenter has [held back](super::codec::Frames::delay) is due.
    DelayEnded {
        is_replayed: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct UserMessage<'a> {
    pub(crate) content: &'a [ContentBlock],
    /// The number of its first entry in the history, from which its id is made.
    pub(crate) place: u64,
    /// What a retry of it is known by.
    pub(crate) key: Option<&'a str>,
}

/// The id of the user's message that starts at `place`.
pub(crate) fn user_message_id(place: u64) -> MessageId {
    format!("prompt-{place}").into()
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum TerminalNews<'a> {
    /// It has no output yet. A client that joins is told this too, and then given the output again.
    Started {
        command: &'a str,
        cwd: &'a Path,
    },
    Output(&'a str),
    Exited(&'a TerminalExitStatus),
}

/// What a running turn is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    Working,
    Asking,
}

/// News for the client.
///
/// Plain text has forms of its own, because it is most of what agents send and need not be copied.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Update<'a> {
    /// A piece of the answer.
    Message(&'a str),
    /// A piece of the agent's reasoning.
    Thought(&'a str),
    /// Anything else.
    Other(&'a SessionUpdate),
}

/// An update, and what goes with it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct News<'a> {
    pub(crate) update: Update<'a>,
    /// What `update` carries, once the session has read that.
    pub(crate) carried: Option<&'a Carried>,
    /// The subagent that it is from, if it is not the session's own.
    pub(crate) speaker: Option<&'a SessionId>,
    /// Of the notification. The history does not keep it.
    pub(crate) meta: Option<&'a Meta>,
    pub(crate) place: Place,
    /// Whether the tool call that it is about can be cancelled by itself, from now until it ends.
    pub(crate) offers_cancel: bool,
}

/// Where an update stands in its session.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    /// The number of its entry, if it is replayed from a store.
    pub(crate) entry: Option<u64>,
    /// For a chunk without an id, where its message begins. The session fills this in.
    pub(crate) message_start: Option<u64>,
    pub(crate) is_replayed: bool,
    /// Whether the end of a turn, for which nothing is replayed, lies right before it.
    pub(crate) follows_turn: bool,
}

impl<'a> From<Update<'a>> for News<'a> {
    fn from(update: Update<'a>) -> Self {
        Self {
            update,
            carried: None,
            speaker: None,
            meta: None,
            place: Place::default(),
            offers_cancel: false,
        }
    }
}

impl<'a> From<&'a SessionUpdate> for News<'a> {
    fn from(update: &'a SessionUpdate) -> Self {
        Update::Other(update).into()
    }
}

impl<'a> News<'a> {
    pub(crate) fn of(speaker: Option<&'a SessionId>, update: &'a SessionUpdate) -> Self {
        Self { speaker, ..update.into() }
    }

    /// The same news, with `update` in the place of its own.
    pub(crate) fn saying(self, update: &'a SessionUpdate) -> Self {
        Self { update: Update::Other(update), carried: None, ..self }
    }

    /// The update, unless it is in one of the forms for plain text.
    pub(crate) fn other(&self) -> Option<&'a SessionUpdate> {
        if let Update::Other(other) = self.update { Some(other) } else { None }
    }
}

/// A tool call's id is unique only among those of its speaker.
pub(crate) type ToolKey = (Option<SessionId>, ToolCallId);

/// What a client is told of a session that it has opened.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Opened {
    pub(crate) kind: OpenKind,
    /// Whether the history lacks the end of some turn.
    pub(crate) is_incomplete: bool,
    pub(crate) has_replayed: bool,
    /// What a turn was doing when the client joined it. All that has happened since is yet to be sent.
    pub(crate) joined: Option<Activity>,
    /// Whether that turn has not ended meanwhile.
    pub(crate) is_turn_running: bool,
}

/// A request for the user's approval.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Question<'a> {
    pub(crate) call: &'a ToolCall,
    /// What an answer for always would cover, if one is offered.
    pub(crate) scope: Option<&'a str>,
}

/// The user's answer to a [`Question`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Decision {
    pub(crate) is_allowed: bool,
    pub(crate) is_for_always: bool,
}
