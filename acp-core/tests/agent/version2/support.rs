use std::collections::BTreeMap;
use std::pin::pin;

use futures_util::future::{Either, select};

pub(super) use crate::flaky_store::{Fault, Flaky};
pub(super) use crate::support::*;

pub(super) const CANCELLED: i64 = -32800;
pub(super) const INVALID_PARAMS: i64 = -32602;

pub(super) fn remote() -> Peer {
    Peer::remote(Principal::owner())
}

pub(super) fn serving(agent: AgentServer) -> Arc<AgentServer> {
    Arc::new(agent.protocol_v2())
}

/// A server whose turns go on without their client.
pub(super) fn keeping(agent: AgentServer) -> Arc<AgentServer> {
    let mut limits = Limits::default();
    limits.keep_turns = Duration::from_secs(60);
    serving(agent.limits(limits))
}

/// An own history that finds every session, and serves nothing else.
pub(super) fn bare_history() -> OwnHistory {
    OwnHistory::new(async |_, id| Ok(Some(types::SessionInfo::new(id, "/project"))))
}

/// Has each write tried again for some seconds, until the fault is lifted.
pub(super) fn stall(store: &Flaky) {
    store.set(Fault::Refuses(acp_core::store::StoreError::Unavailable("away".into())));
}

/// Notes each prompt, and does what that says. Any other text is said back.
pub(super) fn worker(world: &World) -> AgentServer {
    world.agent(async |turn, world| {
        let text = turn.texts().next().unwrap_or_default();
        world.note(text);
        match text {
            "wait" => pending().await,
            "fail" => return Err(Error::other("no luck")),
            "slow" => {
                turn.say("one ").await?;
                world.pass(2).await;
                turn.say("two").await?;
            }
            "ask" => {
                let ran = turn.run_tool(Tool::new("Look", &()), async |_| Ok(())).await?;
                turn.say(if ran.is_some() { "ran" } else { "denied" }).await?;
            }
            "outlast" => {
                let hold = turn.hold();
                world
                    .sim
                    .clone()
                    .spawn(Box::pin(async move { drop((world.pass(60).await, hold)) }));
            }
            text => turn.say(text).await?,
        }
        Ok(EndTurn)
    })
}

pub(super) fn hello() -> Value {
    json!({ "protocolVersion": 2, "info": { "name": "editor", "version": "1" }, "capabilities": {} })
}

impl World {
    /// An initialized client of version 2.
    pub(super) async fn connect(&self, agent: &Arc<AgentServer>, peer: Peer) -> ScriptedPeer {
        let mut client = ScriptedPeer::client_as(peer, agent.clone(), &self.sim);
        assert_eq!(client.call("initialize", hello()).await["result"]["protocolVersion"], 2);
        client
    }

    /// The same, with a new session.
    pub(super) async fn start_as(
        &self,
        agent: &Arc<AgentServer>,
        peer: Peer,
    ) -> (ScriptedPeer, Value) {
        let mut client = self.connect(agent, peer).await;
        let created = client.call("session/new", json!({ "cwd": "/project" })).await;
        (client, created.pointer("/result/sessionId").expect("a session").clone())
    }

    pub(super) async fn start(&self, agent: &Arc<AgentServer>) -> (ScriptedPeer, Value) {
        self.start_as(agent, Peer::local()).await
    }

    /// Reads all that comes without time passing, and gives the [`outline`] of that.
    pub(super) async fn news(&self, client: &mut ScriptedPeer) -> Vec<String> {
        let mut news = Vec::new();
        while let Either::Left((Some(frame), _)) =
            select(pin!(client.next()), self.sim.sleep(Duration::from_millis(1))).await
        {
            news.push(outline(&frame));
        }
        news
    }
}

pub(super) fn update(frame: &Value) -> &Value {
    &frame["params"]["update"]
}

/// A frame in a word: its stop reason, state, kind of update, method or error code, or else `answer`.
pub(super) fn outline(frame: &Value) -> String {
    let update = update(frame);
    let names =
        [&update["stopReason"], &update["state"], &update["sessionUpdate"], &frame["method"]];
    match names.into_iter().find_map(Value::as_str) {
        Some(name) => name.into(),
        None => code(frame).as_i64().map_or("answer".into(), |code| code.to_string()),
    }
}

/// Shorthands for a client of version 2.
pub(super) trait Script2 {
    async fn keyed(&mut self, session: &Value, text: &str, key: impl Into<Value>) -> i64;
    /// The id of a prompt's message, or the error's code.
    async fn accepted(&mut self, prompt: i64) -> Value;
    /// Reads up to the next update that says how work has ended, and gives its stop reason.
    async fn idle(&mut self, session: &Value) -> Value;
    async fn run(&mut self, session: &Value, text: &str) -> Value;
    async fn begin_resume(&mut self, session: &Value, replays: bool) -> i64;
    /// Gives the [`outline`] of all that it reads, up to the answer.
    async fn resume(&mut self, session: &Value, replays: bool) -> Vec<String>;
    /// Reads up to the next update that has something at `pointer`.
    async fn update_with(&mut self, pointer: &str) -> Value;
    /// The id and the text of each message as it stands, in the order of their first appearance.
    fn messages(&self) -> Vec<(String, String)>;
    fn texts(&self) -> Vec<String>;
    /// Each tool call as it stands, by id.
    fn calls(&self) -> BTreeMap<String, Value>;
}

impl Script2 for ScriptedPeer {
    async fn keyed(&mut self, session: &Value, text: &str, key: impl Into<Value>) -> i64 {
        let prompt = json!([{ "type": "text", "text": text }]);
        let params =
            json!({ "sessionId": session, "prompt": prompt, "idempotencyKey": key.into() });
        self.request("session/prompt", params).await
    }

    async fn accepted(&mut self, prompt: i64) -> Value {
        let answer = self.response(prompt).await;
        answer.pointer("/result/messageId").unwrap_or(code(&answer)).clone()
    }

    async fn idle(&mut self, session: &Value) -> Value {
        let reason = |frame: &Value| update(frame)["stopReason"].clone();
        let is_end = |it: &Value| it["params"]["sessionId"] == *session && reason(it).is_string();
        reason(&self.until(is_end).await)
    }

    async fn run(&mut self, session: &Value, text: &str) -> Value {
        self.prompt(session, text).await;
        self.idle(session).await
    }

    async fn begin_resume(&mut self, session: &Value, replays: bool) -> i64 {
        let from = replays.then(|| json!({ "type": "start" }));
        let params = json!({ "sessionId": session, "cwd": "/project", "replayFrom": from });
        self.request("session/resume", params).await
    }

    async fn resume(&mut self, session: &Value, replays: bool) -> Vec<String> {
        let (known, request) = (self.received().len(), self.begin_resume(session, replays).await);
        self.response(request).await;
        self.received()[known..].iter().map(outline).collect()
    }

    async fn update_with(&mut self, pointer: &str) -> Value {
        let has_it = |frame: &Value| update(frame).pointer(pointer).is_some_and(|it| !it.is_null());
        update(&self.until(has_it).await).clone()
    }

    fn messages(&self) -> Vec<(String, String)> {
        let mut messages: Vec<(String, String)> = Vec::new();
        for update in self.received().iter().map(update) {
            let Some(id) = update["messageId"].as_str() else { continue };
            let place = messages.iter().position(|(known, _)| known == id).unwrap_or_else(|| {
                messages.push((id.into(), String::new()));
                messages.len() - 1
            });
            let (text, content) = (&mut messages[place].1, &update["content"]);
            match content.as_array() {
                Some(whole) => *text = whole.iter().filter_map(|it| it["text"].as_str()).collect(),
                None => *text += content["text"].as_str().unwrap_or_default(),
            }
        }
        messages
    }

    fn texts(&self) -> Vec<String> {
        self.messages().into_iter().map(|(_, text)| text).collect()
    }

    fn calls(&self) -> BTreeMap<String, Value> {
        let mut calls = BTreeMap::new();
        for update in self.received().iter().map(update) {
            let Some(id) = update["toolCallId"].as_str() else { continue };
            let call = calls.entry(id.to_owned()).or_insert(json!({ "content": [] }));
            if update["sessionUpdate"] == "tool_call_content_chunk" {
                call["content"].as_array_mut().unwrap().push(update["content"].clone());
            } else {
                call.as_object_mut().unwrap().extend(update.as_object().unwrap().clone());
            }
        }
        calls
    }
}

/// The texts in a tool call of [`Script2::calls`].
pub(super) fn texts_of(call: &Value) -> Vec<&str> {
    let content = call["content"].as_array().into_iter().flatten();
    content.filter_map(|item| item["content"]["text"].as_str()).collect()
}
