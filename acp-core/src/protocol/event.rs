//! The events of a session's log. They belong to no version of the protocol.

use acp_types::*;

use super::request::OpenKind;
use crate::error::Result;

/// Something that has happened in a session. The journal keeps it, and a codec renders it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Event<'a> {
    TurnStarted(&'a [ContentBlock]),
    /// The user has added a message to the running turn.
    Steered(&'a [ContentBlock]),
    Update(News<'a>),
    TurnEnded(&'a Result<PromptResponse>),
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
    /// The subagent that it is from, if it is not the session's own.
    pub(crate) speaker: Option<&'a SessionId>,
    /// Of the notification. The history does not keep it.
    pub(crate) meta: Option<&'a Meta>,
}

impl<'a> From<Update<'a>> for News<'a> {
    fn from(update: Update<'a>) -> Self {
        Self { update, speaker: None, meta: None }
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
    pub(crate) has_running_turn: bool,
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
