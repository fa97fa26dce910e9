//! What comes in, and in which order it is done.
//!
//! A request is queued while its frame is handled, so a cancel always finds its prompt. After every
//! input, [`Session::advance`] moves everything on as far as it can go.

use std::sync::Arc;
use std::task::Poll;
use std::time::SystemTime;

use acp_types::{ErrorCode, RequestId};

use super::job::{Effect, Outcome, Ticket};
use super::state::{
    ChangeStage, Goal, Presence, Requester, Session, TransitionStage, Turn, TurnStage, Writer,
    still_busy,
};
use crate::agent::machine::message::{
    ClientInfo, ConnectionId, Operation, SessionInput, ToSession,
};
use crate::error::{Error, Result};

impl Session {
    /// Takes what a connection has for this session. `now` is the time of day.
    pub fn handle_input(&mut self, input: SessionInput, now: SystemTime) {
        self.now = now;
        let SessionInput { client, message, .. } = input;
        let from = client.connection;
        match message {
            ToSession::Request(request, operation) => {
                let mut requester = Requester::new(client, Some(request));
                match self.admit(&requester.client, &operation) {
                    Ok(()) => self.queue.push_back((requester, operation)),
                    Err(error) => self.refuse(&mut requester, error),
                }
            }
            ToSession::Steer(request, message) => {
                self.steer(Requester::new(client, Some(request)), message);
            }
            ToSession::Cancel(cancel) => self.handle_cancel(from, cancel),
            ToSession::CancelPart(request, speaker, part) => {
                self.cancel_part(Requester::new(client, Some(request)), speaker, part);
            }
            // For a prompt, that is the same as `session/cancel` (GAP-15).
            ToSession::CancelRequest(request) => {
                self.cancel_where(from, |id, _| id == Some(&request));
                self.cancel_steering(from, &request);
            }
            ToSession::Answer { call, sent_as, kind, result } => {
                self.complete_call(&client, (call, sent_as), kind, result)
            }
            ToSession::Credit(bytes) => self.add_credit(from, bytes),
            ToSession::Unwatched => self.set_watched(from, false),
            ToSession::Watched => self.set_watched(from, true),
            ToSession::Ended { keeps_turn_for } => {
                self.keep_turn_if_wanted(from, keeps_turn_for);
                self.note_presence(from, Presence::Ended);
                self.cancel_prompts(from);
            }
            ToSession::Abandoned => {
                self.note_presence(from, Presence::Gone);
                self.cancel_where(from, |_, _| true);
            }
        }
        self.advance();
    }

    /// Takes what a job has come to. `now` is the time of day.
    pub fn finish(&mut self, job: Ticket, outcome: Result<Outcome>, now: SystemTime) {
        self.now = now;
        if self.turn.as_ref().is_some_and(|turn| turn.waits_for(job)) {
            self.finish_turn_job(job, outcome);
        } else if self.saving.as_ref().is_some_and(|saving| saving.writer.job() == Some(job)) {
            self.finish_write(outcome);
        } else if self.change.as_ref().is_some_and(|it| it.stage == ChangeStage::Asking(job)) {
            self.finish_configuring(outcome);
        } else if let Some(place) = self.cancels.iter().position(|(it, _)| *it == job) {
            self.cancels.remove(place);
        } else if self.blocker_deadline.take_if(|timer| *timer == job).is_some() {
            self.cancel_blocker();
        } else if self.is_delay(job) {
            self.end_delay();
        } else {
            self.finish_transition_job(job, outcome);
        }
        self.advance();
    }

    /// Whether a job should go on. It is false from its [`Effect::Stop`] on, and once it is finished.
    pub fn is_wanted(&self, job: Ticket) -> bool {
        if let Some(turn) = self.turn.as_ref().filter(|turn| turn.waits_for(job)) {
            return job != turn.ticket || matches!(turn.stage, TurnStage::Running);
        }
        if let Some(branch) = self.branches.get(&job) {
            return branch.is_running;
        }
        let is_change = self.change.as_ref().filter(|it| it.stage == ChangeStage::Asking(job));
        is_change.is_some_and(|change| !change.requester.is_cancelled)
            || self.transition.as_ref().is_some_and(|transition| transition.wants(job))
            || self.saving.as_ref().is_some_and(|saving| saving.writer.job() == Some(job))
            || self.blocker_deadline == Some(job)
            || self.cancels.iter().any(|(it, _)| *it == job)
            || self.is_delay(job)
            || self.is_part(job)
    }

    /// Ready once no turn runs, and the session is neither being opened nor closed.
    pub fn poll_idle(&mut self) -> Poll<()> {
        let is_idle = self.turn.is_none() && self.transition.is_none() && self.queue.is_empty();
        self.has_blocked |= !is_idle;
        if is_idle { Poll::Ready(()) } else { Poll::Pending }
    }

    fn admit(&mut self, client: &ClientInfo, operation: &Operation) -> Result<()> {
        let from = client.connection;
        if self.place_of_retry(from, operation).is_some() {
            return Ok(());
        }
        // A close or a delete cancels the turn, which is answered first (SESS-8, GAP-14).
        if matches!(operation, Operation::Close | Operation::Delete { .. }) {
            self.cancel_prompts(from);
        }
        let turn = self.turn.as_ref().filter(|turn| turn.requester.connection() == from);
        if turn.is_some_and(|turn| turn.is_overdue)
            || self.transition.as_ref().is_some_and(|transition| transition.is_overdue)
        {
            return Err(still_busy());
        }
        if client.conduct().holds_prompts {
            return Ok(());
        }
        let queued = self.queue.iter().filter(|(_, it)| matches!(it, Operation::Prompt(_)));
        // A client that has joined a turn cannot know that it runs, so its prompt waits.
        let own = turn.map(|turn| &turn.requester).filter(|it| it.request.is_some());
        let mut prompts = own.into_iter().chain(queued.map(|(requester, _)| requester));
        // An option may change during a turn, and nothing else (CONF-5, GAP-1, GAP-13).
        if !matches!(operation, Operation::Change(_))
            && prompts.any(|it| it.connection() == from && !it.is_cancelled)
        {
            let message = "a turn is running in this session; cancel it first";
            return Err(Error::busy(ErrorCode::INVALID_REQUEST, message));
        }
        Ok(())
    }

    fn note_presence(&mut self, connection: ConnectionId, presence: Presence) {
        let queued = self.queue.iter_mut().map(|(requester, _)| requester);
        for requester in queued.chain(self.transition.as_mut().map(|it| &mut it.requester)) {
            if requester.connection() == connection {
                requester.presence = presence;
            }
        }
        if let Some(owner) = self.owner.as_mut().filter(|it| it.is(connection)) {
            owner.presence = presence;
        }
        // The session will not go back to a client that has left, which therefore need not wait.
        let previous = self.transition.as_mut().filter(|it| !matches!(it.goal, Goal::Reopen(_)));
        if let Some(owner) =
            previous.and_then(|it| it.previous.take_if(|it| it.connection() == connection))
        {
            self.detach(&owner);
        }
    }

    pub(super) fn cancel_prompts(&mut self, from: ConnectionId) {
        self.cancel_where(from, |_, is_prompt| is_prompt);
    }

    /// `is_meant` is given each request's id, and whether it is a prompt.
    fn cancel_where(
        &mut self,
        from: ConnectionId,
        is_meant: impl Fn(Option<&RequestId>, bool) -> bool,
    ) {
        let cancel = |requester: &mut Requester, is_prompt| {
            let is_it =
                requester.connection() == from && is_meant(requester.request.as_ref(), is_prompt);
            is_it && !std::mem::replace(&mut requester.is_cancelled, true)
        };
        for (requester, operation) in &mut self.queue {
            cancel(requester, matches!(operation, Operation::Prompt(_)));
        }
        if !self.is_detached()
            && self.turn.as_mut().is_some_and(|it| cancel(&mut it.requester, true))
        {
            self.stop_turn();
        }
        if self.change.as_mut().is_some_and(|change| cancel(&mut change.requester, false)) {
            self.stop_change();
        }
        if self.transition.as_mut().is_some_and(|it| cancel(&mut it.requester, false)) {
            self.stop_transition();
        }
    }

    /// Fails what is queued for the connections that are `meant`, since the session cannot serve it.
    pub(super) fn refuse_queued(&mut self, is_meant: impl Fn(ConnectionId) -> bool) {
        for (mut requester, operation) in std::mem::take(&mut self.queue) {
            if is_meant(requester.connection()) {
                self.refuse(&mut requester, still_busy());
            } else {
                self.queue.push_back((requester, operation));
            }
        }
    }

    /// Moves everything on that no longer has to wait.
    pub(super) fn advance(&mut self) {
        loop {
            if !self.branches.is_empty() {
                self.advance_branches();
            }
            self.advance_turn();
            self.advance_change();
            self.advance_transition();
            self.answer_retries();
            if self.transition.is_some() || !self.start_next() {
                break;
            }
        }
        self.note_activity();
        self.set_blocker_deadline();
        self.write_if_due();
        if std::mem::take(&mut self.has_blocked) {
            self.effects.push_back(Effect::Unblocked);
        }
    }

    /// Returns whether it has started anything.
    fn start_next(&mut self) -> bool {
        if let Some(client) = self.owner_that_must_go() {
            self.begin_transition(Requester::new(client, None), Goal::Close, false);
            return true;
        }
        if self.reopen_if_due() {
            return true;
        }
        let Some((requester, operation)) = self.take_next() else { return false };
        match operation {
            Operation::Prompt(prompt) => self.begin_turn(requester, prompt),
            Operation::Change(change) => self.begin_change(requester, *change),
            Operation::Open { attachment, checks_login } => {
                self.begin_transition(requester, Goal::Open(attachment), checks_login);
            }
            Operation::Close => self.begin_transition(requester, Goal::Close, false),
            Operation::Delete { checks_login } => {
                self.begin_transition(requester, Goal::Delete, checks_login);
            }
        }
        true
    }

    fn take_next(&mut self) -> Option<(Requester, Operation)> {
        // Such a turn may run for long. Nothing waits behind a prompt that waits for it.
        let is_unawaited = self.turn.as_ref().is_some_and(|turn| turn.runs_unawaited());
        let waits_long = |(requester, operation): &(Requester, Operation)| {
            is_unawaited && matches!(operation, Operation::Prompt(_)) && !requester.is_cancelled
        };
        let place = self.queue.iter().position(|it| !waits_long(it))?;
        let (requester, operation) = &self.queue[place];
        let is_own_turn = |it: &&Turn| it.requester.connection() == requester.connection();
        let may_start = match operation {
            Operation::Prompt(_) if is_unawaited => true,
            // Behind a change, a prompt waits so that it finds the new value.
            Operation::Prompt(_) => self.turn.is_none() && self.change.is_none(),
            Operation::Change(_) => self.change.is_none(),
            Operation::Open { .. } if self.turn.as_ref().is_some_and(Turn::awaits_acceptance) => {
                false
            }
            // A client that opens its session again joins its own turn, once that has been accepted.
            Operation::Open { .. }
                if let Some(own) = self.turn.as_ref().filter(is_own_turn)
                    && !own.requester.is_cancelled =>
            {
                is_unawaited && self.change.is_none()
            }
            // A takeover waits for a change as it settles, but a join has no such stage.
            Operation::Open { .. } => {
                self.change.is_none() || self.config.limits.keep_turns.is_zero()
            }
            _ => true,
        };
        if may_start { self.queue.remove(place) } else { None }
    }

    /// One that has lost the session to another process, or has left and been served.
    fn owner_that_must_go(&self) -> Option<Arc<ClientInfo>> {
        let owner = self.owner.as_ref()?;
        let is_lost = self.saving.as_ref().is_some_and(|it| matches!(it.writer, Writer::Lost(_)));
        let has_left = owner.presence != Presence::Connected
            && !(self.is_detached() && self.turn.is_some())
            && self.queue.iter().all(|(requester, _)| requester.connection() != owner.connection());
        (is_lost || has_left).then(|| owner.attachment.client.clone())
    }

    /// A change or a transition runs the agent's code, or waits for a client, and may never end. That
    /// must not keep the session from being cancelled, closed or taken over.
    fn set_blocker_deadline(&mut self) {
        let blocks_transition =
            self.change.is_some() && self.transition.as_ref().is_some_and(|it| it.is_settling());
        let is_needed = blocks_transition || self.queue.iter().any(|it| self.is_blocked(it));
        match (is_needed, self.blocker_deadline) {
            (true, None) => self.blocker_deadline = self.start_timer(self.config.limits.settle),
            (false, Some(timer)) => {
                self.blocker_deadline = None;
                self.stop(Some(timer));
            }
            _ => {}
        }
    }

    /// Whether a queued request has the right to end the change or the transition that it waits for.
    fn is_blocked(&self, (waiting, operation): &(Requester, Operation)) -> bool {
        // A close has deadlines of its own.
        let transition = self.transition.as_ref().filter(|it| !matches!(it.goal, Goal::Close));
        let transition = transition.filter(|it| !it.requester.is_cancelled);
        let own = transition.filter(|it| it.requester.connection() == waiting.connection());
        match operation {
            Operation::Change(_) => false,
            Operation::Prompt(_) => {
                let is_reopening = own.is_some_and(|it| matches!(it.goal, Goal::Reopen(_)));
                waiting.is_cancelled && (self.change.is_some() || is_reopening)
            }
            Operation::Close => self.change.is_some() || own.is_some(),
            Operation::Open { .. }
                if own.is_some_and(|it| matches!(it.goal, Goal::Open(_) | Goal::Join { .. })) =>
            {
                false
            }
            Operation::Open { .. } | Operation::Delete { .. } => {
                self.change.is_some() || transition.is_some()
            }
        }
    }

    fn cancel_blocker(&mut self) {
        if let Some(change) = &mut self.change {
            change.requester.is_cancelled = true;
            return self.stop_change();
        }
        match self.transition.as_mut().map(|it| (it.stage, &mut it.requester)) {
            None | Some((TransitionStage::Settling, _)) => {}
            // A delete cannot be called off.
            Some((TransitionStage::Deleting, _)) => self.refuse_queued(|_| true),
            Some((_, requester)) => {
                requester.is_cancelled = true;
                self.stop_transition();
            }
        }
    }
}
