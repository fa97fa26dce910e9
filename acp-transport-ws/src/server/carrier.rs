//! An accepted socket, and what its requests' handlers may have to say about it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;

use super::sync::lock;

/// A slow reader takes 4 kB a second.
const TIME_PER_BYTE: Duration = Duration::from_micros(250);
/// About what Linux allows by itself.
const LONGEST_READING: Duration = Duration::from_secs(15 * 60);
const STEP: Duration = Duration::from_secs(5);

/// The socket that has carried a request. A [`Listener`](super::Listener) puts this in the request's
/// extensions, and an app's own listener does not.
#[derive(Clone, Debug)]
pub struct Carrier(Arc<State>);

#[derive(Debug, Default)]
struct State {
    /// Its place among the sockets that have not been admitted.
    place: Mutex<Option<OwnedSemaphorePermit>>,
    longest_silence: OnceLock<Duration>,
    has_timed_out: AtomicBool,
}

impl Carrier {
    pub(super) fn new(place: OwnedSemaphorePermit) -> Self {
        Self(Arc::new(State { place: Some(place).into(), ..State::default() }))
    }

    /// Returns whether it was still there.
    pub(super) fn leave_queue(&self) -> bool {
        lock(&self.0.place).take().is_some()
    }

    /// Has the socket fail once what is written to it has not been taken for `time`, or for longer after a burst.
    #[cfg(feature = "extend")]
    pub fn fail_when_silent(&self, time: Duration) {
        self.0.longest_silence.get_or_init(|| time);
    }

    /// Whether it has failed for that reason.
    #[cfg(feature = "extend")]
    pub fn has_timed_out(&self) -> bool {
        self.0.has_timed_out.load(Ordering::Relaxed)
    }
}

/// TCP, with or without TLS.
pub(super) trait OnTcp: AsyncRead + AsyncWrite + Send + Unpin + 'static {
    fn tcp(&self) -> &TcpStream;
}

impl OnTcp for TcpStream {
    fn tcp(&self) -> &TcpStream {
        self
    }
}

#[cfg(feature = "tls-no-provider")]
impl OnTcp for Box<tokio_rustls::server::TlsStream<TcpStream>> {
    fn tcp(&self) -> &TcpStream {
        self.get_ref().0
    }
}

/// The socket itself, which is inside the HTTP server by the time that a request is handled.
pub(super) struct Accepted<S> {
    stream: S,
    carrier: Carrier,
    /// When a slow reader will have taken what was written, and the time-out that the socket has now.
    watch: Option<(Instant, Duration)>,
    /// Known from its first bytes.
    is_http2: Option<bool>,
}

impl<S: OnTcp> Accepted<S> {
    pub(super) fn new(stream: S, carrier: Carrier) -> Self {
        Self { stream, carrier, watch: None, is_http2: None }
    }

    /// TCP counts a peer that reads slowly as silent too. So the time-out is longer by what such a peer needs
    /// for the last burst.
    fn poll_writing(
        &mut self,
        write: impl FnOnce(Pin<&mut S>) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        let written = ready!(self.poll(write))?;
        if let Some(&least) = self.carrier.0.longest_silence.get() {
            let now = Instant::now();
            let (taken_at, present) = self.watch.get_or_insert((now, Duration::ZERO));
            let reading = taken_at.saturating_duration_since(now)
                + TIME_PER_BYTE.saturating_mul(written as u32);
            *taken_at = now + reading.min(LONGEST_READING);
            // In whole steps, so that it seldom has to be set.
            let wanted =
                least.saturating_add(STEP * ((*taken_at - now).as_secs() / STEP.as_secs()) as u32);
            if std::mem::replace(present, wanted) != wanted {
                crate::tcp::fail_when_silent(self.stream.tcp(), wanted);
            }
        }
        Poll::Ready(Ok(written))
    }

    fn poll<T>(
        &mut self,
        poll: impl FnOnce(Pin<&mut S>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let outcome = poll(Pin::new(&mut self.stream));
        if matches!(&outcome, Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::TimedOut) {
            self.carrier.0.has_timed_out.store(true, Ordering::Relaxed);
        }
        outcome
    }
}

impl<S: OnTcp> AsyncRead for Accepted<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll(|stream| stream.poll_read(cx, buffer)))?;
        self.is_http2.get_or_insert_with(|| buffer.filled().starts_with(b"PRI "));
        Poll::Ready(Ok(()))
    }
}

impl<S: OnTcp> AsyncWrite for Accepted<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_writing(|stream| stream.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.poll_writing(|stream| stream.poll_write_vectored(cx, slices))
    }

    /// On a socket that says so, the HTTP/2 library makes a system call for each event of 256 bytes. On any
    /// other it gathers those of up to a kilobyte.
    fn is_write_vectored(&self) -> bool {
        self.is_http2 != Some(true)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
