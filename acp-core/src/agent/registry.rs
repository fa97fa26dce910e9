//! Who owns which session, across all connections of a server.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use acp_types::SessionId;

use super::Principal;
use crate::limits::at_most;
use crate::{Error, Result};

/// `O` is the means to reach an owner.
#[derive(Debug)]
pub(crate) struct Registry<O> {
    entries: HashMap<SessionId, Entry<O>>,
    last_epoch: u64,
}

#[derive(Debug)]
struct Entry<O> {
    principal: Principal,
    cwd: PathBuf,
    epoch: u64,
    owner: O,
}

impl<O> Registry<O> {
    pub(crate) fn new() -> Self {
        Self { entries: HashMap::new(), last_epoch: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The `cwd` of a session that is open somewhere.
    pub(crate) fn find(&self, principal: &Principal, id: &SessionId) -> Option<&Path> {
        self.entries.get(id).filter(|entry| entry.principal == *principal).map(|entry| &*entry.cwd)
    }

    /// Makes `owner` the owner. Returns its epoch and the owner before it, whom the caller must evict
    /// and wait for. Each claim waits only for an earlier one, so they cannot wait in a circle.
    pub(crate) fn claim(
        &mut self,
        principal: &Principal,
        id: &SessionId,
        cwd: &Path,
        owner: O,
        limit: usize,
    ) -> Result<(u64, Option<O>)> {
        match self.entries.get(id) {
            Some(entry) if entry.principal != *principal => return Err(Error::unknown_session(id)),
            Some(_) => {}
            None => at_most("server_sessions", limit, self.entries.len() + 1)?,
        }
        self.last_epoch += 1;
        let entry =
            Entry { principal: principal.clone(), cwd: cwd.into(), epoch: self.last_epoch, owner };
        Ok((self.last_epoch, self.entries.insert(id.clone(), entry).map(|previous| previous.owner)))
    }

    /// Compares before it removes: the session may have a later owner by now.
    pub(crate) fn release(&mut self, id: &SessionId, epoch: u64) {
        if self.entries.get(id).is_some_and(|entry| entry.epoch == epoch) {
            self.entries.remove(id);
        }
    }
}
