//! How a server's end gets its next socket.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::SystemTime;

use crate::sync::lock;

/// A server's hold on a [`Resumable`](super::Resumable) that is being served. Clones are the same.
pub struct Resumer<S>(Arc<Mutex<State<S>>>);

struct State<S> {
    socket: Option<S>,
    is_closed: bool,
    away_since: Option<SystemTime>,
    waker: Option<Waker>,
}

impl<S> Resumer<S> {
    /// One for [`Resumable::server`](super::Resumable::server).
    pub fn new() -> Self {
        let state = State { socket: None, is_closed: false, away_since: None, waker: None };
        Self(Arc::new(Mutex::new(state)))
    }

    /// Has the connection go on over `socket`. Nothing more is read from the one before.
    pub fn resume(&self, socket: S) {
        self.change(|state| state.socket = (!state.is_closed).then_some(socket));
    }

    /// Takes no more sockets. The connection ends with its present one, or at once if it is away.
    pub fn close(&self) {
        self.change(|state| state.is_closed = true);
    }

    /// Whether the connection can no longer be resumed.
    pub fn is_closed(&self) -> bool {
        lock(&self.0).is_closed
    }

    /// Since when the client has been away, if it is.
    pub fn away_since(&self) -> Option<SystemTime> {
        lock(&self.0).away_since
    }

    fn change(&self, change: impl FnOnce(&mut State<S>)) {
        let mut state = lock(&self.0);
        change(&mut state);
        let waker = state.waker.clone();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }

    pub(super) fn set_waker(&self, waker: Waker) {
        lock(&self.0).waker = Some(waker);
    }

    /// The new socket if there is one, and whether no other will come.
    pub(super) fn take(&self) -> (Option<S>, bool) {
        let mut state = lock(&self.0);
        (state.socket.take(), state.is_closed)
    }

    pub(super) fn note_away(&self, now: SystemTime) {
        lock(&self.0).away_since.get_or_insert(now);
    }

    pub(super) fn note_back(&self) {
        lock(&self.0).away_since = None;
    }
}

impl<S> Clone for Resumer<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S> Default for Resumer<S> {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> fmt::Debug for Resumer<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resumer").field("away_since", &self.away_since()).finish_non_exhaustive()
    }
}
