//! Which schema a scripted peer holds the other side to.

use acp_core::transport::in_memory;
use acp_testkit::{Schema, ScriptedPeer, Sim, Value, json};

/// Has a client that says `capabilities` read one notification.
fn deliver(capabilities: Value, prepare: fn(&mut ScriptedPeer), method: &str, params: Value) {
    Sim::new(1).run(async {
        let (ours, theirs) = in_memory();
        let (mut client, mut agent) = (ScriptedPeer::new(ours), ScriptedPeer::new(theirs));
        prepare(&mut client);
        let hello = json!({ "protocolVersion": 1, "clientCapabilities": capabilities });
        client.request("initialize", hello).await;
        agent.notify(method, params).await;
        assert_eq!(client.next().await.unwrap()["method"], method);
    });
}

/// Has a client call `method` and read `result`.
fn answer(method: &str, result: Value) {
    Sim::new(1).run(async {
        let (ours, theirs) = in_memory();
        let (mut client, mut agent) = (ScriptedPeer::new(ours), ScriptedPeer::new(theirs));
        let id = client.request(method, json!({})).await;
        agent.send(json!({ "id": id, "result": result })).await;
        assert_eq!(client.response(id).await["result"], result);
    });
}

fn notice(title: &str) -> Value {
    let update = json!({ "sessionUpdate": "notice", "severity": "info", "title": title });
    json!({ "sessionId": "s", "update": update })
}

fn newer() -> Value {
    json!({ "session": { "notices": {} } })
}

#[test]
#[should_panic = "Schema::Baseline, it is no valid SessionNotification"]
fn a_peer_that_advertises_nothing_newer_refuses_a_newer_variant() {
    let nothing = json!({ "auth": { "terminal": false }, "plan": null });
    deliver(nothing, |_| {}, "session/update", notice("Hello"));
}

#[test]
#[should_panic = "`elicitation/complete` is newer than the baseline"]
fn a_peer_that_advertises_nothing_newer_refuses_a_newer_method() {
    deliver(json!({}), |_| {}, "elicitation/complete", json!({ "elicitationId": "e" }));
}

#[test]
#[should_panic = "Schema::Current, it is no valid SessionNotification"]
fn a_newer_peer_refuses_what_the_current_schema_does() {
    deliver(newer(), |_| {}, "session/update", notice(""));
}

#[test]
#[should_panic = "Schema::Baseline"]
fn a_chosen_schema_stays_whatever_is_advertised() {
    deliver(newer(), |peer| peer.set_schema(Schema::Baseline), "session/update", notice("Hello"));
}

#[test]
#[should_panic = "no valid PromptResponse"]
fn a_result_is_held_to_its_requests_method() {
    answer("session/prompt", json!({ "stopReason": "bored" }));
}

#[test]
fn what_a_peer_knows_or_no_schema_covers_passes() {
    deliver(newer(), |_| {}, "session/update", notice("Hello"));
    deliver(json!({}), |peer| peer.set_schema(Schema::Current), "session/update", notice("Hello"));
    deliver(json!({}), |peer| peer.set_schema(None), "session/update", json!({}));
    deliver(json!({}), |_| {}, "_own/news", json!([1]));
    answer("auth/status", json!({ "state": "unknown" }));
    answer("session/fork", json!({ "sessionId": "s" }));
}

#[derive(Clone, Copy)]
enum Reader {
    Client,
    Agent,
}

/// Asks for version 2 and answers with `version`. Then `reader` gets one notification.
fn deliver_in_version(version: u16, reader: Reader, method: &str, params: Value) {
    Sim::new(1).run(async {
        let (ours, theirs) = in_memory();
        let (mut client, mut agent) = (ScriptedPeer::new(ours), ScriptedPeer::new(theirs));
        let hello = |it| json!({ "protocolVersion": it, "info": { "name": "a", "version": "1" } });
        let id = client.request("initialize", hello(2)).await;
        let request = agent.expect("initialize").await;
        agent.respond(&request, hello(version)).await;
        client.response(id).await;
        let (mut reader, mut writer) = match reader {
            Reader::Client => (client, agent),
            Reader::Agent => (agent, client),
        };
        writer.notify(method, params).await;
        assert_eq!(reader.next().await.unwrap()["method"], method);
    });
}

fn update(update: Value) -> Value {
    json!({ "sessionId": "s", "update": update })
}

fn chunk_without_an_id() -> Value {
    let content = json!({ "type": "text", "text": "Hello" });
    update(json!({ "sessionUpdate": "agent_message_chunk", "content": content }))
}

#[test]
#[should_panic = r#"Schema::V2, it is no valid UpdateSessionNotification at "/update": "messageId""#]
fn a_client_of_version_2_refuses_what_its_schema_does() {
    deliver_in_version(2, Reader::Client, "session/update", chunk_without_an_id());
}

#[test]
#[should_panic = "Schema::V2, it is no valid LoginAuthRequest"]
fn an_agent_of_version_2_refuses_what_its_schema_does() {
    deliver_in_version(2, Reader::Agent, "auth/login", json!({}));
}

#[test]
#[should_panic = "only version 1 has `tool_call`"]
fn a_peer_of_version_2_refuses_a_removed_update() {
    let call = json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "Read" });
    deliver_in_version(2, Reader::Client, "session/update", update(call));
}

#[test]
#[should_panic = "only version 1 has `fs/read_text_file`"]
fn a_peer_of_version_2_refuses_a_removed_method() {
    let params = json!({ "sessionId": "s", "path": "/a" });
    deliver_in_version(2, Reader::Client, "fs/read_text_file", params);
}

#[test]
fn the_answer_to_initialize_decides_the_version() {
    deliver_in_version(1, Reader::Client, "session/update", chunk_without_an_id());
    let custom = json!({ "type": "_own" });
    let message =
        json!({ "sessionUpdate": "agent_message", "messageId": "m", "content": [custom] });
    deliver_in_version(2, Reader::Client, "session/update", update(message));
    deliver_in_version(2, Reader::Client, "_own/news", json!([1]));
}
