//! The agent's requests: for permission, for files and terminals, and of custom methods.

use acp_types::*;

use super::decode::Call;
use super::encode::Response;
use super::event::{Callback, Event, SessionEvent};
use super::ids::{CallbackId, QuestionId, SessionKey};
use super::session::{Phase, TurnState};
use super::state::{ClientMachine, Purpose, Question};
use crate::error::{Error, Result};
use crate::protocol::capabilities::client_lacks;
use crate::protocol::settings::{check_unique, not_offered};
use crate::rpc::CustomCall;

impl ClientMachine {
    /// Answers a callback. Nothing is sent if it has an answer already.
    pub fn respond(&mut self, Response { id, frame }: Response) {
        if self.rpc.served_mut(&id.request).is_some_and(|number| *number == id.number) {
            self.rpc.answer(&id.request, frame);
        }
    }

    /// Answers a permission request.
    ///
    /// # Errors
    ///
    /// If it is no longer open, or did not offer the option. Nothing is sent then.
    pub fn decide(
        &mut self,
        question: QuestionId,
        outcome: RequestPermissionOutcome,
    ) -> Result<()> {
        let Some(Question { options, .. }) = self.questions.get(&question) else {
            return Err(Error::cancelled("the permission request is no longer open"));
        };
        if let RequestPermissionOutcome::Selected(selected) = &outcome
            && !options.contains(&selected.option_id)
        {
            return Err(not_offered("option", selected.option_id.as_str()));
        }
        self.settle(question, Ok(outcome));
        Ok(())
    }

    /// Whether a permission request still needs an answer.
    pub fn is_asking(&self, question: QuestionId) -> bool {
        self.questions.contains_key(&question)
    }

    /// The oldest custom notification. Those that wait here count against
    /// [`Limits::request_bytes`](crate::Limits::request_bytes), and past it new ones are dropped.
    pub fn next_notification(&mut self) -> Option<CustomCall> {
        self.rpc.next_notification()
    }

    pub(super) fn receive_request(
        &mut self,
        request: RequestId,
        method: Option<Method>,
        bytes: usize,
        call: Result<Call>,
    ) {
        let number = self.next_number();
        if !self.rpc.admit(&request, bytes, number) {
            return;
        }
        let id = CallbackId { number, request: request.clone() };
        let started = match method.filter(|it| client_lacks(*it, &self.capabilities).is_some()) {
            Some(method) => Err(Error::method_not_found(method.name())),
            None => call.and_then(|call| self.serve(id, bytes, call)),
        };
        if let Err(error) = started {
            self.rpc.fail(&request, &error);
        }
    }

    /// A request that the agent withdraws is still answered (CANCEL-7).
    pub(super) fn receive_withdrawal(&mut self, request: RequestId) {
        let Some(&mut number) = self.rpc.served_mut(&request) else { return };
        if self.is_asking(QuestionId(number)) {
            self.settle(QuestionId(number), Err(Error::request_cancelled()));
        } else {
            self.events.push_back(Event::Withdrawn(CallbackId { number, request }));
        }
    }

    /// A turn's questions are answered `cancelled` when it is cancelled or over (CANCEL-4).
    pub(super) fn cancel_questions(&mut self, key: SessionKey) {
        let open = self.questions.iter().filter(|(_, question)| question.session == key);
        for id in open.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.settle(id, Ok(CancelledPermissionOutcome::new().into()));
        }
    }

    fn serve(&mut self, id: CallbackId, bytes: usize, call: Call) -> Result<()> {
        match call {
            Call::Permission(request) => self.ask(id, bytes, request),
            Call::Callback(session, callback) => self.call_back(id, &session, callback),
            Call::Custom(custom) => {
                self.events.push_back(Event::CustomRequest(id, custom));
                Ok(())
            }
            Call::Update(_) => Err(Error::invalid_request("a notification takes no id")),
        }
    }

    fn ask(
        &mut self,
        CallbackId { number, request }: CallbackId,
        bytes: usize,
        params: Box<RequestPermissionRequest>,
    ) -> Result<()> {
        // A rejection under an id that also allows would approve.
        check_unique("option", params.options.iter().map(|option| option.option_id.as_str()))?;
        // Nobody can be asked while a session is being opened, and the agent may wait for the answer
        // before it finishes that.
        let session = self.keys.get(&params.session_id).copied().filter(|key| {
            let phase = self.sessions.get(key).map(|session| &session.phase);
            matches!(phase, Some(Phase::Idle | Phase::Turn { state: TurnState::Running, .. }))
        });
        let Some(session) = session else {
            let cancelled = RequestPermissionResponse::new(CancelledPermissionOutcome::new());
            self.rpc.respond(&request, Ok(cancelled));
            return Ok(());
        };
        let options = params.options.iter().map(|option| option.option_id.clone()).collect();
        self.questions.insert(QuestionId(number), Question { request, session, options });
        self.push_event(session, SessionEvent::Permission(QuestionId(number), params), bytes);
        Ok(())
    }

    fn settle(&mut self, id: QuestionId, outcome: Result<RequestPermissionOutcome>) {
        if let Some(question) = self.questions.remove(&id) {
            self.rpc.respond(&question.request, outcome.map(RequestPermissionResponse::new));
            self.events.push_back(Event::Settled(id));
        }
    }

    fn call_back(
        &mut self,
        id: CallbackId,
        session_id: &SessionId,
        mut callback: Box<Callback>,
    ) -> Result<()> {
        let key = self.keys.get(session_id).copied().or_else(|| self.only_creation(session_id));
        let Some((&session, found)) = key
            .and_then(|key| self.sessions.get_key_value(&key))
            .filter(|(_, it)| !matches!(it.phase, Phase::Queued { .. } | Phase::Ended))
        else {
            return Err(Error::unknown_session(session_id));
        };
        let (roots, limits) = (found.roots.clone(), &self.rpc.limits);
        match &mut *callback {
            Callback::ReadFile(read) => read.path = roots.resolve(&read.path),
            Callback::WriteFile(write) => {
                limits.check_file(&write.content)?;
                write.path = roots.resolve(&write.path);
            }
            Callback::CreateTerminal(create) => {
                create.cwd = Some(roots.resolve(create.cwd.take().unwrap_or_default()));
                // The agent's wish must not decide how much memory the client spends.
                let wish = create.output_byte_limit.unwrap_or(limits.terminal_output_bytes as u64);
                create.output_byte_limit = Some(wish.min(limits.file_bytes as u64));
            }
            _ => {}
        }
        self.events.push_back(Event::Callback { id, session, roots, callback });
        Ok(())
    }

    /// An agent may read files for a session before it has told us the id. With one `session/new`
    /// unanswered, an id that we do not know can only mean that one. A late request of a session that
    /// has ended must not be carried out in the new one's folder.
    fn only_creation(&self, id: &SessionId) -> Option<SessionKey> {
        if self.ended_ids.contains(id) {
            return None;
        }
        let mut creations = self.rpc.pending.values().filter_map(|purpose| match purpose {
            Purpose::Create(key) => Some(*key),
            _ => None,
        });
        creations.next().filter(|_| creations.next().is_none())
    }
}
