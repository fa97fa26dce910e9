//! A session's turn, from its prompt to its one end.

use std::time::Duration;

use acp_types::{CancelNotification, ErrorCode, PromptResponse, StopReason};

use super::encode::Prompt;
use super::event::SessionEvent;
use super::ids::{SessionKey, TurnId};
use super::session::{Phase, Session, TurnState};
use super::state::{ClientMachine, Purpose};
use crate::error::{Error, ErrorKind, Result};
use crate::rpc::Class;

impl ClientMachine {
    /// Starts a turn, which ends with one [`SessionEvent::TurnEnded`].
    ///
    /// # Errors
    ///
    /// Of kind [`Busy`](ErrorKind::Busy) while the session's last turn or its load is running. It also
    /// fails if the session has ended, or the prompt names another.
    pub fn prompt(&mut self, session: SessionKey, prompt: Prompt) -> Result<TurnId> {
        let (id, Session { phase, .. }) = self.open_session(session)?;
        if *id != prompt.session {
            return Err(Error::invalid_params("sessionId: the prompt is for another session"));
        }
        // A session has one turn at a time (TURN-1).
        if let Phase::Turn { .. } = phase {
            let message = "the session's last turn has not ended";
            return Err(Error::busy(ErrorCode::INVALID_REQUEST, message));
        }
        let request = prompt.request.0;
        self.rpc.send_request(prompt.request, Class::Call, Purpose::Prompt(session))?;
        self.enter(session, Phase::Turn { request, state: TurnState::Running });
        Ok(TurnId { session, request })
    }

    /// Asks the agent to stop `turn`, if that is still running, and answers its permission requests
    /// `cancelled`. The agent has [`Limits::peer_settle`](crate::Limits::peer_settle) to end it.
    pub fn cancel(&mut self, turn: TurnId, now: Duration) {
        let phase = self.sessions.get(&turn.session).map(|session| &session.phase);
        if matches!(phase, Some(Phase::Turn { request, .. }) if *request == turn.request) {
            self.cancel_turn(turn.session, now);
        }
    }

    /// Cancels whichever turn is running, and waits for its end.
    pub(super) fn cancel_turn(&mut self, key: SessionKey, now: Duration) {
        if self.send_cancel(key) {
            self.timers.set(key, now.saturating_add(self.rpc.limits.peer_settle()));
        }
    }

    /// Returns whether there was a turn to cancel.
    pub(super) fn send_cancel(&mut self, key: SessionKey) -> bool {
        let Some(Session {
            id: Some(id),
            phase: Phase::Turn { state: state @ TurnState::Running, .. },
            ..
        }) = self.sessions.get_mut(&key)
        else {
            return false;
        };
        *state = TurnState::Cancelled;
        self.rpc.notify(&CancelNotification::new(&*id));
        self.cancel_questions(key);
        true
    }

    pub(super) fn time_out_turn(&mut self, key: SessionKey) {
        if let Some(&Session { phase: Phase::Turn { request, .. }, .. }) = self.sessions.get(&key) {
            self.enter(key, Phase::Turn { request, state: TurnState::TimedOut });
            let patience = self.rpc.limits.peer_settle();
            let message = format!("the agent did not stop within {patience:?} of the cancel");
            let error = Error::other(message).with_kind(ErrorKind::TimedOut);
            self.push_event(key, SessionEvent::TurnEnded(Err(error)), 0);
        }
    }

    pub(super) fn end_turn(
        &mut self,
        key: SessionKey,
        result: Result<PromptResponse>,
        bytes: usize,
    ) {
        let Some(Phase::Turn { state, .. }) = self.enter(key, Phase::Idle) else { return };
        self.timers.clear(&key);
        self.cancel_questions(key);
        let result = match (state, result) {
            (TurnState::TimedOut, _) => return,
            // Some agents confirm a cancel with an error.
            (TurnState::Cancelled, Err(error))
                if (error.kind(), error.meaning()) == (ErrorKind::Peer, ErrorKind::Cancelled) =>
            {
                Ok(PromptResponse::new(StopReason::Cancelled))
            }
            (_, result) => result,
        };
        self.push_event(key, SessionEvent::TurnEnded(result), bytes);
    }
}
