//! The server's budget for messages that are still arriving.

use super::support::*;

#[tokio::test]
async fn a_request_that_finds_no_room_is_refused_by_the_limits_name_and_the_next_is_served() {
    let url = run(&server(agent(|limits| limits.server_arriving_bytes = 1 << 20)), LOOPBACK).await;
    let connection = user(&url, "ann").await.unwrap();
    let mut session = connection.new_session("/project").await.unwrap();
    session.prompt("x".repeat(1 << 20)).await.unwrap();
    let Some(Event::TurnEnded(Err(refusal))) = session.next().await else {
        panic!("it was served")
    };
    assert!(refusal.message().contains("`server_arriving_bytes`"), "{refusal}");

    session.prompt("x".repeat(1 << 18)).await.unwrap();
    assert_eq!(session.next().await.unwrap().text(), Some("working"));
}
