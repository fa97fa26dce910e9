use acp_types::{Meta, PromptResponse, SessionUpdate, StopReason};

use super::machine::Origin;
use super::permission::PermissionRequest;
use crate::error::Result;
use crate::protocol::turn_end::TurnEnd;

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

    /// How a turn has ended that this client did not prompt, if this update says so.
    ///
    /// An agent on this library sends one in a replay behind each turn that did not reach `end_turn`, so
    /// that an answer which was cut short can be told. It also sends one when a turn ends that the client
    /// has [joined](crate::Limits::keep_turns).
    pub fn end_of_other_turn(&self) -> Option<Result<StopReason>> {
        let Self::Update { update, .. } = self else { return None };
        TurnEnd::from_update(update).map(TurnEnd::into_result)
    }
}
