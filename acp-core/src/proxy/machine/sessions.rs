//! A relay's part in keeping one owner for each session.

use acp_types::{ErrorCode, Method, RequestId, SessionId};

use super::connection::{Deadline, Request, Stage};
use super::queues::Queued;
use super::state::Machine;
use crate::error::{Error, Result};
use crate::extensions::session_of;
use crate::limits::at_most;
use crate::proxy::owners::Standing;
use crate::proxy::side::Side;
use crate::rpc::Payload;
use crate::streams::Route;

/// About what the tables hold for a session, apart from its id.
const SESSION_BYTES: usize = 512;

fn being_taken_over() -> Error {
    Error::busy(ErrorCode::INVALID_REQUEST, "the session is being taken over")
}

impl Machine {
    /// Whether the client may make this request of its session.
    pub(super) fn check_session(&self, request: &Request) -> Result<()> {
        let session = request.session.as_ref();
        let standing = session.and_then(|session| self.standing(session));
        match (request.method, session) {
            _ if request.is_prompt() && self.is_draining => Err(Error::draining()),
            _ if request.takes_over() && standing == Some(Standing::Settling) => {
                Err(being_taken_over())
            }
            (Some(Method::SessionNew | Method::SessionLoad | Method::SessionResume), _) => {
                let count = self.sessions.len() + usize::from(standing.is_none());
                at_most("sessions", self.limits.sessions, count)
            }
            (Some(Method::SessionFork), _) => {
                at_most("sessions", self.limits.sessions, self.sessions.len() + 1)
            }
            (Some(Method::SessionClose | Method::SessionDelete | Method::SessionSetTitle), _) => {
                Ok(())
            }
            (_, Some(session)) if self.has_lost(self.root_of(session)) => {
                Err(Error::unknown_session(session))
            }
            _ => Ok(()),
        }
    }

    /// Whether a request takes its session from others. One that is bound to be refused does not.
    pub(super) fn is_claim(&self, request: &Request) -> bool {
        let is_served = |method| match self.version.serves(method) {
            Some(is_served) => is_served,
            None => self.client.has_request(|it| it.method == Some(Method::Initialize)),
        };
        request.takes_over() && request.method.is_some_and(is_served)
    }

    pub(super) fn claim(&mut self, session: &SessionId) -> Result<()> {
        if self.ownership.claim(session) { Ok(()) } else { Err(being_taken_over()) }
    }

    /// Learns from the answer to a client's request. `result` is `None` if it has failed.
    pub(super) fn note_answer(
        &mut self,
        id: &RequestId,
        request: &Request,
        result: Option<Payload<'_>>,
    ) {
        match (request.method, result, &request.session) {
            (Some(Method::SessionNew | Method::SessionFork), Some(result), _) => {
                if let Some(session) = session_of(result) {
                    self.ownership.join(&session);
                    self.to_review.insert(session);
                }
            }
            (_, _, Some(session)) => {
                if request.stage == Stage::Unsent {
                    self.queues.remove_request(session, id);
                }
                if request.is_prompt() && result.is_some_and(|it| self.version.promises_turn(it)) {
                    self.note_promise(session);
                }
                self.note_answer_in(session, request, result.is_some());
            }
            _ => {}
        }
    }

    fn note_answer_in(&mut self, session: &SessionId, request: &Request, has_succeeded: bool) {
        let ends_it = matches!(request.method, Some(Method::SessionClose | Method::SessionDelete));
        if !ends_it && !request.takes_over() {
            // If it was the session's last work, a claimant can go on.
            return self.review_if_lost(session);
        }
        if has_succeeded && request.is_claim {
            self.ownership.confirm(session);
        }
        // Of several requests that claim the session, the last one decides.
        if !self.client.has_request(|it| it.is_claim && it.is_in(session)) {
            match has_succeeded {
                true if ends_it => self.ownership.release(session),
                true => {}
                false => self.ownership.give_back(session),
            }
        }
        self.to_review.insert(session.clone());
    }

    /// The work in the session has changed, which matters if another has claimed it.
    pub(super) fn review_if_lost(&mut self, session: &SessionId) {
        if self.has_lost(session) {
            self.to_review.insert(session.clone());
        }
    }

    /// Reads from the shared table how the relay stands with `session`, and acts on that.
    pub(super) fn review(&mut self, session: &SessionId) {
        let (before, standing) = (self.standing(session), self.ownership.standing(session));
        self.remember(session, standing);
        if self.outcome.is_some() {
            // The agent may be at work until it is gone, and claimants wait for that.
            return;
        }
        match standing {
            Some(Standing::Waiting) => {}
            Some(Standing::Held) => self.end_queue(session, None),
            Some(Standing::Settling) => {
                self.end_queue(session, Some("the session was opened elsewhere"))
            }
            Some(Standing::Lost) | None => {
                self.end_queue(session, Some("the session was not opened"))
            }
        }

        match standing {
            Some(Standing::Settling) => self.settle(session, before != standing),
            // The agent has gone back to work by itself.
            Some(Standing::Lost) if self.has_work_in(session) => self.settle(session, false),
            _ => self.agent.timers.clear(&Deadline::Settling(Some(session.clone()))),
        }
    }

    /// Takes the next step in stopping the work in a session that another relay has claimed.
    fn settle(&mut self, session: &SessionId, is_newly_lost: bool) {
        let deadline = Deadline::Settling(Some(session.clone()));
        // Unless all its turns have been cancelled already, under one deadline.
        if self.has_client() || !self.has_stopped_turns {
            if is_newly_lost {
                self.cancel_turns(Some(session));
            }
            if !self.agent.timers.is_set(&deadline) {
                self.agent.timers.set(deadline, self.settling_deadline());
            }
        }
        let is_work = |it: &Request| it.is_in(session) && (it.is_prompt() || it.takes_over());
        if self.client.has_request(is_work) || self.work.get(session).turn.is_some() {
            return;
        }
        if self.has_work_in(session) {
            self.close_session(session);
        } else {
            self.ownership.settle(session);
            self.to_review.insert(session.clone());
        }
    }

    fn remember(&mut self, session: &SessionId, standing: Option<Standing>) {
        let Some(standing) = standing else {
            self.sessions.remove(session);
            self.forget_work(session);
            return self.announce_closed(session);
        };
        let known = self.sessions.entry(session.clone()).or_insert_with(|| {
            self.client.rpc.outbox.announce(Route::Opened, session);
            let mut reservation = self.client.rpc.account.empty();
            reservation.set(SESSION_BYTES + session.as_str().len());
            (standing, reservation)
        });
        known.0 = standing;
    }

    /// Sends on what has waited for a claim, in order. With a `refusal`, the requests get that.
    fn end_queue(&mut self, session: &SessionId, refusal: Option<&str>) {
        for Queued { id, frame, .. } in self.queues.take(session) {
            let Some(id) = id else {
                self.agent.send(None, frame);
                continue;
            };
            let sent = match refusal {
                Some(refusal) => Err(Error::cancelled(refusal)),
                None => self.forward(Side::Client, &id, frame),
            };
            if let Err(error) = sent {
                self.fail_request(Side::Client, &id, &error);
            }
        }
    }

    /// The agent is gone, so whoever waits for one of its sessions can go on.
    pub(in crate::proxy) fn release_sessions(&mut self) {
        for session in std::mem::take(&mut self.sessions).keys() {
            self.ownership.give_back(session);
            self.ownership.release(session);
        }
    }
}
