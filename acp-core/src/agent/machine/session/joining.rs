//! How a load or a resume takes a running turn over, on a server that keeps turns, or for the client that has
//! the turn already.
//!
//! The turn is paused, the store is brought up to date, and the new client is given the history up to
//! that point. Then the turn goes on for that client, so nothing is missed and nothing comes twice. The
//! agent's state is in use all the while, so it is [opened anew](super::reopening) only after the turn.

use std::sync::Arc;

use super::state::{AgentState, Goal, OwnerPhase, Presence, Session, Transition, TransitionStage};
use crate::agent::machine::message::{Attachment, ToConnection};
use crate::error::Error;

impl Session {
    /// The attachment of an opening that is to join the turn, and not to cancel it.
    pub(super) fn joiner(&self, transition: &Transition) -> Option<Arc<Attachment>> {
        let Goal::Open(joiner) = &transition.goal else { return None };
        // The turn keeps the reach that it has started with, which a remote client must not inherit.
        let may_inherit = self.client().ok()?.peer.is_remote() || !joiner.client.peer.is_remote();
        let is_kept = !self.config.limits.keep_turns.is_zero()
            || self.owner.as_ref()?.is(joiner.client.connection);
        (is_kept && may_inherit && self.has_turn_to_keep()).then(|| joiner.clone())
    }

    pub(super) fn begin_joining(
        &mut self,
        mut transition: Box<Transition>,
        joiner: Arc<Attachment>,
    ) {
        if transition.requester.presence != Presence::Connected {
            return self.end_transition(transition, Err(Error::request_cancelled()));
        }
        // The presenter is about to be replaced, and what it holds back would go with it.
        self.end_delay();
        let own = self.owner.as_ref().filter(|owner| owner.is(joiner.client.connection));
        let earlier = own.map(|owner| owner.attachment.clone());
        if earlier.is_none() {
            let moved = "the session was opened elsewhere, and its turn has moved there".to_owned();
            self.detach_owner(Error::lost_session(&self.id, moved), self.config.limits.keep_turns);
        }
        let (Some(owner), Some(turn)) = (&mut self.owner, &mut self.turn) else { return };
        (turn.requester.client, turn.is_followed) = (joiner.client.clone(), true);
        let activity = turn.activity;
        (owner.attachment, owner.presence) = (joiner.clone(), Presence::Connected);
        owner.phase = OwnerPhase::Joining { deferred: Vec::new() };
        (owner.agent_state, owner.is_unwatched) = (AgentState::Outdated, false);
        owner.presenter = joiner.client.codec.version.presenter();
        if earlier.is_none() {
            owner.credit = self.config.limits.least_credit().cast_signed();
            owner.grants.clear();
        }
        self.greet_owner();
        // An agent's own history may not have this turn yet.
        if earlier.is_none() && !(transition.replays() && self.saving.is_some()) {
            self.introduce_subagents();
        }

        transition.goal = Goal::Join { joiner, earlier, activity };
        match self.saving.as_mut().filter(|_| transition.replays()) {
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
        self.repeat_cancel_offers();
        self.ask_again();
    }

    /// The turn stays with a client that had it already. Otherwise it is left without one, as it was or as
    /// the old one has been told.
    pub(super) fn fail_joining(&mut self, mut transition: Box<Transition>, error: Error) {
        match transition.take_earlier() {
            Some(earlier) => self.return_to(earlier),
            None => self.detach_owner(error.clone(), self.config.limits.keep_turns),
        }
        self.end_transition(transition, Err(error));
    }

    /// The owner goes on as it was attached before it began to join its own turn.
    fn return_to(&mut self, earlier: Arc<Attachment>) {
        let Some(owner) = &mut self.owner else { return };
        owner.attachment = earlier;
        if let OwnerPhase::Joining { deferred } =
            std::mem::replace(&mut owner.phase, OwnerPhase::Open)
        {
            deferred.into_iter().for_each(|message| self.send_on_credit(message));
        }
    }

    /// Whether a client is being given a turn that is running.
    pub(crate) fn is_being_joined(&self) -> bool {
        self.transition.as_ref().is_some_and(|it| it.is_joining())
    }

    /// The joiner is leaving. If it had the turn before, it must be detached from that.
    pub(super) fn call_off_joining(&mut self) {
        let Some(joining) = self.transition.as_mut().filter(|it| it.is_joining()) else { return };
        joining.requester.is_cancelled = true;
        if let Some(earlier) = joining.take_earlier() {
            self.return_to(earlier);
        }
        self.stop_transition();
    }
}

impl Transition {
    pub(super) fn is_joining(&self) -> bool {
        matches!(self.goal, Goal::Join { .. })
    }

    fn take_earlier(&mut self) -> Option<Arc<Attachment>> {
        if let Goal::Join { earlier, .. } = &mut self.goal { earlier.take() } else { None }
    }
}
