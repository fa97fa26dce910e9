//! What an agent is doing in each session, where no open request shows that.

use std::collections::BTreeMap;

use acp_types::SessionId;

use crate::budget::{Account, Reservation};

/// What an agent says of the work in a session or a subagent. It replaces the report before it.
pub(super) struct Report {
    pub(super) session: SessionId,
    pub(super) has_turn: bool,
    /// Whether it lists work that a cancel does not stop.
    pub(super) has_background: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Work {
    pub(super) turn: Option<Turn>,
    pub(super) has_background: bool,
    /// The number of the relay's own request to close the session, until that is answered.
    pub(super) closing: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turn {
    /// A prompt has been accepted, and the agent has yet to say that it is at work.
    Promised,
    Running,
}

/// A session in which nothing goes on has no entry.
pub(super) struct WorkTable {
    by_session: BTreeMap<SessionId, (Work, Reservation)>,
    account: Account,
}

impl WorkTable {
    pub(super) fn new(account: Account) -> Self {
        Self { by_session: BTreeMap::new(), account }
    }

    pub(super) fn len(&self) -> usize {
        self.by_session.len()
    }

    pub(super) fn contains(&self, session: &SessionId) -> bool {
        self.by_session.contains_key(session)
    }

    pub(super) fn get(&self, session: &SessionId) -> Work {
        self.by_session.get(session).map(|(work, _)| *work).unwrap_or_default()
    }

    pub(super) fn set(&mut self, session: &SessionId, work: Work) {
        if work == Work::default() {
            self.by_session.remove(session);
        } else {
            let mut memory = self.account.empty();
            memory.set(2 * size_of::<(SessionId, Work, Reservation)>() + session.as_str().len());
            self.by_session.insert(session.clone(), (work, memory));
        }
    }

    /// The sessions that have a turn.
    pub(super) fn turns(&self) -> impl Iterator<Item = &SessionId> {
        self.sessions(|work| work.turn.is_some())
    }

    /// The session that the relay's request of this number closes.
    pub(super) fn closed_by(&self, number: i64) -> Option<&SessionId> {
        self.sessions(move |work| work.closing == Some(number)).next()
    }

    fn sessions(&self, is_meant: impl Fn(&Work) -> bool) -> impl Iterator<Item = &SessionId> {
        self.by_session.iter().filter(move |(_, (work, _))| is_meant(work)).map(|(id, _)| id)
    }
}
