//! The tasks that serve an agent's callbacks, side by side. All user code runs in these.

use std::sync::Arc;

use acp_types::*;
use futures_util::future::AbortRegistration;
use tracing::Instrument;

use super::machine::{Errand, Task};
use super::terminals::Workspace;
use super::{AgentHandle, RunningTerminal};
use crate::engine::{Machine, guarded};
use crate::files::check_absolute;
use crate::{Error, Result};

pub(super) fn start(agent: AgentHandle, task: Task) {
    let runtime = agent.link().runtime.clone();
    let task = async move {
        match task {
            Task::Errand(id, abort, workspace, errand) => {
                serve(&agent, &id, abort, &workspace, errand).await
            }
            Task::Custom(id, abort, request) => {
                agent
                    .link()
                    .serve(&id, abort, agent.0.client.extensions.answer(agent.clone(), request))
                    .await;
            }
            Task::Notifications => {
                let next = || agent.link().lock().rpc().next_notification();
                while let Some(notification) = next() {
                    agent.0.client.extensions.deliver(agent.clone(), notification).await;
                }
            }
            Task::Release(workspace) => {
                for terminal in workspace.close() {
                    guarded(terminal.kill()).await.ok();
                }
            }
        }
    };
    runtime.spawn(Box::pin(task.in_current_span()));
}

async fn serve(
    agent: &AgentHandle,
    id: &RequestId,
    abort: AbortRegistration,
    workspace: &Workspace,
    errand: Errand,
) {
    macro_rules! serve {
        ($($body:tt)*) => { agent.link().serve(id, abort, async { $($body)* }).await };
    }
    match errand {
        Errand::Read(request) => serve!(read(agent, workspace, request).await),
        Errand::Write(request) => serve!(write(agent, workspace, request).await),
        Errand::Create(request) => serve!(create(agent, workspace, request).await),
        Errand::Output(terminal) => serve!(workspace.get(&terminal)?.output().await),
        Errand::Wait(terminal) => serve! {
            let (status, mut response) = (workspace.get(&terminal)?.wait().await?, WaitForTerminalExitResponse::new());
            (response.exit_code, response.signal) = (status.exit_code, status.signal);
            Ok(response)
        },
        Errand::Kill(terminal) => {
            serve!(workspace.get(&terminal)?.kill().await.map(|()| KillTerminalResponse::new()))
        }
        Errand::Release(terminal) => {
            serve!(
                workspace.remove(&terminal)?.kill().await.map(|()| ReleaseTerminalResponse::new())
            );
        }
    }
}

async fn read(
    agent: &AgentHandle,
    workspace: &Workspace,
    request: ReadTextFileRequest,
) -> Result<ReadTextFileResponse> {
    let files = agent
        .0
        .client
        .reader
        .as_ref()
        .ok_or_else(|| Error::method_not_found(ReadTextFileRequest::METHOD))?;
    check_absolute("path", &request.path)?;
    let text = files.read(&workspace.roots, request).await?;
    agent.link().limits.check_file(&text)?;
    Ok(ReadTextFileResponse::new(text))
}

async fn write(
    agent: &AgentHandle,
    workspace: &Workspace,
    request: WriteTextFileRequest,
) -> Result<WriteTextFileResponse> {
    let files = agent
        .0
        .client
        .writer
        .as_ref()
        .ok_or_else(|| Error::method_not_found(WriteTextFileRequest::METHOD))?;
    check_absolute("path", &request.path)?;
    agent.link().limits.check_file(&request.content)?;
    files.write(&workspace.roots, request).await.map(|()| WriteTextFileResponse::new())
}

async fn create(
    agent: &AgentHandle,
    workspace: &Workspace,
    mut request: CreateTerminalRequest,
) -> Result<CreateTerminalResponse> {
    let terminals = agent
        .0
        .client
        .terminals
        .as_ref()
        .ok_or_else(|| Error::method_not_found(CreateTerminalRequest::METHOD))?;
    let limits = &agent.link().limits;
    check_absolute("cwd", request.cwd.get_or_insert_with(|| workspace.roots.cwd.clone()))?;
    // The agent's wish must not decide how much memory the client spends.
    let wish = request.output_byte_limit.unwrap_or(limits.terminal_output_bytes as u64);
    request.output_byte_limit = Some(wish.min(limits.file_bytes as u64));
    workspace.check_room(limits.terminals)?;

    let terminal: Arc<dyn RunningTerminal> =
        terminals.create(&workspace.roots, request).await?.into();
    let id = TerminalId::from(format!("terminal-{:032x}", agent.link().runtime.random()));
    workspace.insert(id.clone(), &terminal, limits.terminals)?;
    Ok(CreateTerminalResponse::new(id))
}
