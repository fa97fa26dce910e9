//! Serves an agent's reads and writes.

use std::sync::Arc;

use acp_types::*;
use futures_util::future::{AbortRegistration, Abortable};

use super::AgentHandle;
use crate::file_order::{FileOrder, Place, Queue};
use crate::paths::Identity;
use crate::{Error, Result, Roots};

/// Keeps a connection's writes to one file in the order in which they arrived.
pub(super) struct Writes {
    arrivals: Arc<Queue>,
    order: FileOrder<Identity>,
    /// Every write has a place here until it is over.
    unfinished: Arc<Queue>,
}

/// A write's places, taken while its frame is handled.
pub(super) struct Ticket {
    arrival: Place,
    _unfinished: Place,
}

impl Writes {
    pub(super) fn new() -> Self {
        Self { arrivals: Arc::default(), order: FileOrder::new(), unfinished: Arc::default() }
    }

    pub(super) fn admit(&self) -> Ticket {
        Ticket { arrival: self.arrivals.join(), _unfinished: self.unfinished.join() }
    }

    /// Completes once every write that has been admitted is over.
    pub(super) async fn finished(&self) {
        self.unfinished.join().reached().await;
    }
}

pub(super) async fn read(
    agent: &AgentHandle,
    roots: &Roots,
    mut request: ReadTextFileRequest,
) -> Result<ReadTextFileResponse> {
    let files = agent.0.client.reader.as_ref();
    let files = files.ok_or_else(|| Error::method_not_found(ReadTextFileRequest::METHOD))?;
    request.path = roots.resolve(&request.path);
    let habits = agent.0.habits.get().copied().unwrap_or_default();
    let text = match files.read(roots, request).await {
        Err(error)
            if habits.needs_missing_file_as_empty
                && error.code() == ErrorCode::RESOURCE_NOT_FOUND =>
        {
            String::new()
        }
        text => text?,
    };
    agent.link().limits.check_file(&text)?;
    Ok(ReadTextFileResponse::new(text))
}

/// The agent can withdraw a write only while it waits. One that has started runs to its end: dropped
/// halfway it might still happen, and the answer would be a lie.
pub(super) async fn write(
    agent: &AgentHandle,
    roots: &Roots,
    mut request: WriteTextFileRequest,
    ticket: Ticket,
    withdrawal: AbortRegistration,
) -> Result<WriteTextFileResponse> {
    let files = agent.0.client.writer.as_ref();
    let files = files.ok_or_else(|| Error::method_not_found(WriteTextFileRequest::METHOD))?;
    agent.link().limits.check_file(&request.content)?;
    request.path = roots.resolve(&request.path);

    let identity = Identity::on_this_machine(&request.path, &*agent.link().runtime);
    let turn = Abortable::new(agent.0.writes.order.lock(ticket.arrival, identity), withdrawal);
    let _guard = turn.await.map_err(|_| Error::cancelled("the write was withdrawn"))?;
    files.write(roots, request).await.map(|()| WriteTextFileResponse::new())
}
