//! The counterpart of `test-agent`, for the commands that the tests and the benchmark use.

use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{
    Agent, ByteStreams, Client, ConnectTo, Error, Result, on_receive_notification,
    on_receive_request,
};
use axum::serve::ListenerExt;
use serde_json::json;
use tokio::net::unix::pipe;
use tokio::sync::Notify;
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

use crate::Outcome;

/// How many chunks the history of any session has.
const REPLAYED: usize = 5000;

/// tokio's pipes are the SDK's fast set-up; its own `Stdio` goes through a pool of threads.
pub(crate) async fn on_pipes(is_deaf: bool) -> Outcome {
    let input = pipe::Receiver::from_owned_fd(std::io::stdin().as_fd().try_clone_to_owned()?)?;
    let output = pipe::Sender::from_owned_fd(std::io::stdout().as_fd().try_clone_to_owned()?)?;
    Ok(agent(is_deaf).connect_to(ByteStreams::new(output.compat_write(), input.compat())).await?)
}

pub(crate) async fn listen(address: &str) -> Outcome {
    let listener = tokio::net::TcpListener::bind(address).await?;
    eprintln!("listening on ws://{}/acp", listener.local_addr()?);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(
        listener,
        agent_client_protocol_http::AcpHttpServer::new(|| agent(false)).into_router(),
    )
    .await?)
}

/// A deaf agent ignores `session/cancel`, as one does that has no handler for it.
fn agent(is_deaf: bool) -> impl ConnectTo<Client> {
    static SESSIONS: AtomicU64 = AtomicU64::new(0);
    let cancel = Arc::new(Notify::new());
    let cancelled = cancel.clone();
    Agent
        .v1()
        .on_receive_request(
            async |_: InitializeRequest, responder, _| {
                let offered = AgentCapabilities::new().load_session(true);
                responder.respond(
                    InitializeResponse::new(ProtocolVersion::V1).agent_capabilities(offered),
                )
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |_: NewSessionRequest, responder, _| {
                responder.respond(NewSessionResponse::new(format!(
                    "{:032x}",
                    SESSIONS.fetch_add(1, Ordering::Relaxed)
                )))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: LoadSessionRequest, responder, client: ConnectionTo<Client>| {
                for number in 0..REPLAYED {
                    let update = message(format!("{number} "));
                    client.send_notification(SessionNotification::new(
                        request.session_id.clone(),
                        update,
                    ))?;
                }
                responder.respond(LoadSessionResponse::new())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            // Spawned, or a turn could not call back and would hold up every other session.
            async move |request: PromptRequest, responder, client: ConnectionTo<Client>| {
                let turn = turn(client.clone(), request, cancelled.clone());
                client.spawn(async move { responder.respond(PromptResponse::new(turn.await?)) })
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |_: CancelNotification, _| {
                if !is_deaf {
                    cancel.notify_waiters();
                }
                Ok(())
            },
            on_receive_notification!(),
        )
}

fn message(text: String) -> SessionUpdate {
    SessionUpdate::AgentMessageChunk(ContentChunk::new(ContentBlock::Text(TextContent::new(text))))
}

fn new_call_id() -> String {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    format!("call-{}", CALLS.fetch_add(1, Ordering::Relaxed))
}

fn progress(call: &str, fields: ToolCallUpdateFields) -> SessionUpdate {
    SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(call.to_owned(), fields))
}

async fn turn(
    client: ConnectionTo<Client>,
    request: PromptRequest,
    cancelled: Arc<Notify>,
) -> Result<StopReason> {
    let PromptRequest { session_id, prompt, .. } = request;
    let send = |session: &SessionId, update| {
        client.send_notification(SessionNotification::new(session.clone(), update))
    };
    let say = |text| send(&session_id, message(text));
    let read = |path: &str| {
        client.send_request(ReadTextFileRequest::new(session_id.clone(), path)).block_task()
    };
    let number = |word: &str| word.parse::<usize>().unwrap_or_default();
    let Some(ContentBlock::Text(TextContent { text, .. })) = prompt.into_iter().next() else {
        return Ok(StopReason::EndTurn);
    };
    let words: Vec<_> = if text.starts_with('/') { text.split(' ').collect() } else { Vec::new() };
    match words[..] {
        ["/stream", count, bytes] => {
            let dots = ".".repeat(number(bytes));
            for digits in (0..number(count)).map(|index| index.to_string()) {
                say([&digits, dots.get(digits.len()..).unwrap_or("")].concat())?;
            }
        }
        ["/callbacks", count] => {
            for _ in 0..number(count) {
                read("/bench.txt").await?;
            }
            say("done".into())?;
        }
        ["/read", path] => say(read(path).await?.content)?,
        ["/ask", path] => {
            let id = new_call_id();
            let call = ToolCall::new(id.clone(), format!("Create {path}"))
                .kind(ToolKind::Edit)
                .locations(vec![ToolCallLocation::new(path)])
                .raw_input(json!([path]));
            send(&session_id, SessionUpdate::ToolCall(call.clone()))?;
            let options = vec![
                PermissionOption::new("reject", "Reject", PermissionOptionKind::RejectOnce),
                PermissionOption::new("allow", "Allow", PermissionOptionKind::AllowOnce),
            ];
            let answer = client
                .send_request(RequestPermissionRequest::new(
                    session_id.clone(),
                    call.into(),
                    options,
                ))
                .block_task()
                .await?;
            let report = |status| {
                send(&session_id, progress(&id, ToolCallUpdateFields::new().status(status)))
            };
            if matches!(answer.outcome, RequestPermissionOutcome::Selected(it) if &*it.option_id.0 == "allow")
            {
                report(ToolCallStatus::InProgress)?;
                File::create(path).map_err(Error::into_internal_error)?;
                report(ToolCallStatus::Completed)?;
                say("allowed".into())?;
            } else {
                report(ToolCallStatus::Failed)?;
                say("denied".into())?;
            }
        }
        ["/tools", count] => {
            let source = |line: &str| line.repeat(1024 / line.len() + 1)[..1024].to_owned();
            let old = source("    println!(\"{} items\", list.len());\n");
            let new = source("    eprintln!(\"{} entries\", list.len());\n");
            let input = json!({ "path": "main.rs", "old": "items", "new": "entries" });
            for _ in 0..number(count) {
                let id = new_call_id();
                let call = ToolCall::new(id.clone(), "Edit main.rs")
                    .kind(ToolKind::Edit)
                    .locations(vec![ToolCallLocation::new("/main.rs")])
                    .raw_input(input.clone());
                send(&session_id, SessionUpdate::ToolCall(call))?;
                let diff = Diff::new("/main.rs", new.clone()).old_text(old.clone());
                let done = ToolCallUpdateFields::new().status(ToolCallStatus::Completed);
                send(&session_id, progress(&id, done.content(vec![diff.into()])))?;
            }
            say("done".into())?;
        }
        ["/form"] => {
            let scope = ElicitationSessionScope::new(session_id.clone());
            let form =
                ElicitationFormMode::new(scope, ElicitationSchema::new().string("name", true));
            let answer = client
                .send_request(CreateElicitationRequest::new(form, "Who?"))
                .block_task()
                .await?;
            let ElicitationAction::Accept(accepted) = answer.action else {
                return Ok(StopReason::Refusal);
            };
            if let Some(ElicitationContentValue::String(name)) =
                accepted.content.unwrap_or_default().remove("name")
            {
                say(name)?;
            }
        }
        ["/notice", title] => {
            send(&session_id, SessionUpdate::Notice(Notice::new(NoticeSeverity::Warning, title)))?;
        }
        ["/child", text] => {
            let announcement = SubagentUpdate::new("child").title("Child");
            send(&session_id, SessionUpdate::SubagentUpdate(announcement))?;
            send(&"child".into(), message(text.into()))?;
        }
        ["/sleep", millis] => {
            let cancelled = cancelled.notified();
            say("sleeping".into())?;
            if tokio::time::timeout(Duration::from_millis(number(millis) as u64), cancelled)
                .await
                .is_ok()
            {
                return Ok(StopReason::Cancelled);
            }
        }
        _ => say(text)?,
    }
    Ok(StopReason::EndTurn)
}
