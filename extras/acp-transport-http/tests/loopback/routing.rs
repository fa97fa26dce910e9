//! Which stream each frame goes on, from an agent and through a gateway.

use acp_core::agent::{Agent, Setup};

use crate::by_hand::*;
use crate::*;

#[tokio::test]
async fn a_turn_waits_on_its_sessions_stream_with_its_subagents() {
    for is_gateway in [false, true] {
        let (client, mut own) = ByHand::connect(&start(is_gateway, |_| {}).await.0, false).await;
        let (first, second) =
            (client.new_session(&mut own).await, client.new_session(&mut own).await);
        client.prompt(&first, "child").await;
        client.prompt(&second, "other").await;
        client.prompt("unknown", "lost").await;
        assert!(own.next().await["error"]["message"].as_str().unwrap().contains("unknown"));

        assert_eq!(client.open_session(&second).await.until_answer("other").await.0, ["other"]);
        let mut events = client.open_session(&first).await;
        let child = events.next().await["params"]["update"]["sessionId"].clone();
        let said = events.next().await;
        assert!(child.is_string() && said["params"]["sessionId"] == child, "{said}");
        assert_eq!(events.until_answer("child").await.1["result"]["stopReason"], "end_turn");
    }
}

#[tokio::test]
async fn a_replay_and_its_answer_are_on_the_sessions_stream_if_that_has_a_reader_and_else_on_the_connections()
 {
    for is_gateway in [false, true] {
        let (url, _) = start(is_gateway, |_| {}).await;
        let (client, mut own) = ByHand::connect(&url, false).await;
        let session = client.new_session(&mut own).await;
        client.prompt(&session, "hello").await;
        client.open_session(&session).await.until_answer("hello").await;
        let load = json!({ "sessionId": session, "cwd": "/", "mcpServers": [] });

        let (early, _own) = ByHand::connect(&url, false).await;
        let mut events = early.open_session(&session).await;
        early.call("load", "session/load", load.clone()).await;
        assert_eq!(events.until_answer("load").await.0, ["hello", "hello"]);

        let (late, mut own) = ByHand::connect(&url, false).await;
        late.call("load", "session/load", load).await;
        assert_eq!(own.until_answer("load").await.0, ["hello", "hello"]);
        late.prompt(&session, "again").await;
        assert_eq!(late.open_session(&session).await.until_answer("again").await.0, ["again"]);
    }
}

#[tokio::test]
async fn a_refusal_goes_where_its_request_belonged_if_that_stream_is_open() {
    for is_gateway in [false, true] {
        let (client, _own) = ByHand::connect(&start(is_gateway, |_| {}).await.0, false).await;
        let mut events = client.open_session("unknown").await;
        client.prompt("unknown", "lost").await;
        client.call("custom", "_custom", json!({ "sessionId": "unknown" })).await;
        assert_eq!([&events.next().await["id"], &events.next().await["id"]], ["lost", "custom"]);
    }
}

#[tokio::test]
async fn a_session_whose_id_fits_in_no_header_has_the_connections_stream() {
    struct Named;
    #[acp_core::async_trait]
    impl Agent for Named {
        type Session = ();

        async fn open(&self, setup: &Setup) -> Result<()> {
            setup.set_id("会话 1").await
        }

        async fn prompt(&self, (): &mut (), turn: &Turn) -> Result<StopReason> {
            turn.say("working").await?;
            pending().await
        }
    }
    let url = run(&server(AgentServer::new("agent", "1", Named)), LOOPBACK).await;
    let session = working(&user(&url, "ann").await.unwrap()).await;
    assert_eq!(session.id().as_str(), "会话 1");
}

#[tokio::test]
async fn a_closed_session_that_nobody_reads_is_answered_for_on_the_connections_stream() {
    let (client, mut own) = ByHand::connect(&start(false, |_| {}).await.0, false).await;
    let session = client.new_session(&mut own).await;
    let mut events = client.open_session(&session).await;
    client.call("close", "session/close", json!({ "sessionId": session })).await;
    events.until_answer("close").await;
    drop(events);
    // The server notices a moment later, and until then an answer still goes to that stream.
    let delete = async {
        loop {
            client.call("delete", "session/delete", json!({ "sessionId": session })).await;
        }
    };
    tokio::select! {
        answer = own.next() => assert_eq!(answer["id"], "delete"),
        () = delete => {}
    }
}

#[tokio::test]
async fn what_is_said_of_a_closed_session_goes_on_the_connections_stream() {
    for is_gateway in [false, true] {
        let (client, mut own) = ByHand::connect(&start(is_gateway, |_| {}).await.0, false).await;
        let (speaker, other) =
            (client.new_session(&mut own).await, client.new_session(&mut own).await);
        let (mut events, note) = (client.open_session(&other).await, format!("note {other}"));
        client.prompt(&speaker, &note).await;
        assert_eq!(events.next().await["method"], "_note");

        client.call("close", "session/close", json!({ "sessionId": other })).await;
        events.until_answer("close").await;
        client.prompt(&speaker, &note).await;
        assert_eq!(own.next().await["method"], "_note");
    }
}
