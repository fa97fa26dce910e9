//! The memory that peers can make a server hold.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use crate::error::{Error, Result};
use crate::peer::Principal;
use crate::sync::lock;

/// The part of a limit that each connection has for itself: 64 KiB of the default 128 MiB.
const PRIVATE_SHARE: usize = 2048;

/// Memory that the connections of a server share. Clones are the same budget.
///
/// A principal may hold at most as much as is still free. So one alone gets half, and none can take
/// the share of another.
///
/// ```
/// use acp_core::{Budget, agent::Principal};
///
/// let budget = Budget::new("server_bytes", 1000);
/// let account = budget.account(&Principal::owner(), "connection_bytes", 800);
/// let frame = account.reserve(400)?;
/// assert!(account.reserve(400).is_err());
/// drop(frame);
/// assert!(account.reserve(400).is_ok());
/// # Ok::<(), acp_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Budget(Arc<Pool>);

#[derive(Debug)]
struct Pool {
    limit: Limit,
    usage: Mutex<Usage>,
}

#[derive(Clone, Copy, Debug)]
struct Limit {
    name: &'static str,
    bytes: usize,
}

#[derive(Debug, Default)]
struct Usage {
    total: usize,
    by_principal: HashMap<Principal, usize>,
}

/// One connection's way into a [`Budget`]. Clones are the same account.
///
/// A little room is the account's own, so small things still fit when all else is taken.
#[derive(Clone, Debug)]
pub struct Account(Arc<Ledger>);

#[derive(Debug)]
struct Ledger {
    pool: Arc<Pool>,
    principal: Principal,
    limit: Limit,
    /// What it has of the pool. It changes only under the pool's lock.
    shared: AtomicUsize,
    private: AtomicUsize,
    private_limit: usize,
}

/// Bytes that count against an [`Account`] until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    ledger: Arc<Ledger>,
    shared: usize,
    private: usize,
}

impl Limit {
    fn error(self) -> Error {
        Error::limit(self.name, self.bytes)
    }
}

impl Budget {
    /// A budget of `bytes`. A refusal calls that limit `name`.
    pub fn new(name: &'static str, bytes: usize) -> Self {
        Self(Arc::new(Pool { limit: Limit { name, bytes }, usage: Mutex::default() }))
    }

    /// An account that may hold `bytes` of the budget. A refusal calls that limit `name`.
    pub fn account(&self, principal: &Principal, name: &'static str, bytes: usize) -> Account {
        Account(Arc::new(Ledger {
            pool: self.0.clone(),
            principal: principal.clone(),
            limit: Limit { name, bytes },
            shared: AtomicUsize::new(0),
            private: AtomicUsize::new(0),
            private_limit: bytes.min(self.0.limit.bytes) / PRIVATE_SHARE,
        }))
    }
}

impl Account {
    /// Counts `bytes` until the result is dropped.
    ///
    /// # Errors
    ///
    /// Of kind [`Limit`](crate::ErrorKind::Limit), if they do not fit.
    pub fn reserve(&self, bytes: usize) -> Result<Reservation> {
        let (ledger, mut reservation) = (&self.0, self.empty());
        let take = |used: usize| used.checked_add(bytes).filter(|all| *all <= ledger.private_limit);
        if ledger.private.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok() {
            reservation.private = bytes;
        } else {
            reservation.grow(bytes)?;
        }
        Ok(reservation)
    }

    /// A reservation of nothing, to [`grow`](Reservation::grow).
    pub fn empty(&self) -> Reservation {
        Reservation { ledger: self.0.clone(), shared: 0, private: 0 }
    }

    /// Whether it holds more than its limit, or its principal more than its share.
    pub fn is_exhausted(&self) -> bool {
        self.0.check(&lock(&self.0.pool.usage), 0).is_err()
    }
}

impl Ledger {
    fn check(&self, usage: &Usage, more: usize) -> Result<()> {
        if self.shared.load(Ordering::Relaxed).saturating_add(more) > self.limit.bytes {
            return Err(self.limit.error());
        }
        let own = usage.by_principal.get(&self.principal).copied().unwrap_or(0);
        let free = self.pool.limit.bytes.saturating_sub(usage.total.saturating_add(more));
        if own.saturating_add(more) > free { Err(self.pool.limit.error()) } else { Ok(()) }
    }

    fn adjust(&self, usage: &mut Usage, old: usize, new: usize) {
        self.shared.store(self.shared.load(Ordering::Relaxed) - old + new, Ordering::Relaxed);
        usage.total = usage.total - old + new;
        match usage.by_principal.get(&self.principal).copied().unwrap_or(0) - old + new {
            0 => usage.by_principal.remove(&self.principal),
            own => usage.by_principal.insert(self.principal.clone(), own),
        };
    }
}

impl Reservation {
    /// How many bytes it counts.
    pub fn bytes(&self) -> usize {
        self.shared + self.private
    }

    /// Counts `bytes` more.
    ///
    /// # Errors
    ///
    /// Of kind [`Limit`](crate::ErrorKind::Limit), if they do not fit. Nothing has changed then.
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        let mut usage = lock(&self.ledger.pool.usage);
        self.ledger.check(&usage, bytes)?;
        self.ledger.adjust(&mut usage, 0, bytes);
        self.shared += bytes;
        Ok(())
    }

    /// Counts what is held already and so cannot be refused, in place of what it counted before.
    pub fn set(&mut self, bytes: usize) {
        if bytes != self.shared {
            self.ledger.adjust(&mut lock(&self.ledger.pool.usage), self.shared, bytes);
            self.shared = bytes;
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.set(0);
        self.ledger.private.fetch_sub(self.private, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn refusal(account: &Account, bytes: usize) -> String {
        account.reserve(bytes).unwrap_err().to_string()
    }

    #[test]
    fn a_principal_leaves_room_for_others_and_small_things_always_fit() {
        let budget = Budget::new("server", 64 * MIB);
        let account = |name| budget.account(&Principal::new(name), "connection", 16 * MIB);
        let greedy = [account("a"), account("a")];
        let held = greedy.each_ref().map(|account| account.reserve(16 * MIB).unwrap());
        assert!(refusal(&greedy[0], MIB).contains("`connection`"));
        assert!(refusal(&account("a"), MIB).contains("`server`"));
        assert!(greedy[0].reserve(1000).is_ok() && account("b").reserve(16 * MIB).is_ok());

        drop(held);
        assert!(lock(&budget.0.usage).by_principal.is_empty());
    }
}
