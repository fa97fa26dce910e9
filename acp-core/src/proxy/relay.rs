//! Runs a relay's machine between two transports, with a driver for each.

use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use acp_types::SessionId;
use event_listener::Event;
use futures_util::future::join;

use super::input::{Inspector, Reader};
use super::layer::{Host, Stack};
use super::machine::{LayerTerms, Machine};
use super::owners::{Owners, Ownership, RelayId};
use super::side::Side;
use crate::budget::Account;
use crate::driver::{Batch, Driven, DriverHandle, Outbound, Status, drive};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::peer::{Peer, Principal};
use crate::runtime::Runtime;
use crate::streams::Router;
use crate::sync::{lock, notify_all, wait_for};
use crate::transport::{Inbound, Transport};

/// The relays of one proxy and its clones.
#[derive(Default)]
pub(super) struct Relays {
    owners: Owners,
    next_id: AtomicU64,
    running: Mutex<HashMap<RelayId, Arc<Shared>>>,
    is_draining: AtomicBool,
    /// While they are being drained: one of them has no turn any more.
    quiet: Event,
}

/// What a relay's drivers share with each other, and with other relays.
struct Shared {
    peer: Peer,
    machine: Mutex<Machine>,
    client: DriverHandle,
    agent: DriverHandle,
}

impl Shared {
    fn driver(&self, side: Side) -> &DriverHandle {
        match side {
            Side::Client => &self.client,
            Side::Agent => &self.agent,
        }
    }

    fn now(&self) -> Duration {
        self.client.runtime.now()
    }

    fn wake(&self) {
        self.client.wake();
        self.agent.wake();
    }
}

impl Relays {
    pub(super) fn start(
        self: &Arc<Self>,
        limits: &Arc<Limits>,
        account: Account,
        layers: Option<LayerTerms>,
        runtime: Arc<dyn Runtime>,
        peer: Peer,
    ) -> Relay {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let ownership = Ownership::new(self.owners.clone(), peer.principal.clone(), id);
        let machine =
            Machine::new(limits.clone(), account, ownership, layers, &peer, runtime.now());
        let shared = Arc::new(Shared {
            peer,
            machine: Mutex::new(machine),
            client: DriverHandle::new(runtime.clone(), limits.clone()),
            agent: DriverHandle::new(runtime, limits.clone()),
        });
        lock(&self.running).insert(id, shared.clone());
        lock(&shared.machine).is_draining |= self.is_draining.load(Ordering::SeqCst);
        Relay { relays: self.clone(), id, shared }
    }

    fn all(&self) -> Vec<Arc<Shared>> {
        lock(&self.running).values().cloned().collect()
    }

    pub(super) async fn drain(&self) {
        self.is_draining.store(true, Ordering::SeqCst);
        let relays = self.all();
        relays.iter().for_each(|relay| lock(&relay.machine).is_draining = true);
        for relay in relays {
            wait_for(&self.quiet, || (!lock(&relay.machine).has_turn()).then_some(())).await;
        }
    }

    pub(super) fn cancel_turns(&self, principal: Option<&Principal>) {
        for relay in
            self.all().iter().filter(|it| principal.is_none_or(|who| *who == it.peer.principal))
        {
            self.update(relay, |machine| machine.handle_dismissal(relay.now()));
            relay.wake();
        }
    }

    /// Gives a relay's machine an event, and tells the relays that this affects.
    fn update<T>(&self, relay: &Shared, event: impl FnOnce(&mut Machine) -> T) -> T {
        let mut machine = lock(&relay.machine);
        let outcome = event(&mut machine);
        let (affected, is_drained) =
            (machine.take_affected(), machine.is_draining && !machine.has_turn());
        drop(machine);
        self.tell(affected);
        if is_drained {
            notify_all(&self.quiet);
        }
        outcome
    }

    /// Has each of these relays look at its session again. The caller must hold no machine's lock.
    fn tell(&self, mut affected: Vec<(RelayId, SessionId)>) {
        while let Some((id, session)) = affected.pop() {
            let Some(relay) = lock(&self.running).get(&id).cloned() else { continue };
            let (now, mut machine) = (relay.now(), lock(&relay.machine));
            machine.handle_ownership_change(session, now);
            affected.append(&mut machine.take_affected());
            drop(machine);
            relay.wake();
        }
    }
}

/// A relay's place among the others. It gives its sessions up when it is dropped.
pub(super) struct Relay {
    relays: Arc<Relays>,
    id: RelayId,
    shared: Arc<Shared>,
}

impl Relay {
    pub(super) async fn run(
        self,
        mut client: Pin<Box<dyn Transport>>,
        mut agent: Pin<Box<dyn Transport>>,
        inspector: Option<Inspector>,
        layers: &Stack,
    ) -> Result<()> {
        let (relays, shared) = (self.relays.clone(), self.shared.clone());
        let client_side = DrivenSide::<true>::new(&relays, &shared, inspector.clone(), layers);
        let agent_side = DrivenSide::<false>::new(&relays, &shared, inspector, layers);
        let host = (!layers.is_empty()).then(|| {
            let relay = RelayHandle { relays: relays.clone(), shared: Arc::downgrade(&shared) };
            Host::new(relay, layers.clone(), shared.peer.clone(), lock(&shared.machine).allowance())
        });
        // However the client's transport ends, that is no failure of the relay's.
        let client_end = async move { drop(drive(client_side, &mut client, None).await) };
        let agent_end = async move {
            let ended = {
                let driver = pin!(drive(agent_side, &mut agent, None));
                match host {
                    Some(host) => host.run_jobs_after(driver).await,
                    None => driver.await,
                }
            };
            // In this order, so that a claimant goes on only when the agent is gone.
            drop((agent, self));
            ended
        };
        let ((), agent_ended) = join(client_end, agent_end).await;
        let outcome = lock(&shared.machine).outcome().cloned().unwrap_or(Ok(()));
        match agent_ended {
            Ok(()) => outcome,
            Err(source) => outcome.map_err(|cause| cause.with_source(source)),
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        lock(&self.relays.running).remove(&self.id);
        let mut machine = lock(&self.shared.machine);
        machine.release_sessions();
        let affected = machine.take_affected();
        drop(machine);
        self.relays.tell(affected);
    }
}

/// How layers reach a relay's machine. One that a layer keeps holds none of the relay's memory.
pub(super) struct RelayHandle {
    relays: Arc<Relays>,
    shared: Weak<Shared>,
}

impl RelayHandle {
    /// Gives the machine an event and the time. Returns nothing if the relay is gone.
    pub(super) fn update<T>(&self, event: impl FnOnce(&mut Machine, Duration) -> T) -> Option<T> {
        let shared = self.shared.upgrade()?;
        let now = shared.now();
        let outcome = self.relays.update(&shared, |machine| event(machine, now));
        shared.wake();
        Some(outcome)
    }

    /// For what gives the drivers and the other relays nothing to do.
    pub(super) fn with<T>(&self, access: impl FnOnce(&mut Machine) -> T) -> Option<T> {
        let shared = self.shared.upgrade()?;
        Some(access(&mut lock(&shared.machine)))
    }
}

/// The machine as the driver of one side sees it.
struct DrivenSide<'a, const IS_CLIENT: bool> {
    relays: &'a Relays,
    shared: Arc<Shared>,
    reader: Reader,
    /// Whether the other driver must look at the machine. It is woken once for a run of frames.
    has_news: bool,
}

impl<'a, const IS_CLIENT: bool> DrivenSide<'a, IS_CLIENT> {
    const SIDE: Side = if IS_CLIENT { Side::Client } else { Side::Agent };

    fn new(
        relays: &'a Relays,
        shared: &Arc<Shared>,
        inspector: Option<Inspector>,
        layers: &Stack,
    ) -> Self {
        let reader = Reader::new(Self::SIDE, inspector, layers.clone());
        Self { relays, shared: shared.clone(), reader, has_news: false }
    }

    fn update<T>(&mut self, event: impl FnOnce(&mut Machine) -> T) -> T {
        self.has_news = true;
        self.relays.update(&self.shared, event)
    }
}

impl<const IS_CLIENT: bool> Driven for DrivenSide<'_, IS_CLIENT> {
    const PEER_LEFT: &'static str = if IS_CLIENT {
        "the client closed the connection"
    } else {
        "the agent closed the connection"
    };

    /// The other driver flushes after each run, and this many small frames fill a transport's buffer.
    const STEPS_PER_POLL: usize = 512;

    fn handle(&self) -> &DriverHandle {
        self.shared.driver(Self::SIDE)
    }

    fn router(&self) -> Option<&dyn Router> {
        self.shared.peer.router.as_deref()
    }

    fn receive(&mut self, inbound: Inbound, now: Duration) -> bool {
        let Some(input) = self.reader.read(&inbound, &self.shared.client.limits) else {
            return true;
        };
        self.update(|machine| {
            machine.handle_input(Self::SIDE, input, now);
            machine.wants_input(Self::SIDE)
        })
    }

    fn exchange(&mut self, batch: Option<&mut Batch>, _: Duration) -> Status {
        let (side, other) = (Self::SIDE, Self::SIDE.other());
        let mut machine = lock(&self.shared.machine);
        if let Some(batch) = batch {
            let was_paused = !machine.wants_input(other);
            machine.handle_ready(side);
            batch.fill(|| Outbound::next(machine.poll_route(side), || machine.poll_transmit(side)));
            self.has_news |= was_paused && machine.wants_input(other);
        }
        let status = machine.status(side);
        drop(machine);
        if std::mem::take(&mut self.has_news) {
            self.shared.driver(other).wake();
        }
        status
    }

    fn handle_timeout(&mut self, due: Duration) {
        let now = self.shared.now();
        self.update(|machine| machine.handle_timeout(Self::SIDE, due, now));
    }

    fn handle_end(&mut self, cause: Error, can_write: bool) -> bool {
        let now = self.shared.now();
        self.update(|machine| machine.handle_end(Self::SIDE, cause, can_write, now))
    }

    /// Left unclosed, the client's transport can tell the client that this end was a failure.
    fn closes_transport(&self) -> bool {
        !IS_CLIENT || !matches!(lock(&self.shared.machine).outcome(), Some(Err(_)))
    }
}
