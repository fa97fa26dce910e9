pub(crate) use std::future::pending;
pub(crate) use std::sync::Arc;
use std::sync::Mutex;
pub(crate) use std::time::Duration;

pub(crate) use acp_core::agent::*;
pub(crate) use acp_core::store::MemoryStore;
pub(crate) use acp_core::types::StopReason::EndTurn;
pub(crate) use acp_core::{
    BoxFuture, Error, ErrorKind, Limits, Result, Runtime, async_trait, types,
};
pub(crate) use acp_testkit::{ScriptedPeer, Sim, Value, json};

pub(crate) const ASK: &str = "session/request_permission";

/// Runs `test` under several task orders.
#[track_caller]
pub(crate) fn simulate(test: impl AsyncFn(World)) {
    for seed in 0..20 {
        let sim = Sim::new(seed);
        sim.run(test(World::on(&sim)));
    }
}

/// For a test that is too large to run under each order.
#[track_caller]
pub(crate) fn simulate_once(test: impl AsyncFn(World)) {
    let sim = Sim::new(0);
    sim.run(test(World::on(&sim)));
}

/// What a test and its handlers share.
#[derive(Clone)]
pub(crate) struct World {
    pub(crate) sim: Sim,
    log: Arc<Mutex<Vec<String>>>,
}

impl World {
    pub(crate) fn on(sim: &Sim) -> Self {
        Self { sim: sim.clone(), log: Arc::default() }
    }

    pub(crate) fn agent<F>(
        &self,
        prompt: impl Fn(Turn, Self) -> F + Send + Sync + 'static,
    ) -> AgentServer
    where
        F: Future<Output = Result<types::StopReason>> + Send,
    {
        let world = self.clone();
        AgentServer::new("agent", "1", move |turn| prompt(turn, world.clone()))
    }

    /// Says the prompt back, except that it waits for ever at `wait`.
    pub(crate) fn echo(&self) -> AgentServer {
        self.agent(async |turn, _| {
            for text in turn.texts() {
                turn.say(text).await?;
                if text == "wait" {
                    pending::<()>().await;
                }
            }
            Ok(EndTurn)
        })
    }

    /// A client with files and terminals, and its session.
    pub(crate) async fn open(&self, agent: impl Into<Arc<AgentServer>>) -> (ScriptedPeer, Value) {
        let mut client = ScriptedPeer::client_of(agent, &self.sim);
        let session = client
            .start_session(
                json!({ "fs": { "readTextFile": true, "writeTextFile": true }, "terminal": true }),
            )
            .await;
        (client, session)
    }

    /// A client that advertises all that is newer than the baseline, and its session.
    pub(crate) async fn open_newer(
        &self,
        agent: impl Into<Arc<AgentServer>>,
    ) -> (ScriptedPeer, Value) {
        let mut client = ScriptedPeer::client_of(agent, &self.sim);
        let capabilities = json!({
            "fs": { "readTextFile": true }, "elicitation": { "form": {}, "url": {} },
            "session": { "notices": {}, "compaction": {} }, "plan": {}, "subagents": {},
        });
        let session = client.start_session(capabilities).await;
        (client, session)
    }

    /// An agent whose `open` is `open`, and that says `hello` in each turn.
    pub(crate) fn opening(
        &self,
        open: impl for<'a> Fn(&'a Setup, Self) -> BoxFuture<'a, Result<()>> + Send + Sync + 'static,
    ) -> AgentServer {
        struct Opener<F>(F, World);

        #[async_trait]
        impl<F: for<'a> Fn(&'a Setup, World) -> BoxFuture<'a, Result<()>> + Send + Sync + 'static>
            Agent for Opener<F>
        {
            type Session = ();

            async fn open(&self, setup: &Setup) -> Result<()> {
                self.0(setup, self.1.clone()).await
            }

            async fn prompt(&self, (): &mut (), turn: &Turn) -> Result<types::StopReason> {
                turn.say("hello").await.map(|()| EndTurn)
            }
        }
        AgentServer::new("agent", "1", Opener(open, self.clone()))
    }

    /// An initialized client with no capabilities.
    pub(crate) async fn join(
        &self,
        agent: impl Into<Arc<AgentServer>>,
        peer: Peer,
    ) -> ScriptedPeer {
        let mut client = ScriptedPeer::client_as(peer, agent, &self.sim);
        client.call("initialize", json!({ "protocolVersion": 1 })).await;
        client
    }

    pub(crate) async fn pass(&self, seconds: u64) {
        self.sim.sleep(Duration::from_secs(seconds)).await;
    }

    pub(crate) fn seconds(&self) -> u64 {
        self.sim.now().as_secs()
    }

    pub(crate) fn note(&self, event: impl Into<String>) {
        self.log.lock().unwrap().push(event.into());
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        self.log.lock().unwrap().clone()
    }

    /// Notes `event` when it is dropped.
    pub(crate) fn on_drop(&self, event: &'static str) -> impl Drop + Send + use<> {
        struct Guard(World, &'static str);
        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.note(self.1);
            }
        }
        Guard(self.clone(), event)
    }
}

/// Shorthands for what most tests do.
pub(crate) trait Script {
    async fn cancel(&mut self, session: &Value);
    async fn select(&mut self, request: &Value, option: &str);
    async fn reopen(&mut self, how: &str, session: &Value) -> Value;
    /// The stop reason, or the error's code.
    async fn ending(&mut self, turn: i64) -> Value;
    async fn turn(&mut self, session: &Value, text: &str) -> Value;
    /// What has been read: the kind of each update, the method of each request, and `answer`.
    fn kinds(&self) -> Vec<&str>;
    /// The params of the updates of this kind that have been read.
    fn updates(&self, kind: &str) -> Vec<&Value>;
    /// The tool calls that have been read, with their updates applied, in the order announced.
    fn tools(&self) -> Vec<types::ToolCall>;
}

impl Script for ScriptedPeer {
    async fn cancel(&mut self, session: &Value) {
        self.notify("session/cancel", json!({ "sessionId": session })).await;
    }

    async fn select(&mut self, request: &Value, option: &str) {
        self.respond(request, json!({ "outcome": { "outcome": "selected", "optionId": option } }))
            .await;
    }

    async fn reopen(&mut self, how: &str, session: &Value) -> Value {
        self.call(
            &format!("session/{how}"),
            json!({ "sessionId": session, "cwd": "/project", "mcpServers": [] }),
        )
        .await
    }

    async fn ending(&mut self, turn: i64) -> Value {
        let response = self.response(turn).await;
        response.pointer("/result/stopReason").unwrap_or(code(&response)).clone()
    }

    async fn turn(&mut self, session: &Value, text: &str) -> Value {
        let turn = self.prompt(session, text).await;
        self.ending(turn).await
    }

    fn kinds(&self) -> Vec<&str> {
        let kinds = self.received().iter().map(|frame| {
            frame["params"]["update"]["sessionUpdate"].as_str().or(frame["method"].as_str())
        });
        kinds.map(|kind| kind.unwrap_or("answer")).collect()
    }

    fn updates(&self, kind: &str) -> Vec<&Value> {
        let params = self.received().iter().map(|frame| &frame["params"]);
        params.filter(|params| params["update"]["sessionUpdate"] == kind).collect()
    }

    fn tools(&self) -> Vec<types::ToolCall> {
        let mut calls: Vec<types::ToolCall> = Vec::new();
        for frame in self.received() {
            match serde_json::from_str(&frame["params"]["update"].to_string()) {
                Ok(types::SessionUpdate::ToolCall(call)) => calls.push(call),
                Ok(types::SessionUpdate::ToolCallUpdate(update)) => {
                    let call =
                        calls.iter_mut().find(|call| call.tool_call_id == update.tool_call_id);
                    call.expect("an update to an unknown call").apply(update);
                }
                _ => {}
            }
        }
        calls
    }
}

pub(crate) fn code(response: &Value) -> &Value {
    &response["error"]["code"]
}

pub(crate) fn message(response: &Value) -> &str {
    response["error"]["message"].as_str().unwrap_or_default()
}

pub(crate) fn new_session() -> Value {
    json!({ "cwd": "/project", "mcpServers": [] })
}

/// A value of the protocol, from its JSON.
pub(crate) fn parsed<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_str(&value.to_string()).unwrap()
}

/// The texts that a tool call shows.
pub(crate) fn shown(call: &types::ToolCall) -> Vec<&str> {
    let texts = call.content.iter().filter_map(|item| match item {
        types::ToolCallContent::Content(item) => item.content.as_text(),
        _ => None,
    });
    texts.collect()
}
