//! What passes between the library and a store.

use std::fmt;

use acp_types::{Json, SessionId, SessionInfo};

use crate::error::{Error, ErrorKind};

/// Numbers the owners of sessions. A store gives none out twice, not even for different sessions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Epoch(pub u64);

/// The small part of a session, which every batch replaces.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// What a list shows. `updated_at` is set, and sorts as text.
    pub info: SessionInfo,
    /// Whether a turn is running.
    pub in_turn: bool,
    /// The library's notes, such as the mode. The store only keeps them.
    pub notes: Json,
}

impl Record {
    /// A record of these parts.
    pub fn new(info: SessionInfo, in_turn: bool, notes: Json) -> Self {
        Self { info, in_turn, notes }
    }
}

/// One write to a session.
///
/// Everything in it names its place. So after a failure, of which nobody knows whether the write
/// took effect, the next batch can say it all again and nothing is stored twice.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Batch {
    /// Higher than that of every earlier batch of the session, failed ones included. A batch whose
    /// revision is not higher than the stored one has been overtaken: it succeeds and changes nothing.
    pub revision: u64,
    /// Names the session, and replaces its record.
    pub record: Record,
    /// Entries by number, in rising order, each one line of JSON. One replaces the entry of its
    /// number, or adds it. No number is ever skipped.
    pub entries: Vec<(u64, String)>,
    /// How many entries the session has after this batch. Any beyond are removed.
    pub length: u64,
    /// How many of the stored items stay. The rest are removed before `items` are added.
    pub items_kept: u64,
    /// Follow the items that stay.
    pub items: Vec<Json>,
    /// Replaces the agent's saved state, if given.
    pub state: Option<Json>,
    /// Whether tools may be running even if the record is not `in_turn`. It need not be kept, unless the
    /// store makes a new owner wait for the old.
    pub has_background_work: bool,
}

impl Batch {
    /// A batch with nothing but `record`. As it is, it removes all entries and items.
    pub fn new(revision: u64, record: Record) -> Self {
        let (entries, items) = (Vec::new(), Vec::new());
        Self {
            revision,
            record,
            entries,
            length: 0,
            items_kept: 0,
            items,
            state: None,
            has_background_work: false,
        }
    }
}

/// A session at one moment, without its entries.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Snapshot {
    /// That of the last batch, or 0.
    pub revision: u64,
    /// That of its latest owner. A fork reads the entries under it, and so disturbs nobody.
    pub epoch: Epoch,
    /// As in a [`Claim`].
    pub sealed: bool,
    /// Whether the record's title is one that was [set](super::SessionStore::set_title).
    pub has_fixed_title: bool,
    /// The last record.
    pub record: Record,
    /// How many entries it has.
    pub length: u64,
    /// All its items, in order.
    pub items: Vec<Json>,
    /// The last state.
    pub state: Option<Json>,
}

impl Snapshot {
    /// A session that has nothing but `record`.
    pub fn new(record: Record) -> Self {
        Self {
            revision: 0,
            epoch: Epoch(0),
            sealed: false,
            has_fixed_title: false,
            record,
            length: 0,
            items: Vec::new(),
            state: None,
        }
    }
}

/// What a session's new owner is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Claim {
    /// What the owner writes under.
    pub epoch: Epoch,
    /// That of the last batch, or 0. It shows whether a [`Snapshot`] from before is still current.
    pub revision: u64,
    /// Whether tools need approval even when the agent runs unattended.
    pub sealed: bool,
}

impl Claim {
    /// A claim of these parts.
    pub fn new(epoch: Epoch, revision: u64, sealed: bool) -> Self {
        Self { epoch, revision, sealed }
    }
}

/// Selects one page of sessions.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ListQuery {
    /// Only sessions whose `updated_at` and id sort below these.
    pub before: Option<(String, SessionId)>,
    /// The most to return.
    pub limit: usize,
}

impl ListQuery {
    /// The newest `limit` sessions.
    pub fn new(limit: usize) -> Self {
        Self { before: None, limit }
    }
}

/// Why a store did not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreError {
    /// Someone else has claimed or deleted the session.
    Superseded,
    /// A turn is running in the session.
    Busy,
    /// A failure that may pass, such as a lock or a lost connection, in words for a person. A write
    /// is tried again.
    Unavailable(String),
    /// A failure that another try would not mend, in words for a person.
    Failed(String),
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Superseded => f.write_str("the session was opened or deleted elsewhere"),
            Self::Busy => f.write_str("a turn is running in the session"),
            Self::Unavailable(cause) => write!(f, "the session store is unavailable: {cause}"),
            Self::Failed(cause) => write!(f, "the session store failed: {cause}"),
        }
    }
}

impl std::error::Error for StoreError {}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        let kind = if error == StoreError::Busy { ErrorKind::Busy } else { ErrorKind::Other };
        Self::from_source(error).with_kind(kind)
    }
}
