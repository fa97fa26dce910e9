//! What the library must know of an update that the agent has written in the form of a later version.
//! To the machines, such a one is an unknown update.

use acp_types::*;

/// The part of a carried update that the session or its history acts on.
#[cfg_attr(not(feature = "v2"), expect(dead_code, reason = "only version 2 is carried"))]
pub(crate) enum Carried {
    /// A change to this tool call.
    Call(ToolCallId),
    /// It says the same as this.
    Plain(Box<SessionUpdate>),
    /// The slash commands.
    Commands,
}

impl Carried {
    #[cfg(not(feature = "v2"))]
    pub(crate) fn of(_: &SessionUpdate) -> Option<Self> {
        None
    }

    #[cfg(feature = "v2")]
    pub(crate) fn of(update: &SessionUpdate) -> Option<Self> {
        use v2::SessionUpdate::*;
        match update.to_v2()? {
            ToolCallUpdate(it) => Some(Self::Call(it.tool_call_id)),
            ToolCallContentChunk(it) => Some(Self::Call(it.tool_call_id)),
            AvailableCommandsUpdate(_) => Some(Self::Commands),
            same @ (Notice(_) | SessionInfoUpdate(_)) => {
                Json::new(&same).ok()?.parse().ok().map(Self::Plain)
            }
            _ => None,
        }
    }
}
