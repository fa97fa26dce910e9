//! A client's frames for the sessions that it has claimed and may not use yet.

use std::collections::BTreeMap;

use acp_types::{RequestId, SessionId};

use crate::budget::{Account, Reservation};
use crate::error::Result;
use crate::limits::at_most;

/// One queue for each such session, so that the others do not wait.
pub(super) struct Queues {
    by_session: BTreeMap<SessionId, Vec<Queued>>,
    account: Account,
    bytes: usize,
    most_bytes: usize,
    is_overfull: bool,
}

pub(super) struct Queued {
    /// `None` for a notification.
    pub(super) id: Option<RequestId>,
    pub(super) frame: String,
    reservation: Reservation,
}

/// A frame counts with its place in the queue, so that a flood of tiny ones is bounded too.
fn cost(frame: &str) -> usize {
    frame.len() + 2 * size_of::<Queued>()
}

impl Queues {
    pub(super) fn new(account: Account, most_bytes: usize) -> Self {
        Self { by_session: BTreeMap::new(), account, bytes: 0, most_bytes, is_overfull: false }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_session.is_empty()
    }

    pub(super) fn contains(&self, session: &SessionId) -> bool {
        self.by_session.contains_key(session)
    }

    /// Whether the client must not be read until a queue has been taken.
    pub(super) fn is_overfull(&self) -> bool {
        self.is_overfull
    }

    /// Fails if the request does not fit.
    pub(super) fn push_request(
        &mut self,
        session: &SessionId,
        id: &RequestId,
        frame: String,
    ) -> Result<()> {
        let reservation = self.reserve(&frame)?;
        self.push(session, Queued { id: Some(id.clone()), frame, reservation });
        Ok(())
    }

    /// A notification cannot be refused, so one that does not fit makes the queues overfull.
    pub(super) fn push_notification(&mut self, session: &SessionId, frame: String) {
        let reservation = self.reserve(&frame).unwrap_or_else(|_| {
            self.is_overfull = true;
            let mut overdraft = self.account.empty();
            overdraft.set(cost(&frame));
            overdraft
        });
        self.push(session, Queued { id: None, frame, reservation });
    }

    pub(super) fn remove_request(&mut self, session: &SessionId, id: &RequestId) {
        let Some(queue) = self.by_session.get_mut(session) else { return };
        if let Some(place) = queue.iter().position(|queued| queued.id.as_ref() == Some(id)) {
            self.bytes -= queue.remove(place).reservation.bytes();
        }
    }

    /// Ends the session's queue, and returns what was in it.
    pub(super) fn take(&mut self, session: &SessionId) -> Vec<Queued> {
        let Some(queue) = self.by_session.remove(session) else { return Vec::new() };
        self.bytes -= queue.iter().map(|queued| queued.reservation.bytes()).sum::<usize>();
        self.is_overfull = false;
        queue
    }

    fn reserve(&self, frame: &str) -> Result<Reservation> {
        at_most("request_bytes", self.most_bytes, self.bytes + cost(frame))?;
        self.account.reserve(cost(frame))
    }

    fn push(&mut self, session: &SessionId, queued: Queued) {
        self.bytes += queued.reservation.bytes();
        self.by_session.entry(session.clone()).or_default().push(queued);
    }
}
