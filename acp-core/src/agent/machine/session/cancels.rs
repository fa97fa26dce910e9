//! What a `session/cancel` stops: the turn, a subagent, or only the questions of the background.

use acp_types::*;

use super::job::{Job, Ticket};
use super::state::{Call, Session};
use crate::agent::machine::message::ConnectionId;
use crate::error::Error;

impl Session {
    /// The client's `session/cancel`, if one has stopped this turn.
    pub fn cancel_of(&self, turn: Ticket) -> Option<&CancelNotification> {
        self.turn.as_ref().filter(|it| it.ticket == turn)?.cancel.as_deref()
    }

    /// Nothing is kept for a later prompt (GAP-9).
    pub(super) fn handle_cancel(&mut self, from: ConnectionId, cancel: Box<CancelNotification>) {
        let (id, is_owner) = (&cancel.session_id, self.open_for(from).is_ok());
        if *id == self.id {
            self.cancel_prompts(from);
            if is_owner {
                self.withdraw_questions(|_, _| true);
                match &mut self.turn {
                    Some(turn) => _ = turn.cancel.get_or_insert(cancel),
                    None => self.tell_agent(cancel),
                }
            }
        } else if is_owner && self.knows_subagent(id) {
            self.withdraw_questions(|session, call| {
                call.speaker.as_ref().is_some_and(|speaker| session.is_under(speaker, id))
            });
            if self.branches.values().any(|branch| branch.is_subagent(id)) {
                self.stop_branches(|branch| branch.is_subagent(id));
            } else {
                self.tell_agent(cancel);
            }
        }
    }

    /// A client that cancels answers all open questions so (CANCEL-4), and a late approval must count for
    /// nothing, whichever work has asked.
    fn withdraw_questions(&mut self, is_meant: impl Fn(&Self, &Call) -> bool) {
        let calls = self.outstanding.iter().flat_map(|it| &it.calls);
        let meant = calls.filter(|(_, call)| call.purpose.is_question() && is_meant(self, call));
        for id in meant.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.withdraw_call(id, Error::cancelled("the user has cancelled"));
        }
    }

    /// A flood of cancels starts one job at a time for each id that the session knows.
    fn tell_agent(&mut self, cancel: Box<CancelNotification>) {
        let id = cancel.session_id.clone();
        if self.cancels.iter().all(|(_, told)| *told != id) {
            let job = self.start(Job::Cancel(cancel));
            self.cancels.push((job, id));
        }
    }
}
