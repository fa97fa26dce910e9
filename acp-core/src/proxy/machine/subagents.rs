//! Which session each subagent works for, so that its work and its requests share that session's fate.

use std::collections::VecDeque;
use std::sync::LazyLock;

use acp_types::{
    Patch, SessionId, SessionNotification, SessionUpdate, StateUpdate, SubagentUpdate,
};
use memchr::memmem::Finder;

use super::connection::ID_BYTES;
use super::work::Report;
use crate::budget::{Account, Reservation};
use crate::rpc::Payload;

/// Spares nearly every update from being decoded.
static TAG: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r#""subagent_update""#));

pub(super) struct Subagents {
    /// The one that was last heard of is at the back. The protocol never says that a subagent is gone.
    known: VecDeque<Subagent>,
    most: usize,
    account: Account,
}

struct Subagent {
    id: SessionId,
    root: SessionId,
    /// Until it is said to be idle, it may be.
    is_at_work: bool,
    /// Whether it has said that it takes a cancel of its own.
    takes_cancel: bool,
    _memory: Reservation,
}

impl Subagents {
    pub(super) fn new(account: Account, most: usize) -> Self {
        Self { known: VecDeque::new(), most, account }
    }

    /// Learns from the params of a `session/update`.
    pub(super) fn note(&mut self, params: Payload<'_>) {
        if TAG.find(params.as_str().as_bytes()).is_some()
            && let Ok(SessionNotification { session_id: parent, update, .. }) = params.parse()
            && let SessionUpdate::SubagentUpdate(child) = update
        {
            let root = self.root(&parent).cloned().unwrap_or(parent);
            self.insert(child, root);
        }
    }

    /// Learns from what a subagent says of itself.
    pub(super) fn note_report(&mut self, report: &Report) {
        if let Some(subagent) = self.known.iter_mut().rfind(|it| it.id == report.session) {
            subagent.is_at_work = report.has_turn || report.has_background;
        }
    }

    pub(super) fn note_closed(&mut self, root: &SessionId) {
        self.known.iter_mut().filter(|it| it.root == *root).for_each(|it| it.is_at_work = false);
    }

    /// The session that `id` works for, at any depth, if it is a subagent.
    pub(super) fn root(&self, id: &SessionId) -> Option<&SessionId> {
        self.known.iter().rfind(|subagent| subagent.id == *id).map(|subagent| &subagent.root)
    }

    pub(super) fn roots(&self) -> impl Iterator<Item = &SessionId> {
        self.known.iter().map(|subagent| &subagent.root)
    }

    pub(super) fn is_any_at_work(&self, root: &SessionId) -> bool {
        self.known.iter().any(|subagent| subagent.is_at_work && subagent.root == *root)
    }

    /// Those that are at work for one of these roots, and take a cancel of their own.
    pub(super) fn cancellable(
        &self,
        is_meant: impl Fn(&&SessionId) -> bool,
    ) -> impl Iterator<Item = &SessionId> {
        let at_work = self.known.iter().filter(|it| it.is_at_work && it.takes_cancel);
        at_work.filter(move |it| is_meant(&&it.root)).map(|it| &it.id)
    }

    fn insert(&mut self, update: SubagentUpdate, root: SessionId) {
        let SubagentUpdate { session_id: id, state, capabilities, .. } = update;
        let (id_bytes, root_bytes) = (id.as_str().len(), root.as_str().len());
        // A request that names a longer id is refused anyway.
        if id_bytes.max(root_bytes) > ID_BYTES {
            return;
        }
        let mut memory = self.account.empty();
        memory.set(size_of::<Subagent>() + id_bytes + root_bytes);
        let place = self.known.iter().rposition(|subagent| subagent.id == id);
        let before = place.and_then(|place| self.known.remove(place));
        let is_at_work = match state {
            Patch::Keep => before.as_ref().is_none_or(|it| it.is_at_work),
            state => !matches!(state, Patch::Set(StateUpdate::Idle(_))),
        };
        let takes_cancel = match capabilities {
            Patch::Keep => before.is_some_and(|it| it.takes_cancel),
            Patch::Clear => false,
            Patch::Set(capabilities) => capabilities.cancel.is_some(),
        };
        self.known.push_back(Subagent { id, root, is_at_work, takes_cancel, _memory: memory });
        if self.known.len() > self.most {
            self.known.pop_front();
        }
    }
}
