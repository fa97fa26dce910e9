//! A session's stream of events, and its turn.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};

use acp_types::*;

use super::{ClientMachine, Pending, Purpose, Task, Workspace};
use crate::client::Origin;
use crate::engine::Wakers;
use crate::error::quoted;
use crate::settings::Settings;
use crate::{Error, ErrorKind, Result};

/// Tells a session from an earlier opening of the same id.
#[derive(Clone, Debug)]
pub(crate) struct SessionKey {
    pub(crate) id: SessionId,
    pub(crate) opened_by: i64,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every event is an update")]
pub(crate) enum Queued {
    Update(SessionNotification, Origin),
    Permission(u64, Box<RequestPermissionRequest>),
    TurnEnded(Result<PromptResponse>),
}

#[derive(Debug)]
pub(super) struct Session {
    opened_by: i64,
    phase: Phase,
    workspace: Arc<Workspace>,
    settings: Settings,
    turn: Option<Turn>,
    events: VecDeque<(Queued, usize)>,
    reader: Wakers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Opening {
        replays: bool,
    },
    Open,
    /// Only its unread events remain.
    Ended,
}

#[derive(Debug)]
struct Turn {
    request: i64,
    is_cancelled: bool,
    /// The user has been told that it timed out, and the agent has still not answered.
    is_given_up: bool,
}

impl ClientMachine {
    fn session(&mut self, key: &SessionKey) -> Option<&mut Session> {
        self.sessions.get_mut(&key.id).filter(|session| session.opened_by == key.opened_by)
    }

    fn open_session(&mut self, key: &SessionKey) -> Result<&mut Session> {
        self.rpc.check_open()?;
        self.session(key)
            .filter(|session| session.phase == Phase::Open)
            .ok_or_else(|| Error::unknown_session(&key.id))
    }

    pub(super) fn session_opened_by(&self, request: i64) -> Option<SessionKey> {
        let (id, _) = self.sessions.iter().find(|(_, session)| session.opened_by == request)?;
        Some(SessionKey { id: id.clone(), opened_by: request })
    }

    pub(super) fn check_vacant(&self, id: &SessionId) -> Result<()> {
        if self.sessions.get(id).is_some_and(|session| session.phase != Phase::Ended) {
            return Err(Error::invalid_request(format!(
                "the session {} is already open",
                quoted(id.as_str())
            )));
        }
        Ok(())
    }

    pub(super) fn add_session(
        &mut self,
        key: SessionKey,
        workspace: Arc<Workspace>,
        replays: bool,
    ) {
        let (settings, events, reader) = Default::default();
        let phase = Phase::Opening { replays };
        let session = Session {
            opened_by: key.opened_by,
            phase,
            workspace,
            settings,
            turn: None,
            events,
            reader,
        };
        if let Some(ended) = self.sessions.insert(key.id, session) {
            self.mark_read(ended.events.iter().map(|(_, bytes)| bytes).sum());
        }
    }

    pub(super) fn set_up(
        &mut self,
        key: &SessionKey,
        modes: Option<SessionModeState>,
        options: Option<Vec<SessionConfigOption>>,
    ) {
        let Some(session) = self.session(key).filter(|session| session.phase != Phase::Ended)
        else {
            return;
        };
        session.phase = Phase::Open;
        session.settings.modes = modes;
        if let Some(mut options) = options {
            drop_unknown(&mut options);
            session.settings.options = options;
        }
    }

    pub(crate) fn settings(&mut self, key: &SessionKey) -> Result<Settings> {
        Ok(self.open_session(key)?.settings.clone())
    }

    /// An agent may read files for a session before it has told us the id. With one session being
    /// created, it can only mean that one.
    pub(super) fn workspace(&self, id: &SessionId) -> Result<Arc<Workspace>> {
        let known = self.sessions.get(id).filter(|session| session.phase != Phase::Ended);
        let mut creating = self.creating();
        let workspace = known
            .map(|session| &session.workspace)
            .or_else(|| creating.next().filter(|_| creating.next().is_none()));
        workspace.cloned().ok_or_else(|| Error::unknown_session(id))
    }

    /// Not before the user has the session, since the agent may wait for the answer before giving it.
    pub(super) fn can_ask_user(&self, id: &SessionId) -> bool {
        let session = self.sessions.get(id).filter(|session| session.phase == Phase::Open);
        session.is_some_and(|session| session.turn.as_ref().is_none_or(|turn| !turn.is_cancelled))
    }

    /// Whether nobody can be waiting for this answer other than by reading events.
    pub(super) fn is_unhurried(&self, call: &Pending) -> bool {
        match &call.purpose {
            Purpose::Prompt(id) => {
                let turn = self.sessions.get(id).and_then(|session| session.turn.as_ref());
                turn.is_none_or(|turn| !turn.is_cancelled || turn.is_given_up)
            }
            _ => call.caller.is_none(),
        }
    }

    pub(super) fn update(&mut self, update: SessionNotification, frame_bytes: usize) {
        self.route(update, frame_bytes + size_of::<Queued>());
    }

    /// Puts a change that an answer confirmed into the stream, where the agent's own changes are.
    pub(super) fn confirm(&mut self, key: &SessionKey, update: SessionUpdate) {
        if self.session(key).is_some() {
            self.update(SessionNotification::new(&key.id, update), 0);
        }
    }

    /// GAP-10, GAP-11, CANCEL-6
    pub(super) fn route(&mut self, mut notification: SessionNotification, bytes: usize) {
        let id = &notification.session_id;
        let Some(session) =
            self.sessions.get_mut(id).filter(|session| session.phase != Phase::Ended)
        else {
            if self.creating().next().is_some() {
                self.unread_bytes += bytes;
                self.early.push((notification, bytes));
            }
            return;
        };
        match &mut notification.update {
            SessionUpdate::CurrentModeUpdate(update) => {
                drop(session.settings.set_mode(&update.current_mode_id))
            }
            SessionUpdate::ConfigOptionUpdate(update) => {
                drop_unknown(&mut update.config_options);
                session.settings.options.clone_from(&update.config_options);
            }
            _ => {}
        }
        let origin = match (&session.turn, session.phase) {
            (_, Phase::Opening { replays: true }) => Origin::Replay,
            (Some(turn), _) if !turn.is_given_up => Origin::Turn,
            _ => Origin::Idle,
        };
        self.unread_bytes += bytes;
        session.events.push_back((Queued::Update(notification, origin), bytes));
        session.reader.wake();
    }

    pub(super) fn push_event(&mut self, id: &SessionId, event: Queued, bytes: usize) {
        if let Some(session) = self.sessions.get_mut(id) {
            self.unread_bytes += bytes + size_of::<Queued>();
            session.events.push_back((event, bytes + size_of::<Queued>()));
            session.reader.wake();
        }
    }

    pub(crate) fn poll_event(&mut self, key: &SessionKey, waker: &Waker) -> Poll<Option<Queued>> {
        loop {
            let Some(session) = self.session(key) else { return Poll::Ready(None) };
            let Some((event, bytes)) = session.events.pop_front() else {
                if session.turn.is_none() {
                    session.events.shrink_to(4);
                }
                return session.reader.poll((session.phase == Phase::Ended).then_some(None), waker);
            };
            self.mark_read(bytes);
            // A question that is already settled is not put to the user.
            if !matches!(&event, Queued::Permission(number, _) if !self.is_asking(*number)) {
                return Poll::Ready(Some(event));
            }
        }
    }

    fn mark_read(&mut self, bytes: usize) {
        let soft = self.rpc.limits.unread_bytes_soft;
        if self.unread_bytes > soft && self.unread_bytes - bytes <= soft {
            self.rpc.outbox.wake_driver();
        }
        self.unread_bytes -= bytes;
    }

    /// TURN-1
    pub(crate) fn prompt(&mut self, key: &SessionKey, request: i64, frame: String) -> Result<()> {
        if self.open_session(key)?.turn.is_some() {
            return Err(Error::invalid_request("the session's last turn has not ended"));
        }
        self.call(request, frame, None, Purpose::Prompt(key.id.clone()))?;
        self.open_session(key)?.turn =
            Some(Turn { request, is_cancelled: false, is_given_up: false });
        Ok(())
    }

    /// Cancels the turn that `request` started or, without one, whichever is running.
    pub(crate) fn cancel(&mut self, id: &SessionId, request: Option<i64>) {
        let turn = self.sessions.get_mut(id).and_then(|session| session.turn.as_mut());
        let Some(turn) =
            turn.filter(|turn| !turn.is_cancelled && request.is_none_or(|it| it == turn.request))
        else {
            return;
        };
        turn.is_cancelled = true;
        self.rpc.notify(&CancelNotification::new(id));
        self.cancel_questions(id);
        self.timers.set(id.clone(), self.rpc.after(self.rpc.limits.peer_settle()));
    }

    pub(super) fn give_up_turn(&mut self, id: &SessionId) {
        let Some(turn) = self.sessions.get_mut(id).and_then(|session| session.turn.as_mut()) else {
            return;
        };
        turn.is_given_up = true;
        let message = format!(
            "the agent did not stop within {:?} of the cancel",
            self.rpc.limits.peer_settle()
        );
        self.push_event(
            id,
            Queued::TurnEnded(Err(Error::other(message).with_kind(ErrorKind::TimedOut))),
            0,
        );
    }

    pub(super) fn end_turn(
        &mut self,
        id: &SessionId,
        request: i64,
        result: Result<PromptResponse>,
    ) {
        let turn = self
            .sessions
            .get_mut(id)
            .and_then(|session| session.turn.take_if(|turn| turn.request == request));
        let Some(turn) = turn else { return };
        self.timers.clear(id);
        self.cancel_questions(id);
        let result = match result {
            Err(error)
                if turn.is_cancelled
                    && error.kind() == ErrorKind::Peer
                    && error.code() == ErrorCode::REQUEST_CANCELLED =>
            {
                Ok(PromptResponse::new(StopReason::Cancelled))
            }
            result => result,
        };
        if !turn.is_given_up {
            self.push_event(id, Queued::TurnEnded(result), 0);
        }
    }

    /// Returns whether the agent must be sent `session/close`. If not, the session has ended.
    pub(crate) fn begin_close(&mut self, key: &SessionKey) -> bool {
        if self.open_session(key).is_err() {
            return false;
        }
        if !self.can_close {
            self.cancel(&key.id, None);
            self.end_session(&key.id, &Error::cancelled("the session was closed"));
        }
        self.can_close
    }

    /// No more events come. A turn that is still running ends with `cause`.
    pub(super) fn end_session(&mut self, id: &SessionId, cause: &Error) {
        let Some(session) =
            self.sessions.get_mut(id).filter(|session| session.phase != Phase::Ended)
        else {
            return;
        };
        session.phase = Phase::Ended;
        session.reader.wake();
        let (turn, workspace) =
            (session.turn.as_ref().map(|turn| turn.request), session.workspace.clone());
        if let Some(request) = turn {
            self.rpc.pending.remove(&request);
            self.end_turn(id, request, Err(cause.clone()));
        }
        self.cancel_questions(id);
        self.start(Task::Release(workspace));
    }

    /// The user has dropped the session.
    pub(crate) fn forget(&mut self, key: &SessionKey) {
        if self.session(key).is_some_and(|session| session.phase != Phase::Ended) {
            self.cancel(&key.id, None);
            if self.can_close {
                let unheeded = Pending { caller: None, purpose: Purpose::Unheeded };
                self.rpc.request_now(&CloseSessionRequest::new(&key.id), unheeded);
            }
        }
        self.remove_session(key);
    }

    pub(super) fn remove_session(&mut self, key: &SessionKey) {
        if self.session(key).is_some() {
            self.end_session(&key.id, &Error::cancelled("the session was dropped"));
            let unread =
                self.sessions.remove(&key.id).into_iter().flat_map(|session| session.events);
            self.mark_read(unread.map(|(_, bytes)| bytes).sum());
        }
    }
}

/// CONF-11
fn drop_unknown(options: &mut Vec<SessionConfigOption>) {
    options.retain(|option| !matches!(option.kind, SessionConfigKind::Unknown(_)));
}
