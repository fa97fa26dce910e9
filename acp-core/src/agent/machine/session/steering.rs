//! Messages that the user adds to a turn while it runs.
//!
//! Each is answered only when the turn takes it or stops, so none is said to have arrived and then lost.

use std::task::{Poll, ready};

use acp_types::*;

use super::job::{Fence, Ticket};
use super::state::{Requester, Session, TurnStage};
use crate::agent::machine::message::ConnectionId;
use crate::error::{Error, Result};
use crate::protocol::event::{Event, UserMessage};
use crate::rpc;

impl Session {
    /// Takes the user's next message to the turn, tells the client so, and adds it to the history.
    ///
    /// # Errors
    ///
    /// If `turn` no longer runs, or is a branch.
    pub fn poll_steering(&mut self, turn: Ticket) -> Poll<Result<Vec<ContentBlock>>> {
        self.check_fence(Fence::Turn(turn))?;
        if self.branches.contains_key(&turn) {
            return Poll::Ready(Err(Error::other("only a prompt's own turn can be steered")));
        }
        ready!(self.poll_room_to_save())?;
        let Some((requester, message)) =
            self.outstanding.as_mut().and_then(|it| it.steering.pop_front())
        else {
            self.has_blocked = true;
            return Poll::Pending;
        };
        let bytes = Json::new(&message).map_or(0, |json| json.as_str().len());
        let place = self.begin_user_message(&requester.client);
        let event = Event::Steered(UserMessage { content: &message, place, key: None });
        self.add_to_journal(event, bytes);
        self.write_if_due();
        self.answer_steering(requester, SteeringOutcome::Injected);
        self.present(event).ok();
        Poll::Ready(Ok(message))
    }

    pub(super) fn steer(&mut self, requester: Requester, message: Vec<ContentBlock>) {
        let turn =
            self.turn.as_ref().filter(|it| it.requester.connection() == requester.connection());
        if turn
            .is_some_and(|it| matches!(it.stage, TurnStage::Recording { .. } | TurnStage::Running))
        {
            self.outstanding.get_or_insert_default().steering.push_back((requester, message));
        } else {
            self.answer_steering(requester, SteeringOutcome::PromptRequired);
        }
    }

    pub(super) fn cancel_steering(&mut self, from: ConnectionId, request: &RequestId) {
        let Some(waiting) = self.outstanding.as_mut().map(|it| &mut it.steering) else { return };
        let is_it =
            |it: &Requester| it.connection() == from && it.request.as_ref() == Some(request);
        let place = waiting.iter().position(|(requester, _)| is_it(requester));
        if let Some((mut requester, _)) = place.and_then(|place| waiting.remove(place)) {
            self.refuse(&mut requester, Error::request_cancelled());
        }
    }

    /// The client must send what the turn has not taken as a prompt.
    pub(super) fn return_steering(&mut self) {
        while let Some((requester, _)) =
            self.outstanding.as_mut().and_then(|it| it.steering.pop_front())
        {
            self.answer_steering(requester, SteeringOutcome::PromptRequired);
        }
    }

    fn answer_steering(&mut self, mut requester: Requester, outcome: SteeringOutcome) {
        self.answer(&mut requester, |_, id| rpc::response(id, &SteeringResponse::new(outcome)));
    }
}
