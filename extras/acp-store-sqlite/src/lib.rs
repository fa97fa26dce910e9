#![doc = include_str!("../README.md")]

mod database;
mod file;
mod presence;

use std::path::Path;
use std::sync::Arc;

use acp_core::agent::Principal;
use acp_core::async_trait;
use acp_core::store::{Batch, Claim, Epoch, ListQuery, Record, SessionStore, StoreError};
use acp_core::types::{SessionId, SessionInfo};
use tokio::sync::Mutex;

use self::database::{Database, Failure};
pub use self::file::OpenError;

/// A [`SessionStore`] in a SQLite file. Clones share one connection.
#[derive(Clone, Debug)]
pub struct SqliteStore(Arc<Mutex<Database>>);

impl SqliteStore {
    /// Opens the file, and creates it and its folders if need be. This blocks, so call it at start-up.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        Ok(Self(Arc::new(Mutex::new(file::open(path.as_ref())?))))
    }

    /// Callers wait for the lock as tasks, so only one thread is ever blocked.
    async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Database) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, StoreError> {
        let mut database = self.0.clone().lock_owned().await;
        let outcome = tokio::task::spawn_blocking(move || job(&mut database)).await;
        match outcome.map_err(|error| StoreError::Failed(error.to_string()))? {
            Ok(value) => Ok(value),
            Err(Failure::Store(error)) => Err(error),
            Err(other) => Err(StoreError::Failed(other.to_string())),
        }
    }
}

#[async_trait]
impl SessionStore for SqliteStore {
    async fn create(
        &self,
        principal: &Principal,
        record: &Record,
        sealed: bool,
    ) -> Result<Epoch, StoreError> {
        let (principal, record) = (principal.clone(), record.clone());
        self.run(move |database| database.create(&principal, &record, sealed)).await
    }

    async fn find(
        &self,
        principal: &Principal,
        id: &SessionId,
    ) -> Result<Option<SessionInfo>, StoreError> {
        let (principal, id) = (principal.clone(), id.clone());
        self.run(move |database| database.find(&principal, &id)).await
    }

    async fn claim(
        &self,
        principal: &Principal,
        id: &SessionId,
        seal: bool,
    ) -> Result<Option<Claim>, StoreError> {
        let (principal, id) = (principal.clone(), id.clone());
        self.run(move |database| database.claim(&principal, &id, seal)).await
    }

    async fn append(&self, epoch: Epoch, batch: &Batch) -> Result<(), StoreError> {
        let (record, lines, state) =
            (batch.record.clone(), batch.entries.join("\n"), batch.state.clone());
        self.run(move |database| database.append(epoch, &record, &lines, state.as_ref())).await
    }

    async fn replay(
        &self,
        id: &SessionId,
        epoch: Epoch,
        from: u64,
    ) -> Result<Vec<String>, StoreError> {
        let id = id.clone();
        self.run(move |database| database.replay(&id, epoch, from)).await
    }

    async fn list(
        &self,
        principal: &Principal,
        query: &ListQuery,
    ) -> Result<Vec<SessionInfo>, StoreError> {
        let (principal, query) = (principal.clone(), query.clone());
        self.run(move |database| database.list(&principal, &query)).await
    }

    async fn delete(&self, principal: &Principal, id: &SessionId) -> Result<(), StoreError> {
        let (principal, id) = (principal.clone(), id.clone());
        self.run(move |database| database.delete(&principal, &id)).await
    }

    async fn adopt(&self, principal: &Principal, id: &SessionId) -> Result<bool, StoreError> {
        let (principal, id) = (principal.clone(), id.clone());
        self.run(move |database| database.adopt(&principal, &id)).await
    }
}

#[cfg(test)]
mod tests {
    use acp_core::types::Json;

    use super::*;

    #[tokio::test]
    async fn a_full_disk_fails_the_batch_and_harms_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (store, owner) =
            (SqliteStore::open(folder.path().join("s.db")).unwrap(), Principal::owner());
        let record =
            Record { info: SessionInfo::new("s", "/"), in_turn: true, notes: Json::default() };
        let epoch = store.create(&owner, &record, false).await.unwrap();
        let batch =
            |entry: String| Batch { record: record.clone(), entries: vec![entry], state: None };
        store.append(epoch, &batch("1".into())).await.unwrap();

        store.0.lock().await.connection.pragma_update(None, "max_page_count", 1).unwrap();
        let error = store.append(epoch, &batch("2".repeat(1 << 20))).await.unwrap_err();
        assert!(error.to_string().contains("disk is full"), "{error}");

        store.append(epoch, &batch("3".into())).await.unwrap();
        assert_eq!(store.replay(&"s".into(), epoch, 0).await.unwrap(), ["1", "3"]);
    }
}
