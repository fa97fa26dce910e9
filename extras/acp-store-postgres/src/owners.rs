//! The owners of sessions in this process, and whether they may work.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use acp_core::store::{Epoch, StoreError, Watcher};
use tokio::sync::{Notify, watch};

use crate::database::Result;

#[derive(Default)]
pub(crate) struct Owners {
    by_epoch: Mutex<HashMap<u64, Owner>>,
    /// Asks for a renewal ahead of its time, since that is what tells the database of a release.
    pub(crate) released: Notify,
    has_lease: watch::Sender<bool>,
}

struct Owner {
    watcher: Watcher,
    is_lost: bool,
}

impl Owners {
    fn lock(&self) -> MutexGuard<'_, HashMap<u64, Owner>> {
        self.by_epoch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn add(&self, epoch: Epoch, watcher: Watcher) {
        self.lock().insert(epoch.0, Owner { watcher, is_lost: false });
    }

    pub(crate) fn remove(&self, epoch: Epoch) {
        if self.lock().remove(&epoch.0).is_some_and(|owner| owner.is_lost) {
            self.released.notify_one();
        }
    }

    /// Tells the owner, if it has not heard yet. Returns whether there is one that has yet to stop.
    pub(crate) fn note_lost(&self, epoch: Epoch) -> bool {
        let mut owners = self.lock();
        let Some(owner) = owners.get_mut(&epoch.0) else { return false };
        let is_news = !std::mem::replace(&mut owner.is_lost, true);
        let watcher = owner.watcher.clone();
        drop(owners);
        if is_news {
            watcher(StoreError::Superseded);
        }
        true
    }

    pub(crate) fn note_renewal(&self) {
        self.has_lease.send_replace(true);
    }

    /// Other servers will soon take it that all work here has stopped.
    pub(crate) fn note_lapse(&self) {
        if self.has_lease.send_replace(false) {
            tracing::error!("the database's lease has run out, so all running turns are stopped");
            let watchers: Vec<_> = self.lock().values().map(|it| it.watcher.clone()).collect();
            watchers.into_iter().for_each(|watcher| watcher(no_lease()));
        }
    }

    /// Without a lease, nothing would keep another server from working in the same session.
    pub(crate) async fn wait_for_lease(&self) -> Result<()> {
        let mut has_lease = self.has_lease.subscribe();
        let renewed = tokio::time::timeout(crate::address::SILENCE, has_lease.wait_for(|it| *it));
        renewed.await.map(drop).map_err(|_| no_lease())
    }
}

fn no_lease() -> StoreError {
    StoreError::Unavailable("this server has not reached the database for too long".into())
}
