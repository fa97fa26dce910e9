//! The WebSocket side of resumption: its handshake, and a socket that falls silent.

use acp_core::transport::{Inbound, LinkState};
use tokio_tungstenite::accept_hdr_async;
use tokio_tungstenite::tungstenite::Error as WsError;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};

use super::*;

/// Connects by hand, with these headers. The error is the status of a refusal.
async fn handshake(
    url: &str,
    headers: &[(&'static str, &str)],
) -> Result<(WebSocketStream<TcpStream>, Option<String>), u16> {
    let mut request = url.into_client_request().unwrap();
    for (name, value) in headers {
        request.headers_mut().insert(*name, value.parse().unwrap());
    }
    match client_async(request, tcp(url).await).await {
        Ok((socket, response)) => {
            Ok((socket, response.headers().get("acp-resume").map(|it| it.to_str().unwrap().into())))
        }
        Err(WsError::Http(response)) => Err(response.status().as_u16()),
        Err(error) => panic!("{error}"),
    }
}

async fn text(socket: &mut WebSocketStream<TcpStream>) -> String {
    socket.next().await.unwrap().unwrap().into_text().unwrap().to_string()
}

const OFFER: (&str, &str) = ("acp-resumable", "any");

#[tokio::test]
async fn a_client_leaves_a_silent_socket_before_the_servers_lease_ends() {
    let listener = TcpListener::bind(LOOPBACK).await.unwrap();
    let remote = Remote::new(&format!("ws://{}/acp", listener.local_addr().unwrap())).unwrap();
    let agree = |_: &Request, mut response: Response| {
        response.headers_mut().append("acp-resume", "token".parse().unwrap());
        Ok(response)
    };
    let accepting = async { accept_hdr_async(listener.accept().await.unwrap().0, agree).await };
    let limits = Limits::default();
    let (_silent, transport) = tokio::join!(accepting, remote.transport(&limits));
    tokio::time::pause();
    let start = tokio::time::Instant::now();
    let news = transport.unwrap().next().await;
    assert!(matches!(news, Some(Ok(Inbound::Link(LinkState::Away { .. })))));
    assert!(start.elapsed() < limits.lease * 2 / 3);
}

#[tokio::test]
async fn the_documented_handshake_resumes_for_the_same_principal_and_secret_alone() {
    let url = run(&server(agent(|_| {})), LOOPBACK).await;
    assert_eq!(handshake(&url, &[ANN]).await.unwrap().1, None);
    let (mut old, token) = handshake(&url, &[ANN, OFFER]).await.unwrap();
    let token = token.unwrap();
    old.send(
        r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1}}"#.into(),
    )
    .await
    .unwrap();
    let hello = text(&mut old).await;

    let wrong = format!("{}x", &token[..token.len() - 1]);
    for (key, token, status) in
        [("Bearer bob", &*token, 404), (ANN.1, &wrong, 404), (ANN.1, "", 404), ("", &token, 401)]
    {
        let refused = handshake(&url, &[(ANN.0, key), OFFER, ("acp-resume", token)]).await;
        assert_eq!(refused.unwrap_err(), status);
    }

    let (mut new, _) = handshake(&url, &[ANN, OFFER, ("acp-resume", &token)]).await.unwrap();
    assert_eq!(text(&mut new).await, "#ack 1");
    while let Some(Ok(message)) = old.next().await {
        assert_eq!(message, "#ack 1".into());
    }
    new.send("#ack 0".into()).await.unwrap();
    assert_eq!(text(&mut new).await, hello);

    new.send("#last".into()).await.unwrap();
    new.close(None).await.unwrap();
    while let Some(Ok(_)) = new.next().await {}
    assert_eq!(handshake(&url, &[ANN, OFFER, ("acp-resume", &token)]).await.unwrap_err(), 404);
}

#[tokio::test]
async fn a_load_balancers_cookies_come_back_with_the_token() {
    let listener = TcpListener::bind(LOOPBACK).await.unwrap();
    let remote = Remote::new(&format!("ws://{}/acp", listener.local_addr().unwrap())).unwrap();
    let remote = remote.header("cookie", "own=1").unwrap();
    tokio::spawn(async move { connect(Client::new("test", "1"), &remote).await });
    let mut requests = Vec::new();
    for _ in 0..2 {
        let answer = |request: &Request, mut response: Response| {
            requests.push(request.headers().clone());
            for (name, value) in
                [("acp-resume", "token"), ("set-cookie", "lb=b; Path=/"), ("set-cookie", "c=d")]
            {
                response.headers_mut().append(name, value.parse().unwrap());
            }
            Ok(response)
        };
        accept_hdr_async(listener.accept().await.unwrap().0, answer).await.unwrap();
    }
    assert_eq!(requests[0]["acp-resumable"], requests[1]["acp-resumable"]);
    assert_eq!([&requests[1]["acp-resume"], &requests[1]["cookie"]], ["token", "own=1; lb=b; c=d"]);
}
