//! A real server and real clients on loopback.
#![cfg(all(feature = "client", feature = "server"))]

mod closing;
mod handshake;
mod memory;
mod resuming;
#[cfg(feature = "tls")]
mod tls;

use std::future::pending;
use std::time::Duration;

use acp_core::agent::{AgentServer, Principal, Turn};
use acp_core::client::{Client, Connection, Event, Session};
use acp_core::store::MemoryStore;
use acp_core::types::{ErrorCode, StopReason};
use acp_core::{Limits, Result};
use acp_transport_ws::{Admission, Applicant, Key, Listen, Remote, Server, connect};
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::handshake::client::Response;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::{WebSocketStream, client_async};

const LOOPBACK: &str = "127.0.0.1:0";

/// Says `working`, and goes on until it is cancelled.
fn agent(lower: impl FnOnce(&mut Limits)) -> AgentServer {
    let mut limits = Limits::default();
    lower(&mut limits);
    let prompt = async |turn: Turn| {
        turn.say("working").await?;
        pending().await
    };
    AgentServer::new("agent", "1", prompt).store(MemoryStore::new()).limits(limits)
}

/// Each key is the name of a user.
fn by_name() -> Admission {
    Admission::authenticator(async |who: Applicant| {
        who.key().map(|key| Principal::new(key.expose()))
    })
}

fn server(agent: AgentServer) -> Server {
    Server::new(agent, by_name())
}

async fn run(server: &Server, listen: impl Into<Listen>) -> String {
    let listener = server.listen(listen).await.unwrap();
    let url = listener.url();
    tokio::spawn(listener.run_until(pending()));
    url
}

async fn join(remote: Remote, user: &str) -> Result<Connection> {
    connect(Client::new("test", "1"), &remote.key(&Key::new(user)?)?).await
}

async fn user(url: &str, name: &str) -> Result<Connection> {
    join(Remote::new(url)?, name).await
}

async fn working(connection: &Connection) -> Session {
    let mut session = connection.new_session("/project").await.unwrap();
    session.prompt("go").await.unwrap();
    assert_eq!(session.next().await.unwrap().text(), Some("working"));
    session
}

async fn was_cancelled(session: &mut Session) -> bool {
    matches!(session.next().await, Some(Event::TurnEnded(Ok(end))) if end.stop_reason == StopReason::Cancelled)
}

async fn tcp(url: &str) -> TcpStream {
    TcpStream::connect(url.split('/').nth(2).unwrap()).await.unwrap()
}

/// The head of an HTTP request or response.
async fn read_head(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap().into());
    }
    head
}

/// As a browser connects.
async fn raw(url: &str) -> (WebSocketStream<TcpStream>, Response) {
    let mut request = url.into_client_request().unwrap();
    request
        .headers_mut()
        .insert("sec-websocket-protocol", "acp.bearer.YW5u, acp.v1".parse().unwrap());
    client_async(request, tcp(url).await).await.unwrap()
}

#[cfg(not(feature = "tls-no-provider"))]
#[test]
fn without_tls_a_wss_url_names_the_feature() {
    assert!(Remote::new("wss://localhost/acp").unwrap_err().to_string().contains("feature `tls`"));
}

#[tokio::test]
async fn plain_text_off_loopback_is_refused_before_binding() {
    assert!(
        server(agent(|_| {})).listen("0.0.0.0:0").await.unwrap_err().to_string().contains("TLS")
    );
}

#[test]
fn a_header_that_cannot_be_sent_is_refused_at_once_by_name() {
    for value in ["clé", "a\r\nb"] {
        let error =
            Remote::new("ws://localhost/acp").unwrap().header("x-token", value).unwrap_err();
        assert!(error.to_string().contains("x-token"), "{error}");
    }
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
async fn a_client_that_never_finishes_its_handshake_or_never_initializes_is_dropped() {
    let url =
        run(&server(agent(|limits| limits.handshake = Duration::from_millis(300))), LOOPBACK).await;
    let mut unfinished = tcp(&url).await;
    unfinished.write_all(b"GET /acp HTTP/1.1\r\nHost: a").await.unwrap();
    assert!(matches!(raw(&url).await.0.next().await, Some(Ok(Message::Close(_)))));
    assert_eq!(unfinished.read(&mut [0]).await.unwrap_or(0), 0);
}

#[tokio::test]
async fn an_agent_may_take_longer_than_the_handshake_to_answer_initialize() {
    let listener = TcpListener::bind(LOOPBACK).await.unwrap();
    let url = format!("ws://{}/acp", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let (stream, _) = listener.accept().await.unwrap();
        let mut socket = tokio_tungstenite::accept_async(stream).await.unwrap();
        socket.next().await;
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(80)).await;
        tokio::time::resume();
        // The client's first ping shows that its timers have seen the jump.
        socket.next().await;
        let hello = r#"{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":1}}"#;
        socket.send(hello.into()).await.unwrap();
        pending::<()>().await;
    });
    let mut limits = Limits::default();
    // No ping is answered while the clock jumps.
    limits.lease = Duration::from_secs(3600);
    connect(Client::new("test", "1").limits(limits), &Remote::new(&url).unwrap()).await.unwrap();
}

/// WS-1, WS-3
#[tokio::test]
async fn each_connection_has_an_id_and_binary_frames_are_ignored() {
    let url = run(&server(agent(|_| {})), LOOPBACK).await;
    let ((mut socket, first), (_, second)) = (raw(&url).await, raw(&url).await);
    assert_ne!(first.headers()["acp-connection-id"], second.headers()["acp-connection-id"]);
    assert_eq!(first.headers()["sec-websocket-protocol"], "acp.v1");

    socket.send(Message::binary(&b"{"[..])).await.unwrap();
    socket.send("{\n\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"initialize\",\"params\":{\"protocolVersion\":1}}".into()).await.unwrap();
    assert!(socket.next().await.unwrap().unwrap().to_text().unwrap().contains("agentInfo"));
}

#[tokio::test]
async fn an_oversized_or_non_utf8_message_closes_with_its_code() {
    let url = run(&server(agent(|limits| limits.frame_bytes = 1000)), LOOPBACK).await;
    for (bytes, code) in [(vec![b' '; 1 << 20], 1009), (vec![0xFF], 1007)] {
        let (mut socket, _) = raw(&url).await;
        socket
            .send(Message::Frame(Frame::message(bytes, OpCode::Data(Data::Text), true)))
            .await
            .unwrap();
        assert!(
            matches!(socket.next().await, Some(Ok(Message::Close(Some(frame)))) if u16::from(frame.code) == code)
        );
    }
}

#[tokio::test]
async fn in_an_app_of_ones_own_a_shutdown_settles_turns_first() {
    let (server, listener) = (server(agent(|_| {})), TcpListener::bind(LOOPBACK).await.unwrap());
    let url = format!("ws://{}/agents/acp", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().nest("/agents", server.router())).into_future(),
    );
    let mut session = working(&user(&url, "ann").await.unwrap()).await;
    server.shut_down().await;
    assert!(was_cancelled(&mut session).await && server.connections() == 0);
    assert!(user(&url, "ann").await.unwrap_err().message().contains("503"));
}
