//! Two clients, their sessions and a store, with the model as the event loop between them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use acp_core::agent::Principal;
use acp_core::agent::machine::*;
use acp_core::store::SessionStore;
use acp_core::types::*;
use acp_core::{Budget, Error, Limits};
use serde_json::json;

use super::client::Client;
use super::engine::{Engine, Facts, REFUSED_MODE, at_once};
use super::follower::Follower;

const MODES: [&str; 3] = ["ask", "code", REFUSED_MODE];
/// A job that is ended with this much luck succeeds.
const LUCKY: usize = 2;

struct World {
    config: Arc<AgentConfig>,
    budget: Budget,
    now: Duration,
    clients: [Client; 2],
    /// Those that have been cut off, until their sessions have let go of them.
    gone: Vec<Client>,
    sessions: BTreeMap<SessionId, Engine>,
    known: Vec<SessionId>,
    facts: Facts,
    /// The turns that have been answered as finished, which the store must have whole.
    finished: BTreeMap<u64, SessionId>,
    prompts: BTreeMap<u64, SessionId>,
    /// The latest retry key of each session.
    keys: BTreeMap<SessionId, u64>,
    last_id: u64,
}

/// The bits of the first byte pick the kind of history, whether turns are kept, and each client's
/// version. Each later three bytes are an action and its two arguments.
pub(crate) fn run(bytes: &[u8]) {
    let Some((setting, actions)) = bytes.split_first() else { return };
    let [is_own, keeps_turns, first_is_v2, second_is_v2] =
        [1, 2, 4, 8].map(|bit| setting & bit != 0);
    let history = if is_own { HistoryKind::Own } else { HistoryKind::Store };
    let mut world = World::new(history, keeps_turns, [first_is_v2, second_is_v2]);
    world.act(0, 0, 0);
    world.run_out();
    for [action, target, argument] in actions.as_chunks().0 {
        world.act(*action, usize::from(*target), usize::from(*argument));
    }
    world.finish();
}

impl World {
    fn new(history: HistoryKind, keeps_turns: bool, are_v2: [bool; 2]) -> Self {
        let (mut config, mut limits) = (AgentConfig::new("model", "1"), Limits::default());
        limits.unsent_bytes = 1024;
        limits.keep_turns = Duration::from_secs(if keeps_turns { 20 } else { 0 });
        config.serve_v2();
        (config.history, config.limits) = (history, Arc::new(limits));
        let offered =
            r#"{"loadSession":true,"sessionCapabilities":{"resume":{},"delete":{},"fork":{}}}"#;
        config.hello.agent_capabilities = serde_json::from_str(offered).expect("capabilities");
        let modes = SessionModeState::new(MODES[0], MODES.map(|id| SessionMode::new(id, id)));
        config.set_modes(modes).expect("modes");

        let (config, budget) = (Arc::new(config), Budget::new("server", 1 << 30));
        let clients = [(1, are_v2[0]), (3, are_v2[1])]
            .map(|(seed, is_v2)| Client::new(&config, &budget, seed, is_v2, Duration::ZERO));
        let (now, gone, sessions, known, facts, finished, prompts, keys) = Default::default();
        Self {
            config,
            budget,
            now,
            clients,
            gone,
            sessions,
            known,
            facts,
            finished,
            prompts,
            keys,
            last_id: 3,
        }
    }

    /// The low bit of `target` picks the client, and the others pick the session.
    fn act(&mut self, action: u8, target: usize, argument: usize) {
        self.last_id += 1;
        let (id, index) = (self.last_id, target % 2);
        let session =
            self.known.get(target / 2 % self.known.len().max(1)).cloned().unwrap_or("none".into());
        let (client, mut params) =
            (&mut self.clients[index], json!({ "sessionId": session, "cwd": "/project" }));
        match action % 32 {
            0 if argument < 64 => client.request(id, "session/new", params),
            0 if argument < 96 => client.request(id, "session/fork", params),
            0..=3 => self.prompt(index, session, argument),
            4 if argument < 64 => {
                client.notify(
                    "session/cancel",
                    json!({ "sessionId": format!("child-{}", argument % 4) }),
                );
            }
            4 => client.notify("session/cancel", params),
            5 => {
                let latest = client.awaited.last().copied().unwrap_or(0);
                client.notify("$/cancel_request", json!({ "requestId": latest }));
            }
            6 | 7 => {
                let method = match argument % 8 {
                    0..3 if client.is_v2() => {
                        params["replayFrom"] = json!({ "type": "start" });
                        "session/resume"
                    }
                    0..3 => "session/load",
                    3..6 => "session/resume",
                    6 => "session/close",
                    _ => "session/delete",
                };
                client.request(id, method, params);
            }
            8 if client.is_v2() => {
                let mode = MODES[argument % 3];
                let params = json!({ "sessionId": session, "configId": "mode", "type": "id", "value": mode });
                client.request(id, "session/set_config_option", params);
            }
            8 => {
                params["modeId"] = json!(MODES[argument % 3]);
                client.request(id, "session/set_mode", params);
            }
            9 if argument < 64 => self.disconnect(index, argument % 2 == 1),
            9 if argument < 128 => self.claim_elsewhere(&session),
            9 => client
                .send(["{", "[]", r#"{"result":"#, r#"{"id":1,"result":{}}"#][argument % 4].into()),
            10 => self.wait(Duration::from_millis([60, 600, 6000, 25_000][argument % 4])),
            11 | 12 => self.facts.approved.extend(client.answer(!argument.is_multiple_of(4))),
            13..=15 => (0..=argument % 8).for_each(|_| _ = self.read(index)),
            16..=22 => {
                if let Some(engine) = self.sessions.get_mut(&session) {
                    engine.act(&mut self.facts, argument, argument >= 224);
                }
            }
            _ => {
                let mut busy: Vec<_> =
                    self.sessions.values_mut().filter(|it| !it.jobs.is_empty()).collect();
                let chosen = target / 8 % busy.len().max(1);
                if let Some(engine) = busy.get_mut(chosen) {
                    engine.end_job(&mut self.facts, target % engine.jobs.len(), argument % 16);
                }
            }
        }
        self.carry_out();
    }

    /// Its text is its id, and then any retry key. Half of those keys are that of an earlier prompt.
    fn prompt(&mut self, index: usize, session: SessionId, argument: usize) {
        let (id, client) = (self.last_id, &mut self.clients[index]);
        // An agent's own history does not keep the keys.
        let has_key =
            client.is_v2() && self.config.history == HistoryKind::Store && argument % 4 < 2;
        let key = has_key.then(|| {
            let latest = self.keys.entry(session.clone()).or_insert(id);
            *latest = if argument.is_multiple_of(4) { *latest } else { id };
            latest.to_string()
        });
        let text = format!("{id} {}", key.as_deref().unwrap_or_default());
        let prompt = json!([{ "type": "text", "text": text }]);
        client.request(
            id,
            "session/prompt",
            json!({ "sessionId": session, "prompt": prompt, "idempotencyKey": key }),
        );
        self.prompts.insert(id, session);
    }

    fn disconnect(&mut self, index: usize, next_is_v2: bool) {
        let next = Client::new(&self.config, &self.budget, self.last_id << 8, next_is_v2, self.now);
        let mut old = std::mem::replace(&mut self.clients[index], next);
        old.machine.handle_end(Error::other("cut off"), self.now);
        old.machine.handle_write_failure();
        self.gone.push(old);
    }

    /// As another process would, of which the session learns only at its next write.
    fn claim_elsewhere(&mut self, session: &SessionId) {
        at_once(self.facts.store.claim(&Principal::owner(), session, true)).expect("a claim");
    }

    /// Passes messages between the machines until none is left.
    fn carry_out(&mut self) {
        let renamed: Vec<_> =
            self.sessions.extract_if(.., |id, it| id != it.machine.id()).collect();
        self.sessions.extend(renamed.into_iter().map(|(_, it)| (it.machine.id().clone(), it)));
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            for client in self.clients.iter_mut().chain(&mut self.gone) {
                while let Some(event) = client.machine.poll_event() {
                    if let ConnectionEvent::Session(input) = event {
                        let id = input.session().clone();
                        let engine = self
                            .sessions
                            .entry(id.clone())
                            .or_insert_with(|| Engine::new(&self.config, &id));
                        engine.machine.handle_input(input, SystemTime::UNIX_EPOCH);
                    }
                }
            }
            for engine in self.sessions.values_mut() {
                engine.take_effects(&mut self.facts, self.now);
                while let Some(output) = engine.machine.poll_output() {
                    let mut clients = self.clients.iter_mut().chain(&mut self.gone);
                    let client = clients.find(|it| it.machine.id() == output.connection());
                    let connection = &mut client.expect("a connection").machine;
                    connection.handle_output(engine.machine.id(), output, || self.now);
                    has_moved = true;
                }
            }
            self.sessions.retain(|_, engine| {
                let is_finished = engine.machine.is_finished();
                assert!(!(is_finished && engine.has_state), "a state was never closed");
                !is_finished
            });
        }
    }

    fn read(&mut self, index: usize) -> bool {
        let Some((message, ending)) = self.clients[index].read(self.now) else { return false };
        self.known.extend(message["result"]["sessionId"].as_str().map(SessionId::from));
        if let Some((Some(turn), reason)) = ending.filter(|(_, reason)| reason != "error") {
            let turn = turn.parse().expect("a number");
            assert_eq!(
                self.facts.work.get(&turn).unwrap_or(&0),
                &0,
                "{reason} while work was alive"
            );
            self.finished.extend(self.prompts.remove_entry(&turn));
        }
        self.carry_out();
        true
    }

    fn wait(&mut self, time: Duration) {
        self.now += time;
        for client in self.clients.iter_mut().chain(&mut self.gone) {
            client.machine.handle_timeout(self.now);
        }
        for engine in self.sessions.values_mut() {
            let due: Vec<_> = engine.alarms.extract_if(.., |_, at| *at <= self.now).collect();
            due.into_iter().for_each(|(ticket, _)| engine.finish(ticket, Ok(Outcome::Done)));
        }
        self.carry_out();
    }

    /// Lets all work succeed and plays attentive clients, until nothing moves.
    fn run_out(&mut self) {
        loop {
            let mut has_moved = self.read(0) | self.read(1);
            for client in self.clients.iter_mut().filter(|it| !it.questions.is_empty()) {
                self.facts.approved.extend(client.answer(true));
                has_moved = true;
            }
            for engine in self.sessions.values_mut() {
                has_moved |= !engine.holds.is_empty() || !engine.jobs.is_empty();
                has_moved |= !engine.background.is_empty();
                engine.release_hold(&mut self.facts);
                if !engine.jobs.is_empty() {
                    engine.end_job(&mut self.facts, 0, LUCKY);
                }
            }
            self.carry_out();
            if !has_moved {
                return;
            }
        }
    }

    /// Every request must be answered, nothing may remain once the clients have left, and the store
    /// must have each turn without a gap or a repeat.
    fn finish(mut self) {
        for has_left in [false, true] {
            self.run_out();
            while self.sessions.values().any(|engine| !engine.alarms.is_empty()) {
                self.wait(Duration::from_secs(5));
                self.run_out();
            }
            if !has_left {
                assert!(
                    self.clients.iter().all(|it| it.awaited.is_empty()),
                    "a request was never answered"
                );
                let mut followers = self.clients.iter().flat_map(|client| &client.follower);
                assert!(followers.all(Follower::is_at_rest), "a turn never ended");
                (0..2).for_each(|index| self.disconnect(index, false));
                self.carry_out();
            }
        }
        assert!(self.sessions.is_empty(), "a session was left behind");
        assert!(
            self.gone.iter().all(|client| client.machine.is_done()),
            "a connection never ended"
        );
        self.known.iter().for_each(|session| self.check_history(session));
    }

    fn check_history(&self, session: &SessionId) {
        let store = &self.facts.store;
        let Ok(Some(claim)) = at_once(store.claim(&Principal::owner(), session, false)) else {
            return;
        };
        let history = at_once(store.replay(session, claim.epoch, 0)).expect("a history").concat();
        let mut stored = BTreeMap::<u64, usize>::new();
        for chunk in history.split('<').skip(1) {
            let (turn, count) =
                chunk.split_once('>').and_then(|it| it.0.split_once('.')).expect("a chunk");
            let next = stored.entry(turn.parse().expect("a turn")).or_default();
            assert_eq!(count, next.to_string(), "a gap or a repeat in {history}");
            *next += 1;
        }
        for (turn, _) in self.finished.iter().filter(|(_, of)| *of == session) {
            let count = |all: &BTreeMap<u64, usize>| all.get(turn).copied().unwrap_or(0);
            assert_eq!(
                count(&stored),
                count(&self.facts.said),
                "turn {turn} was answered and not stored"
            );
        }
    }
}
