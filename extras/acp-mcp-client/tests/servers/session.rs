//! An agent that uses the servers, and a client that drives it.

use acp_core::agent::{Agent, AgentServer, Setup, Turn};
use acp_core::types::StopReason;
use acp_core::{Result, TokioRuntime, async_trait};
use acp_mcp_client::{Connector, McpServers, McpTool};
use acp_testkit::{ScriptedPeer, Value, json};

/// Takes `list`, `describe`, `missing`, `unasked` or `TOOL JSON`, which is a tool of the server `m`.
struct Caller(Connector);

pub(crate) fn agent(connector: Connector) -> AgentServer {
    AgentServer::new("caller", "1", Caller(connector)).mcp_http().mcp_acp().closable()
}

#[async_trait]
impl Agent for Caller {
    type Session = McpServers;

    async fn open(&self, setup: &Setup) -> Result<McpServers> {
        self.0.connect(setup).await
    }

    async fn prompt(&self, mcp: &mut McpServers, turn: &Turn) -> Result<StopReason> {
        let name = |tool: &McpTool| format!("{}.{};", tool.server, tool.name);
        let said = match turn.texts().next().unwrap() {
            "list" => mcp.tools().await.map(|tools| tools.iter().map(name).collect()),
            "describe" => mcp.tools().await.map(|tools| format!("{tools:?}")),
            "missing" => Ok(mcp.missing().len().to_string()),
            "unasked" => {
                mcp.call_unasked(turn, "m", "look", &"{}".parse()?).await.map(|it| it.text())
            }
            call => {
                let (tool, arguments) = call.split_once(' ').unwrap_or((call, "{}"));
                let output = mcp.call(turn, "m", tool, &arguments.parse()?).await;
                output.map(|output| output.map_or("denied".into(), |output| output.text()))
            }
        };
        mcp.report_missing(turn).await?;
        turn.say(said.unwrap_or_else(|error| format!("error: {error}"))).await?;
        Ok(StopReason::EndTurn)
    }

    async fn close(&self, mcp: McpServers) {
        mcp.close().await;
    }
}

pub(crate) struct Session {
    pub(crate) client: ScriptedPeer,
    pub(crate) id: Value,
}

impl Session {
    pub(crate) async fn of(server: Value) -> Self {
        Self::open(Connector::new(), json!([server])).await.unwrap()
    }

    /// The session, or the whole text of the refusal.
    pub(crate) async fn open(connector: Connector, servers: Value) -> Result<Self, String> {
        let mut client = ScriptedPeer::client_of(agent(connector), &TokioRuntime::current());
        client.call("initialize", json!({ "protocolVersion": 1 })).await;
        let answer = client.call("session/new", json!({ "cwd": "/", "mcpServers": servers })).await;
        let error = &answer["error"];
        match error["data"]["details"].as_str().or(error["message"].as_str()) {
            Some(refusal) => Err(refusal.into()),
            None => Ok(Self { client, id: answer["result"]["sessionId"].clone() }),
        }
    }

    pub(crate) async fn refusal(connector: Connector, servers: Value) -> String {
        Self::open(connector, servers).await.err().expect("the session opened")
    }

    /// Starts a call and answers its question with `option`.
    pub(crate) async fn start(&mut self, call: &str, option: &str) -> i64 {
        let turn = self.client.prompt(&self.id, call).await;
        let question = self.client.expect("session/request_permission").await;
        let outcome = json!({ "outcome": { "outcome": "selected", "optionId": option } });
        self.client.respond(&question, outcome).await;
        turn
    }

    /// What the agent says from now until the turn ends.
    pub(crate) async fn finish(&mut self, turn: i64) -> String {
        let earlier = self.client.said().len();
        self.client.response(turn).await;
        self.client.said()[earlier..].concat()
    }

    pub(crate) async fn call(&mut self, call: &str) -> String {
        let turn = self.start(call, "allow").await;
        self.finish(turn).await
    }

    /// A turn that asks no question.
    pub(crate) async fn ask(&mut self, prompt: &str) -> String {
        let turn = self.client.prompt(&self.id, prompt).await;
        self.finish(turn).await
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
