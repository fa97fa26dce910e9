//! Which relay holds which session: the one table that the relays of a proxy share.
//!
//! Each relay has an agent of its own, and two agents may well choose the same id. So a new session
//! joins the holders of its id, and only a claim, which is a load, resume or delete, displaces them.
//!
//! ```text
//!            the others have settled           another claims             its work has stopped
//! Waiting ───────────────────────────▶ Held ───────────────────▶ Settling ────────────────────▶ Lost
//!                                       ▲                           │                            │
//!                                       └──── that claim fails ─────┴────────────────────────────┘
//! ```

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use acp_types::SessionId;

use crate::peer::Principal;
use crate::sync::lock;

/// Names a relay among those of its proxy. None is used twice.
pub(super) type RelayId = u64;

/// Clones are the same table.
#[derive(Clone, Default)]
pub(super) struct Owners(Arc<Mutex<HashMap<(Principal, SessionId), Holders>>>);

type Holders = BTreeMap<RelayId, Holder>;

#[derive(Default)]
struct Holder {
    /// Its own claim, until that has succeeded or failed.
    claim: Option<Claim>,
    loss: Option<Loss>,
}

struct Claim {
    /// The claimant had lost the session, and its agent may still have it open.
    was_lost: bool,
}

#[derive(Clone, Copy)]
struct Loss {
    /// The claimant, for as long as it may give the session back.
    to: Option<RelayId>,
    is_settled: bool,
}

/// How a relay stands with a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// It has claimed the session, and an earlier owner is still at work in it.
    Waiting,
    Held,
    /// Another has claimed the session, and waits for this one's work to stop.
    Settling,
    Lost,
}

impl Holder {
    fn is_settling(&self) -> bool {
        self.loss.is_some_and(|loss| !loss.is_settled)
    }

    fn is_lost_to(&self, relay: RelayId) -> bool {
        self.loss.is_some_and(|loss| loss.to == Some(relay))
    }

    fn standing(&self, is_any_settling: bool) -> Standing {
        match self.loss {
            Some(Loss { is_settled: true, .. }) => Standing::Lost,
            Some(_) => Standing::Settling,
            None if self.claim.is_some() && is_any_settling => Standing::Waiting,
            None => Standing::Held,
        }
    }
}

fn standings(holders: &Holders) -> impl Iterator<Item = (RelayId, Standing)> {
    let is_any_settling = holders.values().any(Holder::is_settling);
    holders.iter().map(move |(relay, holder)| (*relay, holder.standing(is_any_settling)))
}

/// Those who have lost the session to `claimant` get it back from `heir`, or from nobody.
fn pass_on_losses(holders: &mut Holders, claimant: RelayId, heir: Option<RelayId>) {
    let losses = holders.values_mut().filter_map(|holder| holder.loss.as_mut());
    losses.filter(|loss| loss.to == Some(claimant)).for_each(|loss| loss.to = heir);
}

/// One relay's way into the table.
pub(super) struct Ownership {
    owners: Owners,
    principal: Principal,
    relay: RelayId,
    /// The other relays whose standing with a session this one has changed, and which must be told.
    pub(super) affected: Vec<(RelayId, SessionId)>,
}

impl Ownership {
    pub(super) fn new(owners: Owners, principal: Principal, relay: RelayId) -> Self {
        Self { owners, principal, relay, affected: Vec::new() }
    }

    pub(super) fn standing(&self, session: &SessionId) -> Option<Standing> {
        let table = lock(&self.owners.0);
        let holders = table.get(&(self.principal.clone(), session.clone()))?;
        Some(holders.get(&self.relay)?.standing(holders.values().any(Holder::is_settling)))
    }

    /// The relay's agent has made a session of this name.
    pub(super) fn join(&mut self, session: &SessionId) {
        self.change(session, |holders, relay| {
            pass_on_losses(holders, relay, None);
            holders.insert(relay, Holder::default());
        });
    }

    /// Takes the session from its other holders, until the claim is [confirmed](Self::confirm) or
    /// [given up](Self::give_back).
    ///
    /// Returns false while this relay is settling: taking the session back then would tell the other
    /// claimant that the work had stopped.
    pub(super) fn claim(&mut self, session: &SessionId) -> bool {
        self.change(session, |holders, relay| {
            let was_lost = match holders.get(&relay) {
                Some(own) if own.is_settling() => return false,
                // Whoever else holds the id of a session that is ours has another one of that name.
                Some(Holder { loss: None, .. }) => return true,
                own => own.is_some(),
            };
            for holder in holders.values_mut() {
                holder.loss.get_or_insert(Loss { to: Some(relay), is_settled: false });
            }
            holders.insert(relay, Holder { claim: Some(Claim { was_lost }), loss: None });
            true
        })
    }

    /// The claim has succeeded, so those that it displaced have lost the session for good.
    pub(super) fn confirm(&mut self, session: &SessionId) {
        self.change(session, |holders, relay| {
            holders.entry(relay).or_default().claim = None;
            pass_on_losses(holders, relay, None);
        });
    }

    /// The claim has failed.
    pub(super) fn give_back(&mut self, session: &SessionId) {
        self.change(session, |holders, relay| {
            let Some(own) = holders.get_mut(&relay) else { return };
            let Some(Claim { was_lost }) = own.claim.take() else { return };
            if let Some(loss) = &mut own.loss {
                // A later claim has the session now. If that fails too, it goes to the first owners.
                let heir = loss.to.take();
                return pass_on_losses(holders, relay, heir);
            }
            if was_lost {
                own.loss = Some(Loss { to: None, is_settled: true });
            } else {
                holders.remove(&relay);
            }
            let displaced = holders.values_mut().filter(|holder| holder.is_lost_to(relay));
            displaced.for_each(|holder| holder.loss = None);
        });
    }

    /// The relay's work in a session that it has lost has stopped.
    pub(super) fn settle(&mut self, session: &SessionId) {
        self.change(session, |holders, relay| {
            if let Some(Holder { loss: Some(loss), .. }) = holders.get_mut(&relay) {
                loss.is_settled = true;
            }
        });
    }

    /// The relay's agent no longer has the session.
    pub(super) fn release(&mut self, session: &SessionId) {
        self.change(session, |holders, relay| {
            holders.remove(&relay);
            pass_on_losses(holders, relay, None);
        });
    }

    fn change<T>(
        &mut self,
        session: &SessionId,
        edit: impl FnOnce(&mut Holders, RelayId) -> T,
    ) -> T {
        let (mut table, key) = (lock(&self.owners.0), (self.principal.clone(), session.clone()));
        let mut holders = table.remove(&key).unwrap_or_default();
        let before: Vec<_> = standings(&holders).collect();
        let outcome = edit(&mut holders, self.relay);

        let is_other = |(relay, _): &(RelayId, Standing)| *relay != self.relay;
        let others = before.into_iter().filter(is_other).zip(standings(&holders).filter(is_other));
        let changed = others.filter(|(before, after)| before != after);
        self.affected.extend(changed.map(|((relay, _), _)| (relay, session.clone())));
        if !holders.is_empty() {
            table.insert(key, holders);
        }
        outcome
    }
}
