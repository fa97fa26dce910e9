//! From a request to a connection that is being served, or back into one.

use std::io;
use std::sync::Arc;

use acp_core::agent::{Peer, Principal};
use acp_core::resumable::Resumable;
use acp_core::transport::Transport;
use acp_core::{Limits, TokioRuntime};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use futures_util::SinkExt;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::connections::{Connection, Place, ServerSocket};
use super::host::Host;
use super::lent::Lent;
use super::refusal::{self, Refusal};
use super::{handshake, telemetry};
use crate::Key;
use crate::deadline::Deadline;
use crate::headers::{CONNECTION_ID, RESUMABLE, RESUME};
use crate::socket::Socket;

impl Host {
    /// WS-1
    pub(super) async fn upgrade(self, request: Parts) -> Result<Response, Refusal> {
        let deadline = Deadline::after(self.0.limits.handshake);
        let principal = self.judge(&request, deadline).await?;
        let is_offered = request.headers.contains_key(RESUMABLE);
        let token = request.headers.get(RESUME).cloned();
        let (switch, upgrade) = handshake::accept(request)?;

        let limits = self.limits_for(&principal);
        let connection = match token {
            Some(token) => self.resume(token.as_bytes(), &principal, upgrade, limits)?,
            None => {
                let secret = (is_offered && !limits.away.is_zero()).then(Key::generate);
                let secret = secret.transpose().map_err(|_| refusal::UNAVAILABLE)?;
                let place = self.enter_by(principal, secret, deadline).await?;
                self.start(place, upgrade, limits)
            }
        };
        let id = [(CONNECTION_ID, format!("{:032x}", connection.id))];
        Ok((id, connection.token().map(|token| [(RESUME, token)]), switch).into_response())
    }

    fn start(self, place: Place, upgrade: OnUpgrade, limits: Arc<Limits>) -> Arc<Connection> {
        let connection = place.connection.clone();
        let span = tracing::info_span!("websocket", id = %format_args!("{:032x}", connection.id));
        let (served, is_resumable) = (connection.clone(), connection.resumption.is_some());
        place.hold_while(span, is_resumable, async move {
            self.serve_socket(&served, upgrade, &limits).await
        });
        connection
    }

    fn resume(
        self,
        token: &[u8],
        principal: &Principal,
        upgrade: OnUpgrade,
        limits: Arc<Limits>,
    ) -> Result<Arc<Connection>, Refusal> {
        let connection = self.0.connections.find(token, principal).ok_or(refusal::GONE)?;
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
        let account = self.arriving_account(&connection.principal);
        let stop = Box::pin(connection.stop.clone().cancelled_owned());
        Ok(Socket::server(stream, limits, account, stop))
    }

    async fn serve_socket(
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
        let account = self.resumable_account(principal, self.0.limits.server_resumable_bytes);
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
        let served = self.serve(Box::new(transport), Peer::remote(principal.clone())).await;
        if let Ok(mut transport) = returned.try_recv() {
            if let Some(socket) = socket_of(&mut transport).filter(|_| served.is_err()) {
                socket.report_failure();
            }
            timeout(self.0.limits.settle, transport.close()).await.ok();
        }
        served
    }
}
