//! A session's turn, from its prompt to its one end.

use std::time::Duration;

use acp_types::*;

use super::encode::Prompt;
use super::event::SessionEvent;
use super::ids::{SessionKey, TurnId};
use super::session::{Phase, Session, TurnState};
use super::state::{ClientMachine, Purpose, Scope};
use crate::error::{Error, ErrorKind, Result};

impl ClientMachine {
    /// Starts a turn, which ends with one [`SessionEvent::TurnEnded`].
    ///
    /// # Errors
    ///
    /// Of kind [`Busy`](ErrorKind::Busy) while the session's load is running, or its last turn under
    /// version 1. It also fails if the session has ended, or the prompt names another.
    pub fn prompt(&mut self, session: SessionKey, prompt: Prompt) -> Result<TurnId> {
        let (id, Session { phase, .. }) = self.open_session(session)?;
        if *id != prompt.session {
            return Err(Error::invalid_params("sessionId: the prompt is for another session"));
        }
        // A session has one turn at a time (TURN-1). An agent of version 2 holds further prompts.
        let is_idle = match phase {
            Phase::Turn { state, .. } if *state == TurnState::TimedOut || !self.encoder.is_v2() => {
                let message = "the session's last turn has not ended";
                return Err(Error::busy(ErrorCode::INVALID_REQUEST, message));
            }
            phase => matches!(phase, Phase::Idle),
        };
        #[cfg(feature = "v2")]
        self.reading(session).map_or(Ok(()), |reading| reading.prompts.check_room())?;
        let request = prompt.request.0;
        self.rpc.send_request(prompt.request, Purpose::Prompt(session))?;
        #[cfg(feature = "v2")]
        if let Some(reading) = self.reading(session) {
            reading.prompts.note_sent(request, prompt.start, prompt.has_key);
        }
        if is_idle {
            self.enter(session, Phase::Turn { request, state: TurnState::Running });
        }
        Ok(TurnId { session, request })
    }

    /// Asks the agent to stop `turn`, if that is still running, and answers its and its subagents'
    /// questions `cancelled`. The agent has [`Limits::peer_settle`](crate::Limits::peer_settle) to end it.
    pub fn cancel(&mut self, turn: TurnId, now: Duration) {
        let is_running = self.is_running(turn);
        #[cfg(feature = "v2")]
        let is_running = is_running || !self.withdraw_prompt(turn);
        if is_running {
            self.cancel_turn(turn.session, now);
        }
    }

    /// Sends `cancel` as it is, for whatever runs in the open session that it names, or for a subagent
    /// alone. Their questions are answered `cancelled`.
    ///
    /// # Errors
    ///
    /// If there is no such session, or the subagent does not offer to be cancelled.
    pub fn cancel_whole(&mut self, cancel: &CancelNotification, now: Duration) -> Result<()> {
        let id = &cancel.session_id;
        if self.keys.contains_key(id) || self.subagents.root(id).is_none() {
            let (key, _) = self.named_session(id)?;
            if self.stop_work(key, cancel) {
                self.await_end_of_turn(key, now);
            }
            return Ok(());
        }
        self.subagents.check_cancel(id)?;
        self.rpc.notify(cancel);
        self.cancel_questions(|machine, question| {
            matches!(&question.scope, Scope::Subagent(asker) if machine.subagents.is_under(asker, id))
        });
        Ok(())
    }

    /// The request that adds `prompt` to `turn`.
    pub(super) fn steering(
        &self,
        turn: TurnId,
        prompt: Vec<ContentBlock>,
    ) -> Result<SteeringRequest> {
        let (id, _) = self.open_session(turn.session)?;
        if !self.is_running(turn) {
            return Err(Error::turn_is_over());
        }
        // Otherwise, if the turn ends first, some agents start another that the client knows nothing of.
        let meta = serde_json::json!({ "steering": { "idleBehavior": "promptRequired" } });
        Ok(SteeringRequest::new(id, prompt).with_meta(Meta::new(&meta)?))
    }

    /// Cancels whichever turn is running, and waits for its end.
    pub(super) fn cancel_turn(&mut self, key: SessionKey, now: Duration) {
        if self.send_cancel(key) {
            self.await_end_of_turn(key, now);
        }
    }

    /// Cancels a session's turn, or the subagents that have worked on after one. Returns whether there
    /// was a turn to cancel.
    pub(super) fn send_cancel(&mut self, key: SessionKey) -> bool {
        let Some(Session { id: Some(id), phase, .. }) = self.sessions.get(&key) else {
            return false;
        };
        let is_at_work = match phase {
            Phase::Turn { state, .. } => *state == TurnState::Running,
            Phase::Idle => self.subagents.may_be_at_work(key),
            _ => false,
        };
        is_at_work && self.stop_work(key, &CancelNotification::new(id))
    }

    /// Cancels a session's work, its subagents' too. Returns whether a turn was running.
    fn stop_work(&mut self, key: SessionKey, cancel: &CancelNotification) -> bool {
        self.rpc.notify(cancel);
        self.cancel_questions(|_, question| question.session == key);
        #[cfg(feature = "v2")]
        self.reading(key).into_iter().for_each(|reading| reading.prompts.note_cancel());
        let Some(Phase::Turn { state: state @ TurnState::Running, .. }) =
            self.sessions.get_mut(&key).map(|session| &mut session.phase)
        else {
            return false;
        };
        *state = TurnState::Cancelled;
        true
    }

    pub(super) fn await_end_of_turn(&mut self, key: SessionKey, now: Duration) {
        self.timers.set(key, now.saturating_add(self.rpc.limits.peer_settle()));
    }

    fn is_running(&self, turn: TurnId) -> bool {
        let phase = self.sessions.get(&turn.session).map(|session| &session.phase);
        matches!(phase, Some(Phase::Turn { request, state: TurnState::Running }) if *request == turn.request)
    }

    pub(super) fn time_out_turn(&mut self, key: SessionKey) {
        #[cfg(feature = "v2")]
        if self.end_without_work(key) {
            return;
        }
        if let Some(&Session { phase: Phase::Turn { request, .. }, .. }) = self.sessions.get(&key) {
            #[cfg(feature = "v2")]
            self.flush_waiting(key);
            self.enter(key, Phase::Turn { request, state: TurnState::TimedOut });
            let patience = self.rpc.limits.peer_settle();
            let message = match self.is_away() {
                true => format!(
                    "the link is down, and the cancel was not confirmed within {patience:?}"
                ),
                false => format!("the agent did not stop within {patience:?} of the cancel"),
            };
            let error = Error::other(message).with_kind(ErrorKind::TimedOut);
            self.push_event(key, SessionEvent::TurnEnded(Err(error.clone())), 0);
            #[cfg(feature = "v2")]
            self.fail_held(key, &error);
        }
    }

    pub(super) fn end_turn(
        &mut self,
        key: SessionKey,
        result: Result<PromptResponse>,
        bytes: usize,
    ) {
        #[cfg(feature = "v2")]
        self.flush_waiting(key);
        let Some(Phase::Turn { state, .. }) = self.enter(key, Phase::Idle) else { return };
        self.timers.clear(&key);
        // A subagent may work on after a turn that was not cancelled.
        self.cancel_questions(|_, it| it.session == key && it.scope == Scope::Turn);
        if state != TurnState::TimedOut {
            self.push_event(key, SessionEvent::TurnEnded(state.read_ending(result)), bytes);
        }
    }
}
