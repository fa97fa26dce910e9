//! The opening handshake, byte by byte.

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
