//! Runs the machine over one socket after another.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::Duration;
use std::{fmt, io};

use futures_util::task::AtomicWaker;
use futures_util::{FutureExt, Sink, SinkExt, Stream, StreamExt};

use super::dialer::{DialError, Dialer};
use super::machine::{Machine, Role};
use super::resumer::Resumer;
use crate::budget::{Account, Budget};
use crate::limits::Limits;
use crate::peer::Principal;
use crate::runtime::{BoxFuture, Runtime};
use crate::transport::{Inbound, Transport};

/// A [`Transport`] that goes on over a new socket when its present one fails.
///
/// Its stream says when the peer is [away and back](crate::transport::LinkState). Meanwhile its sink
/// takes a megabyte, and then makes senders wait. Closing it ends the connection for both sides.
///
/// A socket's error of the kind [`InvalidData`](io::ErrorKind::InvalidData) ends the connection too,
/// since the frame that caused it would only come again.
pub struct Resumable<S: Transport> {
    machine: Machine,
    socket: Option<Socket<S>>,
    source: Source<S>,
    runtime: Arc<dyn Runtime>,
    lease: Duration,
    /// As of the last time that something woke it.
    now: Duration,
    alarm: Option<(Duration, BoxFuture<'static, ()>)>,
    tasks: Arc<Tasks>,
    /// Wakes `tasks`.
    waker: Waker,
    is_sender_waiting: bool,
    /// Once no more input comes: the error that the stream has yet to give, if any.
    input_end: Option<Option<io::Error>>,
    /// Why nothing can be written any more.
    failure: Option<io::Error>,
}

struct Socket<S> {
    transport: S,
    /// The socket is still read to its end, which may show that the peer has closed the connection.
    write_failure: Option<io::Error>,
    has_unflushed_control: bool,
    is_closing: bool,
}

enum Source<S> {
    Dialer(Dialer<S>),
    Resumer(Resumer<S>),
}

/// Those who poll the stream and the sink. Either may read, write and run the timers, each of which
/// remembers only one waker. So that one stands for both.
#[derive(Default)]
struct Tasks {
    reader: AtomicWaker,
    writer: AtomicWaker,
    /// Spares a look at the timers for each frame.
    was_woken: AtomicBool,
}

impl Wake for Tasks {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.was_woken.store(true, Ordering::SeqCst);
        self.reader.wake();
        self.writer.wake();
    }
}

impl<S> Socket<S> {
    fn new(transport: S) -> Self {
        Self { transport, write_failure: None, has_unflushed_control: false, is_closing: false }
    }
}

impl<S: Transport> Resumable<S> {
    /// The client's end, which starts on `socket`. When that fails, it calls `dial` for another, with
    /// pauses that grow to five seconds. It gives up after [`Limits::away`], or when the address has refused
    /// connections for twice [`Limits::lease`].
    pub fn client<F>(
        socket: S,
        mut dial: impl FnMut() -> F + Send + 'static,
        limits: &Limits,
        runtime: impl Runtime,
    ) -> Self
    where
        F: Future<Output = Result<S, DialError>> + Send + 'static,
    {
        // A client shares its memory with no other connection, so the window is bound enough.
        let unlimited = Budget::new("", usize::MAX).account(&Principal::owner(), "", usize::MAX);
        let runtime: Arc<dyn Runtime> = Arc::new(runtime);
        let dialer = Dialer::new(Box::new(move || Box::pin(dial())), runtime.clone(), limits.lease);
        let machine = Machine::new(Role::Client, limits, unlimited);
        Self::new(machine, socket, Source::Dialer(dialer), limits, runtime)
    }

    /// The server's end, which starts on `socket` and gets further ones through `resumer`. The frames
    /// that it keeps count against `account`.
    pub fn server(
        socket: S,
        resumer: Resumer<S>,
        limits: &Limits,
        account: Account,
        runtime: impl Runtime,
    ) -> Self {
        let (machine, source) =
            (Machine::new(Role::Server, limits, account), Source::Resumer(resumer.clone()));
        let this = Self::new(machine, socket, source, limits, Arc::new(runtime));
        resumer.set_waker(this.waker.clone());
        this
    }

    fn new(
        machine: Machine,
        socket: S,
        source: Source<S>,
        limits: &Limits,
        runtime: Arc<dyn Runtime>,
    ) -> Self {
        let tasks = Arc::new(Tasks { was_woken: true.into(), ..Tasks::default() });
        Self {
            machine,
            socket: Some(Socket::new(socket)),
            source,
            lease: limits.lease,
            now: runtime.now(),
            runtime,
            alarm: None,
            waker: tasks.clone().into(),
            tasks,
            is_sender_waiting: false,
            input_end: None,
            failure: None,
        }
    }

    /// The present socket.
    pub fn socket_mut(&mut self) -> Option<&mut S> {
        self.socket.as_mut().map(|socket| &mut socket.transport)
    }

    /// Does what no caller asks for: runs the timers, changes sockets and writes control frames.
    fn maintain(&mut self) {
        let was_woken = &self.tasks.was_woken;
        if !was_woken.load(Ordering::SeqCst) || !was_woken.swap(false, Ordering::SeqCst) {
            return;
        }
        self.now = self.runtime.now();
        if self.socket.as_ref().is_some_and(|socket| socket.write_failure.is_some()) {
            self.read_to_the_end();
        }
        if self.failure.is_none() {
            self.look_for_socket();
            self.run_alarm();
        }
        // Even a side that neither sends nor reads must hear the greeting, or it would stay away.
        while self.machine.is_away() && self.read().is_ready() {}
        self.write_control_frames();
    }

    fn look_for_socket(&mut self) {
        let cx = &mut Context::from_waker(&self.waker);
        let (socket, is_closed) = match &mut self.source {
            Source::Resumer(resumer) => resumer.take(),
            Source::Dialer(_) if self.machine.is_on_last_socket() => return,
            Source::Dialer(dialer) => {
                if dialer.has_woken_up(cx) && self.socket.is_some() {
                    return self.lose_socket(io::Error::other("this process was suspended"));
                }
                match self.socket.is_none().then(|| dialer.poll_socket(cx)) {
                    Some(Poll::Ready(Ok(socket))) => (Some(socket), false),
                    Some(Poll::Ready(Err(refusal))) => return self.give_up(&refusal),
                    Some(Poll::Pending) | None => return,
                }
            }
        };
        if let Some(socket) = socket.filter(|_| !self.machine.is_on_last_socket()) {
            self.socket = Some(Socket::new(socket));
            self.machine.handle_socket(self.now);
        }
        if is_closed {
            self.stop_resuming();
        }
    }

    fn stop_resuming(&mut self) {
        self.machine.stop_resuming();
        if self.socket.is_none() && self.failure.is_none() {
            let cause = "the connection was ended while its link was down";
            self.fail(io::Error::new(io::ErrorKind::NotConnected, cause));
        }
    }

    /// An alarm that is early does no harm, so it is replaced only by an earlier one.
    fn run_alarm(&mut self) {
        while let Some(deadline) = self.machine.poll_deadline().filter(|_| self.failure.is_none()) {
            self.alarm.take_if(|(set, _)| deadline < *set);
            let (due, alarm) = self.alarm.get_or_insert_with(|| {
                (deadline, self.runtime.sleep(deadline.saturating_sub(self.runtime.now())))
            });
            if alarm.poll_unpin(&mut Context::from_waker(&self.waker)).is_pending() {
                return;
            }
            self.now = self.runtime.now().max(*due);
            self.alarm = None;
            if let Err(cause) = self.machine.handle_timeout(self.now) {
                match &self.source {
                    Source::Dialer(Dialer { last_failure: Some(last), .. }) => {
                        let cause = io::Error::new(cause.kind(), format!("{cause}; {last}"));
                        self.give_up(&cause);
                    }
                    _ => self.give_up(&cause),
                }
            }
        }
    }

    /// Reads one frame into the machine. Ready if anything has changed.
    fn read(&mut self) -> Poll<()> {
        let Some(socket) = self.socket.as_mut().filter(|_| self.input_end.is_none()) else {
            return Poll::Pending;
        };
        let was_away = self.machine.is_away();
        let end =
            match ready!(socket.transport.poll_next_unpin(&mut Context::from_waker(&self.waker))) {
                Some(Ok(inbound)) => self.machine.handle_received(inbound).err().map(Some),
                Some(Err(error)) => Some(Some(error)),
                None => Some(None),
            };
        match (end, &mut self.source) {
            (Some(error), _) => self.handle_end_of_socket(error),
            (None, source) if was_away && !self.machine.is_away() => {
                tracing::info!("the connection was resumed");
                match source {
                    Source::Dialer(dialer) => dialer.start_afresh(),
                    Source::Resumer(resumer) => resumer.note_back(),
                }
                self.waker.wake_by_ref();
            }
            (None, _) => {}
        }
        Poll::Ready(())
    }

    fn handle_end_of_socket(&mut self, error: Option<io::Error>) {
        let is_closed = matches!(&self.source, Source::Resumer(resumer) if resumer.is_closed());
        if is_closed || error.as_ref().is_some_and(|it| it.kind() == io::ErrorKind::InvalidData) {
            self.machine.stop_resuming();
        }
        if self.machine.is_on_last_socket() && !self.machine.is_away() {
            self.input_end = Some(error);
            return self.waker.wake_by_ref();
        }
        let write_failure = self.socket.as_mut().and_then(|socket| socket.write_failure.take());
        let closed = || io::Error::new(io::ErrorKind::ConnectionAborted, "the socket was closed");
        self.lose_socket(write_failure.or(error).unwrap_or_else(closed));
    }

    fn read_to_the_end(&mut self) {
        while self.machine.may_read_ahead() {
            if self.read().is_pending() {
                return;
            }
        }
        if !self.machine.is_on_last_socket() {
            self.handle_end_of_socket(None);
        }
    }

    fn lose_socket(&mut self, cause: io::Error) {
        if self.machine.is_on_last_socket() {
            return self.fail(cause);
        }
        tracing::info!(%cause, "the link is down");
        let is_silent = cause.kind() == io::ErrorKind::TimedOut;
        (self.socket, self.now) = (None, self.runtime.now());
        self.machine.handle_loss(if is_silent { self.lease } else { Duration::ZERO }, self.now);
        if let Source::Resumer(resumer) = &self.source {
            resumer.note_away(self.runtime.wall_time());
        }
        self.waker.wake_by_ref();
    }

    fn give_up(&mut self, cause: &io::Error) {
        let message = format!("the connection was lost and cannot be resumed: {cause}");
        self.fail(io::Error::new(cause.kind(), message));
    }

    fn fail(&mut self, cause: io::Error) {
        self.input_end.get_or_insert_with(|| Some(copy_of(&cause)));
        (self.socket, self.alarm, self.failure) = (None, None, Some(cause));
        match &mut self.source {
            Source::Dialer(dialer) => dialer.start_afresh(),
            Source::Resumer(resumer) => resumer.close(),
        }
        self.waker.wake_by_ref();
    }

    /// Gives the socket all that the machine has for it. Ready once it has taken that, and flushed it if
    /// asked to, or if there is no socket that could.
    fn write(&mut self, flushes: bool) -> Poll<()> {
        let takes_frames = |it: &&mut Socket<S>| it.write_failure.is_none() && !it.is_closing;
        let Some(socket) = self.socket.as_mut().filter(takes_frames) else {
            return Poll::Ready(());
        };
        let cx = &mut Context::from_waker(&self.waker);
        socket.has_unflushed_control |= self.machine.has_control_frame();
        let mut attempt = || {
            loop {
                // A socket runs its keep-alive in this, so it is asked even when there is no frame.
                ready!(socket.transport.poll_ready_unpin(cx))?;
                let Some(frame) = self.machine.poll_transmit() else { break };
                socket.transport.start_send_unpin(frame)?;
            }
            if flushes || socket.has_unflushed_control {
                ready!(socket.transport.poll_flush_unpin(cx))?;
                socket.has_unflushed_control = false;
            }
            Poll::Ready(Ok(()))
        };
        if let Err(error) = ready!(attempt()) {
            socket.write_failure = Some(error);
            self.waker.wake_by_ref();
        }
        Poll::Ready(())
    }

    fn write_control_frames(&mut self) {
        if self.machine.has_control_frame()
            || self.socket.as_ref().is_some_and(|socket| socket.has_unflushed_control)
        {
            _ = self.write(false);
        }
    }

    /// Fails if what is sent can no longer arrive. That an acknowledgement could not be written must
    /// not cost the user the peer's last frames.
    fn check_writable(&self, has_frames: bool) -> io::Result<()> {
        let write_failure = self.socket.as_ref().and_then(|socket| socket.write_failure.as_ref());
        let is_final = |error: &&io::Error| {
            self.machine.is_on_last_socket()
                && (has_frames || error.kind() == io::ErrorKind::TimedOut)
        };
        self.failure
            .as_ref()
            .or(write_failure.filter(is_final))
            .map_or(Ok(()), |it| Err(copy_of(it)))
    }

    /// Ready once all that was sent has been flushed to a socket.
    fn poll_written(&mut self) -> Poll<io::Result<()>> {
        self.maintain();
        let written = self.write(true);
        self.check_writable(self.machine.has_unwritten())?;
        if self.machine.has_unwritten() { Poll::Pending } else { written.map(Ok) }
    }
}

fn copy_of(error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), error.to_string())
}

impl<S: Transport> Stream for Resumable<S> {
    type Item = io::Result<Inbound>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        this.tasks.reader.register(cx.waker());
        loop {
            this.maintain();
            let had_deadline = this.machine.poll_deadline().is_some();
            let inbound = this.machine.poll_inbound(this.now);
            // With a frame taken, the sender may be able to read on to its acknowledgement.
            if this.is_sender_waiting && (inbound.is_some() || this.machine.has_room()) {
                this.is_sender_waiting = false;
                this.tasks.writer.wake();
            }
            if let Some(inbound) = inbound {
                if !had_deadline {
                    this.run_alarm();
                }
                this.write_control_frames();
                return Poll::Ready(Some(Ok(inbound)));
            }
            if let Some(error) = &mut this.input_end {
                return Poll::Ready(error.take().map(Err));
            }
            ready!(this.read());
        }
    }
}

impl<S: Transport> Sink<String> for Resumable<S> {
    type Error = io::Error;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        this.tasks.writer.register(cx.waker());
        this.maintain();
        while !this.machine.has_room() && this.machine.may_read_ahead() && this.read().is_ready() {
            this.tasks.reader.wake();
        }
        // The peer cannot acknowledge what has not been flushed.
        let written = this.write(!this.machine.has_room());
        this.check_writable(true)?;
        this.is_sender_waiting = !this.machine.has_room();
        if this.is_sender_waiting { Poll::Pending } else { written.map(Ok) }
    }

    fn start_send(mut self: Pin<&mut Self>, frame: String) -> io::Result<()> {
        self.machine.send(frame);
        Ok(())
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.tasks.writer.register(cx.waker());
        self.poll_written()
    }

    fn poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        this.tasks.writer.register(cx.waker());
        if let Source::Resumer(resumer) = &this.source
            && !resumer.is_closed()
        {
            resumer.close();
        }
        this.stop_resuming();
        ready!(this.poll_written())?;
        this.input_end.get_or_insert(None);
        let Some(socket) = &mut this.socket else { return Poll::Ready(Ok(())) };
        socket.is_closing = true;
        socket.transport.poll_close_unpin(&mut Context::from_waker(&this.waker))
    }
}

/// The peer is told if the socket takes that at once, so that it does not wait for a return.
impl<S: Transport> Drop for Resumable<S> {
    fn drop(&mut self) {
        if let Source::Resumer(resumer) = &self.source {
            resumer.close();
        }
        self.machine.stop_resuming();
        if self.machine.has_control_frame() {
            // A socket's timers panic if they are polled after their runtime has gone.
            _ = catch_unwind(AssertUnwindSafe(|| self.write(true)));
        }
    }
}

impl<S: Transport> fmt::Debug for Resumable<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resumable")
            .field("is_away", &self.machine.is_away())
            .finish_non_exhaustive()
    }
}
