//! What goes into the machine, and how a relay ends.

use std::time::Duration;

use acp_types::{RequestId, SessionId};

use super::absence::left;
use super::connection::{Deadline, Request, Stage};
use super::state::Machine;
use crate::error::{Error, ErrorKind};
use crate::proxy::input::Input;
use crate::proxy::side::Side;
use crate::transport::LinkState;

/// How long a client has for its first request once its agent has failed. A client sends
/// `initialize` as soon as it has connected, so that is on its way already.
const FIRST_REQUEST: Duration = Duration::from_secs(3);

impl Machine {
    pub(in crate::proxy) fn handle_input(&mut self, from: Side, input: Input<'_>, now: Duration) {
        self.now = now;
        match (input, &self.outcome) {
            (Input::Request { id, method, handled, session, frame }, None) => {
                self.awaits_first_request &= from == Side::Agent;
                self.handle_request(from, &id, Request::new(method, session), handled, frame);
            }
            (Input::Notification { method, handled, params, frame }, None) => {
                if let Err(error) = self.handle_notification(from, method, handled, params, frame) {
                    self.lose_notification(error);
                }
            }
            (Input::WithheldUpdate(params), None) => self.note_update(params),
            (Input::Response { id, result, frame }, None) => {
                self.handle_response(from, &id, result, frame);
            }
            (Input::Malformed(malformed), None) => self.handle_malformed(from, &malformed),
            (Input::Link(state), None) if from == Side::Client => self.handle_client_link(state),
            (Input::Link(state), None) => self.is_agent_away = state != LinkState::Back,
            (Input::Pace(session, pace), None) => self.handle_pace(session, pace),
            (Input::Request { id, .. }, Some(Err(cause))) if from == Side::Client => {
                self.answer_first_request(&id, &for_the_client(cause));
            }
            (_, Some(_)) => {}
        }
        self.advance();
    }

    /// The transport of `side` has ended its input, or cannot be written to. Returns whether `cause`
    /// is the one that counts.
    pub(in crate::proxy) fn handle_end(
        &mut self,
        side: Side,
        cause: Error,
        can_write: bool,
        now: Duration,
    ) -> bool {
        self.now = now;
        let counts = self.outcome.is_none() && self.connection(side).rpc.ended.is_none();
        let connection = self.connection_mut(side);
        if can_write || connection.write_failure.is_some() {
            self.end(side, cause);
        } else {
            connection.handle_write_failure(cause, now);
        }
        self.advance();
        counts
    }

    /// Fires the deadlines that `side` had up to `due`.
    pub(in crate::proxy) fn handle_timeout(&mut self, side: Side, due: Duration, now: Duration) {
        self.now = now;
        while let Some(deadline) = self.connection_mut(side).timers.pop_due(due) {
            match deadline {
                Deadline::Handshake | Deadline::FirstRequest => {
                    self.end_client(Error::disconnected("the client did not initialize in time"));
                }
                Deadline::LastInput => {
                    if let Some(cause) = self.connection(side).write_failure.clone() {
                        self.end(side, cause);
                    }
                }
                Deadline::Job(ticket) => self.time_out(ticket),
                Deadline::LastOutput => self.finish_agents_end(),
                Deadline::Unwatched => self.stop_turns(),
                Deadline::TurnStart(session) => self.give_up_promise(&session),
                Deadline::Settling(None) if !self.has_failed_to_stop() => {}
                Deadline::Settling(None) if !self.has_turn() && !self.lanes.is_empty() => {
                    self.fail(Error::other(
                        "a layer still held a message after the client had left",
                    ));
                }
                Deadline::Settling(_) if self.is_agent_away => self.fail(Error::disconnected(
                    "the link to the agent is down, so it could not be told to stop",
                )),
                Deadline::Settling(_) => self.fail(Error::disconnected(
                    "the agent did not stop its work in time, and was ended",
                )),
            }
        }
        self.advance();
    }

    /// Another relay has changed how this one stands with `session`.
    pub(in crate::proxy) fn handle_ownership_change(&mut self, session: SessionId, now: Duration) {
        self.now = now;
        self.to_review.insert(session);
        self.advance();
    }

    /// Takes the steps that an event has made possible.
    pub(super) fn advance(&mut self) {
        loop {
            while let Some(session) = self.to_review.pop_first() {
                self.review(&session);
            }
            if !self.stuck.is_empty() {
                self.stop_turns_in_the_way();
            }
            if self.lanes.is_empty() {
                break;
            }
            // One at a time, since each may change how the next one's session stands.
            let Some((lane, waiting)) = self.lanes.pop() else { break };
            self.leave_lane(lane, waiting);
        }
        if self.agent.rpc.ended.is_some() && !self.lanes.has_any(Side::Agent) {
            self.finish_agents_end();
        }
        if self.is_deserted() {
            self.outcome.get_or_insert(Ok(()));
        }
    }

    /// The agent's end is the relay's. The client's end starts the settling of its turns.
    fn end(&mut self, side: Side, cause: Error) {
        match side {
            Side::Client => self.end_client(cause),
            Side::Agent if self.lanes.has_any(Side::Agent) => {
                if self.agent.rpc.ended.is_none() {
                    self.agent.rpc.ended = Some(cause);
                    let deadline = self.now.saturating_add(self.limits.settle);
                    self.agent.timers.set(Deadline::LastOutput, deadline);
                }
            }
            Side::Agent => self.fail(cause),
        }
    }

    /// Ends a relay whose agent is gone, and whose layers have had their time for its last output.
    fn finish_agents_end(&mut self) {
        if let Some(cause) = self.agent.rpc.ended.clone() {
            self.fail(cause);
        }
    }

    /// Nobody can be told that a notification is missing, so the stream must not go on.
    pub(super) fn lose_notification(&mut self, cause: Error) {
        self.cancel_turns(None);
        self.fail(cause);
    }

    fn end_client(&mut self, cause: Error) {
        self.awaits_first_request = false;
        if !self.has_client() || self.outcome.is_some() {
            return;
        }
        self.client.rpc.ended = Some(cause);
        self.fail_requests(Side::Client, &left(), |it| match it.stage {
            // A client that has only ended its output still gets answers, but starts and takes nothing.
            Stage::BeforeLayers => it.is_prompt() || it.takes_over(),
            stage => stage == Stage::Unsent,
        });
        self.keep_or_stop_turns();
    }

    pub(super) fn fail(&mut self, cause: Error) {
        if self.outcome.is_some() {
            return;
        }
        let error = for_the_client(&cause);
        self.abandon_layers();
        self.fail_turns(&error);
        // A layer's requests to the client are among the agent's.
        self.fail_requests(Side::Agent, &error, |request| request.sent_by.is_some());
        self.fail_requests(Side::Client, &error, |_| true);
        self.client.timers.set(Deadline::FirstRequest, self.now.saturating_add(FIRST_REQUEST));
        self.outcome = Some(Err(cause));
    }

    fn answer_first_request(&mut self, id: &RequestId, error: &Error) {
        if std::mem::take(&mut self.awaits_first_request) {
            self.client.rpc.refuse(id, error);
        }
    }
}

/// After its first line, a cause may have the agent's stderr, which is for the operator.
fn for_the_client(cause: &Error) -> Error {
    match cause.kind() {
        ErrorKind::Limit => cause.clone(),
        _ => Error::other(cause.message().lines().next().unwrap_or_default()),
    }
}
