//! Follows the work that no open prompt stands for, and stops it where it must not run.
//!
//! ```text
//!         a prompt is accepted              the agent is at work
//! none ───────────────────────▶ Promised ───────────────────────▶ Running
//!  ▲ │                              │                              ▲   │
//!  │ └──────────────────────────────┼── it starts by itself ───────┘   │
//!  └──────── none has started ──────┴─────────── it is idle ───────────┘
//! ```

use std::time::Duration;

use acp_types::{CancelNotification, CloseSessionRequest, Method, RequestId, SessionId};

use super::alias;
use super::connection::{Deadline, ID_BYTES};
use super::state::Machine;
use super::work::{Report, Turn, Work};
use crate::error::{Error, Result};
use crate::rpc::{self, Class, Payload};

/// How long a turn has to start once its prompt is accepted. None does if the prompt was a retry, or if
/// the turn was over before the answer.
const TURN_START: Duration = Duration::from_secs(2);

impl Machine {
    /// Learns from the params of a `session/update`.
    pub(super) fn note_update(&mut self, params: Payload<'_>) {
        self.subagents.note(params);
        let Some(report) = self.version.report_in(params) else { return };
        let root = self.root_of(&report.session).clone();
        if root == report.session {
            self.note_report(report);
        } else {
            self.subagents.note_report(&report);
            self.review_if_lost(&root);
        }
    }

    fn note_report(&mut self, Report { session, has_turn, has_background }: Report) {
        let before = self.work.get(&session);
        let turn = match before.turn {
            _ if has_turn => Some(Turn::Running),
            // That was the state before the prompt, said again.
            Some(Turn::Promised) => Some(Turn::Promised),
            Some(Turn::Running) | None => None,
        };
        if turn != Some(Turn::Promised) {
            self.agent.timers.clear(&Deadline::TurnStart(session.clone()));
        }
        self.set_work(&session, Work { turn, has_background, ..before });
        if has_turn && before.turn != turn {
            self.stop_turn_if_unwanted(&session);
        }
    }

    /// The agent has accepted a prompt, whose turn is running or is about to.
    pub(super) fn note_promise(&mut self, session: &SessionId) {
        let work = self.work.get(session);
        if work.turn != Some(Turn::Running)
            && self.set_work(session, Work { turn: Some(Turn::Promised), ..work })
        {
            let deadline = self.now.saturating_add(TURN_START.min(self.limits.settle));
            self.agent.timers.set(Deadline::TurnStart(session.clone()), deadline);
        }
    }

    pub(super) fn give_up_promise(&mut self, session: &SessionId) {
        self.set_work(session, Work { turn: None, ..self.work.get(session) });
    }

    /// Returns false if there is no room. An agent can name any session, but an open one always fits.
    fn set_work(&mut self, session: &SessionId, work: Work) -> bool {
        let fits = self.sessions.contains_key(session)
            || self.work.contains(session)
            || (self.work.len() < self.limits.sessions && session.as_str().len() <= ID_BYTES);
        if fits {
            self.work.set(session, work);
        }
        self.review_if_lost(session);
        fits
    }

    /// A cancel does not reach a turn that starts after it.
    fn stop_turn_if_unwanted(&mut self, session: &SessionId) {
        if self.has_stopped_turns || self.has_lost(session) {
            let cancel = CancelNotification::new(session);
            self.rebuke(rpc::notification(Method::SessionCancel.name(), &cancel));
        }
        if self.has_stopped_turns && !self.agent.timers.is_set(&Deadline::Settling(None)) {
            self.agent.timers.set(Deadline::Settling(None), self.settling_deadline());
        }
    }

    /// Whether anything goes on in the session that no open request stands for.
    pub(super) fn has_work_in(&self, session: &SessionId) -> bool {
        self.work.contains(session)
            || (self.version.cancel_spares_subagents() && self.subagents.is_any_at_work(session))
    }

    /// Only a close stops work in the background.
    pub(super) fn close_session(&mut self, session: &SessionId) {
        let work = self.work.get(session);
        if work.closing.is_none() {
            let (number, close) = (self.agent.rpc.ids.next(), CloseSessionRequest::new(session));
            self.work.set(session, Work { closing: Some(number), ..work });
            self.rebuke(rpc::request(&alias::id(number), Method::SessionClose.name(), &close));
        }
    }

    /// Takes an answer of the agent's for which no client waits.
    pub(super) fn note_own_answer(&mut self, id: &RequestId) {
        let closed = alias::number(id).and_then(|number| self.work.closed_by(number));
        if let Some(session) = closed.cloned() {
            self.forget_work(&session);
            self.to_review.insert(session);
        }
    }

    /// The agent no longer has the session.
    pub(super) fn forget_work(&mut self, session: &SessionId) {
        self.work.set(session, Work::default());
        self.subagents.note_closed(session);
        self.agent.timers.clear(&Deadline::TurnStart(session.clone()));
    }

    /// Tells the client why its turns are over, as no failed prompt does.
    pub(super) fn fail_turns(&mut self, error: &Error) {
        for session in self.work.turns() {
            let stream = self.stream_of(|| Some(session.clone()));
            if let Some(frame) = self.version.failed_turn(session, error) {
                self.client.send(stream.as_ref(), frame);
            }
        }
    }

    /// Sends a frame that the agent's own output has caused. It counts as a refusal, so that an agent
    /// which does not read these is not read either.
    fn rebuke(&mut self, frame: Result<String>) {
        if let Ok(frame) = frame {
            self.agent.rpc.outbox.push(frame, Class::Refusal);
        }
    }
}
