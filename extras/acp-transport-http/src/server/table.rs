//! The connections that requests can name.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use acp_core::agent::Principal;
use axum::http::HeaderValue;

use super::connection::Connection;
use crate::sync::lock;

#[derive(Default)]
pub(super) struct Table(Mutex<HashMap<u128, Arc<Connection>>>);

/// Keeps a connection in the table until it is dropped.
pub(super) struct Entry {
    table: Arc<Table>,
    id: u128,
}

impl Table {
    pub(super) fn insert(self: &Arc<Self>, connection: Arc<Connection>) -> Entry {
        let id = connection.standing.id();
        lock(&self.0).insert(id, connection);
        Entry { table: self.clone(), id }
    }

    /// An id is no credential: to any other principal, the connection does not exist.
    pub(super) fn find(&self, id: &HeaderValue, principal: &Principal) -> Option<Arc<Connection>> {
        let id = u128::from_str_radix(id.to_str().ok()?, 16).ok()?;
        lock(&self.0).get(&id).filter(|found| found.principal == *principal).cloned()
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        lock(&self.table.0).remove(&self.id);
    }
}
