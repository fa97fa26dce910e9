use std::collections::HashMap;
use std::fmt;
use std::sync::Mutex;

use acp_types::{Json, SessionId, SessionInfo};
use async_trait::async_trait;

use super::{Batch, Claim, Epoch, ListQuery, Record, SessionStore, StoreError};
use crate::peer::Principal;
use crate::sync::lock;

const DEFAULT_BYTES: usize = 256 << 20;
const PAGE_BYTES: usize = 256 << 10;

/// Keeps sessions in memory, up to a size. When it is full, turns fail until sessions are deleted:
/// nothing is ever dropped to make room.
pub struct MemoryStore(Mutex<Sessions>);

struct Sessions {
    by_id: HashMap<SessionId, Stored>,
    last_epoch: u64,
    used: usize,
    capacity: usize,
}

struct Stored {
    principal: Principal,
    claim: Claim,
    entries: Vec<String>,
    entry_bytes: usize,
}

impl MemoryStore {
    /// A store of 256 MiB.
    pub fn new() -> Self {
        Self::with_capacity(DEFAULT_BYTES)
    }

    /// A store that holds about `bytes`.
    pub fn with_capacity(bytes: usize) -> Self {
        Self(Mutex::new(Sessions {
            by_id: HashMap::new(),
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
    fn of(&mut self, principal: &Principal, id: &SessionId) -> Option<&mut Stored> {
        self.by_id.get_mut(id).filter(|stored| stored.principal == *principal)
    }

    fn owned(&mut self, id: &SessionId, epoch: Epoch) -> Result<&mut Stored, StoreError> {
        self.by_id
            .get_mut(id)
            .filter(|stored| stored.claim.epoch == epoch)
            .ok_or(StoreError::Superseded)
    }

    fn next_epoch(&mut self) -> Epoch {
        self.last_epoch += 1;
        Epoch(self.last_epoch)
    }

    fn resize(&mut self, old: usize, new: usize) -> Result<(), StoreError> {
        let used = self.used - old + new;
        if used > self.capacity {
            let message =
                format!("its {} bytes of memory are full; delete a session", self.capacity);
            return Err(StoreError::Failed(message));
        }
        self.used = used;
        Ok(())
    }
}

/// What a session takes without its transcript.
fn header_bytes(Record { info, notes, .. }: &Record, state: Option<&Json>) -> usize {
    let paths =
        info.additional_directories.iter().chain([&info.cwd]).map(|path| path.as_os_str().len());
    let texts = [Some(notes.as_str()), info.title.as_deref(), state.map(Json::as_str)];
    size_of::<Stored>()
        + paths.sum::<usize>()
        + texts.into_iter().flatten().map(str::len).sum::<usize>()
}

fn sort_key(info: &SessionInfo) -> (&str, &SessionId) {
    (info.updated_at.as_deref().unwrap_or_default(), &info.session_id)
}

#[async_trait]
impl SessionStore for MemoryStore {
    async fn create(
        &self,
        principal: &Principal,
        record: &Record,
        sealed: bool,
    ) -> Result<Epoch, StoreError> {
        let mut sessions = lock(&self.0);
        if sessions.by_id.contains_key(&record.info.session_id) {
            return Err(StoreError::Failed("the session id is taken".into()));
        }
        sessions.resize(0, header_bytes(record, None))?;
        let epoch = sessions.next_epoch();
        let claim = Claim { epoch, record: record.clone(), state: None, sealed };
        let stored =
            Stored { principal: principal.clone(), claim, entries: Vec::new(), entry_bytes: 0 };
        sessions.by_id.insert(record.info.session_id.clone(), stored);
        Ok(epoch)
    }

    async fn find(
        &self,
        principal: &Principal,
        id: &SessionId,
    ) -> Result<Option<SessionInfo>, StoreError> {
        Ok(lock(&self.0).of(principal, id).map(|stored| stored.claim.record.info.clone()))
    }

    async fn claim(
        &self,
        principal: &Principal,
        id: &SessionId,
        seal: bool,
    ) -> Result<Option<Claim>, StoreError> {
        let mut sessions = lock(&self.0);
        let epoch = sessions.next_epoch();
        Ok(sessions.of(principal, id).map(|Stored { claim, .. }| {
            claim.epoch = epoch;
            claim.sealed |= seal;
            claim.clone()
        }))
    }

    async fn append(&self, epoch: Epoch, batch: &Batch) -> Result<(), StoreError> {
        let (mut sessions, id) = (lock(&self.0), &batch.record.info.session_id);
        let Claim { record, state, .. } = &sessions.owned(id, epoch)?.claim;
        let old = header_bytes(record, state.as_ref());
        let new = header_bytes(&batch.record, batch.state.as_ref().or(state.as_ref()));
        let added: usize =
            batch.entries.iter().map(|entry| size_of::<String>() + entry.len()).sum();
        sessions.resize(old, new + added)?;

        let stored = sessions.owned(id, epoch)?;
        stored.entries.extend_from_slice(&batch.entries);
        stored.entry_bytes += added;
        stored.claim.record = batch.record.clone();
        if batch.state.is_some() {
            stored.claim.state.clone_from(&batch.state);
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
        let own = sessions.by_id.values().filter(|stored| stored.principal == *principal);
        let mut matches: Vec<_> = own
            .map(|stored| &stored.claim.record.info)
            .filter(|info| query.cwd.as_ref().is_none_or(|cwd| *cwd == info.cwd))
            .filter(|info| {
                query.before.as_ref().is_none_or(|(time, id)| sort_key(info) < (time, id))
            })
            .collect();
        matches.sort_unstable_by_key(|info| std::cmp::Reverse(sort_key(info)));
        Ok(matches.into_iter().take(query.limit).cloned().collect())
    }

    async fn delete(&self, principal: &Principal, id: &SessionId) -> Result<(), StoreError> {
        let mut sessions = lock(&self.0);
        if let Some(Stored { claim, entry_bytes, .. }) = sessions.of(principal, id) {
            let bytes = header_bytes(&claim.record, claim.state.as_ref()) + *entry_bytes;
            sessions.used -= bytes;
            sessions.by_id.remove(id);
        }
        Ok(())
    }

    async fn adopt(&self, principal: &Principal, id: &SessionId) -> Result<bool, StoreError> {
        let mut sessions = lock(&self.0);
        let Some(Stored { claim, .. }) = sessions.of(principal, id) else { return Ok(false) };
        if claim.record.in_turn {
            return Err(StoreError::Busy);
        }
        claim.sealed = false;
        Ok(true)
    }
}
