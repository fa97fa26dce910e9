//! The connections that requests can name.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use acp_core::agent::Principal;
use acp_core::{Account, Budget, Limits};
use axum::http::HeaderValue;

use super::connection::Connection;
use crate::sync::lock;

#[derive(Default)]
pub(super) struct Connections {
    by_id: Mutex<HashMap<u128, Arc<Connection>>>,
    spare: OnceLock<Budget>,
}

/// Keeps a connection among them until it is dropped.
pub(super) struct Entry {
    connections: Arc<Connections>,
    id: u128,
}

impl Connections {
    pub(super) fn insert(self: &Arc<Self>, connection: Arc<Connection>) -> Entry {
        let id = connection.standing.id();
        lock(&self.by_id).insert(id, connection);
        Entry { connections: self.clone(), id }
    }

    /// What the [spare](super::memory::Memory) events of one connection count against.
    pub(super) fn spare_account(
        &self,
        principal: &Principal,
        server: &Limits,
        most: usize,
    ) -> Account {
        const NAME: &str = "server_resumable_bytes";
        let budget =
            self.spare.get_or_init(|| Budget::new(NAME, server.server_resumable_bytes / 2));
        budget.account(principal, NAME, most)
    }

    pub(super) fn any(&self, is_meant: impl Fn(&Connection) -> bool) -> bool {
        lock(&self.by_id).values().any(|connection| is_meant(connection))
    }

    /// An id is no credential: to any other principal, the connection does not exist.
    pub(super) fn find(&self, id: &HeaderValue, principal: &Principal) -> Option<Arc<Connection>> {
        let id = u128::from_str_radix(id.to_str().ok()?, 16).ok()?;
        lock(&self.by_id).get(&id).filter(|found| found.principal == *principal).cloned()
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        lock(&self.connections.by_id).remove(&self.id);
    }
}
