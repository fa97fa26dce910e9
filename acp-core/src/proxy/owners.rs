//! Which relay holds which session.
//!
//! Each relay has an agent of its own, and two agents may well choose the same id. So a new session
//! joins the holders of its id, and only a claim displaces them.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use acp_types::SessionId;
use futures_channel::oneshot;
use futures_util::FutureExt;

use crate::agent::Principal;
use crate::engine::lock;

type Table = HashMap<(Principal, SessionId), Vec<oneshot::Sender<Eviction>>>;

#[derive(Clone, Default)]
pub(super) struct Owners(Arc<Mutex<Table>>);

struct Eviction {
    /// Dropped once the session's work has stopped.
    settled: Option<oneshot::Sender<()>>,
    /// Fires if the claim fails after all.
    returned: Option<oneshot::Receiver<()>>,
}

enum Holding {
    Held(oneshot::Receiver<Eviction>),
    Lost(Eviction),
}

/// A request to take a session from its other holders.
pub(super) struct Claim {
    settling: Vec<oneshot::Receiver<()>>,
    give_back: Vec<oneshot::Sender<()>>,
    pub(super) was_held: bool,
}

impl Claim {
    pub(super) fn poll_settled(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.settling.retain_mut(|holder| holder.poll_unpin(cx).is_pending());
        if self.settling.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    }

    pub(super) fn give_back(self) {
        for holder in self.give_back {
            holder.send(()).ok();
        }
    }
}

/// The sessions of one relay.
pub(super) struct Holdings {
    owners: Owners,
    principal: Principal,
    sessions: BTreeMap<SessionId, Holding>,
}

impl Holdings {
    pub(super) fn new(owners: Owners, principal: Principal) -> Self {
        Self { owners, principal, sessions: BTreeMap::new() }
    }

    pub(super) fn count_without(&self, id: Option<&SessionId>) -> usize {
        self.sessions.len() - usize::from(id.is_some_and(|id| self.sessions.contains_key(id)))
    }

    pub(super) fn is_lost(&self, id: &SessionId) -> bool {
        matches!(self.sessions.get(id), Some(Holding::Lost(_)))
    }

    /// The lost sessions for which a claimant still waits.
    pub(super) fn unsettled(&self) -> impl Iterator<Item = &SessionId> {
        let is_awaited =
            |holding: &Holding| matches!(holding, Holding::Lost(Eviction { settled: Some(_), .. }));
        self.sessions.iter().filter(move |(_, holding)| is_awaited(holding)).map(|(id, _)| id)
    }

    pub(super) fn settle(&mut self, id: &SessionId) {
        if let Some(Holding::Lost(eviction)) = self.sessions.get_mut(id) {
            eviction.settled = None;
        }
    }

    pub(super) fn hold(&mut self, id: &SessionId) {
        self.enter(id, false);
    }

    pub(super) fn claim(&mut self, id: &SessionId) -> Claim {
        let was_held = matches!(self.sessions.get(id), Some(Holding::Held(_)));
        let mut claim = Claim { settling: Vec::new(), give_back: Vec::new(), was_held };
        // Whoever else holds the id of a session that is ours already has another session of that name.
        for holder in if was_held { Vec::new() } else { self.enter(id, true) } {
            let ((settled, settling), (give_back, returned)) =
                (oneshot::channel(), oneshot::channel());
            // A holder that is gone drops the eviction, which counts as settled.
            holder.send(Eviction { settled: Some(settled), returned: Some(returned) }).ok();
            claim.settling.push(settling);
            claim.give_back.push(give_back);
        }
        claim
    }

    /// Joins the holders of `id`, and returns those that it displaces.
    fn enter(&mut self, id: &SessionId, displaces: bool) -> Vec<oneshot::Sender<Eviction>> {
        let (sender, receiver) = oneshot::channel();
        self.sessions.insert(id.clone(), Holding::Held(receiver));
        let mut table = lock(&self.owners.0);
        let holders = table.entry((self.principal.clone(), id.clone())).or_default();
        let displaced = if displaces { std::mem::take(holders) } else { Vec::new() };
        holders.push(sender);
        displaced
    }

    pub(super) fn release(&mut self, id: &SessionId) {
        self.sessions.remove(id);
        let (mut table, key) = (lock(&self.owners.0), (self.principal.clone(), id.clone()));
        if let Some(holders) = table.get_mut(&key) {
            holders.retain(|holder| !holder.is_canceled());
            if holders.is_empty() {
                table.remove(&key);
            }
        }
    }

    /// Takes back the sessions whose claim has failed, and returns those that were just claimed.
    pub(super) fn poll_evictions(&mut self, cx: &mut Context<'_>) -> Vec<SessionId> {
        let (mut lost, mut regained) = (Vec::new(), Vec::new());
        for (id, holding) in &mut self.sessions {
            if let Holding::Held(receiver) = holding
                && let Poll::Ready(Ok(eviction)) = receiver.poll_unpin(cx)
            {
                *holding = Holding::Lost(eviction);
                lost.push(id.clone());
            }
            if let Holding::Lost(Eviction { returned, .. }) = holding
                && let Some(Poll::Ready(verdict)) =
                    returned.as_mut().map(|verdict| verdict.poll_unpin(cx))
            {
                *returned = None;
                regained.extend(verdict.ok().map(|()| id.clone()));
            }
        }
        if !regained.is_empty() {
            regained.iter().for_each(|id| self.hold(id));
            // The new holdings have not been polled.
            cx.waker().wake_by_ref();
        }
        lost
    }
}

impl Drop for Holdings {
    fn drop(&mut self) {
        while let Some(id) = self.sessions.keys().next().cloned() {
            self.release(&id);
        }
    }
}
