//! Who gets in, and what each of them can see.

use acp_core::types::ErrorCode;
use futures_util::StreamExt;

use super::support::*;
use crate::{SCHEME, connect};

#[tokio::test]
async fn plain_text_off_loopback_is_refused_before_binding() {
    assert!(
        server(agent(|_| {})).listen("0.0.0.0:0").await.unwrap_err().to_string().contains("TLS")
    );
}

/// WS-6
#[tokio::test]
async fn only_its_own_principal_can_see_and_take_a_session() {
    let url = run(&server(agent(|_| {})), LOOPBACK).await;
    let mut session = working(&user(&url, "ann").await.unwrap()).await;

    let other = user(&url, "bob").await.unwrap();
    assert!(other.list_sessions(None).next().await.is_none());
    assert_eq!(
        other.load_session(session.id(), "/project").await.unwrap_err().code(),
        ErrorCode::RESOURCE_NOT_FOUND
    );
    other.delete_session(session.id()).await.unwrap();

    let again = user(&url, "ann").await.unwrap();
    again.load_session(session.id(), "/project").await.unwrap();
    assert!(was_cancelled(&mut session).await);
    again.close().await;
    user(&url, "ann").await.unwrap().load_session(session.id(), "/project").await.unwrap();
}

#[tokio::test]
async fn refusals_name_their_status() {
    let url = run(&server(agent(|limits| limits.connections = 1)), LOOPBACK).await;
    let keyless = connect(Client::new("test", "1"), &Remote::new(&url).unwrap()).await;
    let from_a_page =
        join(Remote::new(&url).unwrap().header("origin", "https://page.example").unwrap(), "ann")
            .await;
    let (_only, one_too_many) = (user(&url, "ann").await.unwrap(), user(&url, "ann").await);
    for (refused, status) in [(keyless, "401"), (from_a_page, "403"), (one_too_many, "503")] {
        assert!(refused.unwrap_err().message().contains(&format!("answered {status}")));
    }
}

#[tokio::test]
async fn in_an_app_of_ones_own_a_shutdown_settles_turns_first() {
    let (server, listener) = (server(agent(|_| {})), TcpListener::bind(LOOPBACK).await.unwrap());
    let url = format!("{SCHEME}://{}/agents/acp", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().nest("/agents", server.router())).into_future(),
    );
    let mut session = working(&user(&url, "ann").await.unwrap()).await;
    server.shut_down().await;
    assert!(was_cancelled(&mut session).await && server.connections() == 0);
    assert!(user(&url, "ann").await.unwrap_err().message().contains("503"));
}

#[test]
fn a_port_that_is_no_number_does_not_pass_for_the_default() {
    for address in ["localhost:99999", "localhost:8o", ":80"] {
        assert!(Remote::new(&format!("{SCHEME}://{address}/acp")).is_err(), "{address}");
    }
}
