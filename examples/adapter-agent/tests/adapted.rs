//! The adapter in front of an agent in the same process, for a scripted client.

#[path = "../adapter.rs"]
mod adapter;
#[path = "../front.rs"]
mod front;
#[path = "../link.rs"]
mod link;

use std::sync::Arc;

use acp_core::store::MemoryStore;
use acp_core::{TokioRuntime, transport};
use acp_testkit::{ScriptedPeer, Value, json};

const ASK: &str = "session/request_permission";

/// An editor, and the backend behind its adapter.
struct Pair {
    editor: ScriptedPeer,
    backend: ScriptedPeer,
}

impl Pair {
    async fn start(store: &Arc<MemoryStore>, offered: Value) -> Self {
        let (front, runtime) = (front::Front::default(), TokioRuntime::current());
        let (ours, theirs) = transport::in_memory();
        let mut backend = ScriptedPeer::new(theirs);
        let hello = json!({ "protocolVersion": 1, "agentCapabilities": offered });
        let connecting = adapter::client(&front).connect(ours, runtime.clone());
        let (connection, _) = tokio::join!(connecting, answer(&mut backend, "initialize", hello));
        backend.set_schema(None);
        let server = adapter::server(&connection.unwrap(), &front).unwrap().store(store.clone());
        let mut editor = ScriptedPeer::client_of(server, &runtime);
        let newer =
            json!({ "elicitation": { "form": {} }, "session": { "notices": {} }, "subagents": {} });
        editor
            .call("initialize", json!({ "protocolVersion": 1, "clientCapabilities": newer }))
            .await;
        Self { editor, backend }
    }

    /// With the session `s` open, which has modes and models.
    async fn open(store: &Arc<MemoryStore>) -> Self {
        let mut pair = Self::start(store, json!({})).await;
        pair.pass("session/new", place(), opened()).await;
        pair
    }

    /// Returns the params that the backend got, and the result that the editor did.
    async fn pass(&mut self, method: &str, params: Value, result: Value) -> (Value, Value) {
        let id = self.editor.request(method, params).await;
        let got = answer(&mut self.backend, method, result).await;
        (got, self.editor.response(id).await["result"].clone())
    }

    /// Returns the editor's request id, and the backend's whole request.
    async fn prompt(&mut self) -> (i64, Value) {
        (self.editor.prompt(&json!("s"), "go").await, self.backend.expect("session/prompt").await)
    }

    async fn update(&mut self, session: &str, update: Value) {
        self.backend
            .notify("session/update", json!({ "sessionId": session, "update": update }))
            .await;
    }

    async fn ask(&mut self, session: &str) -> (i64, Value) {
        let options = json!([{ "optionId": "yes", "name": "Yes", "kind": "allow_always" }]);
        let params =
            json!({ "sessionId": session, "toolCall": { "toolCallId": "t" }, "options": options });
        let id = self.backend.request(ASK, params.clone()).await;
        let question = self.editor.expect(ASK).await;
        assert_eq!(question["params"], params);
        (id, question)
    }
}

async fn answer(peer: &mut ScriptedPeer, method: &str, result: Value) -> Value {
    let request = peer.expect(method).await;
    peer.respond(&request, result).await;
    request["params"].clone()
}

fn place() -> Value {
    json!({ "sessionId": "s", "cwd": "/project", "mcpServers": [], "_meta": { "from": "editor" } })
}

fn opened() -> Value {
    let modes = ["a", "b"].map(|id| json!({ "id": id, "name": id }));
    let models = ["m", "n"].map(|id| json!({ "modelId": id, "name": id }));
    json!({
        "sessionId": "s", "_meta": { "k": 1 }, "region": "eu",
        "modes": { "currentModeId": "a", "availableModes": modes },
        "models": { "currentModelId": "m", "availableModels": models },
    })
}

fn chunk(text: &str) -> Value {
    json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } })
}

fn yes() -> Value {
    json!({ "outcome": { "outcome": "selected", "optionId": "yes" }, "_meta": { "why": "asked" } })
}

#[tokio::test]
async fn a_session_keeps_its_id_its_settings_and_its_meta() {
    let mut pair =
        Pair::start(&Arc::default(), json!({ "sessionCapabilities": { "close": {} } })).await;
    let (got, mut answer) = pair.pass("session/new", place(), opened()).await;
    answer.as_object_mut().unwrap().remove("configOptions");
    assert_eq!((&got["_meta"], answer), (&place()["_meta"], opened()));

    for (method, name, value) in [
        ("session/set_mode", "modeId", "b"),
        ("session/set_model", "modelId", "unlisted"),
        ("_custom", "x", "y"),
    ] {
        let params = json!({ "sessionId": "s", name: value, "_meta": { "in": 1 } });
        let result = json!({ "_meta": { "out": 2 } });
        assert_eq!(pair.pass(method, params.clone(), result.clone()).await, (params, result));
    }
    let set = json!({ "sessionId": "s", "configId": "mode", "value": "a" });
    let id = pair.editor.request("session/set_config_option", set).await;
    assert_eq!(self::answer(&mut pair.backend, "session/set_mode", json!({})).await["modeId"], "a");
    assert_eq!(pair.editor.response(id).await["result"]["configOptions"][0]["currentValue"], "a");
    pair.pass("session/close", json!({ "sessionId": "s" }), json!({})).await;
}

#[tokio::test]
async fn a_turn_keeps_its_questions_its_subagents_and_its_usage() {
    let mut pair = Pair::open(&Arc::default()).await;
    let (turn, prompt) = pair.prompt().await;
    pair.update("s", json!({ "sessionUpdate": "subagent_update", "sessionId": "kid", "capabilities": { "cancel": {} } })).await;
    pair.update("kid", chunk("hello")).await;
    let (asked, question) = pair.ask("kid").await;
    let end = json!({ "stopReason": "max_tokens", "usage": { "totalTokens": 3, "inputTokens": 2, "outputTokens": 1 } });
    pair.backend.respond(&prompt, end.clone()).await;
    assert_eq!(pair.editor.response(turn).await["result"], end);

    pair.editor.respond(&question, yes()).await;
    assert_eq!(pair.backend.response(asked).await["result"], yes());
    let form = json!({ "sessionId": "s", "mode": "form", "message": "Sure?", "requestedSchema": { "type": "object", "properties": {} } });
    let asked = pair.backend.request("elicitation/create", form.clone()).await;
    assert_eq!(
        answer(&mut pair.editor, "elicitation/create", json!({ "action": "decline" })).await,
        form
    );
    assert_eq!(pair.backend.response(asked).await["result"]["action"], "decline");
    pair.editor.notify("session/cancel", json!({ "sessionId": "kid" })).await;
    assert_eq!(pair.backend.expect("session/cancel").await["params"]["sessionId"], "kid");
    pair.update("s", chunk("later")).await;
    pair.editor.expect("session/update").await;
    assert_eq!(pair.editor.said(), ["hello", "later"]);
}

#[tokio::test]
async fn a_cancel_voids_a_late_approval_and_is_answered_only_after_the_backend() {
    let mut pair = Pair::open(&Arc::default()).await;
    let (turn, prompt) = pair.prompt().await;
    let (asked, question) = pair.ask("s").await;
    let cancel = json!({ "sessionId": "s", "_meta": { "why": "escape" } });
    pair.editor.notify("session/cancel", cancel.clone()).await;
    pair.editor.respond(&question, yes()).await;
    assert_eq!(pair.backend.expect("session/cancel").await["params"], cancel);
    assert_eq!(pair.backend.response(asked).await["result"]["outcome"]["outcome"], "cancelled");
    pair.update("s", chunk("stopping")).await;
    pair.editor.expect("session/update").await;
    assert!(
        pair.editor
            .received()
            .iter()
            .all(|frame| frame["id"] != turn || frame.get("method").is_some())
    );
    pair.backend.respond(&prompt, json!({ "stopReason": "cancelled" })).await;
    assert_eq!(pair.editor.response(turn).await["result"]["stopReason"], "cancelled");
}

#[tokio::test]
async fn a_stored_session_finds_its_backends_conversation_or_says_that_it_is_gone() {
    let store = Arc::default();
    let mut first = Pair::open(&store).await;
    first.pass("session/set_mode", json!({ "sessionId": "s", "modeId": "b" }), json!({})).await;
    let (turn, prompt) = first.prompt().await;
    first.update("s", chunk("past")).await;
    first.backend.respond(&prompt, json!({ "stopReason": "end_turn" })).await;
    first.editor.response(turn).await;

    let mut second = Pair::start(&store, json!({ "loadSession": true })).await;
    let failing = second.editor.request("session/load", place()).await;
    let load = second.backend.expect("session/load").await;
    second
        .backend
        .send(json!({ "id": load["id"], "error": { "code": -32603, "message": "later" } }))
        .await;
    assert!(second.editor.response(failing).await.get("error").is_some());
    let loading = second.editor.request("session/load", place()).await;
    let load = second.backend.expect("session/load").await;
    second.update("s", chunk("past")).await;
    second.backend.respond(&load, opened()).await;
    second.update("s", chunk("past, behind the answer")).await;
    answer(&mut second.backend, "_ping", json!({})).await;
    assert_eq!(answer(&mut second.backend, "session/set_mode", json!({})).await["modeId"], "b");
    assert_eq!(second.editor.response(loading).await["result"]["modes"]["currentModeId"], "b");
    second.update("s", chunk("live")).await;
    second.editor.until(|frame| frame["params"]["update"] == chunk("live")).await;
    assert_eq!(second.editor.said(), ["past", "live"]);

    let mut third = Pair::start(&store, json!({})).await;
    third.editor.request("session/resume", place()).await;
    answer(&mut third.backend, "session/new", json!({ "sessionId": "other" })).await;
    let notice = third.editor.expect("session/update").await;
    assert_eq!(
        notice["params"]["update"]["title"],
        "The model no longer remembers this conversation"
    );
    assert_eq!(third.prompt().await.1["params"]["sessionId"], "other");
}

#[tokio::test]
async fn a_cancel_between_turns_and_a_refusal_get_through() {
    let mut pair = Pair::open(&Arc::default()).await;
    let (asked, question) = pair.ask("s").await;
    pair.editor.notify("session/cancel", json!({ "sessionId": "s" })).await;
    pair.editor.respond(&question, yes()).await;
    assert_eq!(pair.backend.response(asked).await["result"]["outcome"]["outcome"], "cancelled");

    let (turn, prompt) = pair.prompt().await;
    assert!(pair.backend.received().iter().any(|frame| frame["method"] == "session/cancel"));
    let error = json!({ "code": -32602, "message": "too long", "data": { "most": 7 } });
    pair.backend.send(json!({ "id": prompt["id"], "error": error })).await;
    assert_eq!(pair.editor.response(turn).await["error"], error);
}

#[tokio::test]
async fn the_editor_is_told_the_settings_that_the_backend_has() {
    let options = |current: &str, values: &[&str]| {
        let choices: Vec<_> = values.iter().map(|it| json!({ "value": it, "name": it })).collect();
        json!([{ "id": "model", "name": "", "category": "model", "type": "select", "currentValue": current, "options": choices }])
    };
    let mut opened = opened();
    opened["configOptions"] = options("m", &["m", "n", "m"]);
    opened.as_object_mut().unwrap().remove("modes");
    let mut pair = Pair::start(&Arc::default(), json!({})).await;
    assert_eq!(
        pair.pass("session/new", place(), opened).await.1["configOptions"],
        options("m", &["m", "n"])
    );

    let set = json!({ "sessionId": "s", "configId": "model", "value": "n" });
    let kept = json!({ "configOptions": options("m", &["m", "n"]) });
    assert_eq!(pair.pass("session/set_config_option", set, kept.clone()).await.1, kept);

    let update = json!({ "sessionUpdate": "config_option_update", "configOptions": options("n", &["m", "n"]), "_meta": { "k": 3 } });
    pair.update("s", update.clone()).await;
    assert_eq!(
        pair.editor.until(|it| it["params"]["update"].get("_meta").is_some()).await["params"]["update"],
        update
    );
    pair.pass("session/set_model", json!({ "sessionId": "s", "modelId": "m" }), json!({})).await;
    let long = json!({ "sessionId": "s", "modelId": "m".repeat(2000) });
    assert_eq!(
        pair.editor.call("session/set_model", long).await["error"]["data"]["limit"],
        "value_bytes"
    );
    let last = pair
        .editor
        .received()
        .iter()
        .rev()
        .find_map(|it| it["params"]["update"].get("configOptions"));
    assert_eq!(last, Some(&options("m", &["m", "n"])));
}
