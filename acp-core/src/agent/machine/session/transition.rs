//! How a session is checked for, and freed from its owner, on the way to being opened, closed or
//! deleted. `opening` has the steps that follow for an opening.

use std::path::PathBuf;

use acp_types::SessionId;

use super::job::{Job, Outcome, Ticket};
use super::state::{
    AgentState, Goal, Owner, OwnerPhase, Presence, Requester, Session, Transition,
    TransitionStage as Stage, Writer, still_busy,
};
use crate::agent::machine::message::ToConnection;
use crate::error::{Error, Result};
use crate::paths::Identity;
use crate::protocol::messages::OpenMessages;
use crate::protocol::request::OpenKind;

impl Transition {
    pub(super) fn new(requester: Requester, goal: Goal) -> Box<Self> {
        Box::new(Self {
            requester,
            goal,
            stage: Stage::Finding,
            job: None,
            deadline: None,
            is_overdue: false,
            has_stopped_background: false,
            has_history: false,
            has_state: false,
            source: None,
            replayed_messages: OpenMessages::default(),
            previous: None,
            epoch: None,
            previous_values: Vec::new(),
            error: None,
        })
    }

    pub(super) fn is_settling(&self) -> bool {
        self.stage == Stage::Settling
    }

    fn can_call_off(&self) -> bool {
        self.is_settling() && !self.has_stopped_background && !matches!(self.goal, Goal::Close)
    }

    /// A job that frees the agent's state, or changes the store for good, always runs to its end.
    fn can_stop(&self) -> bool {
        use Stage::{
            CheckingLogin, Comparing, Copying, Finding, Opening, Reading, Recalling, Replaying,
        };
        matches!(
            self.stage,
            CheckingLogin
                | Finding
                | Comparing
                | Reading
                | Opening
                | Copying
                | Recalling
                | Replaying
        )
    }

    pub(super) fn wants(&self, job: Ticket) -> bool {
        let is_stopped = self.requester.is_cancelled && self.can_stop();
        self.deadline == Some(job) || (self.job == Some(job) && !is_stopped)
    }

    pub(super) fn check_wanted(&self) -> Result<()> {
        if self.requester.is_cancelled { Err(Error::request_cancelled()) } else { Ok(()) }
    }
}

/// Each step takes the transition, and either puts it back to wait for something or ends it.
impl Session {
    pub(super) fn begin_transition(
        &mut self,
        requester: Requester,
        goal: Goal,
        checks_login: bool,
    ) {
        let transition = Transition::new(requester, goal);
        let from = transition.requester.connection();
        match transition.goal {
            // To close a session that is not open here is a success (GAP-5).
            Goal::Close if self.owner.as_ref().is_none_or(|owner| owner.connection() != from) => {
                self.end_transition(transition, Ok(()));
            }
            Goal::Close | Goal::Reopen(_) => self.release_owner(transition),
            _ if let Err(error) = transition.check_wanted() => {
                self.end_transition(transition, Err(error))
            }
            _ if checks_login => self.run(transition, Stage::CheckingLogin, Job::CheckLogin),
            _ => self.look_up(transition),
        }
    }

    pub(super) fn run(&mut self, mut transition: Box<Transition>, stage: Stage, job: Job) {
        (transition.stage, transition.job) = (stage, Some(self.start(job)));
        self.transition = Some(transition);
    }

    pub(super) fn wait_in(&mut self, mut transition: Box<Transition>, stage: Stage) {
        transition.stage = stage;
        self.transition = Some(transition);
    }

    pub(super) fn stop_transition(&mut self) {
        let job = self.transition.as_ref().filter(|it| it.can_stop()).and_then(|it| it.job);
        self.stop(job);
    }

    pub(super) fn finish_transition_job(&mut self, job: Ticket, outcome: Result<Outcome>) {
        if self.transition.as_mut().and_then(|it| it.deadline.take_if(|it| *it == job)).is_some() {
            tracing::warn!(session = ?self.id, "the session was not freed in time");
            return self.give_up_transition();
        }
        let Some(mut transition) = self.transition.take_if(|it| it.job == Some(job)) else {
            return;
        };
        transition.job = None;
        match transition.stage {
            Stage::CheckingLogin | Stage::Finding | Stage::Comparing => {
                self.finish_check(transition, outcome);
            }
            Stage::Closing => self.finish_closing(transition),
            Stage::Deleting => self.end_transition(transition, outcome.map(drop)),
            _ => self.finish_opening_job(transition, outcome),
        }
    }

    fn look_up(&mut self, transition: Box<Transition>) {
        match &transition.goal {
            Goal::Open(attachment) if attachment.opening.kind == OpenKind::New => {
                self.begin_opening(transition)
            }
            _ => {
                let job = Job::Find(self.sought(&transition).clone());
                self.run(transition, Stage::Finding, job);
            }
        }
    }

    /// The session that the history must have: this one, or the source of its fork.
    pub(super) fn sought<'a>(&'a self, transition: &'a Transition) -> &'a SessionId {
        match &transition.goal {
            Goal::Open(attachment) => attachment.opening.source.as_ref().unwrap_or(&self.id),
            _ => &self.id,
        }
    }

    fn finish_check(&mut self, mut transition: Box<Transition>, outcome: Result<Outcome>) {
        match (transition.stage, transition.check_wanted().and(outcome)) {
            (Stage::CheckingLogin, Ok(_)) => self.look_up(transition),
            // A fork may be in another folder than its source.
            (Stage::Finding, Ok(Outcome::Found(Some(_))))
                if transition.kind() == Some(OpenKind::Fork) =>
            {
                self.begin_opening(transition);
            }
            (Stage::Finding, Ok(Outcome::Found(folder))) => {
                transition.has_history = folder.is_some();
                let open_in = || Some(self.owner.as_ref()?.attachment.opening.roots.cwd.clone());
                let folder = folder.or_else(open_in);
                self.check_folder(transition, folder);
            }
            (Stage::Comparing, Ok(Outcome::Same(true))) => self.release_owner(transition),
            (Stage::Comparing, Ok(Outcome::Same(false))) => {
                let error =
                    transition.error.take().unwrap_or_else(|| Error::unknown_session(&self.id));
                self.end_transition(transition, Err(error));
            }
            (_, Ok(other)) => self.end_transition(transition, Err(other.unexpected())),
            (_, Err(error)) => self.end_transition(transition, Err(error)),
        }
    }

    /// A session keeps its folder for life (SESS-5), and to delete none is a success (DEL-2).
    fn check_folder(&mut self, mut transition: Box<Transition>, folder: Option<PathBuf>) {
        match (&transition.goal, folder) {
            (Goal::Open(attachment), Some(folder))
                if Identity::of(&folder) != Identity::of(&attachment.opening.roots.cwd) =>
            {
                let error =
                    Error::invalid_params("cwd: not the folder that the session was created with");
                let data = serde_json::json!({ "cwd": folder.to_string_lossy() });
                let job = Job::CompareFolders(
                    attachment.client.clone(),
                    folder,
                    attachment.opening.roots.cwd.clone(),
                );
                transition.error = Some(error.with_data(&data));
                self.run(transition, Stage::Comparing, job);
            }
            (_, Some(_)) => self.release_owner(transition),
            (Goal::Delete, None) => self.end_transition(transition, Ok(())),
            (_, None) => {
                let error = Error::unknown_session(self.sought(&transition));
                self.end_transition(transition, Err(error));
            }
        }
    }

    /// From here on the owner is disturbed: its turn is stopped, then its work in the background, and then
    /// its state is freed.
    fn release_owner(&mut self, mut transition: Box<Transition>) {
        transition.error = None;
        if let Some(joiner) = self.joiner(&transition) {
            return self.begin_joining(transition, joiner);
        }
        let Some(owner) = &mut self.owner else { return self.proceed(transition) };
        let Requester { client, .. } = &transition.requester;
        if owner.connection() != client.connection {
            tracing::debug!("taking the session over");
            owner.phase = OwnerPhase::Evicted;
        }
        let spares_prompts = match transition.goal {
            // A prompt may be waiting for just this.
            Goal::Reopen(_) => true,
            // Its own turn would have been joined, unless that is ending by itself.
            Goal::Open(_) => owner.is(client.connection) && client.conduct().holds_prompts,
            _ => false,
        };
        if !spares_prompts {
            self.cancel_owners_turn();
        }
        if !self.is_idle() {
            transition.deadline = self.start_timer(self.config.limits.peer_settle());
        }
        self.wait_in(transition, Stage::Settling);
    }

    fn is_idle(&self) -> bool {
        self.turn.is_none() && self.change.is_none() && self.branches.is_empty()
    }

    /// A takeover can be called off while it waits for the turn, so until then this work is left alone.
    fn stop_background_if_due(&mut self) {
        let Some(transition) = self.transition.as_mut().filter(|it| it.is_settling()) else {
            return;
        };
        let is_certain = matches!(transition.goal, Goal::Close)
            || (self.turn.is_none() && self.change.is_none() && !transition.requester.is_cancelled);
        if is_certain && !std::mem::replace(&mut transition.has_stopped_background, true) {
            self.stop_branches(|_| true);
            self.advance_branches();
        }
    }

    pub(super) fn advance_transition(&mut self) {
        self.stop_background_if_due();
        let can_call_off =
            |it: &mut Box<Transition>| it.can_call_off() && it.requester.is_cancelled;
        if self.turn.is_none()
            && self.change.is_none()
            && let Some(transition) = self.transition.take_if(can_call_off)
        {
            return self.call_off(transition, Error::request_cancelled());
        }
        let is_idle = self.is_idle();
        if let Some(mut transition) = self.transition.take_if(|it| it.is_settling() && is_idle) {
            self.lift_deadline(&mut transition);
            if let Some(owner) = &mut self.owner {
                owner.phase = OwnerPhase::Closing;
                let ticket = owner.ticket;
                self.end_outstanding(ticket, false);
            }
            self.outstanding = None;
            // Whoever claims the session next must not wait for work that has stopped.
            if self.saving.as_ref().is_some_and(|saving| saving.had_background_work) {
                self.note_change(0);
            }
            let mark = self.retry_unsaved();
            self.wait_in(transition, Stage::Flushing(mark));
        }
        let Some(Stage::Flushing(mark) | Stage::FirstSave(mark)) =
            self.transition.as_ref().map(|it| it.stage)
        else {
            return;
        };
        let Some((saved, mut transition)) =
            self.check_saved(mark).and_then(|it| Some((it, self.transition.take()?)))
        else {
            return;
        };
        if matches!(transition.stage, Stage::FirstSave(_)) {
            return self.finish_first_save(transition, saved);
        }
        // A session that was claimed elsewhere is closed as far as anyone here can tell.
        let is_lost = self.saving.as_ref().is_some_and(|it| matches!(it.writer, Writer::Lost(_)));
        // Nobody has asked for the state to be closed, so what it has left unsaved is not given up.
        if let (Goal::Reopen(_), Err(error), false) = (&transition.goal, &saved, is_lost)
            && let Some(owner) = self.owner.take()
        {
            return self.fail_reopening(&transition, owner, error.clone());
        }
        transition.epoch = self.saving.take().and_then(|saving| saving.epoch);
        transition.error = saved.err().filter(|_| !is_lost);
        if is_lost {
            self.owner
                .iter_mut()
                .for_each(|owner| owner.presence = owner.presence.max(Presence::Gone));
        }
        if let Some(Owner { agent_state: AgentState::Missing { epoch, values }, .. }) = &self.owner
        {
            (transition.epoch, transition.previous_values) = (*epoch, values.clone());
            return self.finish_closing(transition);
        }
        transition.previous_values = self.settings.values().collect();
        transition.deadline = self.start_timer(self.config.limits.settle);
        self.run(transition, Stage::Closing, Job::Close);
    }

    fn finish_closing(&mut self, mut transition: Box<Transition>) {
        self.lift_deadline(&mut transition);
        self.end_delay();
        transition.previous = self.owner.take();
        if let Some(owner) = transition.previous.take_if(|it| it.presence != Presence::Connected) {
            self.detach(&owner);
        }
        self.proceed(transition);
    }

    /// The session has no owner now.
    fn proceed(&mut self, mut transition: Box<Transition>) {
        let unsaved = transition.error.take();
        match transition.goal {
            Goal::Close => self.end_transition(transition, unsaved.map_or(Ok(()), Err)),
            _ if let Err(error) = transition.check_wanted() => {
                self.end_transition(transition, Err(error))
            }
            Goal::Delete if transition.has_history => {
                self.run(transition, Stage::Deleting, Job::Delete)
            }
            Goal::Delete => self.end_transition(transition, Ok(())),
            // Its client has left meanwhile.
            Goal::Reopen(_) if transition.previous.is_none() => {
                self.end_transition(transition, Ok(()))
            }
            Goal::Open(_) | Goal::Join { .. } | Goal::Reopen(_) => self.begin_opening(transition),
        }
    }

    /// Answers a close, a delete, or an opening that has failed. If that was not the owner's wish,
    /// the session goes back to the owner that it had.
    pub(super) fn end_transition(&mut self, mut transition: Box<Transition>, result: Result<()>) {
        if let (Goal::Reopen(_), Err(error)) = (&transition.goal, &result)
            && let Some(mut owner) = transition.previous.take()
        {
            let values = std::mem::take(&mut transition.previous_values);
            owner.agent_state = AgentState::Missing { epoch: transition.epoch, values };
            return self.fail_reopening(&transition, owner, error.clone());
        }
        let goes_back = result.is_err() && !matches!(transition.goal, Goal::Close);
        let previous = transition.previous.take();
        if let Some(owner) = previous.as_ref().filter(|_| !goes_back) {
            self.detach(owner);
        }
        match result {
            Ok(()) => self.answer(&mut transition.requester, |client, id| client.codec.ended(id)),
            Err(error) => self.refuse(&mut transition.requester, error),
        }
        if let Some(owner) = previous.filter(|_| goes_back) {
            let nobody = Requester::new(owner.attachment.client.clone(), None);
            let mut giving_back = Transition::new(nobody, Goal::Reopen(owner.attachment.clone()));
            (giving_back.previous, giving_back.epoch) = (Some(owner), transition.epoch);
            giving_back.previous_values = transition.previous_values;
            self.begin_opening(giving_back);
        }
    }

    /// Whoever waits gets an error. A takeover that has only cancelled the turn so far is called off.
    /// Anything else cannot be hurried, so the session takes no requests until it has got further.
    pub(super) fn give_up_transition(&mut self) {
        let Some(mut transition) = self.transition.take() else { return };
        if transition.can_call_off() {
            self.call_off(transition, still_busy());
            return self.refuse_queued(|_| true);
        }
        self.refuse(&mut transition.requester, still_busy());
        self.refuse_queued(|_| true);
        transition.requester.is_cancelled = true;
        transition.is_overdue = matches!(
            transition.stage,
            Stage::Settling | Stage::Closing | Stage::ClosingStale | Stage::Undoing
        );
        self.transition = Some(transition);
        self.stop_transition();
    }

    /// Ends a takeover that has not yet touched the owner's state.
    fn call_off(&mut self, mut transition: Box<Transition>, error: Error) {
        self.lift_deadline(&mut transition);
        let is_lost = self.saving.as_ref().is_some_and(|it| matches!(it.writer, Writer::Lost(_)));
        self.owner.iter_mut().filter(|_| !is_lost).for_each(|owner| owner.phase = OwnerPhase::Open);
        self.refuse(&mut transition.requester, error);
    }

    pub(super) fn lift_deadline(&mut self, transition: &mut Transition) {
        transition.is_overdue = false;
        self.stop(transition.deadline.take());
    }

    pub(super) fn detach(&mut self, owner: &Owner) {
        self.output(owner.connection(), ToConnection::Detached(owner.attachment.clone()));
    }
}
