//! What can go wrong, and whether another try or more room may help.

use std::error::Error;
use std::io;

use acp_core::store::StoreError;
use rusqlite::{ErrorCode, ffi};

/// Why a store could not be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// A later release wrote the file, in this format version. It was left untouched.
    #[error("the store has format version {0}, which is newer than this program; upgrade it")]
    NewerFormat(i32),
    /// The file is some other program's database. It was left untouched.
    #[error("the file is a database, but not a session store")]
    Foreign,
    /// The file or its folder could not be created or read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// SQLite could not read, set up or migrate the file. What was stored is unharmed.
    #[error("SQLite could not open the store: {0}")]
    Database(#[source] Box<dyn Error + Send + Sync>),
}

pub(crate) type Result<T> = std::result::Result<T, Failure>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("a stored value is damaged")]
    Json(#[from] serde_json::Error),
    #[error("entry {0} of the session is missing")]
    MissingEntry(i64),
    #[error("its file was removed or replaced while it was open; restart this program")]
    Displaced,
    #[error("another program is reading it, which keeps deleted text from being erased")]
    StillRead,
}

impl Failure {
    /// SQLite reports an exceeded quota, and no room for its shared memory, as I/O errors.
    pub(crate) fn may_be_lack_of_room(&self) -> bool {
        match self {
            Self::Sqlite(rusqlite::Error::SqliteFailure(error, _)) => matches!(
                error.extended_code.get(),
                ffi::SQLITE_FULL | ffi::SQLITE_IOERR_WRITE | ffi::SQLITE_IOERR_SHMSIZE
            ),
            Self::Io(error) => {
                matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
            }
            _ => false,
        }
    }

    fn may_pass(&self) -> bool {
        use ErrorCode::{DatabaseBusy, DatabaseLocked, FileLockingProtocolFailed};
        match self {
            Self::Sqlite(error) => matches!(
                error.sqlite_error_code(),
                Some(DatabaseBusy | DatabaseLocked | FileLockingProtocolFailed)
            ),
            other => matches!(other, Self::StillRead),
        }
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Store(error) => error,
            Failure::Io(error) if error.kind() == io::ErrorKind::StorageFull => {
                Self::Failed("the disk is full".into())
            }
            other if other.may_pass() => Self::Unavailable(other.to_string()),
            other => Self::Failed(other.to_string()),
        }
    }
}

impl From<Failure> for OpenError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Open(error) => error,
            Failure::Io(error) => Self::Io(error),
            Failure::Sqlite(error) => Self::Database(error.into()),
            other => Self::Database(other.into()),
        }
    }
}
