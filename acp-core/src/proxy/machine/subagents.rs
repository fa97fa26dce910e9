//! Which session each subagent works for, so that its requests share that session's fate.

use std::collections::VecDeque;
use std::sync::LazyLock;

use acp_types::{SessionId, SessionNotification, SessionUpdate};
use memchr::memmem::Finder;

use super::connection::ID_BYTES;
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
            self.insert(child.session_id, root);
        }
    }

    /// The session that `id` works for, at any depth, if it is a subagent.
    pub(super) fn root(&self, id: &SessionId) -> Option<&SessionId> {
        self.known.iter().rfind(|subagent| subagent.id == *id).map(|subagent| &subagent.root)
    }

    pub(super) fn roots(&self) -> impl Iterator<Item = &SessionId> {
        self.known.iter().map(|subagent| &subagent.root)
    }

    fn insert(&mut self, id: SessionId, root: SessionId) {
        let (id_bytes, root_bytes) = (id.as_str().len(), root.as_str().len());
        // A request that names a longer id is refused anyway.
        if id_bytes.max(root_bytes) > ID_BYTES {
            return;
        }
        let mut memory = self.account.empty();
        memory.set(size_of::<Subagent>() + id_bytes + root_bytes);
        self.known.retain(|subagent| subagent.id != id);
        self.known.push_back(Subagent { id, root, _memory: memory });
        if self.known.len() > self.most {
            self.known.pop_front();
        }
    }
}
