use acp_types::{Meta, PromptResponse, SessionUpdate};

use super::machine::Origin;
use super::permission::PermissionRequest;
use crate::error::Result;

/// Something that happened in a session, in the order that the agent sent it. It is the part of
/// an [`Activity`](super::Activity) that every client must deal with.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every event is an update")]
pub enum Event {
    /// News from the agent.
    Update {
        /// What happened.
        update: SessionUpdate,
        /// When it was sent.
        origin: Origin,
        /// The notification's `_meta`.
        meta: Option<Meta>,
    },
    /// The agent, or one of its subagents, waits for the user's decision.
    Permission(PermissionRequest),
    /// A turn is over. Each prompt that was sent leads to exactly one of these.
    TurnEnded(Result<PromptResponse>),
}

impl Event {
    /// The text, if this is a piece of the agent's answer and not a replay of one.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Update { update: SessionUpdate::AgentMessageChunk(chunk), origin, .. }
                if *origin != Origin::Replay =>
            {
                chunk.content.as_text()
            }
            _ => None,
        }
    }
}
