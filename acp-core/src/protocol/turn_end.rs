//! How a turn has ended, for one who did not prompt it: a reader of the history, or a client that has
//! joined it.

use acp_types::{Meta, PromptResponse, SessionInfoUpdate, SessionUpdate, StopReason};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// Written as the stop reason, or as `{"error": MESSAGE}`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum TurnEnd {
    Stopped(StopReason),
    Failed { error: String },
}

/// Version 1 has no update for this, so it goes in the `_meta` of one that changes nothing.
#[derive(Serialize, Deserialize)]
struct Mark<T> {
    #[serde(rename = "acp-core/turnEnded")]
    end: T,
}

impl TurnEnd {
    pub(crate) fn of(result: &Result<PromptResponse>) -> Self {
        match result {
            Ok(response) => Self::Stopped(response.stop_reason.clone()),
            Err(error) => Self::Failed { error: error.to_wire().message },
        }
    }

    pub(crate) fn to_update(&self) -> SessionUpdate {
        let mut update = SessionInfoUpdate::new();
        update.meta = Meta::new(&Mark { end: self }).ok();
        update.into()
    }

    pub(crate) fn from_update(update: &SessionUpdate) -> Option<Self> {
        let SessionUpdate::SessionInfoUpdate(update) = update else { return None };
        Some(update.meta.as_ref()?.parse::<Mark<Self>>().ok()?.end)
    }

    pub(crate) fn into_result(self) -> Result<StopReason> {
        match self {
            Self::Stopped(reason) => Ok(reason),
            Self::Failed { error } => Err(Error::from_peer(Error::other(error).to_wire())),
        }
    }
}
