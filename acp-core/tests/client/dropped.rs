//! What the listener is told of frames that could not be used.

use futures_util::{FutureExt, StreamExt};

use crate::support::*;

/// The causes that wait, once the client has read all that was sent.
async fn causes(sim: &Sim, listener: &mut Listener) -> Vec<String> {
    sim.sleep(Duration::from_millis(1)).await;
    let waiting = std::iter::from_fn(|| listener.next_activity().now_or_never().flatten());
    let cause = |activity| match activity {
        Activity::Dropped(cause) => cause.to_string(),
        other => panic!("{other:?}"),
    };
    waiting.map(cause).collect()
}

async fn send_spread(agent: &mut ScriptedPeer, frame: Value) {
    for line in format!("{frame:#}").lines() {
        agent.send_text(line).await;
    }
}

#[test]
fn each_frame_that_cannot_be_used_is_named_once() {
    simulate(async |sim| {
        let (connection, _session, mut agent) = open(&sim, client()).await;
        let mut listener = connection.listen().unwrap();
        let chunk = |session, content| {
            let update = json!({ "sessionUpdate": "agent_message_chunk", "content": content });
            let params = json!({ "sessionId": session, "update": update });
            json!({ "jsonrpc": "2.0", "method": "session/update", "params": params })
        };
        let text = json!({ "type": "text", "text": "hi" });
        let question =
            json!({ "sessionId": "x", "toolCall": { "toolCallId": "t" }, "options": [] });

        agent.send(json!({ "id": 1, "result": {} })).await;
        agent.send(chunk("s", json!(7))).await;
        agent.send(chunk("x", text.clone())).await;
        send_spread(&mut agent, chunk("s", text)).await;
        agent.send_text("").await;
        agent.send_text("Loading\x1b").await;
        agent.send(json!({ "id": null, "error": { "code": -32700, "message": "what?" } })).await;
        agent.request("session/request_permission", question).await;
        agent.request("fs/read_text_file", json!({ "sessionId": "s", "path": "/a" })).await;
        report(&mut agent, "s", json!({ "sessionUpdate": "plan", "entries": [{}] })).await;
        report(
            &mut agent,
            "s",
            json!({ "sessionUpdate": "tool_call_update", "toolCallId": "t", "content": "" }),
        )
        .await;
        agent.request("fs/read_file", json!({})).await;
        agent.notify("_own/news", json!({})).await;
        agent.notify("session/updates", json!({})).await;

        let expected = [
            r#"an answer with the id "1""#,
            r#""session/update": update.content"#,
            r#"an update for the session "x""#,
            "spread over several lines",
            r#"no message: "Loading\u{1b}""#,
            "the error `what?`",
            r#"a permission request for the session "x""#,
            "fs/read_text_file, which was refused",
            "a part of plan: [0].content: missing",
            "content: expected a list",
            r#""fs/read_file", which is no method"#,
            r#""session/updates", which is no method"#,
        ];
        let causes = causes(&sim, &mut listener).await;
        assert_eq!(causes.len(), expected.len(), "{causes:#?}");
        for (cause, words) in causes.iter().zip(expected) {
            assert!(cause.contains(words), "{cause}");
        }
    });
}

#[test]
fn a_flood_of_log_lines_is_counted_and_holds_nothing_up() {
    simulate(async |sim| {
        let (connection, mut session, mut agent) = open(&sim, tight()).await;
        for _ in 0..500 {
            agent.send_text("noise").await;
        }
        say(&mut agent, "hi").await;
        assert_eq!(next(&mut session).await, "Idle hi");
        let causes = causes(&sim, &mut connection.listen().unwrap()).await;
        assert!(causes.len() == 65 && causes[64].starts_with("436 more"), "{causes:#?}");
    });
}

#[test]
fn the_last_words_of_a_session_that_has_ended_are_no_fault() {
    simulate(async |sim| {
        let (connection, session, mut agent) = open(&sim, client()).await;
        drop(session);
        answer(&mut agent, "session/close", json!({})).await;
        say(&mut agent, "bye").await;
        assert_eq!(causes(&sim, &mut connection.listen().unwrap()).await, [""; 0]);
    });
}

#[test]
fn an_answer_over_several_lines_fails_its_call_unless_the_real_one_follows() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, client(), json!({})).await;
        for is_a_log in [false, true] {
            let reply = async {
                let id = agent.expect("session/new").await["id"].clone();
                let frame = json!({ "jsonrpc": "2.0", "id": id, "result": { "sessionId": "s" } });
                send_spread(&mut agent, frame.clone()).await;
                if is_a_log {
                    agent.send(frame).await;
                }
            };
            match join(connection.new_session("/project"), reply).await.0 {
                Ok(_) => assert!(is_a_log),
                Err(error) => assert!(!is_a_log && error.message().contains("several lines")),
            }
        }
    });
}

#[test]
fn what_is_left_out_of_an_answer_is_named() {
    simulate(async |sim| {
        let offered = json!({ "sessionCapabilities": { "list": {} } });
        let (connection, mut agent) = connect(&sim, client(), offered).await;
        let _session =
            start(&connection, &mut agent, json!({ "sessionId": "s", "modes": 7 })).await;
        let list =
            answer(&mut agent, "session/list", json!({ "sessions": [{ "sessionId": "s" }] }));
        assert_eq!(join(connection.list_sessions(None).count(), list).await.0, 0);
        let causes = causes(&sim, &mut connection.listen().unwrap()).await.join("; ");
        assert!(causes.contains("modes: expected") && causes.contains("cwd: missing"), "{causes}");
    });
}
