//! Requests from the agent to the client.

use std::task::{Poll, Waker};

use acp_types::*;

use super::{AgentMachine, Timer};
use crate::engine::{Reply, ReplySender};
use crate::{Error, ErrorKind, Result};

/// What a request means for its turn, when it is slow or no longer wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CallbackKind {
    /// Waits for a person or a program, with no deadline.
    Patient,
    /// Has a deadline, and can be forgotten.
    Timed,
    /// Counts as the turn's work until it is answered, and is never sent again.
    Write,
    /// Is remembered until it is answered, because what it made must be released.
    CreateTerminal,
    /// Has no caller.
    ReleaseTerminal,
}

#[derive(Debug)]
pub(crate) struct Callback {
    pub(super) kind: CallbackKind,
    caller: Option<ReplySender>,
    /// The session and the number of the turn. A custom request has none.
    turn: Option<(SessionId, u64)>,
}

impl Callback {
    pub(crate) fn new(
        kind: CallbackKind,
        caller: ReplySender,
        turn: Option<(SessionId, u64)>,
    ) -> Self {
        Self { kind, caller: Some(caller), turn }
    }

    /// Returns false if nobody was waiting.
    fn tell(&mut self, result: Result<Reply>) -> bool {
        self.caller.take().is_some_and(|caller| caller.send(result).is_ok())
    }

    /// The error for a request whose answer will never be known.
    fn unanswered(&self, cause: Error) -> Error {
        match self.kind {
            CallbackKind::Write => {
                Error::other(format_args!("the write may or may not have happened: {cause}"))
                    .with_kind(ErrorKind::OutcomeUnknown)
            }
            _ => cause,
        }
    }
}

impl AgentMachine {
    /// Only a running turn may call back.
    pub(crate) fn poll_may_call(
        &mut self,
        id: &SessionId,
        number: u64,
        waker: &Waker,
    ) -> Poll<Result<()>> {
        Poll::Ready(self.running_turn(id, number).map(|turn| turn.waiters.add(waker)))
    }

    pub(crate) fn call(&mut self, id: i64, frame: String, callback: Callback) -> Result<()> {
        let (kind, turn) = (callback.kind, callback.turn.clone());
        self.rpc.send_request(id, frame, callback)?;
        self.track(id, kind, turn);
        Ok(())
    }

    fn track(&mut self, id: i64, kind: CallbackKind, turn: Option<(SessionId, u64)>) {
        if let Some(turn) = turn.and_then(|(session, number)| self.turn(&session, number)) {
            turn.callbacks.insert(id);
        }
        if kind != CallbackKind::Patient {
            self.set_timer(Timer::Callback(id), self.rpc.limits.callback);
        }
    }

    fn forget(&mut self, id: i64) -> Option<Callback> {
        let callback = self.rpc.pending.remove(&id)?;
        self.timers.clear(&Timer::Callback(id));
        if let Some(session) =
            callback.turn.as_ref().and_then(|(session, _)| self.sessions.get_mut(session))
            && session.turn.as_mut().is_some_and(|turn| turn.callbacks.remove(&id))
        {
            session.task.wake();
        }
        Some(callback)
    }

    pub(super) fn complete(&mut self, id: i64, result: Result<Reply>) {
        let Some(mut callback) = self.forget(id) else { return };
        let created =
            result.as_ref().ok().filter(|_| callback.kind == CallbackKind::CreateTerminal);
        let created = created.and_then(|reply| reply.parse::<CreateTerminalResponse>().ok());
        let is_awaited = callback.tell(result);
        if let Some((response, (session, number))) = created.zip(callback.turn) {
            match self.running_turn(&session, number) {
                Ok(turn) if is_awaited => drop(turn.terminals.insert(response.terminal_id)),
                _ => self.send_release(&session, response.terminal_id),
            }
        }
    }

    pub(super) fn lose_answer(&mut self, id: i64, cause: Error) {
        if let Some(mut callback) = self.forget(id) {
            callback.tell(Err(callback.unanswered(cause)));
        }
    }

    /// Tells the client that the answer is no longer wanted, and the caller why. The caller of a
    /// write goes on waiting, since the client may still confirm it.
    pub(super) fn withdraw(&mut self, id: i64, reason: Error) {
        let Some(callback) =
            self.rpc.pending.get_mut(&id).filter(|callback| callback.caller.is_some())
        else {
            return;
        };
        if callback.kind != CallbackKind::Write {
            callback.tell(Err(reason));
        }
        if matches!(callback.kind, CallbackKind::Patient | CallbackKind::Timed) {
            self.forget(id);
        }
        self.rpc.withdraw(id);
    }

    pub(super) fn time_out(&mut self, id: i64) {
        let message = format!("the client did not answer within {:?}", self.rpc.limits.callback);
        let cause = Error::other(message).with_kind(ErrorKind::TimedOut);
        self.withdraw(id, cause.clone());
        if self.rpc.pending.get(&id).is_some_and(|it| it.kind != CallbackKind::CreateTerminal) {
            self.lose_answer(id, cause);
        }
    }

    /// Releases a terminal before its turn ends. After that there is nothing left to release. If
    /// someone wants its `last_output`, that is asked for first.
    pub(crate) fn release_terminal(
        &mut self,
        id: &SessionId,
        number: u64,
        terminal: &TerminalId,
        last_output: Option<ReplySender>,
    ) {
        if !self.turn(id, number).is_some_and(|turn| turn.terminals.remove(terminal)) {
            return;
        }
        // It belongs to no turn, since a cancel must not withdraw it.
        let asked = last_output.and_then(|caller| {
            let callback = Callback::new(CallbackKind::Timed, caller, None);
            self.rpc.request_now(&TerminalOutputRequest::new(id, terminal), callback)
        });
        asked.into_iter().for_each(|request| self.track(request, CallbackKind::Timed, None));
        self.send_release(id, terminal.clone());
    }

    pub(super) fn send_release(&mut self, id: &SessionId, terminal: TerminalId) {
        let turn = self
            .sessions
            .get(id)
            .and_then(|session| Some((id.clone(), session.turn.as_ref()?.number)));
        let kind = CallbackKind::ReleaseTerminal;
        let callback = Callback { kind, caller: None, turn: turn.clone() };
        if let Some(request) =
            self.rpc.request_now(&ReleaseTerminalRequest::new(id, terminal), callback)
        {
            self.track(request, kind, turn);
        }
    }
}
