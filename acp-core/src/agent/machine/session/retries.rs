//! Prompts that a client sends again, because it has not seen them answered.

use super::job::Job;
use super::state::{Session, Transition, TransitionStage};
use crate::agent::machine::message::{ConnectionId, Operation};

impl Session {
    /// Answers each queued prompt that repeats one in the conversation, as that one was answered. It waits
    /// for no turn, least of all for its own first attempt's.
    pub(super) fn answer_retries(&mut self) {
        let mut next = 0;
        while let Some((requester, operation)) = self.queue.get(next) {
            let place = self.place_of_retry(requester.connection(), operation);
            match place.and_then(|place| Some((place, self.queue.remove(next)?))) {
                Some((place, (mut requester, _))) => _ = self.accept_prompt(&mut requester, place),
                None => next += 1,
            }
        }
    }

    /// Where the message stands that `operation` repeats, if it does and comes from the session's client.
    pub(super) fn place_of_retry(&self, from: ConnectionId, operation: &Operation) -> Option<u64> {
        let Operation::Prompt(prompt) = operation else { return None };
        self.keys.place_of(prompt.key.as_deref()?).filter(|_| self.open_for(from).is_ok())
    }

    /// Reads the keys of the stored prompts, unless there are none, and goes on to the replay.
    pub(super) fn recall_keys(&mut self, transition: Box<Transition>) {
        let stored =
            self.saving.as_ref().and_then(|it| Some((it.epoch?, it.first_key?..it.stored_length)));
        match stored.filter(|_| !transition.is_joining() && !transition.requester.is_cancelled) {
            Some((epoch, entries)) => {
                self.run(transition, TransitionStage::Recalling, Job::ReadKeys(epoch, entries))
            }
            None => self.replay(transition),
        }
    }
}
