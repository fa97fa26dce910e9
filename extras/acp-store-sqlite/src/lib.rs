#![doc = include_str!("../README.md")]

mod database;
mod entries;
mod erase;
mod error;
mod format;
mod location;
mod open;
mod paths;
mod presence;
mod reserve;
mod sessions;
mod sql;

use std::path::Path;
use std::sync::Arc;

use acp_core::agent::Principal;
use acp_core::async_trait;
use acp_core::store::{Batch, Claim, Epoch, ListQuery, Record, SessionStore, Snapshot, StoreError};
use acp_core::types::{SessionId, SessionInfo};
use tokio::sync::Mutex;
use tokio::task::{JoinError, spawn_blocking};

use self::database::Database;
use self::error::Failure;
pub use self::error::OpenError;
use self::sessions::SessionName;

/// A [`SessionStore`] in a SQLite file. Clones share one connection.
#[derive(Clone, Debug)]
pub struct SqliteStore(Arc<Mutex<Database>>);

impl SqliteStore {
    /// Opens the file, and creates it and its folders if need be.
    ///
    /// This blocks, so call it at start-up. It also migrates a file of an older format, and finishes
    /// a deletion that was interrupted.
    ///
    /// # Errors
    ///
    /// If the file cannot be read and written, is not a session store, or is of a newer format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        Ok(Self(Arc::new(Mutex::new(open::open(path.as_ref())?))))
    }

    /// Callers wait for the lock as tasks, so only one thread is ever blocked. A job that has
    /// started runs to its end, even if the call is dropped.
    async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Database) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, StoreError> {
        let mut database = self.0.clone().lock_owned().await;
        Ok(spawn_blocking(move || job(&mut database)).await.map_err(task_failed)??)
    }

    /// Takes the lock anew for each step, so that other sessions have their turn.
    async fn delete_and_erase(self, name: SessionName) -> Result<(), StoreError> {
        let sessions = self.run(move |database| match database.mark_deleted(&name)? {
            Some(session) => Ok(vec![session]),
            // This may be a second try, after the first failed halfway.
            None => erase::unfinished(database),
        });
        for session in sessions.await? {
            while self.run(move |database| erase::step(database, session)).await?.is_continue() {
                spawn_blocking(erase::let_others_write).await.map_err(task_failed)?;
            }
        }
        Ok(())
    }
}

fn task_failed(error: JoinError) -> StoreError {
    StoreError::Failed(error.to_string())
}

#[async_trait]
impl SessionStore for SqliteStore {
    async fn create(
        &self,
        principal: &Principal,
        record: &Record,
        sealed: bool,
    ) -> Result<Epoch, StoreError> {
        let (name, record) = (SessionName::new(principal, &record.info.session_id), record.clone());
        self.run(move |database| database.create(&name, &record, sealed)).await
    }

    async fn find(
        &self,
        principal: &Principal,
        id: &SessionId,
    ) -> Result<Option<SessionInfo>, StoreError> {
        let name = SessionName::new(principal, id);
        self.run(move |database| database.find(&name)).await
    }

    async fn read(
        &self,
        principal: &Principal,
        id: &SessionId,
    ) -> Result<Option<Snapshot>, StoreError> {
        let name = SessionName::new(principal, id);
        self.run(move |database| database.snapshot(&name)).await
    }

    async fn claim(
        &self,
        principal: &Principal,
        id: &SessionId,
        seal: bool,
    ) -> Result<Option<Claim>, StoreError> {
        let name = SessionName::new(principal, id);
        self.run(move |database| database.claim(&name, seal)).await
    }

    async fn append(&self, epoch: Epoch, batch: &Batch) -> Result<(), StoreError> {
        let batch = batch.clone();
        self.run(move |database| database.append(epoch, &batch)).await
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

    async fn set_title(
        &self,
        principal: &Principal,
        id: &SessionId,
        title: &str,
    ) -> Result<bool, StoreError> {
        let (name, title) = (SessionName::new(principal, id), title.to_owned());
        self.run(move |database| database.set_title(&name, &title)).await
    }

    async fn delete(&self, principal: &Principal, id: &SessionId) -> Result<(), StoreError> {
        // As a task of its own, it is finished even if the caller gives up waiting.
        let deletion = self.clone().delete_and_erase(SessionName::new(principal, id));
        tokio::spawn(deletion).await.map_err(task_failed)?
    }

    async fn adopt(&self, principal: &Principal, id: &SessionId) -> Result<bool, StoreError> {
        let name = SessionName::new(principal, id);
        self.run(move |database| database.adopt(&name)).await
    }
}
