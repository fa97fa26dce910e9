//! MCP servers that live in the client.

use acp_core::agent::{Agent, AgentServer, McpChannel, Setup, Tool, Turn};
use acp_core::types::*;

use crate::support::*;

const MCP: &str = "mcp/message";

/// Reports progress, and then answers with the ids that it was given. It never answers `hang`.
#[derive(Clone, Default)]
struct Mirror(Arc<Mutex<Option<McpNotifier>>>);

#[async_trait]
impl McpHandler for Mirror {
    async fn serve(
        &self,
        request: MessageMcpRequest,
        notifier: McpNotifier,
    ) -> Result<MessageMcpResponse> {
        notifier.notify("notifications/progress", None).await?;
        *self.0.lock().unwrap() = Some(notifier);
        if request.method == "hang" {
            std::future::pending::<()>().await;
        }
        Ok(MessageMcpResponse::new(Ok(Json::new(&(request.session_id, request.tool_call_id))?)))
    }
}

fn setup(server: Mirror) -> SessionSetup {
    SessionSetup::from("/project").mcp_server("m", server)
}

async fn connected(sim: &Sim) -> (Connection, ScriptedPeer) {
    connect(sim, client(), json!({ "mcpCapabilities": { "acp": true } })).await
}

/// A session called `id`, and the params of a request to its server.
async fn start_with(
    (connection, agent): (&Connection, &mut ScriptedPeer),
    id: &str,
    server: Mirror,
) -> (Session, Value) {
    let created = answer(agent, "session/new", json!({ "sessionId": id }));
    let (session, sent) = join(connection.new_session(setup(server)), created).await;
    (session.unwrap(), request_to(&sent))
}

fn request_to(opening: &Value) -> Value {
    json!({ "serverId": opening["mcpServers"][0]["serverId"], "requestId": "r", "method": "look" })
}

#[test]
fn a_server_is_offered_only_to_an_agent_that_takes_it() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, client(), json!({})).await;
        let refusal = connection.new_session(setup(Mirror::default())).await.unwrap_err();
        assert!(refusal.to_string().contains(r#"the MCP server "m""#), "{refusal}");
        assert_eq!(agent.call(MCP, json!({})).await["error"]["code"], -32601);
    });
}

#[test]
fn a_server_answers_while_its_session_is_being_opened() {
    simulate(async |sim| {
        let (connection, mut agent) = connected(&sim).await;
        let script = async {
            let opening = agent.expect("session/new").await;
            let early = with(request_to(&opening["params"]), json!({ "sessionId": "s" }));
            assert_eq!(agent.call(MCP, early).await["result"], json!({ "result": ["s", null] }));
            agent.respond(&opening, json!({ "sessionId": "s" })).await;
        };
        join(connection.new_session(setup(Mirror::default())), script).await.0.unwrap();
    });
}

#[test]
fn a_request_must_name_a_server_of_its_own_session() {
    simulate(async |sim| {
        let (connection, mut agent) = connected(&sim).await;
        let (_a, request) = start_with((&connection, &mut agent), "a", Mirror::default()).await;
        let _b = start_with((&connection, &mut agent), "b", Mirror::default()).await;
        for (change, code) in [
            (json!({ "sessionId": "a", "toolCallId": "t" }), None),
            (json!({}), None),
            (json!({ "sessionId": "b" }), Some(-32602)),
            (json!({ "sessionId": "unheard of" }), Some(-32602)),
            (json!({ "toolCallId": "t" }), Some(-32602)),
            (json!({ "params": [] }), Some(-32602)),
            (json!({ "serverId": "another" }), Some(-32002)),
        ] {
            let response = agent.call(MCP, with(request.clone(), change.clone())).await;
            assert_eq!(response["error"]["code"].as_i64(), code, "{change}");
        }
    });
}

#[test]
fn a_request_ends_when_it_is_withdrawn_or_its_session_ends() {
    simulate(async |sim| {
        let (connection, mut agent) = connected(&sim).await;
        let server = Mirror::default();
        let (session, request) = start_with((&connection, &mut agent), "s", server.clone()).await;
        let hang = with(request.clone(), json!({ "method": "hang" }));

        let first = agent.request(MCP, hang.clone()).await;
        assert_eq!(agent.expect(MCP).await["params"]["requestId"], "r");
        assert_eq!(agent.call(MCP, request.clone()).await["error"]["code"], -32602);
        agent.notify("$/cancel_request", json!({ "requestId": first })).await;
        assert_eq!(agent.response(first).await["error"]["code"], -32800);

        let second = agent.request(MCP, hang).await;
        pass(&sim, 1).await;
        drop(session);
        assert_eq!(agent.response(second).await["error"]["code"], -32800);
        assert_eq!(agent.call(MCP, request).await["error"]["code"], -32002);

        pass(&sim, 1).await;
        assert_eq!(Arc::strong_count(&server.0), 1);
        let notifier = server.0.lock().unwrap().take().unwrap();
        assert_eq!(notifier.notify("late", None).await.unwrap_err().kind(), ErrorKind::Cancelled);
    });
}

/// Has a subagent call the session's server, and says what came of it.
struct Delegator;

#[async_trait]
impl Agent for Delegator {
    type Session = McpChannel;

    async fn open(&self, setup: &Setup) -> Result<Self::Session> {
        let [McpServer::Acp(server)] = setup.mcp_servers()? else { panic!("no server") };
        assert!(setup.session().mcp_channel(&"another".into()).is_err());
        setup.session().mcp_channel(&server.server_id)
    }

    async fn prompt(&self, server: &mut Self::Session, turn: &Turn) -> Result<StopReason> {
        let server = server.clone();
        let child = async move |child: Turn| {
            let call = child.tool_call(Tool::new("Look", &()).id("t")).await?;
            let run = async move |call| {
                let (params, mut news) = (JsonObject::new(&json!({}))?, 0);
                let answer = server.request("look", params, Some(&call), |_| news += 1).await?;
                Ok(format!("{news} {}", answer.outcome.unwrap()))
            };
            call.run_unasked(run).await
        };
        let report = turn.subagent_as(SubagentUpdate::new("child"), child).await?;
        turn.say(report.unwrap()).await?;
        Ok(StopReason::EndTurn)
    }
}

#[test]
fn a_subagents_call_has_the_ids_that_its_client_knows() {
    simulate(async |sim| {
        for (client, shows_subagents) in [(client(), false), (client().subagents(), true)] {
            let agent = AgentServer::new("agent", "1", Delegator).mcp_acp();
            let connection = client.connect_in_memory(agent, sim.clone()).await.unwrap();
            let mut session = connection.new_session(setup(Mirror::default())).await.unwrap();
            session.prompt("Go").await.unwrap();
            let said = loop {
                if let Some(text) = session.next().await.unwrap().text() {
                    break text.to_owned();
                }
            };
            let ids = if shows_subagents {
                json!(["child", "t"])
            } else {
                json!([session.id(), "child/t"])
            };
            assert_eq!(said, format!("1 {ids}"));
        }
    });
}
