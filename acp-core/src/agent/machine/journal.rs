//! What a session has sent and the store does not have yet.
//!
//! Entries are added under the same lock as their frames, so the transcript is in wire order. A
//! batch that fails comes back and is tried again by the next flush, so the transcript has no gaps.

use std::task::{Poll, Waker};

use acp_types::*;
use serde_json::{Map, Value, json};

use super::AgentMachine;
use crate::engine::Wakers;
use crate::settings::current_value;
use crate::store::{Batch, Record, StoreError};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Journal {
    pub(crate) info: SessionInfo,
    pub(crate) in_turn: bool,
    /// Whether the stored transcript lacks the end of some turn.
    pub(super) is_incomplete: bool,
    pub(crate) state: Option<Json>,
    entries: Vec<String>,
    /// Of `entries` and of the batch that is being written.
    bytes: usize,
    /// Counts changes. A flush waits until `saved` has caught up.
    version: u64,
    saved: u64,
    writing: u64,
    failure: Option<Error>,
    writer: Wakers,
    waiters: Wakers,
}

/// What the library keeps in a [`Record`], as
/// `{"values": {ID: VALUE}, "openTools": [ID], "incomplete": BOOL}`. Each member may be absent.
#[derive(Debug, Default)]
pub(crate) struct Notes {
    pub(super) values: Vec<(SessionConfigId, SessionConfigValue)>,
    pub(super) open_tools: Vec<ToolCallId>,
    pub(super) is_incomplete: bool,
}

impl Notes {
    pub(crate) fn read(record: &Record) -> Result<Self> {
        let notes: Value = record.notes.parse()?;
        let values =
            notes["values"].as_object().into_iter().flatten().filter_map(|(option, value)| {
                Some((
                    option.as_str().into(),
                    value.as_str().map(Into::into).or(value.as_bool().map(Into::into))?,
                ))
            });
        let tools = notes["openTools"].as_array().into_iter().flatten().filter_map(Value::as_str);
        // A turn that never ended in the store was cut off by a crash or a failed write.
        let is_incomplete = record.in_turn || notes["incomplete"] == true;
        Ok(Self {
            values: values.collect(),
            open_tools: tools.map(Into::into).collect(),
            is_incomplete,
        })
    }

    fn write(&self) -> Json {
        let plain = |value: &SessionConfigValue| {
            value.as_str().map_or(json!(value.as_bool()), |id| json!(id))
        };
        let values: Map<_, _> =
            self.values.iter().map(|(option, value)| (option.to_string(), plain(value))).collect();
        Json::new(&json!({ "values": values, "openTools": self.open_tools, "incomplete": self.is_incomplete })).unwrap_or_default()
    }
}

impl Journal {
    pub(crate) fn new(info: SessionInfo) -> Self {
        Self {
            info,
            in_turn: false,
            is_incomplete: false,
            state: None,
            entries: Vec::new(),
            bytes: 0,
            version: 0,
            saved: 0,
            writing: 0,
            failure: None,
            writer: Wakers::default(),
            waiters: Wakers::default(),
        }
    }

    pub(crate) fn record(&mut self, entries: impl IntoIterator<Item = String>) {
        for entry in entries {
            self.bytes += entry.len();
            self.entries.push(entry);
            self.touch();
        }
    }

    /// Takes back what could not be stored and never took effect.
    pub(crate) fn retract(&mut self, is_void: impl Fn(&str) -> bool) {
        self.bytes -= self
            .entries
            .extract_if(.., |entry| is_void(entry))
            .map(|entry| entry.len())
            .sum::<usize>();
    }

    pub(super) fn touch(&mut self) {
        self.version += 1;
        self.writer.wake();
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Asks for a write even if nothing has changed, because a write also proves ownership. Returns
    /// the version to wait for.
    pub(crate) fn flush(&mut self) -> u64 {
        self.failure = None;
        self.touch();
        self.version
    }

    pub(crate) fn poll_flushed(&mut self, version: u64, waker: &Waker) -> Poll<Result<()>> {
        let outcome =
            if self.saved >= version { Some(Ok(())) } else { self.failure.clone().map(Err) };
        self.waiters.poll(outcome, waker)
    }

    /// A slow store slows the sender down.
    pub(super) fn poll_room(
        &mut self,
        bytes: usize,
        limit: usize,
        waker: &Waker,
    ) -> Poll<Result<()>> {
        let has_room = self.bytes == 0 || self.bytes + bytes <= limit;
        let outcome = if has_room { Some(Ok(())) } else { self.failure.clone().map(Err) };
        self.waiters.poll(outcome, waker)
    }
}

impl AgentMachine {
    pub(crate) fn journal(&mut self, id: &SessionId) -> Option<&mut Journal> {
        self.sessions.get_mut(id)?.journal.as_deref_mut()
    }

    /// Ends the writer, once it has finished its batch.
    pub(crate) fn close_journal(&mut self, id: &SessionId) {
        self.sessions.get_mut(id).map(|session| session.journal.take());
    }

    /// All that has piled up since the last batch. `None` once the journal is closed.
    pub(crate) fn poll_batch(&mut self, id: &SessionId, waker: &Waker) -> Poll<Option<Batch>> {
        let Some(session) = self.sessions.get_mut(id) else { return Poll::Ready(None) };
        let Some(journal) = &mut session.journal else { return Poll::Ready(None) };
        if journal.saved == journal.version || journal.has_failed() {
            return journal.writer.poll(None, waker);
        }
        journal.writing = journal.version;
        let options = session.settings.with_mode_option();
        let mut values: Vec<_> =
            options.iter().filter_map(|it| Some((it.id.clone(), current_value(it)?))).collect();
        // While the session opens, the agent may not have offered these yet.
        values.extend(session.restored.iter().cloned());
        let open_tools =
            session.turn.iter().flat_map(|turn| turn.open_tools.iter().cloned()).collect();
        let record = Record {
            info: journal.info.clone(),
            in_turn: journal.in_turn,
            notes: Notes { values, open_tools, is_incomplete: journal.is_incomplete }.write(),
        };
        Poll::Ready(Some(Batch {
            record,
            entries: std::mem::take(&mut journal.entries),
            state: journal.state.take(),
        }))
    }

    /// A failure ends the turn. If someone else has claimed the session, it is lost as well.
    pub(crate) fn batch_written(
        &mut self,
        id: &SessionId,
        mut batch: Batch,
        result: Result<(), StoreError>,
    ) {
        let Some(session) = self.sessions.get_mut(id) else { return };
        let Some(journal) = &mut session.journal else { return };
        journal.waiters.wake();
        let Err(error) = result else {
            journal.bytes -= batch.entries.iter().map(String::len).sum::<usize>();
            journal.saved = journal.writing;
            return;
        };
        tracing::warn!(session = ?id, %error, "cannot save");
        batch.entries.append(&mut journal.entries);
        journal.entries = batch.entries;
        journal.state = journal.state.take().or(batch.state);
        // To this connection, a session that another process has claimed is unknown (GAP-4).
        let is_lost = error == StoreError::Superseded;
        journal.failure =
            Some(if is_lost { Error::lost_session(id, error.to_string()) } else { error.into() });
        if let Some(turn) = &mut session.turn {
            turn.failure.clone_from(&journal.failure);
        }
        if is_lost {
            session.evict();
        }
        self.stop_turn(id);
    }
}
