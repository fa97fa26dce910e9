use std::sync::Arc;

use acp_types::{SessionId, SessionInfo};
use async_trait::async_trait;

use super::data::{Batch, Claim, Epoch, ListQuery, Record, Snapshot, StoreError};
use crate::peer::Principal;

/// How a store reaches a session's owner. See [`SessionStore::watch`].
pub type Watcher = Arc<dyn Fn(StoreError) + Send + Sync>;

/// Keeps sessions: their conversation, and what the agent has saved of them.
///
/// Several processes may share one store. So each owner of a session holds an [`Epoch`], and only
/// the latest may write. A session belongs to its creator: to any other principal it does not
/// exist, and that one may use the same id for its own.
///
/// The library drops a call that outlasts [`Limits::store`](crate::Limits::store).
///
/// ```
/// use std::sync::Arc;
///
/// use acp_core::agent::{AgentServer, Principal, Turn};
/// use acp_core::store::{ListQuery, MemoryStore, SessionStore};
/// use acp_core::types::StopReason;
///
/// # async fn example() -> acp_core::Result<()> {
/// let store = Arc::new(MemoryStore::new());
/// let server = AgentServer::new("agent", "1.0", async |_: Turn| Ok(StopReason::EndTurn))
///     .store(store.clone());
///
/// // The store stays in reach, for instance for an administrator's page.
/// for session in store.list(&Principal::owner(), &ListQuery::new(10)).await? {
///     println!("{}: {:?}", session.session_id, session.title);
/// }
/// # Ok(()) }
/// ```
#[async_trait]
pub trait SessionStore: Send + Sync + 'static {
    /// Adds an empty session that the caller owns.
    ///
    /// # Errors
    ///
    /// Also if the principal has a session of this id.
    async fn create(
        &self,
        principal: &Principal,
        record: &Record,
        sealed: bool,
    ) -> Result<Epoch, StoreError>;

    /// Looks a session up and changes nothing.
    async fn find(
        &self,
        principal: &Principal,
        id: &SessionId,
    ) -> Result<Option<SessionInfo>, StoreError>;

    /// Reads a session and changes nothing, so that an owner elsewhere is not disturbed unless the
    /// agent can open it here.
    async fn read(
        &self,
        principal: &Principal,
        id: &SessionId,
    ) -> Result<Option<Snapshot>, StoreError>;

    /// Makes the caller the owner, under an epoch later than any before. `seal` seals the session;
    /// without it the seal stays as it is.
    async fn claim(
        &self,
        principal: &Principal,
        id: &SessionId,
        seal: bool,
    ) -> Result<Option<Claim>, StoreError>;

    /// Asks to have `watcher` told when the owner that holds `epoch` must stop its work: with
    /// [`StoreError::Superseded`] once it has lost the session, and with any other error when the store
    /// can no longer vouch that it has not.
    ///
    /// A store that cannot tell just drops it. The owner then learns at its next write, which is
    /// always before it runs a tool. Call `watcher` with no lock of the store's held.
    fn watch(&self, _id: &SessionId, _epoch: Epoch, _watcher: Watcher) {}

    /// The owner that held `epoch` has stopped all its work, and writes no more. A [`claim`](Self::claim)
    /// may wait for this. It must be quick, and must call no watcher.
    fn release(&self, _id: &SessionId, _epoch: Epoch) {}

    /// Stores all of `batch` or none of it.
    ///
    /// # Errors
    ///
    /// [`StoreError::Superseded`] unless the session exists and `epoch` is its latest.
    async fn append(&self, epoch: Epoch, batch: &Batch) -> Result<(), StoreError>;

    /// Some of the entries, from the one numbered `from`, counted from 0. An empty page is the end.
    /// A page should be small enough to hold in memory.
    ///
    /// # Errors
    ///
    /// As for [`append`](Self::append), so that a part is never taken for the whole.
    async fn replay(
        &self,
        id: &SessionId,
        epoch: Epoch,
        from: u64,
    ) -> Result<Vec<String>, StoreError>;

    /// The principal's sessions, in descending order of `updated_at` and then id.
    async fn list(
        &self,
        principal: &Principal,
        query: &ListQuery,
    ) -> Result<Vec<SessionInfo>, StoreError>;

    /// Gives a session the title that its user has chosen, whoever owns it. From then on `find`, `read`
    /// and `list` give that title, whatever a batch's record says. Returns false if there is no such
    /// session.
    async fn set_title(
        &self,
        principal: &Principal,
        id: &SessionId,
        title: &str,
    ) -> Result<bool, StoreError>;

    /// Removes a session with all that it holds. Succeeds if there is none.
    async fn delete(&self, principal: &Principal, id: &SessionId) -> Result<(), StoreError>;

    /// Lifts a session's seal, so that an unattended agent no longer asks for approval in it.
    /// Returns false if there is no such session.
    ///
    /// # Errors
    ///
    /// [`StoreError::Busy`] while its record says `in_turn`, unless the store knows that the owner
    /// has died.
    async fn adopt(&self, principal: &Principal, id: &SessionId) -> Result<bool, StoreError>;
}

/// Lets one store serve several agents, or stay in reach after it was given to one.
#[async_trait]
impl<S: SessionStore + ?Sized> SessionStore for Arc<S> {
    async fn create(
        &self,
        principal: &Principal,
        record: &Record,
        sealed: bool,
    ) -> Result<Epoch, StoreError> {
        S::create(self, principal, record, sealed).await
    }

    async fn find(
        &self,
        principal: &Principal,
        id: &SessionId,
    ) -> Result<Option<SessionInfo>, StoreError> {
        S::find(self, principal, id).await
    }

    async fn read(
        &self,
        principal: &Principal,
        id: &SessionId,
    ) -> Result<Option<Snapshot>, StoreError> {
        S::read(self, principal, id).await
    }

    async fn claim(
        &self,
        principal: &Principal,
        id: &SessionId,
        seal: bool,
    ) -> Result<Option<Claim>, StoreError> {
        S::claim(self, principal, id, seal).await
    }

    fn watch(&self, id: &SessionId, epoch: Epoch, watcher: Watcher) {
        S::watch(self, id, epoch, watcher);
    }

    fn release(&self, id: &SessionId, epoch: Epoch) {
        S::release(self, id, epoch);
    }

    async fn append(&self, epoch: Epoch, batch: &Batch) -> Result<(), StoreError> {
        S::append(self, epoch, batch).await
    }

    async fn replay(
        &self,
        id: &SessionId,
        epoch: Epoch,
        from: u64,
    ) -> Result<Vec<String>, StoreError> {
        S::replay(self, id, epoch, from).await
    }

    async fn list(
        &self,
        principal: &Principal,
        query: &ListQuery,
    ) -> Result<Vec<SessionInfo>, StoreError> {
        S::list(self, principal, query).await
    }

    async fn set_title(
        &self,
        principal: &Principal,
        id: &SessionId,
        title: &str,
    ) -> Result<bool, StoreError> {
        S::set_title(self, principal, id, title).await
    }

    async fn delete(&self, principal: &Principal, id: &SessionId) -> Result<(), StoreError> {
        S::delete(self, principal, id).await
    }

    async fn adopt(&self, principal: &Principal, id: &SessionId) -> Result<bool, StoreError> {
        S::adopt(self, principal, id).await
    }
}
