//! An accepted socket, and what its requests' handlers may have to say about it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};
#[cfg(feature = "extend")]
use std::{sync::OnceLock, time::Duration};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;

/// The socket that has carried a request. A [`Listener`](super::Listener) puts this in the request's
/// extensions, and an app's own listener does not.
#[derive(Clone, Debug)]
pub struct Carrier(Arc<State>);

#[derive(Debug, Default)]
struct State {
    /// Its place among the sockets that have not been admitted.
    place: Mutex<Option<OwnedSemaphorePermit>>,
    #[cfg(feature = "extend")]
    longest_silence: OnceLock<Duration>,
    has_timed_out: AtomicBool,
}

impl Carrier {
    pub(super) fn new(place: OwnedSemaphorePermit) -> Self {
        Self(Arc::new(State { place: Some(place).into(), ..State::default() }))
    }

    /// Returns whether it was still there.
    pub(super) fn leave_queue(&self) -> bool {
        self.0.place.lock().unwrap_or_else(PoisonError::into_inner).take().is_some()
    }

    /// Has the socket fail once what is written to it has not been taken for `time`.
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

/// The socket itself, which is inside the HTTP server by the time that a request is handled.
pub(super) struct Accepted {
    stream: TcpStream,
    carrier: Carrier,
    #[cfg(feature = "extend")]
    is_watched: bool,
}

impl Accepted {
    pub(super) fn new(stream: TcpStream, carrier: Carrier) -> Self {
        Self {
            stream,
            carrier,
            #[cfg(feature = "extend")]
            is_watched: false,
        }
    }

    fn poll<T>(
        &mut self,
        poll: impl FnOnce(Pin<&mut TcpStream>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        let state = &self.carrier.0;
        #[cfg(feature = "extend")]
        if let Some(time) = state.longest_silence.get().filter(|_| !self.is_watched) {
            crate::tcp::fail_when_silent(&self.stream, *time);
            self.is_watched = true;
        }
        let outcome = poll(Pin::new(&mut self.stream));
        if matches!(&outcome, Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::TimedOut) {
            state.has_timed_out.store(true, Ordering::Relaxed);
        }
        outcome
    }
}

impl AsyncRead for Accepted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.poll(|stream| stream.poll_read(cx, buffer))
    }
}

impl AsyncWrite for Accepted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll(|stream| stream.poll_write(cx, bytes))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.poll(|stream| stream.poll_write_vectored(cx, slices))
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
