//! A real server and real clients on loopback.
#![cfg(all(feature = "client", feature = "server"))]

mod any_transport;
mod closing;
mod handshake;
mod resuming;

use acp_transport_ws::connect;
use futures_util::{SinkExt, StreamExt};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::handshake::client::Response;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::{WebSocketStream, client_async};

use self::any_transport::support::*;

const SCHEME: &str = "ws";
const ENDED_BY_SERVER: &str = "1001";

fn with_transports(server: Server) -> Server {
    server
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

#[test]
fn a_header_that_cannot_be_sent_is_refused_at_once_by_name() {
    for value in ["clé", "a\r\nb"] {
        let error =
            Remote::new("ws://localhost/acp").unwrap().header("x-token", value).unwrap_err();
        assert!(error.to_string().contains("x-token"), "{error}");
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
