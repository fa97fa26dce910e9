//! The sessions' streams: what enters them, and how unread events hold the agent back.

use std::task::Poll;

use acp_types::{Meta, SessionNotification, SessionUpdate};

use super::event::{Event, Origin, SessionEvent};
use super::ids::SessionKey;
use super::inbox::EVENT_BYTES;
use super::session::{Phase, Way};
use super::state::{ClientMachine, EarlyNews, News};
use crate::error::Error;

impl ClientMachine {
    /// A session's next event, or `None` once it has ended and all are read. After `Pending`,
    /// [`Event::Readable`] says when to read again.
    pub fn read(&mut self, session: SessionKey) -> Poll<Option<SessionEvent>> {
        if self.listener == Some(session)
            && let Some(news) = self.take_link_news()
        {
            return Poll::Ready(Some(news));
        }
        let (key, Some(session)) = (session, self.sessions.get_mut(&session)) else {
            return Poll::Ready(None);
        };
        while let Some((event, bytes)) = session.inbox.pop() {
            self.unread_bytes -= bytes;
            // A question that is already settled is not put to the user.
            if !matches!(&event, SessionEvent::Permission(id, _) | SessionEvent::Elicitation(id, _)
                if !self.questions.contains_key(id))
            {
                return Poll::Ready(Some(event));
            }
        }
        #[cfg(feature = "v2")]
        if session.reading.as_ref().is_some_and(|reading| reading.has_waiting())
            && !self.content_delays.is_set(&key)
        {
            self.flush_waiting(key);
            return self.read(key);
        }
        if session.is_listener
            && let Some(cause) = self.dropped.pop()
        {
            return Poll::Ready(Some(SessionEvent::Dropped(cause)));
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

    /// While this is on, a session's stream gets no messages, tool calls or plans, but still its
    /// settings, commands and notices. A history that is skipped takes no memory.
    pub fn skip_conversation(&mut self, session: SessionKey, is_on: bool) {
        if let Some(session) = self.sessions.get_mut(&session) {
            session.skips_conversation = is_on;
        }
    }

    /// How many updates of its conversation a session has been sent, which tells whether the agent has
    /// fallen silent.
    pub fn update_count(&self, session: SessionKey) -> u64 {
        self.sessions.get(&session).map_or(0, |session| session.updates)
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
                || self.agents_deadline().is_some()
                || self.is_sender_waiting)
    }

    /// The memory that all sessions' unread events hold.
    pub fn unread_bytes(&self) -> usize {
        self.unread_bytes
    }

    /// Updates may come outside any turn (GAP-10), and after a cancel (CANCEL-6).
    pub(super) fn receive_update(&mut self, notification: Box<SessionNotification>, bytes: usize) {
        let key = self.keys.get(&notification.session_id).copied();
        let Some(key) = key.filter(|key| self.agents_deadline().is_none() || !self.is_queued(*key))
        else {
            return self.receive_news(News::Update(notification), bytes);
        };
        self.push_update(key, notification.update, notification.meta, bytes);
    }

    /// News may come before the answer that gives a new session's id (GAP-11).
    pub(super) fn receive_news(&mut self, news: News, bytes: usize) {
        if let Some(key) = self.stream_of(news.session()) {
            self.push_news(key, news, bytes);
        } else if let Some(&newest) = self.creating.last()
            // The rest of a history that was given up could pass the limit, and fail the new session.
            && self.abandoned_load(news.session()).is_none()
        {
            self.unread_bytes += EVENT_BYTES + bytes;
            self.early_news.push(EarlyNews { news, bytes, newest });
        } else {
            self.drop_news(&news);
        }
    }

    /// A custom notification still reaches its handler.
    fn drop_news(&mut self, news: &News) {
        if !matches!(news, News::Custom(..)) {
            self.report_unknown("an update", news.session());
        }
    }

    /// Gives a session the news that came before its id, and drops what no session can get.
    pub(super) fn stop_creating(&mut self, key: SessionKey) {
        if !self.creating.remove(&key) {
            return;
        }
        for early in std::mem::take(&mut self.early_news) {
            let is_ours = key <= early.newest && self.stream_of(early.news.session()) == Some(key);
            if !is_ours && self.creating.first().is_some_and(|oldest| *oldest <= early.newest) {
                self.early_news.push(early);
                continue;
            }
            self.unread_bytes -= EVENT_BYTES + early.bytes;
            if is_ours {
                self.push_news(key, early.news, early.bytes);
            } else {
                self.drop_news(&early.news);
            }
        }
    }

    fn is_queued(&self, key: SessionKey) -> bool {
        self.sessions.get(&key).is_some_and(|it| matches!(it.phase, Phase::Queued { .. }))
    }

    pub(super) fn push_news(&mut self, key: SessionKey, news: News, bytes: usize) {
        if self.is_queued(key) {
            // This is the history of the load that was given up.
            return self.extend_queued_opening(key, self.now);
        }
        let Some(session) = self.sessions.get_mut(&key) else { return };
        let event = match news {
            News::Custom(_, call) => SessionEvent::Notification(call),
            #[cfg(feature = "v2")]
            News::V2(notification) => return self.read_update(key, notification, bytes),
            News::Update(own) if session.id.as_ref() == Some(&own.session_id) => {
                return self.push_update(key, own.update, own.meta, bytes);
            }
            News::Update(notification) => {
                if let SessionUpdate::SubagentUpdate(child) = &notification.update {
                    self.subagents.note(key, Some(&notification.session_id), child);
                }
                let Some(origin) = session.admit(&notification.update) else { return };
                SessionEvent::SubagentUpdate(notification, origin)
            }
        };
        self.push_event(key, event, bytes);
    }

    pub(super) fn push_update(
        &mut self,
        key: SessionKey,
        mut update: SessionUpdate,
        meta: Option<Meta>,
        bytes: usize,
    ) {
        if let Some(session) = self.sessions.get_mut(&key).filter(|session| !session.has_ended()) {
            match &update {
                SessionUpdate::SubagentUpdate(child) => self.subagents.note(key, None, child),
                _ => session.note_settings(&mut update),
            }
            #[cfg(feature = "v2")]
            let may_change_mode = matches!(update, SessionUpdate::ConfigOptionUpdate(_));
            if let Some(origin) = session.admit(&update) {
                self.push_event(key, SessionEvent::Update { update, origin, meta }, bytes);
            }
            #[cfg(feature = "v2")]
            if may_change_mode {
                self.follow_mode(key);
            }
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
        let early = self.early_news.iter().map(|early| EVENT_BYTES + early.bytes).sum();
        let sizes = self.sessions.iter().filter_map(|(key, session)| match session.phase {
            Phase::Opening { way: Way::New | Way::Fork, .. } => Some((early, *key)),
            Phase::Opening { .. } => Some((session.inbox.bytes(), *key)),
            _ => None,
        });
        sizes.max().filter(|(bytes, _)| *bytes > 0).map(|(_, key)| key)
    }
}
