//! The tasks that serve an agent's callbacks, side by side. All user code runs in these.

use std::sync::Arc;

use acp_types::*;
use futures_util::future::{AbortHandle, AbortRegistration};
use tracing::Instrument;

use super::machine::{Errand, Task};
use super::terminals::Workspace;
use super::{AgentHandle, RunningTerminal, files};
use crate::engine::{Machine, guarded};
use crate::{BoxFuture, Error, Result};

/// Called in the order of the agent's frames. What must keep that order is done here, before the
/// task is spawned.
pub(super) fn start(agent: AgentHandle, task: Task) {
    let runtime = agent.link().runtime.clone();
    let task: BoxFuture<'static, ()> = match task {
        Task::Errand(id, abort, workspace, errand) => serve(agent, id, abort, workspace, errand),
        Task::Custom(id, abort, request) => Box::pin(async move {
            let answer = agent.0.client.extensions.answer(agent.clone(), request);
            agent.link().serve(&id, abort, answer).await;
        }),
        Task::Notifications => Box::pin(async move {
            let next = || agent.link().lock().rpc().next_notification();
            while let Some(notification) = next() {
                agent.0.client.extensions.deliver(agent.clone(), notification).await;
            }
        }),
        Task::Release(workspace) => Box::pin(async move {
            for terminal in workspace.close() {
                guarded(terminal.kill()).await.ok();
            }
        }),
    };
    runtime.spawn(Box::pin(task.in_current_span()));
}

fn serve(
    agent: AgentHandle,
    id: RequestId,
    abort: AbortRegistration,
    workspace: Arc<Workspace>,
    errand: Errand,
) -> BoxFuture<'static, ()> {
    macro_rules! serve {
        ($abort:expr, $answer:expr) => {
            Box::pin(async move { agent.link().serve(&id, $abort, async { $answer }).await })
        };
    }
    let never = || AbortHandle::new_pair().1;
    match errand {
        Errand::Read(request) => {
            serve!(abort, files::read(&agent, &workspace.roots, request).await)
        }
        Errand::Write(request) => {
            let ticket = agent.0.writes.admit();
            serve!(never(), files::write(&agent, &workspace.roots, request, ticket, abort).await)
        }
        Errand::Create(request) => serve!(abort, create(&agent, &workspace, request).await),
        Errand::Output(terminal) => {
            let terminal = workspace.get(&terminal);
            serve!(abort, terminal?.output().await)
        }
        Errand::Wait(terminal) => {
            let terminal = workspace.get(&terminal);
            serve!(abort, {
                let (status, mut response) =
                    (terminal?.wait().await?, WaitForTerminalExitResponse::new());
                (response.exit_code, response.signal) = (status.exit_code, status.signal);
                Ok(response)
            })
        }
        Errand::Kill(terminal) => {
            let terminal = workspace.get(&terminal);
            serve!(abort, terminal?.kill().await.map(|()| KillTerminalResponse::new()))
        }
        Errand::Release(terminal) => {
            let terminal = workspace.remove(&terminal);
            serve!(never(), terminal?.kill().await.map(|()| ReleaseTerminalResponse::new()))
        }
    }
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
    request.cwd = Some(workspace.roots.resolve(request.cwd.unwrap_or_default()));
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
