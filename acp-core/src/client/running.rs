//! The task that drives a client's machine over its transport.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use acp_types::InitializeResponse;
use futures_channel::oneshot;
use futures_util::FutureExt;
use futures_util::future::{Shared as SharedFuture, select};
use tracing::Instrument;

use super::machine::{ClientMachine, Decoder};
use super::shared::{AgentHandle, Handlers, Shared, State};
use super::tasks;
use crate::driver::{Batch, Driven, DriverHandle, Outbound, Status, drive};
use crate::error::{Error, Result};
use crate::sync::lock;
use crate::transport::{Inbound, Tap, Transport};

pub(super) type AwaitedHello = oneshot::Receiver<Result<Arc<InitializeResponse>>>;

/// Keeps a connection open until this is dropped.
#[derive(Debug)]
pub(super) struct Running {
    pub(super) agent: AgentHandle,
    finished: SharedFuture<oneshot::Receiver<()>>,
}

impl Running {
    /// Spawns the connection's task.
    pub(super) fn start(
        machine: ClientMachine,
        handlers: Handlers,
        handle: DriverHandle,
        transport: impl Transport,
        tap: Option<Tap>,
    ) -> (Arc<Self>, AwaitedHello) {
        let (initializer, hello) = oneshot::channel();
        let decoder = Decoder::new(handle.limits.clone());
        let agent = AgentHandle(Arc::new(Shared::new(machine, handle, handlers, initializer)));
        let (finished, receiver) = oneshot::channel();
        let driven = DrivenClient { agent: agent.clone(), decoder };
        let task = run(driven, transport, tap).map(|()| drop(finished));
        agent.0.driver.runtime.spawn(Box::pin(task.instrument(tracing::info_span!("connection"))));

        (Arc::new(Self { agent, finished: receiver.shared() }), hello)
    }

    pub(super) fn shared(&self) -> &Shared {
        &self.agent.0
    }

    pub(super) fn hang_up(&self) {
        self.shared().act(|state| state.machine.hang_up());
    }

    /// Completes once the transport is closed, and the writes that had started are over.
    pub(super) async fn finished(&self) {
        self.finished.clone().await.ok();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.hang_up();
    }
}

async fn run(driven: DrivenClient, mut transport: impl Transport, tap: Option<Tap>) {
    let shared = driven.agent.0.clone();
    // Every call is given the transport's error, so nothing is lost here.
    drive(driven, &mut transport, tap).await.ok();
    drop(transport);
    // A program often exits once its connection is closed, which would cut a write short.
    let DriverHandle { runtime, limits, .. } = &shared.driver;
    select(pin!(shared.writes.finished()), runtime.sleep(limits.callback)).await;
}

struct DrivenClient {
    agent: AgentHandle,
    decoder: Decoder,
}

impl DrivenClient {
    /// Changes the machine, and carries out what it then asks for.
    fn step<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.agent.0.state);
        let result = change(&mut state);
        self.agent.0.dispatch(&mut state);
        let tasks = std::mem::take(&mut state.tasks);
        drop(state);
        tasks.into_iter().for_each(|task| tasks::spawn(self.agent.clone(), task));
        result
    }
}

impl Driven for DrivenClient {
    const PEER_LEFT: &str = "the agent closed the connection";

    fn handle(&self) -> &DriverHandle {
        &self.agent.0.driver
    }

    fn receive(&mut self, inbound: Inbound, now: Duration) -> bool {
        let Some(received) = self.decoder.decode(&inbound) else { return true };
        self.step(|State { machine, .. }| {
            machine.handle_received(received, now);
            machine.wants_input()
        })
    }

    fn exchange(&mut self, batch: Option<&mut Batch>, _: Duration) -> Status {
        self.step(|State { machine, is_paused, .. }| {
            if let Some(batch) = batch {
                batch.fill(|| machine.poll_transmit().map(Outbound::Frame));
            }
            *is_paused = !machine.wants_input();
            Status {
                deadline: machine.poll_deadline(),
                wants_input: !*is_paused,
                has_output: machine.has_output(),
                is_done: machine.is_done(),
            }
        })
    }

    fn handle_timeout(&mut self, due: Duration) {
        self.step(|state| state.machine.handle_timeout(due));
    }

    fn handle_end(&mut self, cause: Error, can_write: bool) -> bool {
        self.step(|State { machine, .. }| {
            let is_first = !machine.is_done();
            machine.handle_end(cause, can_write);
            is_first
        })
    }
}
