//! The one answer to each request: the other peer's, or the relay's in that peer's place.

use std::collections::BTreeSet;

use acp_types::{
    CancelNotification, CancelledPermissionOutcome, CreateElicitationResponse, Method, RequestId,
    RequestPermissionResponse, SessionId,
};

use super::alias;
use super::connection::{Request, Stage};
use super::state::Machine;
use super::version;
use crate::error::{Error, Result};
use crate::proxy::side::Side;
use crate::rpc::{self, Malformed, Payload, Subject};

/// The answer to a callback whose client has left or has lost the session. The protocol wants a
/// permission request to end with the outcome `cancelled` (CANCEL-4), and an elicitation with `cancel`.
pub(super) fn cut_off(id: &RequestId, method: Option<Method>) -> String {
    match method {
        Some(Method::SessionRequestPermission) => {
            rpc::response(id, &RequestPermissionResponse::new(CancelledPermissionOutcome::new()))
        }
        Some(Method::ElicitationCreate) => rpc::response(id, &CreateElicitationResponse::cancel()),
        _ => rpc::failure(id, &Error::cancelled("the client no longer has the session")),
    }
}

impl Machine {
    pub(super) fn handle_response(
        &mut self,
        from: Side,
        id: &RequestId,
        result: Option<Payload<'_>>,
        frame: String,
    ) {
        let asker = from.other();
        let has_room = self.connection(asker).check_room(&frame);
        let Some(own_id) = self.awaited(from, id) else {
            if from == Side::Agent {
                self.note_own_answer(id);
            }
            // An error without an id is a complaint about some frame, which its sender should see.
            let connection = self.connection_mut(asker);
            let is_complaint = *id == RequestId::Null && result.is_none();
            if is_complaint && has_room.is_ok() && connection.rpc.served_mut(id).is_none() {
                connection.send(None, frame);
            }
            return;
        };
        if from == Side::Agent
            && let Some(result) = result
            && let Err(error) = self.note_hello(&own_id, result)
        {
            return self.fail(error);
        }
        let frame = has_room.and_then(|()| match alias::number(id) {
            Some(number) => {
                self.connection_mut(from).rpc.pending.remove(&number);
                alias::with_id(&frame, &own_id)
            }
            None => Ok(frame),
        });
        match frame {
            Ok(frame) => drop(self.answer(asker, &own_id, frame, result)),
            Err(error) => self.fail_request(asker, &own_id, &error),
        }
    }

    /// Learns the version, if `id` is the client's `initialize`. The client must not hear of one that
    /// the relay cannot follow.
    fn note_hello(&mut self, id: &RequestId, result: Payload<'_>) -> Result<()> {
        if self.client.rpc.served_mut(id).is_some_and(|it| it.method == Some(Method::Initialize)) {
            let version = version::agreed(result)?;
            self.layers.iter().try_for_each(|layers| layers.check(version.number()))?;
            self.version = version;
        }
        Ok(())
    }

    /// The request that an answer with `id` from that side is for, by the id that its asker chose.
    pub(super) fn awaited(&mut self, from: Side, id: &RequestId) -> Option<RequestId> {
        if let Some(number) = alias::number(id) {
            return self.connection(from).rpc.pending.get(&number).cloned();
        }
        let request = self.connection_mut(from.other()).rpc.served_mut(id)?;
        (request.stage == Stage::Sent).then(|| id.clone())
    }

    pub(super) fn handle_malformed(&mut self, from: Side, malformed: &Malformed) {
        if let Subject::Response(id) | Subject::Either(id) = &malformed.subject
            && let Some(own_id) = self.awaited(from, id)
        {
            return self.fail_request(from.other(), &own_id, &malformed.error);
        }
        self.connection_mut(from).rpc.refuse_malformed(malformed);
        if malformed.subject == Subject::Unknown {
            if from == Side::Agent {
                // The turns may be running still, and nobody would know of them any more.
                self.cancel_turns(None);
            }
            self.fail_requests(from.other(), &malformed.error, Request::is_sent);
        }
    }

    /// Every answer to an admitted request goes through here. Returns how far the request had got.
    fn answer(
        &mut self,
        asker: Side,
        id: &RequestId,
        frame: String,
        result: Option<Payload<'_>>,
    ) -> Option<Stage> {
        let open = self.connection_mut(asker).rpc.served_mut(id)?;
        let request = open.clone();
        open.stage = Stage::Answered;
        // What the agent has done counts from now on, however long a layer keeps it from the client.
        if asker == Side::Client && request.stage != Stage::Answered {
            self.note_answer(id, &request, result);
        }
        self.return_answer(asker, id, &request, frame, result);
        Some(request.stage)
    }

    /// Answers in the other peer's place. If that peer answers too, its answer goes nowhere.
    pub(super) fn answer_in_place(&mut self, asker: Side, id: &RequestId, frame: String) {
        self.call_off(asker, id);
        if let Some(stage) = self.answer(asker, id, frame, None) {
            self.connection_mut(asker.other()).abandon(id, stage);
        }
    }

    pub(super) fn fail_request(&mut self, asker: Side, id: &RequestId, error: &Error) {
        self.answer_in_place(asker, id, rpc::failure(id, error));
    }

    pub(super) fn fail_requests(
        &mut self,
        asker: Side,
        error: &Error,
        is_meant: impl Fn(&Request) -> bool,
    ) {
        for id in self.connection(asker).requests(is_meant) {
            self.fail_request(asker, &id, error);
        }
    }

    /// Cancels the turns of one session or of all, and answers what they wait for.
    pub(super) fn cancel_turns(&mut self, session: Option<&SessionId>) {
        let is_meant = |id: &&SessionId| session.is_none_or(|session| session == *id);
        let requests = self.client.rpc.all_served().map(|(_, request)| request);
        let prompts = requests.filter(|it| it.is_prompt() && it.is_sent());
        let turns = prompts.filter_map(|prompt| prompt.session.as_ref()).chain(self.work.turns());
        let mut at_work: BTreeSet<_> = turns.filter(is_meant).collect();
        // A subagent may work on after its turn.
        let is_meant_root = |root: &&SessionId| self.sessions.contains_key(*root) && is_meant(root);
        if self.version.cancel_spares_subagents() {
            at_work.extend(self.subagents.cancellable(is_meant_root));
        } else {
            at_work.extend(self.subagents.roots().filter(is_meant_root));
        }
        for session in at_work {
            self.agent.rpc.notify(&CancelNotification::new(session));
        }
        self.cut_off_callbacks(session);
        self.cancel_prompts(|it| {
            it.stage == Stage::BeforeLayers && session.is_none_or(|session| it.is_in(session))
        });
    }

    pub(super) fn cut_off_callbacks(&mut self, session: Option<&SessionId>) {
        let has_client = self.has_client();
        // The agent must still learn of a terminal that was made, so that it can release it.
        let must_arrive = |it: &Request| {
            has_client && it.method == Some(Method::TerminalCreate) && !it.is_unsent()
        };
        self.cut_off_requests(|it| {
            session.is_none_or(|session| it.is_in(session)) && !must_arrive(it)
        });
    }

    pub(super) fn cut_off_requests(&mut self, is_meant: impl Fn(&Request) -> bool) {
        let callbacks = self.agent.rpc.all_served().filter(|(_, it)| is_meant(it));
        let answers: Vec<_> =
            callbacks.map(|(id, it)| (id.clone(), cut_off(id, it.method))).collect();
        for (id, frame) in answers {
            // The agent does not withdraw a question that the relay has answered, so the relay does.
            if self.version.withdraws_questions() {
                self.withdraw(Side::Agent, &id);
            }
            self.answer_in_place(Side::Agent, &id, frame);
        }
    }

    /// Tells the other peer, if it has the request and has not been told, that it needs no answer.
    pub(super) fn withdraw(&mut self, asker: Side, id: &RequestId) {
        let stream = self.stream_of_request(asker, id);
        if let Some(request) = self.connection_mut(asker).rpc.served_mut(id)
            && !std::mem::replace(&mut request.is_withdrawn, true)
        {
            let stage = request.stage;
            self.connection_mut(asker.other()).withdraw(id, stage, stream.as_ref());
        }
    }
}
