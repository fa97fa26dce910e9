//! Serving `GET /acp`.

mod admission;
mod handshake;
mod lent;
mod listen;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::{fmt, io};

use acp_core::agent::{AgentServer, Peer, Principal};
use acp_core::transport::Transport;
use acp_core::{Budget, Limits, Runtime, TokioRuntime, async_trait};
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::{FutureExt, SinkExt};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

pub use self::admission::{Admission, Applicant, Refusal};
use self::lent::Lent;
pub use self::listen::{Listen, Listener};
use crate::deadline::Deadline;
use crate::socket::Socket;

/// The name of the limit on messages that are still arriving.
const ARRIVING: &str = "server_arriving_bytes";

const FULL: Refusal = Refusal {
    status: StatusCode::SERVICE_UNAVAILABLE,
    reason: "the limit `connections` was reached",
};
const UNAVAILABLE: Refusal = Refusal {
    status: StatusCode::SERVICE_UNAVAILABLE,
    reason: "the server cannot admit anyone now",
};

/// What a [`Server`] gives each admitted connection to: an [`AgentServer`], or a gateway.
#[async_trait]
pub trait Service: Send + Sync + 'static {
    /// The limits for frames and their memory, connections, handshakes and keep-alive.
    fn limits(&self) -> &Limits;

    /// Serves one connection. When the server shuts down, the transport's input ends.
    ///
    /// If this fails or panics before it has closed the transport, the connection is closed with code
    /// 1011. The error itself is not sent.
    async fn serve(self: Arc<Self>, transport: Box<dyn Transport>, peer: Peer) -> io::Result<()>;
}

#[async_trait]
impl Service for AgentServer {
    fn limits(&self) -> &Limits {
        self.current_limits()
    }

    async fn serve(self: Arc<Self>, transport: Box<dyn Transport>, peer: Peer) -> io::Result<()> {
        Self::serve(self, transport, TokioRuntime::current(), peer).await
    }
}

/// Admits WebSocket connections to one agent. Clones are the same server.
///
/// A disconnect cancels the connection's turns and frees its sessions. Stored ones can be loaded
/// again.
#[derive(Clone)]
pub struct Server {
    service: Arc<dyn Service>,
    admission: Arc<Admission>,
    places: Arc<Semaphore>,
    arriving: Budget,
    stop: CancellationToken,
    connections: TaskTracker,
}

impl Server {
    /// Serves `service` to those whom `admission` admits.
    pub fn new(service: impl Service, admission: Admission) -> Self {
        Self::shared(Arc::new(service), admission)
    }

    /// As [`new`](Self::new), for a service that is also used elsewhere.
    pub fn shared(service: Arc<dyn Service>, admission: Admission) -> Self {
        let places =
            Arc::new(Semaphore::new(service.limits().connections.min(Semaphore::MAX_PERMITS)));
        Self {
            arriving: Budget::new(ARRIVING, service.limits().server_arriving_bytes),
            service,
            admission: Arc::new(admission),
            places,
            stop: CancellationToken::new(),
            connections: TaskTracker::new(),
        }
    }

    /// `GET /acp`, to merge into an axum app.
    ///
    /// The app's own listener then decides TLS, `TCP_NODELAY` and how long a request's head may take.
    pub fn router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        let server = self.clone();
        Router::new().route(
            "/acp",
            get(async move |request: Request| server.upgrade(request.into_parts().0).await),
        )
    }

    /// How many connections are open.
    pub fn connections(&self) -> usize {
        self.connections.len()
    }

    /// Refuses new connections, and returns when the open ones have settled their turns and closed.
    pub async fn shut_down(&self) {
        self.stop.cancel();
        self.connections.close();
        self.connections.wait().await;
    }

    /// WS-1
    async fn upgrade(self, request: Parts) -> Result<Response, Refusal> {
        let deadline = Deadline::after(self.service.limits().handshake);
        let admitted = deadline.run(self.admission.admit(&request)).await;
        let principal = admitted
            .unwrap_or(Err(UNAVAILABLE))
            .inspect_err(|refusal| tracing::debug!(refusal.reason, "refused"))?;

        let (switch, upgrade) = handshake::accept(request)?;
        if self.stop.is_cancelled() {
            return Err(UNAVAILABLE);
        }
        let place = self.places.clone().try_acquire_owned().map_err(|_| FULL)?;

        let id = format!("{:032x}", TokioRuntime::current().random());
        let connection = self
            .clone()
            .connection(upgrade, principal)
            .instrument(tracing::info_span!("websocket", id));
        self.connections.spawn(async move {
            if let Err(error) = connection.await {
                tracing::debug!(%error, "the connection failed");
            }
            drop(place);
        });
        Ok(([("acp-connection-id", id)], switch).into_response())
    }

    async fn connection(self, upgrade: OnUpgrade, principal: Principal) -> io::Result<()> {
        let limits = self.service.limits();
        let upgraded = Deadline::after(limits.handshake).run(upgrade).await?;
        let stream = TokioIo::new(upgraded.map_err(io::Error::other)?);
        let account = self.arriving.account(&principal, ARRIVING, limits.server_arriving_bytes);
        // A child token, so that connections do not contend for one lock.
        let stop = Box::pin(self.stop.child_token().cancelled_owned());
        let (transport, mut returned) = Lent::new(Socket::server(stream, limits, account, stop));
        let serving = self.service.clone().serve(Box::new(transport), Peer::remote(principal));
        let served = AssertUnwindSafe(serving).catch_unwind().await;
        let served = served.unwrap_or_else(|_| Err(io::Error::other("the service panicked")));
        if let Ok(mut socket) = returned.try_recv() {
            if served.is_err() {
                socket.report_failure();
            }
            timeout(limits.settle, socket.close()).await.ok();
        }
        served
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("admission", &self.admission).finish_non_exhaustive()
    }
}
