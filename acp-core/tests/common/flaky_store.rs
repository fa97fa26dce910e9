//! A store whose writes go wrong when it is told so.

use std::future::pending;
use std::sync::Mutex;

use acp_core::agent::Principal;
use acp_core::async_trait;
use acp_core::store::*;
use acp_core::types::{SessionId, SessionInfo};

#[derive(Clone, Default)]
pub(crate) enum Fault {
    #[default]
    None,
    Refuses(StoreError),
    /// The write takes effect, and its acknowledgement is lost.
    CommitsThenFails(StoreError),
    Hangs,
    /// Writes work, and claims fail without effect.
    RefusesClaims,
}

#[derive(Default)]
pub(crate) struct Flaky {
    pub(crate) inner: MemoryStore,
    pub(crate) fault: Mutex<Fault>,
    /// Rewrites each entry that is replayed, so that a test can tell it from live output.
    pub(crate) mark: Option<fn(&str) -> String>,
    /// Those of the owners that have not released their session. Only a test tells them anything.
    pub(crate) watchers: Mutex<Vec<(Epoch, Watcher)>>,
}

impl Flaky {
    pub(crate) fn set(&self, fault: Fault) {
        *self.fault.lock().unwrap() = fault;
    }
}

#[async_trait]
impl SessionStore for Flaky {
    async fn append(&self, epoch: Epoch, batch: &Batch) -> Result<(), StoreError> {
        let fault = self.fault.lock().unwrap().clone();
        match fault {
            Fault::None | Fault::RefusesClaims => self.inner.append(epoch, batch).await,
            Fault::Refuses(error) => Err(error),
            Fault::CommitsThenFails(error) => self.inner.append(epoch, batch).await.and(Err(error)),
            Fault::Hangs => pending().await,
        }
    }

    async fn create(
        &self,
        who: &Principal,
        record: &Record,
        sealed: bool,
    ) -> Result<Epoch, StoreError> {
        self.inner.create(who, record, sealed).await
    }

    async fn find(
        &self,
        who: &Principal,
        id: &SessionId,
    ) -> Result<Option<SessionInfo>, StoreError> {
        self.inner.find(who, id).await
    }

    async fn read(&self, who: &Principal, id: &SessionId) -> Result<Option<Snapshot>, StoreError> {
        self.inner.read(who, id).await
    }

    async fn claim(
        &self,
        who: &Principal,
        id: &SessionId,
        seal: bool,
    ) -> Result<Option<Claim>, StoreError> {
        if matches!(*self.fault.lock().unwrap(), Fault::RefusesClaims) {
            return Err(StoreError::Unavailable("no claims".into()));
        }
        self.inner.claim(who, id, seal).await
    }

    fn watch(&self, _: &SessionId, epoch: Epoch, watcher: Watcher) {
        self.watchers.lock().unwrap().push((epoch, watcher));
    }

    fn release(&self, _: &SessionId, epoch: Epoch) {
        self.watchers.lock().unwrap().retain(|(watched, _)| *watched != epoch);
    }

    async fn replay(
        &self,
        id: &SessionId,
        epoch: Epoch,
        from: u64,
    ) -> Result<Vec<String>, StoreError> {
        let page = self.inner.replay(id, epoch, from).await?;
        Ok(page.iter().map(|entry| self.mark.unwrap_or(str::to_owned)(entry)).collect())
    }

    async fn list(
        &self,
        who: &Principal,
        query: &ListQuery,
    ) -> Result<Vec<SessionInfo>, StoreError> {
        self.inner.list(who, query).await
    }

    async fn set_title(
        &self,
        who: &Principal,
        id: &SessionId,
        title: &str,
    ) -> Result<bool, StoreError> {
        self.inner.set_title(who, id, title).await
    }

    async fn delete(&self, who: &Principal, id: &SessionId) -> Result<(), StoreError> {
        self.inner.delete(who, id).await
    }

    async fn adopt(&self, who: &Principal, id: &SessionId) -> Result<bool, StoreError> {
        self.inner.adopt(who, id).await
    }
}
