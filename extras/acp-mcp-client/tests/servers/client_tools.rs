//! An rmcp server in our client, called by our agent under both versions of the protocol.

use std::future::pending;
use std::time::Duration;

use acp_core::TokioRuntime;
use acp_core::client::{Client, Event, Session, SessionSetup};
use acp_core::types::{SessionId, ToolCallId};
use acp_mcp_client::{ClientTools, Connector};
use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::{RoleServer, ServerHandler};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::session::{agent, assert_has};

/// The tool `hang` sends a channel here that stays open for as long as it runs.
struct Tools(mpsc::Sender<mpsc::Receiver<()>>);

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let said = match &*request.name {
            "whose" => {
                assert!(context.extensions.get::<ToolCallId>().is_some());
                context.extensions.get::<SessionId>().unwrap().to_string()
            }
            "slow" => {
                for step in 0..3 {
                    sleep(Duration::from_mins(4)).await;
                    let token = context.meta.get_progress_token().unwrap();
                    let progress = ProgressNotificationParam::new(token, step.into());
                    context.peer.notify_progress(progress).await.unwrap();
                }
                "done".into()
            }
            "ask" => {
                let ping = ServerRequest::PingRequest(PingRequest::default());
                format!("refused: {}", context.peer.send_request(ping).await.is_err())
            }
            "hang" => {
                let (_alive, watcher) = mpsc::channel(1);
                self.0.send(watcher).await.unwrap();
                pending().await
            }
            "panic" => panic!("as asked"),
            _ => return Err(ErrorData::invalid_params("No such tool", None)),
        };
        Ok(CallToolResult::success(vec![ContentBlock::text(said)]).into())
    }
}

fn clients() -> [Client; 2] {
    [Client::new("client", "1"), Client::new("client", "1").protocol_v2()]
}

async fn open(client: Client) -> (Session, mpsc::Receiver<mpsc::Receiver<()>>) {
    let agent = agent(Connector::new()).protocol_v2();
    let agent = client.connect_in_memory(agent, TokioRuntime::current()).await.unwrap();
    let (sender, hanging) = mpsc::channel(1);
    let setup = SessionSetup::from("/").mcp_server("m", ClientTools::new(Tools(sender)));
    (agent.new_session(setup).await.unwrap(), hanging)
}

/// Allows the turn's tool, and returns what the agent then says.
async fn finish(session: &mut Session) -> String {
    let mut said = String::new();
    loop {
        let event = session.next().await.unwrap();
        said.extend(event.text());
        match event {
            Event::Update { .. } => {}
            Event::Permission(request) => request.allow().unwrap(),
            Event::TurnEnded(_) => return said,
        }
    }
}

#[tokio::test(start_paused = true)]
async fn results_errors_and_progress_reach_the_agent() {
    for client in clients() {
        let (mut session, _) = open(client).await;
        let id = session.id().to_string();
        for (tool, words) in [
            ("whose", &*id),
            ("panic", "panicked"),
            ("other", "No such tool"),
            ("ask", "refused: true"),
            ("slow", "done"),
        ] {
            session.prompt(tool).await.unwrap();
            assert_has(&finish(&mut session).await, words);
        }
    }
}

#[tokio::test]
async fn a_tool_stops_with_its_turn_and_the_server_goes_with_its_session() {
    for client in clients() {
        let (mut session, mut hanging) = open(client).await;
        let turn = session.prompt("hang").await.unwrap();
        let stop = async {
            let mut tool = hanging.recv().await.unwrap();
            turn.cancel();
            tool.recv().await
        };
        assert_eq!(tokio::join!(finish(&mut session), stop), (String::new(), None));

        session.close().await.unwrap();
        assert!(hanging.recv().await.is_none());
    }
}
