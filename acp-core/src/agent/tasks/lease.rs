//! A connection's hold on a session in the registry.

use std::path::Path;
use std::sync::{Arc, Weak};

use acp_types::SessionId;
use futures_channel::oneshot;

use crate::Result;
use crate::agent::AgentServer;
use crate::agent::connection::Connection;
use crate::engine::lock;

/// How the next owner reaches this one.
pub(crate) struct Owner {
    connection: Weak<Connection>,
    attachment: u64,
    released: oneshot::Receiver<()>,
}

/// Dropping it frees the session, and lets the next owner go on.
pub(super) struct Lease {
    server: Arc<AgentServer>,
    id: SessionId,
    epoch: u64,
    _released: oneshot::Sender<()>,
}

impl Lease {
    /// Takes the session, and returns once its last owner has stopped all work in it.
    ///
    /// The future must not be dropped before then: a third claim waits only for this lease. If the
    /// wait is too long, the machine answers the request.
    pub(super) async fn acquire(
        connection: &Arc<Connection>,
        id: &SessionId,
        attachment: u64,
        cwd: &Path,
        limit: usize,
    ) -> Result<Self> {
        let Connection { link, server, peer } = &**connection;
        let (sender, released) = oneshot::channel();
        let owner = Owner { connection: Arc::downgrade(connection), attachment, released };
        let (epoch, previous) =
            lock(&server.registry).claim(&peer.principal, id, cwd, owner, limit)?;
        let lease = Self { server: server.clone(), id: id.clone(), epoch, _released: sender };
        if let Some(previous) = previous {
            tracing::debug!("taking the session over");
            if let Some(connection) = previous.connection.upgrade() {
                connection.link.lock_at_now().evict(id, previous.attachment);
            }
            link.lock_at_now().watch(id, Some(link.limits.peer_settle()));
            previous.released.await.ok();
            link.lock().watch(id, None);
        }
        Ok(lease)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.server.registry).release(&self.id, self.epoch);
    }
}
