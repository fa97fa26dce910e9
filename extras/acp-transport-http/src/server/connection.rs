//! One connection, as its requests, its service and its timer share it.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use acp_core::agent::Principal;
use acp_core::rpc::Head;
use acp_core::transport::{Inbound, LinkState};
use acp_core::types::RequestId;
use acp_core::{Account, Limits};
use acp_transport_ws::Refusal;
use acp_transport_ws::extend::{GONE, Host, Standing};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::Instant;

use super::body::Posted;
use super::memory::Memory;
use super::streams::Streams;
use crate::sync::lock;
use crate::wire::{POST_SLOTS, StreamKey};

/// So much may wait for the service before a POST is kept waiting too, and its client with it.
const INBOX_BYTES: u32 = 256 << 10;
/// A small body keeps the whole buffer that it was read into.
const LEAST_COST: u32 = 8 << 10;

pub(super) struct Connection {
    pub(super) principal: Principal,
    pub(super) limits: Arc<Limits>,
    pub(super) standing: Standing,
    pub(super) is_resumable: bool,
    pub(super) arriving: Account,
    /// The readers may be all gone.
    pub(super) reader_left: Notify,
    inbox_room: Arc<Semaphore>,
    state: Mutex<State>,
}

pub(super) struct State {
    pub(super) streams: Streams,
    pub(super) phase: Phase,
    pub(super) hello: Option<Hello>,
    /// When a plain client last had a reader, or a resumable one made a request while it had.
    pub(super) last_sign_of_life: Instant,
    pub(super) absence: Option<Absence>,
    /// What the service was last told.
    pub(super) is_reported_away: bool,

    inbox: VecDeque<(Posted, OwnedSemaphorePermit)>,
    /// The number of the last POST in each slot.
    posts: [u64; POST_SLOTS],
    /// The error that ends the service's input, until it has taken that.
    failure: Option<io::Error>,
    /// Those who poll the service's stream and its sink.
    receiver: Option<Waker>,
    sender: Option<Waker>,
}

/// A connection only ever moves down this list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Open,
    /// The server has ended its input. What the service still says is delivered.
    Stopping,
    /// The service has said all. Each stream ends with this reason, once it has been written.
    Closed(&'static str),
    /// Its client has left, and nothing is delivered.
    Gone,
}

/// The request `initialize`, whose answer goes in the response to its POST.
pub(super) struct Hello {
    pub(super) id: RequestId,
    pub(super) answer: oneshot::Sender<String>,
}

#[derive(Clone, Copy)]
pub(super) struct Absence {
    pub(super) since: Instant,
    pub(super) silent_before: Duration,
}

#[derive(Clone, Copy)]
pub(super) struct PostNumber {
    pub(super) slot: usize,
    pub(super) number: u64,
}

impl Connection {
    pub(super) fn new(
        host: &Host,
        principal: Principal,
        standing: Standing,
        is_resumable: bool,
        memory: Memory,
        hello: Hello,
    ) -> Self {
        let limits = host.limits_for(&principal);
        let state = State {
            streams: Streams::new(&limits, memory, is_resumable),
            phase: Phase::Open,
            hello: Some(hello),
            last_sign_of_life: Instant::now(),
            absence: None,
            is_reported_away: false,
            inbox: VecDeque::new(),
            posts: [0; POST_SLOTS],
            failure: None,
            receiver: None,
            sender: None,
        };
        Self {
            arriving: host.arriving_account(&principal),
            principal,
            limits,
            standing,
            is_resumable,
            reader_left: Notify::new(),
            inbox_room: Arc::new(Semaphore::new(INBOX_BYTES as usize)),
            state: Mutex::new(state),
        }
    }

    /// Makes a change, and wakes the service if it now has something to take or room to send.
    pub(super) fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let value = change(&mut state);
        if state.has_input() {
            state.receiver.take().into_iter().for_each(Waker::wake);
        }
        if state.sender.is_some() && state.streams.has_room() {
            state.sender.take().into_iter().for_each(Waker::wake);
        }
        value
    }

    pub(super) fn check_there(&self) -> Result<(), Refusal> {
        lock(&self.state).check_there()
    }

    /// The client has made a request.
    pub(super) fn hear(&self) {
        if !self.is_resumable {
            return;
        }
        self.with(|state| {
            if state.streams.has_reader() {
                state.last_sign_of_life = Instant::now();
                if state.absence.take().is_some() {
                    tracing::info!("the connection was resumed");
                    self.standing.note_back();
                }
            }
        });
    }

    /// Hands a message to the service, unless it is a repeat.
    pub(super) async fn deliver(
        &self,
        posted: Posted,
        number: Option<PostNumber>,
    ) -> Result<(), Refusal> {
        self.hear();
        let cost = u32::try_from(posted.frame.len()).unwrap_or(u32::MAX);
        let room = self.inbox_room.clone().acquire_many_owned(cost.clamp(LEAST_COST, INBOX_BYTES));
        let room = room.await.map_err(|_| GONE)?;
        self.with(|state| {
            state.check_there()?;
            let is_new = number.is_none_or(|PostNumber { slot, number }| {
                let last = state.posts[slot];
                state.posts[slot] = last.max(number);
                number > last
            });
            // As on a socket, what comes while the connection is being closed is not read.
            if is_new && state.phase == Phase::Open {
                state.inbox.push_back((posted, room));
            }
            Ok(())
        })
    }

    pub(super) fn acknowledge(&self, stream: &StreamKey, count: u64) -> Result<(), Refusal> {
        self.hear();
        self.with(|state| state.check_there().map(|()| state.streams.acknowledge(stream, count)))
    }

    /// The server wants no more input on this connection.
    pub(super) fn stop(&self) {
        self.with(|state| match state.phase {
            Phase::Open if state.streams.has_reader() || state.hello.is_some() => {
                state.phase = Phase::Stopping;
            }
            Phase::Open => self.leave(state, None),
            _ => {}
        });
    }

    /// The service sends no more.
    pub(super) fn close(&self, has_failed: bool) {
        self.with(|state| {
            state.phase = match state.phase {
                Phase::Open | Phase::Stopping if has_failed => Phase::Closed("the agent failed"),
                Phase::Open => Phase::Closed(""),
                Phase::Stopping => {
                    Phase::Closed("the server is shutting down, or has ended the connection")
                }
                Phase::Closed(_) | Phase::Gone => return,
            };
            state.hello = None;
            state.inbox.clear();
            state.streams.ping();
        });
    }

    /// The client has left, or is given up because of `failure`. What it has posted is still read.
    pub(super) fn abandon(&self, failure: Option<io::Error>) {
        self.with(|state| self.leave(state, failure));
    }

    fn leave(&self, state: &mut State, failure: Option<io::Error>) {
        if state.phase == Phase::Open {
            state.failure = failure;
        }
        (state.phase, state.hello) = (Phase::Gone, None);
        state.streams.clear();
        self.inbox_room.close();
        self.reader_left.notify_waiters();
    }

    pub(super) fn poll_input(&self, cx: &Context<'_>) -> Poll<Option<io::Result<Inbound>>> {
        let mut state = lock(&self.state);
        if let Some(inbound) = state.next_inbound() {
            return Poll::Ready(Some(Ok(inbound)));
        }
        if state.phase != Phase::Open {
            return Poll::Ready(state.failure.take().map(Err));
        }
        state.receiver = Some(cx.waker().clone());
        Poll::Pending
    }

    pub(super) fn poll_room(&self, cx: &Context<'_>) -> Poll<()> {
        let mut state = lock(&self.state);
        if state.streams.has_room() {
            return Poll::Ready(());
        }
        state.sender = Some(cx.waker().clone());
        Poll::Pending
    }

    pub(super) fn send(&self, frame: String) {
        self.with(|state| {
            if let Some(hello) = state.hello.take_if(|hello| answers(&frame, &hello.id)) {
                state.last_sign_of_life = Instant::now();
                hello.answer.send(frame).ok();
            } else if matches!(state.phase, Phase::Open | Phase::Stopping) {
                state.streams.push(frame);
            }
        });
    }
}

fn answers(frame: &str, request: &RequestId) -> bool {
    Head::of(frame).is_some_and(|head| head.answered() == Some(request))
}

impl State {
    pub(super) fn check_there(&self) -> Result<(), Refusal> {
        if self.phase == Phase::Gone { Err(GONE) } else { Ok(()) }
    }

    fn has_input(&self) -> bool {
        !self.inbox.is_empty()
            || self.streams.has_news()
            || self.is_reported_away != self.absence.is_some()
            || self.phase != Phase::Open
    }

    /// The service hears of a return before the frames that follow it, and of an absence after those that
    /// came before.
    fn next_inbound(&mut self) -> Option<Inbound> {
        if self.is_reported_away && self.absence.is_none() {
            self.is_reported_away = false;
            return Some(Inbound::Link(LinkState::Back));
        }
        if let Some((session, pace)) = self.streams.next_news() {
            return Some(Inbound::Pace(session, pace));
        }
        if let Some((posted, _room)) = self.inbox.pop_front() {
            return Some(Inbound::Frame(posted.frame));
        }
        let Absence { since, silent_before } = self.absence.filter(|_| !self.is_reported_away)?;
        self.is_reported_away = true;
        Some(Inbound::Link(LinkState::Away { silent_for: silent_before + since.elapsed() }))
    }
}
