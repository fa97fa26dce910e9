//! Frames on their way out, and how much of each sort is waiting.

use std::collections::VecDeque;

use acp_types::{Method, RequestId, SessionId};

use super::routes::{Routes, is_routable};
use crate::budget::Reservation;
use crate::streams::Route;

/// Unsent output is counted against the budget in steps of this size, since that takes a lock.
const BUDGET_STEP: usize = 64 << 10;

/// Why a frame is sent, which decides what bounds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// A request or a notification of the connection's. Senders wait while there is no room.
    Call,
    /// A session's output, which that session's credit bounds.
    Session,
    /// The answer to a request that was served. The request stays in flight until it is sent.
    Reply,
    /// The answer to a request that was not. Reading pauses while too many are unsent.
    Refusal,
}

/// A frame counts as sent once it is taken, so it is taken only when the transport is ready for it.
#[derive(Debug)]
pub(crate) struct Outbox {
    frames: VecDeque<(String, Class)>,
    unsent_by_class: [usize; 4],
    unsent_replies: usize,
    /// The bytes of all frames that were ever pushed, and of those that were taken or discarded.
    pushed: u64,
    taken: u64,
    /// The length of the frame that was taken last. The transport holds a large one until it is ready
    /// for the next, which a peer that reads slowly can put off for long.
    in_transport: usize,
    reservation: Reservation,
    /// Only if the transport has a stream for each session.
    routes: Option<Box<Routes>>,
    is_closed: bool,
}

impl Outbox {
    pub(crate) fn new(reservation: Reservation) -> Self {
        Self {
            frames: VecDeque::new(),
            unsent_by_class: [0; 4],
            unsent_replies: 0,
            pushed: 0,
            taken: 0,
            in_transport: 0,
            reservation,
            routes: None,
            is_closed: false,
        }
    }

    /// From now on, [`pop_route`](Self::pop_route) says where the frames belong.
    pub(crate) fn start_routing(&mut self) {
        self.routes = Some(Box::default());
    }

    pub(crate) fn is_routing(&self) -> bool {
        self.routes.is_some()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.frames.is_empty() && self.routes.as_ref().is_none_or(|routes| routes.is_empty())
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub(crate) fn unsent_bytes(&self, class: Class) -> usize {
        self.unsent_by_class[class as usize]
    }

    pub(crate) fn total_unsent_bytes(&self) -> usize {
        (self.pushed - self.taken) as usize
    }

    pub(crate) fn unsent_replies(&self) -> usize {
        self.unsent_replies
    }

    /// Marks the end of the queue, to ask [`bytes_before`](Self::bytes_before) later.
    pub(crate) fn mark(&self) -> u64 {
        self.pushed
    }

    /// How much of what was queued at `mark` is still unsent.
    pub(crate) fn bytes_before(&self, mark: u64) -> usize {
        mark.saturating_sub(self.taken) as usize
    }

    /// Queues a frame that belongs to no session.
    pub(crate) fn push(&mut self, frame: String, class: Class) {
        self.push_in(None, frame, class);
    }

    pub(crate) fn push_in(&mut self, session: Option<&SessionId>, frame: String, class: Class) {
        if !self.is_closed {
            if let Some(routes) = &mut self.routes {
                routes.note_frame(self.pushed, session);
            }
            self.unsent_by_class[class as usize] += frame.len();
            self.unsent_replies += usize::from(class == Class::Reply);
            self.pushed += frame.len() as u64;
            self.frames.push_back((frame, class));
            self.count();
        }
    }

    /// Has the answer to the peer's request `id` go to `session`.
    pub(super) fn route_answer(
        &mut self,
        id: &RequestId,
        method: Option<Method>,
        session: SessionId,
    ) {
        if let Some(routes) = &mut self.routes {
            routes.note_request(self.pushed, id, method, session);
        }
    }

    pub(super) fn push_answer(&mut self, id: &RequestId, frame: String, class: Class) {
        let Some(asked) = self.routes.as_mut().and_then(|routes| routes.take_request(id)) else {
            return self.push(frame, class);
        };
        self.push_in(Some(&asked.session), frame, class);
        if asked.is_loading {
            self.announce(Route::Loaded, &asked.session);
        }
    }

    /// Tells the transport what has become of `session`, in order with the frames.
    pub(crate) fn announce(&mut self, news: fn(SessionId) -> Route, session: &SessionId) {
        if let Some(routes) = self.routes.as_mut().filter(|_| is_routable(session)) {
            routes.push(self.pushed, news(session.clone()));
        }
    }

    /// What the transport must be told before the next frame.
    pub(crate) fn pop_route(&mut self) -> Option<Route> {
        self.routes.as_mut()?.pop(self.taken)
    }

    pub(crate) fn pop(&mut self) -> Option<String> {
        let Some((frame, class)) = self.frames.pop_front() else {
            // An idle connection keeps no room from its last burst.
            self.frames.shrink_to(16);
            self.in_transport = 0;
            self.count();
            return None;
        };
        self.unsent_by_class[class as usize] -= frame.len();
        self.unsent_replies -= usize::from(class == Class::Reply);
        self.taken += frame.len() as u64;
        self.in_transport = frame.len();
        self.count();
        Some(frame)
    }

    /// Discards what is queued and all that follows, because it can no longer be written.
    pub(crate) fn close(&mut self) {
        while self.pop().is_some() {}
        (self.routes, self.is_closed) = (None, true);
    }

    fn count(&mut self) {
        let unsent = self.total_unsent_bytes() + self.in_transport;
        self.reservation.set(unsent - unsent % BUDGET_STEP);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::Budget;
    use crate::peer::Principal;

    #[test]
    fn a_frame_counts_until_the_transport_asks_for_the_next() {
        let account = Budget::new("server", 1 << 30).account(&Principal::owner(), "own", 1 << 20);
        let mut outbox = Outbox::new(account.empty());
        outbox.push("x".repeat(1 << 20), Class::Session);
        assert!(outbox.pop().is_some() && account.reserve(1 << 19).is_err());
        assert!(outbox.pop().is_none() && account.reserve(1 << 19).is_ok());
    }
}
