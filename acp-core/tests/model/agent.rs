//! Two scripted clients of one agent.

use std::sync::Arc;
use std::time::Duration;

use acp_core::agent::{AgentServer, OwnHistory, Peer, Principal};
use acp_core::store::StoreError;
use acp_core::transport::{Transport, in_memory};
use acp_core::types::{SessionInfo, SessionMode, SessionModeState};
use acp_core::{Limits, Runtime};
use acp_testkit::{Sim, Value, json};

use super::flaky_store::{Fault, Flaky};
use super::ledger::Ledger;
use super::network::Network;
use super::script::{MODES, SCRIPTS, Scripted};
use super::wire::Wire;

const UNSENT_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    New,
    Prompt,
    Cancel,
    CancelRequest,
    Close,
    Delete,
    Load,
    Resume,
    SetMode,
    SetStoreFault,
    Garbage,
    Read,
    Answer,
    Step,
    Wait,
    Disconnect,
    /// Ends a resumable connection's socket.
    Cut,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Setting {
    Local,
    Resumable,
    /// Resumable, on a server that keeps turns.
    KeptTurns,
}

/// The first byte is the seed. Each later three are an action, its connection and its argument.
pub(crate) fn run(bytes: &[u8]) {
    use Action::*;
    const ACTIONS: &[Action] = &[
        New,
        Prompt,
        Prompt,
        Prompt,
        Cancel,
        Cancel,
        CancelRequest,
        Close,
        Delete,
        Load,
        Resume,
        Resume,
        SetMode,
        SetMode,
        SetStoreFault,
        Garbage,
        Read,
        Read,
        Read,
        Read,
        Answer,
        Answer,
        Answer,
        Step,
        Step,
        Step,
        Step,
        Step,
        Step,
        Wait,
        Wait,
        Disconnect,
        Cut,
    ];
    let Some((seed, actions)) = bytes.split_first() else { return };
    let mut world = World::new(
        *seed,
        [Setting::Local, Setting::Resumable, Setting::KeptTurns][usize::from(seed % 3)],
    );
    for [action, connection, argument] in actions.as_chunks().0 {
        world.act(*connection, ACTIONS[usize::from(*action) % ACTIONS.len()], *argument);
    }
    world.finish();
}

pub(crate) struct World {
    sim: Sim,
    agent: Arc<AgentServer>,
    store: Arc<Flaky>,
    ledger: Ledger,
    setting: Setting,
    networks: [Network; 2],
    /// Each with a number that no other connection has had.
    clients: Vec<(usize, Wire)>,
    sessions: Vec<Value>,
    last_number: usize,
}

impl World {
    /// With one session, which the first client has open. Odd seeds have a store.
    pub(crate) fn new(seed: u8, setting: Setting) -> Self {
        let (sim, ledger, is_stored) = (Sim::new(seed.into()), Ledger::default(), seed % 2 == 1);
        let mut limits = Limits::default();
        limits.unsent_bytes = UNSENT_BYTES;
        if setting == Setting::KeptTurns {
            limits.keep_turns = Duration::from_secs(20);
        }
        let (tapped, agent) =
            (ledger.clone(), Scripted { sim: sim.clone(), ledger: ledger.clone() });
        let agent = AgentServer::new("model", "1", agent)
            .limits(limits)
            .modes(SessionModeState::new(MODES[0], MODES.map(|id| SessionMode::new(id, id))))
            .tap(move |flow, frame| tapped.observe(flow, frame));
        let history = OwnHistory::new(async |_, id| Ok(Some(SessionInfo::new(id, "/project"))))
            .resume()
            .delete(async |_, _| Ok(()));
        let mark = |entry: &str| entry.replace("agent_thought_chunk", "agent_message_chunk");
        let store = Arc::new(Flaky { mark: Some(mark), ..Flaky::default() });
        let agent = Arc::new(if is_stored {
            agent.store(store.clone())
        } else {
            agent.own_history(history)
        });

        let mut world = Self {
            sim,
            agent,
            store,
            ledger,
            setting,
            networks: Default::default(),
            clients: Vec::new(),
            sessions: Vec::new(),
            last_number: 0,
        };
        world.clients = vec![world.connect(0), world.connect(1)];
        world.act(0, Action::New, 0);
        world.drain();
        world
    }

    fn connect(&mut self, index: usize) -> (usize, Wire) {
        let (mut wire, theirs, peer): (_, Box<dyn Transport>, _) = if self.setting == Setting::Local
        {
            let (ours, theirs) = in_memory();
            (Wire::new(ours), Box::new(theirs), Peer::local())
        } else {
            // The client that this replaces may not have had room to say that it leaves.
            let mut limits = Limits::default();
            limits.away = Duration::from_secs(200);
            self.networks[index] = Network::default();
            let [ours, theirs] = self.networks[index].connect(&self.sim, &limits);
            (Wire::new(ours), Box::new(theirs), Peer::remote(Principal::owner()))
        };
        let serving = self.agent.clone().serve(theirs, self.sim.clone(), peer);
        self.sim.spawn(Box::pin(async { drop(serving.await) }));
        let all =
            json!({ "fs": { "readTextFile": true, "writeTextFile": true }, "terminal": true });
        wire.send(json!({ "id": 0, "method": "initialize", "params": { "protocolVersion": 1, "clientCapabilities": all } }));
        self.last_number += 1;
        (self.last_number, wire)
    }

    /// The low bit of `connection` picks the client, and the others pick the session.
    pub(crate) fn act(&mut self, connection: u8, action: Action, argument: u8) {
        let (index, argument) = (usize::from(connection % 2), usize::from(argument));
        let session =
            self.sessions.get(usize::from(connection / 2) % self.sessions.len().max(1)).cloned();
        self.last_number += 1;
        let (id, (number, wire)) = (format!("r{}", self.last_number), &mut self.clients[index]);
        let mut params =
            json!({ "sessionId": session, "cwd": "/project", "_meta": { "connection": number } });
        let mut request = |method: &str, params| {
            wire.send(json!({ "id": id, "method": method, "params": params }))
        };
        match action {
            Action::New => request("session/new", params),
            Action::Close => request("session/close", params),
            Action::Delete => request("session/delete", params),
            Action::Load => request("session/load", params),
            Action::Resume => request("session/resume", params),
            Action::Prompt => {
                params["prompt"] = json!([{ "type": "text", "text": format!("{id} {}", SCRIPTS[argument % SCRIPTS.len()]) }]);
                request("session/prompt", params);
            }
            Action::SetMode => {
                params["modeId"] = json!(MODES[argument % MODES.len()]);
                request("session/set_mode", params);
            }
            Action::SetStoreFault => self.store.set(match argument % 8 {
                0 => Fault::Refuses(StoreError::Failed("broken".into())),
                1 => Fault::CommitsThenFails(StoreError::Unavailable("away".into())),
                2 => Fault::Hangs,
                3 => Fault::RefusesClaims,
                _ => Fault::None,
            }),
            Action::Cancel => wire.send(json!({ "method": "session/cancel", "params": params })),
            Action::CancelRequest => wire.send(json!({ "method": "$/cancel_request", "params": { "requestId": wire.awaited.last() } })),
            Action::Garbage => wire.send_text(["{", "[]", r#"{"result":"#, r#"{"id":1,"result":{}}"#][argument % 4].into()),
            Action::Read => (0..=argument % 8).for_each(|_| _ = self.read(index)),
            Action::Answer => _ = self.answer(index, argument),
            Action::Step => (0..=argument % 16).for_each(|_| _ = self.step()),
            Action::Wait => self.wait([60, 300, 6000, 25_000][argument % 4]),
            Action::Disconnect => self.clients[index] = self.connect(index),
            // A client that has not initialized in time is not waited for.
            Action::Cut if wire.read.is_empty() => {}
            Action::Cut => self.networks[index].cut(),
        }
        self.check();
    }

    fn step(&mut self) -> bool {
        let pumped =
            self.clients.iter_mut().filter_map(|(_, wire)| wire.pump().then_some(())).count() > 0;
        let stepped = self.sim.step();
        self.check();
        pumped || stepped
    }

    fn wait(&self, millis: u64) {
        self.sim.run(self.sim.sleep(Duration::from_millis(millis)));
    }

    fn read(&mut self, index: usize) -> bool {
        let message = self.clients[index].1.read();
        self.sessions.extend(
            message.iter().filter_map(|message| message.pointer("/result/sessionId").cloned()),
        );
        message.is_some()
    }

    /// One in four answers is an error.
    fn answer(&mut self, index: usize, argument: usize) -> bool {
        let wire = &mut self.clients[index].1;
        let Some(question) = wire.questions.pop_front() else { return false };
        if argument % 4 == 3 {
            wire.send(json!({ "id": question["id"], "error": { "code": 1, "message": "no" } }));
            return true;
        }
        self.ledger
            .facts()
            .allowed
            .extend(question["params"]["toolCall"]["title"].as_str().map(String::from));
        let outcome = json!({ "outcome": "selected", "optionId": "allow" });
        wire.send(json!({ "id": question["id"], "result": { "outcome": outcome, "content": "", "terminalId": "t" } }));
        true
    }

    fn check(&self) {
        let facts = self.ledger.facts();
        assert!(facts.breaches.is_empty(), "{:?}", facts.breaches);
        assert!(
            // A turn that has no client drops its output.
            self.setting == Setting::KeptTurns
                || facts.unwritten.values().all(|bytes| *bytes <= UNSENT_BYTES as isize),
            "the outbox passed its bound"
        );
    }

    /// Plays attentive clients until nothing moves, with the clock stopped.
    fn drain(&mut self) {
        while [self.step(), self.read(0), self.read(1), self.answer(0, 0), self.answer(1, 0)]
            .contains(&true)
        {}
    }

    /// Lets the first client's link come back and its turn go on for a while, and then cancels that.
    /// Checks that the two sides have seen the same frames.
    pub(crate) fn check_delivery(&mut self) {
        for millis in [60, 60, 300] {
            (0..100).for_each(|_| _ = [self.step(), self.read(0), self.answer(0, 0)]);
            self.wait(millis);
        }
        self.act(0, Action::Cancel, 0);
        for millis in [200, 200, 8000, 0] {
            self.drain();
            self.wait(millis);
        }
        self.drain();
        // The second client has only initialized, with the same frames as the first.
        let (facts, first) = (self.ledger.facts(), &self.clients[0].1);
        for (agents, clients) in facts.frames.iter().zip([&first.sent, &first.read]) {
            assert!(agents.iter().filter(|frame| **frame != clients[0]).eq(&clients[1..]));
        }
    }

    /// Once every turn is cancelled, every request must be answered. Once the clients have left,
    /// nothing may remain.
    pub(crate) fn finish(mut self) {
        self.store.set(Fault::None);
        for (_, wire) in &mut self.clients {
            for id in wire.awaited.clone() {
                wire.send(json!({ "method": "$/cancel_request", "params": { "requestId": id } }));
            }
        }
        // A turn that was joined is nobody's request.
        if self.setting == Setting::KeptTurns {
            self.agent.cancel_turns(None);
        }
        for millis in [100, 100, 8000, 8000, 40_000, 8000, 0] {
            self.drain();
            self.wait(millis);
        }
        self.drain();
        assert!(
            self.clients.iter().all(|(_, wire)| wire.awaited.is_empty()),
            "a request was never answered"
        );
        self.clients.clear();
        self.wait(if self.setting == Setting::Local { 100 } else { 250_000 });
        self.check();
        assert_eq!(
            (self.sim.tasks(), self.agent.open_sessions()),
            (0, 0),
            "something was left behind"
        );
    }
}
