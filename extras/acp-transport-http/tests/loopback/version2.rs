//! The frames of protocol version 2. The transport needs no feature for them.

use acp_core::transport::{Inbound, Transport};
use futures_util::{SinkExt, StreamExt};

use crate::by_hand::*;
use crate::scripted::*;
use crate::*;

/// Our client's transport, given frames by hand.
struct Frames(Box<dyn Transport>);

impl Frames {
    async fn to(remote: &Remote) -> Self {
        Self(Box::new(acp_transport_http::transport(remote, &Limits::default()).await.unwrap()))
    }

    async fn call(&mut self, id: &str, method: &str, params: Value) {
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        self.0.send(request.to_string()).await.unwrap();
    }

    async fn next(&mut self) -> Value {
        loop {
            if let Inbound::Frame(frame) = self.0.next().await.unwrap().unwrap() {
                return serde_json::from_slice(&frame).unwrap();
            }
        }
    }
}

fn hello() -> Value {
    json!({ "protocolVersion": 2, "info": { "name": "test", "version": "1" } })
}

fn resume(session: &str) -> Value {
    json!({ "sessionId": session, "cwd": "/", "replayFrom": { "type": "start" } })
}

fn state(state: &str) -> Value {
    update("s", json!({ "sessionUpdate": "state_update", "state": state }))
}

/// With another server, which has been asked to resume `s`. Also returns the connection's stream, the
/// session's, and the answer to give.
async fn resuming() -> (Scripted, Frames, [Stream; 2], Value) {
    let (mut server, remote) = Scripted::listen().await;
    let mut client = Frames::to(&remote).await;
    client.call("hello", "initialize", hello()).await;
    let own = server.greet(hello()).await;
    client.next().await;
    client.call("resume", "session/resume", resume("s")).await;
    let events = server.next("GET", Some("s")).await.stream();
    let asked = server.next("POST", Some("s")).await;
    assert_eq!(asked.header("acp-protocol-version"), Some("2"));
    let answer = asked.answer(json!({}));
    asked.accept();
    (server, client, [own, events], answer)
}

#[tokio::test]
async fn a_turns_end_does_not_overtake_a_replay_on_the_connections_stream() {
    let (mut server, mut client, [own, events], answer) = resuming().await;
    own.send(say("s", "old")).await;
    client.next().await;
    // When the client comes back for this stream, it has read the event.
    events.0.send(Ok(format!("id: 1\ndata: {}\n\n", state("idle")))).await.unwrap();
    drop(events);
    let _events = server.next("GET", Some("s")).await.stream();
    own.send(state("running")).await;
    own.send(answer.clone()).await;
    for expected in [state("running"), answer, state("idle")] {
        assert_eq!(client.next().await, expected);
    }
}

#[tokio::test]
async fn a_question_that_a_replay_waits_for_is_not_held_back_for_ever() {
    let (_server, mut client, [own, events], _) = resuming().await;
    own.send(say("s", "old")).await;
    client.next().await;
    events.send(json!({ "jsonrpc": "2.0", "id": 7, "method": "_ask" })).await;
    assert_eq!(client.next().await["id"], 7);
}

#[tokio::test]
async fn a_resumed_session_keeps_its_stream_and_a_replayed_subagent_gets_one() {
    let (mut server, mut client, [_own, events], answer) = resuming().await;
    let running = json!({ "state": "running", "background": [] });
    let child =
        json!({ "sessionUpdate": "subagent_update", "sessionId": "child", "state": running });
    for frame in [update("s", child), state("running"), answer, state("idle")] {
        events.send(frame.clone()).await;
        assert_eq!(client.next().await, frame);
    }
    let _child = server.next("GET", Some("child")).await.stream();
    client.call("stop", "tool_call/cancel", json!({ "sessionId": "child" })).await;
    assert_eq!(server.next("POST", Some("child")).await.frame["id"], "stop");
}
