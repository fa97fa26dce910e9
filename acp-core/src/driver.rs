//! Moves frames between a transport and a machine, for an agent, a client and each side of a proxy.
//!
//! The driver runs no handler and waits for none.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use futures_util::{FutureExt, SinkExt, StreamExt};

use crate::error::Error;
use crate::limits::Limits;
use crate::runtime::{BoxFuture, Runtime};
use crate::streams::{Route, Router};
use crate::sync::until;
use crate::transport::{Flow, Inbound, Tap, Transport};

/// How long a sender that never has to wait may keep the driver from writing and reading.
const TIME_SLICE: Duration = Duration::from_millis(1);
/// The longest that a deadline is put off because the process was not running when it came.
const LONGEST_GRACE: Duration = Duration::from_secs(1);
/// A timer that is no later than this has only met a busy machine.
const USUAL_LATENESS: Duration = Duration::from_millis(50);

/// A machine as its driver sees it. Each method takes the machine's lock, and carries out what the
/// machine then asks for.
pub(crate) trait Driven: Send {
    /// How the end of input is reported.
    const PEER_LEFT: &str;
    /// Frames read, or batches written, before the driver lets other tasks run. With few, the peer
    /// works on the first answers while we work on its later requests.
    const STEPS_PER_POLL: usize = 24;

    fn handle(&self) -> &DriverHandle;

    /// Who is told of the routes in a batch.
    fn router(&self) -> Option<&dyn Router> {
        None
    }

    /// Takes a frame. Returns whether the machine wants another.
    fn receive(&mut self, inbound: Inbound, now: Duration) -> bool;

    /// Fills `batch`, if the transport is ready for one, and says how the machine stands.
    fn exchange(&mut self, batch: Option<&mut Batch>, now: Duration) -> Status;

    /// Fires the deadlines up to `due`, of which there may be none. The time may be later than that:
    /// a deadline that has passed since must get its own [grace](sleep_fairly).
    fn handle_timeout(&mut self, due: Duration);

    /// No more input comes. If `can_write` is false, no more output goes either. It may be called
    /// again, and the first cause is the one that counts. Returns whether this was the first.
    fn handle_end(&mut self, cause: Error, can_write: bool) -> bool;

    /// Whether the transport is closed at the end. One that is dropped unclosed reports a failure.
    fn closes_transport(&self) -> bool {
        true
    }
}

pub(crate) struct Status {
    pub(crate) deadline: Option<Duration>,
    pub(crate) wants_input: bool,
    /// Whether frames remain that were not put in the batch.
    pub(crate) has_output: bool,
    /// Whether the connection may close once its output is written.
    pub(crate) is_done: bool,
}

/// What a machine has for its transport.
pub(crate) enum Outbound {
    Frame(String),
    Route(Route),
}

impl Outbound {
    /// A `route` comes before the next frame.
    pub(crate) fn next(
        route: Option<Route>,
        frame: impl FnOnce() -> Option<String>,
    ) -> Option<Self> {
        route.map(Self::Route).or_else(|| frame().map(Self::Frame))
    }
}

/// Frames that have left the outbox, and that the transport has yet to accept.
pub(crate) struct Batch {
    frames: VecDeque<Outbound>,
    most_bytes: usize,
}

impl Batch {
    /// Takes frames from `next` until there is none or the batch is full.
    pub(crate) fn fill(&mut self, mut next: impl FnMut() -> Option<Outbound>) {
        let mut bytes = 0;
        while bytes <= self.most_bytes
            && let Some(outbound) = next()
        {
            if let Outbound::Frame(frame) = &outbound {
                bytes += frame.len();
            }
            self.frames.push_back(outbound);
        }
        if bytes == 0 {
            // An idle connection keeps no room from its last burst.
            self.frames.shrink_to(16);
        }
    }
}

/// How other tasks reach a driver.
pub(crate) struct DriverHandle {
    pub(crate) runtime: Arc<dyn Runtime>,
    pub(crate) limits: Arc<Limits>,
    waker: AtomicWaker,
    /// When the driver last ran, in microseconds.
    driven_at: AtomicU64,
    /// How many sends were paced since then.
    sends: AtomicU64,
}

impl DriverHandle {
    pub(crate) fn new(runtime: Arc<dyn Runtime>, limits: Arc<Limits>) -> Self {
        Self {
            runtime,
            limits,
            waker: AtomicWaker::new(),
            driven_at: AtomicU64::new(0),
            sends: AtomicU64::new(0),
        }
    }

    /// Has the driver look at its machine again. Call it after any change from another task.
    pub(crate) fn wake(&self) {
        self.waker.wake();
    }

    /// Call this after each send that can be made in a loop. A loop that never has to wait would keep
    /// the driver from writing its frames and from reading a cancel, so this yields now and then.
    pub(crate) async fn pace(&self) {
        // The clock costs a tenth of a small send, so within a quick burst it is read less often. A
        // count that is lost between threads does no harm.
        let sends = self.sends.load(Ordering::Relaxed).wrapping_add(1);
        self.sends.store(sends, Ordering::Relaxed);
        if sends > 64 && !sends.is_multiple_of(32) {
            return;
        }
        let driven_at = Duration::from_micros(self.driven_at.load(Ordering::Relaxed));
        if self.runtime.now().saturating_sub(driven_at) > TIME_SLICE {
            self.runtime.yield_now().await;
        }
    }
}

/// Sleeps until the time `until`, and then for as long again as it woke late, up to a second. Returns
/// the time at which it first woke: all deadlines up to that have had their grace.
///
/// After a suspend every deadline is overdue, while the answers that came in time are still unread.
/// This gives those time to be read.
pub(crate) async fn sleep_fairly(runtime: Arc<dyn Runtime>, until: Duration) -> Duration {
    runtime.sleep(until.saturating_sub(runtime.now())).await;
    let woke = runtime.now().max(until);
    if woke - until > USUAL_LATENESS {
        runtime.sleep(LONGEST_GRACE.min(woke - until)).await;
    }
    woke
}

/// Runs a connection to its end, and closes the transport. The error is the transport's, if that is
/// what ended the connection.
pub(crate) async fn drive(
    machine: impl Driven,
    transport: &mut impl Transport,
    tap: Option<Tap>,
) -> io::Result<()> {
    let most_bytes = machine.handle().limits.unsent_bytes / 4;
    let mut driver = Driver {
        machine,
        transport,
        tap,
        batch: Batch { frames: VecDeque::new(), most_bytes },
        alarm: None,
        close_by: None,
        last_frame_bytes: 0,
        is_drained: false,
        can_write: true,
        failure: None,
    };
    let is_flushed = poll_fn(|cx| driver.poll(cx)).await;
    if !driver.machine.closes_transport() {
        return driver.failure.take().map_or(Ok(()), Err);
    }

    let DriverHandle { runtime, limits, .. } = driver.machine.handle();
    // A peer that has taken its last frames may still be saving its work. One that has not is stuck.
    let patience = runtime.sleep(if is_flushed { limits.peer_exit() } else { limits.settle });
    let timeout = patience.map(|()| Error::disconnected("the transport did not close in time"));
    if let Err(error) = until(timeout, async { Ok(driver.transport.close().await?) }).await {
        tracing::debug!(%error, "closing failed");
    }
    driver.failure.take().map_or(Ok(()), Err)
}

struct Driver<'a, M: Driven, T> {
    machine: M,
    transport: &'a mut T,
    tap: Option<Tap>,
    batch: Batch,
    alarm: Option<(Duration, BoxFuture<'static, Duration>)>,
    /// Once the machine is done: when to give up on a peer that does not take the last frames.
    close_by: Option<Duration>,
    last_frame_bytes: usize,
    /// Whether the transport has had no frame in this poll, and so will wake the task for the next.
    is_drained: bool,
    can_write: bool,
    failure: Option<io::Error>,
}

/// What one pass of writing came to.
struct Written {
    has_moved: bool,
    is_flushed: bool,
    status: Status,
}

impl<M: Driven, T: Transport> Driver<'_, M, T> {
    /// Ready at the connection's end, with whether the last frames were flushed.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let handle = self.machine.handle();
        let (mut steps, now) = (0, handle.runtime.now());
        handle.driven_at.store(now.as_micros() as u64, Ordering::Relaxed);
        handle.sends.store(0, Ordering::Relaxed);
        // Before any look at the machine, so that no later change is missed.
        handle.waker.register(cx.waker());
        self.is_drained = false;
        while steps < M::STEPS_PER_POLL {
            steps += 1;
            let Written { has_moved, is_flushed, status } = match self.write(cx, now) {
                Ok(written) => written,
                Err(error) => {
                    self.can_write = false;
                    self.end(Some(error));
                    continue;
                }
            };
            if status.is_done {
                // A slow reader shows no progress until it has taken a whole frame.
                let limits = &self.machine.handle().limits;
                let is_large = self.last_frame_bytes > limits.unsent_bytes;
                let patience = if is_large { limits.peer_settle() } else { limits.settle };
                let close_by =
                    self.close_by.filter(|_| !has_moved).unwrap_or(now.saturating_add(patience));
                self.close_by = Some(close_by);
                if !has_moved && (is_flushed || now >= close_by) {
                    return Poll::Ready(is_flushed);
                }
            }
            // What was written is flushed first, on the next pass, unless output never runs dry.
            let may_read = status.wants_input && !self.is_drained && (!has_moved || steps % 4 == 0);
            let read = if may_read { self.read(cx, M::STEPS_PER_POLL - steps + 1, now) } else { 0 };
            steps += read;
            let is_idle = read == 0 && !has_moved;
            // Deadlines come after what has arrived, but endless input must not put them off.
            if is_idle || steps >= M::STEPS_PER_POLL {
                if let Poll::Ready(due) = self.poll_alarm(cx, self.close_by.or(status.deadline)) {
                    self.machine.handle_timeout(due);
                    break;
                } else if is_idle {
                    return Poll::Pending;
                }
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Flushes only when the outbox has run dry: a burst is batched and a lone frame is not delayed.
    fn write(&mut self, cx: &mut Context<'_>, now: Duration) -> io::Result<Written> {
        if !self.can_write {
            let status = self.machine.exchange(None, now);
            return Ok(Written { has_moved: false, is_flushed: true, status });
        }
        let readiness = self.batch.frames.is_empty().then(|| self.transport.poll_ready_unpin(cx));
        let is_ready = matches!(readiness, Some(Poll::Ready(Ok(()))));
        let status = self.machine.exchange(is_ready.then_some(&mut self.batch), now);
        // With nothing to write, that the peer takes no more must not cost us its last frames.
        if let Some(Poll::Ready(Err(error))) = readiness
            && status.has_output
        {
            return Err(error);
        }
        let waiting = self.batch.frames.len();
        let is_flushed = if waiting == 0 && !status.has_output {
            self.transport.poll_flush_unpin(cx)?.is_ready()
        } else {
            let _ = self.poll_send(cx)?;
            false
        };
        Ok(Written { has_moved: self.batch.frames.len() < waiting, is_flushed, status })
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.batch.frames.is_empty() {
            ready!(self.transport.poll_ready_unpin(cx))?;
            let frame = match self.batch.frames.pop_front() {
                Some(Outbound::Frame(frame)) => frame,
                Some(Outbound::Route(route)) => {
                    if let Some(router) = self.machine.router() {
                        router.route(route);
                    }
                    continue;
                }
                None => break,
            };
            if let Some(tap) = &self.tap {
                tap(Flow::Sent, frame.as_bytes());
            }
            self.last_frame_bytes = frame.len();
            self.transport.start_send_unpin(frame)?;
        }
        Poll::Ready(Ok(()))
    }

    /// Returns how many frames it read, counting the end of input as one.
    fn read(&mut self, cx: &mut Context<'_>, most: usize, now: Duration) -> usize {
        for count in 1..=most {
            let inbound = match self.transport.poll_next_unpin(cx) {
                Poll::Pending => {
                    self.is_drained = true;
                    return count - 1;
                }
                Poll::Ready(Some(Ok(inbound))) => inbound,
                Poll::Ready(end) => {
                    self.end(end.and_then(Result::err));
                    return count;
                }
            };
            if let (Some(tap), Inbound::Frame(frame)) = (&self.tap, &inbound) {
                tap(Flow::Received, frame);
            }
            if !self.machine.receive(inbound, now) {
                return count;
            }
        }
        most
    }

    fn end(&mut self, error: Option<io::Error>) {
        let cause = error.as_ref().map_or(Error::disconnected(M::PEER_LEFT), Error::disconnected);
        if !self.can_write {
            self.batch.frames.clear();
        }
        if self.machine.handle_end(cause, self.can_write) {
            self.failure = error;
        }
    }

    /// An alarm that is early does no harm, so it is replaced only by an earlier one. That saves a
    /// timer for each of the many deadlines that are never reached.
    fn poll_alarm(&mut self, cx: &mut Context<'_>, deadline: Option<Duration>) -> Poll<Duration> {
        if let Some(deadline) =
            deadline.filter(|new| self.alarm.as_ref().is_none_or(|(set, _)| new < set))
        {
            let runtime = self.machine.handle().runtime.clone();
            self.alarm = Some((deadline, Box::pin(sleep_fairly(runtime, deadline))));
        }
        let Some((_, sleep)) = &mut self.alarm else { return Poll::Pending };
        let due = ready!(sleep.as_mut().poll(cx));
        self.alarm = None;
        Poll::Ready(due)
    }
}

/// A connection whose future is dropped ends like any other.
impl<M: Driven, T> Drop for Driver<'_, M, T> {
    fn drop(&mut self) {
        self.machine.handle_end(Error::disconnected("the connection was dropped"), false);
    }
}
