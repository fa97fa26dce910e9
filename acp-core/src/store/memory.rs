use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::ops::Bound;
use std::sync::Mutex;

use acp_types::{Json, SessionId, SessionInfo};
use async_trait::async_trait;

use super::data::{Batch, Claim, Epoch, ListQuery, Record, Snapshot, StoreError};
use super::session_store::{SessionStore, Watcher};
use crate::peer::Principal;
use crate::sync::lock;

const DEFAULT_BYTES: usize = 256 << 20;
const PAGE_BYTES: usize = 256 << 10;

/// Keeps sessions in memory, up to a size. When it is full, turns fail until sessions are deleted:
/// nothing is ever dropped to make room.
pub struct MemoryStore(Mutex<Sessions>);

/// A session is kept under its latest epoch, by which its owner asks for it.
struct Sessions {
    by_epoch: BTreeMap<Epoch, Stored>,
    by_principal: HashMap<Principal, Index>,
    last_epoch: u64,
    used: usize,
    capacity: usize,
}

#[derive(Default)]
struct Index {
    epochs: HashMap<SessionId, Epoch>,
    /// The order of a list.
    by_time: BTreeSet<(String, SessionId)>,
}

struct Stored {
    principal: Principal,
    snapshot: Snapshot,
    entries: Vec<String>,
    fixed_title: Option<String>,
    bytes: usize,
    watcher: Option<Watcher>,
}

impl MemoryStore {
    /// A store of 256 MiB.
    pub fn new() -> Self {
        Self::with_capacity(DEFAULT_BYTES)
    }

    /// A store that holds about `bytes`.
    pub fn with_capacity(bytes: usize) -> Self {
        let (by_epoch, by_principal) = Default::default();
        Self(Mutex::new(Sessions {
            by_epoch,
            by_principal,
            last_epoch: 0,
            used: 0,
            capacity: bytes,
        }))
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Sessions { used, capacity, .. } = &*lock(&self.0);
        f.debug_struct("MemoryStore").field("used", used).field("capacity", capacity).finish()
    }
}

impl Sessions {
    fn epoch_of(&self, principal: &Principal, id: &SessionId) -> Option<Epoch> {
        self.by_principal.get(principal)?.epochs.get(id).copied()
    }

    fn of(&mut self, principal: &Principal, id: &SessionId) -> Option<&mut Stored> {
        let epoch = self.epoch_of(principal, id)?;
        self.by_epoch.get_mut(&epoch)
    }

    fn owned(&mut self, id: &SessionId, epoch: Epoch) -> Result<&mut Stored, StoreError> {
        let stored = self.by_epoch.get_mut(&epoch);
        stored.filter(|it| it.snapshot.record.info.session_id == *id).ok_or(StoreError::Superseded)
    }

    fn insert(&mut self, mut stored: Stored) -> Epoch {
        self.last_epoch += 1;
        stored.snapshot.epoch = Epoch(self.last_epoch);
        let (epoch, info) = (stored.snapshot.epoch, &stored.snapshot.record.info);
        let index = self.by_principal.entry(stored.principal.clone()).or_default();
        index.epochs.insert(info.session_id.clone(), epoch);
        index.by_time.insert(position(info));
        self.used += stored.bytes;
        self.by_epoch.insert(epoch, stored);
        epoch
    }

    fn remove(&mut self, principal: &Principal, id: &SessionId) -> Option<Stored> {
        let index = self.by_principal.get_mut(principal)?;
        let stored = self.by_epoch.remove(&index.epochs.remove(id)?)?;
        index.by_time.remove(&position(&stored.snapshot.record.info));
        if index.epochs.is_empty() {
            self.by_principal.remove(principal);
        }
        self.used -= stored.bytes;
        Some(stored)
    }

    fn check_room(&self, removed: usize, added: usize) -> Result<(), StoreError> {
        if added <= removed || self.used - removed + added <= self.capacity {
            return Ok(());
        }
        let message = format!("its {} bytes of memory are full; delete a session", self.capacity);
        Err(StoreError::Failed(message))
    }
}

impl Stored {
    fn info(&self) -> SessionInfo {
        let mut info = self.snapshot.record.info.clone();
        info.title = self.fixed_title.clone().or(info.title);
        info
    }

    fn read(&self) -> Snapshot {
        let mut snapshot = self.snapshot.clone();
        (snapshot.record.info, snapshot.has_fixed_title) =
            (self.info(), self.fixed_title.is_some());
        snapshot
    }

    /// The bytes of what `batch` would replace.
    fn bytes_replaced_by(&self, batch: &Batch) -> usize {
        let Snapshot { record, items, state, .. } = &self.snapshot;
        let entries = batch.entries.iter().filter_map(|(at, _)| self.entries.get(*at as usize));
        let entries = entries.chain(self.entries.iter().skip(batch.length as usize));
        let items = items.iter().skip(batch.items_kept as usize);
        let state = state.iter().filter(|_| batch.state.is_some());
        bytes_of(record, entries.map(String::as_str).chain(items.chain(state).map(Json::as_str)))
    }

    fn apply(&mut self, batch: &Batch) {
        for (at, entry) in &batch.entries {
            match self.entries.get_mut(*at as usize) {
                Some(old) => *old = entry.clone(),
                None => self.entries.push(entry.clone()),
            }
        }
        self.entries.truncate(batch.length as usize);
        let snapshot = &mut self.snapshot;
        (snapshot.revision, snapshot.length) = (batch.revision, self.entries.len() as u64);
        snapshot.record = batch.record.clone();
        snapshot.items.truncate(batch.items_kept as usize);
        snapshot.items.extend_from_slice(&batch.items);
        if batch.state.is_some() {
            snapshot.state.clone_from(&batch.state);
        }
    }
}

fn bytes_of<'a>(
    Record { info, notes, .. }: &'a Record,
    texts: impl Iterator<Item = &'a str>,
) -> usize {
    let paths =
        info.additional_directories.iter().chain([&info.cwd]).map(|path| path.as_os_str().len());
    let texts = texts.chain([notes.as_str()]).chain(info.title.as_deref());
    size_of::<Stored>() + paths.chain(texts.map(|it| size_of::<String>() + it.len())).sum::<usize>()
}

fn position(info: &SessionInfo) -> (String, SessionId) {
    (info.updated_at.clone().unwrap_or_default(), info.session_id.clone())
}

#[async_trait]
impl SessionStore for MemoryStore {
    async fn create(
        &self,
        principal: &Principal,
        record: &Record,
        sealed: bool,
    ) -> Result<Epoch, StoreError> {
        let (mut sessions, bytes) = (lock(&self.0), bytes_of(record, std::iter::empty()));
        if sessions.epoch_of(principal, &record.info.session_id).is_some() {
            return Err(StoreError::Failed("the session id is taken".into()));
        }
        sessions.check_room(0, bytes)?;
        Ok(sessions.insert(Stored {
            principal: principal.clone(),
            snapshot: Snapshot { sealed, ..Snapshot::new(record.clone()) },
            entries: Vec::new(),
            fixed_title: None,
            bytes,
            watcher: None,
        }))
    }

    async fn find(
        &self,
        principal: &Principal,
        id: &SessionId,
    ) -> Result<Option<SessionInfo>, StoreError> {
        Ok(lock(&self.0).of(principal, id).map(|stored| stored.info()))
    }

    async fn read(
        &self,
        principal: &Principal,
        id: &SessionId,
    ) -> Result<Option<Snapshot>, StoreError> {
        Ok(lock(&self.0).of(principal, id).map(|stored| stored.read()))
    }

    async fn claim(
        &self,
        principal: &Principal,
        id: &SessionId,
        seal: bool,
    ) -> Result<Option<Claim>, StoreError> {
        let mut sessions = lock(&self.0);
        let Some(mut stored) = sessions.remove(principal, id) else { return Ok(None) };
        stored.snapshot.sealed |= seal;
        let (revision, is_sealed, watcher) =
            (stored.snapshot.revision, stored.snapshot.sealed, stored.watcher.take());
        let epoch = sessions.insert(stored);
        drop(sessions);
        watcher.into_iter().for_each(|notify| notify(StoreError::Superseded));
        Ok(Some(Claim::new(epoch, revision, is_sealed)))
    }

    fn watch(&self, id: &SessionId, epoch: Epoch, notify: Watcher) {
        let mut sessions = lock(&self.0);
        if let Ok(stored) = sessions.owned(id, epoch) {
            stored.watcher = Some(notify);
        } else {
            drop(sessions);
            notify(StoreError::Superseded);
        }
    }

    async fn append(&self, epoch: Epoch, batch: &Batch) -> Result<(), StoreError> {
        let (mut sessions, info) = (lock(&self.0), &batch.record.info);
        let stored = sessions.owned(&info.session_id, epoch)?;
        if batch.revision <= stored.snapshot.revision {
            return Ok(());
        }
        let texts = batch.items.iter().chain(&batch.state).map(Json::as_str);
        let added = bytes_of(&batch.record, texts.chain(batch.entries.iter().map(|(_, it)| &**it)));
        let removed = stored.bytes_replaced_by(batch);
        sessions.check_room(removed, added)?;
        sessions.used = sessions.used - removed + added;

        let stored = sessions.owned(&info.session_id, epoch)?;
        let (principal, before) =
            (stored.principal.clone(), position(&stored.snapshot.record.info));
        stored.bytes = stored.bytes - removed + added;
        stored.apply(batch);
        if let Some(index) = sessions.by_principal.get_mut(&principal) {
            index.by_time.remove(&before);
            index.by_time.insert(position(info));
        }
        Ok(())
    }

    async fn replay(
        &self,
        id: &SessionId,
        epoch: Epoch,
        from: u64,
    ) -> Result<Vec<String>, StoreError> {
        let mut sessions = lock(&self.0);
        let rest =
            sessions.owned(id, epoch)?.entries.iter().skip(from.try_into().unwrap_or(usize::MAX));
        let mut bytes = 0;
        let page = rest.take_while(|entry| {
            let has_room = bytes < PAGE_BYTES;
            bytes += entry.len();
            has_room
        });
        Ok(page.cloned().collect())
    }

    async fn list(
        &self,
        principal: &Principal,
        query: &ListQuery,
    ) -> Result<Vec<SessionInfo>, StoreError> {
        let sessions = lock(&self.0);
        let Some(index) = sessions.by_principal.get(principal) else { return Ok(Vec::new()) };
        let end = query.before.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
        let page = index.by_time.range((Bound::Unbounded, end)).rev().take(query.limit);
        let stored = page.filter_map(|(_, id)| sessions.by_epoch.get(index.epochs.get(id)?));
        Ok(stored.map(Stored::info).collect())
    }

    async fn set_title(
        &self,
        principal: &Principal,
        id: &SessionId,
        title: &str,
    ) -> Result<bool, StoreError> {
        let mut sessions = lock(&self.0);
        let Some(stored) = sessions.of(principal, id) else { return Ok(false) };
        let removed = stored.fixed_title.as_ref().map_or(0, String::len);
        sessions.check_room(removed, title.len())?;
        sessions.used = sessions.used - removed + title.len();
        if let Some(stored) = sessions.of(principal, id) {
            (stored.bytes, stored.fixed_title) =
                (stored.bytes - removed + title.len(), Some(title.into()));
        }
        Ok(true)
    }

    async fn delete(&self, principal: &Principal, id: &SessionId) -> Result<(), StoreError> {
        let removed = lock(&self.0).remove(principal, id);
        removed
            .and_then(|stored| stored.watcher)
            .into_iter()
            .for_each(|notify| notify(StoreError::Superseded));
        Ok(())
    }

    async fn adopt(&self, principal: &Principal, id: &SessionId) -> Result<bool, StoreError> {
        let mut sessions = lock(&self.0);
        let Some(stored) = sessions.of(principal, id) else { return Ok(false) };
        if stored.snapshot.record.in_turn {
            return Err(StoreError::Busy);
        }
        stored.snapshot.sealed = false;
        Ok(true)
    }
}
