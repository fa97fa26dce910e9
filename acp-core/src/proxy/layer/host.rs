//! Runs the jobs of one relay, and carries what their layers do to its machine.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{self, Poll};
use std::time::Duration;

use acp_types::{Method, SessionId};
use event_listener::Event;
use futures_channel::oneshot;
use futures_util::future::{AbortHandle, Either, abortable, select};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::context::Context;
use super::handler::Outcome;
use super::stack::Stack;
use crate::budget::Account;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::peer::Peer;
use crate::proxy::machine::{Effect, Machine, Ticket};
use crate::proxy::relay::RelayHandle;
use crate::proxy::side::Side;
use crate::rpc::{Message, Payload};
use crate::runtime::BoxFuture;
use crate::sync::{lock, notify_all, wait_for};

/// Jobs that may finish before the drivers run again. They read this many frames in that time.
const JOBS_PER_POLL: usize = 512;

fn ended() -> Error {
    Error::disconnected("the connection has ended")
}

pub(in crate::proxy) struct Host {
    pub(super) layers: Stack,
    pub(super) peer: Peer,
    pub(super) limits: Arc<Limits>,
    pub(super) account: Account,
    relay: RelayHandle,
    /// Who waits for which answer, or `None` once the relay is over. It is locked before the machine.
    waiters: Mutex<Option<BTreeMap<Ticket, oneshot::Sender<String>>>>,
    /// For each side: a layer need no longer wait to send to it.
    room: [Event; 2],
}

impl Host {
    pub(in crate::proxy) fn new(
        relay: RelayHandle,
        layers: Stack,
        peer: Peer,
        (limits, account): (Arc<Limits>, Account),
    ) -> Arc<Self> {
        let (waiters, room) = (Mutex::new(Some(BTreeMap::new())), Default::default());
        Arc::new(Self { layers, peer, limits, account, relay, waiters, room })
    }

    /// Runs the jobs until `driver` ends.
    ///
    /// Whatever changes the machine wakes its drivers. The jobs are polled after those and on the same task, so
    /// the machine's effects need no waker of their own.
    pub(in crate::proxy) async fn run_jobs_after<T>(
        self: Arc<Self>,
        mut driver: impl Future<Output = T> + Unpin,
    ) -> T {
        let mut jobs =
            Running { host: self, futures: FuturesUnordered::new(), handles: BTreeMap::new() };
        poll_fn(|cx| {
            let ended = driver.poll_unpin(cx);
            jobs.poll(cx);
            ended
        })
        .await
    }

    /// Passes a job's request to the other peer, and returns the frame of its answer.
    pub(super) async fn pass(&self, job: Ticket, frame: String) -> Result<String> {
        let (_, answer) =
            self.ask(|machine, now| machine.handle_pass(job, frame, now).map(|()| job))?;
        answer.await.map_err(|_| Error::request_cancelled())
    }

    /// Takes a prompt of a layer's own through the other layers with `send`, unless it is called off on the way.
    pub(super) async fn prompt<F: Future<Output = Outcome>>(
        &self,
        job: Ticket,
        session: Option<SessionId>,
        send: impl FnOnce(Ticket) -> F,
    ) -> Outcome {
        let (ticket, called_off) =
            self.ask(|machine, _| machine.handle_own_prompt(job, session))?;
        let _withdrawal = Withdrawal { host: self, to: Side::Agent, ticket };
        match select(called_off, pin!(send(ticket))).await {
            Either::Left((answer, _)) => answer.map(Some).map_err(|_| ended()),
            Either::Right((outcome, _)) => outcome,
        }
    }

    /// Sends a request of a layer's own in place of any `stand_in`, and returns the frame of its answer.
    pub(super) async fn request(
        &self,
        job: Ticket,
        stand_in: Option<Ticket>,
        to: Side,
        frame: String,
    ) -> Result<String> {
        self.wait_for_room(to).await?;
        let (method, params) = call_in(&frame)?;
        let (ticket, answer) = self.ask(|machine, now| {
            stand_in.map_or(Ok(()), |ticket| machine.end_stand_in(ticket))?;
            machine.handle_own_request(job, to, method, params, frame.clone(), now)
        })?;
        drop(frame);
        let _withdrawal = Withdrawal { host: self, to, ticket };
        answer.await.map_err(|_| ended())
    }

    pub(super) async fn notify(&self, to: Side, frame: String) -> Result<()> {
        self.wait_for_room(to).await?;
        let (method, params) = call_in(&frame)?;
        self.relay
            .update(|machine, now| {
                machine.handle_own_notification(to, method, params, frame.clone(), now)
            })
            .ok_or_else(ended)?
    }

    async fn wait_for_room(&self, to: Side) -> Result<()> {
        wait_for(&self.room[to as usize], || self.room_at(to)).await
    }

    /// Returns nothing while a layer must wait.
    fn room_at(&self, to: Side) -> Option<Result<()>> {
        let is_running = lock(&self.waiters).is_some();
        let has_room =
            self.relay.with(|machine| machine.has_room_for_layers(to)).filter(|_| is_running);
        has_room.unwrap_or_else(|| Err(ended())).map(|has_room| has_room.then_some(())).transpose()
    }

    /// The waiters stay locked while the request is sent, so that its answer cannot come before its waiter.
    fn ask(
        &self,
        send: impl FnOnce(&mut Machine, Duration) -> Result<Ticket>,
    ) -> Result<(Ticket, oneshot::Receiver<String>)> {
        let mut waiters = lock(&self.waiters);
        let waiters = waiters.as_mut().ok_or_else(ended)?;
        let ticket = self.relay.update(send).ok_or_else(ended)??;
        let (sender, receiver) = oneshot::channel();
        waiters.insert(ticket, sender);
        Ok((ticket, receiver))
    }

    fn take_waiter(&self, ticket: Ticket) -> Option<oneshot::Sender<String>> {
        lock(&self.waiters).as_mut()?.remove(&ticket)
    }
}

fn call_in(frame: &str) -> Result<(Option<Method>, Payload<'_>)> {
    match Message::parse(frame.as_bytes()).map_err(|malformed| malformed.error)? {
        Message::Request { method, params, .. } | Message::Notification { method, params } => {
            Ok((Method::from_name(&method), params))
        }
        Message::Response { .. } => Err(Error::other("a response has no params")),
    }
}

/// Withdraws a layer's request when it is dropped, unless that has been answered.
struct Withdrawal<'a> {
    host: &'a Host,
    to: Side,
    ticket: Ticket,
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let Self { host, to, ticket } = *self;
        if host.take_waiter(ticket).is_some() {
            host.relay.update(|machine, now| machine.handle_own_withdrawal(to, ticket, now));
        }
    }
}

/// The jobs that the machine has started.
struct Running {
    host: Arc<Host>,
    /// One that was called off has no outcome.
    futures: FuturesUnordered<BoxFuture<'static, (Ticket, Option<Outcome>)>>,
    handles: BTreeMap<Ticket, AbortHandle>,
}

impl Running {
    fn poll(&mut self, cx: &mut task::Context<'_>) {
        for side in [Side::Client, Side::Agent] {
            if self.host.room_at(side).is_some() {
                notify_all(&self.host.room[side as usize]);
            }
        }
        for _ in 0..JOBS_PER_POLL {
            while let Some(effect) = self.host.relay.with(Machine::poll_effect).flatten() {
                self.carry_out(effect);
            }
            let Poll::Ready(Some((ticket, outcome))) = self.futures.poll_next_unpin(cx) else {
                return;
            };
            self.handles.remove(&ticket);
            self.host.take_waiter(ticket);
            if let Some(outcome) = outcome {
                self.host.relay.update(|machine, now| machine.handle_finish(ticket, outcome, now));
            }
        }
        cx.waker().wake_by_ref();
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Start(ticket, call) => {
                let (job, handle) = abortable(Context::run_job(self.host.clone(), ticket, call));
                self.futures.push(Box::pin(job.map(move |outcome| (ticket, outcome.ok()))));
                self.handles.insert(ticket, handle);
            }
            Effect::Answer(ticket, frame) => {
                if let Some(waiter) = self.host.take_waiter(ticket) {
                    waiter.send(frame).ok();
                }
            }
            Effect::CallOff(ticket) => {
                self.handles.get(&ticket).into_iter().for_each(AbortHandle::abort)
            }
        }
    }
}

/// A layer may have given its context to a task of its own, which must not wait for ever.
impl Drop for Running {
    fn drop(&mut self) {
        let waiters = lock(&self.host.waiters).take();
        drop(waiters);
        self.host.room.iter().for_each(notify_all);
    }
}
