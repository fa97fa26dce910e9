//! Speaking HTTP on the sockets that a listener accepts.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::ConnectInfo;
use futures_util::FutureExt;
use futures_util::future::{Either, select};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;

use super::carrier::{Accepted, Carrier, OnTcp};
use super::host::Host;
use crate::deadline::Deadline;

/// The most that a request's head may have, and that a response is buffered.
const BUFFER_BYTES: usize = 64 << 10;
/// How long an admitted socket waits for its next request. Clients keep theirs for up to 90 seconds, and
/// a request that meets a closing socket is lost.
const IDLE: Duration = Duration::from_secs(120);

pub(super) struct Sockets {
    host: Host,
    http: auto::Builder<TokioExecutor>,
    #[cfg(feature = "tls-no-provider")]
    tls: Option<tokio_rustls::TlsAcceptor>,
    /// Has each socket finish the responses that it has begun, and close.
    pub(super) closing: CancellationToken,
}

impl Sockets {
    pub(super) fn new(host: Host) -> Self {
        let mut http = auto::Builder::new(TokioExecutor::new());
        http.http1().max_buf_size(BUFFER_BYTES).timer(TokioTimer::new()).header_read_timeout(IDLE);
        #[cfg(feature = "extend")]
        {
            // A connection may have a stream for each session and each subagent, and requests beside them.
            let streams = host.0.limits.sessions.saturating_mul(2).saturating_add(256);
            http.http2()
                .timer(TokioTimer::new())
                .keep_alive_interval(IDLE)
                .max_concurrent_streams(u32::try_from(streams).ok())
                .max_header_list_size(BUFFER_BYTES as u32)
                .max_send_buf_size(BUFFER_BYTES);
        }
        Self {
            host,
            http,
            #[cfg(feature = "tls-no-provider")]
            tls: None,
            closing: CancellationToken::new(),
        }
    }

    /// HTTP/2 is offered only if a transport can use it.
    #[cfg(feature = "tls-no-provider")]
    pub(super) fn with_tls(self, mut config: Arc<rustls::ServerConfig>) -> Self {
        let protocols = &mut Arc::make_mut(&mut config).alpn_protocols;
        crate::alpn::choose(protocols, self.host.0.other_transport.is_some());
        Self { tls: Some(config.into()), ..self }
    }

    /// Returns once the socket is upgraded or closed. Unless one of its requests is admitted in time, it
    /// is closed then, and until that it keeps its `place`.
    pub(super) async fn serve(
        self: Arc<Self>,
        stream: TcpStream,
        peer: SocketAddr,
        place: OwnedSemaphorePermit,
    ) {
        let (carrier, deadline) =
            (Carrier::new(place), Deadline::after(self.host.0.limits.handshake));
        let mut serving = Box::pin(self.open(stream, peer, carrier.clone()));
        let is_over = deadline.run(&mut serving).await.is_ok();
        if !carrier.leave_queue() && !is_over {
            serving.await.ok();
        }
    }

    async fn open(&self, stream: TcpStream, peer: SocketAddr, carrier: Carrier) -> io::Result<()> {
        crate::tcp::configure(&stream)?;
        #[cfg(feature = "tls-no-provider")]
        if let Some(tls) = &self.tls {
            // Boxed, so that a plain socket's task does not pay for TLS's buffers.
            return self.speak(Box::new(Box::pin(tls.accept(stream)).await?), peer, carrier).await;
        }
        self.speak(stream, peer, carrier).await
    }

    async fn speak(
        &self,
        stream: impl OnTcp,
        peer: SocketAddr,
        carrier: Carrier,
    ) -> io::Result<()> {
        let (host, stream) = (self.host.clone(), Accepted::new(stream, carrier.clone()));
        let respond = service_fn(move |mut request: hyper::Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            request.extensions_mut().insert(carrier.clone());
            host.respond_to_any(request.map(Body::new)).map(Ok::<_, Infallible>)
        });
        let mut http =
            pin!(self.http.serve_connection_with_upgrades(TokioIo::new(stream), respond));
        let ended = match select(http.as_mut(), pin!(self.closing.cancelled())).await {
            Either::Left((ended, _)) => ended,
            Either::Right(((), mut http)) => {
                http.as_mut().graceful_shutdown();
                http.await
            }
        };
        ended.map_err(io::Error::other)
    }
}
