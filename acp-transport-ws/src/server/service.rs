//! What a server gives its connections to.

use std::io;
use std::sync::Arc;

use acp_core::agent::{AgentServer, Peer, Principal};
use acp_core::transport::Transport;
use acp_core::{Limits, TokioRuntime, async_trait};

/// What a [`Server`](super::Server) gives each admitted connection to: an [`AgentServer`], or a gateway.
///
/// A gateway passes [`drain`](Self::drain) and [`cancel_turns`](Self::cancel_turns) on to its
/// [`Proxy`](acp_core::proxy::Proxy), whose [layers](acp_core::proxy::Layer) then see every connection.
#[async_trait]
pub trait Service: Send + Sync + 'static {
    /// The limits for frames and their memory, connections, handshakes and keep-alive.
    fn limits(&self) -> &Limits;

    /// The limits for one principal's connections, if they are others. Its `connections` then bounds how
    /// many that principal has.
    fn limits_for(&self, _principal: &Principal) -> Option<Arc<Limits>> {
        None
    }

    /// Serves one connection. When the server shuts down, the transport's input ends.
    ///
    /// If this fails or panics before it has closed the transport, the connection is closed with code
    /// 1011. The error itself is not sent.
    ///
    /// A service that reads the frames itself also gets the [news](acp_core::transport::LinkState) that its
    /// client is away, and must see to it that no work runs unwatched for long. Or it sets
    /// [`Limits::away`] to zero.
    async fn serve(self: Arc<Self>, transport: Box<dyn Transport>, peer: Peer) -> io::Result<()>;

    /// Starts no turn from now on, and returns when none is running.
    async fn drain(&self) {}

    /// Cancels the turns of one principal or of all, also those that would outlive their connection.
    fn cancel_turns(&self, _principal: Option<&Principal>) {}
}

#[async_trait]
impl Service for AgentServer {
    fn limits(&self) -> &Limits {
        self.current_limits()
    }

    fn limits_for(&self, principal: &Principal) -> Option<Arc<Limits>> {
        Some(self.current_limits_for(principal))
    }

    async fn serve(self: Arc<Self>, transport: Box<dyn Transport>, peer: Peer) -> io::Result<()> {
        Self::serve(self, transport, TokioRuntime::current(), peer).await
    }

    async fn drain(&self) {
        Self::drain(self).await;
    }

    fn cancel_turns(&self, principal: Option<&Principal>) {
        Self::cancel_turns(self, principal);
    }
}
