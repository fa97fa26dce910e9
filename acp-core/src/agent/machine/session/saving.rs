//! What the store lacks, and the writes that bring it there.
//!
//! One write runs at a time, and whatever piles up meanwhile makes the next batch. A batch that fails
//! is merged into the next, so the history has no gaps.

use std::ops::Range;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use acp_types::*;

use super::job::{Fence, Job, Outcome, SaveMark, Ticket};
use super::state::{Owner, OwnerPhase, Saving, Session, Turn, TurnStage, Writer};
use crate::error::{Error, Result};
use crate::history::metadata::SavedMetadata;
use crate::protocol::event::{Event, UserMessage};
use crate::store::{Epoch, Record, StoreError};

/// The pauses before a write is tried again, if the store says that this may help.
const RETRY_PAUSES: [Duration; 4] = [
    Duration::from_millis(50),
    Duration::from_millis(250),
    Duration::from_secs(1),
    Duration::from_secs(3),
];

impl Writer {
    pub(super) fn job(&self) -> Option<Ticket> {
        match self {
            Self::Writing { job, .. } | Self::Pausing { job, .. } => Some(*job),
            _ => None,
        }
    }

    fn failure(&self) -> Option<&Error> {
        match self {
            Self::Failed(error) | Self::Lost(error) => Some(error),
            _ => None,
        }
    }
}

impl Session {
    /// Adds to what the agent has stored of its own, or with `replaces` puts `items` in its place.
    /// They are written in one batch with all that was sent before. Without a store it does nothing.
    ///
    /// # Errors
    ///
    /// If the session has been closed or has changed hands, or the store has failed.
    pub fn remember(&mut self, fence: Fence, items: &[Json], replaces: bool) -> Poll<Result<()>> {
        // An owner that is being evicted may still mend what its last turn left.
        let is_owner = |it: &Owner| {
            Fence::Session(it.ticket) == fence
                && !matches!(it.phase, OwnerPhase::Closing)
                && it.has_agent_state()
        };
        if !self.owner.as_ref().is_some_and(is_owner) {
            return Poll::Ready(Err(Error::no_longer_open()));
        }
        ready!(self.poll_room_to_save())?;
        if let Some(saving) = &mut self.saving {
            if replaces {
                saving.journal.clear_items();
            }
            saving.journal.add_items(items.iter().cloned());
        }
        self.note_change(items.iter().map(|item| item.as_str().len()).sum());
        self.write_if_due();
        Poll::Ready(Ok(()))
    }

    /// Asks for a write even if nothing has changed, because a write also proves that the session is
    /// still this process's. Do this, and wait for the mark, before a tool runs.
    pub fn flush(&mut self) -> SaveMark {
        let mark = self.flush_changes();
        self.write_if_due();
        mark
    }

    /// Ready once the store has all that came before `mark`.
    ///
    /// # Errors
    ///
    /// If the store has failed, or someone else has claimed the session.
    pub fn poll_saved(&mut self, mark: SaveMark) -> Poll<Result<()>> {
        let saved = self.check_saved(mark);
        self.has_blocked |= saved.is_none();
        saved.map_or(Poll::Pending, Poll::Ready)
    }

    /// Takes what the store [says](crate::store::SessionStore::watch) of the owner who holds `epoch`.
    pub fn handle_store_news(&mut self, epoch: Epoch, news: StoreError) {
        if self.saving.as_ref().is_none_or(|saving| saving.epoch != Some(epoch)) {
            if news == StoreError::Superseded {
                self.note_lost_while_closed(epoch);
            }
        } else if news == StoreError::Superseded {
            self.fail_saving(news);
        } else {
            // A turn that has only to be stored may yet be, and then it has ended as it says.
            let is_over = |turn: &Turn| matches!(turn.stage, TurnStage::Flushing(_));
            if let Some(turn) = self.turn.as_mut().filter(|turn| !is_over(turn)) {
                turn.store_failure = Some(news.into());
                self.cancel_owners_turn();
            }
            self.stop_background();
        }
        self.advance();
    }

    pub(super) fn check_saved(&self, mark: SaveMark) -> Option<Result<()>> {
        match self.saving.as_ref().filter(|saving| saving.saved < mark) {
            Some(saving) => saving.writer.failure().cloned().map(Err),
            None => Some(Ok(())),
        }
    }

    /// A slow store slows the sender down. Before the claim nothing can be written, so nothing waits.
    pub(super) fn poll_room_to_save(&mut self) -> Poll<Result<()>> {
        let limit = self.config.limits.unsent_bytes;
        let Some(saving) =
            self.saving.as_ref().filter(|it| it.epoch.is_some() && it.unsaved_bytes > limit)
        else {
            return Poll::Ready(Ok(()));
        };
        let failure = saving.writer.failure().cloned();
        self.has_blocked |= failure.is_none();
        failure.map_or(Poll::Pending, |error| Poll::Ready(Err(error)))
    }

    pub(super) fn add_to_journal(&mut self, event: Event<'_>, bytes: usize) {
        if let Some(saving) = &mut self.saving {
            saving.journal.record(event);
            self.note_change(bytes);
        }
    }

    pub(super) fn note_change(&mut self, bytes: usize) {
        if let Some(saving) = &mut self.saving {
            saving.changes.0 += 1;
            saving.unsaved_bytes += bytes;
        }
    }

    /// Counts a change, and lets a writer that has failed try again.
    pub(super) fn flush_changes(&mut self) -> SaveMark {
        self.note_change(0);
        self.retry_unsaved()
    }

    /// The mark for all changes so far. A writer that has failed tries again.
    pub(super) fn retry_unsaved(&mut self) -> SaveMark {
        let Some(saving) = &mut self.saving else { return SaveMark::default() };
        if matches!(saving.writer, Writer::Failed(_)) {
            saving.writer = Writer::Idle;
        }
        saving.changes
    }

    /// Returns the mark to wait for and the numbers of the prompt's entries, if there is a store.
    pub(super) fn record_prompt(
        &mut self,
        prompt: UserMessage<'_>,
    ) -> Option<(SaveMark, Range<u64>)> {
        let saving = self.saving.as_mut()?;
        let length_before = saving.journal.length();
        saving.first_key = saving.first_key.or(prompt.key.map(|_| length_before));
        // From its first prompt on, a session is listed.
        saving.info.meta = None;
        let mark = self.record_turn_event(Event::TurnStarted(prompt), true)?;
        Some((mark, length_before..self.saving.as_ref()?.journal.length()))
    }

    pub(super) fn retract_prompt(&mut self, entries: Range<u64>, cause: &Error) {
        if let Some(saving) = &mut self.saving {
            saving.journal.retract(entries, cause);
            saving.in_turn = false;
        }
    }

    /// It goes with the next write, which for a turn is that of its end.
    pub(super) fn record_state(&mut self, state: Option<Json>) {
        if let (Some(saving), Some(state)) = (&mut self.saving, state) {
            saving.journal.set_state(state);
        }
    }

    pub(super) fn record_ending(&mut self, ending: &Result<PromptResponse>) -> Option<SaveMark> {
        self.record_turn_event(Event::TurnEnded(ending), false)
    }

    fn record_turn_event(&mut self, event: Event<'_>, in_turn: bool) -> Option<SaveMark> {
        let time = self.timestamp();
        let saving = self.saving.as_mut()?;
        (saving.in_turn, saving.info.updated_at) = (in_turn, Some(time));
        saving.journal.record(event);
        Some(self.flush_changes())
    }

    /// ISO 8601 of a fixed width, so that it sorts as text (LIST-6).
    pub(super) fn timestamp(&self) -> String {
        humantime::format_rfc3339_millis(self.now).to_string()
    }

    pub(super) fn stored_record(&self, saving: &Saving) -> Record {
        let mut values: Vec<_> = self.settings.values().collect();
        // While the session opens, the agent may not have offered these yet.
        if let Some(Owner { phase: OwnerPhase::Opening { stored_values, .. }, .. }) = &self.owner {
            values.extend(stored_values.iter().cloned());
        }
        let notes = SavedMetadata {
            values,
            is_incomplete: saving.is_incomplete,
            first_key: saving.first_key,
        };
        Record::new(saving.info.clone(), saving.in_turn, notes.write())
    }

    pub(super) fn write_if_due(&mut self) {
        if self
            .saving
            .as_ref()
            .is_some_and(|it| matches!(it.writer, Writer::Idle) && it.saved < it.changes)
        {
            self.write(0);
        }
    }

    fn write(&mut self, attempt: u32) {
        let Some(epoch) = self.saving.as_ref().and_then(|saving| saving.epoch) else { return };
        let Some(mut saving) = self.saving.take() else { return };
        saving.revision += 1;
        let record = self.stored_record(&saving);
        let mut batch = saving.journal.take_batch(saving.revision, record);
        saving.had_background_work = !self.branches.is_empty();
        batch.has_background_work = saving.had_background_work;
        let batch = Arc::new(batch);
        let job = self.start(Job::Append(epoch, batch.clone()));
        let (changes, bytes) = (saving.changes, saving.unsaved_bytes);
        saving.writer = Writer::Writing { job, batch, changes, bytes, attempt };
        self.saving = Some(saving);
    }

    pub(super) fn finish_write(&mut self, outcome: Result<Outcome>) {
        let Some(saving) = &mut self.saving else { return };
        let (batch, changes, bytes, attempt) =
            match std::mem::replace(&mut saving.writer, Writer::Idle) {
                Writer::Writing { batch, changes, bytes, attempt, .. } => {
                    (batch, changes, bytes, attempt)
                }
                Writer::Pausing { attempt, .. } => return self.write(attempt),
                other => return saving.writer = other,
            };
        let error = match outcome {
            Ok(Outcome::Appended(Ok(()))) => {
                (saving.saved, saving.unsaved_bytes) = (changes, saving.unsaved_bytes - bytes);
                return;
            }
            Ok(Outcome::Appended(Err(error))) => error,
            Ok(other) => StoreError::Failed(other.unexpected().to_string()),
            Err(error) => StoreError::Failed(error.to_string()),
        };
        saving.journal.restore(Arc::unwrap_or_clone(batch));
        match RETRY_PAUSES.get(attempt as usize) {
            Some(pause) if matches!(error, StoreError::Unavailable(_)) => {
                let job = self.start(Job::Sleep(*pause));
                self.saving
                    .iter_mut()
                    .for_each(|it| it.writer = Writer::Pausing { job, attempt: attempt + 1 });
            }
            _ => self.fail_saving(error),
        }
    }

    /// A failure ends the turn. If someone else has claimed the session, it is lost as well.
    fn fail_saving(&mut self, error: StoreError) {
        let Some(saving) = &mut self.saving else { return };
        let writer = match error {
            // To this connection, such a session is unknown (GAP-4).
            StoreError::Superseded => {
                Writer::Lost(Error::lost_session(&self.id, error.to_string()).with_source(error))
            }
            _ => Writer::Failed(error.into()),
        };
        let (failure, is_lost) = (writer.failure().cloned(), matches!(writer, Writer::Lost(_)));
        let interrupted = std::mem::replace(&mut saving.writer, writer).job();
        self.stop(interrupted);
        if let Some(owner) =
            self.owner.as_mut().filter(|it| is_lost && matches!(it.phase, OwnerPhase::Open))
        {
            owner.phase = OwnerPhase::Evicted;
        }
        if let Some(turn) = &mut self.turn {
            turn.store_failure = failure;
        }
        self.stop_turn();
    }
}
