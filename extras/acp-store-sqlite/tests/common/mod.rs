//! A store in a folder of its own, and a writer of sessions.

#![allow(dead_code, reason = "each test file uses some of it")]

use std::fs;
use std::path::{Path, PathBuf};

use acp_core::agent::Principal;
use acp_core::store::{Batch, Epoch, Record, SessionStore, StoreError};
use acp_core::types::{Json, SessionId, SessionInfo};
use acp_store_sqlite::SqliteStore;
use rusqlite::Connection;
use tempfile::TempDir;

pub(crate) const MIB: usize = 1 << 20;

pub(crate) struct Folder(pub(crate) TempDir);

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn with_store(bytes: &[u8]) -> Self {
        let folder = Self::new();
        fs::write(folder.path("s.db"), bytes).unwrap();
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn open(&self) -> SqliteStore {
        SqliteStore::open(self.path("s.db")).unwrap()
    }

    /// The file as another program sees it.
    pub(crate) fn connect(&self) -> Connection {
        Connection::open(self.path("s.db")).unwrap()
    }

    pub(crate) fn size(&self, name: &str) -> usize {
        fs::metadata(self.path(name)).map_or(0, |file| file.len() as usize)
    }

    /// Reading the files drops SQLite's locks on them, so open nothing more while a store is open.
    pub(crate) fn has_text(&self, text: &str) -> bool {
        let has = |path: &Path| {
            fs::read(path)
                .is_ok_and(|bytes| memchr::memmem::find(&bytes, text.as_bytes()).is_some())
        };
        fs::read_dir(self.0.path()).unwrap().any(|entry| has(&entry.unwrap().path()))
    }

    pub(crate) fn assert_sound(&self) {
        let connection = self.connect();
        let verdict: String =
            connection.query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
        assert_eq!(verdict, "ok");
        assert!(!connection.prepare("PRAGMA foreign_key_check").unwrap().exists([]).unwrap());
    }
}

/// An entry of about `bytes`, made of `word`.
pub(crate) fn entry(word: &str, bytes: usize) -> String {
    format!("\"{}\"", word.repeat(bytes.div_ceil(word.len())))
}

/// Owns one session of the local user.
pub(crate) struct Writer {
    pub(crate) store: SqliteStore,
    pub(crate) id: SessionId,
    epoch: Epoch,
    last: Batch,
}

impl Writer {
    pub(crate) async fn create(store: &SqliteStore, id: &str) -> Self {
        let record = Record::new(SessionInfo::new(id, "/").with_title(id), true, Json::from(id));
        let epoch = store.create(&Principal::owner(), &record, false).await.unwrap();
        Self { store: store.clone(), id: id.into(), epoch, last: Batch::new(0, record) }
    }

    pub(crate) async fn load(store: &SqliteStore, id: &str) -> Self {
        let (user, id) = (Principal::owner(), SessionId::from(id));
        store.find(&user, &id).await.unwrap().unwrap();
        let snapshot = store.read(&user, &id).await.unwrap().unwrap();
        let epoch = store.claim(&user, &id, false).await.unwrap().unwrap().epoch;
        let mut last = Batch::new(snapshot.revision, snapshot.record);
        (last.length, last.items_kept) = (snapshot.length, snapshot.items.len() as u64);
        Self { store: store.clone(), id, epoch, last }
    }

    /// Writes a batch that keeps everything, but for what `change` does to it.
    pub(crate) async fn write(
        &mut self,
        change: impl FnOnce(&mut Batch),
    ) -> Result<(), StoreError> {
        self.last.revision += 1;
        let mut batch = self.last.clone();
        change(&mut batch);
        self.store.append(self.epoch, &batch).await?;
        self.last.length = batch.length;
        self.last.items_kept = batch.items_kept + batch.items.len() as u64;
        Ok(())
    }

    pub(crate) async fn push(&mut self, entry: impl Into<String>) -> Result<(), StoreError> {
        self.write(|batch| {
            batch.entries.push((batch.length, entry.into()));
            batch.length += 1;
        })
        .await
    }

    pub(crate) async fn entries_from(&self, from: usize) -> Vec<String> {
        let mut entries = Vec::new();
        loop {
            let next = (from + entries.len()) as u64;
            match self.store.replay(&self.id, self.epoch, next).await.unwrap() {
                page if page.is_empty() => return entries,
                page => entries.extend(page),
            }
        }
    }

    pub(crate) async fn entries(&self) -> Vec<String> {
        self.entries_from(0).await
    }

    pub(crate) async fn delete(&self) -> Result<(), StoreError> {
        self.store.delete(&Principal::owner(), &self.id).await
    }
}
