//! What the agent asks of the user: permission requests and elicitations.

use std::sync::Arc;

use acp_types::*;

use super::event::{Event, SessionEvent};
use super::ids::{CallbackId, QuestionId, SessionKey};
use super::session::Phase;
use super::state::{ClientMachine, Purpose, Question, QuestionKind, Scope};
use crate::error::{Error, Result};
use crate::protocol::capabilities::client_lacks_mode;
use crate::protocol::form::check_answer;
use crate::protocol::settings::{check_unique, not_offered};

impl ClientMachine {
    /// Answers a permission request with an outcome and nothing else. See
    /// [`answer_permission`](Self::answer_permission).
    pub fn decide(
        &mut self,
        question: QuestionId,
        outcome: RequestPermissionOutcome,
    ) -> Result<()> {
        self.answer_permission(question, &RequestPermissionResponse::new(outcome))
    }

    /// Answers a permission request.
    ///
    /// # Errors
    ///
    /// If it is no longer open, or did not offer the option. Nothing is sent then.
    pub fn answer_permission(
        &mut self,
        question: QuestionId,
        answer: &RequestPermissionResponse,
    ) -> Result<()> {
        let Some(QuestionKind::Permission(options)) = self.kind_of(question) else {
            return Err(Error::cancelled("the permission request is no longer open"));
        };
        if let RequestPermissionOutcome::Selected(selected) = &answer.outcome
            && !options.contains(&selected.option_id)
        {
            return Err(not_offered("option", selected.option_id.as_str()));
        }
        self.settle(question, Ok(answer));
        Ok(())
    }

    /// Answers an elicitation.
    ///
    /// # Errors
    ///
    /// If it is no longer open, or the answer does not fit its form. Nothing is sent then.
    pub fn answer_elicitation(
        &mut self,
        question: QuestionId,
        answer: &CreateElicitationResponse,
    ) -> Result<()> {
        let Some(QuestionKind::Elicitation(request)) = self.kind_of(question) else {
            return Err(Error::cancelled("the elicitation is no longer open"));
        };
        check_answer(request, answer)?;
        self.settle(question, Ok(answer));
        Ok(())
    }

    /// Whether a permission request or an elicitation still needs an answer.
    pub fn is_asking(&self, question: QuestionId) -> bool {
        self.questions.contains_key(&question)
    }

    pub(super) fn receive_permission(
        &mut self,
        id: CallbackId,
        bytes: usize,
        params: Box<RequestPermissionRequest>,
    ) -> Result<()> {
        // A rejection under an id that also allows would approve.
        check_unique("option", params.options.iter().map(|option| option.option_id.as_str()))?;
        let options = params.options.iter().map(|option| option.option_id.clone()).collect();
        let audience = self.audience(&params.session_id);
        self.report_unknown("a permission request", &params.session_id);
        if let Some((key, id)) = self.ask(id, QuestionKind::Permission(options), audience) {
            self.push_event(key, SessionEvent::Permission(id, params), bytes);
        }
        Ok(())
    }

    pub(super) fn receive_elicitation(
        &mut self,
        id: CallbackId,
        bytes: usize,
        params: Arc<CreateElicitationRequest>,
    ) -> Result<()> {
        if let Some(capability) = client_lacks_mode(&params, &self.capabilities) {
            let message = format!("mode: the client did not advertise `{capability}`");
            return Err(Error::invalid_params(message));
        }
        let audience = match (params.session_id(), params.request_id()) {
            (Some(session), _) => self
                .audience(&session)
                .or_else(|| self.audience_of_call(self.opening_request(&session)?)),
            (_, Some(RequestId::Number(request))) => self.audience_of_call(request),
            _ => None,
        };
        if let (None, Some(session)) = (&audience, params.session_id()) {
            self.report_unknown("an elicitation", &session);
        }
        if let Some((key, id)) = self.ask(id, QuestionKind::Elicitation(params.clone()), audience) {
            if let ElicitationMode::Url(url) = &params.mode {
                self.url_elicitations.insert(url.elicitation_id.as_str(), key);
            }
            self.push_event(key, SessionEvent::Elicitation(id, params), bytes);
        }
        Ok(())
    }

    /// A completion names no session, so it goes where its elicitation went, and only once.
    pub(super) fn receive_completion(
        &mut self,
        completion: Box<CompleteElicitationNotification>,
        bytes: usize,
    ) {
        let key = self.url_elicitations.remove(completion.elicitation_id.as_str());
        if let Some(key) = key.filter(|key| self.sessions.get(key).is_some_and(|it| it.is_open())) {
            self.push_event(key, SessionEvent::ElicitationCompleted(completion), bytes);
        }
    }

    /// Answers `cancelled` to the questions whose turn, subagent, call or session is cancelled or over
    /// (CANCEL-4).
    pub(super) fn cancel_questions(&mut self, is_meant: impl Fn(&Self, &Question) -> bool) {
        let meant = self.questions.iter().filter(|(_, question)| is_meant(self, question));
        for id in meant.map(|(id, _)| *id).collect::<Vec<_>>() {
            if let Some(question) = self.take_question(id) {
                self.answer_cancelled(&question.request, &question.kind);
            }
        }
    }

    pub(super) fn settle(&mut self, id: QuestionId, answer: Result<impl serde::Serialize>) {
        if let Some(question) = self.take_question(id) {
            self.rpc.respond(&question.request, answer);
        }
    }

    /// Opens a question in the stream of its audience. Without one, it is cancelled at once.
    fn ask(
        &mut self,
        CallbackId { number, request }: CallbackId,
        kind: QuestionKind,
        audience: Option<(SessionKey, Scope)>,
    ) -> Option<(SessionKey, QuestionId)> {
        let Some((session, scope)) = audience else {
            self.answer_cancelled(&request, &kind);
            return None;
        };
        self.questions.insert(QuestionId(number), Question { request, session, scope, kind });
        Some((session, QuestionId(number)))
    }

    /// Who can be asked a question of the session or subagent `id`. Nobody reads a session while it is
    /// being opened, and the agent may wait for the answer before it finishes that.
    fn audience(&self, id: &SessionId) -> Option<(SessionKey, Scope)> {
        let (key, scope) = match self.keys.get(id) {
            Some(key) if !matches!(self.sessions.get(key)?.phase, Phase::Turn { .. }) => {
                (*key, Scope::Session)
            }
            Some(key) => (*key, Scope::Turn),
            None => (self.subagents.root(id)?, Scope::Subagent(id.clone())),
        };
        self.sessions.get(&key)?.takes_questions().then_some((key, scope))
    }

    /// Who can be asked a question that is part of the client's call `request`.
    fn audience_of_call(&self, request: i64) -> Option<(SessionKey, Scope)> {
        let key = match self.rpc.pending.get(&request)? {
            Purpose::Prompt(key) => *key,
            _ => self.listener?,
        };
        self.sessions.get(&key)?.takes_questions().then_some((key, Scope::Call(request)))
    }

    fn opening_request(&self, id: &SessionId) -> Option<i64> {
        let key = self.stream_of(id).or_else(|| self.only_creation(id))?;
        match self.sessions.get(&key)?.phase {
            Phase::Opening { request, .. } => Some(request),
            _ => None,
        }
    }

    fn kind_of(&self, id: QuestionId) -> Option<&QuestionKind> {
        self.questions.get(&id).map(|question| &question.kind)
    }

    fn take_question(&mut self, id: QuestionId) -> Option<Question> {
        self.questions.remove(&id).inspect(|_| self.events.push_back(Event::Settled(id)))
    }

    fn answer_cancelled(&mut self, request: &RequestId, kind: &QuestionKind) {
        match kind {
            QuestionKind::Permission(_) => {
                let answer = RequestPermissionResponse::new(CancelledPermissionOutcome::new());
                self.rpc.respond(request, Ok(answer))
            }
            QuestionKind::Elicitation(_) => {
                self.rpc.respond(request, Ok(CreateElicitationResponse::cancel()))
            }
        };
    }
}
