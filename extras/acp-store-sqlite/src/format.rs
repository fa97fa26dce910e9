//! The format's version, and bringing a file up to it.

use rusqlite::{Connection, TransactionBehavior};

use crate::error::{OpenError, Result};
use crate::sql::Sql;

/// "ACPS".
const APPLICATION_ID: i32 = 0x4143_5053;
const FORMAT_VERSION: i32 = 3;

/// The SQL that the file needs next, and its version after that. Fails unless the file is blank or
/// a store that this release can read.
pub(crate) fn next_upgrade(connection: &Connection) -> Result<Option<(&'static str, i32)>> {
    const SQL: &str = "SELECT application_id, user_version, EXISTS (SELECT * FROM sqlite_schema)
                       FROM pragma_application_id, pragma_user_version";
    match connection.row(SQL, [])? {
        (0, 0, false) => Ok(Some((include_str!("schema.sql"), FORMAT_VERSION))),
        (APPLICATION_ID, 1, _) => Ok(Some((include_str!("migrate-1-to-2.sql"), 2))),
        (APPLICATION_ID, 2, _) => Ok(Some((include_str!("migrate-2-to-3.sql"), 3))),
        (APPLICATION_ID, FORMAT_VERSION, _) => Ok(None),
        (APPLICATION_ID, version, _) if version > FORMAT_VERSION => {
            Err(OpenError::NewerFormat(version).into())
        }
        _ => Err(OpenError::Foreign.into()),
    }
}

/// Returns whether there was anything to do. Each upgrade is one transaction, so a file is always
/// wholly of one version. The caller keeps other processes from doing the same.
pub(crate) fn upgrade(connection: &mut Connection) -> Result<bool> {
    let mut has_changed = false;
    // Otherwise dropping a table that was rebuilt would delete every row that refers to it.
    connection.pragma_update(None, "foreign_keys", false)?;
    while let Some((sql, version)) = next_upgrade(connection)? {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.execute_batch(sql)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", version)?;
        transaction.commit()?;
        has_changed = true;
    }
    connection.pragma_update(None, "foreign_keys", true)?;
    Ok(has_changed)
}

/// Lets the file give space back, which one of format 1 cannot. SQLite does that by writing it
/// anew, in one transaction, and meanwhile nobody else can write.
pub(crate) fn make_shrinkable(connection: &Connection) -> Result<()> {
    if !is_shrinkable(connection)? {
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; VACUUM;")?;
    }
    Ok(())
}

pub(crate) fn is_shrinkable(connection: &Connection) -> Result<bool> {
    Ok(connection.row::<(i32,)>("PRAGMA auto_vacuum", [])? != (0,))
}
