//! One turn, from its prompt to its answer.

use acp_types::*;

use super::job::{Effect, Fence, Job, Outcome, Ticket};
use super::state::{Requester, Session, Turn, TurnStage, still_busy};
use crate::error::{Error, Result};
use crate::protocol::turn_end::TurnEnd;
use crate::telemetry;

impl Turn {
    pub(super) fn waits_for(&self, job: Ticket) -> bool {
        (job == self.ticket && self.outcome.is_none())
            || Some(job) == self.deadline
            || Some(job) == self.keep_deadline
            || matches!(self.stage, TurnStage::Saving(saving) if saving == job)
    }

    /// Whether it goes on although the client that has prompted it no longer waits for it.
    pub(super) fn is_inherited(&self) -> bool {
        self.requester.request.is_none() && !self.requester.is_cancelled && !self.is_overdue
    }

    /// How the turn has ended, as the client is told.
    fn ending(&self) -> Result<PromptResponse> {
        let response = match (&self.store_failure, &self.outcome) {
            // What the client saw is not stored, and it must hear that.
            (Some(failure), _) => Err(failure.clone()),
            _ if self.requester.is_cancelled => Ok(PromptResponse::new(StopReason::Cancelled)),
            (None, Some(outcome)) => outcome.clone().map_err(Error::into_handler_failure),
            (None, None) => Err(Error::turn_is_over()),
        };
        let Some(details) = &self.details else { return response };
        let mut whole = PromptResponse::clone(details);
        whole.stop_reason = response?.stop_reason;
        Ok(whole)
    }
}

impl Session {
    /// All but the stop reason of a turn's answer, such as its `_meta`. It is sent however the turn
    /// stops, and can be changed until the turn's work has.
    pub fn response_mut(&mut self, turn: Ticket) -> Option<&mut PromptResponse> {
        self.check_fence(Fence::Hold(turn)).ok()?;
        let details = &mut self.turn.as_mut().filter(|it| it.ticket == turn)?.details;
        Some(details.get_or_insert_with(|| Box::new(PromptResponse::new(StopReason::EndTurn))))
    }

    pub(super) fn begin_turn(&mut self, mut requester: Requester, request: PromptRequest) {
        let refusal = self.open_for(requester.connection()).err();
        // A prompt that is cancelled already still enters the history, since the client shows it.
        let can_record = refusal.is_none() && self.saving.is_some() && self.turn.is_none();
        if requester.is_cancelled && !can_record {
            let cancelled = Ok(PromptResponse::new(StopReason::Cancelled));
            return self
                .answer(&mut requester, |client, id| client.codec.turn_ended(id, &cancelled));
        } else if let Some(error) = refusal {
            return self.refuse(&mut requester, error);
        }
        let ticket = self.new_ticket();
        let stage = match self.record_prompt(&request.prompt) {
            Some((mark, entries)) => {
                TurnStage::Recording { request: Box::new(request), mark, entries }
            }
            None => {
                self.effects.push_back(Effect::Start(ticket, Job::Prompt(request)));
                TurnStage::Running
            }
        };
        self.turn = Some(Turn {
            ticket,
            requester,
            stage,
            outcome: None,
            details: None,
            cancel: None,
            store_failure: None,
            deadline: None,
            is_overdue: false,
            keep_deadline: None,
            was_joined: false,
            holds: 0,
        });
    }

    /// Voids the turn's approvals, withdraws its calls, and has its handler stopped (CANCEL-1).
    pub(super) fn stop_turn(&mut self) {
        let Some(turn) = self.turn.as_mut().filter(|it| matches!(it.stage, TurnStage::Running))
        else {
            return;
        };
        turn.stage = TurnStage::Settling;
        // Also after the handler has returned, since work elsewhere may be waiting for this.
        let ticket = turn.ticket;
        self.stop_work(ticket);
        self.return_steering();
    }

    pub(super) fn finish_turn_job(&mut self, job: Ticket, outcome: Result<Outcome>) {
        let Some(turn) = &mut self.turn else { return };
        if job == turn.ticket {
            turn.outcome = Some(outcome.and_then(|outcome| match outcome {
                Outcome::Response(response) => Ok(response),
                other => Err(other.unexpected()),
            }));
            self.stop_turn();
        } else if turn.keep_deadline.take_if(|deadline| *deadline == job).is_some() {
            tracing::info!(session = ?self.id, "no client has come back to the turn");
            self.cancel_owners_turn();
        } else if turn.deadline.take_if(|deadline| *deadline == job).is_some() {
            match turn.stage {
                TurnStage::ReleasingTerminals => {
                    let ticket = turn.ticket;
                    self.give_up_calls(ticket);
                }
                _ => self.give_up_turn(),
            }
        } else {
            match outcome {
                Ok(Outcome::Saved(state)) => self.record_state(state),
                Ok(other) => turn.store_failure = Some(other.unexpected()),
                Err(error) => turn.store_failure = Some(error),
            }
            self.wrap_up();
        }
    }

    /// Work cannot be forced to stop, and `cancelled` would be a lie. So whoever waits gets an error,
    /// and the session takes no more requests from this client until the work has stopped.
    fn give_up_turn(&mut self) {
        let Some(mut turn) = self.turn.take() else { return };
        tracing::warn!(session = ?self.id, "work has outlasted its deadline");
        let connection = turn.requester.connection();
        self.refuse(&mut turn.requester, still_busy());
        turn.is_overdue = true;
        self.turn = Some(turn);
        self.refuse_queued(|it| it == connection);
        if self.transition.as_ref().is_some_and(|it| it.requester.connection() == connection) {
            self.give_up_transition();
        }
    }

    pub(super) fn advance_turn(&mut self) {
        if let Some(Turn { stage: TurnStage::Recording { mark, .. }, .. }) = &self.turn {
            let Some(saved) = self.check_saved(*mark) else { return };
            self.run_recorded_turn(saved);
        }
        if let Some(Turn { stage: TurnStage::Settling, ticket, .. }) = self.turn {
            self.settle(ticket);
        }
        if let Some(Turn { stage: TurnStage::ReleasingTerminals, ticket, .. }) = self.turn {
            self.end_turn_once_released(ticket);
        }
        if let Some(Turn { stage: TurnStage::Flushing(mark), .. }) = self.turn
            && self.check_saved(mark).is_some()
        {
            self.answer_turn();
        }
    }

    fn run_recorded_turn(&mut self, saved: Result<()>) {
        let Some(turn) = &mut self.turn else { return };
        let recording = std::mem::replace(&mut turn.stage, TurnStage::Running);
        let TurnStage::Recording { request, entries, .. } = recording else { return };
        if let Err(error) = saved {
            turn.store_failure = Some(error.clone());
            // Or a prompt that is too large for the store would block every later one.
            self.retract_prompt(entries, &error);
            self.answer_turn();
        } else if turn.requester.is_cancelled {
            turn.outcome = Some(Err(Error::turn_is_over()));
            self.wrap_up();
        } else {
            self.effects.push_back(Effect::Start(turn.ticket, Job::Prompt(*request)));
        }
    }

    /// `cancelled` is answered only once all of the turn's work has stopped (CANCEL-2).
    fn settle(&mut self, ticket: Ticket) {
        self.give_up_calls_if_unreachable(ticket);
        let Some(turn) = &self.turn else { return };
        let is_quiet = turn.outcome.is_some() && turn.holds == 0 && !self.has_unfinished(ticket);
        let was_interrupted = matches!(turn.outcome, Some(Err(_)));
        if is_quiet && !was_interrupted && self.saving.is_none() {
            return self.wrap_up();
        }
        // Saving alone runs none of the agent's code that could wait.
        let may_hang = !is_quiet || was_interrupted;
        let needs_deadline = may_hang && turn.deadline.is_none() && !turn.is_overdue;
        let deadline = if needs_deadline {
            self.start_timer(self.config.limits.settle)
        } else {
            turn.deadline
        };
        let saving = is_quiet.then(|| self.start(Job::Save { was_interrupted }));
        if let Some(turn) = &mut self.turn {
            turn.deadline = deadline;
            turn.stage = saving.map_or(TurnStage::Settling, TurnStage::Saving);
        }
    }

    fn wrap_up(&mut self) {
        let Some(turn) = &mut self.turn else { return };
        turn.stage = TurnStage::ReleasingTerminals;
        let (deadline, is_answered) = (turn.deadline.take(), turn.is_overdue);
        let ticket = turn.ticket;
        self.stop(deadline);
        self.end_outstanding(ticket, is_answered);
    }

    /// The client gets a moment to confirm that the turn's commands have ended.
    fn end_turn_once_released(&mut self, ticket: Ticket) {
        self.give_up_calls_if_unreachable(ticket);
        let Some(turn) = &self.turn else { return };
        if self.calls_of(ticket).next().is_some() {
            if turn.deadline.is_none() {
                let deadline = self.start_timer(self.config.limits.terminal_release);
                self.turn.iter_mut().for_each(|turn| turn.deadline = deadline);
            }
            return;
        }
        let (deadline, ending) = (turn.deadline, self.saving.is_some().then(|| turn.ending()));
        self.stop(deadline);
        match (ending.and_then(|ending| self.record_ending(&ending)), &mut self.turn) {
            (Some(mark), Some(turn)) => {
                (turn.stage, turn.deadline) = (TurnStage::Flushing(mark), None)
            }
            _ => self.answer_turn(),
        }
    }

    /// This retires the turn's ticket, which voids every handle to it.
    fn answer_turn(&mut self) {
        let Some(mut turn) = self.turn.take() else { return };
        self.return_steering();
        let ending = turn.ending().map_err(|error| self.config.sendable(error));
        telemetry::turn_ended(&self.id, &ending);
        self.stop(turn.keep_deadline);
        if turn.was_joined {
            self.deliver((&TurnEnd::of(&ending).to_update()).into(), true).ok();
        }
        self.answer(&mut turn.requester, |client, id| client.codec.turn_ended(id, &ending));
        self.free_empty_tables();
    }
}
