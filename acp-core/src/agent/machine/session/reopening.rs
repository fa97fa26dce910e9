//! Opening a session anew for the client that has it.
//!
//! That waits for a request which needs the agent's state, so that there is someone to tell of a failure.
//! The client then keeps the session, and its next request tries again.

use super::state::{AgentState, Goal, Owner, OwnerPhase, Requester, Session, Transition};
use crate::agent::machine::message::Operation;
use crate::error::Error;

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

    pub(super) fn fail_reopening(
        &mut self,
        transition: Box<Transition>,
        mut owner: Owner,
        error: Error,
    ) {
        let Transition { requester, epoch, previous_values: values, .. } = *transition;
        tracing::warn!(session = ?self.id, code = %error.code(), "the session could not be opened anew");
        if self.is_state_needed_by(&owner)
            && let Some((mut waiting, _)) = self.queue.pop_front()
        {
            self.refuse(&mut waiting, error);
        }
        owner.agent_state = AgentState::Missing { epoch, values };
        (owner.phase, owner.presence) = (OwnerPhase::Open, requester.presence);
        self.owner = Some(owner);
    }

    fn is_state_needed_by(&self, owner: &Owner) -> bool {
        self.queue.front().is_some_and(|(requester, operation)| {
            owner.is(requester.connection())
                && !requester.is_cancelled
                && matches!(operation, Operation::Prompt(_) | Operation::Change(_))
        })
    }
}
