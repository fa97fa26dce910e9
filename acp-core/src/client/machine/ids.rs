//! The machine's own names for things. An agent may use a session's or a request's id again, but none
//! of these is given out twice, so one that is stale cannot reach anything newer.

use acp_types::RequestId;

/// One opening of a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionKey(pub(super) u64);

/// One turn of one opening of a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TurnId {
    pub(super) session: SessionKey,
    pub(super) request: i64,
}

/// One call to the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub(super) i64);

/// One permission request or elicitation of the agent's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QuestionId(pub(super) u64);

/// One request of the agent's for a file, a terminal, an MCP server or a custom method.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallbackId {
    pub(super) number: u64,
    pub(super) request: RequestId,
}
