//! Runs one connection: its driver, and a task for each request that needs no open session.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use acp_types::{Json, RequestId};
use async_lock::Semaphore;
use event_listener::Event;
use futures_util::future::{AbortHandle, Abortable};
use tracing::Instrument;

use super::client_handle::ClientHandle;
use super::current_request::CurrentRequest;
use super::machine::{Connection, ConnectionEvent, ConnectionRequest, Received};
use super::mcp_inboxes::McpInboxes;
use super::server::AgentServer;
use super::shared::{ConnectionState, SharedConnection};
use crate::driver::{Batch, Driven, DriverHandle, Outbound, Status, drive};
use crate::error::{Error, Result};
use crate::peer::Peer;
use crate::runtime::Runtime;
use crate::streams::Router;
use crate::sync::{guarded, lock, notify_all};
use crate::transport::{Inbound, Transport};

impl AgentServer {
    /// Serves one connection until it ends. The transport crates call this.
    ///
    /// # Errors
    ///
    /// The transport's, if a failure of that ended the connection.
    pub async fn serve(
        self: Arc<Self>,
        mut transport: impl Transport,
        runtime: impl Runtime,
        peer: Peer,
    ) -> io::Result<()> {
        let span = tracing::info_span!("connection", principal = ?peer.principal().as_str());
        let (config, budget) = (self.config_for(peer.principal()), &self.shared.budget);
        let (limits, router) = (config.limits.clone(), peer.router.clone());
        let machine =
            Connection::new(config.clone(), peer, budget, runtime.random(), runtime.now());
        let connection = Arc::new(SharedConnection {
            id: machine.id(),
            host: self.clone(),
            config,
            driver: DriverHandle::new(Arc::new(runtime), limits),
            state: Mutex::new(ConnectionState {
                machine,
                callers: BTreeMap::new(),
                tasks: BTreeMap::new(),
            }),
            unblocked: Event::new(),
            history_pages: Semaphore::new(2),
            mcp_inboxes: McpInboxes::default(),
        });
        let tap = self.tap.clone();
        drive(Served { server: self, connection, router }, &mut transport, tap)
            .instrument(span)
            .await
    }
}

#[derive(Clone)]
struct Served {
    server: Arc<AgentServer>,
    connection: Arc<SharedConnection>,
    router: Option<Arc<dyn Router>>,
}

impl Driven for Served {
    const PEER_LEFT: &str = "the client closed the connection";

    fn handle(&self) -> &DriverHandle {
        &self.connection.driver
    }

    fn router(&self) -> Option<&dyn Router> {
        self.router.as_deref()
    }

    fn receive(&mut self, inbound: Inbound, now: Duration) -> bool {
        let received = Received::decode(&inbound, &self.connection.driver.limits);
        drop(inbound);
        let mut state = lock(&self.connection.state);
        state.machine.handle_received(received, now);
        self.carry_out(state).machine.wants_input()
    }

    fn exchange(&mut self, batch: Option<&mut Batch>, now: Duration) -> Status {
        let mut state = lock(&self.connection.state);
        if let Some(batch) = batch {
            let machine = &mut state.machine;
            batch.fill(|| Outbound::next(machine.poll_route(), || machine.poll_transmit(now)));
        }
        let machine = &self.carry_out(state).machine;
        Status {
            deadline: machine.poll_deadline(),
            wants_input: machine.wants_input(),
            has_output: machine.has_output(),
            is_done: machine.is_done(),
        }
    }

    fn handle_timeout(&mut self, due: Duration) {
        let mut state = lock(&self.connection.state);
        state.machine.handle_timeout(due);
        drop(self.carry_out(state));
    }

    fn handle_end(&mut self, cause: Error, can_write: bool) -> bool {
        let (now, mut state) = (self.connection.driver.runtime.now(), lock(&self.connection.state));
        let is_first = state.machine.handle_end(cause, now);
        if !can_write {
            state.machine.handle_write_failure();
        }
        drop(self.carry_out(state));
        is_first
    }
}

impl Served {
    /// Only the driver takes the connection's events, so each session gets its input in order.
    fn carry_out<'a>(
        &'a self,
        mut state: MutexGuard<'a, ConnectionState>,
    ) -> MutexGuard<'a, ConnectionState> {
        while let Some(event) = state.machine.poll_event() {
            match event {
                ConnectionEvent::Answered(id, answer) => {
                    state.callers.remove(&id).map(|caller| caller.send(answer));
                }
                ConnectionEvent::Cancelled(id) => {
                    state.tasks.remove(&id).iter().for_each(AbortHandle::abort)
                }
                ConnectionEvent::Unblocked => notify_all(&self.connection.unblocked),
                ConnectionEvent::Session(input) => {
                    drop(state);
                    self.connection.route(input);
                    state = lock(&self.connection.state);
                }
                ConnectionEvent::McpNotification(notification) => {
                    self.connection.mcp_inboxes.deliver(*notification);
                }
                ConnectionEvent::Notifications => {
                    drop(state);
                    self.spawn(self.clone().deliver_notifications());
                    state = lock(&self.connection.state);
                }
                ConnectionEvent::Request(id, ConnectionRequest::Custom(call))
                    if let Err(error) = self.server.extensions.check_request(&call.method) =>
                {
                    state.machine.respond::<()>(&id, Err(error));
                }
                ConnectionEvent::Request(id, request) => {
                    let (handle, registration) = AbortHandle::new_pair();
                    state.tasks.insert(id.clone(), handle);
                    drop(state);
                    let answer = Abortable::new(
                        guarded(self.clone().answer(id.clone(), request)),
                        registration,
                    );
                    self.spawn(self.clone().respond(id, answer));
                    state = lock(&self.connection.state);
                }
            }
        }
        state
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.connection.driver.runtime.spawn(Box::pin(task.in_current_span()));
    }

    async fn respond(self, id: RequestId, answer: Abortable<impl Future<Output = Result<Json>>>) {
        let answer = answer.await.unwrap_or_else(|_| Err(Error::request_cancelled()));
        self.connection.with(|state| {
            state.tasks.remove(&id);
            state.machine.respond(&id, answer);
        });
    }

    async fn answer(self, id: RequestId, request: ConnectionRequest) -> Result<Json> {
        let client = ClientHandle::new(&self.connection)?;
        CurrentRequest::serve(client.clone(), id, self.server.answer(client, request)).await
    }

    async fn deliver_notifications(self) {
        while let Some(call) = self.connection.with(|state| state.machine.poll_notification()) {
            if let Ok(client) = ClientHandle::new(&self.connection) {
                self.server.extensions.deliver(client, call).await;
            }
        }
    }
}
