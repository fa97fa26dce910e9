use std::convert::Infallible;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use acp_core::types::McpServerHttp;
use acp_mcp_client::Connector;
use acp_testkit::{Value, json};
use axum::body::Body;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};

use crate::session::{Session, assert_has};

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";

struct Request {
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: String,
    message: Value,
}

/// A request that the test is to answer.
type Asked = (Request, oneshot::Sender<Response>);

impl Request {
    fn answer(&self, result: Value) -> String {
        json!({ "jsonrpc": "2.0", "id": self.message["id"], "result": result }).to_string()
    }

    fn text(&self, text: &str) -> String {
        self.answer(json!({ "content": [{ "type": "text", "text": text }] }))
    }

    /// What a server of an older revision says to all but a call or a cancel.
    fn routine(&self) -> Option<Response> {
        let result = match self.message["method"].as_str()? {
            "initialize" => json!({
                "protocolVersion": "2025-06-18",
                "capabilities": { "tools": {} },
                "serverInfo": { "name": "m", "version": "1" },
            }),
            "tools/list" => json!({ "tools": [{ "name": "greet", "inputSchema": {} }] }),
            "notifications/initialized" => return Some(StatusCode::ACCEPTED.into_response()),
            _ => return None,
        };
        Some(body(JSON, self.answer(result)))
    }
}

fn body(media_type: &str, body: impl Into<Body>) -> Response {
    ([("content-type", media_type)], body.into()).into_response()
}

/// The entry for `mcpServers`, and the requests that `handle` leaves to the test.
async fn serve(
    handle: impl Fn(&Request) -> Option<Response> + Clone + Send + Sync + 'static,
) -> (Value, mpsc::Receiver<Asked>) {
    let (ask, asked) = mpsc::channel(16);
    let route = async move |method, uri, headers, body: String| {
        let message = serde_json::from_str(&body).unwrap_or_default();
        let request = Request { method, uri, headers, body, message };
        if let Some(response) = handle(&request) {
            return response;
        }
        let (respond, response) = oneshot::channel();
        ask.send((request, respond)).await.ok();
        response.await.unwrap_or_else(|_| StatusCode::ACCEPTED.into_response())
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp?key=hush-query", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(route)).into_future());
    let headers = json!([{ "name": "Authorization", "value": "Bearer hush-hush" }]);
    (json!({ "type": "http", "name": "m", "url": url, "headers": headers }), asked)
}

/// What comes of a call that gets this response.
async fn outcome(respond: impl FnOnce(&Request) -> Response) -> String {
    let (server, mut asked) = serve(Request::routine).await;
    let mut session = Session::of(server).await;
    let turn = session.start("tool", "allow").await;
    let (request, response) = asked.recv().await.unwrap();
    response.send(respond(&request)).unwrap();
    session.finish(turn).await
}

/// A stream that stays open after `data`, so that only the data can end the call.
fn event(data: &[u8]) -> Response {
    let text = [b": hello\n\ndata: a log line\n\ndata: ", data, b"\n\n"].concat();
    let chunks = stream::iter([Ok::<_, Infallible>(text)]).chain(stream::pending());
    body(EVENTS, Body::from_stream(chunks))
}

/// SESS-10, GAP-21
#[tokio::test]
async fn tools_are_listed_approved_called_and_cancelled() {
    let (server, mut asked) = serve(Request::routine).await;
    let mut session = Session::of(server).await;
    assert_eq!(session.ask("list").await, "m.greet;");
    let turn = session.start("refused", "reject").await;
    assert_eq!(session.finish(turn).await, "denied");

    let arguments = r#"{"n":123456789012345678901234567890}"#;
    let turn = session.start(&format!("greet {arguments}"), "allow").await;
    let (request, response) = asked.recv().await.unwrap();
    assert_has(&request.body, arguments);
    assert_eq!(request.headers["authorization"], "Bearer hush-hush");
    response.send(body(JSON, request.text("hello"))).unwrap();
    assert_eq!(session.finish(turn).await, "hello");

    let turn = session.start("slow", "allow").await;
    let (slow, _unanswered) = asked.recv().await.unwrap();
    session.client.notify("session/cancel", json!({ "sessionId": session.id })).await;
    let cancel = asked.recv().await.unwrap().0.message;
    assert_eq!(cancel["params"]["requestId"], slow.message["id"]);
    assert_eq!(session.client.response(turn).await["result"]["stopReason"], "cancelled");
}

#[tokio::test]
async fn a_name_that_is_taken_is_refused() {
    let (server, _) = serve(Request::routine).await;
    let own = McpServerHttp::new("m", server["url"].as_str().unwrap(), []);
    for (connector, servers) in [
        (Connector::new(), json!([server, server])),
        (Connector::new().own_server(own), json!([server])),
    ] {
        assert_eq!(Session::refusal(connector, servers).await, r#"two MCP servers are called "m""#);
    }
}

#[tokio::test]
async fn a_flawed_answer_ends_its_call_in_a_body_and_in_a_stream() {
    let long = vec![b'x'; 17 << 20];
    let cases: [(&[u8], _); 4] = [
        (br#""cut \ud83d""#, "cut \u{FFFD}"),
        (b"\"caf\xE9\"", "it is not UTF-8"),
        (b"NaN", "JSON has no `NaN`"),
        (&long, "limit of 16 MiB"),
    ];
    for (text, said) in cases {
        let answer = |request: &Request| {
            let answer = request.text("TEXT");
            let (before, after) = answer.split_once(r#""TEXT""#).unwrap();
            [before.as_bytes(), text, after.as_bytes()].concat()
        };
        assert_has(&outcome(|request| body(JSON, answer(request))).await, said);
        assert_has(&outcome(|request| event(&answer(request))).await, said);
    }
}

#[tokio::test]
async fn a_line_that_means_nothing_in_a_stream_is_skipped() {
    for line in ["trace: 1", "ping", "data", "retry: 1.5", "id: 1\nid: 2"] {
        let stream =
            |call: &Request| body(EVENTS, format!("{line}\ndata: {}\n\n", call.text("ok")));
        assert_eq!(outcome(stream).await, "ok", "{line}");
    }
}

/// GAP-21
#[tokio::test]
async fn a_failure_names_its_cause() {
    let revoked = "hush-hush and hush-query\nare revoked";
    let error = r#"{"jsonrpc":"2.0","error":{"code":-32000,"message":"no session"}}"#;
    for (response, cause) in [
        (
            (StatusCode::UNAUTHORIZED, revoked).into_response(),
            "401 Unauthorized: … and … are revoked",
        ),
        ((StatusCode::BAD_REQUEST, error).into_response(), "HTTP 400 Bad Request: no session"),
        (StatusCode::BAD_GATEWAY.into_response(), "HTTP 502 Bad Gateway"),
        (StatusCode::ACCEPTED.into_response(), "the body is empty"),
        (body("text/html", "<h1>Log in</h1>"), "it is not JSON-RPC: <h1>Log in</h1>"),
        (body(EVENTS, ": bye\n\n"), "the connection ended without an answer"),
    ] {
        assert_has(&outcome(|_| response).await, cause);
    }

    // The port is ours, and nothing listens on it.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://me:hush-hush@{}/", socket.local_addr().unwrap());
    let server = json!([{ "type": "http", "name": "m", "url": url, "headers": [] }]);
    let refusal = Session::refusal(Connector::new(), server).await;
    assert!(refusal.contains("refused") && !refusal.contains("hush"), "{refusal}");
}

#[tokio::test]
async fn redirects_are_followed_only_within_the_origin() {
    let moved = |status: u16, to: &str| {
        (StatusCode::from_u16(status).unwrap(), [("location", to)]).into_response()
    };
    for status in [301, 302, 307, 308] {
        let (server, _) = serve(move |request| match request.uri.path() {
            "/mcp" => Some(moved(status, "/mcp/")),
            _ => request.routine().filter(|_| request.headers.contains_key("authorization")),
        })
        .await;
        assert_eq!(Session::of(server).await.ask("list").await, "m.greet;");
    }

    let (other, mut heard) = serve(|_| None).await;
    let said = outcome(|_| moved(307, other["url"].as_str().unwrap())).await;
    assert_has(&said, "it redirects to another origin, http://127.0.0.1:");
    assert!(heard.try_recv().is_err());
}

#[tokio::test]
async fn the_revision_without_a_handshake_is_negotiated() {
    let (server, mut asked) = serve(|request| {
        let region = json!({ "type": "string", "x-mcp-header": "Region" });
        let schema = json!({ "type": "object", "properties": { "region": region } });
        let mut result = match request.message["method"].as_str()? {
            "initialize" => return Some(StatusCode::BAD_REQUEST.into_response()),
            "server/discover" => {
                json!({ "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} } })
            }
            "tools/list" => json!({ "tools": [{ "name": "greet", "inputSchema": schema }] }),
            _ => return None,
        };
        (result["resultType"], result["cacheScope"]) = ("complete".into(), "private".into());
        result["ttlMs"] = 0.into();
        Some(body(JSON, request.answer(result)))
    })
    .await;
    let mut session = Session::of(server).await;
    let turn = session.start(r#"greet {"region":"north"}"#, "allow").await;
    let (request, response) = asked.recv().await.unwrap();
    assert_eq!(request.headers["mcp-protocol-version"], "2026-07-28");
    assert_eq!(request.headers["mcp-param-region"], "north");
    response.send(event(request.text("hello").as_bytes())).unwrap();
    assert_eq!(session.finish(turn).await, "hello");
}

#[tokio::test]
async fn a_session_is_renewed_resumed_and_deleted() {
    static SESSIONS: AtomicUsize = AtomicUsize::new(0);
    let (server, mut asked) = serve(|request| {
        if request.method == Method::GET && !request.headers.contains_key("last-event-id") {
            return Some(StatusCode::METHOD_NOT_ALLOWED.into_response());
        }
        let mut response = request.routine()?;
        if request.message["method"] == "initialize" {
            let id = SESSIONS.fetch_add(1, Ordering::Relaxed);
            response.headers_mut().insert("mcp-session-id", id.into());
        }
        Some(response)
    })
    .await;
    let mut session = Session::of(server).await;
    let turn = session.start("tool", "allow").await;
    asked.recv().await.unwrap().1.send(StatusCode::NOT_FOUND.into_response()).unwrap();
    let (call, response) = asked.recv().await.unwrap();
    assert_eq!(call.headers["mcp-session-id"], "1");
    response.send(body(EVENTS, "id: first\nretry: 1\ndata:\n\n")).unwrap();
    let (resumption, response) = asked.recv().await.unwrap();
    assert_eq!(resumption.headers["last-event-id"], "first");
    response.send(event(call.text("hello").as_bytes())).unwrap();
    assert_eq!(session.finish(turn).await, "hello");

    session.client.request("session/close", json!({ "sessionId": session.id })).await;
    assert_eq!(asked.recv().await.unwrap().0.method, Method::DELETE);
}

#[tokio::test(start_paused = true)]
async fn progress_renews_a_calls_deadline() {
    // While a blocking task runs, the paused clock moves only when it is told to.
    let (_running, stopped) = oneshot::channel::<()>();
    tokio::task::spawn_blocking(|| stopped.blocking_recv());

    let (server, mut asked) = serve(Request::routine).await;
    let connector = Connector::new().call_deadline(Duration::from_secs(3));
    let mut session = Session::open(connector, json!([server])).await.unwrap();
    let turn = session.start("tool", "allow").await;
    let (call, response) = asked.recv().await.unwrap();
    let (events, mut sent) = mpsc::channel::<String>(1);
    let chunks = stream::poll_fn(move |cx| sent.poll_recv(cx)).map(Ok::<_, Infallible>);
    response.send(body(EVENTS, Body::from_stream(chunks))).unwrap();

    let params = json!({ "progressToken": call.message["params"]["_meta"]["progressToken"] });
    let progress =
        json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params });
    let ping = json!({ "jsonrpc": "2.0", "id": "ping", "method": "ping" });
    for _ in 0..3 {
        tokio::time::advance(Duration::from_secs(2)).await;
        // The reply to the ping shows that the progress before it has been read.
        events.send(format!("data: {progress}\n\ndata: {ping}\n\n")).await.unwrap();
        assert_eq!(asked.recv().await.unwrap().0.message["id"], "ping");
    }
    tokio::time::advance(Duration::from_secs(4)).await;
    assert_has(&session.finish(turn).await, "no answer and no progress for 3s");
    assert_eq!(asked.recv().await.unwrap().0.message["method"], "notifications/cancelled");
}

/// Runs another test of this program, because the environment is the whole process's.
#[tokio::test]
async fn loopback_needs_no_proxy_and_no_certificates() {
    let (proxy, _) = serve(|_| Some(StatusCode::BAD_GATEWAY.into_response())).await;
    let empty = tempfile::tempdir().unwrap();
    let mut test = Command::new(std::env::current_exe().unwrap());
    test.args(["--exact", "http::tools_are_listed_approved_called_and_cancelled"])
        .envs(["HTTP_PROXY", "ALL_PROXY"].map(|name| (name, proxy["url"].as_str().unwrap())))
        .envs([("NO_PROXY", ""), ("no_proxy", "")])
        .env("SSL_CERT_FILE", empty.path().join("none"))
        .env("SSL_CERT_DIR", empty.path());
    let output = tokio::task::spawn_blocking(move || test.output()).await.unwrap().unwrap();
    assert_has(&String::from_utf8_lossy(&output.stdout), "1 passed");
}
