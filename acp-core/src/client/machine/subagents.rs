//! The subagents that sessions have announced. All that one says or asks goes to the stream of its
//! root, which is the session that the user opened.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use acp_types::{Patch, SessionId, StateUpdate, SubagentUpdate};

use super::ids::SessionKey;
use crate::error::{Error, Result};
use crate::recent::RecentIds;

/// An id and a folder are kept for as long as their root is open, so their size must be bounded too.
const KEPT_BYTES: usize = 4096;

#[derive(Debug)]
pub(super) struct Subagents {
    by_id: BTreeMap<SessionId, Subagent>,
    forgotten: RecentIds,
    /// How many are kept for one root.
    most: usize,
    last_number: u64,
}

#[derive(Debug)]
struct Subagent {
    root: SessionKey,
    /// `None` for a child of the root.
    parent: Option<SessionId>,
    /// Its place in the order of announcement.
    number: u64,
    cwd: Option<PathBuf>,
    can_cancel: bool,
    /// `None` until it has a state.
    is_idle: Option<bool>,
}

impl Subagents {
    pub(super) fn new(most: usize) -> Self {
        Self { by_id: BTreeMap::new(), forgotten: RecentIds::new(most), most, last_number: 0 }
    }

    /// Takes note of an update that was sent in `root`, or in its subagent `parent`.
    pub(super) fn note(
        &mut self,
        root: SessionKey,
        parent: Option<&SessionId>,
        update: &SubagentUpdate,
    ) {
        let id = &update.session_id;
        let cwd_bytes = if let Patch::Set(cwd) = &update.cwd { cwd.as_os_str().len() } else { 0 };
        if id.as_str().len().max(cwd_bytes) > KEPT_BYTES {
            return tracing::warn!("ignored a subagent whose id or folder is too long");
        }
        if !self.by_id.contains_key(id) {
            self.make_room(root);
            self.last_number += 1;
        }
        let subagent = self.by_id.entry(id.clone()).or_insert_with(|| Subagent {
            root,
            parent: parent.cloned(),
            number: self.last_number,
            cwd: None,
            can_cancel: false,
            is_idle: None,
        });
        // A subagent never changes hands, so one session cannot get at another's.
        if subagent.root != root {
            return;
        }
        update.cwd.apply(&mut subagent.cwd);
        if update.capabilities != Patch::Keep {
            subagent.can_cancel =
                matches!(&update.capabilities, Patch::Set(offered) if offered.cancel.is_some());
        }
        if update.state != Patch::Keep {
            subagent.is_idle = Some(matches!(update.state, Patch::Set(StateUpdate::Idle(_))));
        }
    }

    pub(super) fn root(&self, id: &SessionId) -> Option<SessionKey> {
        self.by_id.get(id).map(|subagent| subagent.root)
    }

    /// Its parent, unless that is the root, and whether it is idle.
    #[cfg(feature = "v2")]
    pub(super) fn standing(&self, id: &SessionId) -> Option<(Option<SessionId>, Option<bool>)> {
        self.by_id.get(id).map(|subagent| (subagent.parent.clone(), subagent.is_idle))
    }

    /// The folder that `id` has reported, or else the nearest of its ancestors that has.
    pub(super) fn cwd(&self, id: &SessionId) -> Option<&Path> {
        self.lineage(id).find_map(|(_, subagent)| subagent.cwd.as_deref())
    }

    /// Whether `id` is `ancestor`, or works for it.
    pub(super) fn is_under(&self, id: &SessionId, ancestor: &SessionId) -> bool {
        self.lineage(id).any(|(id, _)| id == ancestor)
    }

    /// Fails unless `id` is a subagent that may be cancelled by itself.
    pub(super) fn check_cancel(&self, id: &SessionId) -> Result<()> {
        match self.by_id.get(id) {
            Some(subagent) if subagent.can_cancel => Ok(()),
            Some(_) => Err(Error::unsupported("capabilities.cancel")),
            None => Err(Error::unknown_session(id)),
        }
    }

    pub(super) fn may_be_at_work(&self, root: SessionKey) -> bool {
        self.by_id.values().any(|subagent| subagent.root == root && subagent.is_idle != Some(true))
    }

    pub(super) fn was_forgotten(&self, id: &SessionId) -> bool {
        self.forgotten.contains(id.as_str())
    }

    pub(super) fn forget_all(&mut self, root: SessionKey) {
        for (id, _) in self.by_id.extract_if(.., |_, subagent| subagent.root == root) {
            self.forgotten.insert(id.as_str(), ());
        }
    }

    /// The protocol never says that a subagent is gone, so a long session must forget some: the
    /// oldest that is idle, or else the oldest. Its parent's next update of it brings it back.
    fn make_room(&mut self, root: SessionKey) {
        let own = || self.by_id.iter().filter(|(_, subagent)| subagent.root == root);
        if own().count() >= self.most
            && let Some((id, _)) = own().min_by_key(|(_, it)| (it.is_idle != Some(true), it.number))
        {
            let id = id.clone();
            self.by_id.remove(&id);
            self.forgotten.insert(id.as_str(), ());
        }
    }

    /// `id` and the subagents above it. A parent is always older than its child. One that is not was
    /// forgotten and announced anew, and following it might lead in a circle.
    fn lineage(&self, id: &SessionId) -> impl Iterator<Item = (&SessionId, &Subagent)> {
        std::iter::successors(self.by_id.get_key_value(id), |(_, child)| {
            let parent = self.by_id.get_key_value(child.parent.as_ref()?);
            parent.filter(|(_, parent)| parent.number < child.number)
        })
    }
}
