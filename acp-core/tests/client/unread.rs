//! What unread events cost, and whom they delay.

use futures_util::FutureExt;

use crate::support::*;

#[test]
fn a_session_that_is_not_read_delays_no_other_until_half_the_hard_limit() {
    for (chunks, is_delayed) in [(30, false), (300, true)] {
        simulate(async |sim| {
            let (connection, mut unread, mut agent) = open(&sim, tight()).await;
            let mut other = start(&connection, &mut agent, json!({ "sessionId": "other" })).await;
            other.prompt("go").await.unwrap();
            let talk = async {
                for _ in 0..chunks {
                    say(&mut agent, "x").await;
                }
                answer(&mut agent, "session/prompt", json!({ "stopReason": "end_turn" })).await;
            };
            let read_late = async {
                pass(&sim, 60).await;
                for _ in 0..chunks {
                    assert_eq!(next(&mut unread).await, "Idle x");
                }
            };
            let ended = async { (next(&mut other).await, sim.now().as_secs() >= 60) };
            assert_eq!(join(ended, join(talk, read_late)).await.0, ("end_turn".into(), is_delayed));
        });
    }
}

#[test]
fn a_sender_that_is_parked_delays_nobody() {
    simulate(async |sim| {
        let (connection, mut session, mut agent) = open(&sim, client()).await;
        let large = types::Json::new(&["x".repeat(300_000)]).unwrap();
        let send = || connection.agent().notify_raw("_large", &large).boxed_local();
        let _parked = loop {
            let mut sending = send();
            if (&mut sending).now_or_never().is_none() {
                break sending;
            }
        };
        let ended = answer(&mut agent, "session/prompt", json!({ "stopReason": "end_turn" }));
        join(session.prompt("go"), ended).await.0.unwrap();
        assert_eq!(next(&mut session).await, "end_turn");
    });
}

#[test]
fn an_event_counts_as_what_it_holds_and_not_as_its_frame() {
    simulate(async |sim| {
        let (connection, _session, mut agent) = open(&sim, tight()).await;
        let locations = vec![json!({ "path": "/" }); 2000];
        let update = json!({ "sessionUpdate": "tool_call_update", "toolCallId": "t", "locations": locations });
        assert!(update.to_string().len() < 1 << 15);
        agent.notify("session/update", json!({ "sessionId": "s", "update": update })).await;
        assert!(connection.closed().await.message().contains("unread_bytes_hard"));
    });
}

/// Answers the next load after `chunks` times `text`.
async fn replay(agent: &mut ScriptedPeer, chunks: usize, text: &str) {
    let request = agent.expect("session/load").await;
    for _ in 0..chunks {
        say(agent, text).await;
    }
    agent.respond(&request, json!({})).await;
}

#[test]
fn a_history_of_tiny_chunks_takes_little_more_than_its_text() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, tight(), everything()).await;
        let loaded = join(connection.load_session("s", "/project"), replay(&mut agent, 500, "x"));
        let mut session = loaded.await.0.unwrap();
        assert_eq!(next(&mut session).await, format!("Replay {}", "x".repeat(500)));
    });
}

#[test]
fn a_history_past_the_hard_limit_fails_its_load_alone() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, tight(), everything()).await;
        let text = "x".repeat(5000);
        let loaded = join(connection.load_session("s", "/project"), replay(&mut agent, 50, &text));
        let error = loaded.await.0.unwrap_err();
        assert!(error.kind() == ErrorKind::Limit && error.message().contains("unread_bytes_hard"));
        start(&connection, &mut agent, json!({ "sessionId": "other" })).await;
    });
}

#[test]
fn a_history_of_any_length_is_read_while_it_loads() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, tight(), everything()).await;
        let mut session = connection.start_loading("s", "/project").await.unwrap();
        assert_eq!(session.prompt("too soon").await.unwrap_err().kind(), ErrorKind::Busy);
        let read_slowly = async {
            let mut events = 0;
            while let Some(event) = session.next_replayed().await.unwrap() {
                assert!(matches!(event, Event::Update { origin: Origin::Replay, .. }));
                events += 1;
                pass(&sim, 60).await;
            }
            events
        };
        let talk = async {
            replay(&mut agent, 50, &"x".repeat(5000)).await;
            say(&mut agent, "live").await;
        };
        assert_eq!(join(read_slowly, talk).await.0, 50);
        assert_eq!(next(&mut session).await, "Idle live");
        assert!(session.prompt("go").await.is_ok());
    });
}

#[test]
fn a_running_load_that_fails_ends_its_stream_and_says_why() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, client(), everything()).await;
        let mut session = connection.start_loading("s", "/project").await.unwrap();
        let id = agent.expect("session/load").await["id"].clone();
        say(&mut agent, "some").await;
        agent.send(json!({ "id": id, "error": { "code": -32603, "message": "broken" } })).await;
        assert_eq!([next(&mut session).await, next(&mut session).await], ["Replay some", "none"]);
        assert_eq!(session.next_replayed().await.unwrap_err().message(), "broken");
    });
}

#[test]
fn the_rest_of_a_load_that_failed_does_not_count_against_a_new_session() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, tight(), everything()).await;
        let fall_back = async {
            connection.load_session("s", "/project").await.unwrap_err();
            connection.new_session("/project").await
        };
        let serve = async {
            replay(&mut agent, 100, &"x".repeat(5000)).await;
            answer(&mut agent, "session/new", json!({ "sessionId": "other" })).await;
        };
        join(fall_back, serve).await.0.unwrap();
    });
}
