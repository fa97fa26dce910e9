//! Carries a session's journal to the store.

use std::sync::Arc;
use std::task::Poll;

use acp_types::SessionId;
use futures_channel::oneshot;
use tracing::Instrument;

use crate::Result;
use crate::agent::connection::Connection;
use crate::agent::machine::{AgentMachine, Journal};
use crate::engine::{Link, guarded};
use crate::store::{Epoch, SessionStore, StoreError};

/// A task of its own, so that no cancel can drop a write halfway. Whatever piles up during one write
/// makes the next batch.
pub(super) struct Writer(oneshot::Receiver<()>);

impl Writer {
    pub(super) fn start(
        connection: &Arc<Connection>,
        store: Arc<dyn SessionStore>,
        id: SessionId,
        epoch: Epoch,
    ) -> Self {
        let (finished, receiver) = oneshot::channel();
        let (runtime, connection) = (&connection.link.runtime, connection.clone());
        let task = async move {
            let link = &connection.link;
            while let Some(batch) = link.wait(|machine, waker| machine.poll_batch(&id, waker)).await
            {
                let written = guarded(async { Ok(store.append(epoch, &batch).await) }).await;
                let written =
                    written.unwrap_or_else(|panic| Err(StoreError::Failed(panic.to_string())));
                link.lock_at_now().batch_written(&id, batch, written);
            }
            drop(finished);
        };
        runtime.spawn(Box::pin(task.in_current_span()));
        Self(receiver)
    }

    pub(super) async fn finished(self) {
        self.0.await.ok();
    }
}

/// Waits until all that the session has sent is stored, which proves that it was still ours.
pub(in crate::agent) async fn flush(connection: &Connection, id: &SessionId) -> Result<()> {
    let Some(version) = connection.link.lock().journal(id).map(Journal::flush) else {
        return Ok(());
    };
    let flushed = connection.link.wait(|machine, waker| {
        machine
            .journal(id)
            .map_or(Poll::Ready(Ok(())), |journal| journal.poll_flushed(version, waker))
    });
    flushed.await
}

/// ISO 8601 of a fixed width, so that it sorts as text (LIST-6).
pub(super) fn timestamp(link: &Link<AgentMachine>) -> String {
    humantime::format_rfc3339_millis(link.runtime.wall_time()).to_string()
}
