//! The time during which a client is away, on a connection that may yet be resumed.

use std::time::Duration;

use super::state::{Connection, Timer};
use crate::agent::machine::message::ToSession;

impl Connection {
    pub(super) fn handle_away(&mut self, silent_for: Duration, now: Duration) {
        let since = *self.away_since.get_or_insert(now.saturating_sub(silent_for));
        self.timers.set(Timer::Unwatched, since.saturating_add(self.rpc.limits.unwatched()));
    }

    pub(super) fn handle_back(&mut self, now: Duration) {
        self.away_since = None;
        if !self.timers.is_set(&Timer::Unwatched) {
            self.tell_all(|| ToSession::Watched);
        }
        self.timers.clear(&Timer::Unwatched);
        self.restart_deadlines(now);
    }

    /// A local client cannot come back.
    pub(super) fn keeps_turns_for(&self) -> Duration {
        if self.peer.is_remote() { self.rpc.limits.keep_turns } else { Duration::ZERO }
    }

    /// What is left of that time for a client that leaves now.
    pub(super) fn time_to_keep_turns(&self, now: Duration) -> Duration {
        let spent = self.away_since.map_or(Duration::ZERO, |since| now.saturating_sub(since));
        self.keeps_turns_for().saturating_sub(spent)
    }
}
