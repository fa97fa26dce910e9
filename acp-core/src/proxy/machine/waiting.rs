//! Which messages wait in a lane, and what becomes of each when it is first there.
//!
//! ```text
//!          ──▶ lane ──▶ layers ──▶ checks and claims ──▶
//! client                                                  agent
//!          ◀── layers ◀── lane ◀── turns and sessions ◀──
//! ```
//!
//! The layers are on the client's side of all else. So the relay judges a request as the agent will get it, and
//! knows what the agent is doing whatever the layers make of that, and however long they take.

use acp_types::{Method, ProtocolVersion, RequestId, SessionId};

use super::connection::{ID_BYTES, Request, Stage};
use super::jobs::{Call, Subject, Ticket};
use super::lanes::{LaneId, Waiting};
use super::state::Machine;
use super::{members, version};
use crate::error::Result;
use crate::extensions::session_of;
use crate::limits::at_most;
use crate::proxy::side::Side;
use crate::rpc::Payload;
use crate::streams::Route;

impl Machine {
    /// The lane in which a message must wait, if any. `named` is not called while no layer is at work.
    pub(super) fn lane_of(
        &self,
        from: Side,
        handled: Option<&str>,
        named: impl FnOnce() -> Option<SessionId>,
    ) -> Option<LaneId> {
        let must_wait = handled.is_some() || (from == Side::Client && self.lanes.is_greeting());
        if !must_wait && !self.lanes.has_any(from) {
            return None;
        }
        let lane = self.lane(from, named().as_ref());
        (must_wait || self.lanes.contains(&lane)).then_some(lane)
    }

    pub(super) fn lane_of_request(
        &self,
        from: Side,
        request: &Request,
        handled: Option<&str>,
    ) -> Option<LaneId> {
        self.layers.as_ref()?;
        match request.method {
            Some(Method::Initialize) => Some(self.lane(from, None)),
            _ => self.lane_of(from, handled, || request.session.clone()),
        }
    }

    /// A subagent shares its root's lane, so that it is announced before it speaks.
    pub(super) fn lane(&self, from: Side, session: Option<&SessionId>) -> LaneId {
        let session = session.filter(|it| it.as_str().len() <= ID_BYTES);
        LaneId { from, session: session.map(|it| self.root_of(it).clone()) }
    }

    pub(super) fn check_lane_room(&self, lane: &LaneId, frame: &str) -> Result<()> {
        let bytes = self.lanes.bytes(lane.from) + frame.len();
        at_most("request_bytes", self.limits.request_bytes, bytes)
    }

    /// Only a request can be refused, so a side whose lanes are full is not read.
    pub(super) fn are_lanes_full(&self, from: Side) -> bool {
        let bytes = self.lanes.bytes(from);
        bytes > self.limits.request_bytes
            || (bytes > self.limits.unsent_bytes && self.client.rpc.account.is_exhausted())
    }

    /// Whether the agent is read no faster than the layers work. It has one output for all its sessions, so
    /// that is only while nobody else waits for it, and it has no request that it might withdraw.
    pub(super) fn keeps_pace_with_layers(&self) -> bool {
        let is_clear = |session| !self.lanes.contains(&self.lane(Side::Agent, session));
        self.lanes.bytes(Side::Agent) > self.limits.unsent_bytes
            && !self.is_draining
            && self.has_client()
            && self.agent.rpc.all_served().all(|(_, it)| it.is_withdrawn || it.sent_by.is_some())
            && !self.work.turns().any(|session| is_clear(Some(session)))
            && !self.client.rpc.all_served().any(|(_, it)| {
                it.is_sent() && (it.sent_by.is_some() || is_clear(it.session.as_ref()))
            })
    }

    pub(super) fn queue_request(
        &mut self,
        lane: LaneId,
        id: &RequestId,
        handled: Option<&'static str>,
        frame: String,
    ) {
        let ticket = self.give_ticket(lane.from, id);
        self.lanes.push(lane, Waiting::Request { id: id.clone(), ticket, handled, frame });
    }

    /// Starts an answer on its way back: to the layer that has asked, through those that have passed the
    /// request on, or straight to the asker.
    ///
    /// A client's answers wait in no lane. What is held there may itself wait for the turn that needs them.
    pub(super) fn return_answer(
        &mut self,
        asker: Side,
        id: &RequestId,
        request: &Request,
        frame: String,
        result: Option<Payload<'_>>,
    ) {
        if let (Some(ticket), Some(job)) = (request.ticket, request.sent_by) {
            self.connection_mut(asker).rpc.forget(id);
            return self.answer_own_request(job, ticket, frame);
        }
        let job = request.ticket.filter(|ticket| self.jobs.contains(*ticket));
        if asker == Side::Client {
            self.lanes.note_answer(id);
        }
        if asker == Side::Client && (job.is_some() || self.lanes.has_any(Side::Agent)) {
            // A new session's first updates must not overtake its name.
            let is_new = matches!(request.method, Some(Method::SessionNew | Method::SessionFork));
            let created = result.filter(|_| is_new).and_then(session_of);
            let lane = self.lane(Side::Agent, created.as_ref().or(request.session.as_ref()));
            if job.is_some() || self.lanes.contains(&lane) {
                let ticket = job.unwrap_or_else(|| self.give_ticket(asker, id));
                return self.lanes.push(lane, Waiting::Answer { id: id.clone(), ticket, frame });
            }
        }
        match job {
            Some(job) => self.resume_job(job, None, frame),
            None => drop(self.connection_mut(asker).rpc.answer(id, frame)),
        }
    }

    /// Tells the client's transport that a session is over, behind what is still on its way there.
    pub(super) fn announce_closed(&mut self, session: &SessionId) {
        match self.lane_of(Side::Agent, None, || Some(session.clone())) {
            Some(lane) => self.lanes.push(lane, Waiting::Closed(session.clone())),
            None => self.client.rpc.outbox.announce(Route::Closed, session),
        }
    }

    /// Gives the layers a message that is first in its lane, or passes it on if none of them handles it.
    pub(super) fn leave_lane(&mut self, lane: LaneId, waiting: Waiting) {
        let from = lane.from;
        match waiting {
            Waiting::Request { id, ticket, handled, frame } => {
                if self.has_ticket(from, &id, ticket)
                    && let Err(error) = self.start_request(lane, &id, ticket, handled, frame)
                {
                    self.fail_request(from, &id, &error);
                }
            }
            Waiting::Notification { handled: Some(method), session, frame } => {
                let (ticket, version) = (self.jobs.new_ticket(), self.known_version());
                let call = Call { from, method, is_request: false, version, frame };
                self.start_job(ticket, lane, Subject::Notification(session), call);
            }
            Waiting::Notification { handled: None, session, frame } => {
                self.pass_notification(from, session, frame);
            }
            Waiting::Answer { ticket, frame, .. } if self.jobs.contains(ticket) => {
                self.resume_job(ticket, Some(lane), frame);
            }
            Waiting::Answer { id, ticket, frame } => {
                if self.has_ticket(Side::Client, &id, ticket) {
                    self.client.rpc.answer(&id, frame);
                }
            }
            // It has been opened again meanwhile.
            Waiting::Closed(session) if self.sessions.contains_key(&session) => {}
            Waiting::Closed(session) => self.client.rpc.outbox.announce(Route::Closed, &session),
        }
    }

    fn start_request(
        &mut self,
        lane: LaneId,
        id: &RequestId,
        ticket: Ticket,
        handled: Option<&'static str>,
        mut frame: String,
    ) -> Result<()> {
        let (from, mut version) = (lane.from, self.known_version());
        self.check_again(from, id)?;
        let method = self.connection_mut(from).rpc.served_mut(id).and_then(|it| it.method);
        if (from, method) == (Side::Client, Some(Method::Initialize)) {
            self.lanes.start_greeting(id);
            version = Some(self.offer_version(&mut frame)?);
        }
        match handled {
            Some(method) => {
                let call = Call { from, method, is_request: true, version, frame };
                self.start_job(ticket, lane, Subject::Request(id.clone()), call);
            }
            None => self.pass_request(from, id, frame),
        }
        Ok(())
    }

    /// Whether a request that has waited may still be made. An agent's is cut off as soon as it may not.
    pub(super) fn check_again(&mut self, from: Side, id: &RequestId) -> Result<()> {
        match self.connection_mut(from).rpc.served_mut(id).cloned() {
            Some(request) if from == Side::Client => self.check_session(&request),
            _ => Ok(()),
        }
    }

    /// Has the `initialize` in `frame` ask for no version that a layer cannot read, and returns its shape.
    fn offer_version(&self, frame: &mut String) -> Result<ProtocolVersion> {
        let asked = members::get(frame, version::MEMBER).unwrap_or(ProtocolVersion::V1);
        if asked <= ProtocolVersion::V1 {
            return Ok(ProtocolVersion::V1);
        }
        if self.layers.iter().all(|layers| layers.check(ProtocolVersion::V2).is_ok()) {
            return Ok(ProtocolVersion::V2);
        }
        *frame = members::with(frame, version::MEMBER, &ProtocolVersion::V1)?;
        Ok(ProtocolVersion::V1)
    }

    fn known_version(&self) -> Option<ProtocolVersion> {
        (!self.lanes.is_greeting()).then(|| self.version.number())
    }

    /// In version 1 a turn is over when its prompt is answered, and it is the client that ends its questions.
    /// But the client knows nothing of a question or an answer that the layers hold.
    pub(super) fn cancel_turn_in_layers(&mut self, session: &SessionId) {
        if self.layers.is_none() || self.version.number() != ProtocolVersion::V1 {
            return;
        }
        let is_question = |it: &Request| {
            matches!(it.method, Some(Method::SessionRequestPermission | Method::ElicitationCreate))
        };
        self.cut_off_requests(|it| it.is_in(session) && is_question(it) && !it.is_sent());
        let is_held = |it: &Request| {
            it.stage == Stage::Answered && it.ticket.is_some_and(|job| self.jobs.contains(job))
        };
        for id in self.client.requests(|it| it.is_prompt() && it.is_in(session) && is_held(it)) {
            self.cancel_prompt(&id);
        }
    }

    fn give_ticket(&mut self, from: Side, id: &RequestId) -> Ticket {
        let ticket = self.jobs.new_ticket();
        if let Some(request) = self.connection_mut(from).rpc.served_mut(id) {
            request.ticket = Some(ticket);
        }
        ticket
    }

    fn has_ticket(&mut self, from: Side, id: &RequestId, ticket: Ticket) -> bool {
        self.connection_mut(from).rpc.served_mut(id).is_some_and(|it| it.ticket == Some(ticket))
    }
}
