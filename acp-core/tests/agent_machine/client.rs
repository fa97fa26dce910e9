//! A client at one connection machine, which checks all that it is sent.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use acp_core::Budget;
use acp_core::agent::Peer;
use acp_core::agent::machine::{AgentConfig, Connection, Received};
use acp_core::transport::Inbound;
use serde_json::Value;

pub(crate) struct Client {
    pub(crate) machine: Connection,
    config: Arc<AgentConfig>,
    /// Our requests that have no answer yet.
    pub(crate) awaited: BTreeSet<u64>,
    /// The agent's requests that we have not answered.
    pub(crate) questions: VecDeque<Value>,
}

impl Client {
    pub(crate) fn new(
        config: &Arc<AgentConfig>,
        budget: &Budget,
        seed: u64,
        now: Duration,
    ) -> Self {
        let machine = Connection::new(config.clone(), Peer::local(), budget, seed.into(), now);
        let (awaited, questions) = Default::default();
        let mut client = Self { machine, config: config.clone(), awaited, questions };
        let offered = r#""fs":{"readTextFile":true,"writeTextFile":true},"terminal":true"#;
        let newer = if seed.count_ones().is_multiple_of(2) { "" } else { r#","subagents":{}"# };
        client.request(
            0,
            "initialize",
            &format!(r#""protocolVersion":1,"clientCapabilities":{{{offered}{newer}}}"#),
        );
        client
    }

    pub(crate) fn send(&mut self, frame: String) {
        let received = Received::decode(&Inbound::Frame(frame.into()), &self.config.limits);
        self.machine.handle_received(received, Duration::ZERO);
    }

    pub(crate) fn request(&mut self, id: u64, method: &str, fields: &str) {
        self.awaited.insert(id);
        self.send(format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{{fields}}}}}"#
        ));
    }

    pub(crate) fn notify(&mut self, method: &str, fields: &str) {
        self.send(format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":{{{fields}}}}}"#));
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
        question["params"]["toolCall"]["title"].as_str().filter(|_| agrees).map(String::from)
    }

    /// A turn's thoughts have the id of its prompt as their message id.
    pub(crate) fn read(&mut self, now: Duration) -> Option<Value> {
        let frame = self.machine.poll_transmit(now)?;
        let message: Value = serde_json::from_str(&frame).expect("a frame is not JSON");
        match (message["id"].as_u64(), message.get("method")) {
            (Some(_), Some(_)) => self.questions.push_back(message.clone()),
            (Some(id), None) => assert!(self.awaited.remove(&id), "a second answer: {frame}"),
            (None, _) => {
                if let Some(turn) = message["params"]["update"]["messageId"].as_str() {
                    let is_running = self.awaited.contains(&turn.parse().expect("a number"));
                    assert!(is_running, "output after the answer, or to another client: {frame}");
                }
            }
        }
        Some(message)
    }
}
