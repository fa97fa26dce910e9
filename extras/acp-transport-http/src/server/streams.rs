//! A connection's streams: which one each frame goes on, and how much they may hold.

use std::collections::BTreeMap;
use std::task::{Poll, Waker};

use acp_core::Limits;
use acp_core::resumable::Backlog;
use acp_core::streams::{Pace, Route};
use acp_core::types::SessionId;
use acp_transport_ws::Refusal;
use bytes::Bytes;
use tokio::time::Instant;

use super::memory::Memory;
use super::refusal;
use super::stream::{ALLOWANCE, EMPTY_COMMENT, Mode, Reader, Stream};
use crate::wire::{StreamKey, can_have_stream};

pub(super) struct Streams {
    /// The connection's own is always there.
    all: BTreeMap<StreamKey, Entry>,
    most: usize,
    /// Where the service's frames belong at present.
    destination: StreamKey,
    is_resumable: bool,
    /// The cost of unwritten frames at which a session is made to wait.
    behind_from: usize,
    /// The paces that the service has yet to be told.
    news: BTreeMap<SessionId, Pace>,
    blocking: Option<Blocking>,
    last_ticket: u64,
    /// When a stream last got a reader, or gave one an event.
    pub(super) last_progress: Instant,
    memory: Memory,
}

/// The stream for which all output waits.
struct Blocking {
    stream: StreamKey,
    /// Whether it has taken nothing since the last review.
    is_still: bool,
}

struct Entry {
    stream: Stream,
    is_open: bool,
    /// How many requests to load the session are unanswered.
    loads: usize,
    /// Whether those and their replay go on the connection's stream, because this had no reader.
    is_diverted: bool,
    pace: Pace,
    /// How many events had been written at the last sweep.
    swept_at: u64,
    /// Whether it has been of no use since then.
    is_stale: bool,
}

impl Entry {
    fn new() -> Self {
        Self {
            stream: Stream::default(),
            is_open: false,
            loads: 0,
            is_diverted: false,
            pace: Pace::Flowing,
            swept_at: 0,
            is_stale: false,
        }
    }

    /// One that is left over from a closed session may never be read again. A frame joins those that wait
    /// there all the same, so that it does not pass them.
    fn takes_frames(&self, is_resumable: bool) -> bool {
        !self.is_diverted && (is_resumable || !self.is_unused() || self.stream.unwritten_cost() > 0)
    }

    fn is_unused(&self) -> bool {
        !self.is_open && self.loads == 0 && self.stream.reader.is_none()
    }
}

impl Streams {
    /// What a connection's account must allow, so that one unread stream stops no other.
    pub(super) fn most_bytes(limits: &Limits) -> usize {
        limits.frame_bytes.saturating_add(2 * ALLOWANCE)
    }

    pub(super) fn new(limits: &Limits, memory: Memory, is_resumable: bool) -> Self {
        Self {
            all: BTreeMap::from([(None, Entry { is_open: true, ..Entry::new() })]),
            // Some clients open one for each subagent too, or before a load that may fail.
            most: limits.sessions.saturating_mul(2).saturating_add(16),
            destination: None,
            is_resumable,
            behind_from: limits.unsent_bytes.clamp(1, ALLOWANCE / 4),
            news: BTreeMap::new(),
            blocking: None,
            last_ticket: 0,
            last_progress: Instant::now(),
            memory,
        }
    }

    pub(super) fn route(&mut self, route: Route) {
        match route {
            Route::To(session) => self.destination = session,
            Route::Opened(session) if can_have_stream(&session) => {
                self.entry(Some(session)).into_iter().for_each(|entry| entry.is_open = true);
            }
            Route::Closed(session) => self.change(&Some(session), |entry| entry.is_open = false),
            Route::Loading(session) if can_have_stream(&session) => {
                // The client of a resumable connection opens the stream, however long that takes.
                let is_resumable = self.is_resumable;
                if let Some(entry) = self.entry(Some(session)) {
                    if entry.loads == 0 {
                        entry.is_diverted = entry.stream.reader.is_none() && !is_resumable;
                    }
                    entry.loads += 1;
                }
            }
            Route::Loaded(session) => self.change(&Some(session), |entry| {
                entry.loads = entry.loads.saturating_sub(1);
                entry.is_diverted &= entry.loads > 0;
            }),
            _ => {}
        }
    }

    /// Whether the service may send another frame, of any size.
    pub(super) fn has_room(&self) -> bool {
        self.blocking.is_none() && self.memory.has_room()
    }

    /// A frame for a session that has no stream, such as the refusal of an unknown one, goes on the
    /// connection's.
    pub(super) fn push(&mut self, frame: String) {
        let (entry, is_own) = match self.all.get_mut(&self.destination) {
            Some(entry) if entry.takes_frames(self.is_resumable) => (entry, true),
            _ => (self.all.entry(None).or_insert_with(Entry::new), false),
        };
        self.memory.subtract(&entry.stream.backlog);
        entry.stream.push(frame);
        self.memory.add(&entry.stream.backlog);
        entry.is_stale = false;
        if entry.stream.unwritten_cost() >= self.behind_from {
            if entry.stream.is_overfull() && entry.pace != Pace::Stuck {
                let stream = self.destination.clone().filter(|_| is_own);
                self.blocking = Some(Blocking { stream, is_still: false });
            }
            self.review_pace(&self.destination.clone());
        }
        self.count();
    }

    pub(super) fn next_news(&mut self) -> Option<(SessionId, Pace)> {
        self.news.pop_first()
    }

    pub(super) fn has_news(&self) -> bool {
        !self.news.is_empty()
    }

    pub(super) fn has_reader(&self) -> bool {
        self.all.values().any(|entry| entry.stream.reader.is_some())
    }

    /// If `expects_readers`, a stream that has none counts too, since the streams of a client that is back are
    /// opened one by one.
    pub(super) fn is_delivering(&self, expects_readers: bool) -> bool {
        self.all.values().any(|Entry { stream, .. }| match stream.reader {
            Some(_) => stream.unwritten_cost() > 0,
            None => expects_readers && stream.backlog.cost() > 0,
        })
    }

    pub(super) fn holds_needed_memory(&self) -> bool {
        self.memory.is_needed_by_others()
    }

    /// Gives a stream a reader, and returns that one's ticket. One that names the last event that it has
    /// takes the place of any other, since the server may not know yet that a socket has failed.
    pub(super) fn open(
        &mut self,
        key: &StreamKey,
        last_event: Option<u64>,
    ) -> Result<u64, Refusal> {
        if last_event.is_some_and(|count| count > 0) && !self.all.contains_key(key) {
            return Err(refusal::NOT_KEPT);
        }
        if key.as_ref().is_some_and(|session| !can_have_stream(session)) {
            return Err(refusal::BAD_SESSION_ID);
        }
        (self.last_ticket, self.last_progress) = (self.last_ticket + 1, Instant::now());
        let (ticket, is_resumable) = (self.last_ticket, self.is_resumable);
        self.entry(key.clone()).ok_or(refusal::TOO_MANY_STREAMS)?;
        let mut opened = Ok(ticket);
        self.change(key, |Entry { stream, is_stale, .. }| {
            match last_event.or(is_resumable.then(|| stream.backlog.forgotten())) {
                Some(count) if !stream.backlog.rewind(count) => opened = Err(refusal::NOT_KEPT),
                None if stream.reader.is_some() => opened = Err(refusal::HAS_READER),
                _ => (stream.reader, *is_stale) = (Some(Reader::new(ticket)), false),
            }
        });
        opened
    }

    /// The next bytes for a reader, or their end. `last` is the reason why the connection is over.
    pub(super) fn poll_write(
        &mut self,
        key: &StreamKey,
        ticket: u64,
        last: Option<&str>,
        waker: &Waker,
    ) -> Poll<Option<Bytes>> {
        if !self.is_reader(key, ticket) {
            return Poll::Ready(None);
        }
        let ask_after = if self.memory.is_short() { 1 } else { Backlog::WINDOW / 4 };
        let mode = match last {
            Some(reason) => Mode::Last(reason),
            None if self.is_resumable => Mode::Acknowledged { ask_after },
            None => Mode::Plain,
        };
        let spare_bytes = self.memory.spare_bytes();
        let (mut chunk, mut has_moved) = (Vec::new(), false);
        self.change(key, |Entry { stream, .. }| {
            let was_waiting = stream.unwritten_cost() > 0;
            chunk = stream.write(mode, waker);
            // A mere comment shows nothing of a client that has stopped acknowledging.
            has_moved = was_waiting && chunk.len() > EMPTY_COMMENT.len();
            spare_bytes.into_iter().for_each(|bytes| stream.backlog.keep_last(bytes));
        });
        if has_moved {
            self.last_progress = Instant::now();
            self.blocking.iter_mut().for_each(|it| it.is_still &= it.stream != *key);
        }
        if chunk.is_empty() { Poll::Pending } else { Poll::Ready(Some(chunk.into())) }
    }

    pub(super) fn is_reader(&self, key: &StreamKey, ticket: u64) -> bool {
        let reader = self.all.get(key).and_then(|entry| entry.stream.reader.as_ref());
        reader.is_some_and(|reader| reader.ticket == ticket)
    }

    pub(super) fn dismiss_reader(&mut self, key: &StreamKey) {
        self.change(key, |entry| entry.stream.reader = None);
    }

    pub(super) fn dismiss_readers(&mut self) {
        self.change_all(|entry| entry.stream.reader = None);
    }

    /// A count that is out of date does no harm.
    pub(super) fn acknowledge(&mut self, key: &StreamKey, count: u64) {
        self.change(key, |Entry { stream, .. }| {
            if count <= stream.backlog.written() && stream.backlog.acknowledge(count) {
                stream.wake_reader();
            }
        });
    }

    pub(super) fn ping(&mut self) {
        self.all.values_mut().for_each(|entry| entry.stream.ping());
        self.review_memory();
    }

    /// Call this at intervals. A session's stream that has held up all output from one call to the next
    /// is stuck, and does so no longer.
    pub(super) fn review_blocking(&mut self) {
        let Some(Blocking { stream: key, is_still }) = &mut self.blocking else { return };
        if std::mem::replace(is_still, true)
            && let Some(entry) = self.all.get_mut(key)
            && let Some(session) = key.take()
        {
            (entry.pace, self.blocking) = (Pace::Stuck, None);
            self.news.insert(session, Pace::Stuck);
        }
    }

    /// Call this at long intervals. It drops what was old at the last call: events that a reader has been
    /// given, and streams that are not in use.
    pub(super) fn sweep(&mut self) {
        let stale = self.all.iter().filter(|(_, entry)| entry.is_stale && entry.is_unused());
        stale
            .map(|(key, _)| key.clone())
            .collect::<Vec<_>>()
            .iter()
            .for_each(|key| self.remove(key));
        let is_resumable = self.is_resumable;
        self.change_all(|entry| {
            entry.is_stale = entry.is_unused();
            let Stream { backlog, reader, .. } = &mut entry.stream;
            if reader.is_some() && !is_resumable {
                backlog.acknowledge(entry.swept_at.min(backlog.written()));
                entry.swept_at = backlog.written();
            }
        });
    }

    /// Drops every event, and ends every response.
    pub(super) fn clear(&mut self) {
        self.all.values().for_each(|entry| self.memory.subtract(&entry.stream.backlog));
        (self.all, self.blocking) = (BTreeMap::new(), None);
        self.count();
    }

    /// Makes the stream if there is none. At the limit, one that is not in use makes room.
    fn entry(&mut self, key: StreamKey) -> Option<&mut Entry> {
        if !self.all.contains_key(&key) && self.all.len() > self.most {
            let (unused, _) = self.all.iter().find(|(_, entry)| entry.is_unused())?;
            self.remove(&unused.clone());
        }
        Some(self.all.entry(key).or_insert_with(Entry::new))
    }

    fn remove(&mut self, key: &StreamKey) {
        let Some(entry) = self.all.remove(key) else { return };
        self.memory.subtract(&entry.stream.backlog);
        self.blocking.take_if(|blocking| blocking.stream == *key);
        if let Some(session) = key.clone().filter(|_| entry.pace != Pace::Flowing) {
            self.news.insert(session, Pace::Flowing);
        }
        self.count();
    }

    /// Changes a stream, if it is there, and draws the consequences.
    fn change(&mut self, key: &StreamKey, change: impl FnOnce(&mut Entry)) {
        let Some(entry) = self.all.get_mut(key) else { return };
        self.memory.subtract(&entry.stream.backlog);
        change(entry);
        let backlog = &entry.stream.backlog;
        self.memory.add(backlog);
        if entry.is_unused() && backlog.cost() == 0 && backlog.written() == 0 {
            return self.remove(key);
        }
        if !entry.stream.is_overfull() {
            self.blocking.take_if(|blocking| blocking.stream == *key);
        }
        if entry.pace != Pace::Flowing {
            self.review_pace(key);
        } else if key.is_none() {
            let waiting =
                self.all.iter().filter(|(_, it)| it.is_diverted && it.pace != Pace::Flowing);
            let waiting: Vec<_> = waiting.map(|(key, _)| key.clone()).collect();
            waiting.iter().for_each(|key| self.review_pace(key));
        }
        self.count();
    }

    fn change_all(&mut self, change: impl Fn(&mut Entry)) {
        for key in self.all.keys().cloned().collect::<Vec<_>>() {
            self.change(&key, &change);
        }
    }

    /// A session goes on when half of what made it wait has been written.
    fn review_pace(&mut self, key: &StreamKey) {
        let own_cost = self.all.get(&None).map_or(0, |own| own.stream.unwritten_cost());
        let (Some(session), Some(entry)) = (key, self.all.get_mut(key)) else { return };
        let waiting = if entry.is_diverted { own_cost } else { entry.stream.unwritten_cost() };
        entry.pace = match entry.pace {
            Pace::Flowing if waiting >= self.behind_from => Pace::Behind,
            Pace::Behind | Pace::Stuck if waiting <= self.behind_from / 2 => Pace::Flowing,
            Pace::Stuck if !entry.stream.is_overfull() => Pace::Behind,
            _ => return,
        };
        self.news.insert(session.clone(), entry.pace);
    }

    fn count(&mut self) {
        if self.memory.is_review_due() {
            self.review_memory();
        }
    }

    fn review_memory(&mut self) {
        self.memory.review();
        if let Some(bytes) = self.memory.spare_bytes().filter(|_| self.memory.must_drop_spare()) {
            for Entry { stream, .. } in self.all.values_mut() {
                self.memory.subtract(&stream.backlog);
                stream.backlog.keep_last(bytes);
                self.memory.add(&stream.backlog);
            }
            self.memory.review();
        }
    }
}
