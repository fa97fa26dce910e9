//! Moves frames between a transport and a machine. It never waits on a handler.

use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};

use super::{Input, Link, Machine, until};
use crate::engine::outbox::{Frames, Tally};
use crate::transport::{Flow, Inbound, Tap, Transport};
use crate::{BoxFuture, Error};

/// Frames read, or batches written, before the driver lets other tasks run. With few, the peer works
/// on the first answers while we work on its later requests.
const STEPS_PER_POLL: usize = 24;

/// What differs between driving an agent and driving a client.
pub(crate) trait Role: Send {
    type Machine: Machine;

    /// How the end of input is reported.
    const PEER_LEFT: &str;

    fn link(&self) -> &Link<Self::Machine>;

    fn decode(&mut self, frame: &Bytes) -> Option<Input<<Self::Machine as Machine>::Call>>;

    fn start(&self, task: <Self::Machine as Machine>::Task);
}

/// Runs a connection to its end. The error is the transport's, if that is what ended it.
pub(crate) async fn drive(
    role: impl Role,
    transport: impl Transport,
    tap: Option<Tap>,
) -> io::Result<()> {
    let mut driver = Driver {
        role,
        transport,
        tap,
        batch: Frames::new(),
        written: Tally::default(),
        alarm: None,
        close_by: None,
        can_write: true,
        failure: None,
    };
    let is_flushed = poll_fn(|cx| driver.poll(cx)).await;

    let Link { runtime, limits, .. } = driver.role.link();
    // A peer that has taken its last frames may still be saving its work. One that has not is stuck.
    let patience = runtime.sleep(if is_flushed { limits.peer_exit() } else { limits.settle });
    let timeout = async {
        patience.await;
        Error::disconnected("the transport did not close in time")
    };
    if let Err(error) = until(timeout, async { Ok(driver.transport.close().await?) }).await {
        tracing::debug!(%error, "closing failed");
    }
    driver.failure.take().map_or(Ok(()), Err)
}

struct Driver<R: Role, T> {
    role: R,
    transport: T,
    tap: Option<Tap>,
    /// Taken from the outbox, and not yet accepted by the transport.
    batch: Frames,
    /// Accepted by the transport, and not yet credited to the outbox.
    written: Tally,
    alarm: Option<(Duration, BoxFuture<'static, ()>)>,
    /// Once the machine is done: when to give up on a peer that does not take the last frames.
    close_by: Option<Duration>,
    can_write: bool,
    failure: Option<io::Error>,
}

struct Status {
    deadline: Option<Duration>,
    wants_input: bool,
    is_done: bool,
}

impl<R: Role, T: Transport> Driver<R, T> {
    /// Ready at the connection's end, with whether the last frames were flushed.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let (mut steps, now) = (0, self.role.link().runtime.now());
        while steps < STEPS_PER_POLL {
            steps += 1;
            let status = self.synchronize(cx, now);
            let flushed = match self.poll_write(cx) {
                Poll::Ready(Err(error)) => {
                    self.can_write = false;
                    self.end(Some(error));
                    continue;
                }
                other => other.is_ready(),
            };
            let wrote = self.written.bytes > 0;
            if status.is_done {
                let patience = self.role.link().limits.settle;
                let close_by =
                    self.close_by.filter(|_| !wrote).unwrap_or(now.saturating_add(patience));
                self.close_by = Some(close_by);
                if !wrote && (flushed || now >= close_by) {
                    return Poll::Ready(flushed);
                }
            }
            // What was written is flushed first, on the next pass, unless output never runs dry.
            let may_read = status.wants_input && (!wrote || steps % 4 == 0);
            let read = if may_read { self.read(cx, STEPS_PER_POLL - steps + 1) } else { 0 };
            steps += read;
            if read == 0 && !wrote {
                ready!(self.poll_alarm(cx, self.close_by.or(status.deadline), now));
                // What is due shows on the next poll, which reads the clock again.
                break;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Trades written frames for new ones, fires timers and starts tasks.
    fn synchronize(&mut self, cx: &Context<'_>, now: Duration) -> Status {
        loop {
            let mut machine = self.role.link().lock();
            (machine.rpc().now, machine.rpc().driven_at) = (now, now);
            let deadline = machine.handle_timeouts();
            if let Some(task) = machine.poll_task() {
                drop(machine);
                self.role.start(task);
                continue;
            }
            machine.rpc().outbox.exchange(
                std::mem::take(&mut self.written),
                &mut self.batch,
                cx.waker(),
            );

            return Status {
                deadline,
                wants_input: machine.wants_input(),
                is_done: machine.is_done(),
            };
        }
    }

    /// Flushes only when the outbox has run dry: a burst is batched and a lone frame is not delayed.
    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.can_write {
            return Poll::Ready(Ok(()));
        }
        if self.batch.is_empty() {
            return self.transport.poll_flush_unpin(cx);
        }
        while !self.batch.is_empty() {
            ready!(self.transport.poll_ready_unpin(cx))?;
            let Some((frame, class)) = self.batch.pop_front() else { break };
            self.written.add(frame.len(), class);
            if let Some(tap) = &self.tap {
                tap(Flow::Sent, frame.as_bytes());
            }
            self.transport.start_send_unpin(frame)?;
        }
        Poll::Ready(Ok(()))
    }

    /// Returns how many frames it read, counting the end of input as one.
    fn read(&mut self, cx: &mut Context<'_>, most: usize) -> usize {
        for count in 1..=most {
            let input = match self.transport.poll_next_unpin(cx) {
                Poll::Pending => return count - 1,
                Poll::Ready(Some(Ok(Inbound::Frame(frame)))) => {
                    if let Some(tap) = &self.tap {
                        tap(Flow::Received, &frame);
                    }
                    self.role.decode(&frame)
                }
                Poll::Ready(Some(Ok(discarded))) => {
                    discarded.into_frame(&self.role.link().limits).err().map(Input::Malformed)
                }
                Poll::Ready(end) => {
                    self.end(end.and_then(Result::err));
                    return count;
                }
            };
            if let Some(input) = input {
                let mut machine = self.role.link().lock();
                machine.handle(input);
                if !machine.wants_input() {
                    return count;
                }
            }
        }
        most
    }

    fn end(&mut self, error: Option<io::Error>) {
        let cause = error.as_ref().map_or(Error::disconnected(R::PEER_LEFT), Error::disconnected);
        let mut machine = self.role.link().lock_at_now();
        if machine.rpc().ended.is_none() {
            self.failure = error;
        }
        if !self.can_write {
            self.batch.clear();
            machine.rpc().outbox.close();
        }
        machine.handle_end(cause);
    }

    /// An alarm that is early does no harm, so it is replaced only by an earlier one. That saves a
    /// timer for each of the many deadlines that are never reached.
    fn poll_alarm(
        &mut self,
        cx: &mut Context<'_>,
        deadline: Option<Duration>,
        now: Duration,
    ) -> Poll<()> {
        if let Some(deadline) =
            deadline.filter(|new| self.alarm.as_ref().is_none_or(|(set, _)| new < set))
        {
            self.alarm =
                Some((deadline, self.role.link().runtime.sleep(deadline.saturating_sub(now))));
        }
        let Some((_, sleep)) = &mut self.alarm else { return Poll::Pending };
        ready!(sleep.as_mut().poll(cx));
        self.alarm = None;
        Poll::Ready(())
    }
}

/// A connection whose future is dropped ends like any other.
impl<R: Role, T> Drop for Driver<R, T> {
    fn drop(&mut self) {
        let mut machine = self.role.link().lock();
        machine.rpc().outbox.close();
        machine.handle_end(Error::disconnected("the connection was dropped"));
        let tasks: Vec<_> = std::iter::from_fn(|| machine.poll_task()).collect();
        drop(machine);
        tasks.into_iter().for_each(|task| self.role.start(task));
    }
}
