//! Opening the file: privacy, the format version, and the first-time set-up.

use std::fs::{DirBuilder, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use crate::database::Database;
use crate::presence::Presence;

/// "ACPS".
const APPLICATION_ID: i32 = 0x4143_5053;
const FORMAT_VERSION: i32 = 1;

/// Why a store could not be opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// A later release wrote the file. It was left untouched.
    #[error(
        "the store has format version {0}, and this program reads up to {FORMAT_VERSION}; upgrade it"
    )]
    NewerFormat(i32),
    /// The file is some other program's database. It was left untouched.
    #[error("the file is a database, but not a session store")]
    Foreign,
    /// The file could not be created or read.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<rusqlite::Error> for OpenError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Io(io::Error::other(error.to_string()))
    }
}

pub(crate) fn open(path: &Path) -> Result<Database, OpenError> {
    create_privately(path)?;
    let path = path.canonicalize()?;
    let connection = Connection::open_with_flags(
        &path,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    connection.busy_timeout(Duration::from_secs(4))?;
    // Even closing writes, so that is off until the file is known to be ours.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    is_blank(&connection)?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;

    #[cfg(unix)]
    std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    // SQLite does not wait for another process that is switching the journal mode.
    let (presence, _alone) = Presence::announce(&path)?;
    connection.pragma_update(None, "journal_mode", "WAL")?;
    connection.execute_batch("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;")?;
    if is_blank(&connection)? {
        connection.execute_batch(&format!(
            "BEGIN IMMEDIATE; {} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT;",
            include_str!("schema.sql"),
        ))?;
    }
    Ok(Database { connection, presence })
}

/// Never opens a file that exists: closing it again would drop this process's SQLite locks.
fn create_privately(path: &Path) -> io::Result<()> {
    create_private_folder(path.parent().unwrap_or(path))?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Fails for anything but a blank file or a store that this release can read.
fn is_blank(connection: &Connection) -> Result<bool, OpenError> {
    const QUERY: &str = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                         FROM pragma_application_id, pragma_user_version";
    match connection.query_row(QUERY, [], |row| <(i32, i32, i64)>::try_from(row))? {
        (0, 0, 0) => Ok(true),
        (APPLICATION_ID, FORMAT_VERSION, _) => Ok(false),
        (APPLICATION_ID, version, _) if version > FORMAT_VERSION => {
            Err(OpenError::NewerFormat(version))
        }
        _ => Err(OpenError::Foreign),
    }
}
