//! Forwards a client's frames to an agent and back, as they are.
//!
//! Methods that this crate does not know work too. The proxy reads only enough to leave no call
//! hanging and to keep one owner for each session.

mod leg;
mod owners;
mod relay;
mod route;

use std::fmt;
use std::sync::Arc;

use self::owners::Owners;
use crate::agent::Peer;
use crate::rpc::Message;
use crate::transport::Transport;
use crate::{Limits, Result, Runtime};

/// Joins clients to agents, one agent for each client.
///
/// Its clones share a table of sessions. When a client loads, resumes or deletes a session that
/// another holds, the other's turn is cancelled and settled first, and its late approvals go nowhere.
/// If the request then fails, the session stays with its old owner.
#[derive(Clone, Default)]
pub struct Proxy {
    limits: Arc<Limits>,
    owners: Owners,
    inspect: Option<Inspector>,
}

type Inspector = Arc<dyn Fn(Side, &Message<'_>) -> Result<()> + Send + Sync>;

/// One end of a proxied connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The editor, or whatever stands for it.
    Client,
    /// The agent.
    Agent,
}

impl Side {
    fn other(self) -> Self {
        match self {
            Self::Client => Self::Agent,
            Self::Agent => Self::Client,
        }
    }
}

impl Proxy {
    /// A proxy with the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the default limits.
    #[must_use]
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = Arc::new(limits);
        self
    }

    /// The limits in force.
    pub fn current_limits(&self) -> &Limits {
        &self.limits
    }

    /// Shows each message, and the side that sent it, to `inspect`, which must be quick.
    ///
    /// An error stops the message: a request is answered with it, a response is replaced by it, and a
    /// notification is dropped.
    #[must_use]
    pub fn inspect(
        mut self,
        inspect: impl Fn(Side, &Message<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.inspect = Some(Arc::new(inspect));
        self
    }

    /// Forwards in both directions, each at the pace of its reader, until one side ends.
    ///
    /// If the client ends, its turns are cancelled, and the agent has [`Limits::peer_settle`] to
    /// answer what is pending before its transport is closed. If the agent ends first, the client's
    /// pending requests fail, its transport is dropped unclosed, and the cause is returned.
    pub async fn relay(
        &self,
        client: impl Transport,
        agent: impl Transport,
        runtime: impl Runtime,
        peer: Peer,
    ) -> Result<()> {
        relay::run(self, Box::new(client), Box::new(agent), &runtime, peer).await
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy").field("limits", &self.limits).finish_non_exhaustive()
    }
}
