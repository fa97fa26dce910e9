//! Forwards a client's frames to an agent and back, as they are.
//!
//! Methods that this crate does not know work too. The proxy reads only enough to leave no call
//! hanging and to keep one owner for each session. A [`Layer`] can change, answer or refuse the messages
//! that it names.

mod input;
mod layer;
mod machine;
mod owners;
mod relay;
mod side;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use self::input::Inspector;
use self::layer::Stack;
pub use self::layer::{Context, Layer, Next};
use self::relay::Relays;
pub use self::side::Side;
use crate::budget::Budget;
use crate::error::Result;
use crate::limits::Limits;
use crate::peer::{Peer, Principal};
use crate::rpc::Message;
use crate::runtime::Runtime;
use crate::transport::Transport;

const BUDGET_NAME: &str = "server_request_bytes";
const LAYER_TIMEOUT: Duration = Duration::from_secs(60);

/// Joins clients to agents, one agent for each client.
///
/// This one lets its agent run no command:
///
/// ```
/// use acp_core::agent::{AgentServer, Peer, Turn};
/// use acp_core::client::Client;
/// use acp_core::proxy::{Proxy, Side};
/// use acp_core::rpc::Message;
/// use acp_core::transport::in_memory;
/// use acp_core::types::StopReason;
/// use acp_core::{Error, Result, TokioRuntime};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<()> {
/// let proxy = Proxy::new().inspect(|from, message| match (from, message) {
///     (Side::Agent, Message::Request { method, .. }) if method == "terminal/create" => {
///         Err(Error::other("commands are not allowed here"))
///     }
///     _ => Ok(()),
/// });
///
/// // Any two transports will do, such as a socket and a child process.
/// let ((client_end, front), (back, agent_end)) = (in_memory(), in_memory());
/// let relay = tokio::spawn(async move {
///     proxy.relay(front, back, TokioRuntime::current(), Peer::local()).await
/// });
/// # async fn prompt(_: Turn) -> Result<StopReason> { Ok(StopReason::EndTurn) }
/// # let agent = std::sync::Arc::new(AgentServer::new("agent", "1", prompt));
/// tokio::spawn(agent.serve(agent_end, TokioRuntime::current(), Peer::local()));
///
/// let connection = Client::new("editor", "1").connect(client_end, TokioRuntime::current()).await?;
/// connection.close().await;
/// relay.await.map_err(Error::from_source)?
/// # }
/// ```
///
/// # Sessions
///
/// A proxy's clones share a table of each principal's sessions. When a client loads, resumes or
/// deletes a session that another holds, the other's turn is cancelled and settled first, and its late
/// approvals go nowhere. Until then the new client's calls for that session wait in order, and all
/// else passes. If the request fails or is cancelled, the session stays with its old owner.
///
/// # Versions
///
/// The agent's answer to `initialize` says which protocol version a relay speaks. With the feature `v2` that
/// may be version 2, in which a turn lasts until its session is reported idle. Only a close stops work in the
/// background there, so a takeover closes a session that has any, and its old owner must then resume it even if
/// the takeover fails. A version that the proxy was built without ends the relay, and `initialize` fails with
/// the reason.
///
/// # Ids
///
/// A request keeps its id. But once the proxy has answered a request in a peer's place, that peer's own
/// answer may still come. A later request that it could be mistaken for gets an id such as `"proxy-0"`.
///
/// # Memory
///
/// The clones share [`Limits::server_request_bytes`], by principal. A frame of up to
/// [`Limits::unsent_bytes`] passes even when that is used up. A larger request is then refused, a larger
/// answer is replaced by the refusal, and a larger notification ends its relay with it.
#[derive(Clone)]
pub struct Proxy {
    limits: Arc<Limits>,
    budget: Budget,
    relays: Arc<Relays>,
    inspector: Option<Inspector>,
    layers: Stack,
    layer_timeout: Duration,
}

impl Proxy {
    /// A proxy with the default limits.
    pub fn new() -> Self {
        let limits = Arc::new(Limits::default());
        let budget = Budget::new(BUDGET_NAME, limits.server_request_bytes);
        Self {
            limits,
            budget,
            relays: Arc::default(),
            inspector: None,
            layers: Stack::default(),
            layer_timeout: LAYER_TIMEOUT,
        }
    }

    /// Replaces the default limits. Clones that were made before keep theirs, and their own memory.
    #[must_use]
    pub fn limits(mut self, limits: Limits) -> Self {
        self.budget = Budget::new(BUDGET_NAME, limits.server_request_bytes);
        self.limits = Arc::new(limits);
        self
    }

    /// The limits in force.
    pub fn current_limits(&self) -> &Limits {
        &self.limits
    }

    /// Adds a layer, on the agent's side of those that were added before.
    ///
    /// Clones that were made before do not get it, and still share the sessions. So a gateway can give
    /// each connection layers of its own.
    #[must_use]
    pub fn layer(mut self, layer: Layer) -> Self {
        self.layers = self.layers.with(layer);
        self
    }

    /// How long the layers may hold a message, or the answer to one. The default is a minute. A layer has
    /// that time anew after each request of its own, and a peer may take any time over such a request.
    ///
    /// A request that is held for longer fails, and a notification ends its relay.
    #[must_use]
    pub fn layer_timeout(mut self, timeout: Duration) -> Self {
        self.layer_timeout = timeout;
        self
    }

    /// Shows each message as it arrives, and the side that sent it, to `inspect`, which must be quick. Unlike
    /// a [`Layer`], it sees every method, and cancels too.
    ///
    /// An error stops the message: a request is answered with it, a response is replaced by it, and a
    /// notification is dropped.
    #[must_use]
    pub fn inspect(
        mut self,
        inspect: impl Fn(Side, &Message<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.inspector = Some(Arc::new(inspect));
        self
    }

    /// Refuses every prompt from now on, as busy, and returns when no turn is running in any relay.
    pub async fn drain(&self) {
        self.relays.drain().await;
    }

    /// Cancels the turns of `principal`, or of everyone, and has their relays [keep](Limits::keep_turns)
    /// no more.
    pub fn cancel_turns(&self, principal: Option<&Principal>) {
        self.relays.cancel_turns(principal);
    }

    /// Forwards in both directions, each at the pace of its reader, until one side ends.
    ///
    /// If the client ends, its turns are cancelled, and the agent has [`Limits::peer_settle`] to
    /// end them and answer what is pending before its transport is closed. A remote client's turns first run on for
    /// [`Limits::keep_turns`], with their output dropped and their questions cancelled. An agent that says
    /// that it keeps turns itself gets no cancel, but only the end of its connection.
    ///
    /// # Errors
    ///
    /// If the agent ends first, does not settle in time or chooses an unknown [version](Self#versions), or a
    /// notification does not fit in [memory](Self#memory) or [stays with a layer](Self::layer_timeout).
    /// The client's turns and pending requests then fail with the first line of the cause, and its transport is
    /// dropped unclosed. A client that has sent no request yet has three seconds to send one, so that it learns
    /// the cause too.
    pub async fn relay(
        &self,
        client: impl Transport,
        agent: impl Transport,
        runtime: impl Runtime,
        peer: Peer,
    ) -> Result<()> {
        // Pacing bounds what one relay holds, so its account needs no lower limit than the proxy's.
        let account =
            self.budget.account(&peer.principal, BUDGET_NAME, self.limits.server_request_bytes);
        let terms = self.layers.terms(self.layer_timeout);
        let relay = self.relays.start(&self.limits, account, terms, Arc::new(runtime), peer);
        relay.run(Box::pin(client), Box::pin(agent), self.inspector.clone(), &self.layers).await
    }
}

impl Default for Proxy {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy")
            .field("limits", &self.limits)
            .field("layers", &self.layers)
            .finish_non_exhaustive()
    }
}
