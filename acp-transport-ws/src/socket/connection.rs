//! Moves bytes between a stream and the codec, keeps the connection alive, and closes it.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use acp_core::transport::Inbound;
use acp_core::{Account, BoxFuture, Limits};
use bytes::BytesMut;
use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, Sleep, sleep};
use tokio_util::io::poll_read_buf;
use tungstenite::Error as WsError;
use tungstenite::error::ProtocolError;
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::{CloseFrame, Role};

use super::decoder::{Decoder, Event};
use super::encoder::Encoder;
use super::lease::{Lease, Verdict};
use super::watched::Watched;

/// For a server whose last read was short, as that of a pong is. An idle connection keeps this much.
const QUIET_READ_BYTES: usize = 1 << 10;
/// For any other. Clients send little, so it can be small.
const SMALL_READ_BYTES: usize = 4 << 10;
/// For a client, and for a server while a large message arrives.
const LARGE_READ_BYTES: usize = 64 << 10;
/// How long to read on after closing. Unread input would reset the connection, and the peer might
/// then never see why it was closed.
const LINGER: Duration = Duration::from_secs(1);

/// A message, or how the input ended.
type Received = Option<io::Result<Inbound>>;

pub(super) struct Connection<S> {
    stream: Watched<S>,
    role: Role,
    input: BytesMut,
    /// The size that `input` was allocated for.
    read_bytes: usize,
    /// How many bytes the last read brought.
    last_read: usize,
    decoder: Decoder,
    /// What the keep-alive came upon while it looked for signs of life.
    read_ahead: Option<Received>,
    has_input_ended: bool,
    /// False while our own side takes no input.
    is_listening: bool,
    encoder: Encoder,
    /// Whether a control frame waits to be flushed, which no consumer knows to ask for.
    must_flush: bool,
    /// Whether a message has been sent since the last flush.
    has_unflushed_message: bool,
    lease: Lease,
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
    Lingering(Pin<Box<Sleep>>),
}

impl<S: AsyncRead + AsyncWrite + Unpin> Connection<S> {
    pub(super) fn new(
        stream: S,
        role: Role,
        limits: &Limits,
        account: Option<Account>,
        stop: Option<BoxFuture<'static, ()>>,
    ) -> Self {
        Self {
            stream: Watched::new(stream),
            role,
            input: BytesMut::new(),
            read_bytes: 0,
            last_read: 0,
            decoder: Decoder::new(role, limits.frame_bytes, account),
            read_ahead: None,
            has_input_ended: false,
            is_listening: true,
            encoder: Encoder::new(role),
            must_flush: false,
            has_unflushed_message: false,
            lease: Lease::new(limits),
            is_dead: false,
            stop,
            must_stop: false,
            closing: Closing::Open(CloseCode::Normal),
        }
    }

    /// Makes the close give `cause`, unless it already has one to give.
    pub(super) fn set_close_code(&mut self, cause: CloseCode) {
        if let Closing::Open(code @ CloseCode::Normal) = &mut self.closing {
            *code = cause;
        }
    }

    pub(super) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Received> {
        if std::mem::take(&mut self.must_stop) {
            self.set_close_code(CloseCode::Away);
            self.is_listening = false;
            return Poll::Ready(None);
        }
        let received = self.read_ahead.take().map_or_else(|| self.poll_receive(cx), Poll::Ready);
        self.is_listening = received.is_pending();
        if self.is_listening {
            self.keep_alive(cx)?;
        } else {
            self.decoder.mark_delivered();
            self.flush_control_frames(cx);
        }
        received
    }

    /// Whether a burst is under way and has room for more. The keep-alive can wait for its end.
    pub(super) fn is_filling(&self) -> bool {
        self.encoder.has_room() && !self.encoder.unwritten().is_empty() && !self.stream.is_blocked
    }

    /// Ready only when it holds no large message, so the sender can count one as its own until then.
    pub(super) fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.keep_alive(cx)?;
        self.poll_write_until(cx, Encoder::has_room)
    }

    pub(super) fn send(&mut self, text: String) -> io::Result<()> {
        self.has_unflushed_message = true;
        self.encoder.message(text)
    }

    pub(super) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let flushed = match self.poll_write_all(cx) {
            // A server that has left takes no pongs, but its last messages may still be unread. A
            // server does fail here, since it must stop a client's turns even while it reads nothing.
            Poll::Ready(Err(_)) if self.role == Role::Client && !self.has_unflushed_message => {
                Poll::Ready(())
            }
            flushed => flushed?,
        };
        self.has_unflushed_message &= flushed.is_pending();
        self.keep_alive(cx)?;
        flushed.map(Ok)
    }

    pub(super) fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.end_input();
        while !self.is_dead {
            match &mut self.closing {
                &mut Closing::Open(code) => {
                    ready!(self.poll_write_until(cx, Encoder::has_room))?;
                    self.encoder.close(Some(close_frame(code)))?;
                    self.closing = Closing::Flushing;
                }
                Closing::Flushing => {
                    ready!(self.poll_write_all(cx))?;
                    ready!(Pin::new(&mut self.stream).poll_shutdown(cx))?;
                    // A slow reader's pongs would reset the connection too, and cost it the last text.
                    let time =
                        if self.encoder.is_peer_behind() { self.lease.length } else { LINGER };
                    self.closing = Closing::Lingering(Box::pin(sleep(time)));
                }
                Closing::Lingering(timer) => {
                    self.input.clear();
                    if timer.poll_unpin(cx).is_ready() || ready!(self.poll_read(cx))? == 0 {
                        break;
                    }
                }
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Pings, and ends the connection when its lease has run out.
    fn keep_alive(&mut self, cx: &mut Context<'_>) -> io::Result<()> {
        if !self.is_dead && self.lease.poll_due(cx).is_ready() {
            self.look_for_life(cx);
            self.decoder.shrink();
            self.encoder.shrink();
            match self.lease.judge(self.stream.last_sign_of_life) {
                Verdict::Wait => {}
                Verdict::Ping => {
                    self.encoder.ping()?;
                    self.must_flush = true;
                }
                Verdict::Expired => self.is_dead = true,
            }
            // A consumer that has paused would never hear of the shutdown. One that seems to listen
            // has until the next time to prove it.
            self.is_dead |= self.must_stop && !std::mem::take(&mut self.is_listening);
            // The next poll starts the timer again, and takes what was read ahead.
            cx.waker().wake_by_ref();
        }
        if self.is_dead {
            self.end_input();
            let cause = format!("the peer gave no sign of life for {:?}", self.lease.length);
            return Err(io::Error::new(io::ErrorKind::TimedOut, cause));
        }
        if self.stop.take_if(|stop| stop.poll_unpin(cx).is_ready()).is_some() {
            self.must_stop = true;
            cx.waker().wake_by_ref();
        }
        self.flush_control_frames(cx);
        Ok(())
    }

    /// Reads up to the next message, so that pongs are heard even while our consumer pauses.
    fn look_for_life(&mut self, cx: &mut Context<'_>) {
        if self.read_ahead.is_none() {
            self.read_ahead = match self.poll_receive(cx) {
                Poll::Ready(received) => Some(received),
                Poll::Pending => {
                    let now = Instant::now().into_std();
                    self.decoder.evict_stalled(now, self.lease.length).map(|start| Some(Ok(start)))
                }
            };
        }
        // We cannot hear what is behind that message, so only a peer that takes nothing is to blame.
        if self.read_ahead.is_some() && !self.stream.is_blocked {
            self.stream.last_sign_of_life = Instant::now();
        }
    }

    fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<Received> {
        if self.has_input_ended {
            return Poll::Ready(None);
        }
        let end = match ready!(self.poll_message(cx)) {
            Ok(Some(message)) => return Poll::Ready(Some(Ok(message))),
            Ok(None) => None,
            Err(error) => {
                let (code, error) = explain(error);
                self.set_close_code(code);
                Some(Err(error))
            }
        };
        self.end_input();
        Poll::Ready(end)
    }

    fn poll_message(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Inbound>, WsError>> {
        loop {
            match self.decoder.decode(&mut self.input)? {
                Some(Event::Message(message)) => return Poll::Ready(Ok(Some(message))),
                Some(Event::Ping(payload)) => {
                    self.encoder.pong(payload)?;
                    self.must_flush = true;
                }
                Some(Event::Pong) => self.encoder.note_pong(),
                Some(Event::Close(frame)) => {
                    self.encoder.close(frame.clone())?;
                    self.must_flush = true;
                    let complaint = frame.and_then(complaint);
                    return Poll::Ready(complaint.map_or(Ok(None), |error| Err(error.into())));
                }
                None if ready!(self.poll_read(cx))? > 0 => {}
                None => {
                    return Poll::Ready(Err(ProtocolError::ResetWithoutClosingHandshake.into()));
                }
            }
        }
    }

    fn end_input(&mut self) {
        self.has_input_ended = true;
        self.decoder.abandon();
    }

    fn poll_read(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let is_busy = self.role == Role::Client || self.decoder.arrived_bytes() > LARGE_READ_BYTES;
        let size = match (is_busy, self.last_read < QUIET_READ_BYTES / 2) {
            (true, _) => LARGE_READ_BYTES,
            (false, false) => SMALL_READ_BYTES,
            (false, true) => QUIET_READ_BYTES,
        };
        if std::mem::replace(&mut self.read_bytes, size) != size {
            self.input = BytesMut::from(&self.input[..]);
        }
        if self.input.capacity() < size / 2 {
            self.input.reserve(size - self.input.len());
        }
        self.last_read = ready!(poll_read_buf(Pin::new(&mut self.stream), cx, &mut self.input))?;
        Poll::Ready(Ok(self.last_read))
    }

    fn flush_control_frames(&mut self, cx: &mut Context<'_>) {
        // A failure here shows in the next read or write.
        self.must_flush = self.must_flush && self.poll_write_all(cx).is_pending();
    }

    fn poll_write_all(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_write_until(cx, |encoder| encoder.unwritten().is_empty()))?;
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_write_until(
        &mut self,
        cx: &mut Context<'_>,
        is_done: impl Fn(&Encoder) -> bool,
    ) -> Poll<io::Result<()>> {
        while !is_done(&self.encoder) {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, self.encoder.unwritten()))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.encoder.advance(count)?,
            }
        }
        Poll::Ready(Ok(()))
    }
}

const NOT_UTF8: &str = "a message is not UTF-8";

/// Only what the peer has done wrong is `InvalidData`, since that rules a resumption out. A record of TLS
/// that was damaged on its way is not.
fn explain(error: WsError) -> (CloseCode, io::Error) {
    use io::ErrorKind::{ConnectionAborted, InvalidData};

    match error {
        WsError::Io(error) if error.kind() == InvalidData => {
            (CloseCode::Protocol, io::Error::new(ConnectionAborted, error))
        }
        WsError::Io(error) => (CloseCode::Protocol, error),
        WsError::Protocol(ProtocolError::ResetWithoutClosingHandshake) => {
            (CloseCode::Protocol, io::Error::other(error))
        }
        WsError::Capacity(_) => (CloseCode::Size, io::Error::new(InvalidData, error)),
        WsError::Utf8(_) => (CloseCode::Invalid, io::Error::new(InvalidData, NOT_UTF8)),
        _ => (CloseCode::Protocol, io::Error::new(InvalidData, error)),
    }
}

fn close_frame(code: CloseCode) -> CloseFrame {
    let reason = match code {
        CloseCode::Away => "the server is shutting down, or has ended this connection",
        CloseCode::Error => "the agent failed",
        CloseCode::Invalid => NOT_UTF8,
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
