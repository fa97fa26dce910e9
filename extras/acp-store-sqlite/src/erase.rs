//! Erasing what a deleted session held, and giving its space back.
//!
//! It goes in short transactions, so that others can write in between and the log stays small. The
//! session's row goes last, so whoever finds it can finish the work of a process that died.

use std::ops::ControlFlow;

use rusqlite::Connection;

use crate::database::{Database, Durability, LOCK_POLL, Room};
use crate::error::Result;
use crate::format::is_shrinkable;
use crate::sql::Sql;

const PAGE_BYTES: i64 = 4096;

/// Each table, with its text and its order. The newest rows go first, because they tend to be at the
/// end of the file, which can be cut off without moving anything.
const CONTENTS: [(&str, &str, &str); 3] =
    [("states", "state", "session"), ("items", "item", "number"), ("entries", "lines", "end")];

/// The deleted sessions that no other living process is erasing.
pub(crate) fn unfinished(database: &mut Database) -> Result<Vec<i64>> {
    const SQL: &str = "SELECT key, owner FROM records WHERE principal IS NULL";
    let deleted: Vec<(i64, String)> = database.read(|moment| moment.rows(SQL, []))?;
    let presence = &database.presence;
    let is_ours = |owner: &str| owner == presence.name || !presence.is_alive(owner);
    Ok(deleted.into_iter().filter(|(_, owner)| is_ours(owner)).map(|(key, _)| key).collect())
}

/// Erases some of the session, and breaks once nothing is left.
pub(crate) fn step(database: &mut Database, session: i64) -> Result<ControlFlow<()>> {
    let has_more = database.write(Durability::Process, |database, room| {
        erase_some(&database.connection, session, room)
    })?;
    // Until now the main file has the old pages, and the log may have older ones still.
    database.empty_log()?;
    if has_more {
        return Ok(ControlFlow::Continue(()));
    }
    database.write(Durability::Process, |Database { connection, .. }, _| {
        connection.run("DELETE FROM records WHERE key = ? AND principal IS NULL", [session])
    })?;
    database.refill_reserve();
    Ok(ControlFlow::Break(()))
}

/// Pauses for long enough that a process which waits for the write lock finds it free.
pub(crate) fn let_others_write() {
    std::thread::sleep(LOCK_POLL * 3);
}

/// Returns whether there may be more.
fn erase_some(connection: &Connection, session: i64, room: Room) -> Result<bool> {
    // Another process may have finished, and a new session may have the key by now.
    const IS_DELETED: &str = "SELECT 1 FROM records WHERE key = ? AND principal IS NULL";
    if connection.optional_row::<(i64,)>(IS_DELETED, [session])?.is_none() {
        return Ok(false);
    }
    let pages = match room {
        Room::Plenty => 1024,
        Room::Scarce => 12,
    };
    let has_rows = delete_rows(connection, session, pages, room)?;
    connection.run(&format!("PRAGMA incremental_vacuum({pages})"), [])?;
    let (free_pages,): (i64,) = connection.row("PRAGMA freelist_count", [])?;
    Ok(has_rows || free_pages > 0 && is_shrinkable(connection)?)
}

/// Deletes at least one row, and about `pages` pages of them. Returns whether there may be more.
fn delete_rows(connection: &Connection, session: i64, pages: i64, room: Room) -> Result<bool> {
    let mut pages_left = pages;
    for (table, text, order) in CONTENTS {
        let newest = format!(
            "SELECT rowid, octet_length({text}) FROM {table} WHERE session = ? ORDER BY {order} DESC LIMIT ?"
        );
        let delete = format!("DELETE FROM {table} WHERE rowid = ?");
        for (row, bytes) in connection.rows::<(i64, i64)>(&newest, [session, pages_left])? {
            // However small a row is, it may be the only one to change its page.
            let row_pages = 1 + bytes / PAGE_BYTES;
            if row_pages > pages && room == Room::Scarce && is_shrinkable(connection)? {
                // The log has no room for that many pages of zeros. They are overwritten or cut off
                // as the file shrinks.
                connection.pragma_update(None, "secure_delete", "FAST")?;
                let outcome = connection.run(&delete, [row]);
                connection.pragma_update(None, "secure_delete", "ON")?;
                outcome?;
            } else {
                connection.run(&delete, [row])?;
            }
            pages_left -= row_pages;
            if pages_left <= 0 {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// A limit on pages stands for a full disk. It does not bind the log, whose size is checked instead.
#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use acp_core::agent::Principal;
    use acp_core::store::{Batch, Epoch, Record, StoreError};
    use acp_core::types::{Json, SessionInfo};

    use super::*;
    use crate::open::open;
    use crate::paths;
    use crate::reserve::MARGIN;
    use crate::sessions::SessionName;

    fn name(id: &str) -> SessionName {
        SessionName::new(&Principal::owner(), &id.into())
    }

    fn record(id: &str) -> Record {
        Record::new(SessionInfo::new(id, "/"), true, Json::default())
    }

    fn push(
        database: &mut Database,
        id: &str,
        epoch: Epoch,
        number: u64,
        bytes: usize,
    ) -> Result<()> {
        let mut batch = Batch::new(number + 1, record(id));
        (batch.entries, batch.length) = (vec![(number, id.repeat(bytes / id.len()))], number + 1);
        database.append(epoch, &batch)
    }

    fn size(path: &Path) -> u64 {
        fs::metadata(path).unwrap().len()
    }

    #[test]
    fn the_reserve_has_room_to_empty_the_log_and_then_to_erase() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("s.db");
        let mut database = open(&path).unwrap();
        let [doomed, kept] =
            ["secret", "kept"].map(|id| database.create(&name(id), &record(id), false).unwrap());
        for (number, bytes) in
            (0..).zip([3 << 20, 60, 6000, 60, 100_000].into_iter().chain([60; 200]))
        {
            push(&mut database, "secret", doomed, number, bytes).unwrap();
            push(&mut database, "kept", kept, number, 2000).unwrap();
            if number == 4 {
                let room = size(&path) + size(&paths::reserve(&path));
                database.empty_log().unwrap();
                assert!(size(&path) + MARGIN <= room);
            }
        }
        let session = database.mark_deleted(&name("secret")).unwrap().unwrap();
        database.empty_log().unwrap();
        let scarce =
            |database: &Database, _| erase_some(&database.connection, session, Room::Scarce);
        let mut has_more = true;
        while has_more {
            has_more = database.write(Durability::Process, scarce).unwrap();
            assert!(size(&paths::wal(&path)) < MARGIN / 2);
            database.empty_log().unwrap();
        }
        assert_eq!(database.replay(&"kept".into(), kept, 204).unwrap(), ["kept".repeat(500)]);
        assert!(memchr::memmem::find(&fs::read(&path).unwrap(), b"secret").is_none());
    }

    #[test]
    fn a_full_disk_fails_a_batch_but_no_load_or_deletion() {
        let folder = tempfile::tempdir().unwrap();
        let mut database = open(&folder.path().join("s.db")).unwrap();
        let epoch = database.create(&name("s"), &record("s"), false).unwrap();
        push(&mut database, "s", epoch, 0, 100_000).unwrap();
        database.connection.pragma_update(None, "max_page_count", 1).unwrap();
        let error = StoreError::from(push(&mut database, "s", epoch, 1, 50_000).unwrap_err());
        assert!(matches!(&error, StoreError::Failed(cause) if cause.contains("disk is full")));

        assert_eq!(database.snapshot(&name("s")).unwrap().unwrap().length, 1);
        let epoch = database.claim(&name("s"), false).unwrap().unwrap().epoch;
        assert!(database.replay(&"s".into(), epoch, 0).unwrap() == ["s".repeat(100_000)]);
        let session = database.mark_deleted(&name("s")).unwrap().unwrap();
        while step(&mut database, session).unwrap().is_continue() {}
        let epoch = database.create(&name("s"), &record("s"), false).unwrap();
        push(&mut database, "s", epoch, 0, 50_000).unwrap();
    }
}
