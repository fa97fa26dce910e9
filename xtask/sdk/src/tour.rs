//! The tour that `xtask/src/interop/http.rs` describes.

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{Agent, Client, Result, on_receive_notification, on_receive_request};
use tokio::sync::watch;

use crate::Outcome;
use crate::client::remote;

#[derive(Default)]
struct Heard {
    said: String,
    tools: usize,
}

pub(crate) async fn run(url: &str, file: &str) -> Outcome {
    let session = connected(url, async |agent, mut heard| {
        let session =
            agent.send_request(NewSessionRequest::new("/")).block_task().await?.session_id;
        for text in ["你好 🎉", &format!("/ask '{file}'")] {
            agent.send_request(prompt(&session, text)).block_task().await?;
            println!("{}", heard.borrow_and_update().said);
        }
        let endless = agent.send_request(prompt(&session, "/steps 100000 10"));
        heard.changed().await.ok();
        agent.send_notification(CancelNotification::new(session.clone()))?;
        println!("{}", format!("{:?}", endless.block_task().await?.stop_reason).to_lowercase());
        agent.send_request(prompt(&session, "/tools 500")).block_task().await?;
        Ok(session)
    });
    let session = session.await?;
    connected(url, async |agent, heard| {
        agent.send_request(LoadSessionRequest::new(session.clone(), "/")).block_task().await?;
        println!("{} {}", heard.borrow().tools, heard.borrow().said);
        agent.send_request(prompt(&session, "again")).block_task().await?;
        println!("{}", heard.borrow().said);
        Ok(())
    })
    .await
}

fn prompt(session: &SessionId, text: &str) -> PromptRequest {
    PromptRequest::new(session.clone(), vec![ContentBlock::Text(TextContent::new(text))])
}

async fn connected<T>(
    url: &str,
    steps: impl AsyncFnOnce(ConnectionTo<Agent>, watch::Receiver<Heard>) -> Result<T>,
) -> Outcome<T> {
    let (news, heard) = watch::channel(Heard::default());
    let client = Client
        .v1()
        .on_receive_notification(
            async move |notification: SessionNotification, _| {
                match notification.update {
                    SessionUpdate::ToolCall(_) => news.send_modify(|heard| heard.tools += 1),
                    SessionUpdate::AgentMessageChunk(ContentChunk {
                        content: ContentBlock::Text(chunk),
                        ..
                    }) => {
                        news.send_modify(|heard| heard.said = chunk.text);
                    }
                    _ => {}
                }
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async |_: RequestPermissionRequest, responder, _| {
                let allow =
                    RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new("allow"));
                responder.respond(RequestPermissionResponse::new(allow))
            },
            on_receive_request!(),
        );
    let toured = client.connect_with(remote(url)?, async |agent: ConnectionTo<Agent>| {
        agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
        steps(agent, heard).await
    });
    Ok(toured.await?)
}
