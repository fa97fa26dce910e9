//! For a server's transport that gives each session a stream of its own, as Streamable HTTP does.
//!
//! The machine that sends a frame knows its session, so the transport need not read the frame to find
//! that. It hands a [`Router`] to [`Peer::with_router`](crate::agent::Peer::with_router), and is then told
//! of each [`Route`] between the frames that its sink takes. In turn it reports each stream's [`Pace`], so
//! that one which is not read holds up only its own session.

use std::fmt;
use std::panic::RefUnwindSafe;

use acp_types::SessionId;

/// A session with a longer id gets no route, so its frames go with those of none.
pub const MOST_ID_BYTES: usize = 1 << 10;

/// The part of a transport that chooses each frame's stream.
pub trait Router: fmt::Debug + RefUnwindSafe + Send + Sync + 'static {
    /// Takes the next route. It holds for the frames that the sink is given from now on.
    fn route(&self, route: Route);
}

/// What a [`Router`] is told.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// The frames that follow belong to this session, or to none. A subagent's belong to its root, and
    /// an answer belongs to the session that its request named.
    To(Option<SessionId>),
    /// The session is open on this connection. A new one is announced before its first update.
    Opened(SessionId),
    /// It is no longer.
    Closed(SessionId),
    /// The client has asked to load or resume the session. Its history may follow.
    Loading(SessionId),
    /// One such request has had its answer.
    Loaded(SessionId),
}

/// How a client keeps up with a session's stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// It does, as is assumed at first.
    Flowing,
    /// It is behind, and the session should wait.
    Behind,
    /// It reads nothing, and so much has come all the same that the other sessions have had to wait.
    Stuck,
}
