//! An established WebSocket as a transport: framing and keep-alive, the same on both sides.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use acp_core::transport::Inbound;
use acp_core::{BoxFuture, Limits};
use bytes::Bytes;
use futures_util::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error as WsError, Message};

use crate::watched::Watched;

/// A larger message goes out in fragments, so the write buffer never grows to its size.
const FRAGMENT_BYTES: usize = 64 << 10;
/// How long to read on after closing. Unread input would reset the connection, and the peer might
/// then never see why it was closed.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) fn config(limits: &Limits, read_bytes: usize) -> WebSocketConfig {
    WebSocketConfig::default()
        .max_message_size(Some(limits.frame_bytes))
        .max_frame_size(Some(limits.frame_bytes))
        .read_buffer_size(read_bytes)
        .write_buffer_size(FRAGMENT_BYTES)
        // Bounds the pongs for a peer that pings and does not read.
        .max_write_buffer_size(8 * FRAGMENT_BYTES)
}

pub(crate) struct Socket<S> {
    inner: WebSocketStream<Watched<S>>,
    /// What remains of a message that goes out in fragments.
    unsent: Bytes,
    ping: Duration,
    lease: Duration,
    next_ping: Instant,
    timer: Pin<Box<Sleep>>,
    /// False while our own side takes no input.
    is_listening: bool,
    is_dead: bool,
    /// Ends the input early, for a server that shuts down.
    stop: Option<BoxFuture<'static, ()>>,
    /// `stop` has fired, and the stream has not said so yet.
    must_stop: bool,
    closing: Closing,
}

enum Closing {
    Open(CloseCode),
    Flushing,
    Lingering,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Socket<S> {
    pub(crate) fn new(
        inner: WebSocketStream<Watched<S>>,
        limits: &Limits,
        stop: Option<BoxFuture<'static, ()>>,
    ) -> Self {
        Self {
            inner,
            unsent: Bytes::new(),
            ping: limits.ping,
            lease: limits.lease,
            next_ping: Instant::now() + limits.ping,
            timer: Box::pin(sleep(limits.ping.min(limits.lease))),
            is_listening: true,
            is_dead: false,
            stop,
            must_stop: false,
            closing: Closing::Open(CloseCode::Normal),
        }
    }

    /// Makes the close say that our side failed, unless it already has a cause to give.
    #[cfg(feature = "server")]
    pub(crate) fn report_failure(&mut self) {
        if let Closing::Open(code @ CloseCode::Normal) = &mut self.closing {
            *code = CloseCode::Error;
        }
    }

    /// Pings, and ends the connection when its lease has run out.
    ///
    /// Silence counts only once we have looked for input, or if the peer does not read either. While
    /// we pause for a consumer of our own, the lease waits.
    fn keep_alive(&mut self, cx: &mut Context<'_>, has_looked: bool) -> io::Result<()> {
        while !self.is_dead && self.timer.poll_unpin(cx).is_ready() {
            let (now, stream) = (Instant::now(), self.inner.get_mut());
            if !self.is_listening && !stream.is_blocked {
                stream.last_sign_of_life = now;
            }
            let expiry = stream.last_sign_of_life + self.lease;
            if now >= expiry && self.is_listening && !has_looked {
                // The stream is polled next, and decides. If it is not, we have paused.
                self.is_listening = false;
                cx.waker().wake_by_ref();
                return Ok(());
            }
            // A consumer that has paused would never hear of the shutdown.
            self.is_dead = now >= expiry || (self.must_stop && !self.is_listening);
            if now >= self.next_ping {
                self.next_ping = now + self.ping;
                // A failure here shows in the next read or write.
                if self.inner.poll_ready_unpin(cx).is_ready()
                    && self.inner.start_send_unpin(Message::Ping(Bytes::new())).is_ok()
                {
                    let _ = self.inner.poll_flush_unpin(cx);
                }
            }
            self.timer.as_mut().reset(self.next_ping.min(expiry));
        }
        self.poll_stop(cx);
        if self.is_dead {
            return Err(io::Error::new(
                io::ErrorKind::TimedOut,
                format!("the peer gave no sign of life for {:?}", self.lease),
            ));
        }
        Ok(())
    }

    fn poll_stop(&mut self, cx: &mut Context<'_>) {
        if self.stop.take_if(|stop| stop.poll_unpin(cx).is_ready()).is_some() {
            self.must_stop = true;
            cx.waker().wake_by_ref();
        }
    }

    fn send_fragment(&mut self, kind: Data) -> io::Result<()> {
        let fragment = self.unsent.split_to(self.unsent.len().min(FRAGMENT_BYTES));
        let frame = Frame::message(fragment, OpCode::Data(kind), self.unsent.is_empty());
        self.inner.start_send_unpin(Message::Frame(frame)).map_err(io_error)
    }

    /// Ready when the last message has been handed over whole, and there is room for the next.
    fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        loop {
            ready!(self.inner.poll_ready_unpin(cx)).map_err(io_error)?;
            if self.unsent.is_empty() {
                return Poll::Ready(Ok(()));
            }
            self.send_fragment(Data::Continue)?;
        }
    }

    fn poll_message(&mut self, cx: &mut Context<'_>) -> Poll<Option<io::Result<Inbound>>> {
        loop {
            return Poll::Ready(match ready!(self.inner.poll_next_unpin(cx)) {
                Some(Ok(Message::Text(text))) => Some(Ok(Inbound::Frame(text.into()))),
                Some(Ok(Message::Close(frame))) => frame.and_then(complaint).map(Err),
                None => None,
                // WS-3
                Some(Ok(_)) => continue,
                Some(Err(error)) => {
                    self.closing = Closing::Open(match error {
                        WsError::Capacity(_) => CloseCode::Size,
                        WsError::Utf8(_) => CloseCode::Invalid,
                        _ => CloseCode::Protocol,
                    });
                    Some(Err(io_error(error)))
                }
            });
        }
    }

    /// Discards input until the peer has closed its side too.
    fn poll_linger(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut bytes = [0; 4096];
        while self.timer.poll_unpin(cx).is_pending() {
            let mut buffer = ReadBuf::new(&mut bytes);
            ready!(Pin::new(self.inner.get_mut()).poll_read(cx, &mut buffer))?;
            if buffer.filled().is_empty() {
                break;
            }
        }
        Poll::Ready(Ok(()))
    }
}

fn close_frame(code: CloseCode) -> CloseFrame {
    let reason = match code {
        CloseCode::Away => "the server is shutting down",
        CloseCode::Error => "the agent failed",
        CloseCode::Invalid => "a message is not UTF-8",
        CloseCode::Size => "a message passed the limit `frame_bytes`",
        _ => "",
    };
    CloseFrame { code, reason: reason.into() }
}

/// What the peer's close frame says, unless it is a plain goodbye.
fn complaint(CloseFrame { code, reason }: CloseFrame) -> Option<io::Error> {
    let reason = match reason.as_str() {
        "" if code == CloseCode::Normal => return None,
        "" => String::new(),
        reason => format!(": {reason:?}"),
    };
    Some(io::Error::other(format!("the peer closed the connection with code {code}{reason}")))
}

fn io_error(error: WsError) -> io::Error {
    match error {
        WsError::Io(error) => error,
        WsError::Utf8(_) => io::Error::other("a message is not UTF-8"),
        other => io::Error::other(other.to_string()),
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for Socket<S> {
    type Item = io::Result<Inbound>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if std::mem::take(&mut self.must_stop) {
            (self.closing, self.is_listening) = (Closing::Open(CloseCode::Away), false);
            return Poll::Ready(None);
        }
        let message = self.poll_message(cx);
        self.is_listening = message.is_pending();
        if self.is_listening {
            self.keep_alive(cx, true)?;
        }
        message
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Sink<String> for Socket<S> {
    type Error = io::Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let room = self.poll_room(cx);
        if room.is_pending() {
            self.keep_alive(cx, false)?;
        }
        room
    }

    fn start_send(mut self: Pin<&mut Self>, frame: String) -> io::Result<()> {
        self.unsent = frame.into();
        self.send_fragment(Data::Text)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = match self.poll_room(cx)? {
            Poll::Ready(()) => self.inner.poll_flush_unpin(cx).map_err(io_error),
            Poll::Pending => Poll::Pending,
        };
        self.keep_alive(cx, false)?;
        flushed
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.is_dead {
            match self.closing {
                Closing::Open(code) => {
                    ready!(self.poll_room(cx))?;
                    // It fails if the peer has closed first, and then the reply is already queued.
                    self.inner.start_send_unpin(Message::Close(Some(close_frame(code)))).ok();
                    self.closing = Closing::Flushing;
                }
                Closing::Flushing => {
                    ready!(self.inner.poll_flush_unpin(cx)).map_err(io_error)?;
                    ready!(Pin::new(self.inner.get_mut()).poll_shutdown(cx))?;
                    self.timer.as_mut().reset(Instant::now() + LINGER);
                    self.closing = Closing::Lingering;
                }
                Closing::Lingering => return self.poll_linger(cx),
            }
        }
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests;
