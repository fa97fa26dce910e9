//! Real MCP servers: one on loopback HTTP, and shell scripts on stdio.

use std::time::Duration;

use acp_core::agent::{Agent, AgentServer, Setup, Turn};
use acp_core::types::{McpServerHttp, StopReason};
use acp_core::{Result, TokioRuntime, async_trait};
use acp_mcp_client::{Connector, McpServers};
use acp_testkit::{ScriptedPeer, Value, json};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use tokio::sync::mpsc;

/// Calls the tool that the prompt names, or lists the tools.
struct Caller(Connector);

#[async_trait]
impl Agent for Caller {
    type Session = McpServers;

    async fn open(&self, setup: &Setup) -> Result<McpServers> {
        self.0.connect(setup).await
    }

    async fn prompt(&self, mcp: &mut McpServers, turn: &Turn) -> Result<StopReason> {
        let said = match turn.texts().next().unwrap() {
            "list" => mcp
                .tools()
                .await?
                .iter()
                .map(|tool| format!("{}.{}", tool.server, tool.name))
                .collect(),
            tool => mcp
                .call(turn, "m", tool, &"{}".parse()?)
                .await?
                .map_or("denied".into(), |output| output.text()),
        };
        turn.say(said).await?;
        Ok(StopReason::EndTurn)
    }

    async fn close(&self, mcp: McpServers) {
        mcp.close().await;
    }
}

async fn open(connector: Connector, servers: Value) -> (ScriptedPeer, Value) {
    let agent = AgentServer::new("caller", "1", Caller(connector)).mcp_http().closable();
    let mut client = ScriptedPeer::client_of(agent, &TokioRuntime::current());
    client.call("initialize", json!({ "protocolVersion": 1 })).await;
    let answer = client.call("session/new", json!({ "cwd": "/", "mcpServers": servers })).await;
    (client, answer)
}

async fn call(client: &mut ScriptedPeer, session: &Value, tool: &str, option: &str) -> i64 {
    let turn = client.prompt(session, tool).await;
    let question = client.expect("session/request_permission").await;
    client
        .respond(&question, json!({ "outcome": { "outcome": "selected", "optionId": option } }))
        .await;
    turn
}

/// Returns its entry for `mcpServers`, and the tools that are called and the cancels that come.
async fn http_server() -> (Value, mpsc::Receiver<String>) {
    let (heard, events) = mpsc::channel(16);
    let handle = async move |headers: HeaderMap, body: String| {
        let (request, token) = (
            serde_json::from_str::<Value>(&body).unwrap(),
            headers["authorization"].to_str().unwrap(),
        );
        let text = |text: String, is_error| json!({ "content": [{ "type": "text", "text": text }], "isError": is_error });
        let tool = request["params"]["name"].as_str();
        if tool.is_some() || request["method"] == "notifications/cancelled" {
            heard.send(tool.unwrap_or("cancel").into()).await.unwrap();
        }
        let result = match (request["method"].as_str().unwrap(), tool) {
            _ if request.get("id").is_none() => return StatusCode::ACCEPTED.into_response(),
            ("initialize", _) => {
                json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": { "name": "m", "version": "1" } })
            }
            ("tools/list", _) => {
                json!({ "tools": [{ "name": "greet", "inputSchema": { "type": "object" } }] })
            }
            (_, Some("greet")) => text(format!("hello {}", token.len()), false),
            (_, Some("fail")) => text(format!("{token} is revoked"), true),
            _ => std::future::pending().await,
        };
        (
            [("content-type", "application/json")],
            json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }).to_string(),
        )
            .into_response()
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/mcp", axum::routing::post(handle)))
            .into_future(),
    );
    (
        json!({ "type": "http", "name": "m", "url": url, "headers": [{ "name": "Authorization", "value": "Bearer hush-hush" }] }),
        events,
    )
}

/// SESS-10, GAP-21
#[tokio::test]
async fn an_http_servers_tools_are_listed_approved_called_and_cancelled() {
    let (server, mut heard) = http_server().await;
    let (mut client, opened) = open(Connector::new(), json!([server])).await;
    let session = &opened["result"]["sessionId"];
    let turn = client.prompt(session, "list").await;
    client.response(turn).await;
    for (tool, option) in [("greet", "reject"), ("greet", "allow"), ("fail", "allow")] {
        let turn = call(&mut client, session, tool, option).await;
        client.response(turn).await;
    }
    assert_eq!(client.said(), ["m.greet", "denied", "hello 16"]);
    let received = json!(client.received()).to_string();
    assert!(received.contains("is revoked") && !received.contains("hush"));

    let turn = call(&mut client, session, "slow", "allow").await;
    for expected in ["greet", "fail", "slow"] {
        assert_eq!(heard.recv().await.unwrap(), expected);
    }
    client.notify("session/cancel", json!({ "sessionId": session })).await;
    assert_eq!(client.response(turn).await["result"]["stopReason"], "cancelled");
    assert_eq!(heard.recv().await.unwrap(), "cancel");
}

#[tokio::test]
async fn a_name_that_is_taken_is_refused() {
    let (server, _) = http_server().await;
    let own =
        Connector::new().own_server(McpServerHttp::new("m", server["url"].as_str().unwrap(), []));
    for (connector, servers) in
        [(Connector::new(), json!([server, server])), (own, json!([server]))]
    {
        assert_eq!(
            open(connector, servers).await.1["error"]["message"],
            r#"two MCP servers are called "m""#
        );
    }
}

/// The script holds a named pipe open, and the returned task ends when the script has.
#[cfg(unix)]
fn stdio_server(name: &str, script: &str) -> (Value, tokio::task::JoinHandle<()>) {
    let folder = tempfile::tempdir().unwrap();
    let fifo = folder.path().join("alive");
    assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let (script, env) = (
        format!("exec 3> {fifo:?}; {script}; sleep 600"),
        json!([{ "name": "WORD", "value": "word" }]),
    );
    let ended = tokio::task::spawn_blocking(move || drop((std::fs::read(fifo).unwrap(), folder)));
    (json!({ "name": name, "command": "/bin/sh", "args": ["-c", script], "env": env }), ended)
}

#[cfg(unix)]
const GREETER: &str = r#"
    answer() { read -r line; echo "{\"jsonrpc\":\"2.0\",\"id\":$(echo "$line" | sed 's/.*"id":\([0-9]*\).*/\1/'),\"result\":$1}"; }
    answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"m","version":"1"}}'
    read -r initialized
    answer "{\"content\":[{\"type\":\"text\",\"text\":\"$WORD\"}]}""#;

/// SESS-9
#[cfg(unix)]
#[tokio::test]
async fn a_stdio_server_gets_its_environment_and_ends_with_the_session() {
    let (server, ended) = stdio_server("m", GREETER);
    let (mut client, opened) = open(Connector::new(), json!([server])).await;
    let turn = call(&mut client, &opened["result"]["sessionId"], "greet", "allow").await;
    client.response(turn).await;
    assert_eq!(client.said(), ["word"]);
    client.call("session/close", opened["result"].clone()).await;
    ended.await.unwrap();
}

#[cfg(unix)]
#[tokio::test]
async fn a_server_that_does_not_start_in_time_is_named_and_nothing_is_left() {
    let ((good, good_ended), (mute, mute_ended)) =
        (stdio_server("good", GREETER), stdio_server("mute", "true"));
    let (_client, refusal) =
        open(Connector::new().deadline(Duration::from_secs(2)), json!([good, mute])).await;
    assert!(
        refusal["error"]["message"]
            .as_str()
            .unwrap()
            .contains(r#""mute" failed: it did not start"#),
        "{refusal}"
    );
    good_ended.await.and(mute_ended.await).unwrap();
}
