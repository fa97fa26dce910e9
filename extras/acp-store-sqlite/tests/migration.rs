//! What format 1 holds is there after its migration.

mod common;

use acp_core::agent::Principal;
use acp_core::store::{Epoch, SessionStore, StoreError};
use acp_store_sqlite::SqliteStore;
use common::{Folder, Writer};
use rusqlite::Connection;
use rusqlite::types::Value;

const RUN: usize = 500;

/// The committed file, and in it a second session, `long`, whose entries count up in four runs.
fn format_1() -> Folder {
    let folder = Folder::with_store(include_bytes!("version-1.db"));
    const SQL: &str = r#"
        INSERT INTO sessions SELECT 7, 'long', principal, '/', '', '{"sessionId":"long","cwd":"/"}',
                                    '{}', FALSE, FALSE, 40, 'dead', 2000 FROM sessions;
        UPDATE last_epoch SET epoch = 41;
        WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers LIMIT 2000)
        INSERT INTO batches SELECT 7, max(n) + 1, group_concat(n, char(10) ORDER BY n)
                            FROM numbers GROUP BY n / 500;"#;
    folder.connect().execute_batch(SQL).unwrap();
    folder
}

fn numbers() -> Vec<String> {
    (0..4 * RUN).map(|number| number.to_string()).collect()
}

fn rows(connection: &Connection, sql: &str) -> Vec<Vec<Value>> {
    let mut statement = connection.prepare(sql).unwrap();
    let width = statement.column_count();
    let rows = statement.query_map([], |row| (0..width).map(|column| row.get(column)).collect());
    rows.unwrap().map(Result::unwrap).collect()
}

/// All that format 1 knows of, given the names of two tables.
fn contents(folder: &Folder, sessions: &str, entries: &str) -> [Vec<Vec<Value>>; 4] {
    const COLUMNS: &str =
        "key, id, principal, updated_at, info, notes, in_turn, sealed, epoch, owner, length";
    let sources = [(COLUMNS, sessions), ("*", entries), ("*", "states"), ("*", "last_epoch")];
    let connection = folder.connect();
    sources.map(|(columns, table)| {
        rows(&connection, &format!("SELECT {columns} FROM {table} ORDER BY rowid"))
    })
}

#[test]
fn every_value_is_kept_when_many_open_the_file_at_once() {
    let folder = format_1();
    let before = contents(&folder, "sessions", "batches");
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| folder.open()))));
    assert_eq!(contents(&folder, "records", "entries"), before);
    folder.assert_sound();
}

#[test]
fn a_migrated_file_is_laid_out_as_a_new_one() {
    let layout = |folder: Folder| {
        drop(folder.open());
        let connection = folder.connect();
        [
            "pragma_table_xinfo(t.name) AS part",
            "pragma_foreign_key_list(t.name) AS part",
            "pragma_index_list(t.name) AS i, pragma_index_xinfo(i.name) AS part",
            "(SELECT * FROM pragma_auto_vacuum, pragma_user_version) AS part",
        ]
        .map(|parts| {
            let tables = "sqlite_schema AS t";
            let sql = format!("SELECT t.name, part.* FROM {tables}, {parts} WHERE t.type = 'table' ORDER BY 1, 2, 3");
            rows(&connection, &sql)
        })
    };
    assert_eq!(layout(format_1()), layout(Folder::new()));
}

#[test]
fn a_migration_that_fails_at_its_last_step_changes_nothing() {
    let folder = format_1();
    let before = contents(&folder, "sessions", "batches");
    folder.connect().execute_batch("CREATE TABLE items (obstacle)").unwrap();
    let error = SqliteStore::open(folder.path("s.db")).unwrap_err();
    assert!(std::error::Error::source(&error).unwrap().is::<rusqlite::Error>());
    assert_eq!(contents(&folder, "sessions", "batches"), before);

    folder.connect().execute_batch("DROP TABLE items").unwrap();
    drop(folder.open());
    assert_eq!(contents(&folder, "records", "entries"), before);
}

#[tokio::test]
async fn epochs_go_on_from_the_last() {
    let (folder, id) = (format_1(), "long".into());
    let store = folder.open();
    let claim = store.claim(&Principal::owner(), &id, false).await.unwrap().unwrap();
    assert_eq!((claim.epoch, claim.revision, claim.sealed), (Epoch(42), 0, false));
    assert_eq!(store.replay(&id, Epoch(40), 0).await, Err(StoreError::Superseded));
}

/// Each operation of format 1 has a statement on `sessions`, and fails as a whole with it.
#[test]
fn a_format_1_process_that_has_the_file_open_can_no_longer_write() {
    let folder = format_1();
    let old = folder.connect();
    let mut append = old.prepare("UPDATE sessions SET length = length WHERE epoch = 40").unwrap();
    assert_eq!(append.execute([]), Ok(1));
    drop(folder.open());
    assert!(append.execute([]).is_err());
}

#[tokio::test]
async fn entries_inside_a_run_can_be_replayed_replaced_and_removed() {
    let folder = format_1();
    let (mut writer, mut expected) = (Writer::load(&folder.open(), "long").await, numbers());
    for from in [0, 1, RUN - 1, RUN, 4 * RUN - 1, 4 * RUN] {
        assert_eq!(writer.entries_from(from).await, expected[from..]);
    }
    for number in [0, 7, 8, RUN - 1, 2 * RUN, 4 * RUN - 1] {
        expected[number] = format!("\"é{number}\"");
        let entries = vec![(number as u64, expected[number].clone())];
        writer.write(|batch| batch.entries = entries).await.unwrap();
        assert_eq!(writer.entries().await, expected);
    }
    let stored = rows(
        &folder.connect(),
        "SELECT group_concat(lines, char(10) ORDER BY end) FROM entries WHERE session = 7",
    );
    assert_eq!(stored, [[Value::Text(expected.join("\n"))]], "a replaced entry is still stored");
    for length in [3 * RUN + 9, RUN + 1, 3] {
        writer.write(|batch| batch.length = length as u64).await.unwrap();
        writer.push("true").await.unwrap();
        expected.splice(length.., ["true".to_owned()]);
        assert_eq!(writer.entries().await, expected);
    }
}

#[tokio::test]
async fn a_migrated_session_is_erased_like_any_other() {
    let folder = format_1();
    assert!(folder.has_text("1998\n1999"));
    let (writer, before) = (Writer::load(&folder.open(), "long").await, folder.size("s.db"));
    writer.delete().await.unwrap();
    assert!(folder.size("s.db") < before && !folder.has_text("1998\n1999"));
}
