//! A server as its transports see it: one admission, one table of connections and one set of budgets.

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use acp_core::agent::{Peer, Principal};
use acp_core::transport::Transport;
use acp_core::{Account, BoxFuture, Limits, Runtime, TokioRuntime};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;

use super::connections::{Connection, Place};
use super::refusal::{self, Refusal};
use super::{ARRIVING, RESUMABLE_BYTES, Server, telemetry};
use crate::Key;
use crate::deadline::Deadline;

/// A transport that is served at `/acp` beside WebSocket.
pub trait HttpTransport: Send + Sync + 'static {
    /// Answers a request that asks for no WebSocket. It has not been [admitted](Host::admit) yet.
    fn respond(self: Arc<Self>, host: Host, request: Request) -> BoxFuture<'static, Response>;

    /// Whether some client is reading output that has not all been written yet. A drain waits for that.
    fn is_delivering(&self) -> bool;
}

/// The inside of a [`Server`]. Clones are the same.
#[derive(Clone, Debug)]
pub struct Host(pub(super) Arc<Server>);

impl Host {
    /// The server's limits.
    #[cfg(feature = "extend")]
    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    /// The limits for one principal's connections.
    pub fn limits_for(&self, principal: &Principal) -> Arc<Limits> {
        self.0.service.limits_for(principal).unwrap_or_else(|| self.0.limits.clone())
    }

    /// Judges a request, within [`Limits::handshake`]. The socket of one that is admitted may stay open.
    #[cfg(feature = "extend")]
    pub async fn admit(&self, request: &Parts) -> Result<Principal, Refusal> {
        let principal = self.judge(request, Deadline::after(self.0.limits.handshake)).await?;
        request.extensions.get().map(super::Carrier::leave_queue);
        Ok(principal)
    }

    pub(super) async fn judge(&self, request: &Parts, by: Deadline) -> Result<Principal, Refusal> {
        by.run(self.0.admission.admit(request)).await.unwrap_or(Err(refusal::UNAVAILABLE))
    }

    /// Whether web pages from `origin` are admitted.
    #[cfg(feature = "extend")]
    pub fn allows_origin(&self, origin: &axum::http::HeaderValue) -> bool {
        self.0.admission.is_listed(origin)
    }

    /// Counts and logs a refusal, and makes its response.
    pub fn refuse(&self, refusal: Refusal) -> Response {
        telemetry::refused(&refusal);
        refusal.into_response()
    }

    /// Finds a place for a new connection, within [`Limits::handshake`].
    #[cfg(feature = "extend")]
    pub async fn enter(&self, principal: Principal) -> Result<Place, Refusal> {
        self.enter_by(principal, None, Deadline::after(self.0.limits.handshake)).await
    }

    pub(super) async fn enter_by(
        &self,
        principal: Principal,
        secret: Option<Key>,
        by: Deadline,
    ) -> Result<Place, Refusal> {
        let (most, most_own) = (self.0.limits.connections, self.limits_for(&principal).connections);
        let connection = Connection::new(TokioRuntime::current().random(), principal, secret);
        let entering = self.0.connections.clone().enter(connection, most, most_own);
        by.run(entering).await.unwrap_or(Err(refusal::FULL))
    }

    /// What a principal's messages count against while they arrive.
    pub fn arriving_account(&self, principal: &Principal) -> Account {
        self.0.arriving.account(principal, ARRIVING, self.0.limits.server_arriving_bytes)
    }

    /// What the frames that one connection keeps for its client count against, up to `most` bytes.
    pub fn resumable_account(&self, principal: &Principal, most: usize) -> Account {
        self.0.resumable.account(principal, RESUMABLE_BYTES, most)
    }

    /// Has the service serve a connection. A panic is an error.
    pub async fn serve(&self, transport: Box<dyn Transport>, peer: Peer) -> io::Result<()> {
        let serving = self.0.service.clone().serve(transport, peer);
        let served = AssertUnwindSafe(serving).catch_unwind().await;
        served.unwrap_or_else(|_| Err(io::Error::other("the service panicked")))
    }
}
