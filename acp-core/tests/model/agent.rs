//! Two scripted clients of one agent, each of either version.

use std::sync::Arc;
use std::time::Duration;

use acp_core::agent::{AgentServer, OwnHistory, Peer, Principal, RemoteAccess};
use acp_core::proxy::Proxy;
use acp_core::store::StoreError;
use acp_core::transport::{Transport, in_memory};
use acp_core::types::{CreateTerminalRequest, SessionInfo, SessionMode, SessionModeState};
use acp_core::{Limits, Runtime};
use acp_testkit::{Sim, Value, json};

use super::commands::{Commands, Life};
use super::flaky_store::{Fault, Flaky};
use super::follower::Follower;
use super::layers;
use super::ledger::Ledger;
use super::network::Network;
use super::script::{MODES, SCRIPTS, Scripted};
use super::wire::Wire;

const UNSENT_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Action {
    New,
    Prompt,
    /// Repeats the latest prompt that has a retry key.
    Retry,
    Cancel,
    CancelRequest,
    /// Cancels the latest tool call or terminal that has offered that.
    CancelPart,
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
    /// Local, through a proxy with layers.
    Layered,
    /// Resumable up to such a proxy.
    LayeredResumable,
}

impl Setting {
    fn is_local(self) -> bool {
        matches!(self, Self::Local | Self::Layered)
    }
}

/// The first byte is the seed. Each later three are an action, its connection and its argument.
pub(crate) fn run_in(settings: &[Setting], bytes: &[u8]) {
    use Action::*;
    const ACTIONS: &[Action] = &[
        New,
        Prompt,
        Prompt,
        Prompt,
        Retry,
        Cancel,
        Cancel,
        CancelRequest,
        CancelPart,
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
    let mut world = World::new(*seed, settings[usize::from(seed % 3) % settings.len()], seed / 6);
    for [action, connection, argument] in actions.as_chunks().0 {
        world.act(*connection, ACTIONS[usize::from(*action) % ACTIONS.len()], *argument);
    }
    // The end withdraws all prompts that are held, so in half of the runs they get their turns first.
    if *seed >= 128 {
        world.drain();
    }
    world.finish();
}

pub(crate) struct World {
    sim: Sim,
    agent: Arc<AgentServer>,
    proxy: Option<Proxy>,
    store: Arc<Flaky>,
    is_stored: bool,
    ledger: Ledger,
    setting: Setting,
    networks: [Network; 2],
    /// Each with a number that no other connection has had.
    clients: Vec<(usize, Wire)>,
    sessions: Vec<Value>,
    /// The params of the latest prompt with a retry key.
    keyed: Option<Value>,
    /// The method and the params that cancel the latest part which has offered that.
    part: Option<(&'static str, Value)>,
    last_number: usize,
}

impl World {
    /// With one session, which the first client has open. Odd seeds have a store. The two low bits of
    /// `versions` say which clients speak version 2.
    pub(crate) fn new(seed: u8, setting: Setting, versions: u8) -> Self {
        let (sim, ledger, is_stored) = (Sim::new(seed.into()), Ledger::default(), seed % 2 == 1);
        let mut limits = Limits::default();
        limits.unsent_bytes = UNSENT_BYTES;
        if setting == Setting::KeptTurns {
            limits.keep_turns = Duration::from_secs(20);
            ledger.facts().keeps_turns = true;
        }
        let (tapped, agent) =
            (ledger.clone(), Scripted { sim: sim.clone(), ledger: ledger.clone() });
        let is_layered = matches!(setting, Setting::Layered | Setting::LayeredResumable);
        let proxy = is_layered.then(|| layers::proxy(&sim, &ledger, limits.clone()));
        let counted = ledger.clone();
        let start = move |command: &CreateTerminalRequest| -> Life {
            Box::new(counted.work(&command.command))
        };
        let agent = AgentServer::new("model", "1", agent)
            .protocol_v2()
            .local_terminals(Commands(sim.clone(), start))
            .remote_access(RemoteAccess::new().allow_root("/project").allow_terminals())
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
            proxy,
            store,
            is_stored,
            ledger,
            setting,
            networks: Default::default(),
            clients: Vec::new(),
            sessions: Vec::new(),
            keyed: None,
            part: None,
            last_number: 0,
        };
        world.clients =
            vec![world.connect(0, versions & 1 != 0), world.connect(1, versions & 2 != 0)];
        // A layer may refuse the request, or take its time.
        while world.sessions.is_empty() {
            world.act(0, Action::New, 0);
            world.drain();
            while !world.clients[0].1.awaited.is_empty() {
                world.wait(100);
                world.drain();
            }
        }
        world
    }

    fn connect(&mut self, index: usize, is_v2: bool) -> (usize, Wire) {
        let (mut wire, theirs, peer): (_, Box<dyn Transport>, _) = if self.setting.is_local() {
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
        let theirs = match self.proxy.clone() {
            Some(proxy) => {
                let ((back, agents), sim, peer) = (in_memory(), self.sim.clone(), peer.clone());
                self.sim.spawn(Box::pin(async move {
                    drop(proxy.relay(theirs, back, sim, peer).await)
                }));
                Box::new(agents)
            }
            None => theirs,
        };
        let serving = self.agent.clone().serve(theirs, self.sim.clone(), peer);
        self.sim.spawn(Box::pin(async { drop(serving.await) }));
        let all =
            json!({ "fs": { "readTextFile": true, "writeTextFile": true }, "terminal": true });
        let hello = json!({ "protocolVersion": 1 + u8::from(is_v2), "clientCapabilities": all });
        wire.follower = is_v2.then(Follower::default);
        wire.send(json!({ "id": 0, "method": "initialize", "params": hello }));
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
        let is_v2 = wire.follower.is_some();
        let mut request = |method: &str, params| {
            wire.send(json!({ "id": id, "method": method, "params": params }))
        };
        match action {
            Action::New => request("session/new", json!({ "cwd": "/project" })),
            Action::Close => request("session/close", params),
            Action::Delete => request("session/delete", params),
            Action::Load if is_v2 => {
                params["replayFrom"] = json!({ "type": "start" });
                request("session/resume", params);
            }
            Action::Load => request("session/load", params),
            Action::Resume => request("session/resume", params),
            Action::Prompt => {
                params["prompt"] = json!([{ "type": "text", "text": format!("{id} {}", SCRIPTS[argument % SCRIPTS.len()]) }]);
                // An agent's own history does not keep the keys.
                if is_v2 && self.is_stored && argument % 2 == 1 {
                    params["idempotencyKey"] = json!(id);
                    self.keyed = Some(params.clone());
                }
                request("session/prompt", params);
            }
            Action::Retry => {
                if let Some(mut retry) = self.keyed.clone().filter(|_| is_v2) {
                    let key = retry["idempotencyKey"].as_str().expect("a key");
                    self.ledger.facts().keys.insert(id.clone(), key.into());
                    retry["prompt"][0]["text"] = json!(format!("{id} s"));
                    retry["_meta"] = params["_meta"].take();
                    request("session/prompt", retry);
                }
            }
            Action::CancelPart => self.part.clone().into_iter().for_each(|(method, params)| request(method, params)),
            Action::SetMode if is_v2 => {
                (params["configId"], params["type"]) = (json!("mode"), json!("id"));
                params["value"] = json!(MODES[argument % MODES.len()]);
                request("session/set_config_option", params);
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
            Action::Cancel => {
                params["after"] = json!(id);
                wire.send(json!({ "method": "session/cancel", "params": params }));
            }
            Action::CancelRequest => wire.send(json!({ "method": "$/cancel_request", "params": { "requestId": wire.awaited.last() } })),
            Action::Garbage => wire.send_text(["{", "[]", r#"{"result":"#, r#"{"id":1,"result":{}}"#][argument % 4].into()),
            Action::Read => (0..=argument % 8).for_each(|_| _ = self.read(index)),
            Action::Answer => _ = self.answer(index, argument),
            Action::Step => (0..=argument % 16).for_each(|_| _ = self.step()),
            Action::Wait => self.wait([60, 300, 6000, 25_000][argument % 4]),
            Action::Disconnect => self.clients[index] = self.connect(index, argument % 2 == 1),
            // A client that has not initialized in time is not waited for.
            Action::Cut if wire.read.is_empty() => {}
            Action::Cut => self.networks[index].cut(),
        }
        self.check();
    }

    pub(crate) fn speaks_v2(&self, index: usize) -> bool {
        self.clients[index].1.follower.is_some()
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
        let Some(message) = self.clients[index].1.read() else { return false };
        if self.proxy.is_some() {
            self.ledger.observe_behind_proxy(&message);
        }
        self.sessions.extend(message.pointer("/result/sessionId").cloned());
        let Value::Object(update) = &message["params"]["update"] else { return true };
        if update.get("capabilities").is_some_and(Value::is_object) {
            let (method, member) = match update.contains_key("terminalId") {
                true => ("terminal/cancel", "terminalId"),
                false => ("tool_call/cancel", "toolCallId"),
            };
            self.part = Some((
                method,
                json!({ "sessionId": message["params"]["sessionId"], member: update[member] }),
            ));
        }
        true
    }

    /// One in four answers is an error.
    fn answer(&mut self, index: usize, argument: usize) -> bool {
        let wire = &mut self.clients[index].1;
        let Some(question) = wire.questions.pop_front() else { return false };
        if argument % 4 == 3 {
            wire.send(json!({ "id": question["id"], "error": { "code": 1, "message": "no" } }));
            return true;
        }
        let params = &question["params"];
        let title = params.get("title").unwrap_or(&params["toolCall"]["title"]);
        self.ledger.facts().allowed.extend(title.as_str().map(String::from));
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
        // The second client has only initialized.
        let facts = self.ledger.facts();
        let [first, second] =
            [0, 1].map(|index| [&self.clients[index].1.sent, &self.clients[index].1.read]);
        for (agents, (first, second)) in facts.frames.iter().zip(first.into_iter().zip(second)) {
            let hellos = [&first[0], &second[0]];
            assert!(agents.iter().filter(|frame| !hellos.contains(frame)).eq(&first[1..]));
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
        for millis in [100, 100, 8000, 8000, 40_000, 8000, 0] {
            // A turn that was joined is nobody's request, nor is one of version 2.
            if self.setting == Setting::KeptTurns || self.speaks_v2(0) || self.speaks_v2(1) {
                self.agent.cancel_turns(None);
            }
            self.drain();
            self.wait(millis);
        }
        self.drain();
        // A proxy ends a connection whose agent does not stop in time.
        for (_, wire) in
            self.clients.iter().filter(|(_, wire)| self.proxy.is_none() || !wire.has_ended)
        {
            assert!(wire.awaited.is_empty(), "a request was never answered");
            assert!(wire.follower.iter().all(Follower::is_at_rest), "a turn never ended");
        }
        self.clients.clear();
        self.wait(match self.setting {
            Setting::Local => 100,
            Setting::Layered => 30_000,
            _ => 250_000,
        });
        self.check();
        assert_eq!(
            (self.sim.tasks(), self.agent.open_sessions()),
            (0, 0),
            "something was left behind"
        );
    }
}
