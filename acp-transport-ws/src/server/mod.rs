//! Serving `/acp`.

mod admission;
mod carrier;
mod connections;
mod dispatch;
mod handshake;
mod host;
mod lent;
mod listen;
mod refusal;
mod service;
mod sockets;
mod sync;
mod telemetry;
mod upgrade;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use acp_core::agent::Principal;
use acp_core::{Budget, Limits};
use axum::Router;
use axum::extract::Request;
use axum::routing::{any, get};
use tokio::time::{sleep, timeout};

pub use self::admission::{Admission, Applicant};
use self::connections::Connections;
pub use self::listen::{Listen, Listener};
pub use self::refusal::Refusal;
pub use self::service::Service;
#[cfg(feature = "extend")]
pub use self::{
    carrier::Carrier,
    connections::{Place, Standing},
    host::{Host, HttpTransport},
    refusal::GONE,
};

/// The names of the limits on messages that are still arriving, and on those kept for a resumption.
const ARRIVING: &str = "server_arriving_bytes";
const RESUMABLE_BYTES: &str = "server_resumable_bytes";

/// Admits connections to one agent: on WebSocket, and on Streamable HTTP if `acp-transport-http` has added
/// that. Clones are the same server.
///
/// A client of this crate's can resume its connection after the link has been down. When a connection
/// ends, its turns are cancelled unless they are [kept](Limits::keep_turns), and its sessions are freed.
/// Stored ones can be loaded again.
#[derive(Clone)]
pub struct Server {
    service: Arc<dyn Service>,
    limits: Arc<Limits>,
    admission: Arc<Admission>,
    arriving: Budget,
    resumable: Budget,
    connections: Arc<Connections>,
    other_transport: Option<Arc<dyn host::HttpTransport>>,
}

impl Server {
    /// Serves `service` to those whom `admission` admits.
    pub fn new(service: impl Service, admission: Admission) -> Self {
        Self::shared(Arc::new(service), admission)
    }

    /// As [`new`](Self::new), for a service that is also used elsewhere.
    pub fn shared(service: Arc<dyn Service>, admission: Admission) -> Self {
        let limits = Arc::new(service.limits().clone());
        Self {
            arriving: Budget::new(ARRIVING, limits.server_arriving_bytes),
            resumable: Budget::new(RESUMABLE_BYTES, limits.server_resumable_bytes),
            limits,
            service,
            admission: Arc::new(admission),
            connections: Arc::default(),
            other_transport: None,
        }
    }

    /// Also serves `transport` at `/acp`, with the same admission, limits and sessions. A
    /// [listener](Self::listen) then speaks HTTP/2 as well. Call it before any clone is made.
    #[cfg(feature = "extend")]
    #[must_use]
    pub fn with_transport(self, transport: impl HttpTransport) -> Self {
        Self { other_transport: Some(Arc::new(transport)), ..self }
    }

    /// `/acp`, to merge into an axum app.
    ///
    /// The app's own listener then decides TLS, `TCP_NODELAY` and how long a request's head may take. Call
    /// [`shut_down`](Self::shut_down) before the app's graceful shutdown, which waits for streams of events.
    pub fn router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        let host = host::Host(Arc::new(self.clone()));
        let respond = move |request: Request| host.respond(request);
        let route = if self.other_transport.is_some() { any(respond) } else { get(respond) };
        Router::new().route("/acp", route)
    }

    /// How many connections there are, with those that are away.
    pub fn connections(&self) -> usize {
        self.connections.len()
    }

    /// Whether new connections are taken. An app's own health check should fail when they are not.
    pub fn is_accepting(&self) -> bool {
        !self.connections.is_closed()
    }

    /// Cancels a principal's turns, and returns when its connections have ended. None can be resumed.
    /// Have the [admission](Admission::authenticator) refuse it first, or it may connect again.
    pub async fn disconnect(&self, principal: &Principal) {
        self.end_connections(Some(principal)).await;
    }

    /// Refuses new connections and new turns, and returns when no turn is running, or after `time`.
    /// Connections can still be resumed, and one whose link has just gone down is waited for until its
    /// [lease](Limits::lease) ends, since it may lack an answer. A client that is reading a
    /// stream of events is waited for as long as it makes progress. [`shut_down`](Self::shut_down) comes next.
    pub async fn drain(&self, time: Duration) {
        self.connections.close();
        let drained = async {
            self.service.drain().await;
            let is_delivering =
                || self.other_transport.as_ref().is_some_and(|it| it.is_delivering());
            while self.connections.has_left_within(self.limits.lease) || is_delivering() {
                sleep(Duration::from_millis(50)).await;
            }
        };
        if timeout(time, drained).await.is_err() && !time.is_zero() {
            tracing::warn!(
                ?time,
                "turns or their clients are still waited for at the end of the drain"
            );
        }
    }

    /// Refuses new connections, cancels all turns, and returns when those have settled and the open
    /// connections have closed.
    pub async fn shut_down(&self) {
        self.drain(Duration::ZERO).await;
        self.end_connections(None).await;
        // For the turns that had no connection.
        self.drain(self.limits.peer_settle()).await;
    }

    async fn end_connections(&self, principal: Option<&Principal>) {
        // First, so that each client is told `cancelled`, and not that its turn goes on.
        self.service.cancel_turns(principal);
        let connections = self.connections.of(principal);
        connections.iter().for_each(|connection| connection.end());
        for connection in connections {
            connection.ended().await;
        }
        // A prompt may have come in between.
        self.service.cancel_turns(principal);
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("admission", &self.admission).finish_non_exhaustive()
    }
}
