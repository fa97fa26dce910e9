use std::fmt;
use std::sync::Arc;

use acp_core::Runtime;
use acp_core::agent::{AgentServer, Peer};
use acp_core::transport::{self, Flow, InMemory, Inbound, Transport};
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};

use crate::schema::Schema;
use crate::transcript::Transcript;
use crate::validation::Validation;

/// Plays a client or an agent frame by frame, in raw JSON, and keeps no rule by itself.
///
/// It reads only while a test waits for something, so it can also play a peer that has stalled. Its
/// methods panic where a test must fail.
///
/// That includes reading params or a result that is invalid under the [`Schema`] that this peer knows:
/// the baseline, until it advertises something newer in `initialize` or calls a newer method itself.
/// With the feature `v2`, an answer to `initialize` that says version 2 brings in that version's schema.
/// What it sends is never checked.
///
/// ```
/// # use acp_core::{agent::{AgentServer, Turn}, types::StopReason};
/// use acp_testkit::{ScriptedPeer, Sim, json};
///
/// # let agent = AgentServer::new("a", "1", async |_: Turn| Ok(StopReason::EndTurn));
/// let sim = Sim::new(1);
/// sim.run(async {
///     let mut client = ScriptedPeer::client_of(agent, &sim);
///     let answer = client.call("session/new", json!({ "cwd": "/project", "mcpServers": [] })).await;
///     assert_eq!(answer["error"]["code"], -32600, "`initialize` must come first");
/// });
/// ```
pub struct ScriptedPeer {
    transport: Box<dyn Transport>,
    received: Vec<Value>,
    transcript: Transcript,
    validation: Validation,
    last_id: i64,
}

impl ScriptedPeer {
    /// A peer at one end of `transport`.
    pub fn new(transport: impl Transport) -> Self {
        Self {
            transport: Box::new(transport),
            received: Vec::new(),
            transcript: Transcript::new(),
            validation: Validation::new(),
            last_id: 0,
        }
    }

    /// A local client of `server`, which is served on `runtime`.
    pub fn client_of(
        server: impl Into<Arc<AgentServer>>,
        runtime: &(impl Runtime + Clone),
    ) -> Self {
        Self::client_as(Peer::local(), server, runtime)
    }

    /// A client that `server` knows as `peer`.
    pub fn client_as(
        peer: Peer,
        server: impl Into<Arc<AgentServer>>,
        runtime: &(impl Runtime + Clone),
    ) -> Self {
        Self::new(serve_in_memory(server.into(), peer, runtime))
    }

    /// Holds what is read from now on to `schema`, whatever this peer advertises. `None` lets
    /// anything pass, as a test of a relay may need.
    pub fn set_schema(&mut self, schema: impl Into<Option<Schema>>) {
        self.validation.choose(schema.into());
    }

    /// Sends any text as a frame.
    pub async fn send_text(&mut self, frame: impl Into<String>) {
        let frame = frame.into();
        self.transcript.tap()(Flow::Sent, frame.as_bytes());
        self.validation.note_sent(&frame);
        self.transport.send(frame).await.expect("the other side has closed the connection");
    }

    /// Sends a message, with `jsonrpc` added.
    pub async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        message.sort_all_objects();
        self.send_text(message.to_string()).await;
    }

    /// Sends a request, and returns its id.
    pub async fn request(&mut self, method: &str, params: Value) -> i64 {
        self.last_id += 1;
        self.send(json!({ "id": self.last_id, "method": method, "params": params })).await;
        self.last_id
    }

    /// Sends a notification.
    pub async fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({ "method": method, "params": params })).await;
    }

    /// Answers `request` with a result.
    pub async fn respond(&mut self, request: &Value, result: Value) {
        self.send(json!({ "id": request["id"], "result": result })).await;
    }

    /// Sends a request, and returns its whole response.
    pub async fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params).await;
        self.response(id).await
    }

    /// Initializes with `capabilities`, opens a session in `/project` and returns its id.
    pub async fn start_session(&mut self, capabilities: Value) -> Value {
        self.call(
            "initialize",
            json!({ "protocolVersion": 1, "clientCapabilities": capabilities }),
        )
        .await;
        let created =
            self.call("session/new", json!({ "cwd": "/project", "mcpServers": [] })).await;
        created
            .pointer("/result/sessionId")
            .unwrap_or_else(|| panic!("no session: {created}"))
            .clone()
    }

    /// Sends a prompt of `text`, and returns the request's id.
    pub async fn prompt(&mut self, session: &Value, text: &str) -> i64 {
        self.request(
            "session/prompt",
            json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] }),
        )
        .await
    }

    /// The next frame, or `None` once the other side has closed the connection.
    pub async fn next(&mut self) -> Option<Value> {
        let frame = loop {
            match self.transport.next().await?.ok()? {
                Inbound::Frame(frame) => break frame,
                Inbound::Link(_) => {}
                _ => panic!("an oversized frame"),
            }
        };
        self.transcript.tap()(Flow::Received, &frame);
        let message = serde_json::from_slice(&frame).expect("a frame that is not JSON");
        if let Err(fault) = self.validation.check_received(&message) {
            panic!("{fault}:\n{message}");
        }
        self.received.push(message);
        self.received.last().cloned()
    }

    /// Reads on until a frame is `wanted`.
    pub async fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        while let Some(frame) = self.next().await {
            if wanted(&frame) {
                return frame;
            }
        }
        panic!("the connection ended without the wanted frame:\n{}", self.transcript)
    }

    /// Reads on until a request or notification of `method`.
    pub async fn expect(&mut self, method: &str) -> Value {
        self.until(|frame| frame["method"] == method).await
    }

    /// The response to `id`, whether it has come already or not.
    pub async fn response(&mut self, id: i64) -> Value {
        let answers = |frame: &Value| frame["id"] == id && frame.get("method").is_none();
        match self.received.iter().find(|frame| answers(frame)) {
            Some(response) => response.clone(),
            None => self.until(answers).await,
        }
    }

    /// Ends the other side's input. What it still sends can be read.
    pub async fn close(&mut self) {
        self.transport.close().await.ok();
    }

    /// All frames that have been read.
    pub fn received(&self) -> &[Value] {
        &self.received
    }

    /// The text of all `agent_message_chunk` updates that have been read.
    pub fn said(&self) -> Vec<&str> {
        let updates = self.received.iter().map(|frame| &frame["params"]["update"]);
        updates
            .filter(|update| update["sessionUpdate"] == "agent_message_chunk")
            .filter_map(|it| it["content"]["text"].as_str())
            .collect()
    }

    /// All frames that have been sent and read.
    pub fn transcript(&self) -> &Transcript {
        &self.transcript
    }
}

impl fmt::Debug for ScriptedPeer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ScriptedPeer:\n{}", self.transcript)
    }
}

/// The client's end of a connection to `server`.
pub(crate) fn serve_in_memory(
    server: Arc<AgentServer>,
    peer: Peer,
    runtime: &(impl Runtime + Clone),
) -> InMemory {
    let (ours, theirs) = transport::in_memory();
    let serving = server.serve(theirs, runtime.clone(), peer);
    runtime.spawn(Box::pin(async { drop(serving.await) }));
    ours
}
