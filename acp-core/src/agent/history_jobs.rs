//! What a session's jobs ask of the store, or of the agent's own history.

use std::ops::Range;
use std::sync::Arc;

use acp_types::*;

use super::history::Replay;
use super::list::delete_unused;
use super::machine::{Outcome, PromptKeys};
use super::server::{AgentServer, History};
use super::shared::{SharedSession, StoreClaim};
use crate::error::{Error, Result};
use crate::history::replay::Replayer;
use crate::runtime::BoxFuture;
use crate::store::{Batch, Claim, Epoch, Record, SessionStore, Snapshot, StoreError};

/// The history, as one session uses it.
pub(super) struct SessionHistory<'a> {
    pub(super) server: &'a Arc<AgentServer>,
    pub(super) session: &'a Arc<SharedSession>,
}

impl SessionHistory<'_> {
    fn store(&self) -> Result<&Arc<dyn SessionStore>> {
        match &self.server.history {
            History::Store(store) => Ok(store),
            _ => Err(Error::other("the agent has no store")),
        }
    }

    fn in_time<T>(
        &self,
        call: BoxFuture<'_, Result<T, StoreError>>,
    ) -> impl Future<Output = Result<T, StoreError>> {
        self.server.in_time(self.session.runtime.clone(), call)
    }

    pub(super) async fn find(&self, id: &SessionId) -> Result<Option<SessionInfo>> {
        let principal = &self.session.principal;
        match &self.server.history {
            History::Store(store) => Ok(self.in_time(store.find(principal, id)).await?),
            History::Own(own) => (own.find)(principal.clone(), id.clone()).await,
            History::None => Ok(None),
        }
    }

    pub(super) async fn read(&self, id: &SessionId) -> Result<Option<Snapshot>> {
        Ok(self.in_time(self.store()?.read(&self.session.principal, id)).await?)
    }

    pub(super) async fn create(&self, record: &Record, is_sealed: bool) -> Result<Outcome> {
        let epoch =
            self.in_time(self.store()?.create(&self.session.principal, record, is_sealed)).await?;
        self.tidy_store_now_and_then();
        self.watch(epoch)?;
        Ok(Outcome::Claimed(Some(Claim::new(epoch, 0, is_sealed))))
    }

    pub(super) async fn claim(&self, seals: bool) -> Result<Outcome> {
        let (principal, id) = (&self.session.principal, self.session.id());
        // The store may wait for the last owner, which was this session if it has changed hands here.
        let old = self.session.replace_claim(None);
        let claim = self.in_time(self.store()?.claim(principal, &id, seals)).await;
        // After a failure the session goes back to that owner, which must still hear if it loses it.
        if let Some(epoch) = claim.as_ref().map_or(old, |claim| Some(claim.as_ref()?.epoch)) {
            self.watch(epoch)?;
        }
        Ok(Outcome::Claimed(claim?))
    }

    pub(super) async fn append(&self, epoch: Epoch, batch: &Batch) -> Result<Outcome> {
        Ok(Outcome::Appended(self.in_time(self.store()?.append(epoch, batch)).await))
    }

    /// Copies a page at a time, and returns the last revision. What the source has gained since it was
    /// read is left out.
    pub(super) async fn copy(
        &self,
        mut source: Snapshot,
        record: Record,
        epoch: Epoch,
    ) -> Result<u64> {
        let mut batch = Batch::new(0, record);
        while batch.length < source.length {
            let page = self.page_of(&mut source, batch.length).await?;
            batch.entries = (batch.length..source.length).zip(page).collect();
            (batch.revision, batch.length) =
                (batch.revision + 1, batch.length + batch.entries.len() as u64);
            self.in_time(self.store()?.append(epoch, &batch)).await?;
        }
        (batch.revision, batch.entries) = (batch.revision + 1, Vec::new());
        (batch.items, batch.state) = (source.items, source.state);
        self.in_time(self.store()?.append(epoch, &batch)).await?;
        Ok(batch.revision)
    }

    /// The source may change hands during a copy, which leaves its entries as they are.
    async fn page_of(&self, source: &mut Snapshot, from: u64) -> Result<Vec<String>> {
        let id = &source.record.info.session_id;
        loop {
            match self.in_time(self.store()?.replay(id, source.epoch, from)).await {
                Ok(page) if page.is_empty() => return Err(Error::unknown_session(id)),
                Err(StoreError::Superseded) => {
                    let later = self.read(id).await?.filter(|later| later.epoch != source.epoch);
                    source.epoch = later.ok_or_else(|| Error::unknown_session(id))?.epoch;
                }
                page => return Ok(page?),
            }
        }
    }

    pub(super) async fn delete(&self) -> Result<()> {
        let (principal, id) = (&self.session.principal, &self.session.id());
        match &self.server.history {
            History::Store(store) => Ok(self.in_time(store.delete(principal, id)).await?),
            History::Own(own) if let Some(delete) = &own.delete => {
                delete(principal.clone(), id.clone()).await
            }
            _ => Ok(()),
        }
    }

    /// By chance, so that it needs no count for each principal, and also works for processes that
    /// create one session each.
    fn tidy_store_now_and_then(&self) {
        const ONE_IN: u128 = 64;
        let (server, principal) = (self.server.clone(), self.session.principal.clone());
        let runtime = self.session.runtime.clone();
        if runtime.random().is_multiple_of(ONE_IN) {
            self.session.runtime.spawn(Box::pin(async move {
                if let History::Store(store) = &server.history
                    && let Err(error) = delete_unused(&server, &**store, &principal, &runtime).await
                {
                    tracing::warn!(%error, "cannot delete unused sessions");
                }
            }));
        }
    }

    fn watch(&self, epoch: Epoch) -> Result<()> {
        let session = Arc::downgrade(self.session);
        let watcher = move |news: StoreError| {
            if let Some(session) = session.upgrade() {
                session.with(|machine| machine.handle_store_news(epoch, news));
            }
        };
        let (store, id) = (self.store()?.clone(), self.session.id());
        store.watch(&id, epoch, Arc::new(watcher));
        self.session.replace_claim(Some(StoreClaim { store, id, epoch }));
        Ok(())
    }

    pub(super) async fn read_keys(
        &self,
        epoch: Epoch,
        mut entries: Range<u64>,
    ) -> Result<PromptKeys> {
        let (id, mut keys) = (self.session.id(), PromptKeys::default());
        while !entries.is_empty() {
            let page = self.in_time(self.store()?.replay(&id, epoch, entries.start)).await?;
            if page.is_empty() {
                break;
            }
            page.iter()
                .zip(&mut entries)
                .for_each(|(entry, number)| keys.note_entry(number, entry));
        }
        Ok(keys)
    }

    pub(super) async fn replay(&self, stored: Option<(Epoch, u64)>, replay: Replay) -> Result<()> {
        let (epoch, length) = match (&self.server.history, stored) {
            (History::Own(own), _) if let Some(send) = &own.replay => {
                return send(self.session.principal.clone(), replay).await;
            }
            (_, Some(stored)) => stored,
            (_, None) => return Ok(()),
        };
        let (mut replayer, mut next) = (Replayer::new(self.session.config.limits.frame_bytes), 0);
        while next < length {
            let _permit = replay.session.connection.history_pages.acquire().await;
            let page = self.in_time(self.store()?.replay(replay.session.id(), epoch, next)).await?;
            if page.is_empty() {
                break;
            }
            for (_, entry) in (next..length).zip(page) {
                let damaged =
                    || Error::other(format_args!("entry {next} of the stored history is damaged"));
                for update in replayer.push(&entry).ok_or_else(damaged)? {
                    replay.send_stored(update).await?;
                }
                next += 1;
            }
        }
        for update in self.session.read(|machine| replayer.finish(|key| machine.is_ongoing(key))) {
            replay.send_stored(update).await?;
        }
        Ok(())
    }
}
