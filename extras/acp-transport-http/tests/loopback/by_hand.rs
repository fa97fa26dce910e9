//! A client that makes each request by hand and has no resumption, and agents for it to talk to.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use acp_core::agent::Peer;
use acp_core::proxy::Proxy;
use acp_core::transport::{Transport, in_memory};
use acp_core::types::Json;
use acp_core::{TokioRuntime, async_trait};
use acp_transport_http::Service;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{Request, Response};
use hyper_util::client::legacy::Client as HttpClient;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
pub(crate) use serde_json::{Value, json};

use crate::*;

pub(crate) const JSON: (&str, &str) = ("content-type", "application/json");
pub(crate) const EVENTS: (&str, &str) = ("accept", "text/event-stream");
pub(crate) const INITIALIZE: &str = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":
    {"protocolVersion":1,"clientCapabilities":{"subagents":{}}}}"#;

/// What a test can see of its agent.
#[derive(Default)]
pub(crate) struct Facts {
    pub(crate) chunks_said: AtomicUsize,
    pub(crate) turn_dropped: tokio::sync::Notify,
}

struct Running(Arc<Facts>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.turn_dropped.notify_one();
    }
}

/// Takes `flood COUNT`, `child`, `note SESSION` and `wait`, and echoes anything else.
pub(crate) fn commanded(limits: &Limits) -> (AgentServer, Arc<Facts>) {
    let facts = Arc::new(Facts::default());
    let seen = facts.clone();
    let prompt = move |turn: Turn| {
        let facts = seen.clone();
        async move {
            let text = turn.prompt()[0].as_text().unwrap().to_owned();
            match text.split(' ').collect::<Vec<_>>()[..] {
                ["flood", count] => {
                    for number in 0..count.parse().unwrap() {
                        turn.say(flood_chunk(number)).await?;
                        facts.chunks_said.fetch_add(1, Ordering::Relaxed);
                    }
                }
                ["child"] => {
                    _ = turn.subagent("Child", async |it: Turn| it.say("hi").await).await?
                }
                ["note", session] => {
                    let params = Json::new(&json!({ "sessionId": session }))?;
                    turn.session().client().notify_raw("_note", &params).await?;
                }
                ["wait"] => {
                    let _running = Running(facts);
                    turn.say("working").await?;
                    pending().await
                }
                _ => turn.say(text).await?,
            }
            Ok(StopReason::EndTurn)
        }
    };
    (AgentServer::new("agent", "1", prompt).store(MemoryStore::new()).limits(limits.clone()), facts)
}

pub(crate) fn flood_chunk(number: usize) -> String {
    format!("{number:010000}")
}

/// Stands before an agent as `acp serve` does.
struct Gateway(Proxy, Arc<AgentServer>);

#[async_trait]
impl Service for Gateway {
    fn limits(&self) -> &Limits {
        self.0.current_limits()
    }

    async fn serve(self: Arc<Self>, client: Box<dyn Transport>, peer: Peer) -> io::Result<()> {
        let (near, far) = in_memory();
        tokio::spawn(self.1.clone().serve(far, TokioRuntime::current(), Peer::local()));
        self.0.relay(client, near, TokioRuntime::current(), peer).await.map_err(io::Error::other)
    }

    async fn drain(&self) {
        self.0.drain().await;
    }
}

pub(crate) async fn start(
    is_gateway: bool,
    change: impl FnOnce(&mut Limits),
) -> (String, Arc<Facts>) {
    let (server, facts) = server_of(is_gateway, change);
    (run(&server, LOOPBACK).await, facts)
}

pub(crate) fn server_of(
    is_gateway: bool,
    change: impl FnOnce(&mut Limits),
) -> (Server, Arc<Facts>) {
    let mut limits = Limits::default();
    change(&mut limits);
    let (agent, facts) = commanded(&limits);
    let server = match is_gateway {
        true => Server::new(Gateway(Proxy::new().limits(limits), agent.into()), by_name()),
        false => Server::new(agent, by_name()),
    };
    (with_transports(server), facts)
}

pub(crate) fn short_lease(limits: &mut Limits) {
    (limits.ping, limits.lease) = (Duration::from_millis(100), Duration::from_millis(600));
}

pub(crate) struct ByHand {
    http: HttpClient<HttpConnector, String>,
    url: String,
    pub(crate) id: String,
}

impl ByHand {
    pub(crate) fn new(url: &str, is_http2: bool) -> Self {
        let mut http = HttpClient::builder(TokioExecutor::new());
        Self { http: http.http2_only(is_http2).build_http(), url: url.into(), id: String::new() }
    }

    /// With the connection's stream open.
    pub(crate) async fn connect(url: &str, is_http2: bool) -> (Self, Events) {
        let client = Self::new(url, is_http2).initialize(&[]).await;
        let events = client.open(&[]).await;
        (client, events)
    }

    pub(crate) async fn initialize(mut self, headers: &[(&str, &str)]) -> Self {
        let response = self.bare("POST", &[&[ANN, JSON], headers].concat(), INITIALIZE).await;
        self.id = response.headers()["acp-connection-id"].to_str().unwrap().into();
        assert!(text_of(response).await.contains("agentInfo"));
        self
    }

    pub(crate) async fn bare(
        &self,
        method: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Response<Incoming> {
        let request = Request::builder().method(method).uri(&self.url);
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        self.http.request(request.body(body.to_owned()).unwrap()).await.unwrap()
    }

    pub(crate) async fn request(
        &self,
        method: &str,
        headers: &[(&str, &str)],
        body: &str,
    ) -> Response<Incoming> {
        self.bare(method, &[&[ANN, ("acp-connection-id", &self.id)], headers].concat(), body).await
    }

    /// Without a session's header.
    pub(crate) async fn call(&self, id: &str, method: &str, params: Value) {
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        assert_eq!(self.request("POST", &[JSON], &request.to_string()).await.status(), 202);
    }

    pub(crate) async fn prompt(&self, session: &str, text: &str) {
        let params = json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] });
        self.call(text, "session/prompt", params).await;
    }

    pub(crate) async fn new_session(&self, events: &mut Events) -> String {
        self.call("new", "session/new", json!({ "cwd": "/", "mcpServers": [] })).await;
        events.next().await["result"]["sessionId"].as_str().unwrap().into()
    }

    pub(crate) async fn open(&self, headers: &[(&str, &str)]) -> Events {
        let response = self.request("GET", &[&[EVENTS], headers].concat(), "").await;
        assert_eq!(response.status(), 200);
        Events {
            body: response.into_body(),
            text: String::new(),
            blocks: VecDeque::new(),
            last_id: String::new(),
        }
    }

    pub(crate) async fn open_session(&self, session: &str) -> Events {
        self.open(&[("acp-session-id", session)]).await
    }
}

pub(crate) async fn text_of(response: Response<Incoming>) -> String {
    String::from_utf8(response.into_body().collect().await.unwrap().to_bytes().into()).unwrap()
}

pub(crate) struct Events {
    body: Incoming,
    text: String,
    blocks: VecDeque<String>,
    pub(crate) last_id: String,
}

impl Events {
    /// An event or a comment, or nothing at the stream's end.
    pub(crate) async fn next_block(&mut self) -> Option<String> {
        while self.blocks.is_empty() {
            let chunk = self.body.frame().await?.ok()?.into_data().unwrap();
            self.text += str::from_utf8(&chunk).unwrap();
            let mut parts: Vec<_> = self.text.split("\n\n").map(String::from).collect();
            self.text = parts.pop().unwrap();
            self.blocks.extend(parts);
        }
        self.blocks.pop_front()
    }

    pub(crate) async fn next(&mut self) -> Value {
        loop {
            let block = self.next_block().await.expect("the stream has ended");
            if let Some((id, data)) =
                block.strip_prefix("id: ").and_then(|it| it.split_once("\ndata: "))
            {
                self.last_id = id.into();
                return serde_json::from_str(data).unwrap();
            }
        }
    }

    pub(crate) async fn next_text(&mut self) -> String {
        self.next().await["params"]["update"]["content"]["text"].as_str().unwrap().into()
    }

    /// The texts before the answer to the request `id`, and that answer.
    pub(crate) async fn until_answer(&mut self, id: &str) -> (Vec<String>, Value) {
        let mut texts = Vec::new();
        loop {
            let frame = self.next().await;
            if frame["id"] == id {
                return (texts, frame);
            }
            texts.extend(frame["params"]["update"]["content"]["text"].as_str().map(String::from));
        }
    }
}
