//! One turn, from its prompt to its answer.

use acp_types::*;

use super::job::{Effect, Fence, Job, Outcome, Ticket};
use super::state::{Requester, Session, Turn, TurnStage, still_busy};
use crate::agent::machine::message::{Prompt, ToConnection};
use crate::error::{Error, Result};
use crate::protocol::event::{Activity, Event, UserMessage};
use crate::telemetry;

impl Turn {
    pub(super) fn waits_for(&self, job: Ticket) -> bool {
        (job == self.ticket && self.outcome.is_none())
            || Some(job) == self.deadline
            || Some(job) == self.keep_deadline
            || matches!(self.stage, TurnStage::Saving(saving) if saving == job)
    }

    /// Whether it runs although no prompt waits for it, so that later prompts wait and are not refused.
    pub(super) fn runs_unawaited(&self) -> bool {
        self.requester.request.is_none() && !self.requester.is_cancelled && !self.is_overdue
    }

    /// Whether its prompt is being stored, and is answered as soon as it has been. Until then, an error
    /// would tell the client that its message is not in the conversation.
    pub(super) fn awaits_acceptance(&self) -> bool {
        matches!(self.stage, TurnStage::Recording { .. })
            && self.requester.request.is_some()
            && self.requester.client.conduct().holds_prompts
    }

    /// How the turn has ended, as the client is told.
    fn ending(&self) -> Result<PromptResponse> {
        let response = match (&self.store_failure, &self.outcome) {
            // What the client saw is not stored, and it must hear that.
            (Some(failure), _) => Err(failure.clone()),
            _ if self.requester.is_cancelled => Ok(PromptResponse::new(StopReason::Cancelled)),
            // The handler has passed on the end of a tool that the user has stopped, which is no failure.
            (None, Some(Err(error))) if *error == Error::tool_cancelled() => {
                Ok(PromptResponse::new(StopReason::Cancelled))
            }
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

    pub(super) fn begin_turn(&mut self, mut requester: Requester, prompt: Prompt) {
        let Prompt { request, key, reservation } = prompt;
        let refusal = self.open_for(requester.connection()).err();
        // A prompt that is cancelled already still enters the history if its client shows it as sent.
        let can_record = refusal.is_none()
            && self.saving.is_some()
            && self.turn.is_none()
            && !requester.client.conduct().holds_prompts;
        if requester.is_cancelled && !can_record {
            return self
                .answer_prompt(&mut requester, &Ok(PromptResponse::new(StopReason::Cancelled)));
        } else if let Some(error) = refusal {
            return self.refuse(&mut requester, error);
        }
        let (ticket, place) = (self.new_ticket(), self.begin_user_message(&requester.client));
        let message = UserMessage { content: &request.prompt, place, key: key.as_deref() };
        let mut is_followed = false;
        let stage = match self.record_prompt(message) {
            Some((mark, entries)) => {
                TurnStage::Recording { request: Box::new(request), key, mark, entries }
            }
            None => {
                is_followed = self.announce_turn(&mut requester, message);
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
            is_followed,
            activity: Activity::Working,
            holds: 0,
            _reservation: reservation,
        });
    }

    /// The message is part of the conversation now. Returns whether that has answered its prompt.
    fn announce_turn(&mut self, requester: &mut Requester, message: UserMessage<'_>) -> bool {
        message.key.into_iter().for_each(|key| self.keys.insert(key, message.place));
        let is_answered = self.accept_prompt(requester, message.place);
        self.present(Event::TurnStarted(message)).ok();
        is_answered
    }

    /// Answers a prompt whose message stands at `place`, if its version does so. Returns whether it has.
    pub(super) fn accept_prompt(&mut self, requester: &mut Requester, place: u64) -> bool {
        let version = requester.client.codec.version;
        let answer = requester.request.as_ref().and_then(|id| version.prompt_accepted(id, place));
        let Some((frame, id)) = answer.and_then(|frame| Some((frame, requester.request.take()?)))
        else {
            return false;
        };
        self.output(requester.connection(), ToConnection::Answer(id, frame));
        true
    }

    fn answer_prompt(&mut self, requester: &mut Requester, ending: &Result<PromptResponse>) {
        self.answer(requester, |client, id| {
            client.codec.version.prompt_ended(&client.codec, id, ending)
        });
    }

    /// Tells the turn's client how it has ended, in whichever way that expects, and only once.
    fn report_ending(&mut self, turn: &mut Turn, ending: &Result<PromptResponse>) {
        if std::mem::take(&mut turn.is_followed) {
            self.present(Event::TurnEnded(ending)).ok();
        }
        self.answer_prompt(&mut turn.requester, ending);
    }

    /// The same for a turn that is over only as far as this client is concerned.
    pub(super) fn report_failure(&mut self, turn: &mut Turn, error: Error) {
        if turn.requester.request.is_some() {
            telemetry::refused(&error);
        }
        self.report_ending(turn, &Err(self.config.sendable(error)));
    }

    /// Tells the client when the turn begins or ceases to wait for an answer of the user's.
    pub(super) fn note_activity(&mut self) {
        let Some(Turn { stage: TurnStage::Running, ticket, activity: known, .. }) = self.turn
        else {
            return;
        };
        let is_asking = self.calls_of(ticket).any(|(_, call)| call.purpose.is_question());
        let activity = if is_asking { Activity::Asking } else { Activity::Working };
        if activity != known {
            self.turn.iter_mut().for_each(|turn| turn.activity = activity);
            self.present(Event::Activity(activity)).ok();
        }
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
        self.report_failure(&mut turn, still_busy());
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
        let Some(mut turn) = self.turn.take() else { return };
        let recording = std::mem::replace(&mut turn.stage, TurnStage::Running);
        let TurnStage::Recording { request, key, entries, .. } = recording else { return };
        if let Err(error) = saved {
            // Or a prompt that is too large for the store would block every later one.
            self.retract_prompt(entries, &error);
            self.turn = Some(Turn { store_failure: Some(error), ..turn });
            return self.answer_turn();
        }
        let message =
            UserMessage { content: &request.prompt, place: entries.start, key: key.as_deref() };
        turn.is_followed |= self.announce_turn(&mut turn.requester, message);
        if turn.requester.is_cancelled {
            self.turn = Some(Turn { outcome: Some(Err(Error::turn_is_over())), ..turn });
            self.wrap_up();
        } else {
            self.effects.push_back(Effect::Start(turn.ticket, Job::Prompt(*request)));
            self.turn = Some(turn);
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
        self.owner.iter_mut().for_each(|owner| owner.messages.end_all());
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
        self.report_ending(&mut turn, &ending);
        self.free_empty_tables();
    }
}
