//! Requests to the client: sending them, taking their answers and withdrawing them.

use std::task::{Poll, ready};

use acp_types::*;
use serde::Serialize;

use super::job::{Answer, Effect, Fence, Ticket};
use super::state::{Call, Outstanding, Purpose, Session};
use crate::agent::machine::message::{CallId, CallKind, ClientInfo, ConnectionId, ToConnection};
use crate::error::{Error, Result};
use crate::protocol::form;
use crate::rpc::Reply;

impl Session {
    /// Sends a request to the client. Its [`Answer::Reply`] comes as an effect.
    ///
    /// When the turn stops, the request is withdrawn. A write is waited for all the same, and a
    /// terminal is released at the latest when the turn ends.
    ///
    /// # Errors
    ///
    /// If the turn no longer runs or has no client, the client has not advertised the method, or the frame
    /// is too large.
    pub fn call(
        &mut self,
        turn: Ticket,
        method: &str,
        params: &impl Serialize,
    ) -> Poll<Result<CallId>> {
        ready!(self.poll_room(Fence::Turn(turn)))?;
        if self.is_detached() {
            return Poll::Ready(Err(Error::disconnected(
                "no client has the session at the moment",
            )));
        }
        let request = self.client()?.codec.call_method(method, params)?;
        let call = self.call_of(turn, CallKind::of(method), Purpose::Reply);
        Poll::Ready(Ok(self.send_call(request, call)))
    }

    /// The connection whose client runs a terminal. One that joins a turn may use an id again.
    pub(crate) fn host_of(&self, terminal: &TerminalId) -> Option<ConnectionId> {
        self.outstanding.as_ref()?.terminals.get(terminal)?;
        Some(self.client().ok()?.connection)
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
        terminal: &TerminalId,
        wants_output: bool,
    ) -> Option<CallId> {
        let (work, session) = self.outstanding.as_mut()?.terminals.remove(terminal)?;
        let client = self.client().ok().filter(|_| wants_output);
        let request = client
            .and_then(|it| it.codec.call(&TerminalOutputRequest::new(&session, terminal)).ok());
        let call = self.call_of(work, CallKind::Timed, Purpose::LastOutput);
        let call = request.map(|request| self.send_call(request, call));
        self.send_release(work, session, terminal.clone());
        call
    }

    pub(super) fn send_release(&mut self, work: Ticket, session: SessionId, terminal: TerminalId) {
        let release = ReleaseTerminalRequest::new(session, terminal);
        if let Ok(request) = self.client().and_then(|client| client.codec.call(&release)) {
            self.send_call(request, self.call_of(work, CallKind::Release, Purpose::Unwanted));
        }
    }

    pub(super) fn client(&self) -> Result<&ClientInfo> {
        self.owner.as_ref().map(|owner| &*owner.attachment.client).ok_or_else(Error::no_longer_open)
    }

    pub(super) fn call_of(&self, work: Ticket, kind: CallKind, purpose: Purpose) -> Call {
        Call { work, speaker: self.speaker(work), kind, purpose, sent_as: None, question: None }
    }

    /// The session that the client knows as `speaker`'s.
    pub(super) fn id_for(&self, speaker: Option<&SessionId>) -> SessionId {
        speaker.filter(|_| self.shows_subagents()).unwrap_or(&self.id).clone()
    }

    pub(super) fn new_call_id(&mut self) -> CallId {
        CallId(self.new_ticket().0.cast_signed())
    }

    pub(super) fn send_call(&mut self, request: (i64, String), call: Call) -> CallId {
        let id = self.new_call_id();
        self.send_call_as(id, request, call);
        id
    }

    pub(super) fn send_call_as(&mut self, id: CallId, request: (i64, String), mut call: Call) {
        let (caller, kind) = ((self.id.clone(), id), call.kind);
        call.sent_as = (!self.is_detached()).then_some(request.0);
        self.outstanding.get_or_insert_default().calls.insert(id, call);
        self.send_on_credit(ToConnection::Call { caller, kind, request });
    }

    pub(super) fn complete_call(
        &mut self,
        client: &ClientInfo,
        (id, sent_as): (CallId, i64),
        kind: CallKind,
        result: Result<Reply>,
    ) {
        // A question may have gone on to another client, and only that one's answer counts.
        let is_owner = self.owner.as_ref().is_some_and(|it| it.is(client.connection));
        let call = self.outstanding.as_mut().filter(|_| is_owner).and_then(|it| {
            it.calls.extract_if(id..=id, |_, call| call.sent_as == Some(sent_as)).next()
        });
        let call = call.map(|(_, call)| call);
        if kind == CallKind::CreateTerminal
            && let Ok(Ok(created)) = result.as_ref().map(Reply::parse::<CreateTerminalResponse>)
        {
            self.take_terminal(client, call.as_ref(), created.terminal_id);
        }
        let answer = match call.map_or(Purpose::Unwanted, |call| call.purpose) {
            Purpose::Unwanted => return,
            Purpose::Reply | Purpose::LastOutput => result.map(Answer::Reply),
            Purpose::Question(scope) => self.decide(client, scope, result),
            Purpose::Choice(offered) => Self::choose(client, &offered, result),
            Purpose::Elicitation(request) => result
                .and_then(|reply| form::read_answer(&request, &reply))
                .map(|answer| Answer::Elicitation(Box::new(answer))),
        };
        self.effects.push_back(Effect::Answered(id, answer));
    }

    /// However late a terminal is made, it must be released: perhaps after its session has ended.
    fn take_terminal(&mut self, client: &ClientInfo, call: Option<&Call>, terminal: TerminalId) {
        let session = self.id_for(call.and_then(|call| call.speaker.as_ref()));
        match call {
            Some(Call { work, purpose: Purpose::Reply, .. }) => {
                self.outstanding
                    .get_or_insert_default()
                    .terminals
                    .insert(terminal, (*work, session));
            }
            Some(call) => self.send_release(call.work, session, terminal),
            None => self.release_unawaited(client, session, terminal),
        }
    }

    /// Releases a terminal at a client that may no longer be the owner.
    pub(super) fn release_unawaited(
        &mut self,
        client: &ClientInfo,
        session: SessionId,
        terminal: TerminalId,
    ) {
        if let Ok(request) = client.codec.call(&ReleaseTerminalRequest::new(session, terminal)) {
            let (caller, kind) = ((self.id.clone(), self.new_call_id()), CallKind::Release);
            self.output(client.connection, ToConnection::Call { caller, kind, request });
        }
    }

    pub(super) fn withdraw_calls(&mut self, work: Ticket) {
        let wanted = self.calls_of(work).filter(|(_, call)| call.purpose != Purpose::LastOutput);
        for id in wanted.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.withdraw_call(id, Error::turn_is_over());
        }
    }

    pub(super) fn withdraw_call(&mut self, id: CallId, reason: Error) {
        let (Some(Outstanding { calls, .. }), Some(owner)) =
            (self.outstanding.as_deref_mut(), &self.owner)
        else {
            return;
        };
        let Some(call) = calls.get_mut(&id).filter(|call| call.purpose != Purpose::Unwanted) else {
            return;
        };
        let sent_as = call.sent_as;
        match call.kind {
            // Whoever made it goes on waiting, since the client may still confirm it.
            CallKind::Write => {}
            CallKind::CreateTerminal => call.purpose = Purpose::Unwanted,
            _ => drop(calls.remove(&id)),
        }
        if calls.get(&id).is_none_or(|call| call.purpose == Purpose::Unwanted) {
            self.effects.push_back(Effect::Answered(id, Err(reason)));
        }
        if let Some(sent_as) = sent_as {
            self.output(owner.connection(), ToConnection::Withdraw(sent_as));
        }
    }

    pub(super) fn give_up_calls_if_unreachable(&mut self, work: Ticket) {
        if self.owner.as_ref().is_none_or(|owner| !owner.is_reachable()) {
            self.give_up_calls(work);
        }
    }

    /// Stops waiting for the answers to work that no longer runs.
    pub(super) fn give_up_calls(&mut self, work: Ticket) {
        let Some(outstanding) = &mut self.outstanding else { return };
        for (id, call) in outstanding.calls.extract_if(.., |_, call| call.work == work) {
            if call.purpose != Purpose::Unwanted {
                let error = call.kind.unanswered(Error::no_longer_open());
                self.effects.push_back(Effect::Answered(id, Err(error)));
            }
        }
    }
}
