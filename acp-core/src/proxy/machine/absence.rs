//! What becomes of the turns of a client that is away or has left.

use std::time::Duration;

use super::connection::{Deadline, Request};
use super::state::Machine;
use crate::error::Error;
use crate::protocol::marks;
use crate::proxy::side::Side;
use crate::transport::LinkState;

pub(super) fn left() -> Error {
    Error::cancelled("the client has left")
}

impl Machine {
    pub(super) fn handle_client_link(&mut self, state: LinkState) {
        match state {
            LinkState::Away { silent_for } => {
                let since = *self.away_since.get_or_insert(self.now.saturating_sub(silent_for));
                let deadline = since.saturating_add(self.limits.unwatched());
                self.agent.timers.set(Deadline::Unwatched, deadline);
            }
            LinkState::Back => {
                (self.away_since, self.has_stopped_turns) = (None, false);
                self.agent.timers.clear(&Deadline::Unwatched);
                self.agent.timers.clear(&Deadline::Settling(None));
            }
        }
    }

    /// The client has left for good. One that was away has been given up, because its time is over or
    /// another needs its place, and so no turn is kept for it.
    pub(super) fn keep_or_stop_turns(&mut self) {
        // A cancel would end what the agent can keep for the next client, so the relay only hangs up.
        if self.agent_keeps_turns() {
            // A layer must neither put that off, nor answer a question that is kept for the next client.
            if self.has_turn() || !self.agent.rpc.is_idle() {
                self.abandon_layers();
                self.fail_requests(Side::Agent, &left(), |it| it.sent_by.is_some());
                self.fail_requests(Side::Client, &left(), |it| {
                    it.ticket.is_some() && !it.is_prompt()
                });
            }
            self.fail_requests(Side::Client, &Error::turn_goes_on(), Request::is_prompt);
            return self.agent.timers.set(Deadline::Settling(None), self.settling_deadline());
        }
        if self.keeps_turns_for.is_zero() || self.away_since.is_some() || !self.has_turn() {
            return self.stop_turns();
        }
        // No other client can be asked in its place, since the next one gets an agent of its own.
        self.cut_off_callbacks(None);
        self.client.rpc.outbox.close();
        self.agent.timers.set(Deadline::Unwatched, self.now.saturating_add(self.keeps_turns_for));
    }

    fn agent_keeps_turns(&self) -> bool {
        marks::has(self.version.marks(), marks::KEEPS_TURNS)
    }

    /// Whether the client has left, and nothing of its agent's is waited for any more.
    pub(super) fn is_deserted(&self) -> bool {
        !self.has_client()
            && self.client.rpc.is_idle()
            && self.lanes.is_empty()
            && (!self.has_turn() || self.agent_keeps_turns())
    }

    pub(super) fn stop_turns(&mut self) {
        self.has_stopped_turns = true;
        self.cancel_turns(None);
        self.agent.timers.clear(&Deadline::Unwatched);
        // Each turn gets the whole time, even if another has been settling for a while. But a client's
        // return lifts the common deadline, and must leave those of takeovers.
        if !self.has_client() {
            for session in self.sessions.keys() {
                self.agent.timers.clear(&Deadline::Settling(Some(session.clone())));
            }
        }
        self.agent.timers.set(Deadline::Settling(None), self.settling_deadline());
    }

    /// Whether the agent has outstayed the time that [`stop_turns`](Self::stop_turns) gave it. While the
    /// client may come back, only its turns had to end.
    pub(super) fn has_failed_to_stop(&self) -> bool {
        !self.has_client() || self.has_turn()
    }

    /// Cancels the turns, and keeps none from now on.
    pub(in crate::proxy) fn handle_dismissal(&mut self, now: Duration) {
        (self.now, self.keeps_turns_for) = (now, Duration::ZERO);
        match self.has_client() {
            true => self.cancel_turns(None),
            false if !self.has_stopped_turns => self.stop_turns(),
            false => {}
        }
        self.advance();
    }
}
