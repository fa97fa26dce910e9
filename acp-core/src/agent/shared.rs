//! The machines behind their locks, and what carries their messages and effects.
//!
//! Nothing here decides anything. The order of locks is session, then connection: a session hands
//! its output over while it is still locked, so its log and the wire have one order.

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Poll, Waker};
use std::time::SystemTime;

use acp_types::{RequestId, SessionId};
use async_lock::Semaphore;
use event_listener::Event;
use futures_channel::oneshot;
use futures_util::future::AbortHandle;

use super::machine::{
    AgentConfig, Answer, Attachment, CallId, ClientInfo, Connection, ConnectionId, Effect, Fence,
    HistoryKind, Job, Session, SessionInput, Ticket,
};
use super::mcp_inboxes::McpInboxes;
use super::remote::RemoteAccess;
use crate::budget::Budget;
use crate::driver::DriverHandle;
use crate::error::{Error, Result, quoted};
use crate::file_order::FileOrder;
use crate::files::{ReadFiles, WriteFiles};
use crate::peer::Principal;
use crate::rpc::Reply;
use crate::runtime::{BoxFuture, Runtime};
use crate::store::{Epoch, SessionStore};
use crate::sync::{lock, notify_all, wait_for};
use crate::terminals::Terminals;

/// A server, as its sessions and handles see it. The server itself knows the agent, which is given
/// those handles, so they reach it only through this.
pub(super) trait Host: Send + Sync {
    fn shared(&self) -> &SharedServer;

    /// Starts a job on a new task. That of a prompt stays for the [next](SharedSession::next_turn).
    fn start(self: Arc<Self>, job: StartedJob);

    /// Whether there is a store, and that has a session `id` of the same principal as `session`.
    fn is_stored<'a>(
        &'a self,
        session: &'a SharedSession,
        id: &'a SessionId,
    ) -> BoxFuture<'a, Result<bool>>;
}

type AccessOf = Box<dyn Fn(&Principal) -> Arc<RemoteAccess> + Send + Sync>;

/// What all connections and sessions of a server have in common.
pub(super) struct SharedServer {
    pub(super) config: Arc<AgentConfig>,
    pub(super) budget: Budget,
    pub(super) sessions: Mutex<HashMap<(Principal, SessionId), Arc<SharedSession>>>,
    pub(super) local_files: Option<Arc<dyn LocalFiles>>,
    pub(super) local_terminals: Option<Arc<dyn Terminals>>,
    pub(super) remote_access: AccessOf,
    /// Whether prompts are refused, because the server is shutting down.
    pub(super) is_draining: AtomicBool,
    pub(super) file_order: FileOrder,
    pub(super) threads: Arc<Semaphore>,
}

pub(super) trait LocalFiles: ReadFiles + WriteFiles {}

impl<T: ReadFiles + WriteFiles> LocalFiles for T {}

pub(super) struct SharedConnection {
    pub(super) id: ConnectionId,
    pub(super) host: Arc<dyn Host>,
    /// The server's, with its principal's limits.
    pub(super) config: Arc<AgentConfig>,
    pub(super) driver: DriverHandle,
    pub(super) state: Mutex<ConnectionState>,
    pub(super) unblocked: Event,
    /// A load holds a page of its history while it waits for the client, so only a few may at once.
    pub(super) history_pages: Semaphore,
    pub(super) mcp_inboxes: McpInboxes,
}

pub(super) struct ConnectionState {
    pub(super) machine: Connection,
    /// Who waits for the answer to a custom request.
    pub(super) callers: BTreeMap<CallId, oneshot::Sender<Result<Reply>>>,
    /// The tasks that serve the client's requests.
    pub(super) tasks: BTreeMap<RequestId, AbortHandle>,
}

pub(super) struct SharedSession {
    pub(super) principal: Principal,
    pub(super) host: Arc<dyn Host>,
    pub(super) config: Arc<AgentConfig>,
    pub(super) runtime: Arc<dyn Runtime>,
    pub(super) span: tracing::Span,
    /// The agent's own state, whenever no job has it.
    pub(super) agent_state: Mutex<Option<Box<dyn Any + Send>>>,
    state: Mutex<SessionState>,
    stopped: Event,
    unblocked: Event,
}

struct SessionState {
    machine: Session,
    /// Those that the machine may have output for. There is one, except during a takeover.
    connections: Vec<Arc<SharedConnection>>,
    callers: BTreeMap<CallId, oneshot::Sender<Result<Answer>>>,
    /// The task that ran the last turn, while it waits for the next.
    idle_task: Option<Waker>,
    /// What that task has been woken for.
    next_turn: Option<StartedJob>,
    /// Whether anyone may be waiting for `stopped`, which costs a lock even if nobody is.
    awaits_stop: bool,
    claim: Option<Box<StoreClaim>>,
    /// It has left the server's table, and takes no more input.
    is_retired: bool,
}

/// A session's epoch in the store, which is released when this is dropped.
pub(super) struct StoreClaim {
    pub(super) store: Arc<dyn SessionStore>,
    pub(super) id: SessionId,
    pub(super) epoch: Epoch,
}

impl Drop for StoreClaim {
    fn drop(&mut self) {
        self.store.release(&self.id, self.epoch);
    }
}

pub(super) struct StartedJob {
    pub(super) session: Arc<SharedSession>,
    pub(super) ticket: Ticket,
    pub(super) job: Job,
    /// Who had the session when the job started.
    pub(super) owner: Option<(Arc<SharedConnection>, Arc<Attachment>, Fence)>,
}

impl SharedConnection {
    /// For a change from any task but the driver's.
    pub(super) fn with<T>(&self, change: impl FnOnce(&mut ConnectionState) -> T) -> T {
        let value = change(&mut lock(&self.state));
        self.driver.wake();
        value
    }

    /// Hands `input` to its session, and makes that if there is none.
    pub(super) fn route(self: &Arc<Self>, mut input: SessionInput) {
        let server = self.host.shared();
        if input.is_prompt() && server.is_draining.load(Ordering::SeqCst) {
            return self.refuse(&input, &Error::draining());
        }
        let key = (input.client().peer().principal().clone(), input.session().clone());
        loop {
            let mut sessions = lock(&server.sessions);
            let session = match sessions.get(&key) {
                Some(session) => session.clone(),
                None => {
                    let limit = server.config.limits.server_sessions;
                    if sessions.len() >= limit && input.is_opening() {
                        drop(sessions);
                        return self.refuse(&input, &Error::limit("server_sessions", limit));
                    }
                    let session = SharedSession::new(self, key.clone());
                    sessions.entry(key.clone()).or_insert(session).clone()
                }
            };
            drop(sessions);
            // A session that retires in this moment gives the input back.
            match session.receive(self, input) {
                Some(returned) => input = returned,
                None => return,
            }
        }
    }

    fn refuse(&self, input: &SessionInput, error: &Error) {
        if let Some(refusal) = input.refusal(error) {
            let now = || self.driver.runtime.now();
            self.with(|state| state.machine.handle_output(input.session(), refusal, now));
        }
    }
}

impl SharedSession {
    fn new(connection: &SharedConnection, (principal, id): (Principal, SessionId)) -> Arc<Self> {
        let machine = Session::new(connection.config.clone(), id.clone());
        let (connections, callers) = (Vec::with_capacity(1), BTreeMap::new());
        Arc::new(Self {
            span: tracing::info_span!("session", id = %quoted(id.as_str())),
            principal,
            host: connection.host.clone(),
            config: connection.config.clone(),
            runtime: connection.driver.runtime.clone(),
            agent_state: Mutex::new(None),
            state: Mutex::new(SessionState {
                machine,
                connections,
                callers,
                idle_task: None,
                next_turn: None,
                awaits_stop: false,
                claim: None,
                is_retired: false,
            }),
            stopped: Event::new(),
            unblocked: Event::new(),
        })
    }

    fn receive(
        self: &Arc<Self>,
        from: &Arc<SharedConnection>,
        input: SessionInput,
    ) -> Option<SessionInput> {
        let now = self.time_of_day();
        self.with_state(|state| {
            if state.is_retired {
                return Some(input);
            }
            if state.connections.iter().all(|known| known.id != from.id) {
                state.connections.push(from.clone());
            }
            state.machine.handle_input(input, now);
            None
        })
    }

    /// The machine needs it only for what it stores.
    pub(super) fn time_of_day(&self) -> SystemTime {
        match self.config.history {
            HistoryKind::Store => self.runtime.wall_time(),
            _ => SystemTime::UNIX_EPOCH,
        }
    }

    /// Releases the claim that it had, and returns that one's epoch.
    pub(super) fn replace_claim(&self, claim: Option<StoreClaim>) -> Option<Epoch> {
        std::mem::replace(&mut lock(&self.state).claim, claim.map(Box::new)).map(|old| old.epoch)
    }

    pub(super) fn id(&self) -> SessionId {
        self.read(|machine| machine.id().clone())
    }

    /// Gives a new session another id, here and in the server's table. Returns false if that has it.
    pub(super) fn rename(self: &Arc<Self>, fence: Fence, id: &SessionId) -> Result<bool> {
        self.with(|machine| {
            let mut sessions = lock(&self.host.shared().sessions);
            let [old, new] = [machine.id(), id].map(|id| (self.principal.clone(), id.clone()));
            if sessions.contains_key(&new) {
                return Ok(false);
            }
            machine.set_id(fence, id)?;
            sessions.remove(&old).map(|session| sessions.insert(new, session));
            self.span.record("id", tracing::field::display(quoted(id.as_str())));
            Ok(true)
        })
    }

    /// The request that `job` serves, and where it came from.
    pub(super) fn request_of(
        &self,
        job: Ticket,
    ) -> Option<(Arc<SharedConnection>, Arc<ClientInfo>, RequestId)> {
        let state = lock(&self.state);
        let (client, request) = state.machine.request_of(job)?;
        Some((state.connection(client.connection())?.clone(), client.clone(), request.clone()))
    }

    /// Looks at the machine.
    pub(super) fn read<T>(&self, look: impl FnOnce(&Session) -> T) -> T {
        look(&lock(&self.state).machine)
    }

    /// Makes a call to the machine, and carries out all that comes of it.
    pub(super) fn with<T>(self: &Arc<Self>, call: impl FnOnce(&mut Session) -> T) -> T {
        self.with_state(|state| call(&mut state.machine))
    }

    /// Makes a call to the machine until it is no longer pending. A future that is dropped has done
    /// nothing.
    pub(super) async fn when_ready<T>(
        self: &Arc<Self>,
        mut call: impl FnMut(&mut Session) -> Poll<T>,
    ) -> T {
        wait_for(&self.unblocked, move || ready_value(self.with(&mut call))).await
    }

    /// Makes a request to the client through `call`, and waits for the answer. If the future is
    /// dropped before that, the request is withdrawn.
    pub(super) async fn ask_client(
        self: &Arc<Self>,
        mut call: impl FnMut(&mut Session) -> Poll<Result<CallId>>,
    ) -> Result<Answer> {
        let sent = wait_for(&self.unblocked, move || {
            self.with_state(|state| {
                let id = ready_value(call(&mut state.machine))?;
                Some(id.map(|id| self.expect_answer(state, id)))
            })
        });
        sent.await?.receive().await
    }

    /// As [`ask_client`](Self::ask_client), for a request that needs no credit and may not be made.
    pub(super) fn ask_client_now(
        self: &Arc<Self>,
        call: impl FnOnce(&mut Session) -> Option<CallId>,
    ) -> Option<AwaitedAnswer> {
        self.with_state(|state| call(&mut state.machine).map(|id| self.expect_answer(state, id)))
    }

    fn expect_answer(self: &Arc<Self>, state: &mut SessionState, id: CallId) -> AwaitedAnswer {
        let (sender, receiver) = oneshot::channel();
        state.callers.insert(id, sender);
        AwaitedAnswer { session: self.clone(), id: Some(id), receiver }
    }

    /// Completes once `job` is no longer wanted.
    pub(super) async fn stopped(&self, job: Ticket) {
        let check = || {
            let mut state = lock(&self.state);
            state.awaits_stop = true;
            (!state.machine.is_wanted(job)).then_some(())
        };
        wait_for(&self.stopped, check).await;
    }

    /// The session's next prompt, or `None` once it has retired. A turn that begins as the last one ends
    /// gets a task of its own, so this is also `None` if another task waits already.
    pub(super) async fn next_turn(&self) -> Option<StartedJob> {
        let mut is_waiting = false;
        poll_fn(|cx| {
            let mut state = lock(&self.state);
            let has_waiter = state.idle_task.is_some() || state.next_turn.is_some();
            if !std::mem::replace(&mut is_waiting, true) && has_waiter {
                return Poll::Ready(None);
            }
            if state.next_turn.is_some() || state.is_retired {
                return Poll::Ready(state.next_turn.take());
            }
            state.idle_task = Some(cx.waker().clone());
            Poll::Pending
        })
        .await
    }

    /// Takes the session out of the server's table, so that the next input for it makes a new one.
    pub(super) fn retire(&self) {
        self.retire_locked(&mut lock(&self.state));
    }

    fn retire_locked(&self, state: &mut SessionState) {
        if !std::mem::replace(&mut state.is_retired, true) {
            lock(&self.host.shared().sessions)
                .remove(&(self.principal.clone(), state.machine.id().clone()));
            (state.next_turn, state.claim) = (None, None);
            state.idle_task.take().into_iter().for_each(Waker::wake);
        }
    }

    fn with_state<T>(self: &Arc<Self>, call: impl FnOnce(&mut SessionState) -> T) -> T {
        let mut state = lock(&self.state);
        let value = call(&mut state);
        // Before the answer to a close goes out, so that its client finds the room that it has made.
        if state.machine.is_finished() {
            self.retire_locked(&mut state);
        }
        state.deliver_outputs();
        if let Some(effect) = state.machine.poll_effect() {
            self.carry_out(state, effect);
        }
        value
    }

    /// Carries out `first`, and the effects that follow it.
    fn carry_out(self: &Arc<Self>, mut state: MutexGuard<'_, SessionState>, first: Effect) {
        // Nearly always there is at most one job, which then needs no list.
        let (mut first_job, mut more_jobs, mut next) = (None, Vec::new(), Some(first));
        let mut idle_task = None;
        while let Some(effect) = next.take().or_else(|| state.machine.poll_effect()) {
            match effect {
                Effect::Start(ticket, job) => {
                    let job =
                        StartedJob { session: self.clone(), ticket, job, owner: state.owner() };
                    if matches!(job.job, Job::Prompt(_)) && state.idle_task.is_some() {
                        (idle_task, state.next_turn) = (state.idle_task.take(), Some(job));
                    } else if first_job.is_none() {
                        first_job = Some(job)
                    } else {
                        more_jobs.push(job)
                    }
                }
                Effect::Stop(_) if std::mem::take(&mut state.awaits_stop) => {
                    notify_all(&self.stopped)
                }
                Effect::Stop(_) => {}
                Effect::Unblocked => notify_all(&self.unblocked),
                Effect::Answered(id, answer) => {
                    drop(state.callers.remove(&id).map(|it| it.send(answer)))
                }
            }
        }
        // A runtime that is shutting down drops a task on the spot, and that takes this lock.
        drop(state);
        idle_task.into_iter().for_each(Waker::wake);
        if let Some(job) = first_job {
            self.host.clone().start(job);
            more_jobs.into_iter().for_each(|job| self.host.clone().start(job));
        }
    }
}

impl SessionState {
    fn connection(&self, id: ConnectionId) -> Option<&Arc<SharedConnection>> {
        self.connections.iter().find(|connection| connection.id == id)
    }

    fn owner(&self) -> Option<(Arc<SharedConnection>, Arc<Attachment>, Fence)> {
        let (attachment, fence) = self.machine.owner()?;
        Some((
            self.connection(attachment.client().connection())?.clone(),
            attachment.clone(),
            fence,
        ))
    }

    fn deliver_outputs(&mut self) {
        while let Some(output) = self.machine.poll_output() {
            if let Some(connection) = self.connection(output.connection()) {
                let now = || connection.driver.runtime.now();
                let mut state = lock(&connection.state);
                // A driver that has frames to write will come back by itself.
                let is_news = !output.is_only_a_frame() || !state.machine.has_output();
                state.machine.handle_output(self.machine.id(), output, now);
                drop(state);
                if is_news {
                    connection.driver.wake();
                }
            }
        }
        if self.connections.len() > 1 || self.is_retired {
            self.connections.retain(|connection| self.machine.involves(connection.id));
        }
    }
}

/// The answer to a request that has been sent. Dropping it withdraws the request.
pub(super) struct AwaitedAnswer {
    session: Arc<SharedSession>,
    /// `None` once the answer has come.
    id: Option<CallId>,
    receiver: oneshot::Receiver<Result<Answer>>,
}

impl AwaitedAnswer {
    pub(super) async fn receive(mut self) -> Result<Answer> {
        let answer = (&mut self.receiver).await;
        self.id = None;
        answer.unwrap_or_else(|_| Err(Error::no_longer_open()))
    }
}

impl Drop for AwaitedAnswer {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.session.with_state(|state| {
                state.callers.remove(&id);
                state.machine.withdraw(id);
            });
        }
    }
}

pub(super) fn ready_value<T>(poll: Poll<T>) -> Option<T> {
    match poll {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}
