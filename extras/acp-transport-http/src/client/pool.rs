//! The sockets that a connection's requests use.

use std::error::Error;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use acp_core::{BoxFuture, Limits};
use acp_transport_ws::extend::{Dialer, Duplex};
use bytes::Bytes;
use h2::Reason;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper::{Request, Response, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio_util::sync::CancellationToken;

/// HTTP/2 servers commonly take 100 requests at a time on one socket. Streams never end, so further
/// requests would wait for ever, and must use another pool.
pub(super) const MOST_REQUESTS: usize = 96;
const STREAM_WINDOW: u32 = 1 << 20;

pub(super) struct Pool {
    client: Client<Connector, Full<Bytes>>,
    /// Cancelled when the network seems to have changed, so that no request waits on these sockets.
    pub(super) abandoned: CancellationToken,
}

/// Why a request has no response.
pub(super) struct Failure {
    pub(super) cause: io::Error,
    /// Whether the server may have it all the same.
    pub(super) may_have_arrived: bool,
}

impl Pool {
    /// A socket that has been unused for `idle` is closed.
    pub(super) fn new(connector: Connector, idle: Duration, abandoned: CancellationToken) -> Self {
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(idle)
            .http1_title_case_headers(true)
            .http1_max_buf_size(128 << 10)
            .http2_initial_stream_window_size(STREAM_WINDOW)
            // So that streams which are not being read leave room for the others.
            .http2_initial_connection_window_size(STREAM_WINDOW * (MOST_REQUESTS as u32 + 1))
            .build(connector);
        Self { client, abandoned }
    }

    pub(super) async fn send(
        &self,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>, Failure> {
        let response = self.while_in_use(self.client.request(request)).await;
        let response = response.map_err(|cause| Failure { cause, may_have_arrived: true })?;
        response.map_err(|error| Failure {
            cause: root_cause(&error),
            may_have_arrived: !error.is_connect() && !was_turned_away(&error),
        })
    }

    pub(super) async fn while_in_use<T>(&self, step: impl Future<Output = T>) -> io::Result<T> {
        let done = self.abandoned.run_until_cancelled(step).await;
        done.ok_or_else(|| {
            io::Error::new(io::ErrorKind::ConnectionAborted, "the socket was given up")
        })
    }
}

/// An HTTP/2 server says which requests it has not looked at. nginx does so at every thousandth, when it has
/// had enough of a socket.
fn was_turned_away(error: &(dyn Error + 'static)) -> bool {
    causes(error).filter_map(|cause| cause.downcast_ref::<h2::Error>()).any(|cause| {
        let is_farewell = cause.is_go_away() && cause.reason() == Some(Reason::NO_ERROR);
        cause.is_remote() && (is_farewell || cause.reason() == Some(Reason::REFUSED_STREAM))
    })
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

/// hyper's own messages name only the step that has failed.
pub(super) fn root_cause(error: &(dyn Error + 'static)) -> io::Error {
    match causes(error).find_map(|cause| cause.downcast_ref::<io::Error>()) {
        Some(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
            io::Error::new(cause.kind(), "the socket was closed in the middle of a response")
        }
        Some(cause) => io::Error::new(cause.kind(), cause.to_string()),
        None => io::Error::other(causes(error).last().unwrap_or(error).to_string()),
    }
}

#[derive(Clone)]
pub(super) struct Connector {
    pub(super) dialer: Arc<Dialer>,
    pub(super) limits: Arc<Limits>,
}

impl tower_service::Service<Uri> for Connector {
    type Response = Socket;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Socket>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let Self { dialer, limits } = self.clone();
        Box::pin(async move {
            let dialed = dialer.dial(&limits).await?;
            let (is_http2, is_proxied) = (dialed.is_http2, dialed.is_proxied);
            Ok(Socket { stream: TokioIo::new(dialed.stream), is_http2, is_proxied })
        })
    }
}

pub(super) struct Socket {
    stream: TokioIo<Box<dyn Duplex>>,
    is_http2: bool,
    is_proxied: bool,
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.is_proxied);
        if self.is_http2 { connected.negotiated_h2() } else { connected }
    }
}

impl Read for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl Write for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
