//! How a load or a resume takes a running turn over, on a server that keeps turns.
//!
//! The turn is paused, the store is brought up to date, and the new client is given the history up to
//! that point. Then the turn goes on for that client, so nothing is missed and nothing comes twice. The
//! agent's state is in use all the while, so it is [opened anew](super::reopening) only after the turn.

use std::sync::Arc;

use super::state::{AgentState, Goal, OwnerPhase, Presence, Session, Transition, TransitionStage};
use crate::agent::machine::message::{Attachment, ToConnection};
use crate::error::Error;
use crate::protocol::request::OpenKind;
use crate::protocol::turn_end::TurnEnd;

impl Session {
    /// The attachment of an opening that is to join the turn, and not to cancel it.
    pub(super) fn joiner(&self, transition: &Transition) -> Option<Arc<Attachment>> {
        let Goal::Open(joiner) = &transition.goal else { return None };
        // The turn keeps the reach that it has started with, which a remote client must not inherit.
        let may_inherit = self.client().ok()?.peer.is_remote() || !joiner.client.peer.is_remote();
        let keeps_turns = !self.config.limits.keep_turns.is_zero();
        (keeps_turns && may_inherit && self.has_turn_to_keep()).then(|| joiner.clone())
    }

    pub(super) fn begin_joining(
        &mut self,
        mut transition: Box<Transition>,
        joiner: Arc<Attachment>,
    ) {
        if transition.requester.presence != Presence::Connected {
            return self.end_transition(transition, Err(Error::request_cancelled()));
        }
        let moved = "the session was opened elsewhere, and its turn has moved there".to_owned();
        // A client that had only joined the turn has no prompt that could say so.
        let is_another = self.client().is_ok_and(|it| it.connection != joiner.client.connection);
        if is_another && self.turn.as_ref().is_some_and(|turn| turn.was_joined) {
            let end = TurnEnd::Failed { error: moved.clone() };
            self.deliver((&end.to_update()).into(), true).ok();
        }
        self.detach_owner(Error::lost_session(&self.id, moved), self.config.limits.keep_turns);
        let (Some(owner), Some(turn)) = (&mut self.owner, &mut self.turn) else { return };
        (turn.requester.client, turn.was_joined) = (joiner.client.clone(), true);
        (owner.attachment, owner.presence) = (joiner.clone(), Presence::Connected);
        owner.phase = OwnerPhase::Joining { deferred: Vec::new() };
        owner.credit = self.config.limits.least_credit().cast_signed();
        (owner.agent_state, owner.is_unwatched, owner.plain_forms) =
            (AgentState::Outdated, false, None);
        owner.grants.clear();
        self.greet_owner();

        let replays = joiner.opening.kind == OpenKind::Load;
        transition.goal = Goal::Join(joiner);
        match self.saving.as_mut().filter(|_| replays) {
            Some(saving) => {
                saving.stored_length = saving.journal.length();
                let mark = self.flush_changes();
                self.wait_in(transition, TransitionStage::FirstSave(mark));
            }
            None => self.replay(transition),
        }
    }

    /// The new client has its answer.
    pub(super) fn finish_joining(&mut self) {
        let deadline = self.turn.as_mut().and_then(|turn| turn.keep_deadline.take());
        self.stop(deadline);
        if let Some(owner) = self.owner.as_ref().filter(|owner| !owner.subagents.is_empty()) {
            self.output(owner.connection(), ToConnection::HasSubagents(self.id.clone()));
        }
        self.ask_again();
    }

    /// The turn is left without a client, as it was or as the old one has been told.
    pub(super) fn fail_joining(&mut self, transition: Box<Transition>, error: Error) {
        self.detach_owner(error.clone(), self.config.limits.keep_turns);
        self.end_transition(transition, Err(error));
    }

    pub(super) fn call_off_joining(&mut self) {
        if let Some(joining) = self.transition.as_mut().filter(|it| it.is_joining()) {
            joining.requester.is_cancelled = true;
            self.stop_transition();
        }
    }
}

impl Transition {
    pub(super) fn is_joining(&self) -> bool {
        matches!(self.goal, Goal::Join(_))
    }
}
