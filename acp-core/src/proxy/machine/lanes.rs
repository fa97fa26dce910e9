//! The messages that wait for the layers, or behind one that does.
//!
//! Each side has a lane for each session and one for what belongs to none. A lane exists only while it has a
//! message, so where there is none, a frame can pass at once.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use acp_types::{RequestId, SessionId};

use super::jobs::Ticket;
use crate::budget::Reservation;
use crate::proxy::side::Side;

/// About what a lane and its job take, apart from the message that is held.
const JOB_BYTES: usize = 2048;
/// The lanes count against the budget in steps of this size, since that takes a lock.
const BUDGET_STEP: usize = 64 << 10;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LaneId {
    pub(super) from: Side,
    pub(super) session: Option<SessionId>,
}

/// `handled` is the method's name if a layer has a handler for it. A request or an answer is passed over
/// if the request no longer has its `ticket`.
pub(super) enum Waiting {
    Request {
        id: RequestId,
        ticket: Ticket,
        handled: Option<&'static str>,
        frame: String,
    },
    Notification {
        handled: Option<&'static str>,
        session: Option<SessionId>,
        frame: String,
    },
    /// To a request of the client's.
    Answer {
        id: RequestId,
        ticket: Ticket,
        frame: String,
    },
    /// The news for the client's transport that a session's stream gets nothing more.
    Closed(SessionId),
}

impl Waiting {
    /// A frame counts with its place in the lane, so that a flood of tiny ones is bounded too.
    fn bytes(&self) -> usize {
        let text = match self {
            Self::Request { frame, .. }
            | Self::Notification { frame, .. }
            | Self::Answer { frame, .. } => frame.as_str(),
            Self::Closed(session) => session.as_str(),
        };
        text.len() + 2 * size_of::<Self>()
    }
}

#[derive(Default)]
struct Lane {
    /// The size of the message that a layer holds, and that the others wait for.
    held: Option<usize>,
    waiting: VecDeque<Waiting>,
}

pub(super) struct Lanes {
    by_id: BTreeMap<LaneId, Lane>,
    /// Those whose first message may be free to go.
    ready: BTreeSet<LaneId>,
    /// The client's `initialize`, until it is answered. Its other calls wait for that, since the answer
    /// says which shape they have.
    greeting: Option<RequestId>,
    bytes_by_side: [usize; 2],
    memory: Reservation,
}

impl Lanes {
    pub(super) fn new(memory: Reservation) -> Self {
        let (by_id, ready) = Default::default();
        Self { by_id, ready, greeting: None, bytes_by_side: [0; 2], memory }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    pub(super) fn contains(&self, lane: &LaneId) -> bool {
        self.by_id.contains_key(lane)
    }

    /// What the messages from that side take, with those that the layers hold.
    pub(super) fn bytes(&self, from: Side) -> usize {
        self.bytes_by_side[from as usize]
    }

    pub(super) fn has_any(&self, from: Side) -> bool {
        self.bytes(from) > 0
    }

    pub(super) fn push(&mut self, id: LaneId, waiting: Waiting) {
        self.recount(id.from, 0, waiting.bytes());
        let lane = self.by_id.entry(id.clone()).or_default();
        lane.waiting.push_back(waiting);
        if lane.held.is_none() {
            self.ready.insert(id);
        }
    }

    /// The next message that waits for nothing. The rest of its lane follow, unless it is [held](Self::hold).
    pub(super) fn pop(&mut self) -> Option<(LaneId, Waiting)> {
        loop {
            let id = self.ready.first()?.clone();
            let is_stopped = id.from == Side::Client && self.is_greeting();
            let lane = self.by_id.get_mut(&id).filter(|lane| lane.held.is_none() && !is_stopped);
            match lane.map(|lane| lane.waiting.pop_front()) {
                Some(Some(waiting)) => {
                    self.recount(id.from, waiting.bytes(), 0);
                    return Some((id, waiting));
                }
                Some(None) => drop(self.by_id.remove(&id)),
                None => {}
            }
            self.ready.pop_first();
        }
    }

    /// A layer has the `frame` that has just left this lane.
    pub(super) fn hold(&mut self, id: &LaneId, frame: &str) {
        if let Some(lane) = self.by_id.get_mut(id) {
            let bytes = *lane.held.insert(frame.len() + JOB_BYTES);
            self.recount(id.from, 0, bytes);
        }
    }

    pub(super) fn release(&mut self, id: LaneId) {
        if let Some(bytes) = self.by_id.get_mut(&id).and_then(|lane| lane.held.take()) {
            self.recount(id.from, bytes, 0);
            self.ready.insert(id);
        }
    }

    pub(super) fn is_greeting(&self) -> bool {
        self.greeting.is_some()
    }

    pub(super) fn start_greeting(&mut self, id: &RequestId) {
        self.greeting = Some(id.clone());
    }

    /// The client's request `id` has an answer.
    pub(super) fn note_answer(&mut self, id: &RequestId) {
        if self.greeting.take_if(|greeting| greeting == id).is_some() {
            self.ready.extend(self.by_id.keys().cloned());
        }
    }

    pub(super) fn clear(&mut self) {
        (self.by_id, self.ready, self.greeting, self.bytes_by_side) = Default::default();
        self.memory.set(0);
    }

    fn recount(&mut self, from: Side, less: usize, more: usize) {
        self.bytes_by_side[from as usize] = self.bytes(from) - less + more;
        let total: usize = self.bytes_by_side.iter().sum();
        self.memory.set(total - total % BUDGET_STEP);
    }
}
