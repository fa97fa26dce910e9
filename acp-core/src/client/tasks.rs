//! The tasks that serve an agent's callbacks, side by side. All user code runs in these.

use std::sync::Arc;

use acp_types::*;
use futures_util::future::{AbortRegistration, Abortable};
use serde::Serialize;
use tracing::Instrument;

use super::machine::{Callback, CallbackId, Response};
use super::shared::{AgentHandle, Shared, Task};
use super::terminals::TerminalTable;
use super::writes::Ticket;
use crate::driver::DriverHandle;
use crate::error::{Error, ErrorKind, Result};
use crate::file_order::FileKeys;
use crate::files::Roots;
use crate::runtime::BoxFuture;
use crate::sync::{guarded, lock};
use crate::terminals::{RunningTerminal, exit_response};

/// Called in the order of the agent's frames. What must keep that order is done here, before the
/// task is spawned.
pub(super) fn spawn(agent: AgentHandle, task: Task) {
    let runtime = agent.0.driver.runtime.clone();
    let task: BoxFuture<'static, ()> = match task {
        Task::Callback { id, withdrawal, roots, terminals, callback } => {
            serve(agent.0, id, withdrawal, roots, terminals, *callback)
        }
        Task::McpRequest { id, withdrawal, servers, request } => Box::pin(async move {
            let answer = servers.serve(agent.clone(), id.clone(), *request);
            respond(&agent.0, id, unless_withdrawn(withdrawal, answer)).await;
        }),
        Task::CustomRequest(id, withdrawal, call) => Box::pin(async move {
            let answer = agent.0.handlers.extensions.answer(agent.clone(), call);
            respond(&agent.0, id, unless_withdrawn(withdrawal, answer)).await;
        }),
        Task::Notifications => Box::pin(async move {
            let next = || lock(&agent.0.state).machine.next_notification();
            while let Some(notification) = next() {
                let extensions = &agent.0.handlers.extensions;
                if !extensions.takes_notification(&notification.method) {
                    agent.0.act(|state| state.machine.report_unserved(&notification.method));
                }
                extensions.deliver(agent.clone(), notification).await;
            }
        }),
        Task::EndTerminals(terminals) => Box::pin(async move {
            for terminal in terminals.close() {
                guarded(terminal.kill()).await.ok();
            }
        }),
        Task::DropMcpServers(servers) => Box::pin(async move { drop(servers) }),
    };
    runtime.spawn(Box::pin(task.in_current_span()));
}

fn serve(
    shared: Arc<Shared>,
    id: CallbackId,
    withdrawal: AbortRegistration,
    roots: Arc<Roots>,
    terminals: Arc<TerminalTable>,
    callback: Callback,
) -> BoxFuture<'static, ()> {
    macro_rules! to_its_end {
        ($answer:expr) => {
            Box::pin(async move { respond(&shared, id, async { $answer }).await })
        };
    }
    macro_rules! withdrawable {
        ($answer:expr) => {
            to_its_end!(unless_withdrawn(withdrawal, async { $answer }).await)
        };
    }
    match callback {
        Callback::ReadFile(request) => withdrawable!(read(&shared, &roots, request).await),
        Callback::WriteFile(request) => {
            let ticket = shared.writes.admit();
            to_its_end!(write(&shared, &roots, request, ticket, withdrawal).await)
        }
        Callback::CreateTerminal(request) => {
            withdrawable!(create_terminal(&shared, &roots, &terminals, request).await)
        }
        Callback::TerminalOutput(terminal) => {
            let terminal = terminals.get(&terminal);
            withdrawable!(terminal?.output().await)
        }
        Callback::WaitForTerminal(terminal) => {
            let terminal = terminals.get(&terminal);
            withdrawable!(terminal?.wait().await.map(exit_response))
        }
        Callback::KillTerminal(terminal) => {
            let terminal = terminals.get(&terminal);
            withdrawable!(terminal?.kill().await.map(|()| KillTerminalResponse::new()))
        }
        Callback::ReleaseTerminal(terminal) => {
            let terminal = terminals.remove(&terminal);
            to_its_end!(terminal?.kill().await.map(|()| ReleaseTerminalResponse::new()))
        }
    }
}

/// Answers with whatever comes of `handler`, a panic included.
async fn respond<T: Serialize>(
    shared: &Shared,
    id: CallbackId,
    handler: impl Future<Output = Result<T>>,
) {
    let response = guarded(async { Ok(Response::success(id.clone(), &handler.await?)) }).await;
    let response = response.unwrap_or_else(|error| Response::failure(id.clone(), &error));
    shared.act(|state| {
        state.machine.respond(response);
        state.aborts.remove(&id);
    });
}

async fn unless_withdrawn<T>(
    withdrawal: AbortRegistration,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let result = Abortable::new(work, withdrawal).await;
    result.unwrap_or_else(|_| Err(Error::request_cancelled()))
}

async fn read(
    shared: &Shared,
    roots: &Roots,
    request: ReadTextFileRequest,
) -> Result<ReadTextFileResponse> {
    let files = shared.handlers.reader.as_ref();
    let files = files.ok_or_else(|| Error::method_not_found(ReadTextFileRequest::METHOD))?;
    let habits = shared.habits.get().copied().unwrap_or_default();
    let text = match files.read(roots, request).await {
        Err(error)
            if habits.needs_missing_file_as_empty && error.meaning() == ErrorKind::NotFound =>
        {
            String::new()
        }
        text => text?,
    };
    shared.driver.limits.check_file(&text)?;
    Ok(ReadTextFileResponse::new(text))
}

/// The agent can withdraw a write only while it waits. One that has started runs to its end: dropped
/// halfway it might still happen, and the answer would be a lie.
async fn write(
    shared: &Shared,
    roots: &Roots,
    request: WriteTextFileRequest,
    ticket: Ticket,
    withdrawal: AbortRegistration,
) -> Result<WriteTextFileResponse> {
    let files = shared.handlers.writer.as_ref();
    let files = files.ok_or_else(|| Error::method_not_found(WriteTextFileRequest::METHOD))?;
    let file = FileKeys::on_this_machine(&request.path, &*shared.driver.runtime);
    let _permit =
        unless_withdrawn(withdrawal, async { Ok(shared.writes.permit(ticket, file).await) })
            .await?;
    files.write(roots, request).await.map(|()| WriteTextFileResponse::new())
}

async fn create_terminal(
    shared: &Shared,
    roots: &Roots,
    table: &TerminalTable,
    request: CreateTerminalRequest,
) -> Result<CreateTerminalResponse> {
    let terminals = shared.handlers.terminals.as_ref();
    let terminals =
        terminals.ok_or_else(|| Error::method_not_found(CreateTerminalRequest::METHOD))?;
    let DriverHandle { runtime, limits, .. } = &shared.driver;
    table.check_room(limits.terminals)?;

    let terminal: Arc<dyn RunningTerminal> = terminals.create(roots, request).await?.into();
    let id = TerminalId::from(format!("terminal-{:032x}", runtime.random()));
    table.insert(id.clone(), &terminal, limits.terminals)?;
    Ok(CreateTerminalResponse::new(id))
}
