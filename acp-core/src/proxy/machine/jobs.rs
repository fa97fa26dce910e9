//! A job is one message's way through the layers, and its answer's way back.
//!
//! ```text
//!        Effect::Start           handle_pass           Effect::Answer           handle_finish
//! lane ───────────────▶ holds ──────────────▶ waits ─────────────────▶ holds ─────────────────▶ asker
//!                         └───────────────────────── handle_finish ───────────────────────────────▲
//! ```
//!
//! While it holds a message, it has a deadline and its lane waits. It can be called off at any point.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use acp_types::{ProtocolVersion, RequestId, SessionId};

use super::connection::{Deadline, Request, Stage};
use super::lanes::LaneId;
use super::state::Machine;
use crate::budget::{Account, Reservation};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::Limits;
use crate::proxy::side::Side;
use crate::rpc;

/// Names a job, or a request of a layer's own. None is used twice in a relay.
pub(in crate::proxy) type Ticket = i64;

/// All that the machine knows of the layers.
pub(in crate::proxy) struct LayerTerms {
    pub(in crate::proxy) timeout: Duration,
    /// The versions in which some layer could not read a method that it handles, each with the reason.
    pub(in crate::proxy) unreadable: Vec<(ProtocolVersion, Error)>,
}

impl LayerTerms {
    pub(super) fn check(&self, version: ProtocolVersion) -> Result<()> {
        let gap = self.unreadable.iter().find(|(unreadable, _)| *unreadable == version);
        gap.map_or(Ok(()), |(_, reason)| Err(reason.clone()))
    }
}

/// What the machine asks of whoever runs the layers.
pub(in crate::proxy) enum Effect {
    Start(Ticket, Call),
    /// The frame that answers what a job has passed on, or a request of a layer's own.
    Answer(Ticket, String),
    /// The job's outcome is no longer wanted.
    CallOff(Ticket),
}

/// A message for the layers.
pub(in crate::proxy) struct Call {
    pub(in crate::proxy) from: Side,
    pub(in crate::proxy) method: &'static str,
    pub(in crate::proxy) is_request: bool,
    /// `None` while it is being agreed.
    pub(in crate::proxy) version: Option<ProtocolVersion>,
    pub(in crate::proxy) frame: String,
}

pub(super) enum Subject {
    Request(RequestId),
    /// With the session whose queue or stream it takes.
    Notification(Option<SessionId>),
}

struct Job {
    from: Side,
    method: &'static str,
    subject: Subject,
    /// The lane that waits for it.
    lane: Option<LaneId>,
    /// An answer that is ready while the agent still works for this job, and that waits until it has answered.
    early_answer: Option<String>,
    /// For an answer that no lane counts.
    memory: Reservation,
}

#[derive(Default)]
pub(super) struct Jobs {
    running: BTreeMap<Ticket, Job>,
    last_ticket: Ticket,
    /// A job or a request has at most three, so these are bounded as those are.
    pub(super) effects: VecDeque<Effect>,
}

impl Jobs {
    pub(super) fn new_ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        self.last_ticket
    }

    pub(super) fn contains(&self, ticket: Ticket) -> bool {
        self.running.contains_key(&ticket)
    }
}

impl Machine {
    pub(in crate::proxy) fn poll_effect(&mut self) -> Option<Effect> {
        self.jobs.effects.pop_front()
    }

    /// What bounds the values that the layers decode.
    pub(in crate::proxy) fn allowance(&self) -> (Arc<Limits>, Account) {
        (self.limits.clone(), self.client.rpc.account.clone())
    }

    /// The last layer has passed a job's request on, as `frame`. Unless this fails, an answer follows or the
    /// job is called off.
    pub(in crate::proxy) fn handle_pass(
        &mut self,
        ticket: Ticket,
        frame: String,
        now: Duration,
    ) -> Result<()> {
        self.now = now;
        let Some(Job { from, subject: Subject::Request(id), .. }) = self.jobs.running.get(&ticket)
        else {
            return Err(Error::request_cancelled());
        };
        let (from, id) = (*from, id.clone());
        self.check_layers_frame(from, &frame)?;
        self.check_again(from, &id)?;
        self.agent.timers.clear(&Deadline::Job(ticket));
        self.release_lane(ticket);
        self.pass_request(from, &id, frame);
        self.advance();
        Ok(())
    }

    /// The layers are done with a job. The frame is a request's answer, or the notification to pass on.
    pub(in crate::proxy) fn handle_finish(
        &mut self,
        ticket: Ticket,
        outcome: Result<Option<String>>,
        now: Duration,
    ) {
        self.now = now;
        let Some(job) = self.end_job(ticket) else { return };
        match &job.subject {
            Subject::Request(id) => {
                let frame = outcome.and_then(|frame| frame.ok_or_else(Error::request_cancelled));
                let frame = frame.and_then(|frame| {
                    self.check_layers_frame(job.from.other(), &frame).map(|()| frame)
                });
                let (id, frame) =
                    (id.clone(), frame.unwrap_or_else(|error| rpc::failure(id, &error)));
                self.finish_request(ticket, job, &id, frame);
            }
            Subject::Notification(session) => {
                let passed = outcome.and_then(|frame| {
                    let Some(frame) = frame else { return Ok(()) };
                    self.check_layers_frame(job.from, &frame)?;
                    self.pass_notification(job.from, session.clone(), frame);
                    Ok(())
                });
                match passed {
                    Ok(()) => {}
                    Err(error) if error.kind() == ErrorKind::Limit => self.lose_notification(error),
                    Err(error) => {
                        let (method, error) = (job.method, error.message());
                        tracing::warn!(method, ?error, "a layer has refused a notification");
                    }
                }
            }
        }
        self.advance();
    }

    fn finish_request(&mut self, ticket: Ticket, mut job: Job, id: &RequestId, frame: String) {
        let from = job.from;
        let Some(request) = self.connection_mut(from).rpc.served_mut(id).cloned() else { return };
        if request.stage == Stage::Answered && job.lane.is_some() {
            // It is first in its lane.
            return drop(self.client.rpc.answer(id, frame));
        }
        self.withdraw(from, id);
        if from == Side::Client && request.is_sent() && request.has_lasting_effect() {
            job.memory.set(frame.len());
            job.early_answer = Some(frame);
            self.jobs.running.insert(ticket, job);
        } else {
            self.answer_in_place(from, id, frame);
        }
    }

    /// Answers a prompt in the agent's place. To the client, a turn that a layer has started for that prompt is
    /// part of it, so the answer waits for that turn to end.
    pub(super) fn answer_after_layers_turn(&mut self, id: &RequestId, frame: String) {
        let ticket = self.client.rpc.served_mut(id).and_then(|it| it.ticket);
        if let Some(ticket) = ticket.filter(|job| self.has_turn_for(*job))
            && let Some(job) = self.stop_job(ticket)
        {
            self.jobs.running.insert(ticket, Job { lane: None, early_answer: Some(frame), ..job });
        } else {
            self.answer_in_place(Side::Client, id, frame);
        }
    }

    fn has_turn_for(&self, job: Ticket) -> bool {
        self.client.has_request(|it| it.sent_by == Some(job) && it.is_prompt() && it.is_sent())
    }

    /// Sends the answer that has waited for the turn of a job's layer, if that is over.
    pub(super) fn send_answer_after_turn(&mut self, ticket: Ticket) {
        let Some(Job { subject: Subject::Request(id), early_answer: Some(frame), .. }) =
            self.jobs.running.get(&ticket)
        else {
            return;
        };
        let (id, frame) = (id.clone(), frame.clone());
        let is_with_agent = self.client.rpc.served_mut(&id).is_some_and(|it| it.is_sent());
        if !is_with_agent && !self.has_turn_for(ticket) {
            self.answer_in_place(Side::Client, &id, frame);
        }
    }

    /// Whether there is room for a frame that a layer has made, on its way from that side.
    pub(super) fn check_layers_frame(&self, from: Side, frame: &str) -> Result<()> {
        self.limits.check_frame(frame)?;
        self.connection(from.other()).check_room(frame)
    }

    pub(super) fn start_job(&mut self, ticket: Ticket, lane: LaneId, subject: Subject, call: Call) {
        self.lanes.hold(&lane, &call.frame);
        let (from, method, memory) = (call.from, call.method, self.client.rpc.account.empty());
        let job = Job { from, method, subject, lane: Some(lane), early_answer: None, memory };
        self.jobs.running.insert(ticket, job);
        self.set_job_deadline(ticket);
        self.jobs.effects.push_back(Effect::Start(ticket, call));
    }

    /// Gives a job the answer to what it has passed on.
    pub(super) fn resume_job(&mut self, ticket: Ticket, lane: Option<LaneId>, frame: String) {
        let Some(job) = self.jobs.running.get_mut(&ticket) else { return };
        if let (Some(answer), Subject::Request(id)) = (job.early_answer.take(), &job.subject) {
            self.client.rpc.answer(id, answer);
            return drop(self.end_job(ticket));
        }
        match &lane {
            Some(lane) => self.lanes.hold(lane, &frame),
            None => job.memory.set(frame.len()),
        }
        job.lane = lane;
        self.set_job_deadline(ticket);
        self.jobs.effects.push_back(Effect::Answer(ticket, frame));
    }

    /// Lets the agent's output pass an answer that this job holds, if it holds one.
    pub(super) fn let_output_pass(&mut self, ticket: Ticket) {
        let holds_answer = |job: &Job| job.lane.as_ref().is_some_and(|lane| lane.from != job.from);
        if self.jobs.running.get(&ticket).is_some_and(holds_answer) {
            self.release_lane(ticket);
        }
    }

    fn release_lane(&mut self, ticket: Ticket) {
        if let Some(lane) = self.jobs.running.get_mut(&ticket).and_then(|job| job.lane.take()) {
            self.lanes.release(lane);
        }
    }

    pub(super) fn set_job_deadline(&mut self, ticket: Ticket) {
        if let Some(layers) = &self.layers {
            self.agent.timers.set(Deadline::Job(ticket), self.now.saturating_add(layers.timeout));
        }
    }

    pub(super) fn time_out(&mut self, ticket: Ticket) {
        // A peer may take any time, as long as its answer can still be read and it does not wait for this job.
        let is_its_own = |it: &Request| it.sent_by == Some(ticket) && !it.is_withdrawn;
        let waits_for = |peer: Side| {
            self.connection(peer.other()).has_request(is_its_own) && !self.are_lanes_full(peer)
        };
        let is_stuck =
            |it: &Request| is_its_own(it) && self.holds_up_agent(ticket, it.session.as_ref());
        if waits_for(Side::Client) || (waits_for(Side::Agent) && !self.client.has_request(is_stuck))
        {
            return self.set_job_deadline(ticket);
        }
        let Some(job) = self.stop_job(ticket) else { return };
        tracing::warn!(method = job.method, "a layer has held a message for too long");
        let error = Error::other(format_args!("a layer has held {} for too long", job.method));
        match job.subject {
            Subject::Request(id) => self.fail_request(job.from, &id, &error),
            Subject::Notification(_) => self.lose_notification(error),
        }
    }

    /// Whether a request that the agent has made in the session waits behind this job.
    fn holds_up_agent(&self, ticket: Ticket, session: Option<&SessionId>) -> bool {
        let lane = self.lane(Side::Agent, session);
        let is_behind = |it: &Request| {
            it.stage == Stage::BeforeLayers
                && it.ticket != Some(ticket)
                && it.session == lane.session
        };
        self.jobs.running.get(&ticket).is_some_and(|job| job.lane.as_ref() == Some(&lane))
            && self.agent.rpc.all_served().any(|(_, it)| is_behind(it))
    }

    /// Takes a peer's request, and any answer to it, away from the lanes and the layers.
    pub(super) fn call_off(&mut self, from: Side, id: &RequestId) {
        let request = self.connection_mut(from).rpc.served_mut(id);
        let peers = request.filter(|request| request.sent_by.is_none());
        if let Some(ticket) = peers.and_then(|request| request.ticket.take()) {
            self.stop_job(ticket);
        }
    }

    /// The relay is over, or is about to hang up.
    pub(super) fn abandon_layers(&mut self) {
        self.lanes.clear();
        while let Some(ticket) = self.jobs.running.keys().next().copied() {
            self.stop_job(ticket);
        }
    }

    fn stop_job(&mut self, ticket: Ticket) -> Option<Job> {
        let job = self.end_job(ticket)?;
        self.jobs.effects.push_back(Effect::CallOff(ticket));
        Some(job)
    }

    fn end_job(&mut self, ticket: Ticket) -> Option<Job> {
        let job = self.jobs.running.remove(&ticket)?;
        self.agent.timers.clear(&Deadline::Job(ticket));
        if let Some(lane) = job.lane.clone() {
            self.lanes.release(lane);
        }
        Some(job)
    }
}
