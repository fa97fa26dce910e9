//! What a connection's streams count against the server's budgets.

use acp_core::resumable::Backlog;
use acp_core::{Account, Reservation};

/// How much of what a stream has written is kept for a client that does not acknowledge. It must cover
/// what can be on the way when a socket fails, and Linux lets a socket's buffer grow to 6 MiB.
const SPARE_BYTES: usize = 8 << 20;
/// The same, once such events have used up their part of the budget.
const LEAST_SPARE_BYTES: usize = 256 << 10;
/// What is held counts in steps of this size, since that takes a lock. It is also what a connection may hold
/// while the budget is used up.
const STEP: usize = 16 << 10;

/// The events that a plain client has been given are *spare*: they are needed only if its socket fails. An
/// idle connection is slow to give them up, so they have a smaller budget too, and cannot fill the other.
pub(super) struct Memory {
    all: Tally,
    spare: Option<Tally>,
}

struct Tally {
    cost: usize,
    account: Account,
    reservation: Reservation,
    is_short: bool,
}

impl Tally {
    fn new(account: Account) -> Self {
        Self { cost: 0, reservation: account.empty(), account, is_short: false }
    }

    fn in_steps(&self) -> usize {
        self.cost - self.cost % STEP
    }

    fn review(&mut self) {
        self.reservation.set(self.in_steps());
        self.is_short = self.account.is_exhausted();
    }
}

impl Memory {
    /// A resumable connection has no `spare` account, since it needs all that it keeps.
    pub(super) fn new(all: Account, spare: Option<Account>) -> Self {
        Self { all: Tally::new(all), spare: spare.map(Tally::new) }
    }

    /// Call this before a change to `backlog`, and [`add`](Self::add) after it.
    pub(super) fn subtract(&mut self, backlog: &Backlog) {
        self.all.cost -= backlog.cost();
        self.spare.iter_mut().for_each(|spare| spare.cost -= backlog.written_cost());
    }

    pub(super) fn add(&mut self, backlog: &Backlog) {
        self.all.cost += backlog.cost();
        self.spare.iter_mut().for_each(|spare| spare.cost += backlog.written_cost());
    }

    pub(super) fn is_review_due(&self) -> bool {
        let has_moved = |tally: &Tally| tally.in_steps() != tally.reservation.bytes();
        has_moved(&self.all) || self.spare.as_ref().is_some_and(has_moved)
    }

    /// Brings the budgets up to date, and looks whether they have room.
    pub(super) fn review(&mut self) {
        self.all.review();
        self.spare.iter_mut().for_each(Tally::review);
    }

    pub(super) fn is_short(&self) -> bool {
        self.all.is_short
    }

    pub(super) fn has_room(&self) -> bool {
        !self.all.is_short || self.all.cost < STEP
    }

    pub(super) fn is_needed_by_others(&self) -> bool {
        self.all.reservation.bytes() > 0 && self.all.account.is_exhausted()
    }

    /// How much of its written events each stream may keep now, unless its client acknowledges them.
    pub(super) fn spare_bytes(&self) -> Option<usize> {
        self.spare.as_ref().map(|spare| match (self.all.is_short, spare.is_short) {
            (true, _) => 0,
            (false, true) => LEAST_SPARE_BYTES,
            (false, false) => SPARE_BYTES,
        })
    }

    pub(super) fn must_drop_spare(&self) -> bool {
        self.spare
            .as_ref()
            .is_some_and(|spare| spare.cost > 0 && (self.all.is_short || spare.is_short))
    }
}
