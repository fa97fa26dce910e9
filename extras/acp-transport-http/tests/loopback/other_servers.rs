//! Our client against the ways of other servers.

use acp_core::client::{Activity, Origin};
use axum::http::StatusCode;

use crate::by_hand::json;
use crate::scripted::*;
use crate::*;

fn client() -> Client {
    Client::new("test", "1").subagents()
}

/// WS-4, WS-7
#[tokio::test]
async fn each_request_has_the_connection_the_version_and_the_latest_cookies() {
    let (mut server, connection, own) = Scripted::connect(client()).await;
    let (session, events) = server.session(&connection, &own).await;
    session.prompt("go").await.unwrap();
    let prompt = server.next("POST", Some("s")).await;
    let headers =
        ["acp-connection-id", "acp-protocol-version", "cookie"].map(|it| prompt.header(it));
    assert_eq!(headers, [Some("c"), Some("1"), Some("lb=1")]);
    prompt.respond((StatusCode::ACCEPTED, [("set-cookie", "lb=2")]));

    events
        .send(
            json!({ "jsonrpc": "2.0", "id": 7, "method": "_ask", "params": { "sessionId": "s" } }),
        )
        .await;
    let refusal = server.next("POST", Some("s")).await;
    assert_eq!((&refusal.frame["id"], refusal.header("cookie")), (&json!(7), Some("lb=2")));
}

#[tokio::test]
async fn a_load_is_posted_once_its_stream_is_open_and_returns_behind_a_replay_on_another_stream() {
    for answers_ping in [true, false] {
        let (mut server, connection, own) = Scripted::connect(client()).await;
        let serve = async {
            let events = server.next("GET", Some("s")).await.stream();
            server.answer(Some("s"), &own, json!({})).await;
            let ping = server.next("POST", Some("s")).await;
            events.send(say("s", "old")).await;
            if answers_ping {
                events.send(ping.answer(json!({}))).await;
            }
            ping.accept();
            events
        };
        let (session, _events) = tokio::join!(connection.load_session("s", "/"), serve);
        let first = session.unwrap().next().await;
        assert!(matches!(first, Some(Event::Update { origin: Origin::Replay, .. })), "{first:?}");
    }
}

#[tokio::test]
async fn a_subagent_has_a_stream_that_is_closed_with_its_roots() {
    let (mut server, connection, own) = Scripted::connect(client()).await;
    let (mut session, events) = server.session(&connection, &own).await;
    events
        .send(update("s", json!({ "sessionUpdate": "subagent_update", "sessionId": "child" })))
        .await;
    let child = server.next("GET", Some("child")).await.stream();
    child.send(say("child", "hi")).await;
    while !matches!(session.next_activity().await.unwrap(), Activity::Subagent { .. }) {}

    let serve = async {
        let cancel = server.next("POST", Some("s")).await;
        assert_eq!(cancel.frame["method"], "session/cancel");
        cancel.accept();
        server.answer(Some("s"), &events, json!({})).await;
    };
    tokio::join!(session.close(), serve).0.unwrap();
    tokio::join!(events.0.closed(), child.0.closed());
}

#[tokio::test]
async fn a_refused_post_fails_only_its_own_request() {
    let (mut server, connection, own) = Scripted::connect(client()).await;
    let (mut session, events) = server.session(&connection, &own).await;
    session.prompt("large").await.unwrap();
    server
        .next("POST", Some("s"))
        .await
        .respond((StatusCode::PAYLOAD_TOO_LARGE, "too \x1b[2Jlarge"));
    let Some(Event::TurnEnded(Err(error))) = session.next().await else { panic!() };
    assert!(error.message().ends_with(r#"413 Payload Too Large "too \u{1b}[2Jlarge""#), "{error}");

    events
        .send(
            json!({ "jsonrpc": "2.0", "id": 7, "method": "_ask", "params": { "sessionId": "s" } }),
        )
        .await;
    server.next("POST", Some("s")).await.respond(StatusCode::PAYLOAD_TOO_LARGE);
    let stand_in = server.next("POST", Some("s")).await;
    assert!(
        stand_in.frame["id"] == 7 && stand_in.frame["error"]["message"].to_string().contains("413")
    );
}

#[tokio::test]
async fn a_stream_that_is_cut_goes_on_from_its_last_id_and_without_ids_ends_the_connection() {
    let (mut server, connection, own) = Scripted::connect(client()).await;
    let (mut session, events) = server.session(&connection, &own).await;
    let (first, half) = (say("s", "first"), &say("s", "second").to_string()[..20]);
    events.0.send(Ok(format!("id: a/1\ndata: {first}\n\nid: a/2\ndata: {half}"))).await.unwrap();
    assert_eq!(session.next().await.unwrap().text(), Some("first"));
    events.cut().await;
    let again = server.next("GET", Some("s")).await;
    assert_eq!(again.header("last-event-id"), Some("a/1"));
    let events = again.stream();
    events.send(say("s", "second")).await;
    assert_eq!(session.next().await.unwrap().text(), Some("second"));

    own.cut().await;
    assert!(connection.closed().await.message().contains("cannot be resumed"));
    server.next("DELETE", None).await;
}

#[tokio::test]
async fn a_server_that_is_not_one_of_acp_is_named_as_such() {
    let listener = TcpListener::bind(LOOPBACK).await.unwrap();
    let address = listener.local_addr().unwrap();
    let app = axum::Router::new().route("/", axum::routing::post(async || "<html>"));
    tokio::spawn(axum::serve(listener, app).into_future());
    for (path, expected) in [("/", "check the URL"), ("/acp", "404")] {
        let error = user(&format!("http://{address}{path}"), "ann").await.unwrap_err();
        assert!(
            error.message().contains("cannot connect") && error.message().contains(expected),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_request_is_posted_although_a_proxy_holds_its_streams_head_back() {
    let (mut server, connection, own) = Scripted::connect(client()).await;
    let created = server.answer(None, &own, json!({ "sessionId": "s" }));
    let session = tokio::join!(connection.new_session("/"), created).0.unwrap();
    let _held = server.next("GET", Some("s")).await;
    session.prompt("go").await.unwrap();
    assert_eq!(server.next("POST", Some("s")).await.frame["method"], "session/prompt");
}

#[tokio::test]
async fn a_cancel_passes_a_slow_request_of_no_session() {
    let (mut server, connection, own) = Scripted::connect(client()).await;
    let (session, _events) = server.session(&connection, &own).await;
    let turn = session.prompt("go").await.unwrap();
    server.next("POST", Some("s")).await.accept();
    let cancel = async {
        let _slow = server.next("POST", None).await;
        turn.cancel();
        server.next("POST", Some("s")).await.frame
    };
    tokio::select! {
        opened = connection.new_session("/") => panic!("{opened:?}"),
        cancel = cancel => assert_eq!(cancel["method"], "session/cancel"),
    }
}

#[tokio::test]
async fn a_session_that_no_header_can_name_is_refused_at_once() {
    let (_server, connection, _own) = Scripted::connect(client()).await;
    let error = connection.load_session("séance", "/").await.unwrap_err();
    assert!(error.message().contains("printable ASCII"), "{error}");
}

#[tokio::test]
async fn of_many_subagents_the_oldest_that_is_not_running_loses_its_stream() {
    let (mut server, connection, own) = Scripted::connect(client()).await;
    let (_session, events) = server.session(&connection, &own).await;
    let mut streams = Vec::new();
    for number in 0..66 {
        let (id, state) = (number.to_string(), (number > 0).then(|| json!({ "state": "idle" })));
        let news = json!({ "sessionUpdate": "subagent_update", "sessionId": id, "state": state });
        events.send(update("s", news)).await;
        streams.push(server.next("GET", Some(&id)).await.stream());
    }
    streams[1].0.closed().await;
    assert!(!streams[0].0.is_closed() && !streams[2].0.is_closed());
}

#[tokio::test]
async fn a_refused_cancel_ends_the_connection_although_its_turn_talks_on() {
    let (mut server, connection, own) = Scripted::connect(client()).await;
    let (session, events) = server.session(&connection, &own).await;
    session.prompt("go").await.unwrap().cancel();
    server.next("POST", Some("s")).await.accept();
    server.next("POST", Some("s")).await.respond(StatusCode::BAD_GATEWAY);
    let talk = async { while events.0.send(Ok(":\n\n".into())).await.is_ok() {} };
    assert!(tokio::join!(connection.closed(), talk).0.message().contains("502"));
    server.next("DELETE", None).await;
}
