//! The way of a request or a notification from one peer to the other.

use acp_types::{CancelRequestNotification, Method, RequestId, SessionId};

use super::alias;
use super::answers::cut_off;
use super::connection::{Deadline, ID_BYTES, Request, Stage};
use super::lanes::Waiting;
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
        mut request: Request,
        handled: Option<&'static str>,
        frame: Result<String>,
    ) {
        self.connection_mut(from).rpc.route_answer(id, request.method, || request.session.clone());
        let (method, session, mut is_too_late) = (request.method, request.session.clone(), false);
        let admitted = frame.and_then(|mut frame| {
            if from == Side::Agent {
                is_too_late = !self.find_session(&mut request, &mut frame);
            }
            let lane = self.lane_of_request(from, &request, handled);
            if let Some(lane) = &lane {
                self.check_lane_room(lane, &frame)?;
                request.stage = Stage::BeforeLayers;
            }
            self.admit(from, id, request, &frame)?;
            Ok((lane, frame))
        });
        let (lane, frame) = match admitted {
            Ok(admitted) => admitted,
            Err(error) => return self.connection_mut(from).rpc.refuse(id, &error),
        };
        match (from, method) {
            (Side::Client, Some(Method::Initialize)) => {
                self.client.timers.clear(&Deadline::Handshake)
            }
            // A close is a cancel too.
            (Side::Client, Some(Method::SessionClose)) => {
                self.cancel_prompts(|it| it.stage == Stage::BeforeLayers && it.session == session);
            }
            (Side::Agent, _) if is_too_late || self.is_cut_off(id) => {
                return self.answer_in_place(from, id, cut_off(id, method));
            }
            _ => {}
        }
        match lane {
            Some(lane) => self.queue_request(lane, id, handled, frame),
            None => self.pass_request(from, id, frame),
        }
    }

    /// Takes a request into service. A client's that is bound for a lane has its session checked when it
    /// leaves that, since those before it may change how the session stands.
    pub(super) fn admit(
        &mut self,
        from: Side,
        id: &RequestId,
        request: Request,
        frame: &str,
    ) -> Result<()> {
        let bytes = kept_bytes(id, &request)?;
        self.connection(from.other()).check_room(frame)?;
        match from {
            Side::Client if request.stage == Stage::Unsent => self.check_session(&request)?,
            Side::Agent if self.agent.rpc.is_full() => self.give_up_withdrawn_requests(),
            Side::Client | Side::Agent => {}
        }
        self.connection_mut(from).rpc.try_admit(id, bytes, request)
    }

    /// Whether the client must not get this request of the agent's, because it has left or lost the session.
    pub(super) fn is_cut_off(&mut self, id: &RequestId) -> bool {
        let Some(request) = self.agent.rpc.served_mut(id).cloned() else { return true };
        let is_lost = request.session.is_some_and(|session| self.has_lost(&session));
        let ends_a_command =
            matches!(request.method, Some(Method::TerminalKill | Method::TerminalRelease));
        !self.has_client() || (is_lost && !ends_a_command)
    }

    /// Sends on a request that is admitted and past the layers, or else answers it.
    pub(super) fn pass_request(&mut self, from: Side, id: &RequestId, frame: String) {
        let passed = match from {
            Side::Client => self.forward_or_claim(id, frame),
            Side::Agent => self.forward(from, id, frame),
        };
        if let Err(error) = passed {
            self.fail_request(from, id, &error);
        }
    }

    fn forward_or_claim(&mut self, id: &RequestId, frame: String) -> Result<()> {
        let Some(request) = self.client.rpc.served_mut(id).cloned() else { return Ok(()) };
        let is_claim = self.is_claim(&request);
        let queue = request.session.filter(|session| is_claim || self.queues.contains(session));
        let Some(session) = queue else { return self.forward(Side::Client, id, frame) };
        if let Some(request) = self.client.rpc.served_mut(id) {
            (request.stage, request.is_claim) = (Stage::Unsent, is_claim);
        }
        // The session's review sends the queue on, which is at once if nobody else has the session.
        self.to_review.insert(session.clone());
        self.queues.push_request(&session, id, frame)?;
        if is_claim { self.claim(&session) } else { Ok(()) }
    }

    /// Gives an agent's request the session whose fate it shares. Returns false if it comes too late for that.
    fn find_session(&mut self, request: &mut Request, frame: &mut String) -> bool {
        match &request.session {
            Some(session) => request.session = Some(self.root_of(session).clone()),
            None if request.method == Some(Method::ElicitationCreate) => {
                return self.follow_scope(request, frame);
            }
            None => {}
        }
        true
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
            self.call_off(Side::Agent, &id);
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
        handled: Option<&'static str>,
        params: Payload<'_>,
        frame: String,
    ) -> Result<()> {
        self.connection(from.other()).check_room(&frame)?;
        match (from, method) {
            (_, Some(Method::CancelRequest)) => {
                if let Ok(cancel) = params.parse() {
                    self.handle_cancel_request(from, cancel, frame);
                    return Ok(());
                }
            }
            (Side::Client, Some(Method::SessionCancel)) => {
                self.handle_cancel(params, frame);
                return Ok(());
            }
            (Side::Agent, Some(Method::SessionUpdate)) => self.note_update(params),
            _ => {}
        }
        let session = self.session_of_notification(from, params);
        match self.lane_of(from, handled, || params.leading_session()) {
            Some(lane) => self.lanes.push(lane, Waiting::Notification { handled, session, frame }),
            None => self.pass_notification(from, session, frame),
        }
        Ok(())
    }

    /// The session whose queue or stream a notification takes. It is read only if there may be one.
    pub(super) fn session_of_notification(
        &self,
        from: Side,
        params: Payload<'_>,
    ) -> Option<SessionId> {
        match from {
            Side::Client if self.queues.is_empty() && self.layers.is_none() => None,
            Side::Client => session_of(params),
            Side::Agent => self.stream_of(|| params.leading_session()),
        }
    }

    /// Sends on a notification that is past the layers.
    pub(super) fn pass_notification(
        &mut self,
        from: Side,
        session: Option<SessionId>,
        frame: String,
    ) {
        match (from, session) {
            (Side::Client, Some(session)) if self.queues.contains(&session) => {
                self.queues.push_notification(&session, frame);
            }
            (Side::Client, _) => self.agent.send(None, frame),
            (Side::Agent, stream) => self.client.send(stream.as_ref(), frame),
        }
    }

    /// A `session/cancel` waits in no queue or lane.
    pub(super) fn handle_cancel(&mut self, params: Payload<'_>, frame: String) {
        self.agent.send(None, frame);
        if let Some(session) = session_of(params) {
            // The cancel overtakes these prompts, so the agent must never get them.
            self.cancel_prompts(|prompt| prompt.is_in(&session) && prompt.is_unsent());
            self.cancel_turn_in_layers(&session);
        }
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
            Some(Stage::BeforeLayers | Stage::Unsent) => {
                self.fail_request(from, &id, &Error::request_cancelled())
            }
            Some(Stage::Answered) => {}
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

    /// Answers these prompts as cancelled, without the agent.
    pub(super) fn cancel_prompts(&mut self, is_meant: impl Fn(&Request) -> bool) {
        for id in self.client.requests(|it| it.is_prompt() && is_meant(it)) {
            self.cancel_prompt(&id);
        }
    }

    pub(super) fn cancel_prompt(&mut self, id: &RequestId) {
        if self.lanes.is_greeting() {
            // The version is not known yet, and only an error is right in each.
            return self.fail_request(Side::Client, id, &Error::request_cancelled());
        }
        let cancelled = self.version.cancelled_prompt(id);
        self.answer_after_layers_turn(id, cancelled);
    }
}
