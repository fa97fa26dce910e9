//! The requests and notifications that layers send of their own accord.
//!
//! A layer's request is served as if it came from the peer in whose place it is sent. So it is checked, claims
//! its session, counts as a turn and is cancelled or cut off, all by the same rules.

use std::time::Duration;

use acp_types::{Method, RequestId, SessionId};

use super::alias;
use super::answers::cut_off;
use super::connection::{Deadline, Request, Stage};
use super::jobs::{Effect, Ticket};
use super::state::Machine;
use crate::error::{Error, Result};
use crate::extensions::session_of;
use crate::proxy::side::Side;
use crate::rpc::Payload;

/// It has the form of an alias, so it never reaches a peer. No proxy makes one that is below zero.
fn own_id(ticket: Ticket) -> RequestId {
    alias::id(-ticket)
}

impl Machine {
    /// Whether a layer may send to that side now. Fails if it never may again.
    pub(in crate::proxy) fn has_room_for_layers(&self, to: Side) -> Result<bool> {
        let rpc = &self.connection(to).rpc;
        if self.outcome.is_some() || rpc.outbox.is_closed() {
            return Err(Error::disconnected("the connection has ended"));
        }
        // The other peer is read until there is `unsent_bytes`, and its stream must not keep a layer out.
        let has_room = rpc.outbox.total_unsent_bytes() / 2 <= self.limits.unsent_bytes;
        Ok(has_room && !(to == Side::Agent && self.queues.is_overfull()))
    }

    /// A layer in `job` sends the request in `frame`. Returns the ticket under which its answer will come.
    pub(in crate::proxy) fn handle_own_request(
        &mut self,
        job: Ticket,
        to: Side,
        method: Option<Method>,
        params: Payload<'_>,
        frame: String,
        now: Duration,
    ) -> Result<Ticket> {
        self.now = now;
        let from = to.other();
        let mut request = Request::new(method, session_of(params));
        let is_prompt = request.is_prompt();
        self.client.rpc.check_open()?;
        if is_prompt && self.has_stopped_turns {
            return Err(Error::cancelled("the client is away"));
        }
        if to == Side::Client {
            request.session = request.session.map(|session| self.root_of(&session).clone());
        }
        let ticket = self.own_ticket(from);
        (request.ticket, request.sent_by) = (Some(ticket), Some(job));
        let id = own_id(ticket);
        self.limits.check_frame(&frame)?;
        self.admit(from, &id, request, &frame)?;

        if to == Side::Client && self.is_cut_off(&id) {
            self.answer_in_place(from, &id, cut_off(&id, method));
        } else {
            self.pass_request(from, &id, frame);
        }
        if is_prompt {
            // To the client, this turn is part of the one whose answer the layer may be holding.
            self.let_output_pass(job);
        }
        self.advance();
        Ok(ticket)
    }

    /// A layer in `job` has sent a prompt that has yet to pass the others. A stand-in is served until it has, so
    /// that whatever calls off a client's held prompt answers this one too, under the ticket that is returned.
    pub(in crate::proxy) fn handle_own_prompt(
        &mut self,
        job: Ticket,
        session: Option<SessionId>,
    ) -> Result<Ticket> {
        let ticket = self.own_ticket(Side::Client);
        let stand_in = Request {
            stage: Stage::BeforeLayers,
            ticket: Some(ticket),
            sent_by: Some(job),
            ..Request::new(Some(Method::SessionPrompt), session)
        };
        self.admit(Side::Client, &own_id(ticket), stand_in, "").map(|()| ticket)
    }

    /// Makes way for the prompt itself. Fails if its stand-in has been answered.
    pub(in crate::proxy) fn end_stand_in(&mut self, ticket: Ticket) -> Result<()> {
        let id = own_id(ticket);
        let stand_in = self.client.rpc.served_mut(&id).filter(|it| it.ticket == Some(ticket));
        stand_in.ok_or_else(Error::request_cancelled)?;
        self.client.rpc.forget(&id);
        Ok(())
    }

    /// One whose id the peer is not using.
    fn own_ticket(&mut self, from: Side) -> Ticket {
        loop {
            let ticket = self.jobs.new_ticket();
            if self.connection_mut(from).rpc.served_mut(&own_id(ticket)).is_none() {
                return ticket;
            }
        }
    }

    pub(super) fn answer_own_request(&mut self, job: Ticket, ticket: Ticket, frame: String) {
        if self.agent.timers.is_set(&Deadline::Job(job)) {
            self.set_job_deadline(job);
        }
        self.jobs.effects.push_back(Effect::Answer(ticket, frame));
        self.send_answer_after_turn(job);
    }

    /// A layer no longer waits for the answer to its request.
    pub(in crate::proxy) fn handle_own_withdrawal(
        &mut self,
        to: Side,
        ticket: Ticket,
        now: Duration,
    ) {
        self.now = now;
        let (from, id) = (to.other(), own_id(ticket));
        let request = self.connection_mut(from).rpc.served_mut(&id);
        let Some(request) = request.filter(|it| it.ticket == Some(ticket)).cloned() else { return };
        self.withdraw(from, &id);
        if !(request.is_sent() && request.has_lasting_effect()) {
            self.fail_request(from, &id, &Error::request_cancelled());
        }
        self.advance();
    }

    /// A layer sends the notification in `frame`.
    pub(in crate::proxy) fn handle_own_notification(
        &mut self,
        to: Side,
        method: Option<Method>,
        params: Payload<'_>,
        frame: String,
        now: Duration,
    ) -> Result<()> {
        self.now = now;
        let from = to.other();
        self.check_layers_frame(from, &frame)?;
        if (to, method) == (Side::Agent, Some(Method::SessionCancel)) {
            self.handle_cancel(params, frame);
        } else {
            self.pass_notification(from, self.session_of_notification(from, params), frame);
        }
        self.advance();
        Ok(())
    }
}
