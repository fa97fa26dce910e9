//! Opening a session anew for the client that has it.
//!
//! That waits for a request which needs the agent's state, so that there is someone to tell of a failure.
//! The client then keeps the session, and its next request tries again.

use super::state::{AgentState, Goal, Owner, OwnerPhase, Presence, Requester, Session, Transition};
use crate::agent::machine::message::Operation;
use crate::error::Error;
use crate::store::Epoch;

impl Session {
    /// Returns whether a reopening has begun.
    pub(super) fn reopen_if_due(&mut self) -> bool {
        let Some(owner) = self.owner.as_ref().filter(|it| it.agent_state != AgentState::Current)
        else {
            return false;
        };
        if self.turn.is_some() || self.change.is_some() || !self.is_state_needed_by(owner) {
            return false;
        }
        let nobody = Requester::new(owner.attachment.client.clone(), None);
        self.begin_transition(nobody, Goal::Reopen(owner.attachment.clone()), false);
        true
    }

    /// Puts the session back in `owner`'s hands, in the state that this says.
    pub(super) fn fail_reopening(
        &mut self,
        transition: &Transition,
        mut owner: Owner,
        error: Error,
    ) {
        tracing::warn!(session = ?self.id, code = %error.code(), "the session could not be opened anew");
        if self.is_state_needed_by(&owner)
            && let Some((mut waiting, _)) = self.queue.pop_front()
        {
            self.refuse(&mut waiting, error);
        }
        (owner.phase, owner.presence) = (OwnerPhase::Open, transition.requester.presence);
        self.owner = Some(owner);
    }

    /// Another process has claimed the session while nothing here was saving it under `epoch`. The owner
    /// must go all the same, since that process may be waiting for it to.
    pub(super) fn note_lost_while_closed(&mut self, epoch: Epoch) {
        if let Some(transition) = self.transition.as_mut().filter(|it| it.epoch == Some(epoch)) {
            transition.note_lost();
        }
        if let Some(owner) = &mut self.owner
            && matches!(owner.agent_state, AgentState::Missing { epoch: own, .. } if own == Some(epoch))
        {
            owner.presence = Presence::Gone;
        }
    }

    fn is_state_needed_by(&self, owner: &Owner) -> bool {
        self.queue.front().is_some_and(|(requester, operation)| {
            owner.is(requester.connection())
                && !requester.is_cancelled
                && matches!(operation, Operation::Prompt(_) | Operation::Change(_))
        })
    }
}

impl Transition {
    pub(super) fn note_lost(&mut self) {
        if matches!(self.goal, Goal::Reopen(_)) {
            self.requester.presence = Presence::Gone;
        }
    }
}

impl Owner {
    /// Without that, nothing could be stored, and no claim would stand behind a tool.
    pub(super) fn has_agent_state(&self) -> bool {
        !matches!(self.agent_state, AgentState::Missing { .. })
    }
}
