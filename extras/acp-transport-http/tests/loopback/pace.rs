//! Streams that are not read, and streams that are opened again.

use std::sync::atomic::Ordering;

use crate::by_hand::*;
use crate::*;

/// 100 MB, which is more than any buffer on the way takes.
const FLOOD: usize = 10_000;

/// Runs turns in `session` until the flood in another has stopped growing, and returns how far that got.
async fn echo_until_flood_waits(client: &ByHand, session: &str, facts: &Facts) -> usize {
    let (mut events, mut counts) = (client.open_session(session).await, Vec::new());
    while counts.len() < 20 || counts[counts.len() - 20] < counts[counts.len() - 1] {
        client.prompt(session, "echo").await;
        assert_eq!(events.until_answer("echo").await.0, ["echo"]);
        counts.push(facts.chunks_said.load(Ordering::Relaxed));
    }
    counts[counts.len() - 1]
}

#[tokio::test]
async fn an_unread_stream_makes_only_its_own_session_wait() {
    for (is_http2, is_open) in [(false, false), (false, true), (true, true)] {
        let (url, facts) = start(false, |_| {}).await;
        let (client, mut own) = ByHand::connect(&url, is_http2).await;
        let (flooded, other) =
            (client.new_session(&mut own).await, client.new_session(&mut own).await);
        let unread = if is_open { Some(client.open_session(&flooded).await) } else { None };
        client.prompt(&flooded, "flood 1000").await;
        assert!(echo_until_flood_waits(&client, &other, &facts).await < 900);

        let mut events =
            if let Some(events) = unread { events } else { client.open_session(&flooded).await };
        let expected: Vec<_> = (0..1000).map(flood_chunk).collect();
        assert!(events.until_answer("flood 1000").await.0 == expected);
    }
}

#[tokio::test]
async fn a_gateway_cancels_a_turn_that_nobody_reads_only_when_it_holds_up_another_session() {
    let (url, facts) = start(true, short_lease).await;
    let (client, mut own) = ByHand::connect(&url, false).await;
    let (flooded, other) = (client.new_session(&mut own).await, client.new_session(&mut own).await);

    // Alone, it waits for its reader however long that takes.
    client.prompt(&flooded, "flood 2000").await;
    for _ in 0..20 {
        assert_eq!(own.next_block().await.unwrap(), ":");
    }
    let mut events = client.open_session(&flooded).await;
    assert_eq!(events.until_answer("flood 2000").await.0.len(), 2000);

    facts.chunks_said.store(0, Ordering::Relaxed);
    client.prompt(&flooded, &format!("flood {FLOOD}")).await;
    let said = echo_until_flood_waits(&client, &other, &facts).await;
    let (texts, answer) = events.until_answer(&format!("flood {FLOOD}")).await;
    assert_eq!(answer["result"]["stopReason"], "cancelled");
    assert!(texts.len() < FLOOD / 3 && texts.len() >= said, "{} of {said}", texts.len());
}

#[tokio::test]
async fn a_stream_that_is_opened_with_its_last_id_misses_nothing() {
    for is_http2 in [false, true] {
        let (client, mut own) = ByHand::connect(&start(false, |_| {}).await.0, is_http2).await;
        let session = client.new_session(&mut own).await;
        let mut events = client.open_session(&session).await;
        client.prompt(&session, "flood 2000").await;
        for number in 0..2000 {
            assert!(events.next_text().await == flood_chunk(number), "{number}");
            if number % 150 == 0 {
                // The old one is still open, as after a failure that the server has not noticed.
                events = client
                    .open(&[("acp-session-id", &session), ("last-event-id", &events.last_id)])
                    .await;
            }
        }
        assert_eq!(events.next().await["result"]["stopReason"], "end_turn");
    }
}

#[tokio::test]
async fn a_stream_never_goes_on_behind_a_gap() {
    let (client, mut own) = ByHand::connect(&start(false, |_| {}).await.0, false).await;
    let session = client.new_session(&mut own).await;
    client.prompt(&session, "flood 1000").await;
    client.open_session(&session).await.until_answer("flood 1000").await;
    let from = |id| [("acp-session-id", &*session), ("last-event-id", id), EVENTS];
    assert_eq!(client.request("GET", &from("1"), "").await.status(), 410);
    assert!(client.open(&from("400")).await.next_text().await == flood_chunk(400));
}

#[tokio::test]
async fn a_client_that_acknowledges_gets_a_window_at_a_time() {
    let (url, _) = start(false, |limits| limits.ping = Duration::from_millis(100)).await;
    let client = ByHand::new(&url, false).initialize(&[("acp-resumable", "a")]).await;
    let session = client.new_session(&mut client.open(&[]).await).await;
    let mut events = client.open_session(&session).await;
    client.prompt(&session, "flood 150").await;
    let (mut count, mut is_asked) = (0, false);
    // A bare comment comes only when there is nothing else to write.
    while let Some(block) = events.next_block().await.filter(|block| block != ":" || count < 100) {
        (count, is_asked) =
            (count + usize::from(block.starts_with("id")), is_asked || block == ":acp-ack");
    }
    assert!(is_asked && count < 110, "{count}");

    let receipt = [JSON, ("acp-session-id", &session), ("last-event-id", &count.to_string())];
    assert_eq!(client.request("POST", &receipt, "{}").await.status(), 202);
    assert_eq!(events.until_answer("flood 150").await.0.len(), 150 - count);
}

#[tokio::test]
async fn large_frames_of_several_sessions_arrive_whole_although_each_passes_the_budget() {
    let mut limits = Limits::default();
    limits.server_resumable_bytes = 1 << 20;
    let connection =
        user(&run(&server(commanded(&limits).0), LOOPBACK).await, "ann").await.unwrap();
    let echo = async |letter: &str| {
        let (mut session, text) =
            (connection.new_session("/").await.unwrap(), letter.repeat(3 << 20));
        session.prompt(text.clone()).await.unwrap();
        assert!(session.next().await.unwrap().text() == Some(&text));
        assert!(matches!(session.next().await, Some(Event::TurnEnded(Ok(_)))));
    };
    tokio::join!(echo("a"), echo("b"), echo("c"));
}

#[tokio::test]
async fn what_is_kept_just_in_case_leaves_room_for_what_is_needed() {
    let (url, _) = start(false, |limits| limits.server_resumable_bytes = 16 << 20).await;
    let (client, mut own) = ByHand::connect(&url, false).await;
    let session = client.new_session(&mut own).await;
    client.prompt(&session, "flood 700").await;
    client.open_session(&session).await.until_answer("flood 700").await;
    // All of it would have fitted in the principal's half of the budget, and left next to nothing.
    let from = |id| [("acp-session-id", &*session), ("last-event-id", id), EVENTS];
    assert_eq!(client.request("GET", &from("200"), "").await.status(), 410);
    assert!(client.open(&from("690")).await.next_text().await == flood_chunk(690));
}
