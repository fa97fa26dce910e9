//! The stream of what belongs to no open session.

use std::sync::Arc;

use acp_types::{AuthStatusUpdateNotification, ErrorCode};

use super::event::SessionEvent;
use super::ids::SessionKey;
use super::session::{Phase, Session};
use super::state::ClientMachine;
use crate::error::{Error, Result};
use crate::files::Roots;
use crate::transport::LinkState;

impl ClientMachine {
    /// Starts the stream of dropped frames, of changes of the login and the link, and of the elicitations
    /// that come during a login or another call. Without it, those are answered `cancel`. [`read`](Self::read) and
    /// [`forget`](Self::forget) take its key as they take a session's.
    ///
    /// # Errors
    ///
    /// If there is such a stream already, or the connection has ended.
    pub fn listen(&mut self) -> Result<SessionKey> {
        self.rpc.check_open()?;
        if self.listener.is_some() {
            return Err(Error::busy(ErrorCode::INVALID_REQUEST, "the connection has a listener"));
        }
        // A session without an id takes no call, and no frame can name it.
        let key = SessionKey(self.next_number());
        let mut stream = Session::new(None, Phase::Idle, Arc::new(Roots::new("", [])));
        stream.is_listener = true;
        self.sessions.insert(key, stream);
        self.listener = Some(key);
        if let Some((status, bytes)) = self.unheard_auth_status.take() {
            self.receive_auth_status(status, bytes);
        }
        Ok(key)
    }

    /// Whether the link is down, on a connection that may yet be resumed.
    pub fn is_away(&self) -> bool {
        self.link != LinkState::Back && !self.is_done()
    }

    pub(super) fn receive_link_state(&mut self, state: LinkState) {
        self.link = state;
        self.listener.into_iter().for_each(|listener| self.wake_reader(listener));
    }

    /// Only how the link stands now matters, so a listener that is behind is spared its history.
    pub(super) fn take_link_news(&mut self) -> Option<SessionEvent> {
        let is_away = self.link != LinkState::Back;
        let is_news = std::mem::replace(&mut self.has_reported_away, is_away) != is_away;
        is_news.then_some(SessionEvent::Link(self.link))
    }

    /// Each status replaces the one before, so only the last is kept for a listener to come.
    pub(super) fn receive_auth_status(
        &mut self,
        status: Box<AuthStatusUpdateNotification>,
        bytes: usize,
    ) {
        match self.listener {
            Some(key) => self.push_event(key, SessionEvent::AuthStatus(status), bytes),
            None => self.unheard_auth_status = Some((status, bytes)),
        }
    }
}
