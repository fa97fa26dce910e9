//! A client at one connection machine, which checks all that it is sent.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use acp_core::Budget;
use acp_core::agent::machine::{AgentConfig, Connection, Received};
use acp_core::agent::{Peer, Principal};
use acp_core::transport::Inbound;
use serde_json::{Value, json};

use super::follower::{Ending, Follower};

pub(crate) struct Client {
    pub(crate) machine: Connection,
    config: Arc<AgentConfig>,
    /// Our requests that have no answer yet.
    pub(crate) awaited: BTreeSet<u64>,
    /// The agent's requests that we have not answered.
    pub(crate) questions: VecDeque<Value>,
    /// `None` for a client of version 1.
    pub(crate) follower: Option<Follower>,
}

impl Client {
    pub(crate) fn new(
        config: &Arc<AgentConfig>,
        budget: &Budget,
        seed: u64,
        is_v2: bool,
        now: Duration,
    ) -> Self {
        let peer = Peer::remote(Principal::owner());
        let machine = Connection::new(config.clone(), peer, budget, seed.into(), now);
        let (awaited, questions) = Default::default();
        let follower = is_v2.then(Follower::default);
        let mut client = Self { machine, config: config.clone(), awaited, questions, follower };
        let subagents = (seed.count_ones() % 2 == 1).then(|| json!({}));
        let fs = json!({ "readTextFile": true, "writeTextFile": true });
        let offered = json!({ "fs": fs, "terminal": true, "subagents": subagents });
        let version = 1 + u8::from(is_v2);
        client.request(
            0,
            "initialize",
            json!({ "protocolVersion": version, "clientCapabilities": offered }),
        );
        client
    }

    pub(crate) fn is_v2(&self) -> bool {
        self.follower.is_some()
    }

    pub(crate) fn send(&mut self, frame: String) {
        let received = Received::decode(&Inbound::Frame(frame.into()), &self.config.limits);
        self.machine.handle_received(received, Duration::ZERO);
    }

    pub(crate) fn request(&mut self, id: u64, method: &str, params: Value) {
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        self.awaited.insert(id);
        self.follower.iter_mut().for_each(|follower| follower.note_sent(&request));
        self.send(request.to_string());
    }

    pub(crate) fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "jsonrpc": "2.0", "method": method, "params": params }).to_string());
    }

    /// Answers the oldest question, with a result that fits any of them or with an error. Returns the
    /// title of the tool if that has approved one.
    pub(crate) fn answer(&mut self, agrees: bool) -> Option<String> {
        let question = self.questions.pop_front()?;
        let outcome = match agrees {
            true => {
                r#""result":{"outcome":{"outcome":"selected","optionId":"allow"},"content":"","terminalId":"t"}"#
            }
            false => r#""error":{"code":1,"message":"no"}"#,
        };
        self.send(format!(r#"{{"jsonrpc":"2.0","id":{},{outcome}}}"#, question["id"]));
        let params = &question["params"];
        params
            .get("title")
            .unwrap_or(&params["toolCall"]["title"])
            .as_str()
            .filter(|_| agrees)
            .map(String::from)
    }

    /// The next frame, and the turn that it ends. A turn's thoughts have the id of its prompt as their
    /// message id.
    pub(crate) fn read(&mut self, now: Duration) -> Option<(Value, Option<Ending>)> {
        let frame = self.machine.poll_transmit(now)?;
        let message: Value = serde_json::from_str(&frame).expect("a frame is not JSON");
        match (message["id"].as_u64(), message.get("method")) {
            (Some(_), Some(_)) => self.questions.push_back(message.clone()),
            (Some(id), None) => assert!(self.awaited.remove(&id), "a second answer: {frame}"),
            (None, _) => {}
        }
        let ending = match &mut self.follower {
            Some(follower) => follower.note_read(&message),
            None => self.follow_v1(&message),
        };
        Some((message, ending))
    }

    fn follow_v1(&self, message: &Value) -> Option<Ending> {
        // A turn that was joined answers no request of this client's.
        if let Some(turn) = message["params"]["update"]["messageId"].as_str()
            && self.config.limits.keep_turns.is_zero()
        {
            let is_running = self.awaited.contains(&turn.parse().expect("a number"));
            assert!(is_running, "output after the answer, or to another client: {message}");
        }
        Some((Some(message["id"].to_string()), message["result"]["stopReason"].as_str()?.into()))
    }
}
