//! Opening the file, and finishing what an earlier process left undone.

use std::fs;
use std::io;
use std::path::Path;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, OpenFlags};

use crate::database::{Database, wait_for_lock};
use crate::error::Result;
use crate::presence::{Presence, Turnstile};
use crate::reserve::Reserve;
use crate::{erase, format, paths};

/// `secure_delete` overwrites what is deleted or replaced. Without `fullfsync`, macOS reports a
/// write as done while it is still in the drive's cache.
const SETTINGS: &str = "PRAGMA fullfsync = ON;
                        PRAGMA secure_delete = ON;
                        PRAGMA journal_mode = WAL;
                        PRAGMA journal_size_limit = 4194304;";

pub(crate) fn open(path: &Path) -> Result<Database> {
    create_if_missing(path)?;
    let path = path.canonicalize()?;
    let mut database = match connect(&path) {
        Err(failure) if failure.may_be_lack_of_room() => {
            Reserve::of(&path).release();
            connect(&path)
        }
        outcome => outcome,
    }?;
    // The sessions can be used even if this fails, and the next process tries again.
    finish_deletions(&mut database).ok();
    database.refill_reserve();
    Ok(database)
}

/// Never opens a file that exists: closing it again would drop this process's SQLite locks.
fn create_if_missing(path: &Path) -> io::Result<()> {
    if path.try_exists()? {
        return Ok(());
    }
    let _turnstile = Turnstile::enter(path)?;
    if !path.try_exists()? {
        // These belong to a store that was removed, and whose process may still be using them.
        fs::remove_file(paths::wal(path)).ok();
        fs::remove_file(paths::shm(path)).ok();
        paths::private_file().create_new(true).open(path)?;
    }
    Ok(())
}

fn connect(path: &Path) -> Result<Database> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_handler(Some(wait_for_lock))?;
    connection.set_prepared_statement_cache_capacity(64);
    // Even closing writes, so that is off until the file is known to be ours.
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    format::next_upgrade(&connection)?;
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    #[cfg(unix)]
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;

    // SQLite does not wait for another process that is switching the journal mode, and gives up on
    // one that is rewriting a large file.
    let turnstile = Turnstile::enter(path)?;
    let is_alone = turnstile.count_living()? == 0;
    connection.execute_batch(SETTINGS)?;
    let was_upgraded = format::upgrade(&mut connection)?;
    let mut database = Database::new(path, connection, Presence::announce(&turnstile)?)?;
    // A rewrite that runs out of room leaves a long log, which can be cut only if it holds no commit.
    if (was_upgraded || is_alone) && database.try_to_empty_log().is_ok() {
        // This needs room for a copy. Without that the store works too, and reuses its free space.
        format::make_shrinkable(&database.connection).ok();
        database.try_to_empty_log().ok();
    }
    Ok(database)
}

fn finish_deletions(database: &mut Database) -> Result<()> {
    for session in erase::unfinished(database)? {
        while erase::step(database, session)?.is_continue() {
            erase::let_others_write();
        }
    }
    Ok(())
}
