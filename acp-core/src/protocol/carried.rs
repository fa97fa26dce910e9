//! An update that the agent has written in the form of a later version. To the machines it is an unknown
//! update, so it is read once, and then goes along with that.

use acp_types::*;

use super::ongoing::Ongoing;
#[cfg(feature = "v2")]
use crate::error::Error;
use crate::error::Result;

#[cfg(feature = "v2")]
#[derive(Debug)]
pub(crate) struct Carried(pub(crate) v2::SessionUpdate);

#[cfg(not(feature = "v2"))]
#[derive(Debug)]
pub(crate) enum Carried {}

/// The part of a carried update that the session or its history acts on.
#[cfg_attr(not(feature = "v2"), expect(dead_code, reason = "only version 2 is carried"))]
pub(crate) enum Gist {
    /// A change to this tool call.
    Call(ToolCallId),
    /// It says the same as this.
    Plain(Box<SessionUpdate>),
    /// The slash commands.
    Commands,
}

#[cfg(not(feature = "v2"))]
impl Carried {
    pub(crate) fn read(_: &SessionUpdate) -> Result<Option<Self>> {
        Ok(None)
    }

    pub(crate) fn gist(&self) -> Option<Gist> {
        match *self {}
    }

    pub(super) fn ongoing(&self) -> Option<(Ongoing, bool)> {
        match *self {}
    }
}

#[cfg(feature = "v2")]
impl Carried {
    /// What `update` carries, if it is a carrier. That must not say what the library keeps track of.
    pub(crate) fn read(update: &SessionUpdate) -> Result<Option<Self>> {
        use v2::SessionUpdate::*;
        if !matches!(update, SessionUpdate::Unknown(it) if it.tag() == v2::CARRIER_TAG) {
            return Ok(None);
        }
        match update.to_v2().ok_or_else(|| Error::invalid_params("update: not one of version 2"))? {
            it @ (StateUpdate(_)
            | ReplayComplete(_)
            | ConfigOptionUpdate(_)
            | SubagentUpdate(_)) => Err(Error::invalid_params(format!(
                "update: `{}` cannot be sent in the form of version 2",
                it.tag()
            ))),
            carried => Ok(Some(Self(carried))),
        }
    }

    pub(crate) fn gist(&self) -> Option<Gist> {
        use v2::SessionUpdate::*;
        match &self.0 {
            ToolCallUpdate(it) => Some(Gist::Call(it.tool_call_id.clone())),
            ToolCallContentChunk(it) => Some(Gist::Call(it.tool_call_id.clone())),
            AvailableCommandsUpdate(_) => Some(Gist::Commands),
            same @ (Notice(_) | SessionInfoUpdate(_)) => {
                Json::new(same).ok()?.parse().ok().map(Gist::Plain)
            }
            _ => None,
        }
    }

    /// What it starts or ends, and whether that is open afterwards.
    pub(super) fn ongoing(&self) -> Option<(Ongoing, bool)> {
        use v2::SessionUpdate::{CompactionUpdate, ToolCallUpdate};
        use v2::ToolCallStatus::{Cancelled, Completed, Failed};
        match &self.0 {
            ToolCallUpdate(it) if let Patch::Set(status) = &it.status => {
                let is_open = !matches!(status, Completed | Failed | Cancelled);
                Some((Ongoing::Tool(it.tool_call_id.clone()), is_open))
            }
            CompactionUpdate(it) if let Patch::Set(status) = &it.status => {
                let is_open = *status == CompactionStatus::InProgress;
                Some((Ongoing::Compaction(it.compaction_id.clone()), is_open))
            }
            _ => None,
        }
    }
}
