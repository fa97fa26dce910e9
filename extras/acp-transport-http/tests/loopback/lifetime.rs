//! When a connection lives on, and when it ends.

use std::sync::atomic::Ordering;

use acp_core::client::Activity;
use acp_core::transport::LinkState;
use acp_core::types::SessionUpdate;
use futures_util::FutureExt;
use tokio::sync::watch;

use crate::by_hand::*;
use crate::*;

const NOTE: &str = r#"{"jsonrpc":"2.0","method":"_note"}"#;

#[tokio::test]
async fn any_reader_keeps_a_connection_and_posts_alone_do_not() {
    for is_gateway in [false, true] {
        let (url, facts) = start(is_gateway, |limits| {
            short_lease(limits);
            limits.handshake = Duration::from_millis(500);
        })
        .await;
        let (client, mut own) = ByHand::connect(&url, false).await;
        let session = client.new_session(&mut own).await;
        let mut events = client.open_session(&session).await;
        client.prompt(&session, "wait").await;
        assert_eq!(events.next_text().await, "working");
        drop(own);
        // Two leases, which is also longer than a socket may take to be admitted.
        for _ in 0..12 {
            assert_eq!(events.next_block().await.unwrap(), ":");
        }

        drop(events);
        while client.request("POST", &[JSON], NOTE).await.status() == 202 {}
        facts.turn_dropped.notified().await;
    }
}

#[tokio::test]
async fn a_drain_waits_until_a_turn_has_been_read() {
    let (server, facts) = server_of(true, |limits| limits.settle = Duration::from_millis(1));
    let (client, mut own) = ByHand::connect(&run(&server, LOOPBACK).await, false).await;
    let session = client.new_session(&mut own).await;
    let mut events = client.open_session(&session).await;
    client.prompt(&session, "flood 1400").await;
    events.next().await;
    let shut_down = async {
        server.drain(Duration::MAX).await;
        server.shut_down().await;
    };
    let read = async {
        // The gateway keeps the whole turn, so that is over before any more of it is read.
        while client.request("POST", &[JSON], NOTE).await.status() == 202
            && facts.chunks_said.load(Ordering::Relaxed) < 1400
        {}
        events.until_answer("flood 1400").await.0.len()
    };
    assert_eq!(tokio::join!(shut_down, read).1, 1399);
}

#[tokio::test]
async fn a_drain_does_not_wait_for_a_reader_that_has_stopped() {
    let (server, _) = server_of(true, short_lease);
    let (client, mut own) = ByHand::connect(&run(&server, LOOPBACK).await, false).await;
    let session = client.new_session(&mut own).await;
    let mut events = client.open_session(&session).await;
    client.prompt(&session, "flood 1400").await;
    events.next().await;
    server.drain(Duration::MAX).await;
    assert_eq!(server.connections(), 1);
}

#[tokio::test]
async fn a_delete_cancels_the_turns() {
    let (url, facts) = start(false, |_| {}).await;
    let (client, mut own) = ByHand::connect(&url, false).await;
    let session = client.new_session(&mut own).await;
    client.prompt(&session, "wait").await;
    client.open_session(&session).await.next().await;
    client.request("DELETE", &[], "").await;
    facts.turn_dropped.notified().await;
}

#[tokio::test]
async fn a_client_that_is_dropped_ends_its_connection() {
    let (url, facts) = start(false, |limits| limits.lease = Duration::from_secs(3600)).await;
    let mut session = user(&url, "ann").await.unwrap().new_session("/").await.unwrap();
    session.prompt("wait").await.unwrap();
    session.next().await;
    drop(session);
    facts.turn_dropped.notified().await;
}

/// A relay whose links stay open but carry nothing once they are older than the last change.
async fn falling_silent(url: &str) -> (String, watch::Sender<bool>) {
    let (listener, target) = (TcpListener::bind(LOOPBACK).await.unwrap(), url.to_owned());
    let (is_up, changes) = watch::channel(true);
    let url = format!("http://{}/acp", listener.local_addr().unwrap());
    tokio::spawn(async move {
        loop {
            let (mut near, mut far) = (listener.accept().await.unwrap().0, tcp(&target).await);
            let mut changes = changes.clone();
            tokio::spawn(async move {
                if *changes.borrow_and_update() {
                    tokio::select! {
                        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => return,
                        _ = changes.changed() => {}
                    }
                }
                pending().await
            });
        }
    });
    (url, is_up)
}

#[tokio::test]
async fn a_silent_link_costs_a_turn_only_when_it_stays_down() {
    let mut limits = Limits::default();
    (limits.ping, limits.lease) = (Duration::from_millis(200), Duration::from_secs(2));
    limits.handshake = Duration::from_secs(1);
    let (agent, facts) = commanded(&limits);
    let (url, is_up) = falling_silent(&run(&server(agent), LOOPBACK).await).await;
    let remote = Remote::new(&url).unwrap().header(ANN.0, ANN.1).unwrap();
    let connection = connect(Client::new("test", "1").limits(limits), &remote).await.unwrap();
    let (mut waiting, mut other) =
        (connection.new_session("/").await.unwrap(), connection.new_session("/").await.unwrap());
    let mut listener = connection.listen().unwrap();
    waiting.prompt("wait").await.unwrap();
    waiting.next().await;

    is_up.send_replace(true);
    other.prompt("through").await.unwrap();
    assert_eq!(other.next().await.unwrap().text(), Some("through"));
    assert!(facts.turn_dropped.notified().now_or_never().is_none());

    is_up.send_replace(false);
    facts.turn_dropped.notified().await;
    assert!(matches!(listener.next_activity().await, Some(Activity::Link(LinkState::Away { .. }))));
    is_up.send_replace(true);
    assert!(was_cancelled(&mut waiting).await);
    assert!(matches!(listener.next_activity().await, Some(Activity::Link(LinkState::Back))));
}

#[tokio::test]
async fn a_session_that_is_closed_and_loaded_again_gets_nothing_twice() {
    let connection = user(&start(false, |_| {}).await.0, "ann").await.unwrap();
    let mut session = connection.new_session("/").await.unwrap();
    session.prompt("once").await.unwrap();
    while !matches!(session.next().await, Some(Event::TurnEnded(_))) {}
    let id = session.id().clone();
    for _ in 0..3 {
        session.close().await.unwrap();
        session = connection.load_session(&id, "/").await.unwrap();
        session.prompt("flood 0").await.unwrap();
        let mut said = 0;
        while let Some(Event::Update { update, .. }) = session.next().await {
            said += usize::from(matches!(update, SessionUpdate::AgentMessageChunk(_)));
        }
        assert_eq!(said, 1);
    }
}
