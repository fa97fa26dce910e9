//! A deleted session leaves nothing behind, and holds nobody up.

mod common;

use acp_core::agent::Principal;
use acp_core::store::{SessionStore, StoreError};
use acp_core::types::Json;
use common::{Folder, MIB, Writer, entry};

const SECRET: &str = "secret";

/// Two sessions that share pages. The first has about 14 MiB, some of which was replaced on the way.
async fn interleaved(folder: &Folder) -> (Writer, Writer) {
    let store = folder.open();
    let (mut doomed, mut kept) =
        (Writer::create(&store, SECRET).await, Writer::create(&store, "kept").await);
    for turn in 0..300 {
        let bytes = turn * 37 % 3000 + if turn % 100 == 0 { 4 * MIB } else { 0 };
        doomed.push(entry(SECRET, bytes)).await.unwrap();
        kept.push(entry("kept", turn)).await.unwrap();
        let written = doomed.write(|batch| {
            batch.entries = vec![(batch.length * 2 / 3, entry(SECRET, bytes + 100))];
            (batch.items, batch.state) =
                (vec![SECRET.into()], Some(Json::from(&*SECRET.repeat(turn * 9))));
        });
        written.await.unwrap();
    }
    (doomed, kept)
}

async fn assert_erased(folder: &Folder, kept: &Writer) {
    folder.assert_sound();
    assert!(kept.entries().await == (0..300).map(|turn| entry("kept", turn)).collect::<Vec<_>>());
    let files = ["s.db", "s.db-wal", ".s.db.reserve"].map(|name| folder.size(name));
    assert!(files.iter().sum::<usize>() < MIB, "{files:?}");
    assert!(folder.has_text("kept") && !folder.has_text(SECRET));
}

fn rows_left(folder: &Folder) -> i64 {
    const SQL: &str =
        "SELECT count(*) FROM records LEFT JOIN entries ON session = key WHERE id IS NULL";
    folder.connect().query_row(SQL, [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn its_text_is_erased_and_its_space_given_back() {
    let folder = Folder::new();
    let (doomed, kept) = interleaved(&folder).await;
    doomed.delete().await.unwrap();
    assert_erased(&folder, &kept).await;
}

#[tokio::test]
async fn others_write_between_its_steps_and_it_goes_on_when_the_call_is_dropped() {
    let folder = Folder::new();
    let (doomed, kept) = interleaved(&folder).await;
    let mut elsewhere = Writer::create(&folder.open(), "elsewhere").await;
    let mut here = Writer::create(&kept.store, "here").await;
    // The store's lock is fair, so each call of ours lets the deletion take at most one step.
    tokio::select! {
        _ = doomed.delete() => panic!("it was done in one step"),
        () = async {
            while kept.store.find(&Principal::owner(), &doomed.id).await.unwrap().is_some() {}
        } => {}
    }
    here.push("1").await.unwrap();
    // The next step cannot start while this thread is busy.
    folder.connect().execute_batch("BEGIN IMMEDIATE; COMMIT;").unwrap();
    assert!(rows_left(&folder) > 1, "the writes had to wait for the whole deletion");
    while rows_left(&folder) > 0 {
        elsewhere.push("1").await.unwrap();
    }
    here.delete().await.unwrap();
    assert_erased(&folder, &kept).await;
}

#[tokio::test]
async fn one_that_a_reader_held_up_says_so_and_is_finished_by_the_next_try() {
    let folder = Folder::new();
    let (doomed, kept) = interleaved(&folder).await;
    let reader = folder.connect();
    reader.execute_batch("BEGIN; SELECT * FROM records;").unwrap();
    assert!(matches!(doomed.delete().await, Err(StoreError::Unavailable(_))));
    drop(reader);
    doomed.delete().await.unwrap();
    assert_erased(&folder, &kept).await;
}

#[tokio::test]
async fn one_that_failed_halfway_is_finished_by_the_next_process() {
    let folder = Folder::new();
    let (doomed, kept) = interleaved(&folder).await;
    const TRAP: &str = "CREATE TRIGGER trap BEFORE DELETE ON entries WHEN old.end = 10
                        BEGIN SELECT raise(ABORT, 'interrupted'); END";
    folder.connect().execute_batch(TRAP).unwrap();
    doomed.delete().await.unwrap_err();
    assert_eq!(kept.store.find(&Principal::owner(), &doomed.id).await, Ok(None));
    drop((doomed, kept));
    assert!((10..300).contains(&rows_left(&folder)));
    folder.connect().execute_batch("DROP TRIGGER trap").unwrap();
    assert_erased(&folder, &Writer::load(&folder.open(), "kept").await).await;
}
