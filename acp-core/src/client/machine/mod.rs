//! The client's side of one connection, as a state machine.
//!
//! This file routes what the agent sends. Each sibling adds the methods for one concern.

mod call;
mod outgoing;
mod permission;
mod session;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use acp_types::{ClientCapabilities, Method, RequestId, SessionId, SessionNotification};
use futures_util::future::AbortRegistration;

pub(crate) use self::call::{Call, Errand};
use self::outgoing::Pending;
pub(crate) use self::outgoing::Purpose;
use self::permission::Question;
use self::session::Session;
pub(crate) use self::session::{Queued, SessionKey};
use super::terminals::Workspace;
use crate::engine::{Budget, Endpoint, Input, Machine, Timers};
use crate::extensions::Custom;

use crate::{Error, Limits, Result, capabilities};

#[derive(Debug)]
pub(crate) enum Task {
    Errand(RequestId, AbortRegistration, Arc<Workspace>, Errand),
    Custom(RequestId, AbortRegistration, Custom),
    /// Deliver custom notifications until there are none.
    Notifications,
    /// End the terminals of a session that is over.
    Release(Arc<Workspace>),
}

#[derive(Debug)]
pub(crate) struct ClientMachine {
    rpc: Endpoint<Pending>,
    capabilities: ClientCapabilities,
    /// Whether the agent serves `session/close`.
    pub(crate) can_close: bool,
    sessions: BTreeMap<SessionId, Session>,
    /// Updates for sessions whose id the agent has yet to tell us (GAP-11).
    early: Vec<(SessionNotification, usize)>,
    /// The size of `early` and of all sessions' events.
    unread_bytes: usize,
    /// Permission requests that wait for the user, by a number of ours, since agents reuse ids.
    questions: BTreeMap<u64, Question>,
    last_question: u64,
    tasks: VecDeque<Task>,
    /// When a cancelled turn must have ended.
    timers: Timers<SessionId>,
}

impl ClientMachine {
    pub(crate) fn new(limits: Arc<Limits>, capabilities: ClientCapabilities) -> Self {
        Self {
            rpc: Endpoint::new(limits, Budget::default()),
            capabilities,
            can_close: false,
            sessions: BTreeMap::new(),
            early: Vec::new(),
            unread_bytes: 0,
            questions: BTreeMap::new(),
            last_question: 0,
            tasks: VecDeque::new(),
            timers: Timers::new(),
        }
    }

    /// Ends the connection from our side. Many agents go on working at the end of input unless they
    /// are told to cancel.
    pub(crate) fn hang_up(&mut self) {
        for id in self.sessions.keys().cloned().collect::<Vec<_>>() {
            self.cancel(&id, None);
        }
        self.handle_end(Error::disconnected("the connection was closed"));
    }

    fn start(&mut self, task: Task) {
        self.tasks.push_back(task);
        self.rpc.outbox.wake_driver();
    }

    fn handle_request(
        &mut self,
        id: &RequestId,
        method: Option<Method>,
        bytes: usize,
        call: Result<Call>,
    ) -> Result<()> {
        if let Some(method) = method
            .filter(|method| capabilities::client_lacks(*method, &self.capabilities).is_some())
        {
            return Err(Error::method_not_found(method.name()));
        }
        let task = match call? {
            Call::Permission(request) => return self.ask(id, bytes, request),
            Call::Errand(session, errand) => {
                Task::Errand(id.clone(), self.rpc.abortable(id), self.workspace(&session)?, errand)
            }
            Call::Custom(custom) => Task::Custom(id.clone(), self.rpc.abortable(id), custom),
            Call::Update(_) => return Err(Error::invalid_request("a notification takes no id")),
        };
        self.start(task);
        Ok(())
    }
}

impl Machine for ClientMachine {
    type Call = Call;
    type Pending = Pending;
    type Task = Task;

    fn rpc(&mut self) -> &mut Endpoint<Pending> {
        &mut self.rpc
    }

    fn handle(&mut self, input: Input<Call>) {
        match input {
            _ if self.rpc.ended.is_some() => {}
            Input::Request { id, method, bytes, call } => {
                if self.rpc.admit(&id, bytes)
                    && let Err(error) = self.handle_request(&id, method, bytes, call)
                {
                    self.rpc.fail(&id, &error);
                }
            }
            Input::Notification { bytes, call: Call::Update(update) } => self.update(update, bytes),
            Input::Notification { .. } => {}
            Input::CustomNotification { bytes, call } => {
                if self.rpc.queue_notification(call, bytes) {
                    self.start(Task::Notifications);
                }
            }
            Input::CancelRequest(id) => {
                self.rpc.cancel(&id);
                self.withdraw_question(&id);
            }
            Input::Response { id: RequestId::Number(id), result } => self.complete(id, result),
            Input::Response { .. } => {}

            Input::Malformed(malformed) => {
                for id in self.rpc.reject(&malformed) {
                    self.lose_answer(id, malformed.error.clone());
                }
            }
        }
        if self.unread_bytes > self.rpc.limits.unread_bytes_hard {
            self.handle_end(Error::limit("unread_bytes_hard", self.rpc.limits.unread_bytes_hard));
        }
    }

    fn handle_timeouts(&mut self) -> Option<Duration> {
        while let Some(session) = self.timers.pop_due(self.rpc.now) {
            self.give_up_turn(&session);
        }
        self.timers.next_deadline()
    }

    fn handle_end(&mut self, cause: Error) {
        if self.rpc.ended.is_some() {
            return;
        }
        tracing::debug!("the connection has ended");
        self.rpc.ended = Some(cause.clone());
        while let Some(id) = self.rpc.pending.keys().next().copied() {
            self.complete(id, Err(cause.clone()));
        }
        for id in self.sessions.keys().cloned().collect::<Vec<_>>() {
            self.end_session(&id, &cause);
        }
        self.rpc.abort_all(&Error::cancelled("the connection is closing"));
        self.rpc.outbox.wake_driver();
    }

    fn abandon(&mut self, id: i64) {
        self.abandon_call(id);
    }

    fn poll_task(&mut self) -> Option<Task> {
        self.tasks.pop_front()
    }

    /// A slow reader of events slows the agent down. But the user may be waiting for some answer
    /// before reading on, and then pausing would deadlock.
    fn wants_input(&self) -> bool {
        let may_pause = || {
            !self.rpc.outbox.has_waiters()
                && self.rpc.pending.values().all(|call| self.is_unhurried(call))
        };
        self.rpc.wants_input()
            && !(self.unread_bytes > self.rpc.limits.unread_bytes_soft && may_pause())
    }

    fn is_done(&self) -> bool {
        self.rpc.ended.is_some()
    }
}
