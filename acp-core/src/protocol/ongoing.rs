//! What one update starts and a later one must end. Whatever is left open is ended by the library,
//! or a client would show it as running for ever.

use acp_types::*;

use super::event::News;

const CANCELLED: &str = "cancelled";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ongoing {
    Tool(ToolCallId),
    Compaction(CompactionId),
    Subagent(SessionId),
}

/// With the subagent that speaks of it, since ids are unique only among those of one speaker.
pub(crate) type OngoingKey = (Option<SessionId>, Ongoing);

impl Ongoing {
    /// What `news` starts or ends, and whether that is open afterwards.
    pub(crate) fn of(news: News<'_>) -> Option<(Self, bool)> {
        match news.other()? {
            SessionUpdate::CompactionUpdate(it) => {
                let is_open = it.status == CompactionStatus::InProgress;
                Some((Self::Compaction(it.compaction_id.clone()), is_open))
            }
            SessionUpdate::SubagentUpdate(it) => {
                Some((Self::Subagent(it.session_id.clone()), is_working(&it.state)?))
            }
            SessionUpdate::Unknown(_) => news.carried?.ongoing(),
            other => tool_status(other).and_then(|(id, it)| Some((Self::Tool(id.clone()), it?))),
        }
    }

    /// The update for one whose own end has never come.
    pub(crate) fn cut_off(self) -> SessionUpdate {
        match self {
            Self::Tool(id) => ToolCallUpdate::new(id).with_status(ToolCallStatus::Failed).into(),
            Self::Compaction(id) => CompactionUpdate::new(id, CompactionStatus::Cancelled).into(),
            Self::Subagent(id) => {
                SubagentUpdate::new(id).with_state(UnknownStateUpdate::new()).into()
            }
        }
    }
}

/// The call that `update` is about, and whether it leaves that call open, if it says.
pub(crate) fn tool_status(update: &SessionUpdate) -> Option<(&ToolCallId, Option<bool>)> {
    match update {
        SessionUpdate::ToolCall(call) => {
            Some((&call.tool_call_id, Some(call.status.as_ref().is_none_or(is_open))))
        }
        SessionUpdate::ToolCallUpdate(call) => {
            Some((&call.tool_call_id, call.status.as_ref().map(is_open)))
        }
        _ => None,
    }
}

pub(crate) fn is_open(status: &ToolCallStatus) -> bool {
    !matches!(status, ToolCallStatus::Completed | ToolCallStatus::Failed) && !is_cancelled(status)
}

/// The status of a call that the user has stopped. A client whose version lacks it is told that the call
/// has failed.
pub(crate) fn cancelled() -> ToolCallStatus {
    Json::from(CANCELLED).parse().unwrap_or(ToolCallStatus::Failed)
}

pub(crate) fn is_cancelled(status: &ToolCallStatus) -> bool {
    status.as_str() == CANCELLED
}

/// Whether a subagent is at work, if the update says.
pub(crate) fn is_working(state: &Patch<StateUpdate>) -> Option<bool> {
    match state {
        Patch::Keep => None,
        Patch::Set(StateUpdate::Running(_) | StateUpdate::RequiresAction(_)) => Some(true),
        Patch::Set(_) | Patch::Clear => Some(false),
    }
}
