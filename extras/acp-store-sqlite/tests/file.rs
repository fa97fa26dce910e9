//! The store in real files.

mod common;

use std::fs;

use acp_core::TokioRuntime;
use acp_core::agent::{Agent, AgentServer, Principal, Setup, Turn};
use acp_core::store::{Batch, Record, SessionStore, StoreError};
use acp_core::types::*;
use acp_core::{Result, async_trait};
use acp_store_sqlite::{OpenError, SqliteStore};
use acp_testkit::{ScriptedPeer, json, store_contract};
use common::{Folder, Writer, entry};

#[tokio::test]
async fn it_keeps_the_contract_in_a_private_file() {
    let folder = tempfile::tempdir().unwrap();
    let store = SqliteStore::open(folder.path().join("new/sessions.db")).unwrap();
    store_contract(&store).await;
    #[cfg(unix)]
    for entry in fs::read_dir(folder.path().join("new")).unwrap() {
        assert_eq!(
            std::os::unix::fs::MetadataExt::mode(&entry.unwrap().metadata().unwrap()) & 0o077,
            0
        );
    }
}

#[test]
fn a_newer_or_foreign_file_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    let (newer, foreign, text) =
        (folder.path().join("newer"), folder.path().join("foreign"), folder.path().join("text"));
    drop(SqliteStore::open(&newer).unwrap());
    rusqlite::Connection::open(&newer).unwrap().pragma_update(None, "user_version", 99).unwrap();
    rusqlite::Connection::open(&foreign)
        .unwrap()
        .execute_batch("CREATE TABLE notes (text)")
        .unwrap();
    fs::write(&text, "someone's notes").unwrap();

    let contents = || [&newer, &foreign, &text].map(|file| fs::read(file).unwrap());
    let before = contents();
    assert!(matches!(SqliteStore::open(&newer), Err(OpenError::NewerFormat(99))));
    assert!(matches!(SqliteStore::open(&foreign), Err(OpenError::Foreign)));
    assert!(SqliteStore::open(&text).is_err() && contents() == before);
}

#[test]
fn many_can_create_one_file_at_once() {
    let folder = tempfile::tempdir().unwrap();
    std::thread::scope(|scope| {
        (0..8).for_each(|_| {
            drop(scope.spawn(|| SqliteStore::open(folder.path().join("s.db")).unwrap()))
        })
    });
}

#[tokio::test]
async fn a_turn_blocks_adoption_only_while_its_process_lives_and_the_later_claim_wins() {
    let folder = tempfile::tempdir().unwrap();
    let open = || SqliteStore::open(folder.path().join("s.db")).unwrap();
    let ((first, second, third), user, id) =
        ((open(), open(), open()), Principal::owner(), SessionId::from("s"));
    let record = Record::new(SessionInfo::new(&id, "/"), true, Json::default());
    let stale = first.create(&user, &record, true).await.unwrap();
    second.claim(&user, &id, false).await.unwrap();
    assert_eq!(first.append(stale, &Batch::new(1, record)).await, Err(StoreError::Superseded));

    assert_eq!(third.adopt(&user, &id).await, Err(StoreError::Busy));
    drop(second);
    assert_eq!(third.adopt(&user, &id).await, Ok(true));
}

#[tokio::test]
async fn a_lock_that_is_held_too_long_is_a_failure_that_may_pass() {
    let folder = Folder::new();
    let mut writer = Writer::create(&folder.open(), "s").await;
    let other = folder.connect();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert!(matches!(writer.push("1").await, Err(StoreError::Unavailable(_))));
    drop(other);
    writer.push("2").await.unwrap();
    assert_eq!(writer.entries().await, ["2"]);
}

#[tokio::test]
async fn a_batch_that_would_leave_a_gap_is_refused_whole() {
    let folder = Folder::new();
    let mut writer = Writer::create(&folder.open(), "s").await;
    for entries in [vec![(0, "1".into()), (2, "3".into())], vec![(0, "1".into())]] {
        let outcome = writer.write(|batch| (batch.entries, batch.length) = (entries, 3)).await;
        assert!(matches!(outcome, Err(StoreError::Failed(_))));
        assert!(writer.entries().await.is_empty());
    }
}

#[tokio::test]
async fn a_turn_writes_as_much_after_a_thousand_as_at_first() {
    let folder = Folder::new();
    let mut writer = Writer::create(&folder.open(), "s").await;
    let mut logged = Vec::new();
    for _ in 0..10 {
        // While this reads, the log is not reused, and so shows all that is written.
        let reader = folder.connect();
        reader
            .execute_batch("PRAGMA wal_checkpoint(TRUNCATE); BEGIN; SELECT * FROM records;")
            .unwrap();
        for _ in 0..100 {
            writer.push(entry("said", 300)).await.unwrap();
            writer.write(|batch| batch.items.push("remembered".into())).await.unwrap();
        }
        logged.push(folder.size("s.db-wal"));
    }
    assert!(logged[9] < logged[0] * 3 / 2, "{logged:?}");
}

/// Says the state and the items that it was given.
struct Reader;

#[async_trait]
impl Agent for Reader {
    type Session = String;

    async fn open(&self, setup: &Setup) -> Result<String> {
        Ok(setup.saved()?.into_iter().chain(setup.remembered::<String>()?).collect())
    }

    async fn prompt(&self, state: &mut String, turn: &Turn) -> Result<StopReason> {
        turn.say(&*state).await?;
        turn.run_tool(acp_core::agent::Tool::new("Is it sealed?", &()), async |_| Ok(())).await?;
        Ok(StopReason::EndTurn)
    }
}

/// Each file has one sealed session in the mode `code`, whose process died while a tool call was
/// open. They must never be regenerated: they stand for what users have on their disks.
fn reader_of(folder: &Folder) -> AgentServer {
    AgentServer::new("reader", "1", Reader)
        .modes(SessionModeState::new(
            "ask",
            [SessionMode::new("ask", "Ask"), SessionMode::new("code", "Code")],
        ))
        .additional_directories()
        .store(folder.open())
        .unattended()
}

async fn load_and_prompt(file: &[u8]) -> String {
    let folder = Folder::with_store(file);
    let mut client = ScriptedPeer::client_of(reader_of(&folder), &TokioRuntime::current());
    client.call("initialize", json!({ "protocolVersion": 1 })).await;
    let session =
        client.call("session/list", json!({})).await["result"]["sessions"][0]["sessionId"].clone();
    client
        .call("session/load", json!({ "sessionId": session, "cwd": "/project", "mcpServers": [] }))
        .await;
    client.prompt(&session, "go").await;
    client.expect("session/request_permission").await;
    let frames = client.transcript().to_string();
    frames.split_inclusive('\n').skip(2).collect()
}

#[tokio::test]
async fn a_version_1_file_opens_whole() {
    insta::assert_snapshot!(load_and_prompt(include_bytes!("version-1.db")).await);
}

#[tokio::test]
async fn a_version_2_file_opens_whole() {
    insta::assert_snapshot!(load_and_prompt(include_bytes!("version-2.db")).await);
}

#[tokio::test]
async fn the_oldest_file_opens_whole_under_protocol_version_2() {
    let folder = Folder::with_store(include_bytes!("version-1.db"));
    let mut client =
        ScriptedPeer::client_of(reader_of(&folder).protocol_v2(), &TokioRuntime::current());
    client
        .call(
            "initialize",
            json!({ "protocolVersion": 2, "info": { "name": "test", "version": "1" } }),
        )
        .await;
    let session =
        client.call("session/list", json!({})).await["result"]["sessions"][0]["sessionId"].clone();
    client
        .call(
            "session/resume",
            json!({ "sessionId": session, "cwd": "/project", "replayFrom": { "type": "start" } }),
        )
        .await;
    insta::assert_snapshot!(
        client.transcript().to_string().split_inclusive('\n').skip(4).collect::<String>()
    );
}
