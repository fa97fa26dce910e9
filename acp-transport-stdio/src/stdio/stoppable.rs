//! A transport whose input can be ended from outside.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use acp_core::transport::{Inbound, Transport};
use acp_core::{BoxFuture, Limits};
use futures_util::future::{AbortHandle, Abortable, Pending, abortable, pending};
use futures_util::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use tokio::time::{Sleep, sleep};

use crate::reprieve::Reprieve;

/// Ends the input when `stop` completes, after which the connection settles as if the peer had left.
///
/// A peer that does not read would hold that up, and so would an owner that has paused its own reading
/// and never sees the end. In both cases the output fails after a while, which ends the connection too.
pub(super) struct Stoppable<T> {
    inner: T,
    stop: Stop,
    has_ended: bool,
    patience: Duration,
    /// Runs while the stop is held up.
    stall: Option<Pin<Box<Sleep>>>,
    _reprieve: Reprieve,
}

/// The stop is looked for at each pause of a stream, so a task waits for it and this only reads a flag.
struct Stop {
    /// What to spawn at the first look.
    watcher: Option<BoxFuture<'static, ()>>,
    /// Each direction has its own, since each may be polled by another task.
    flags: [Abortable<Pending<()>>; 2],
}

#[derive(Clone, Copy)]
enum Direction {
    Input,
    Output,
}

impl Stop {
    fn new(stop: BoxFuture<'static, ()>) -> Self {
        let [(input, raise_input), (output, raise_output)] = [(); 2].map(|()| abortable(pending()));
        let watcher =
            stop.map(move |()| [raise_input, raise_output].iter().for_each(AbortHandle::abort));
        Self { watcher: Some(Box::pin(watcher)), flags: [input, output] }
    }

    fn has_come(&mut self, direction: Direction, cx: &mut Context<'_>) -> bool {
        self.watcher.take().map(tokio::spawn);
        self.flags[direction as usize].poll_unpin(cx).is_ready()
    }
}

impl<T> Stoppable<T> {
    pub(super) fn new(inner: T, stop: BoxFuture<'static, ()>, limits: &Limits) -> Self {
        Self {
            inner,
            stop: Stop::new(stop),
            has_ended: false,
            // The other half is for clean-ups, which may be waiting to send.
            patience: limits.settle / 2,
            stall: None,
            _reprieve: Reprieve::new(limits.peer_settle()),
        }
    }

    fn unless_stalled(
        &mut self,
        cx: &mut Context<'_>,
        written: Poll<io::Result<()>>,
    ) -> Poll<io::Result<()>> {
        if written.is_ready() && self.has_ended {
            self.stall = None;
        } else if self.stop.has_come(Direction::Output, cx) {
            let stall = self.stall.get_or_insert_with(|| Box::pin(sleep(self.patience)));
            if stall.poll_unpin(cx).is_ready() {
                let cause = "the process was told to stop, and its output has stalled";
                return Poll::Ready(Err(io::Error::new(io::ErrorKind::BrokenPipe, cause)));
            }
        }
        written
    }
}

impl<T: Transport> Stream for Stoppable<T> {
    type Item = io::Result<Inbound>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        // Only a pause is a reason to look for the stop. Under a flood, tokio's budget makes pauses.
        let frame = match self.inner.poll_next_unpin(cx) {
            Poll::Pending if self.stop.has_come(Direction::Input, cx) => None,
            frame => ready!(frame),
        };
        self.has_ended = frame.is_none();
        Poll::Ready(frame)
    }
}

impl<T: Transport> Sink<String> for Stoppable<T> {
    type Error = io::Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.inner.poll_ready_unpin(cx) {
            Poll::Pending => self.unless_stalled(cx, Poll::Pending),
            // This is on the way of every frame, so it does no more than note the progress.
            ready => {
                if self.has_ended {
                    self.stall = None;
                }
                ready
            }
        }
    }

    fn start_send(mut self: Pin<&mut Self>, frame: String) -> io::Result<()> {
        self.inner.start_send_unpin(frame)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let written = self.inner.poll_flush_unpin(cx);
        self.unless_stalled(cx, written)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let written = self.inner.poll_close_unpin(cx);
        self.unless_stalled(cx, written)
    }
}
