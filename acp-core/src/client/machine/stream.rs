//! The sessions' streams: what enters them, and how unread events hold the agent back.

use std::task::Poll;
use std::time::Duration;

use acp_types::{Meta, SessionNotification, SessionUpdate};

use super::event::{Event, Origin, SessionEvent};
use super::ids::SessionKey;
use super::inbox::EVENT_BYTES;
use super::session::{Phase, Way};
use super::state::{ClientMachine, EarlyUpdate};
use crate::error::Error;

impl ClientMachine {
    /// A session's next event, or `None` once it has ended and all are read. After `Pending`,
    /// [`Event::Readable`] says when to read again.
    pub fn read(&mut self, session: SessionKey) -> Poll<Option<SessionEvent>> {
        let (key, Some(session)) = (session, self.sessions.get_mut(&session)) else {
            return Poll::Ready(None);
        };
        while let Some((event, bytes)) = session.inbox.pop() {
            self.unread_bytes -= bytes;
            // A question that is already settled is not put to the user.
            if !matches!(&event, SessionEvent::Permission(id, _) if !self.questions.contains_key(id))
            {
                return Poll::Ready(Some(event));
            }
        }
        if session.origin() == Origin::Idle {
            session.inbox.shrink();
        }
        if session.has_ended() {
            return Poll::Ready(None);
        }
        session.is_reader_waiting = true;
        if session.is_starved() {
            self.starved.insert(key);
        }
        Poll::Pending
    }

    /// Whether to read another frame. Not reading is the only way to slow an agent down, and it slows
    /// all its sessions. So what is unread may pass the soft limit while somebody waits:
    ///
    /// | Who waits | Reading goes on |
    /// | --- | --- |
    /// | Nobody | Up to [`unread_bytes_soft`](crate::Limits::unread_bytes_soft) |
    /// | The reader of a turn or a load | Up to half of [`unread_bytes_hard`](crate::Limits::unread_bytes_hard) |
    /// | A call, a cancel or a sender | Always, since its user may read no events until it is over |
    pub fn wants_input(&self) -> bool {
        let limits = &self.rpc.limits;
        self.rpc.wants_input()
            && (self.unread_bytes <= limits.unread_bytes_soft
                || (!self.starved.is_empty() && self.unread_bytes <= limits.unread_bytes_hard / 2)
                || !self.awaited.is_empty()
                || self.poll_deadline().is_some()
                || self.is_sender_waiting)
    }

    /// The memory that all sessions' unread events hold.
    pub fn unread_bytes(&self) -> usize {
        self.unread_bytes
    }

    /// Updates may come outside any turn (GAP-10), after a cancel (CANCEL-6), and before the answer
    /// that gives a new session's id (GAP-11).
    pub(super) fn receive_update(
        &mut self,
        notification: SessionNotification,
        bytes: usize,
        now: Duration,
    ) {
        if let Some(&key) = self.keys.get(&notification.session_id) {
            if self.poll_deadline().is_some()
                && self
                    .sessions
                    .get(&key)
                    .is_some_and(|it| matches!(it.phase, Phase::Queued { .. }))
            {
                // This is the history of the load that was given up.
                return self.extend_queued_opening(key, now);
            }
            self.push_update(key, notification.update, notification.meta, bytes);
        } else if let Some(&newest) = self.creating.last()
            // The rest of a history that was given up could pass the limit, and fail the new session.
            && self.abandoned_load(&notification.session_id).is_none()
        {
            self.unread_bytes += EVENT_BYTES + bytes;
            self.early_updates.push(EarlyUpdate { notification, bytes, newest });
        }
    }

    /// Gives a session the updates that came before its id, and drops those that no session can get.
    pub(super) fn stop_creating(&mut self, key: SessionKey) {
        if !self.creating.remove(&key) {
            return;
        }
        let id = self.sessions.get(&key).and_then(|session| session.id.clone());
        for early in std::mem::take(&mut self.early_updates) {
            let is_ours =
                key <= early.newest && id.as_ref() == Some(&early.notification.session_id);
            if !is_ours && self.creating.first().is_some_and(|oldest| *oldest <= early.newest) {
                self.early_updates.push(early);
                continue;
            }
            self.unread_bytes -= EVENT_BYTES + early.bytes;
            if is_ours {
                let SessionNotification { update, meta, .. } = early.notification;
                self.push_update(key, update, meta, early.bytes);
            }
        }
    }

    pub(super) fn push_update(
        &mut self,
        key: SessionKey,
        mut update: SessionUpdate,
        meta: Option<Meta>,
        bytes: usize,
    ) {
        if let Some(session) = self.sessions.get_mut(&key).filter(|session| !session.has_ended()) {
            session.note_settings(&mut update);
            let origin = session.origin();
            self.push_event(key, SessionEvent::Update { update, origin, meta }, bytes);
        }
    }

    pub(super) fn push_event(&mut self, key: SessionKey, event: SessionEvent, bytes: usize) {
        if let Some(session) = self.sessions.get_mut(&key) {
            self.unread_bytes += session.inbox.push(event, bytes);
            if session.is_reader_waiting {
                self.wake_reader(key);
            }
        }
    }

    pub(super) fn wake_reader(&mut self, key: SessionKey) {
        if self.sessions.get_mut(&key).is_some_and(|it| std::mem::take(&mut it.is_reader_waiting)) {
            self.starved.remove(&key);
            self.events.push_back(Event::Readable(key));
        }
    }

    pub(super) fn discard_unread(&mut self, key: SessionKey) {
        if let Some(session) = self.sessions.get_mut(&key) {
            self.unread_bytes -= std::mem::take(&mut session.inbox).bytes();
        }
    }

    /// An opening can fail by itself and lose nothing. An open session cannot drop its events, so if
    /// those are too many, the connection ends.
    pub(super) fn enforce_unread_limit(&mut self) {
        let limit = self.rpc.limits.unread_bytes_hard;
        while self.unread_bytes > limit && !self.is_done() {
            let error = Error::limit("unread_bytes_hard", limit);
            match self.largest_opening() {
                Some(key) => {
                    self.discard_unread(key);
                    self.walk_away(key, &error);
                }
                None => self.handle_end(error, true),
            }
        }
    }

    /// The session that is being opened and has the most unread, if any has some.
    fn largest_opening(&self) -> Option<SessionKey> {
        let early = self.early_updates.iter().map(|early| EVENT_BYTES + early.bytes).sum();
        let sizes = self.sessions.iter().filter_map(|(key, session)| match session.phase {
            Phase::Opening { way: Way::New, .. } => Some((early, *key)),
            Phase::Opening { .. } => Some((session.inbox.bytes(), *key)),
            _ => None,
        });
        sizes.max().filter(|(bytes, _)| *bytes > 0).map(|(_, key)| key)
    }
}
