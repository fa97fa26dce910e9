//! A turn's requests to the client: questions, files, terminals and custom ones.

use std::task::{Poll, ready};

use acp_types::*;
use serde::Serialize;

use super::job::{Answer, Effect, Fence, Ticket};
use super::state::{Call, Purpose, Session, Turn, TurnStage};
use crate::agent::machine::message::{CallId, CallKind, ClientInfo, ToConnection};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::event::{Decision, Question};
use crate::rpc::Reply;

impl Turn {
    pub(super) fn is_writing(&self) -> bool {
        self.calls.values().any(|call| call.kind == CallKind::Write)
    }
}

impl Session {
    /// Sends a request to the client. Its [`Answer::Reply`] comes as an effect.
    ///
    /// When the turn stops, the request is withdrawn. A write is waited for all the same, and a
    /// terminal is released at the latest when the turn ends.
    ///
    /// # Errors
    ///
    /// If the turn no longer runs, the client has not advertised the method, or the frame is too large.
    pub fn call(
        &mut self,
        turn: Ticket,
        method: &str,
        params: &impl Serialize,
    ) -> Poll<Result<CallId>> {
        ready!(self.poll_room(Fence::Turn(turn)))?;
        let request = self.client()?.codec.call_method(method, params)?;
        Poll::Ready(Ok(self.send_call(request, CallKind::of(method), Purpose::Reply)))
    }

    /// Finds out whether a tool may run. Its [`Answer::Permission`] comes as an effect.
    ///
    /// The user is asked, unless there is an answer for always to `scope`, or the agent is unattended
    /// and the session is not sealed. Anything but the choice of an offered allow option is a denial.
    ///
    /// # Errors
    ///
    /// As for [`call`](Self::call). The answer is an error only if the user never saw the question.
    pub fn ask(
        &mut self,
        turn: Ticket,
        call: &ToolCall,
        scope: Option<&str>,
    ) -> Poll<Result<CallId>> {
        ready!(self.poll_room(Fence::Turn(turn)))?;
        let owner = self.owner.as_ref().ok_or_else(Error::no_longer_open)?;
        let (codec, asks) =
            (&owner.attachment.client.codec, self.config.is_attended || owner.is_sealed);
        let granted = scope.and_then(|scope| owner.grants.get(scope).copied());
        if let Some(is_allowed) = granted.or((!asks).then_some(true)) {
            let id = CallId(codec.ids.next());
            self.effects.push_back(Effect::Answered(id, Ok(Answer::Permission(is_allowed))));
            return Poll::Ready(Ok(id));
        }
        let request = codec.question(&self.id, Question { call, scope })?;
        let purpose = Purpose::Question(scope.map(String::from));
        Poll::Ready(Ok(self.send_call(request, CallKind::NoDeadline, purpose)))
    }

    /// Says that nobody waits for the answer to a call or a question any more.
    pub fn withdraw(&mut self, call: CallId) {
        self.withdraw_call(call, Error::cancelled("the call was dropped"));
        self.advance();
    }

    /// Releases a terminal before its turn ends. If `wants_output`, its output is asked for just
    /// ahead of that, and the answer comes under the id that is returned.
    pub fn release_terminal(
        &mut self,
        turn: Ticket,
        terminal: &TerminalId,
        wants_output: bool,
    ) -> Option<CallId> {
        let terminal = self.turn_mut(turn)?.terminals.take(terminal)?;
        let client = self.client().ok().filter(|_| wants_output);
        let request = client
            .and_then(|it| it.codec.call(&TerminalOutputRequest::new(&self.id, &terminal)).ok());
        let call =
            request.map(|request| self.send_call(request, CallKind::Timed, Purpose::LastOutput));
        self.send_release(terminal);
        call
    }

    pub(super) fn send_release(&mut self, terminal: TerminalId) {
        let release = ReleaseTerminalRequest::new(&self.id, terminal);
        if let Ok(request) = self.client().and_then(|client| client.codec.call(&release)) {
            self.send_call(request, CallKind::Release, Purpose::Unwanted);
        }
    }

    fn client(&self) -> Result<&ClientInfo> {
        self.owner.as_ref().map(|owner| &*owner.attachment.client).ok_or_else(Error::no_longer_open)
    }

    fn send_call(
        &mut self,
        (id, frame): (i64, String),
        kind: CallKind,
        purpose: Purpose,
    ) -> CallId {
        let id = CallId(id);
        if let Some(turn) = &mut self.turn {
            turn.calls.insert(id, Call { kind, purpose });
        }
        self.send_on_credit(ToConnection::Call { session: self.id.clone(), id, kind, frame });
        id
    }

    pub(super) fn complete_call(
        &mut self,
        client: &ClientInfo,
        id: CallId,
        kind: CallKind,
        result: Result<Reply>,
    ) {
        // Ids are each connection's own, so another's answer must not meet this turn's call.
        let turn =
            self.turn.as_mut().filter(|turn| turn.requester.connection() == client.connection);
        let is_this_turns = turn.is_some();
        let call = turn.and_then(|turn| turn.calls.remove(&id));
        let purpose = call.map_or(Purpose::Unwanted, |call| call.purpose);
        if kind == CallKind::CreateTerminal
            && let Ok(Ok(created)) = result.as_ref().map(Reply::parse::<CreateTerminalResponse>)
        {
            match &mut self.turn {
                Some(turn) if purpose == Purpose::Reply => {
                    turn.terminals.insert(created.terminal_id);
                }
                _ if is_this_turns => self.send_release(created.terminal_id),
                _ => self.release_stray_terminal(client, created.terminal_id),
            }
        }
        let answer = match purpose {
            Purpose::Unwanted => return,
            Purpose::Reply | Purpose::LastOutput => result.map(Answer::Reply),
            Purpose::Question(scope) => self.decide(client, scope, result).map(Answer::Permission),
        };
        self.effects.push_back(Effect::Answered(id, answer));
    }

    /// One that was made after its turn had ended, and perhaps after its session had.
    fn release_stray_terminal(&mut self, client: &ClientInfo, terminal: TerminalId) {
        if let Ok((id, frame)) = client.codec.call(&ReleaseTerminalRequest::new(&self.id, terminal))
        {
            let (session, id, kind) = (self.id.clone(), CallId(id), CallKind::Release);
            self.output(client.connection, ToConnection::Call { session, id, kind, frame });
        }
    }

    fn decide(
        &mut self,
        client: &ClientInfo,
        scope: Option<String>,
        answer: Result<Reply>,
    ) -> Result<bool> {
        let decision = match answer {
            Ok(reply) => client.codec.decision(&reply, scope.is_some()),
            Err(error)
                if error.meaning() == ErrorKind::Limit
                    || error.kind() == ErrorKind::Disconnected =>
            {
                return Err(error);
            }
            Err(_) => Decision::default(),
        };
        if let (Some(scope), Some(owner)) =
            (scope.filter(|_| decision.is_for_always), &mut self.owner)
        {
            owner.grants.insert(scope, decision.is_allowed);
        }
        Ok(decision.is_allowed)
    }

    pub(super) fn withdraw_calls(&mut self) {
        let calls = self.turn.iter().flat_map(|turn| &turn.calls);
        let wanted = calls.filter(|(_, call)| call.purpose != Purpose::LastOutput);
        for id in wanted.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.withdraw_call(id, Error::turn_is_over());
        }
    }

    fn withdraw_call(&mut self, id: CallId, reason: Error) {
        let Some(turn) = &mut self.turn else { return };
        let Some(call) = turn.calls.get_mut(&id).filter(|call| call.purpose != Purpose::Unwanted)
        else {
            return;
        };
        match call.kind {
            // Whoever made it goes on waiting, since the client may still confirm it.
            CallKind::Write => {}
            CallKind::CreateTerminal => call.purpose = Purpose::Unwanted,
            _ => drop(turn.calls.remove(&id)),
        }
        if turn.calls.get(&id).is_none_or(|call| call.purpose == Purpose::Unwanted) {
            self.effects.push_back(Effect::Answered(id, Err(reason)));
        }
        let connection = turn.requester.connection();
        self.output(connection, ToConnection::Withdraw(id));
    }

    /// Stops waiting for the answers to a turn that no longer runs.
    pub(super) fn give_up_calls(&mut self) {
        let Some(turn) = self.turn.as_mut().filter(|it| !matches!(it.stage, TurnStage::Running))
        else {
            return;
        };
        for (id, call) in std::mem::take(&mut turn.calls) {
            if call.purpose != Purpose::Unwanted {
                let error = call.kind.unanswered(Error::no_longer_open());
                self.effects.push_back(Effect::Answered(id, Err(error)));
            }
        }
    }
}
