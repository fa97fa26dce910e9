//! The agent's side of one connection, as a state machine.
//!
//! This file routes what the client sends. Each sibling adds the methods for one concern.

mod call;
mod callback;
mod config;
mod journal;
mod output;
pub(super) mod plain_text;
mod session;
mod table;
mod turn;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use acp_types::*;
use futures_util::future::AbortRegistration;

pub use self::call::OpenKind;
pub(crate) use self::call::{Call, Change, Opening};
pub(crate) use self::callback::{Callback, CallbackKind};
pub(crate) use self::config::Applied;
pub(crate) use self::journal::{Journal, Notes};
pub(crate) use self::output::{Fence, Update};
pub(crate) use self::session::{Attachment, Step};
use self::session::{Session, Work};
use self::table::Table;
use crate::engine::{Budget, Endpoint, Input, Machine, Timers};
use crate::extensions::Custom;
use crate::settings::{Settings, not_offered};
use crate::{Error, Limits, Result, capabilities, content};

/// What an agent offers on every connection.
#[derive(Clone, Debug)]
pub(crate) struct Offer {
    pub(crate) hello: Arc<InitializeResponse>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) limits: Arc<Limits>,
    pub(crate) budget: Budget,
}

#[derive(Debug)]
pub(crate) enum Task {
    /// Take this session's steps until there are none.
    Session(SessionId),
    Request(RequestId, AbortRegistration, Errand),
    /// Deliver custom notifications until there are none.
    Notifications,
}

/// A request that needs no session to itself.
#[derive(Debug)]
pub(crate) enum Errand {
    Authenticate(AuthenticateRequest),
    Logout,
    List(ListSessionsRequest),
    Changed(Applied),
    Custom(Custom),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Handshake,
    Callback(i64),
    /// The session's present step should be over.
    Step(SessionId),
    /// The session's turn stops waiting for the client to confirm its terminals.
    Terminals(SessionId),
    /// The session's commands are announced once more.
    Commands(SessionId),
    /// After the end of input, what is still running is given up.
    Drain,
}

#[derive(Debug)]
pub(crate) struct AgentMachine {
    rpc: Endpoint<Callback>,
    hello: Arc<InitializeResponse>,
    default_settings: Arc<Settings>,
    client: Option<Arc<InitializeRequest>>,
    /// Whether a request has relied on `client`, which may then no longer change (GAP-3).
    client_is_final: bool,
    /// The outcome of the last `authenticate` or `logout`.
    pub(crate) logged_in: Option<bool>,
    sessions: Table<Box<Session>>,
    attached: usize,
    /// Numbers attachments, openings and turns, so that an old handle never matches a new one.
    last_number: u64,
    next_session_id: u128,
    tasks: VecDeque<Task>,
    timers: Timers<Timer>,
    gave_up: bool,
}

impl AgentMachine {
    pub(crate) fn new(offer: Offer, random: u128) -> Self {
        Self {
            rpc: Endpoint::new(offer.limits, offer.budget),
            hello: offer.hello,
            default_settings: offer.settings,
            client: None,
            client_is_final: false,
            logged_in: None,
            sessions: Table::new(),
            attached: 0,
            last_number: 0,
            next_session_id: random,
            tasks: VecDeque::new(),
            timers: Timers::new(),
            gave_up: false,
        }
    }

    /// Ends the connection unless `initialize` comes soon.
    pub(crate) fn expect_handshake(&mut self) {
        self.set_timer(Timer::Handshake, self.rpc.limits.handshake);
    }

    pub(crate) fn client(&self) -> Result<Arc<InitializeRequest>> {
        self.client.clone().ok_or_else(|| Error::invalid_request("`initialize` must come first"))
    }

    fn set_timer(&mut self, timer: Timer, after: Duration) {
        self.timers.set(timer, self.rpc.after(after));
        self.rpc.outbox.wake_driver();
    }

    fn start(&mut self, task: Task) {
        self.tasks.push_back(task);
        self.rpc.outbox.wake_driver();
    }

    fn start_errand(&mut self, id: &RequestId, errand: Errand) {
        let abort = self.rpc.abortable(id);
        self.start(Task::Request(id.clone(), abort, errand));
    }

    fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    /// An odd step visits every value once, so ids from one seed never repeat (SESS-1).
    fn new_session_id(&mut self) -> SessionId {
        self.next_session_id =
            self.next_session_id.wrapping_add(0x9E37_79B9_7F4A_7C15_F39C_C060_5CED_C835);
        format!("{:032x}", self.next_session_id).into()
    }

    /// Answered on the spot, so a request right behind it finds it done (GAP-2).
    fn initialize(&mut self, id: &RequestId, request: Box<InitializeRequest>) -> Result<()> {
        if self.client_is_final {
            return Err(Error::invalid_request("the connection is already initialized"));
        }
        self.client = Some(request.into());
        self.timers.clear(&Timer::Handshake);
        self.rpc.respond(id, Ok(&*self.hello));
        Ok(())
    }

    fn handle_request(
        &mut self,
        id: &RequestId,
        method: Option<Method>,
        call: Result<Call>,
    ) -> Result<()> {
        if method != Some(Method::Initialize) {
            self.client()?;
            self.client_is_final = true;
        }
        let capabilities = &self.hello.agent_capabilities;
        if let Some(method) =
            method.filter(|method| capabilities::agent_lacks(*method, capabilities).is_some())
        {
            return Err(Error::method_not_found(method.name()));
        }
        match call? {
            Call::Initialize(request) => self.initialize(id, request)?,
            Call::Authenticate(request) => {
                let is_it = |method: &AuthMethod| matches!(method, AuthMethod::Agent(it) if it.id == request.method_id);
                if !self.hello.auth_methods.iter().any(is_it) {
                    return Err(not_offered("login method", request.method_id.as_str()));
                }
                self.start_errand(id, Errand::Authenticate(request));
            }
            Call::Logout => self.start_errand(id, Errand::Logout),
            Call::List(request) => self.start_errand(id, Errand::List(request)),
            Call::Custom(custom) => self.start_errand(id, Errand::Custom(custom)),
            Call::Open(session, opening) => {
                content::check_roots(&opening.roots, capabilities)?;
                let session = session.unwrap_or_else(|| self.new_session_id());
                self.enqueue(session, id, Work::Open(opening))?;
            }
            Call::Prompt(request) => {
                content::check_prompt(&request.prompt, &capabilities.prompt_capabilities)?;
                if self.logged_in == Some(false) {
                    return Err(Error::auth_required());
                }
                self.enqueue(request.session_id.clone(), id, Work::Prompt(request))?;
            }
            Call::Close(session) => self.enqueue(session, id, Work::Close)?,
            Call::Delete(session) => self.enqueue(session, id, Work::Delete)?,
            Call::Change(session, change) => self.change(&session, id, change)?,
            Call::Cancel(_) => return Err(Error::invalid_request("a notification takes no id")),
        }
        Ok(())
    }
}

impl Machine for AgentMachine {
    type Call = Call;
    type Pending = Callback;
    type Task = Task;

    fn rpc(&mut self) -> &mut Endpoint<Callback> {
        &mut self.rpc
    }

    fn handle(&mut self, input: Input<Call>) {
        match input {
            Input::Request { id, method, bytes, call } => {
                if self.rpc.admit(&id, bytes)
                    && let Err(error) = self.handle_request(&id, method, call)
                {
                    self.rpc.fail(&id, &error);
                }
            }
            Input::Notification { call: Call::Cancel(session), .. } => {
                self.cancel_prompts(&session)
            }
            Input::Notification { .. } => {}
            Input::CustomNotification { bytes, call } => {
                if self.client.is_some() && self.rpc.queue_notification(call, bytes) {
                    self.start(Task::Notifications);
                }
            }
            Input::CancelRequest(id) => {
                if let Some(session) = self.rpc.cancel(&id) {
                    self.cancel_job(&session, &id);
                }
            }
            Input::Response { id: RequestId::Number(id), result } => self.complete(id, result),
            Input::Response { .. } => {}
            Input::Malformed(malformed) => {
                for id in self.rpc.reject(&malformed) {
                    self.lose_answer(id, malformed.error.clone());
                }
            }
        }
    }

    fn handle_timeouts(&mut self) -> Option<Duration> {
        while let Some(timer) = self.timers.pop_due(self.rpc.now) {
            match timer {
                Timer::Handshake => {
                    self.handle_end(Error::disconnected("`initialize` did not come in time"))
                }
                Timer::Callback(id) => self.time_out(id),
                Timer::Step(session) => self.give_up(&session),
                Timer::Terminals(session) => self.stop_waiting_for_terminals(&session),
                Timer::Commands(session) => self.repeat_commands(&session),
                Timer::Drain => {
                    self.rpc.abort_all(&Error::cancelled("the connection is closing"));
                    self.sessions.values_mut().for_each(|session| session.evict());
                    self.gave_up = true;
                }
            }
        }
        self.timers.next_deadline()
    }

    /// GAP-20
    fn handle_end(&mut self, cause: Error) {
        if self.rpc.ended.is_some() {
            return;
        }
        tracing::debug!(%cause, "end of input");
        self.rpc.ended = Some(cause.clone());
        for id in self.sessions.ids() {
            self.cancel_prompts(&id);
        }
        while let Some(id) = self.rpc.pending.keys().next().copied() {
            self.lose_answer(id, cause.clone());
        }
        self.sessions.values_mut().for_each(|session| session.task.wake());
        self.set_timer(Timer::Drain, self.rpc.limits.settle);
    }

    fn abandon(&mut self, id: i64) {
        self.withdraw(id, Error::cancelled("the call was dropped"));
    }

    fn poll_task(&mut self) -> Option<Task> {
        self.tasks.pop_front()
    }

    fn wants_input(&self) -> bool {
        self.rpc.wants_input()
    }

    fn is_done(&self) -> bool {
        self.gave_up || (self.rpc.ended.is_some() && self.sessions.is_empty() && self.rpc.is_idle())
    }
}
