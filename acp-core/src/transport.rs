//! What carries frames between two peers.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use acp_types::SessionId;
pub use bytes::Bytes;
use futures_channel::mpsc;
pub use futures_util::{Sink, Stream};
use futures_util::{SinkExt, StreamExt};

use crate::error::Error;
use crate::limits::Limits;
use crate::rpc::Malformed;
use crate::streams::Pace;

/// A stream of frames from the peer and a sink of frames to it.
///
/// A frame is one JSON-RPC message. Those given to the sink have no line break. The stream's end
/// means that no more input comes; what is still owed is then written before the sink is closed.
/// The sink is polled for readiness or flushed whenever its task wakes, even while the stream is
/// paused, so a transport may run its keep-alive in those two. A transport that is dropped without
/// being closed has ended in a failure, and may tell its peer so.
pub trait Transport:
    Stream<Item = io::Result<Inbound>> + Sink<String, Error = io::Error> + Send + Unpin + 'static
{
}

impl<T> Transport for T where
    T: Stream<Item = io::Result<Inbound>>
        + Sink<String, Error = io::Error>
        + Send
        + Unpin
        + 'static
{
}

/// What a transport has read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Inbound {
    /// A whole frame, not yet known to be UTF-8 or JSON.
    Frame(Bytes),
    /// The start of a frame that passed the size limit. The rest was discarded.
    Oversized(Bytes),
    /// The start of a frame for which [`Limits::server_arriving_bytes`] had no room. The rest was
    /// discarded.
    OverBudget(Bytes),
    /// No frame, but news from a [resumable](crate::resumable) connection.
    Link(LinkState),
    /// No frame, but news of a session's [stream](crate::streams). It comes only to one who has used the
    /// transport's router.
    Pace(SessionId, Pace),
}

/// A change in whether the peer of a [resumable](crate::resumable) connection can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkState {
    /// It cannot. What is sent meanwhile arrives if the connection is resumed.
    Away {
        /// How long it has given no sign of life.
        silent_for: Duration,
    },
    /// It can again, and nothing was lost.
    Back,
}

/// An [`Inbound`] as each role tells its cases apart.
pub(crate) enum Arrival<'a> {
    Frame(&'a Bytes),
    /// The error names the limit, and says whose frame it was if its start does.
    Discarded(Malformed),
    Link(LinkState),
    Pace(&'a SessionId, Pace),
}

impl Inbound {
    pub(crate) fn arrival(&self, limits: &Limits) -> Arrival<'_> {
        let oversized = |start| Malformed::oversized(start, limits.frame_bytes);
        match self {
            Self::Frame(frame) => Arrival::Frame(frame),
            Self::Oversized(start) => Arrival::Discarded(oversized(start)),
            Self::OverBudget(start) => Arrival::Discarded(Malformed {
                error: Error::limit("server_arriving_bytes", limits.server_arriving_bytes),
                ..oversized(start)
            }),
            Self::Link(state) => Arrival::Link(*state),
            Self::Pace(session, pace) => Arrival::Pace(session, *pace),
        }
    }
}

/// The way that a frame travels, as a tap sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// From the peer.
    Received,
    /// To the peer.
    Sent,
}

pub(crate) type Tap = Arc<dyn Fn(Flow, &[u8]) + Send + Sync>;

/// Two connected transports in this process. Each direction holds one frame.
pub fn in_memory() -> (InMemory, InMemory) {
    let (to_second, from_first) = mpsc::channel(0);
    let (to_first, from_second) = mpsc::channel(0);
    (
        InMemory { input: from_second, output: to_second },
        InMemory { input: from_first, output: to_first },
    )
}

/// One end of [`in_memory`].
#[derive(Debug)]
pub struct InMemory {
    input: mpsc::Receiver<String>,
    output: mpsc::Sender<String>,
}

impl Stream for InMemory {
    type Item = io::Result<Inbound>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.input.poll_next_unpin(cx).map(|frame| Some(Ok(Inbound::Frame(frame?.into()))))
    }
}

impl Sink<String> for InMemory {
    type Error = io::Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.output.poll_ready(cx).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn start_send(mut self: Pin<&mut Self>, frame: String) -> io::Result<()> {
        self.output.start_send(frame).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.output.poll_close_unpin(cx).map_err(io::Error::other)
    }
}
