//! The machine behind its lock, and all that waits on it. The handles and the driver share this.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Waker};

use acp_types::{
    InitializeResponse, Json, MessageMcpRequest, Notification, Request, SessionId, watch_repairs,
};
use futures_channel::oneshot;
use futures_util::future::{AbortHandle, AbortRegistration};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::habits::Habits;
use super::machine::{
    CallId, Callback, CallbackId, ClientMachine, Command, Encoder, Event, Opening, Response,
    SessionEvent, SessionKey,
};
use super::mcp::McpHandlers;
use super::setup::SessionSetup;
use super::terminals::TerminalTable;
use super::writes::Writes;
use crate::driver::DriverHandle;
use crate::error::{Error, Result};
use crate::extensions::{Extensions, check_own_name};
use crate::files::{ReadFiles, Roots, WriteFiles};
use crate::rpc::{CustomCall, Reply};
use crate::sync::{lock, notify_all, wait_for};
use crate::terminals::Terminals;

/// The user's code. None of it runs under the lock.
#[derive(Clone, Default)]
pub(super) struct Handlers {
    pub(super) reader: Option<Arc<dyn ReadFiles>>,
    pub(super) writer: Option<Arc<dyn WriteFiles>>,
    pub(super) terminals: Option<Arc<dyn Terminals>>,
    pub(super) extensions: Extensions<AgentHandle>,
}

pub(super) struct Shared {
    pub(super) state: Mutex<State>,
    pub(super) encoder: Encoder,
    pub(super) driver: DriverHandle,
    pub(super) handlers: Handlers,
    pub(super) writes: Writes,
    /// Known once the agent has given its name.
    pub(super) habits: OnceLock<Habits>,
    pub(super) question_settled: event_listener::Event,
    room_made: event_listener::Event,
}

pub(super) struct State {
    pub(super) machine: ClientMachine,
    /// Whether the driver has stopped reading, and so must be woken to go on.
    pub(super) is_paused: bool,
    /// What the driver has yet to spawn, in the order of the agent's frames.
    pub(super) tasks: Vec<Task>,
    pub(super) aborts: BTreeMap<CallbackId, AbortHandle>,
    pub(super) openers: BTreeMap<SessionKey, oneshot::Sender<Result<SessionId>>>,
    initializer: Option<oneshot::Sender<Result<Arc<InitializeResponse>>>>,
    callers: BTreeMap<CallId, oneshot::Sender<Result<Reply>>>,
    readers: BTreeMap<SessionKey, Waker>,
    terminals: BTreeMap<SessionKey, Arc<TerminalTable>>,
    mcp_servers: BTreeMap<SessionKey, Arc<McpHandlers>>,
}

/// Work that runs user code.
pub(super) enum Task {
    Callback {
        id: CallbackId,
        withdrawal: AbortRegistration,
        roots: Arc<Roots>,
        terminals: Arc<TerminalTable>,
        callback: Box<Callback>,
    },
    McpRequest {
        id: CallbackId,
        withdrawal: AbortRegistration,
        servers: Arc<McpHandlers>,
        request: Box<MessageMcpRequest>,
    },
    CustomRequest(CallbackId, AbortRegistration, CustomCall),
    /// Deliver custom notifications until there are none.
    Notifications,
    EndTerminals(Arc<TerminalTable>),
    DropMcpServers(Arc<McpHandlers>),
}

impl Shared {
    pub(super) fn new(
        machine: ClientMachine,
        driver: DriverHandle,
        handlers: Handlers,
        initializer: oneshot::Sender<Result<Arc<InitializeResponse>>>,
    ) -> Self {
        Self {
            encoder: machine.encoder().clone(),
            state: Mutex::new(State {
                machine,
                is_paused: false,
                tasks: Vec::new(),
                aborts: BTreeMap::new(),
                openers: BTreeMap::new(),
                initializer: Some(initializer),
                callers: BTreeMap::new(),
                readers: BTreeMap::new(),
                terminals: BTreeMap::new(),
                mcp_servers: BTreeMap::new(),
            }),
            driver,
            handlers,
            writes: Writes::default(),
            habits: OnceLock::new(),
            question_settled: event_listener::Event::new(),
            room_made: event_listener::Event::new(),
        }
    }

    pub(super) fn inspect<T>(&self, look: impl FnOnce(&ClientMachine) -> T) -> T {
        look(&lock(&self.state).machine)
    }

    /// Changes the machine from any task but the driver's.
    pub(super) fn act<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let result = change(&mut state);
        self.dispatch(&mut state);
        drop(state);
        self.driver.wake();
        result
    }

    /// Waits for room in the outbox, then runs `send`. A future that is dropped has sent nothing.
    pub(super) async fn send<T>(&self, send: impl FnOnce(&mut State) -> T) -> T {
        let mut send = Some(send);
        let attempt = || self.act(|state| Some(send.take_if(|_| state.machine.has_room())?(state)));
        wait_for(&self.room_made, attempt).await
    }

    /// Starts to open a session. `prepare` runs in the same step, before the agent can say anything of it.
    pub(super) async fn open(
        &self,
        opening: Opening,
        setup: SessionSetup,
        prepare: impl FnOnce(&mut State, SessionKey),
    ) -> Result<SessionKey> {
        let (request, servers) = setup.into_parts(&*self.driver.runtime);
        let servers = (!servers.is_empty()).then(|| Arc::new(servers));
        let start = |state: &mut State| {
            let key = state.machine.open(opening, request, self.driver.runtime.now())?;
            state.mcp_servers.extend(servers.clone().map(|servers| (key, servers)));
            prepare(state, key);
            Ok(key)
        };
        self.send(start).await
    }

    /// Makes a call and waits for its answer. If the future is dropped, the agent is told.
    pub(super) async fn call<T: DeserializeOwned>(&self, command: Command) -> Result<T> {
        // An agent that has stopped reading must not keep a session from being cancelled and closed.
        let needs_room = !command.is_close();
        let (caller, answer) = oneshot::channel();
        let start = |state: &mut State| {
            let call = state.machine.call(command, self.driver.runtime.now());
            call.inspect(|call| _ = state.callers.insert(*call, caller))
        };
        let call = if needs_room { self.send(start).await } else { self.act(start) }?;
        let mut in_flight = InFlight { shared: self, call: Some(call) };
        let reply = received(answer).await;
        in_flight.call = None;
        let (answer, repair) = watch_repairs(|| reply?.parse());
        if repair.is_some() {
            self.act(|state| state.machine.report_repair("an answer", repair));
        }
        answer
    }

    /// Every chunk passes here, so it wakes the driver only if that has paused.
    pub(super) fn poll_read(
        &self,
        key: SessionKey,
        cx: &Context<'_>,
    ) -> Poll<Option<SessionEvent>> {
        let mut state = lock(&self.state);
        let event = state.machine.read(key);
        if event.is_pending() {
            let reader = state.readers.entry(key).or_insert_with(|| cx.waker().clone());
            reader.clone_from(cx.waker());
        }
        if state.is_paused && state.machine.wants_input() {
            state.is_paused = false;
            drop(state);
            self.driver.wake();
        }
        event
    }

    pub(super) fn forget(&self, key: SessionKey) {
        self.act(|state| {
            state.machine.forget(key);
            state.readers.remove(&key);
        });
    }

    /// Passes each of the machine's events on to whoever waits for it.
    pub(super) fn dispatch(&self, state: &mut State) {
        while let Some(event) = state.machine.poll_event() {
            match event {
                Event::Readable(key) => {
                    state.readers.get(&key).into_iter().for_each(Waker::wake_by_ref);
                }
                Event::Writable => notify_all(&self.room_made),
                Event::Settled(_) => notify_all(&self.question_settled),
                Event::Initialized(hello) => {
                    if let Ok(hello) = &hello {
                        self.habits.get_or_init(|| Habits::of(hello));
                    }
                    deliver(state.initializer.take(), hello);
                }
                Event::Opened(key, result) => deliver(state.openers.remove(&key), result),
                Event::Answered(call, result) => deliver(state.callers.remove(&call), result),
                Event::Callback { id, session, roots, callback } => {
                    let withdrawal = state.withdrawal(&id);
                    let terminals = state.terminals.entry(session).or_default().clone();
                    state.tasks.push(Task::Callback { id, withdrawal, roots, terminals, callback });
                }
                Event::McpRequest { id, session, request } => {
                    let withdrawal = state.withdrawal(&id);
                    let servers = state.mcp_servers.get(&session).cloned().unwrap_or_default();
                    state.tasks.push(Task::McpRequest { id, withdrawal, servers, request });
                }
                Event::CustomRequest(id, call) => {
                    match self.handlers.extensions.check_request(&call.method) {
                        Ok(()) => {
                            let withdrawal = state.withdrawal(&id);
                            state.tasks.push(Task::CustomRequest(id, withdrawal, call));
                        }
                        Err(error) => {
                            state.machine.report_unserved(&call.method);
                            state.machine.respond(Response::failure(id, &error));
                        }
                    }
                }
                Event::Withdrawn(id) => {
                    state.aborts.remove(&id).iter().for_each(AbortHandle::abort)
                }
                Event::Notified => state.tasks.push(Task::Notifications),
                Event::Ended(key) => {
                    state.tasks.extend(state.terminals.remove(&key).map(Task::EndTerminals));
                    state.tasks.extend(state.mcp_servers.remove(&key).map(Task::DropMcpServers));
                }
            }
        }
    }
}

impl State {
    /// Lets the agent abort the task that will serve `id`.
    fn withdrawal(&mut self, id: &CallbackId) -> AbortRegistration {
        let (abort, withdrawal) = AbortHandle::new_pair();
        self.aborts.insert(id.clone(), abort);
        withdrawal
    }
}

fn deliver<T>(waiter: Option<oneshot::Sender<T>>, value: T) {
    if let Some(waiter) = waiter {
        waiter.send(value).ok();
    }
}

/// What [`deliver`] was given.
pub(super) async fn received<T>(receiver: oneshot::Receiver<Result<T>>) -> Result<T> {
    receiver.await.unwrap_or_else(|_| Err(Error::disconnected("the connection has ended")))
}

/// Abandons a call whose future is dropped before it has the answer.
struct InFlight<'a> {
    shared: &'a Shared,
    call: Option<CallId>,
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        if let Some(call) = self.call {
            self.shared.act(|state| {
                state.machine.abandon(call);
                state.callers.remove(&call);
            });
        }
    }
}

/// The agent at the other end of a connection, for custom methods. It does not keep the connection
/// open.
#[derive(Clone)]
pub struct AgentHandle(pub(super) Arc<Shared>);

impl AgentHandle {
    /// Sends a custom request, whose name starts with `_`. Dropping the future cancels it.
    pub async fn request<R: Request>(&self, params: R) -> Result<R::Response> {
        check_own_name(R::METHOD)?;
        self.send_request(R::METHOD, params).await
    }

    /// Sends a custom notification, whose name starts with `_`.
    pub async fn notify<N: Notification>(&self, params: N) -> Result<()> {
        check_own_name(N::METHOD)?;
        self.send_notification(N::METHOD, params).await
    }

    /// Sends a request of any name that the protocol does not reserve.
    pub async fn request_raw(&self, method: &str, params: &Json) -> Result<Json> {
        self.send_request(method, params).await
    }

    /// Sends a notification of any name that the protocol does not reserve.
    pub async fn notify_raw(&self, method: &str, params: &Json) -> Result<()> {
        self.send_notification(method, params).await
    }

    async fn send_request<T: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<T> {
        let request = self.0.encoder.request(method, &params)?;
        drop(params);
        self.0.call(Command::Custom(request)).await
    }

    async fn send_notification(&self, method: &str, params: impl Serialize) -> Result<()> {
        let notification = self.0.encoder.notification(method, &params)?;
        drop(params);
        self.0.send(|state| state.machine.notify(notification)).await?;
        self.0.driver.pace().await;
        Ok(())
    }
}

impl fmt::Debug for AgentHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentHandle").finish_non_exhaustive()
    }
}
