//! Servers that live in a scripted client, which is remote and has been allowed nothing.

use std::sync::Arc;
use std::time::Duration;

use acp_core::agent::{AgentServer, Peer, Principal};
use acp_core::store::MemoryStore;
use acp_core::{Limits, TokioRuntime};
use acp_mcp_client::Connector;
use acp_testkit::{ScriptedPeer, Value, json};
use tokio::time::{Instant, sleep};

use crate::session::{Session, agent, assert_has};

const MCP: &str = "mcp/message";

fn setup(server_id: &str) -> Value {
    json!({ "cwd": "/", "mcpServers": [{ "type": "acp", "name": "m", "serverId": server_id }] })
}

fn discovery() -> Value {
    json!({ "result": { "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} } } })
}

fn text(text: &str) -> Value {
    json!({ "result": { "content": [{ "type": "text", "text": text }] } })
}

async fn connect(agent: impl Into<Arc<AgentServer>>) -> ScriptedPeer {
    let peer = Peer::remote(Principal::owner());
    let mut client = ScriptedPeer::client_as(peer, agent, &TokioRuntime::current());
    client.call("initialize", json!({ "protocolVersion": 1 })).await;
    client
}

/// Answers the next MCP request, and returns its params.
async fn answer(client: &mut ScriptedPeer, answer: Value) -> Value {
    let request = client.expect(MCP).await;
    client.respond(&request, answer).await;
    request["params"].clone()
}

async fn open(agent: impl Into<Arc<AgentServer>>, discovery: Value) -> Result<Session, String> {
    let mut client = connect(agent).await;
    let opening = client.request("session/new", setup("first")).await;
    assert_eq!(answer(&mut client, discovery).await.get("sessionId"), None);
    let opened = client.response(opening).await;
    match opened["error"]["message"].as_str() {
        Some(refusal) => Err(refusal.into()),
        None => Ok(Session { client, id: opened["result"]["sessionId"].clone() }),
    }
}

async fn session() -> Session {
    open(agent(Connector::new()), discovery()).await.unwrap()
}

/// Another client loads the session, with a server of the same name.
async fn load(agent: &Arc<AgentServer>, id: &Value) -> (Session, i64) {
    let (mut client, mut params) = (connect(agent.clone()).await, setup("second"));
    params["sessionId"] = id.clone();
    let loading = client.request("session/load", params).await;
    (Session { client, id: id.clone() }, loading)
}

async fn expect_withdrawal(client: &mut ScriptedPeer, request: &Value) {
    assert_eq!(client.expect("$/cancel_request").await["params"]["requestId"], request["id"]);
}

fn tool_calls(client: &ScriptedPeer) -> usize {
    client.received().iter().filter(|frame| frame["params"]["method"] == "tools/call").count()
}

#[tokio::test]
async fn a_call_waits_for_its_approval_and_names_its_session_and_tool_call() {
    let mut session = session().await;
    let turn = session.start("look", "reject").await;
    assert_eq!(session.finish(turn).await, "denied");
    assert_eq!(tool_calls(&session.client), 0);

    let turn = session.start(r#"look {"n":1}"#, "allow").await;
    let question = session.client.received().last().unwrap().clone();
    let sent = answer(&mut session.client, text("seen")).await;
    assert_eq!(session.finish(turn).await, "seen");
    assert_eq!((&sent["serverId"], &sent["sessionId"]), (&json!("first"), &session.id));
    assert_eq!(sent["toolCallId"], question["params"]["toolCall"]["toolCallId"]);
    assert_eq!(sent["params"]["arguments"], json!({ "n": 1 }));
    assert_eq!(sent["params"]["_meta"]["io.modelcontextprotocol/protocolVersion"], "2026-07-28");
}

#[tokio::test]
async fn tools_are_listed_page_by_page_in_the_sessions_name() {
    let mut session = session().await;
    let turn = session.client.prompt(&session.id, "list").await;
    let page =
        |name, next| json!({ "result": { "tools": [{ "name": name }], "nextCursor": next } });
    answer(&mut session.client, page("a", "more")).await;
    let second = answer(&mut session.client, page("b", "")).await;
    assert_eq!((&second["params"]["cursor"], &second["sessionId"]), (&json!("more"), &session.id));
    assert_eq!(session.finish(turn).await, "m.a;m.b;");
}

#[tokio::test]
async fn a_bad_answer_fails_only_its_call() {
    let mut session = session().await;
    let failed = json!({ "isError": true, "content": [{ "type": "text", "text": "No page" }] });
    for (response, cause) in [
        (json!({ "result": { "error": { "code": -32000, "message": "Locked" } } }), "Locked"),
        (json!({ "error": { "code": -32002, "message": "No such server" } }), "No such server"),
        (json!({ "result": { "result": failed } }), "No page"),
        (json!({ "result": { "result": null } }), "cannot be used"),
        (json!({ "result": {} }), "neither `result` nor `error`"),
        (json!({ "result": text(&"x".repeat(16 << 20)) }), "limit of 16 MiB"),
    ] {
        let (turn, mut response) = (session.start("look", "allow").await, response);
        response["id"] = session.client.expect(MCP).await["id"].clone();
        session.client.send(response).await;
        let said = session.finish(turn).await;
        assert_has(&said, r#"error: the MCP server "m" failed"#);
        assert_has(&said, cause);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_must_answer_in_time_and_in_the_one_revision() {
    let opened = async |discovery| open(agent(Connector::new()), discovery).await.map(drop);
    let old = json!({ "result": { "supportedVersions": ["2025-11-25"] } });
    assert_has(&opened(old).await.unwrap_err(), "lacks the revision 2026-07-28");
    assert_eq!(opened(json!({ "error": { "code": -32601, "message": "No" } })).await, Ok(()));

    let mut client = connect(agent(Connector::new())).await;
    let refusal = client.call("session/new", setup("first")).await;
    assert_has(&refusal.to_string(), "did not start within 30s");
}

#[tokio::test(start_paused = true)]
async fn only_its_own_progress_keeps_a_call_from_being_withdrawn() {
    let mut session = session().await;
    let turn = session.start("look", "allow").await;
    let (request, started) = (session.client.expect(MCP).await, Instant::now());
    let own = request["params"]["requestId"].as_str().unwrap();
    for (server, id, method) in [
        ("first", own, "notifications/progress"),
        ("first", own, "notifications/message"),
        ("first", "another", "notifications/progress"),
        ("another", own, "notifications/progress"),
    ] {
        sleep(Duration::from_mins(1)).await;
        let news = json!({ "serverId": server, "requestId": id, "method": method });
        session.client.notify(MCP, news).await;
    }
    expect_withdrawal(&mut session.client, &request).await;
    assert_eq!(started.elapsed().as_secs(), 6 * 60);
    assert_has(&session.finish(turn).await, "no answer and no progress for 300s");
}

#[tokio::test]
async fn a_cancel_withdraws_the_call_and_the_server_can_ask_nothing() {
    let mut session = session().await;
    let turn = session.start("look", "allow").await;
    let request = session.client.expect(MCP).await;
    let ping = json!({ "serverId": "first", "requestId": "p", "method": "ping" });
    assert_eq!(session.client.call(MCP, ping).await["error"]["code"], -32601);

    session.client.notify("session/cancel", json!({ "sessionId": session.id })).await;
    expect_withdrawal(&mut session.client, &request).await;
    assert_eq!(session.client.response(turn).await["result"]["stopReason"], "cancelled");
}

#[tokio::test]
async fn after_a_takeover_only_the_new_clients_server_is_called() {
    let agent = Arc::new(agent(Connector::new()).store(MemoryStore::new()));
    let mut old = open(agent.clone(), discovery()).await.unwrap();
    old.start("look", "allow").await;
    let request = old.client.expect(MCP).await;

    let (mut new, loading) = load(&agent, &old.id).await;
    expect_withdrawal(&mut old.client, &request).await;
    answer(&mut new.client, discovery()).await;
    new.client.response(loading).await;
    let turn = new.start("look", "allow").await;
    assert_eq!(answer(&mut new.client, text("new")).await["serverId"], "second");
    assert_eq!(new.finish(turn).await, "new");
}

#[tokio::test]
async fn a_turn_that_moves_to_another_client_loses_the_old_ones_server() {
    let mut limits = Limits::default();
    limits.keep_turns = Duration::from_mins(1);
    let agent = Arc::new(agent(Connector::new()).store(MemoryStore::new()).limits(limits));
    let mut old = open(agent.clone(), discovery()).await.unwrap();
    old.client.prompt(&old.id, "look").await;
    old.client.expect("session/request_permission").await;

    let (mut new, _) = load(&agent, &old.id).await;
    let question = new.client.expect("session/request_permission").await;
    let allowed = json!({ "outcome": { "outcome": "selected", "optionId": "allow" } });
    new.client.respond(&question, allowed).await;
    let is_said = |it: &Value| it["params"]["update"]["sessionUpdate"] == "agent_message_chunk";
    let next = new.client.until(|frame| is_said(frame) || frame["method"] == MCP).await;
    assert_has(&next.to_string(), "the client that served it has left");
}
