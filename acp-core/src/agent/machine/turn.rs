//! One turn, from its start to its answer.

use std::collections::BTreeSet;
use std::task::{Poll, Waker};

use acp_types::*;

use super::{AgentMachine, CallbackKind, Timer};
use crate::engine::Wakers;
use crate::engine::outbox::Class;
use crate::{Error, ErrorKind, Result};

/// Return, error, panic, cancel, close, takeover and disconnect all take the same way.
///
/// ```text
///          stop_turn             poll_quiet          wrap_up, finish_turn
/// Running ──────────▶ Settling ─────────────▶ Quiet ─────────────────────▶ (answered)
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Running,
    /// Approvals are void and callbacks refused. Registered work may still send updates.
    Settling,
    /// All work has stopped, and no more can be registered.
    Quiet,
}

#[derive(Debug)]
pub(super) struct TurnState {
    pub(super) number: u64,
    pub(super) phase: Phase,
    /// Why the store could not keep the turn.
    pub(super) failure: Option<Error>,
    holds: usize,
    pub(super) callbacks: BTreeSet<i64>,
    pub(super) terminals: BTreeSet<TerminalId>,
    pub(super) open_tools: BTreeSet<ToolCallId>,
    /// Those that must learn of a change of phase.
    pub(super) waiters: Wakers,
}

pub(super) fn turn_is_over() -> Error {
    Error::cancelled("the turn is over")
}

impl AgentMachine {
    pub(super) fn begin_turn(&mut self, id: &SessionId) -> u64 {
        let number = self.next_number();
        if let Some(session) = self.sessions.get_mut(id) {
            session.turn = Some(TurnState {
                number,
                phase: Phase::Running,
                failure: None,
                holds: 0,
                callbacks: BTreeSet::new(),
                terminals: BTreeSet::new(),
                open_tools: BTreeSet::new(),
                waiters: Wakers::default(),
            });
        }
        number
    }

    pub(super) fn turn(&mut self, id: &SessionId, number: u64) -> Option<&mut TurnState> {
        self.sessions.get_mut(id)?.turn.as_mut().filter(|turn| turn.number == number)
    }

    pub(super) fn running_turn(&mut self, id: &SessionId, number: u64) -> Result<&mut TurnState> {
        self.turn(id, number).filter(|turn| turn.phase == Phase::Running).ok_or_else(turn_is_over)
    }

    /// Ready once the turn no longer runs.
    pub(crate) fn poll_stopped(
        &mut self,
        id: &SessionId,
        number: u64,
        waker: &Waker,
    ) -> Poll<Error> {
        match self.running_turn(id, number) {
            Ok(turn) => turn.waiters.poll(None, waker),
            Err(error) => Poll::Ready(error),
        }
    }

    pub(crate) fn is_running(&mut self, id: &SessionId, number: u64) -> bool {
        self.running_turn(id, number).is_ok()
    }

    /// Registers work that the answer waits for. Returns false if it is too late for that.
    pub(crate) fn hold(&mut self, id: &SessionId, number: u64) -> bool {
        let turn = self.turn(id, number).filter(|turn| turn.phase != Phase::Quiet);
        turn.map(|turn| turn.holds += 1).is_some()
    }

    pub(crate) fn release_hold(&mut self, id: &SessionId) {
        if let Some(session) = self.sessions.get_mut(id)
            && let Some(turn) = &mut session.turn
        {
            turn.holds -= 1;
            session.task.wake();
        }
    }

    /// Recalls the `always` answer for `scope`, or records one.
    pub(crate) fn grant(
        &mut self,
        id: &SessionId,
        number: u64,
        scope: &str,
        answer: Option<bool>,
    ) -> Result<Option<bool>> {
        self.running_turn(id, number)?;
        let grants = &mut self.sessions.get_mut(id).ok_or_else(turn_is_over)?.grants;
        grants.extend(answer.map(|allowed| (scope.to_owned(), allowed)));
        Ok(grants.get(scope).copied())
    }

    /// CANCEL-1
    pub(crate) fn stop_turn(&mut self, id: &SessionId) {
        let turn = self.sessions.get_mut(id).and_then(|session| session.turn.as_mut());
        let Some(turn) = turn.filter(|turn| turn.phase == Phase::Running) else { return };
        turn.phase = Phase::Settling;
        turn.waiters.wake();
        for callback in turn.callbacks.clone() {
            self.withdraw(callback, turn_is_over());
        }
        self.watch(id, Some(self.rpc.limits.settle));
    }

    /// Most turns leave nothing behind. Such a turn goes straight to quiet, with no deadline to keep.
    pub(crate) fn skip_settling(&mut self, id: &SessionId) -> bool {
        let turn = self.sessions.get_mut(id).and_then(|session| session.turn.as_mut());
        let is_tidy = |turn: &&mut TurnState| {
            turn.holds == 0
                && turn.callbacks.is_empty()
                && turn.terminals.is_empty()
                && turn.open_tools.is_empty()
        };
        turn.filter(is_tidy).map(|turn| turn.phase = Phase::Quiet).is_some()
    }

    /// Whether the turn waits for an answer of this kind. It never waits for a client that has lost
    /// the session, whose socket may be dead.
    fn awaits(&self, id: &SessionId, kinds: &[CallbackKind]) -> bool {
        let session = self.sessions.get(id).filter(|session| !session.evicted);
        let callbacks = session
            .and_then(|session| session.turn.as_ref())
            .into_iter()
            .flat_map(|turn| &turn.callbacks);
        callbacks
            .filter_map(|id| self.rpc.pending.get(id))
            .any(|callback| kinds.contains(&callback.kind))
    }

    /// Ready once all registered work has stopped (CANCEL-2).
    pub(crate) fn poll_quiet(&mut self, id: &SessionId, waker: &Waker) -> Poll<()> {
        self.give_up_writes_if_evicted(id);
        let Some(session) = self.sessions.get_mut(id) else { return Poll::Ready(()) };
        if let Some(turn) = &mut session.turn {
            if turn.holds > 0 {
                return session.task.poll(None, waker);
            }
            turn.phase = Phase::Quiet;
            turn.waiters.wake();
        }
        Poll::Ready(())
    }

    /// The new owner must not wait for a client whose socket may be dead.
    fn give_up_writes_if_evicted(&mut self, id: &SessionId) {
        let session = self.sessions.get(id).filter(|session| session.evicted);
        let callbacks = session.and_then(|session| Some(session.turn.as_ref()?.callbacks.clone()));
        for callback in callbacks.unwrap_or_default() {
            if self.rpc.pending.get(&callback).is_some_and(|it| it.kind == CallbackKind::Write) {
                self.lose_answer(callback, Error::cancelled("the session was opened elsewhere"));
            }
        }
    }

    /// Ends the turn's open tool calls, as failed unless they are among the `completed`, and releases
    /// its terminals (TERM-1).
    pub(crate) fn wrap_up(&mut self, id: &SessionId, completed: &BTreeSet<ToolCallId>) {
        let Some(session) = self.sessions.get_mut(id) else { return };
        let Some(turn) = &mut session.turn else { return };
        let terminals = std::mem::take(&mut turn.terminals);
        let has_terminals = !terminals.is_empty() || !turn.callbacks.is_empty();
        for tool in std::mem::take(&mut turn.open_tools) {
            // After a deadline has answered for the turn, only the transcript hears of it.
            let status = match completed.contains(&tool) {
                true => ToolCallStatus::Completed,
                false => ToolCallStatus::Failed,
            };
            if let Some(frame) =
                session.end_tool(id, tool, status).filter(|_| session.current.is_some())
            {
                self.rpc.outbox.push(frame, Class::Call);
            }
        }
        terminals.into_iter().for_each(|terminal| self.send_release(id, terminal));
        if has_terminals {
            self.set_timer(Timer::Terminals(id.clone()), self.rpc.limits.terminal_release);
        }
    }

    /// Ready once the client has confirmed that the turn's commands have ended, or has had its time.
    pub(crate) fn poll_terminals_released(&mut self, id: &SessionId, waker: &Waker) -> Poll<()> {
        let is_waiting =
            self.awaits(id, &[CallbackKind::CreateTerminal, CallbackKind::ReleaseTerminal]);
        match self.sessions.get_mut(id) {
            Some(session) if is_waiting => session.task.poll(None, waker),
            _ => Poll::Ready(()),
        }
    }

    pub(super) fn stop_waiting_for_terminals(&mut self, id: &SessionId) {
        if let Some(session) = self.sessions.get_mut(id)
            && let Some(turn) = &mut session.turn
        {
            turn.callbacks.clear();
            session.task.wake();
        }
    }

    /// Answers the prompt and retires the turn's number, which voids every handle to it.
    pub(crate) fn finish_turn(&mut self, id: &SessionId, outcome: Result<PromptResponse>) {
        self.timers.clear(&Timer::Terminals(id.clone()));
        let Some(session) = self.sessions.get_mut(id) else { return };
        let cancelled = session.current.as_ref().is_some_and(|job| job.cancelled);
        let result = match (session.turn.take().and_then(|turn| turn.failure), outcome) {
            // What the client saw is not stored, and it must hear that.
            (Some(failure), _) => Err(failure),
            _ if cancelled => Ok(PromptResponse::new(StopReason::Cancelled)),
            // A callback's "file not found" would read as "no such session".
            (None, Err(error)) if error.kind() == ErrorKind::Peer => Err(error.into_plain()),
            (None, outcome) => outcome.map_err(|error| self.screen(error)),
        };
        self.finish(id, result);
    }

    /// An agent with no way to log in must not ask for one (AUTH-2).
    pub(crate) fn screen(&self, error: Error) -> Error {
        if error.code() == ErrorCode::AUTH_REQUIRED && self.hello.auth_methods.is_empty() {
            return error.into_plain();
        }
        error
    }
}
