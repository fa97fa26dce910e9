//! The way of a request or a notification from one peer to the other.

use acp_types::{CancelRequestNotification, Method, RequestId, SessionId};

use super::alias;
use super::answers::cut_off;
use super::connection::{Deadline, ID_BYTES, Request, Stage};
use super::state::Machine;
use crate::error::{Error, Result};
use crate::extensions::session_of;
use crate::limits::at_most;
use crate::proxy::side::Side;
use crate::rpc::Payload;

/// The memory that a request holds once its frame has been passed on.
fn kept_bytes(id: &RequestId, request: &Request) -> Result<usize> {
    let id_bytes = if let RequestId::String(id) = id { id.len() } else { 0 };
    let session_bytes = request.session.as_ref().map_or(0, |session| session.as_str().len());
    at_most("id_bytes", ID_BYTES, id_bytes.max(session_bytes))?;
    Ok(2 * size_of::<(RequestId, Request)>() + id_bytes + session_bytes)
}

impl Machine {
    pub(super) fn handle_request(
        &mut self,
        from: Side,
        id: &RequestId,
        request: Request,
        frame: Result<String>,
    ) {
        self.connection_mut(from).rpc.route_answer(id, request.method, || request.session.clone());
        let checked = frame.and_then(|frame| {
            let bytes = kept_bytes(id, &request)?;
            self.connection(from.other()).check_room(&frame)?;
            if from == Side::Client {
                self.check_session(&request)?;
            }
            Ok((frame, bytes))
        });
        let (frame, bytes) = match checked {
            Ok(checked) => checked,
            Err(error) => return self.connection_mut(from).rpc.refuse(id, &error),
        };
        let passed = match from {
            Side::Client => self.handle_client_request(id, request, frame, bytes),
            Side::Agent => self.handle_agent_request(id, request, frame, bytes),
        };
        if let Err(error) = passed {
            self.fail_request(from, id, &error);
        }
    }

    /// An error is the answer to a request that was admitted.
    fn handle_client_request(
        &mut self,
        id: &RequestId,
        request: Request,
        frame: String,
        bytes: usize,
    ) -> Result<()> {
        if request.method == Some(Method::Initialize) {
            self.client.timers.clear(&Deadline::Handshake);
        }
        let is_claim = self.is_claim(&request);
        let waits_for = |session: &&SessionId| is_claim || self.queues.contains(session);
        let queue = request.session.as_ref().filter(waits_for).cloned();
        if !self.client.rpc.admit(id, bytes, Request { is_claim, ..request }) {
            return Ok(());
        }
        let Some(session) = queue else { return self.forward(Side::Client, id, frame) };
        // The session's review sends the queue on, which is at once if nobody else has the session.
        self.to_review.insert(session.clone());
        self.queues.push_request(&session, id, frame)?;
        if is_claim { self.claim(&session) } else { Ok(()) }
    }

    /// An error is the answer to a request that was admitted.
    fn handle_agent_request(
        &mut self,
        id: &RequestId,
        mut request: Request,
        mut frame: String,
        bytes: usize,
    ) -> Result<()> {
        let method = request.method;
        let mut is_too_late = false;
        match &request.session {
            Some(session) => request.session = Some(self.root_of(session).clone()),
            None if method == Some(Method::ElicitationCreate) => {
                is_too_late = !self.follow_scope(&mut request, &mut frame);
            }
            None => {}
        }
        let is_lost = request.session.as_ref().is_some_and(|session| self.has_lost(session));
        let ends_a_command = matches!(method, Some(Method::TerminalKill | Method::TerminalRelease));
        if self.agent.rpc.is_full() {
            self.give_up_withdrawn_requests();
        }
        if !self.agent.rpc.admit(id, bytes, request) {
            return Ok(());
        }
        if !self.has_client() || is_too_late || (is_lost && !ends_a_command) {
            self.answer_in_place(Side::Agent, id, cut_off(id, method));
            return Ok(());
        }
        self.forward(Side::Agent, id, frame)
    }

    /// An elicitation may be part of a client's request. It then shares that request's session, and must
    /// name it by the id that the client knows. Returns false if that request is over.
    fn follow_scope(&mut self, elicitation: &mut Request, frame: &mut String) -> bool {
        let Some(scope) = alias::scope(frame) else { return true };
        let Some(own_id) = self.awaited(Side::Agent, &scope) else { return false };
        elicitation.session = self.client.rpc.served_mut(&own_id).and_then(|it| it.session.clone());
        own_id == scope || alias::with_scope(frame, &own_id).map(|new| *frame = new).is_ok()
    }

    /// Clients often leave a withdrawn request unanswered, and those must not keep new ones out.
    fn give_up_withdrawn_requests(&mut self) {
        for id in self.agent.requests(|request| request.is_withdrawn) {
            if let Some(request) = self.agent.rpc.evict(&id, &Error::request_cancelled()) {
                self.client.abandon(&id, request.stage);
            }
        }
    }

    /// Sends a request that was admitted to the other peer.
    pub(super) fn forward(&mut self, from: Side, id: &RequestId, frame: String) -> Result<()> {
        let session = self.stream_of_request(from, id);
        let stage = self.connection_mut(from.other()).send_request(id, session.as_ref(), frame)?;
        if let Some(request) = self.connection_mut(from).rpc.served_mut(id) {
            request.stage = stage;
        }
        Ok(())
    }

    pub(super) fn stream_of_request(&mut self, from: Side, id: &RequestId) -> Option<SessionId> {
        let session = self.connection_mut(from).rpc.served_mut(id)?.session.clone();
        self.stream_of(|| session.filter(|_| from == Side::Agent))
    }

    /// Fails if the budget has no room for it.
    pub(super) fn handle_notification(
        &mut self,
        from: Side,
        method: Option<Method>,
        params: Payload<'_>,
        frame: String,
    ) -> Result<()> {
        self.connection(from.other()).check_room(&frame)?;
        if method == Some(Method::CancelRequest)
            && let Ok(cancel) = params.parse()
        {
            self.handle_cancel_request(from, cancel, frame);
            return Ok(());
        }
        if from == Side::Agent && method == Some(Method::SessionUpdate) {
            self.note_update(params);
        }
        if from == Side::Client
            && !self.queues.is_empty()
            && let Some(session) = session_of(params).filter(|it| self.queues.contains(it))
        {
            if method != Some(Method::SessionCancel) {
                self.queues.push_notification(&session, frame);
                return Ok(());
            }
            self.cancel_queued_prompts(&session);
        }
        let session = self.stream_of(|| (from == Side::Agent).then(|| params.leading_session())?);
        self.connection_mut(from.other()).send(session.as_ref(), frame);
        Ok(())
    }

    fn handle_cancel_request(
        &mut self,
        from: Side,
        mut cancel: CancelRequestNotification,
        frame: String,
    ) {
        let id = cancel.request_id.clone();
        let session = self.stream_of_request(from, &id);
        let stage = self.connection_mut(from).rpc.served_mut(&id).map(|request| {
            request.is_withdrawn = true;
            request.stage
        });
        match stage {
            Some(Stage::Unsent) => self.fail_request(from, &id, &Error::request_cancelled()),
            Some(Stage::SentUnderAlias(number)) => {
                cancel.request_id = alias::id(number);
                self.connection_mut(from.other()).rpc.notify_in(session.as_ref(), &cancel);
            }
            // To the other peer, that id would mean a different request.
            None if alias::number(&id).is_some() => {}
            Some(Stage::Sent) | None => {
                self.connection_mut(from.other()).send(session.as_ref(), frame)
            }
        }
    }

    /// The cancel overtakes these prompts, so the agent must never get them.
    fn cancel_queued_prompts(&mut self, session: &SessionId) {
        for id in self.client.requests(|it| it.is_prompt() && it.is_in(session) && !it.is_sent()) {
            let cancelled = self.version.cancelled_prompt(&id);
            self.answer_in_place(Side::Client, &id, cancelled);
        }
    }
}
