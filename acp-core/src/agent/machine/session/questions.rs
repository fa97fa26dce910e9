//! Asking the user: for permission, to fill in a form, or to visit a URL.

use std::task::{Poll, ready};

use acp_types::*;

use super::job::{Answer, Effect, Fence, Ticket};
use super::state::{Asking, Call, Purpose, Session};
use crate::agent::machine::message::{CallId, CallKind, ClientInfo};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::event::Question;
use crate::protocol::{capabilities, content};
use crate::rpc::Reply;

impl Session {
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
        let granted = scope.and_then(|scope| self.owner.as_ref()?.grants.get(scope).copied());
        if let Some(is_allowed) = granted.or((!self.asks()).then_some(true)) {
            return Poll::Ready(Ok(self.answer_unasked(Answer::Permission(is_allowed))));
        }
        let request = self.client()?.codec.question(&self.id, Question { call, scope });
        let purpose = Purpose::Question(scope.map(String::from));
        Poll::Ready(self.put_question(turn, Asking::Permission(Box::new(request)), purpose))
    }

    /// Asks a question with the agent's own options. Its [`Answer::Choice`] comes as an effect, and is
    /// one of those options or `cancelled`. The request's session id counts only if it is that of a
    /// subagent that has been announced.
    ///
    /// Where [`ask`](Self::ask) would approve unasked, the first option that allows once is chosen.
    ///
    /// # Errors
    ///
    /// As for [`ask`](Self::ask), and if two options have one id.
    pub fn ask_with_options(
        &mut self,
        turn: Ticket,
        request: &RequestPermissionRequest,
    ) -> Poll<Result<CallId>> {
        ready!(self.poll_room(Fence::Turn(turn)))?;
        content::check_question(request)?;
        let mut options = request.options.iter();
        let once = options.find(|option| option.kind == PermissionOptionKind::AllowOnce);
        if let Some(once) = once.filter(|_| !self.asks()) {
            let chosen =
                RequestPermissionResponse::new(SelectedPermissionOutcome::new(&once.option_id));
            return Poll::Ready(Ok(self.answer_unasked(Answer::Choice(Box::new(chosen)))));
        }
        let offered = request.options.iter().map(|option| option.option_id.clone()).collect();
        let asking = Asking::Permission(Box::new(request.clone()));
        Poll::Ready(self.put_question(turn, asking, Purpose::Choice(offered)))
    }

    /// Asks the user to fill in a form or to visit a URL. The [`Answer::Elicitation`] comes as an effect.
    /// Of the request's scope, only the tool call counts, and a subagent as for
    /// [`ask_with_options`](Self::ask_with_options).
    ///
    /// # Errors
    ///
    /// As for [`call`](Self::call). The answer is an error if it does not fit the form.
    pub fn elicit(
        &mut self,
        turn: Ticket,
        request: &CreateElicitationRequest,
    ) -> Poll<Result<CallId>> {
        ready!(self.poll_room(Fence::Turn(turn)))?;
        let request = Box::new(request.clone());
        let asking = Asking::Elicitation(request.clone());
        Poll::Ready(self.put_question(turn, asking, Purpose::Elicitation(request)))
    }

    /// The subagent in whose name a question is asked.
    fn asker(&self, work: Ticket, asking: &Asking) -> Option<SessionId> {
        let named = match asking {
            Asking::Permission(request) => Some(request.session_id.clone()),
            Asking::Elicitation(request) => request.session_id(),
        };
        named.filter(|id| self.knows_subagent(id)).or_else(|| self.speaker(work))
    }

    fn asks(&self) -> bool {
        self.config.is_attended || self.owner.as_ref().is_none_or(|owner| owner.is_sealed)
    }

    fn answer_unasked(&mut self, answer: Answer) -> CallId {
        let id = self.new_call_id();
        self.effects.push_back(Effect::Answered(id, Ok(answer)));
        id
    }

    fn put_question(&mut self, work: Ticket, asking: Asking, purpose: Purpose) -> Result<CallId> {
        let speaker = self.asker(work, &asking);
        let question = (!self.config.limits.keep_turns.is_zero()).then(|| Box::new(asking.clone()));
        let request = self.render_question(speaker.as_ref(), asking)?;
        let call = self.call_of(work, CallKind::NoDeadline, purpose);
        let id = self.send_call(request, Call { speaker, question, ..call });
        self.note_activity();
        Ok(id)
    }

    fn render_question(
        &mut self,
        speaker: Option<&SessionId>,
        asking: Asking,
    ) -> Result<(i64, String)> {
        self.end_delay();
        let session = self.id_for(speaker);
        let owner = self.owner.as_mut().ok_or_else(Error::no_longer_open)?;
        let codec = &owner.attachment.client.codec;
        match asking {
            Asking::Permission(mut request) => {
                request.session_id = session;
                owner.presenter.permission_request(codec, speaker, *request)
            }
            Asking::Elicitation(mut request) => {
                let hidden = capabilities::hidden_speaker(speaker, codec.capabilities());
                let mut scope = ElicitationSessionScope::new(session);
                scope.tool_call_id =
                    request.tool_call_id().map(|id| capabilities::tool_id(hidden, &id));
                request.set_scope(scope);
                codec.elicitation(&request)
            }
        }
    }

    /// Puts the questions that have waited for a client to the one that has joined, oldest first.
    pub(super) fn ask_again(&mut self) {
        let Some(outstanding) = &mut self.outstanding else { return };
        let waiting = outstanding.calls.extract_if(.., |_, call| call.sent_as.is_none());
        for (id, call) in waiting.collect::<Vec<_>>() {
            let asking = call.question.as_deref().cloned().ok_or_else(Error::no_longer_open);
            match asking.and_then(|asking| self.render_question(call.speaker.as_ref(), asking)) {
                Ok(request) => self.send_call_as(id, request, call),
                Err(error) => self.effects.push_back(Effect::Answered(id, Err(error))),
            }
        }
    }

    pub(super) fn decide(
        &mut self,
        client: &ClientInfo,
        scope: Option<String>,
        answer: Result<Reply>,
    ) -> Result<Answer> {
        let decision = users_answer(answer)?.map(|it| client.codec.decision(&it, scope.is_some()));
        let decision = decision.unwrap_or_default();
        if let (Some(scope), Some(owner)) =
            (scope.filter(|_| decision.is_for_always), &mut self.owner)
        {
            owner.grants.insert(scope, decision.is_allowed);
        }
        Ok(Answer::Permission(decision.is_allowed))
    }

    pub(super) fn choose(
        client: &ClientInfo,
        offered: &[PermissionOptionId],
        answer: Result<Reply>,
    ) -> Result<Answer> {
        Ok(Answer::Choice(Box::new(client.codec.choice(users_answer(answer)?.as_ref(), offered))))
    }
}

/// Fails only if the user never saw the question. Any other error is no answer, and so a denial.
fn users_answer(answer: Result<Reply>) -> Result<Option<Reply>> {
    let is_unseen = |error: &Error| {
        error.meaning() == ErrorKind::Limit || error.kind() == ErrorKind::Disconnected
    };
    match answer {
        Err(error) if is_unseen(&error) => Err(error),
        answer => Ok(answer.ok()),
    }
}
