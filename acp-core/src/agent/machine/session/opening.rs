//! How a session that has no owner gets one.
//!
//! The agent opens a stored session before it is claimed, so a refusal does not take it from another
//! process. If that process has written in between, the agent opens it once more.

use std::collections::BTreeMap;
use std::sync::Arc;

use acp_types::{Json, SessionInfo};

use super::job::{Fence, Job, Outcome, SaveMark};
use super::state::{
    AgentState, Goal, Owner, OwnerPhase, Saving, Session, Transition, TransitionStage as Stage,
    Writer,
};
use crate::agent::machine::config::HistoryKind;
use crate::agent::machine::message::{Attachment, ToConnection};
use crate::error::{Error, Result};
use crate::history::journal::Journal;
use crate::history::keys::PromptKeys;
use crate::history::metadata::{SavedMetadata, unused_mark};
use crate::protocol::event::{Event, Opened};
use crate::protocol::messages::OpenMessages;
use crate::protocol::request::OpenKind;
use crate::store::{Claim, Epoch, Record, Snapshot};

impl Transition {
    fn opening(&self) -> Option<(&Arc<Attachment>, OpenKind)> {
        match &self.goal {
            Goal::Open(attachment) | Goal::Join { joiner: attachment, .. } => {
                Some((attachment, attachment.opening.kind))
            }
            Goal::Reopen(attachment) => Some((attachment, OpenKind::Resume)),
            Goal::Close | Goal::Delete => None,
        }
    }

    pub(super) fn kind(&self) -> Option<OpenKind> {
        self.opening().map(|(_, kind)| kind)
    }

    /// Whether its client has asked for the history.
    pub(super) fn replays(&self) -> bool {
        !matches!(self.goal, Goal::Reopen(_))
            && self.opening().is_some_and(|(it, _)| it.opening.replays)
    }

    fn makes_session(&self) -> bool {
        self.kind().is_some_and(OpenKind::makes_session)
    }
}

impl Session {
    pub(super) fn begin_opening(&mut self, transition: Box<Transition>) {
        let Some((attachment, kind)) = transition.opening() else { return };
        match (self.config.history, kind) {
            (HistoryKind::Store, OpenKind::New) => {
                let info = SessionInfo::new(&self.id, &attachment.opening.roots.cwd);
                let mut info = info.with_updated_at(self.timestamp());
                info.meta = unused_mark();
                self.open_agent(
                    transition,
                    Some(Snapshot::new(Record::new(info, false, Json::default()))),
                );
            }
            (HistoryKind::Store, _) => self.read(transition),
            _ => self.open_agent(transition, None),
        }
    }

    fn read(&mut self, transition: Box<Transition>) {
        let job = Job::Read(self.sought(&transition).clone());
        self.run(transition, Stage::Reading, job);
    }

    /// The agent opens a fork as it would the source, and what it saves then is the fork's alone.
    fn open_fork(&mut self, mut transition: Box<Transition>, source: Box<Snapshot>) {
        let Some((attachment, _)) = transition.opening() else { return };
        let mut fork = Snapshot::clone(&source);
        let info = &mut fork.record.info;
        (info.session_id, info.updated_at) = (self.id.clone(), Some(self.timestamp()));
        info.cwd.clone_from(&attachment.opening.roots.cwd);
        (fork.has_fixed_title, transition.source) = (false, Some(source));
        self.open_agent(transition, Some(fork));
    }

    pub(super) fn finish_opening_job(
        &mut self,
        mut transition: Box<Transition>,
        outcome: Result<Outcome>,
    ) {
        if let (Stage::Opening, Ok(Outcome::Saved(_))) = (transition.stage, &outcome) {
            transition.has_state = true;
        }
        match (transition.stage, outcome) {
            (Stage::Undoing, _) => {
                self.lift_deadline(&mut transition);
                self.undo_opening(transition);
            }
            (Stage::Claiming, Ok(Outcome::Claimed(Some(claim)))) => {
                self.finish_claim(transition, claim)
            }
            (Stage::ClosingStale, _) => {
                self.lift_deadline(&mut transition);
                match transition.check_wanted() {
                    Ok(()) => self.read(transition),
                    Err(error) => self.fail_opening(transition, error),
                }
            }
            _ if let Err(error) = transition.check_wanted() => self.fail_opening(transition, error),
            (Stage::Reading, Ok(Outcome::Read(Some(source)))) if transition.makes_session() => {
                self.open_fork(transition, source);
            }
            (Stage::Copying, Ok(Outcome::Copied(revision))) => {
                self.finish_copy(transition, revision)
            }
            (Stage::Reading, Ok(Outcome::Read(Some(stored)))) => {
                self.open_agent(transition, Some(*stored))
            }
            (Stage::Opening, Ok(Outcome::Saved(state))) => self.claim(transition, state),
            (Stage::Recalling, Ok(Outcome::Keys(keys))) => {
                self.keys = keys;
                self.replay(transition);
            }
            (Stage::Replaying, Ok(_)) => self.finish_opening(transition),
            (_, Ok(Outcome::Read(None) | Outcome::Claimed(None))) => {
                let error = Error::unknown_session(self.sought(&transition));
                self.fail_opening(transition, error);
            }
            (_, Ok(other)) => self.fail_opening(transition, other.unexpected()),
            (_, Err(error)) => self.fail_opening(transition, error),
        }
    }

    fn open_agent(&mut self, transition: Box<Transition>, mut stored: Option<Snapshot>) {
        let Some((attachment, kind)) = transition.opening().map(|(it, kind)| (it.clone(), kind))
        else {
            return;
        };
        let notes =
            match stored.as_ref().map(|stored| SavedMetadata::read(&stored.record)).transpose() {
                Ok(notes) => notes.unwrap_or_default(),
                Err(error) => return self.fail_opening(transition, error),
            };
        // Without a store, a session that is opened again keeps the values that it has.
        if let Some(stored) = &stored {
            self.settings = self.config.settings.clone();
            self.start_saving(stored, &attachment, &notes, kind);
            if stored.has_fixed_title {
                self.fixed_title = stored.record.info.title.as_deref().map(Into::into);
            }
        }
        let mut stored_values = notes.values;
        if matches!(transition.goal, Goal::Reopen(_)) {
            stored_values.clone_from(&transition.previous_values);
            // A new claim would take the session from a process that has it unknown to this one.
            self.saving.iter_mut().for_each(|saving| saving.epoch = transition.epoch);
        }
        let phase = OwnerPhase::Opening { deferred: Vec::new(), stored_values };
        // For the connection that had the session, handles and grants stay good.
        let same = transition
            .previous
            .as_ref()
            .filter(|it| it.connection() == attachment.client.connection);
        let ticket = same.map_or_else(|| self.new_ticket(), |same| same.ticket);
        let was_sealed = match same.filter(|_| matches!(transition.goal, Goal::Reopen(_))) {
            Some(same) => same.is_sealed,
            // Without a store, there is no record of a seal.
            None => kind != OpenKind::New,
        };
        self.owner = Some(Owner {
            attachment: attachment.clone(),
            ticket,
            phase,
            credit: self.config.limits.least_credit().cast_signed(),
            is_unwatched: same.is_some_and(|same| same.is_unwatched),
            agent_state: AgentState::Current,
            is_sealed: self.owner.as_ref().map_or(was_sealed, |claimed| claimed.is_sealed),
            grants: same.map_or_else(BTreeMap::new, |same| same.grants.clone()),
            presence: transition.requester.presence,
            subagents: BTreeMap::new(),
            messages: OpenMessages::default(),
            presenter: attachment.client.codec.version.presenter(),
        });
        self.restore_stored_values();
        self.greet_owner();
        let (state, items) = stored.take().map(|it| (it.state, it.items)).unwrap_or_default();
        let job = Job::Open { attachment, fence: Fence::Session(ticket), kind, state, items };
        self.run(transition, Stage::Opening, job);
    }

    /// What every client is told right behind the answer to its opening.
    pub(super) fn greet_owner(&mut self) {
        if let Some(commands) = &self.config.clone().commands {
            self.deliver(commands.into()).ok();
        }
        self.announce_fixed_title();
    }

    fn start_saving(
        &mut self,
        stored: &Snapshot,
        attachment: &Attachment,
        notes: &SavedMetadata,
        kind: OpenKind,
    ) {
        let mut info = stored.record.info.clone();
        info.additional_directories.clone_from(&attachment.opening.roots.additional);
        let has_changed = info != stored.record.info || stored.record.in_turn;
        let mut journal = Journal::new(stored, self.config.limits.frame_bytes);
        if stored.record.in_turn {
            journal.record(Event::TurnEnded(&Err(Error::other("the turn was cut off"))));
        }
        self.keys = PromptKeys::default();
        self.saving = Some(Box::new(Saving {
            stored_length: journal.length(),
            journal,
            info,
            in_turn: false,
            is_incomplete: notes.is_incomplete,
            first_key: notes.first_key.filter(|_| kind != OpenKind::Fork),
            stored_state: stored.state.clone(),
            had_background_work: false,
            // It is known if this is the second reading.
            epoch: self.saving.as_ref().and_then(|saving| saving.epoch),
            revision: stored.revision,
            changes: SaveMark(has_changed.into()),
            saved: SaveMark(0),
            unsaved_bytes: 0,
            writer: Writer::Idle,
        }));
    }

    /// A new session is stored only now that the agent has opened it, so a refusal leaves nothing.
    fn claim(&mut self, transition: Box<Transition>, state: Option<Json>) {
        let Some(stored_state) = self.saving.as_mut().map(|saving| saving.stored_state.take())
        else {
            return self.replay(transition);
        };
        if state.is_some() && state != stored_state {
            self.record_state(state);
            self.note_change(0);
        }
        let seals =
            self.config.is_attended || transition.source.as_ref().is_some_and(|it| it.sealed);
        match self.saving.as_deref() {
            Some(saving) if transition.makes_session() => {
                let job = Job::Create(self.first_record(saving), seals);
                self.run(transition, Stage::Claiming, job);
            }
            Some(Saving { epoch: None, .. }) => {
                self.run(transition, Stage::Claiming, Job::Claim(seals))
            }
            _ => self.save_first(transition),
        }
    }

    /// No list shows a fork before its first save, so a crash during the copy leaves no part of one.
    fn first_record(&self, saving: &Saving) -> Box<Record> {
        let mut record = Box::new(self.stored_record(saving));
        record.info.meta = unused_mark();
        record
    }

    /// Meanwhile the session has no epoch, and so writes nothing of its own.
    fn copy(&mut self, transition: Box<Transition>, source: Box<Snapshot>, epoch: Epoch) {
        let Some(record) = self.saving.as_deref().map(|it| self.first_record(it)) else { return };
        self.run(transition, Stage::Copying, Job::Copy { source, record, epoch });
    }

    fn finish_copy(&mut self, transition: Box<Transition>, revision: u64) {
        if let Some(saving) = &mut self.saving {
            (saving.epoch, saving.revision) = (transition.epoch, revision);
        }
        self.note_change(0);
        self.save_first(transition);
    }

    fn finish_claim(&mut self, mut transition: Box<Transition>, claim: Claim) {
        let (Some(saving), Some(owner)) = (&mut self.saving, &mut self.owner) else { return };
        owner.is_sealed = claim.sealed;
        // A new session's history is this transition's to remove, should it fail.
        (transition.has_history, transition.epoch) = (true, Some(claim.epoch));
        if let Some(source) = transition.source.take() {
            return self.copy(transition, source, claim.epoch);
        }
        saving.epoch = Some(claim.epoch);
        if claim.revision == saving.revision {
            return self.save_first(transition);
        }
        // What the first opening has left unsaved rests on the stale state.
        (saving.saved, owner.phase) = (saving.changes, OwnerPhase::Closing);
        transition.has_state = false;
        self.discard_opened();
        transition.deadline = self.start_timer(self.config.limits.settle);
        self.run(transition, Stage::ClosingStale, Job::Close);
    }

    fn save_first(&mut self, transition: Box<Transition>) {
        match self.retry_unsaved() {
            mark if self.check_saved(mark).is_some_and(|saved| saved.is_ok()) => {
                self.recall_keys(transition)
            }
            mark => self.wait_in(transition, Stage::FirstSave(mark)),
        }
    }

    /// A store that is full can still be loaded from.
    pub(super) fn finish_first_save(&mut self, transition: Box<Transition>, saved: Result<()>) {
        match saved {
            Err(error) if transition.makes_session() || transition.is_joining() => {
                self.fail_opening(transition, error)
            }
            _ => self.recall_keys(transition),
        }
    }

    /// A load is answered only after the whole conversation (SESS-6), and a resume sends none (SESS-7).
    pub(super) fn replay(&mut self, transition: Box<Transition>) {
        if let Err(error) = transition.check_wanted() {
            self.fail_opening(transition, error);
        } else if transition.replays()
            && transition.kind() == Some(OpenKind::Load)
            && transition.has_history
        {
            let stored = self.saving.as_ref().and_then(|it| Some((it.epoch?, it.stored_length)));
            self.run(transition, Stage::Replaying, Job::Replay(stored));
        } else {
            self.finish_opening(transition);
        }
    }

    fn finish_opening(&mut self, mut transition: Box<Transition>) {
        if let Some(Writer::Lost(error)) = self.saving.as_ref().map(|saving| &saving.writer) {
            transition.note_lost();
            return self.fail_opening(transition, error.clone());
        }
        // What is held back must take its place behind the frames that wait for the answer.
        self.end_delay();
        let (Some(owner), Some(kind)) = (&mut self.owner, transition.kind()) else { return };
        let (connection, attachment) = (owner.connection(), owner.attachment.clone());
        let phase = std::mem::replace(&mut owner.phase, OwnerPhase::Open);
        if let Some(previous) =
            transition.previous.take().filter(|it| it.connection() != connection)
        {
            self.detach(&previous);
        }
        self.output(connection, ToConnection::Attached(attachment));
        let (id, settings) = (self.id.clone(), self.settings.clone());
        let is_incomplete = self.saving.as_ref().is_some_and(|saving| saving.is_incomplete);
        let opened = Opened {
            kind,
            is_incomplete,
            has_replayed: transition.replays(),
            joined: if let Goal::Join { activity, .. } = transition.goal {
                Some(activity)
            } else {
                None
            },
            is_turn_running: self.turn.is_some(),
        };
        if transition.requester.request.is_some() {
            self.present(Event::Opened(opened)).ok();
        }
        self.answer(&mut transition.requester, |client, request| {
            client.codec.version.opened(&client.codec, request, &id, opened, &settings)
        });
        if let OwnerPhase::Opening { deferred, .. } | OwnerPhase::Joining { deferred } = phase {
            deferred.into_iter().for_each(|message| self.send_on_credit(message));
        }
        if transition.is_joining() {
            self.finish_joining();
        }
    }

    fn fail_opening(&mut self, mut transition: Box<Transition>, error: Error) {
        if transition.is_joining() {
            return self.fail_joining(transition, error);
        }
        transition.error = Some(error);
        // What is held back joins the frames that wait for the answer, and is dropped with those.
        self.end_delay();
        self.owner.iter_mut().for_each(|owner| owner.phase = OwnerPhase::Closing);
        self.discard_opened();
        let writing = self.saving.take().and_then(|saving| saving.writer.job());
        self.stop(writing);
        self.undo_opening(transition);
    }

    /// Drops what the agent has started during an opening that comes to nothing.
    fn discard_opened(&mut self) {
        self.discard_branches();
        self.outstanding = None;
    }

    /// Frees the agent's state and removes a new session from the store, one job after the other.
    fn undo_opening(&mut self, mut transition: Box<Transition>) {
        if std::mem::take(&mut transition.has_state) {
            transition.deadline = self.start_timer(self.config.limits.settle);
            return self.run(transition, Stage::Undoing, Job::Close);
        }
        if transition.makes_session() && std::mem::take(&mut transition.has_history) {
            return self.run(transition, Stage::Undoing, Job::Delete);
        }
        self.owner = None;
        let error = transition.error.take().unwrap_or_else(|| Error::unknown_session(&self.id));
        self.end_transition(transition, Err(error));
    }
}
