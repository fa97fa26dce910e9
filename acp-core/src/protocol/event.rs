//! The events of a session's log. They belong to no version of the protocol.

use acp_types::{ContentBlock, PromptResponse, SessionUpdate, ToolCall};

use crate::error::Result;

/// Something that has happened in a session. The journal keeps it, and a codec renders it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Event<'a> {
    TurnStarted(&'a [ContentBlock]),
    Update(Update<'a>),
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
