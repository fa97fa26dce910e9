//! Runs turns, allows every tool, gives `Ada` as its name and serves every file as `buffer`.
//!
//! It prints the seconds that the turns took, the bytes that were said or are new in diffs, and the last chunk. After that
//! come the notices, and the last chunk before the end of each subagent.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{
    Agent, ByteStreams, Client, ConnectTo, on_receive_notification, on_receive_request,
};
use agent_client_protocol_http::HttpClient;
use axum::http::{HeaderMap, header::AUTHORIZATION};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

use crate::Outcome;

pub(crate) async fn run(turns: usize, prompt: &str, agent: &[&str]) -> Outcome {
    let (first, arguments) = agent.split_first().ok_or("no agent was given")?;
    if first.contains("://") {
        return converse(remote(first)?, turns, prompt).await;
    }
    let mut child = tokio::process::Command::new(first)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let (stdin, stdout) =
        child.stdin.take().zip(child.stdout.take()).ok_or("the agent has no pipes")?;
    converse(ByteStreams::new(stdin.compat_write(), stdout.compat()), turns, prompt).await
}

pub(crate) fn remote(url: &str) -> Outcome<HttpClient> {
    let bearer = format!("Bearer {}", std::env::var("ACP_AUTH_KEY")?);
    let key = HeaderMap::from_iter([(AUTHORIZATION, bearer.parse()?)]);
    let builder = HttpClient::builder_with_endpoint(url);
    Ok(builder.configure_http(|http| http.no_proxy().default_headers(key)).build()?)
}

async fn converse(
    transport: impl ConnectTo<Client> + 'static,
    turns: usize,
    prompt: &str,
) -> Outcome {
    let said = Arc::new(Mutex::new(Heard::default()));
    let heard = said.clone();
    let client = Client
        .v1()
        .on_receive_notification(
            async move |news: SessionNotification, _| {
                heard.lock().unwrap().note(news.update);
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async |question: RequestPermissionRequest, responder, _| {
                let allow = question
                    .options
                    .into_iter()
                    .find(|option| option.kind == PermissionOptionKind::AllowOnce);
                let chosen = allow.map(|option| {
                    RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(
                        option.option_id,
                    ))
                });
                responder.respond(RequestPermissionResponse::new(
                    chosen.unwrap_or(RequestPermissionOutcome::Cancelled),
                ))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |_: CreateElicitationRequest, responder, _| {
                let values = BTreeMap::from([(
                    "name".into(),
                    ElicitationContentValue::String("Ada".into()),
                )]);
                let accept = ElicitationAcceptAction::new().content(values);
                responder.respond(CreateElicitationResponse::new(ElicitationAction::Accept(accept)))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |_: ReadTextFileRequest, responder, _| {
                responder.respond(ReadTextFileResponse::new("buffer"))
            },
            on_receive_request!(),
        );

    let took = client.connect_with(transport, async |agent: ConnectionTo<Agent>| {
        let offered = ClientCapabilities::new()
            .fs(FileSystemCapabilities::new().read_text_file(true))
            .elicitation(ElicitationCapabilities::new().form(ElicitationFormCapabilities::new()))
            .session(ClientSessionCapabilities::new().notices(NoticeCapabilities::new()))
            .subagents(SubagentCapabilities::new());
        agent
            .send_request(InitializeRequest::new(ProtocolVersion::V1).client_capabilities(offered))
            .block_task()
            .await?;
        let session =
            agent.send_request(NewSessionRequest::new("/")).block_task().await?.session_id;
        let start = Instant::now();
        for _ in 0..turns {
            let request = PromptRequest::new(
                session.clone(),
                vec![ContentBlock::Text(TextContent::new(prompt))],
            );
            assert_eq!(
                agent.send_request(request).block_task().await?.stop_reason,
                StopReason::EndTurn
            );
        }
        Ok(start.elapsed())
    });
    let seconds = took.await?.as_secs_f64();
    let Heard { bytes, last, newer } = &*said.lock().unwrap();
    println!("{seconds} {bytes} {last}{newer}");
    Ok(())
}

#[derive(Default)]
struct Heard {
    bytes: usize,
    last: String,
    newer: String,
}

impl Heard {
    fn note(&mut self, update: SessionUpdate) {
        match update {
            SessionUpdate::AgentMessageChunk(ContentChunk {
                content: ContentBlock::Text(chunk),
                ..
            }) => {
                (self.bytes, self.last) = (self.bytes + chunk.text.len(), chunk.text);
            }
            SessionUpdate::ToolCallUpdate(call) => {
                if let Some([ToolCallContent::Diff(diff)]) = call.fields.content.as_deref() {
                    self.bytes += diff.new_text.len();
                }
            }
            SessionUpdate::Notice(notice) => self.newer += &format!(" notice: {}", notice.title),
            SessionUpdate::SubagentUpdate(subagent) => {
                if let Some(StateUpdate::Idle(_)) = subagent.state.value() {
                    self.newer += &format!(" subagent: {}", self.last);
                }
            }
            _ => {}
        }
    }
}
