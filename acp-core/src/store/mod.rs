//! Where an agent keeps sessions, so that they can be loaded, resumed, listed and deleted.
//!
//! An agent has no store by default. [`MemoryStore`] keeps sessions for the life of the process, and
//! the crate `acp-store-sqlite` keeps them in a file. To check a store of your own, run the contract
//! tests in `acp-testkit`.

mod memory;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use acp_types::{Json, SessionId, SessionInfo};
use async_trait::async_trait;

pub use self::memory::MemoryStore;
use crate::agent::Principal;

/// Keeps sessions' transcripts and saved state.
///
/// Several processes may share one store. So each owner of a session holds an [`Epoch`], and only
/// the latest may write. To any principal but its creator, a session does not exist.
#[async_trait]
pub trait SessionStore: Send + Sync + 'static {
    /// Adds an empty session that the caller owns. An id that is taken is an error.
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

    /// Makes the caller the owner, under an epoch later than any before. `seal` seals the session;
    /// without it the seal stays as it is.
    async fn claim(
        &self,
        principal: &Principal,
        id: &SessionId,
        seal: bool,
    ) -> Result<Option<Claim>, StoreError>;

    /// Stores all of `batch` or none of it.
    ///
    /// Fails with [`StoreError::Superseded`] unless the session exists and `epoch` is its latest.
    async fn append(&self, epoch: Epoch, batch: &Batch) -> Result<(), StoreError>;

    /// Some of the transcript's entries, from the one numbered `from`, counted from 0. An empty page
    /// ends the transcript. A page should be small enough to hold in memory.
    ///
    /// Fails as [`append`](Self::append) does, so that a part is never taken for the whole.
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

    /// Removes a session with all that it holds. Succeeds if there is none.
    async fn delete(&self, principal: &Principal, id: &SessionId) -> Result<(), StoreError>;

    /// Lifts a session's seal, so that an unattended agent no longer asks for approval in it.
    /// Returns false if there is no such session.
    ///
    /// Fails with [`StoreError::Busy`] while its record says `in_turn`, unless the store knows that
    /// the owner has died.
    async fn adopt(&self, principal: &Principal, id: &SessionId) -> Result<bool, StoreError>;
}

/// Numbers the owners of a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(pub u64);

/// The small part of a session, which every batch replaces.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// What a list shows. `updated_at` is set, and sorts as text.
    pub info: SessionInfo,
    /// Whether a turn is running.
    pub in_turn: bool,
    /// The library's notes, such as the mode. The store only keeps them.
    pub notes: Json,
}

/// One write to a session.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    /// Names the session, and replaces its record.
    pub record: Record,
    /// Appended to the transcript. Each is one session update, as one line of JSON.
    pub entries: Vec<String>,
    /// Replaces the agent's saved state, if given.
    pub state: Option<Json>,
}

/// A session as its new owner finds it.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// What the owner writes under.
    pub epoch: Epoch,
    /// The last record that was stored.
    pub record: Record,
    /// The last state that was stored.
    pub state: Option<Json>,
    /// Whether tools need approval even when the agent runs unattended.
    pub sealed: bool,
}

/// Selects one page of sessions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListQuery {
    /// Only sessions with this `cwd`.
    pub cwd: Option<PathBuf>,
    /// Only sessions whose `updated_at` and id sort below these.
    pub before: Option<(String, SessionId)>,
    /// The most to return.
    pub limit: usize,
}

/// Why a store did not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreError {
    /// Someone else has claimed or deleted the session.
    Superseded,
    /// A turn is running in the session.
    Busy,
    /// Anything else, in words for a person.
    Failed(String),
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Superseded => f.write_str("the session was opened or deleted elsewhere"),
            Self::Busy => f.write_str("a turn is running in the session"),
            Self::Failed(cause) => write!(f, "the session store failed: {cause}"),
        }
    }
}

impl std::error::Error for StoreError {}

impl From<StoreError> for crate::Error {
    fn from(error: StoreError) -> Self {
        Self::from_source(error)
    }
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

    async fn claim(
        &self,
        principal: &Principal,
        id: &SessionId,
        seal: bool,
    ) -> Result<Option<Claim>, StoreError> {
        S::claim(self, principal, id, seal).await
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

    async fn delete(&self, principal: &Principal, id: &SessionId) -> Result<(), StoreError> {
        S::delete(self, principal, id).await
    }

    async fn adopt(&self, principal: &Principal, id: &SessionId) -> Result<bool, StoreError> {
        S::adopt(self, principal, id).await
    }
}
