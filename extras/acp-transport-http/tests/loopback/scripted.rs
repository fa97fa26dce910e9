//! A server that does nothing by itself: a test takes each request and makes each response.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use tokio::sync::{mpsc, oneshot};

use crate::by_hand::{Value, json};
use crate::*;

pub(crate) struct Scripted(mpsc::Receiver<Asked>);

pub(crate) struct Asked {
    pub(crate) method: String,
    pub(crate) headers: HeaderMap,
    pub(crate) frame: Value,
    response: oneshot::Sender<Response>,
}

/// A stream that ends when this is dropped.
pub(crate) struct Stream(pub(crate) mpsc::Sender<std::io::Result<String>>);

impl Scripted {
    pub(crate) async fn listen() -> (Self, Remote) {
        let (listener, (asked, requests)) =
            (TcpListener::bind(LOOPBACK).await.unwrap(), mpsc::channel(8));
        let remote =
            Remote::new(&format!("http://{}/acp", listener.local_addr().unwrap())).unwrap();
        let pass_on = move |request: Request| async move {
            let ((head, body), (response, responded)) = (request.into_parts(), oneshot::channel());
            let frame =
                serde_json::from_slice(&axum::body::to_bytes(body, usize::MAX).await.unwrap());
            let (method, frame) = (head.method.to_string(), frame.unwrap_or_default());
            asked.send(Asked { method, headers: head.headers, frame, response }).await.ok();
            Ok::<_, Infallible>(responded.await.unwrap_or_default())
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(pass_on)).into_future());
        (Self(requests), remote)
    }

    /// Answers `initialize`, and returns the connection's stream.
    pub(crate) async fn greet(&mut self, hello: Value) -> Stream {
        let asked = self.next("POST", None).await;
        let answer = asked.answer(hello).to_string();
        asked.respond(([("acp-connection-id", "c"), ("set-cookie", "lb=1; Path=/")], answer));
        self.next("GET", None).await.stream()
    }

    /// With a client that is initialized, and the connection's stream.
    pub(crate) async fn connect(client: Client) -> (Self, Connection, Stream) {
        let (mut server, remote) = Self::listen().await;
        let capabilities = json!({ "loadSession": true, "sessionCapabilities": { "close": {} } });
        let greet =
            server.greet(json!({ "protocolVersion": 1, "agentCapabilities": capabilities }));
        let (connection, own) = tokio::join!(connect(client, &remote), greet);
        (server, connection.unwrap(), own)
    }

    /// The next request, which must have this method and name this session.
    pub(crate) async fn next(&mut self, method: &str, session: Option<&str>) -> Asked {
        let asked = self.0.recv().await.unwrap();
        assert_eq!(
            (&*asked.method, asked.header("acp-session-id")),
            (method, session),
            "{}",
            asked.frame
        );
        asked
    }

    /// Accepts the next POST, and answers it on `stream`.
    pub(crate) async fn answer(&mut self, session: Option<&str>, stream: &Stream, result: Value) {
        let asked = self.next("POST", session).await;
        let answer = asked.answer(result);
        asked.accept();
        stream.send(answer).await;
    }

    /// Opens the session `s`.
    pub(crate) async fn session(
        &mut self,
        connection: &Connection,
        own: &Stream,
    ) -> (Session, Stream) {
        let created = self.answer(None, own, json!({ "sessionId": "s" }));
        let session = tokio::join!(connection.new_session("/"), created).0.unwrap();
        (session, self.next("GET", Some("s")).await.stream())
    }
}

impl Asked {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub(crate) fn answer(&self, result: Value) -> Value {
        json!({ "jsonrpc": "2.0", "id": self.frame["id"], "result": result })
    }

    pub(crate) fn respond(self, response: impl IntoResponse) {
        self.response.send(response.into_response()).unwrap();
    }

    pub(crate) fn accept(self) {
        self.respond(axum::http::StatusCode::ACCEPTED);
    }

    pub(crate) fn stream(self) -> Stream {
        let (sender, mut chunks) = mpsc::channel(8);
        let body = Body::from_stream(stream::poll_fn(move |cx| chunks.poll_recv(cx)));
        self.respond(([("content-type", "text/event-stream")], body));
        Stream(sender)
    }
}

impl Stream {
    pub(crate) async fn send(&self, frame: Value) {
        self.0.send(Ok(format!("data: {frame}\n\n"))).await.unwrap();
    }

    /// Breaks it off, as a failing network does.
    pub(crate) async fn cut(self) {
        self.0.send(Err(std::io::Error::other("cut"))).await.unwrap();
    }
}

pub(crate) fn update(session: &str, update: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": "session/update", "params": { "sessionId": session, "update": update } })
}

pub(crate) fn say(session: &str, text: &str) -> Value {
    update(
        session,
        json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } }),
    )
}
