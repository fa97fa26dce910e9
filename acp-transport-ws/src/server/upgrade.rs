//! From a request to a connection that is being served, or back into one.

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use acp_core::agent::{Peer, Principal};
use acp_core::resumable::Resumable;
use acp_core::transport::Transport;
use acp_core::{Limits, Runtime, TokioRuntime};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt, SinkExt};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tracing::Instrument;

use super::connections::{Connection, Place, ServerSocket};
use super::lent::Lent;
use super::refusal::{self, Refusal};
use super::{ARRIVING, RESUMABLE_BYTES, Server, handshake, telemetry};
use crate::Key;
use crate::deadline::Deadline;
use crate::headers::{RESUMABLE, RESUME};
use crate::socket::Socket;

impl Server {
    /// WS-1
    pub(super) async fn upgrade(self, request: Parts) -> Result<Response, Refusal> {
        let deadline = Deadline::after(self.limits.handshake);
        let admitted = deadline.run(self.admission.admit(&request)).await;
        let principal = admitted.unwrap_or(Err(refusal::UNAVAILABLE))?;
        let is_offered = request.headers.contains_key(RESUMABLE);
        let token = request.headers.get(RESUME).cloned();
        let (switch, upgrade) = handshake::accept(request)?;

        let limits = self.service.limits_for(&principal).unwrap_or_else(|| self.limits.clone());
        let connection = match token {
            Some(token) => self.resume(token.as_bytes(), &principal, upgrade, limits)?,
            None => {
                let entered = deadline.run(self.enter(principal, is_offered, &limits)).await;
                self.start(entered.unwrap_or(Err(refusal::FULL))?, upgrade, limits)
            }
        };
        let id = [("acp-connection-id", format!("{:032x}", connection.id))];
        Ok((id, connection.token().map(|token| [(RESUME, token)]), switch).into_response())
    }

    async fn enter(
        &self,
        principal: Principal,
        is_resumable: bool,
        own: &Limits,
    ) -> Result<Place, Refusal> {
        let secret = (is_resumable && !own.away.is_zero()).then(Key::generate);
        let secret = secret.transpose().map_err(|_| refusal::UNAVAILABLE)?;
        let connection = Connection::new(TokioRuntime::current().random(), principal, secret);
        self.connections.clone().enter(connection, self.limits.connections, own.connections).await
    }

    fn start(self, place: Place, upgrade: OnUpgrade, limits: Arc<Limits>) -> Arc<Connection> {
        let connection = place.connection.clone();
        let span = tracing::info_span!("websocket", id = %format_args!("{:032x}", connection.id));
        let serving = async move {
            let Connection { principal, resumption, .. } = &*place.connection;
            let resumable = resumption.is_some();
            tracing::info!(principal = ?principal.as_str(), resumable, "a client has connected");
            match self.serve(&place.connection, upgrade, &limits).await {
                Ok(()) => tracing::info!("the connection has ended"),
                Err(error) => tracing::info!(%error, "the connection has failed"),
            }
        };
        tokio::spawn(serving.instrument(span));
        connection
    }

    fn resume(
        self,
        token: &[u8],
        principal: &Principal,
        upgrade: OnUpgrade,
        limits: Arc<Limits>,
    ) -> Result<Arc<Connection>, Refusal> {
        let connection = self.connections.find(token, principal).ok_or(refusal::GONE)?;
        let resumed = connection.clone();
        tokio::spawn(async move {
            // If this fails, the client tries again.
            if let (Ok(socket), Some(resumption)) =
                (self.socket(&resumed, upgrade, &limits).await, &resumed.resumption)
            {
                telemetry::count_resumption();
                resumption.resumer.resume(socket);
            }
        });
        Ok(connection)
    }

    async fn socket(
        &self,
        connection: &Connection,
        upgrade: OnUpgrade,
        limits: &Limits,
    ) -> io::Result<ServerSocket> {
        let upgraded = Deadline::after(limits.handshake).run(upgrade).await?;
        let stream = TokioIo::new(upgraded.map_err(io::Error::other)?);
        let account = self.arriving.account(
            &connection.principal,
            ARRIVING,
            self.limits.server_arriving_bytes,
        );
        let stop = Box::pin(connection.stop.clone().cancelled_owned());
        Ok(Socket::server(stream, limits, account, stop))
    }

    async fn serve(
        &self,
        connection: &Connection,
        upgrade: OnUpgrade,
        limits: &Limits,
    ) -> io::Result<()> {
        let (socket, principal) =
            (self.socket(connection, upgrade, limits).await?, &connection.principal);
        let Some(resumer) = connection.resumption.as_ref().map(|it| it.resumer.clone()) else {
            return self.lend(Lent::new(socket), |socket| Some(socket), principal).await;
        };
        let account =
            self.resumable.account(principal, RESUMABLE_BYTES, self.limits.server_resumable_bytes);
        let resumable =
            Resumable::server(socket, resumer, limits, account, TokioRuntime::current());
        self.lend(Lent::new(resumable), Resumable::socket_mut, principal).await
    }

    /// Has the service serve the transport, and closes that if the service has not.
    async fn lend<T: Transport>(
        &self,
        (transport, mut returned): (Lent<T>, oneshot::Receiver<Box<T>>),
        socket_of: fn(&mut T) -> Option<&mut ServerSocket>,
        principal: &Principal,
    ) -> io::Result<()> {
        let peer = Peer::remote(principal.clone());
        let serving = self.service.clone().serve(Box::new(transport), peer);
        let served = AssertUnwindSafe(serving).catch_unwind().await;
        let served = served.unwrap_or_else(|_| Err(io::Error::other("the service panicked")));
        if let Ok(mut transport) = returned.try_recv() {
            if let Some(socket) = socket_of(&mut transport).filter(|_| served.is_err()) {
                socket.report_failure();
            }
            timeout(self.limits.settle, transport.close()).await.ok();
        }
        served
    }
}
