//! No write succeeds that the next process would not find.

#![cfg(unix)]

mod common;

use std::fs;

use acp_core::store::StoreError;
use common::{Folder, Writer};

async fn store_with_one_entry() -> (Folder, Writer) {
    let folder = Folder::new();
    let mut writer = Writer::create(&folder.open(), "s").await;
    writer.push("1").await.unwrap();
    (folder, writer)
}

async fn assert_refused(writer: &mut Writer) {
    for outcome in [writer.push("2").await, writer.push("2").await, writer.delete().await] {
        let is_explained = |cause: &str| cause.contains("removed or replaced");
        assert!(matches!(&outcome, Err(StoreError::Failed(it)) if is_explained(it)), "{outcome:?}");
    }
}

#[tokio::test]
async fn a_write_fails_once_any_file_is_removed_replaced_or_emptied() {
    for name in ["s.db", "s.db-wal", "s.db-shm"] {
        let (folder, mut writer) = store_with_one_entry().await;
        fs::remove_file(folder.path(name)).unwrap();
        assert_refused(&mut writer).await;

        let (folder, mut writer) = store_with_one_entry().await;
        fs::copy(folder.path(name), folder.path("copy")).unwrap();
        fs::rename(folder.path("copy"), folder.path(name)).unwrap();
        assert_refused(&mut writer).await;
    }
    for name in ["s.db", "s.db-wal"] {
        let (folder, mut writer) = store_with_one_entry().await;
        fs::write(folder.path(name), "").unwrap();
        assert_refused(&mut writer).await;
    }
    let (folder, mut writer) = store_with_one_entry().await;
    drop(folder);
    assert_refused(&mut writer).await;
}

#[tokio::test]
async fn what_was_in_a_removed_log_is_saved() {
    let (folder, mut writer) = store_with_one_entry().await;
    fs::remove_file(folder.path("s.db-wal")).unwrap();
    assert_refused(&mut writer).await;
    let after_a_crash = Folder::with_store(&fs::read(folder.path("s.db")).unwrap());
    assert_eq!(Writer::load(&after_a_crash.open(), "s").await.entries().await, ["1"]);
}

#[tokio::test]
async fn a_main_file_that_was_renamed_is_completed() {
    let ((folder, mut writer), elsewhere) = (store_with_one_entry().await, Folder::new());
    fs::rename(folder.path("s.db"), elsewhere.path("s.db")).unwrap();
    assert_refused(&mut writer).await;
    drop(writer);
    assert_eq!(Writer::load(&elsewhere.open(), "s").await.entries().await, ["1"]);
}

#[tokio::test]
async fn the_user_of_a_removed_store_does_not_harm_the_one_in_its_place() {
    let (folder, mut old) = store_with_one_entry().await;
    fs::remove_file(folder.path("s.db")).unwrap();
    let mut new = Writer::create(&folder.open(), "s").await;
    new.push("3").await.unwrap();
    assert_refused(&mut old).await;
    drop(old);
    new.push("4").await.unwrap();
    drop(new);
    assert_eq!(Writer::load(&folder.open(), "s").await.entries().await, ["3", "4"]);
}

#[tokio::test]
async fn another_programs_checkpoint_is_not_taken_for_a_replacement() {
    let (folder, mut writer) = store_with_one_entry().await;
    for mode in ["PASSIVE", "RESTART", "TRUNCATE", "TRUNCATE"] {
        folder.connect().execute_batch(&format!("PRAGMA wal_checkpoint({mode})")).unwrap();
        writer.push("1").await.unwrap();
    }
    assert_eq!(writer.entries().await, ["1"; 5]);
}
