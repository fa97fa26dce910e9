//! What becomes of a turn whose client is away or has left.

use std::time::Duration;

use super::job::Effect;
use super::state::{AgentState, Branch, Call, OwnerPhase, Presence, Purpose, Session, TurnStage};
use crate::agent::machine::config::HistoryKind;
use crate::agent::machine::message::{CallKind, ConnectionId, ToConnection};
use crate::error::Error;

impl Session {
    /// Cancels the turn and the prompts that wait for it, whoever has sent them.
    pub fn cancel_turn(&mut self) {
        self.cancel_owners_turn();
        self.advance();
    }

    pub(super) fn cancel_owners_turn(&mut self) {
        if let Some(owner) = &self.owner {
            self.cancel_prompts(owner.connection());
        }
        if let Some(turn) = &mut self.turn {
            turn.requester.is_cancelled = true;
            self.stop_turn();
        }
    }

    /// Stops all work beside the turn, although the session stays open. An agent that has a history opens it
    /// anew before the next turn, if only that would start some of the work again.
    pub(super) fn stop_background(&mut self) {
        let is_standing = |it: &Branch| it.is_running && !it.is_from_turn;
        if let Some(owner) = &mut self.owner
            && self.config.history != HistoryKind::None
            && self.branches.values().any(is_standing)
        {
            owner.agent_state = AgentState::Outdated;
        }
        self.stop_branches(|_| true);
    }

    pub(super) fn set_watched(&mut self, from: ConnectionId, is_watched: bool) {
        // While the session is being opened anew, its owner waits in the transition.
        let previous = self.transition.as_mut().and_then(|it| it.previous.as_mut());
        for owner in self.owner.iter_mut().chain(previous).filter(|it| it.is(from)) {
            owner.is_unwatched = !is_watched;
        }
        if !is_watched {
            self.cancel_prompts(from);
        }
        if !is_watched && self.owner.as_ref().is_some_and(|owner| owner.is(from)) {
            self.stop_background();
        }
    }

    pub(super) fn is_detached(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.presence == Presence::Detached)
    }

    /// Whether there is a turn that could go on for another client, or for none.
    pub(super) fn has_turn_to_keep(&self) -> bool {
        self.turn.as_ref().is_some_and(|turn| {
            !turn.requester.is_cancelled
                && !turn.is_overdue
                && !matches!(turn.stage, TurnStage::Flushing(_))
        })
    }

    /// The connection `from` has ended.
    pub(super) fn keep_turn_if_wanted(&mut self, from: ConnectionId, time: Duration) {
        let is_owner = self.owner.as_ref().is_some_and(|owner| owner.is(from));
        if is_owner && !time.is_zero() && self.has_turn_to_keep() {
            self.call_off_joining();
            self.detach_owner(Error::turn_goes_on(), time);
        }
    }

    /// Lets the turn go on without its client for `time`. That client is told `cause`.
    pub(super) fn detach_owner(&mut self, cause: Error, time: Duration) {
        if self.is_detached() {
            return;
        }
        self.return_steering();
        self.take_back_calls(&cause);
        if let Some(mut turn) = self.turn.take() {
            if !turn.awaits_acceptance() {
                self.report_failure(&mut turn, cause);
            }
            turn.keep_deadline = turn.keep_deadline.or_else(|| self.start_timer(time));
            self.turn = Some(turn);
        }
        let Some(mut owner) = self.owner.take() else { return };
        if let OwnerPhase::Joining { .. } = owner.phase {
            owner.phase = OwnerPhase::Open;
        }
        // Only the store slows the turn down from here on.
        (owner.presence, owner.credit) = (Presence::Detached, 1);
        self.detach(&owner);
        let connection = owner.connection();
        self.owner = Some(owner);
        self.cancel_prompts(connection);
    }

    /// Questions belong to the session, and wait for the next client. All other calls, and the terminals,
    /// end with the client that has them.
    fn take_back_calls(&mut self, cause: &Error) {
        let (Some(owner), Some(mut outstanding)) = (&self.owner, self.outstanding.take()) else {
            return;
        };
        let client = owner.attachment.client.clone();
        for call in outstanding.calls.values_mut().filter(|call| call.kind != CallKind::Release) {
            if let Some(sent_as) = call.sent_as.take() {
                self.output(client.connection, ToConnection::Withdraw(sent_as));
            }
        }
        let failed = outstanding.calls.extract_if(.., |_, call| call.question.is_none());
        for (id, Call { kind, purpose, .. }) in failed {
            if purpose != Purpose::Unwanted {
                let error = kind.unanswered(Error::disconnected(cause.message()));
                self.effects.push_back(Effect::Answered(id, Err(error)));
            }
        }
        for (terminal, (_, session)) in std::mem::take(&mut outstanding.terminals) {
            self.release_unawaited(&client, session, terminal);
        }
        self.outstanding = Some(outstanding);
    }
}
