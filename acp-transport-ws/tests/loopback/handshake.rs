//! The opening handshake, byte by byte.

use acp_core::transport::Inbound;
use tungstenite::handshake::derive_accept_key;

use super::*;

const NONCE: &str = "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";

/// The head of the response, in lower case, to a good request with `from` replaced by `to`.
async fn response_with(from: &str, to: &str) -> String {
    let request = format!(
        "GET /acp HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer ann\r\nUpgrade: websocket\r\n\
         Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n{NONCE}\r\n"
    );
    assert!(request.contains(from));
    let mut stream = tcp(&run(&server(agent(|_| {})), LOOPBACK).await).await;
    stream.write_all(request.replace(from, to).as_bytes()).await.unwrap();
    read_head(&mut stream).await.to_lowercase()
}

#[tokio::test]
async fn a_426_says_what_to_upgrade_to() {
    for (from, to) in [
        ("Upgrade: websocket\r\n", ""),
        ("Upgrade: websocket", "Upgrade: h2c"),
        ("Version: 13", "Version: 8"),
        ("GET", "HEAD"),
    ] {
        let head = response_with(from, to).await;
        for part in [" 426 ", "upgrade: websocket", "connection: upgrade", "websocket-version: 13"]
        {
            assert!(head.contains(part), "{head}");
        }
    }
}

#[tokio::test]
async fn a_malformed_upgrade_is_a_bad_request() {
    for (from, to) in [
        (NONCE, ""),
        (NONCE, &NONCE.repeat(2)),
        ("AAAAAAAAAAAAAAAAAAAAAA==", ""),
        ("AA==", "AAAA"),
        ("AA==", "A!=="),
        ("Connection: Upgrade\r\n", ""),
        ("Connection: Upgrade", "Connection: keep-alive"),
        ("Host: a\r\n", ""),
    ] {
        assert!(response_with(from, to).await.contains(" 400 "), "{from:?} as {to:?}");
    }
}

#[tokio::test]
async fn every_legal_spelling_is_upgraded() {
    for (from, to) in [
        ("Connection: Upgrade", "connection: keep-alive, upgrade"),
        ("Upgrade: websocket", "UPGRADE: WebSocket"),
        ("AA==", "AC=="),
    ] {
        assert!(response_with(from, to).await.contains(" 101 "), "{to}");
    }
}

/// What our client makes of a server that answers `answer`, in which `PROOF` stands for the right one.
async fn first_message(answer: &'static [u8]) -> std::io::Result<Inbound> {
    let listener = TcpListener::bind(LOOPBACK).await.unwrap();
    let url = format!("ws://{}/acp?room=1", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        let head = read_head(&mut stream).await;
        assert!(head.starts_with("GET /acp?room=1 HTTP/1.1\r\n"), "{head}");
        let mut headers = head.lines().filter_map(|line| line.split_once(": "));
        let nonce = headers.find(|(name, _)| name.eq_ignore_ascii_case("sec-websocket-key"));
        let proof = derive_accept_key(nonce.unwrap().1.as_bytes());
        let answer = match answer.windows(5).position(|word| word == b"PROOF") {
            Some(at) => [&answer[..at], proof.as_bytes(), &answer[at + 5..]].concat(),
            None => answer.to_vec(),
        };
        stream.write_all(&answer).await.unwrap();
    });
    Remote::new(&url)?.transport(&Limits::default()).await?.next().await.unwrap()
}

#[tokio::test]
async fn a_client_keeps_a_message_that_comes_with_the_servers_answer() {
    let answer = b"HTTP/1.1 101 OK\r\nUpgrade: WebSocket\r\nConnection: keep-alive, Upgrade\r\n\
                   Sec-WebSocket-Accept: PROOF\r\n\r\n\x81\x02hi";
    assert_eq!(first_message(answer).await.unwrap(), Inbound::Frame("hi".into()));
}

#[tokio::test]
async fn a_client_says_what_is_wrong_with_the_servers_answer() {
    for (answer, expected) in [
        (&b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\n\r\n"[..], "`Upgrade`"),
        (b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\n\r\n", "`Connection`"),
        (
            b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
              Sec-WebSocket-Accept: wrong\r\n\r\n",
            "`Sec-WebSocket-Accept`",
        ),
        (
            b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\
              Sec-WebSocket-Accept: PROOF\r\nSec-WebSocket-Protocol: chat\r\n\r\n",
            "`Sec-WebSocket-Protocol`",
        ),
        (b"HTTP/1.1 404 No\r\n\r\nnot\x1b here\n", r#"404 Not Found "not\u{1b} here""#),
    ] {
        let error = first_message(answer).await.unwrap_err().to_string();
        assert!(error.ends_with(expected), "{error}");
    }
}
