//! Tool calls whose content comes in pieces, as updates that have all of it.
//!
//! A terminal of the agent's is shown as its text, since a client cannot ask for its output.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use acp_types::*;

use super::Unpacked;
use super::screens::Screens;
use crate::limits::Limits;
use crate::protocol::content::terminal_of;
use crate::protocol::event::ToolKey;
use crate::protocol::marks;
use crate::protocol::ongoing::is_open;
use crate::protocol::v2::tools::{read_call, read_content};
use crate::recent::RecentIds;

/// Up to this size, content is passed on with each addition. Past it, additions wait until they make
/// up a quarter of the whole, which keeps the cost of a burst in proportion to its length.
const SMALL_BYTES: usize = 4 << 10;
/// Additions that stay below that wait for as long as the whole would take at this rate. So however fast they
/// are read, passing them on takes a bounded share of the time.
const BYTES_PER_MICROSECOND: usize = 50;
/// So many calls follow one terminal. Each gets a copy of its output with every change.
const MOST_SHOWING: usize = 4;
/// A chunk may trail the end of its call, so this many are kept past their end.
const MOST_ENDED: usize = 8;
/// Of each of those.
const MOST_ENDED_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct Calls {
    /// Those that are open, or show a command that still runs.
    kept: BTreeMap<ToolKey, Call>,
    /// The same, by when each has last changed.
    by_age: BTreeMap<u64, ToolKey>,
    /// Those with additions that have not been passed on.
    waiting: BTreeSet<ToolKey>,
    /// The latest of the others, oldest first.
    ended: VecDeque<(ToolKey, Call)>,
    /// Each with whether it has had content.
    dropped: RecentIds<bool>,
    pub(super) screens: Screens,
    kept_bytes: usize,
    /// Counts the changes to all calls.
    clock: u64,
    most_bytes: usize,
    most_calls: usize,
}

#[derive(Debug, Default)]
struct Call {
    /// In the pieces that it came in, each with its size.
    content: VecDeque<(Vec<ToolCallContent>, usize)>,
    /// Each with how often `content` names it.
    terminals: BTreeMap<TerminalId, usize>,
    /// All of it, unless that is more than [`SMALL_BYTES`].
    meta: Option<Meta>,
    changed_at: u64,
    /// Whether the client has content that came before `content`.
    lacks_start: bool,
    bytes: usize,
    waiting_bytes: usize,
    has_ended: bool,
    can_cancel: bool,
}

impl Call {
    fn add(&mut self, piece: Vec<ToolCallContent>, bytes: usize) {
        for terminal in piece.iter().filter_map(terminal_of) {
            *self.terminals.entry(terminal.clone()).or_default() += 1;
        }
        self.content.push_back((piece, bytes));
        self.bytes += bytes;
    }

    fn clear_content(&mut self) {
        (self.content, self.terminals) = Default::default();
        (self.bytes, self.waiting_bytes, self.lacks_start) = (0, 0, false);
    }

    /// Returns the whole `_meta`, since that of an update of version 1 replaces the call's.
    fn patch_meta(&mut self, patch: Patch<Meta>) -> Option<Meta> {
        let whole = match patch {
            Patch::Keep => return None,
            Patch::Clear => Meta::new(&serde_json::Map::new()).ok(),
            Patch::Set(patch) => match &self.meta {
                Some(kept) if *kept != patch => marks::patched(kept, &patch),
                _ => Some(patch),
            },
        };
        self.meta = whole.as_ref().filter(|it| it.as_str().len() <= SMALL_BYTES).cloned();
        whole
    }

    /// Returns how many bytes that has freed, unless there is no content.
    fn drop_oldest(&mut self) -> Option<usize> {
        let (piece, bytes) = self.content.pop_front()?;
        for terminal in piece.iter().filter_map(terminal_of) {
            match self.terminals.get_mut(terminal) {
                Some(count) if *count > 1 => *count -= 1,
                _ => _ = self.terminals.remove(terminal),
            }
        }
        (self.bytes, self.lacks_start) = (self.bytes - bytes, true);
        Some(bytes)
    }

    /// Returns whether the additions must be passed on now.
    fn note_addition(&mut self, bytes: usize, whole_bytes: usize) -> bool {
        self.waiting_bytes += bytes;
        whole_bytes <= SMALL_BYTES || self.waiting_bytes >= whole_bytes / 4
    }
}

impl Calls {
    pub(super) fn new(limits: &Limits) -> Self {
        Self {
            kept: BTreeMap::new(),
            by_age: BTreeMap::new(),
            waiting: BTreeSet::new(),
            ended: VecDeque::new(),
            dropped: RecentIds::new(limits.requests),
            screens: Screens::default(),
            kept_bytes: 0,
            clock: 0,
            most_bytes: limits.file_bytes,
            most_calls: limits.requests,
        }
    }

    pub(super) fn is_kept(&self, speaker: Option<&SessionId>, id: &ToolCallId) -> bool {
        self.kept.contains_key(&(speaker.cloned(), id.clone()))
    }

    pub(super) fn can_cancel(&self, speaker: Option<&SessionId>, id: &ToolCallId) -> bool {
        self.kept
            .get(&(speaker.cloned(), id.clone()))
            .is_some_and(|call| call.can_cancel && !call.has_ended)
    }

    pub(super) fn update(
        &mut self,
        speaker: Option<&SessionId>,
        change: v2::ToolCallUpdate,
        bytes: usize,
    ) -> SessionUpdate {
        let (update, is_new) = self.apply(speaker, change, bytes);
        announced(update, is_new)
    }

    /// Returns the change in the form of version 1, and whether it is the first of its call.
    pub(super) fn apply(
        &mut self,
        speaker: Option<&SessionId>,
        mut change: v2::ToolCallUpdate,
        bytes: usize,
    ) -> (ToolCallUpdate, bool) {
        let key = (speaker.cloned(), change.tool_call_id.clone());
        let (mut call, is_new) = self.take(&key);
        match std::mem::take(&mut change.capabilities) {
            Patch::Keep => {}
            offered => call.can_cancel = matches!(offered, Patch::Set(it) if it.cancel.is_some()),
        }
        let meta = call.patch_meta(std::mem::take(&mut change.meta));
        let mut update = read_call(change);
        update.meta = meta;
        call.has_ended = update.status.as_ref().map_or(call.has_ended, |status| !is_open(status));
        let is_waiting = self.waiting.remove(&key);
        match update.content.take() {
            // Content that is not going to be kept need not be copied.
            Some(content)
                if call.has_ended
                    && bytes > MOST_ENDED_BYTES
                    && !content.iter().any(|it| terminal_of(it).is_some()) =>
            {
                call.clear_content();
                call.lacks_start = !content.is_empty();
                update.content = Some(content);
            }
            Some(content) => {
                call.clear_content();
                call.add(content, bytes);
                update.content = Some(self.show(speaker, &mut call));
            }
            None => update.content = is_waiting.then(|| self.show(speaker, &mut call)),
        }
        self.put(key, call);
        (update, is_new)
    }

    pub(super) fn append(
        &mut self,
        speaker: Option<&SessionId>,
        chunk: v2::ToolCallContentChunk,
        bytes: usize,
    ) -> Option<SessionUpdate> {
        let key = (speaker.cloned(), chunk.tool_call_id);
        let (mut call, is_new) = self.take(&key);
        let piece = read_content(chunk.content);
        call.add(piece, bytes);
        // Further pieces may follow one that comes after the end.
        call.has_ended = false;
        let is_due = call.note_addition(bytes, call.bytes) || is_new;
        let update = (is_due || chunk.meta.is_some()).then(|| {
            let mut update = ToolCallUpdate::new(&key.1);
            update.content = is_due.then(|| self.show(speaker, &mut call));
            update.meta = chunk.meta.and_then(|meta| call.patch_meta(Patch::Set(meta)));
            announced(update, is_new)
        });
        _ = if is_due { self.waiting.remove(&key) } else { self.waiting.insert(key.clone()) };
        self.put(key, call);
        update
    }

    pub(super) fn update_terminal(
        &mut self,
        speaker: Option<&SessionId>,
        update: v2::TerminalUpdate,
        bytes: usize,
    ) -> Vec<SessionUpdate> {
        let terminal = update.terminal_id.clone();
        let whole_bytes = self.screens.update(speaker, update);
        self.note_output(speaker, &terminal, bytes, whole_bytes)
    }

    pub(super) fn append_output(
        &mut self,
        speaker: Option<&SessionId>,
        chunk: &v2::TerminalOutputChunk,
    ) -> Vec<SessionUpdate> {
        let whole_bytes = self.screens.append(speaker, chunk);
        self.note_output(speaker, &chunk.terminal_id, chunk.data.len(), whole_bytes)
    }

    /// Returns the updates that are due for the calls that show `terminal`.
    fn note_output(
        &mut self,
        speaker: Option<&SessionId>,
        terminal: &TerminalId,
        bytes: usize,
        whole_bytes: usize,
    ) -> Vec<SessionUpdate> {
        let mut updates = Vec::new();
        for key in self.showing(speaker, terminal) {
            let is_due = |call: &mut Call| call.note_addition(bytes, call.bytes + whole_bytes);
            match self.kept.get_mut(&key).is_some_and(is_due) {
                true => updates.push(self.restate(key)),
                false => _ = self.waiting.insert(key),
            }
        }
        updates
    }

    pub(super) fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// How long additions may wait.
    pub(super) fn delay(&self) -> Duration {
        let bytes = self.kept_bytes + self.screens.running_bytes();
        Duration::from_micros((bytes / BYTES_PER_MICROSECOND) as u64)
    }

    pub(super) fn flush(&mut self) -> Unpacked {
        std::mem::take(&mut self.waiting)
            .into_iter()
            .map(|key| (key.0.clone(), self.restate(key)))
            .collect()
    }

    fn showing(&self, speaker: Option<&SessionId>, terminal: &TerminalId) -> Vec<ToolKey> {
        let showing = self.kept.iter().filter(|(key, call)| {
            key.0.as_ref() == speaker && call.terminals.contains_key(terminal)
        });
        showing.map(|(key, _)| key.clone()).take(MOST_SHOWING).collect()
    }

    fn restate(&mut self, key: ToolKey) -> SessionUpdate {
        let (mut call, _) = self.take(&key);
        let update = ToolCallUpdate::new(&key.1).with_content(self.show(key.0.as_ref(), &mut call));
        self.waiting.remove(&key);
        self.put(key, call);
        update.into()
    }

    /// All of the call's content. A terminal appears once, however often it is named.
    fn show(&self, speaker: Option<&SessionId>, call: &mut Call) -> Vec<ToolCallContent> {
        call.waiting_bytes = 0;
        let mut shown = BTreeSet::new();
        let items = call.content.iter().flat_map(|(piece, _)| piece).filter_map(|item| {
            match terminal_of(item) {
                Some(terminal) => {
                    shown.insert(terminal).then(|| self.screens.content(speaker, terminal))?
                }
                None => Some(item.clone()),
            }
        });
        call.lacks_start
            .then(|| "[Earlier content is not shown.]".into())
            .into_iter()
            .chain(items)
            .collect()
    }

    /// Also returns whether the call is new.
    fn take(&mut self, key: &ToolKey) -> (Call, bool) {
        match self.kept.remove(key) {
            Some(call) => {
                self.kept_bytes -= call.bytes + key.1.as_str().len();
                self.by_age.remove(&call.changed_at);
                (call, false)
            }
            None if let Some(place) = self.ended.iter().position(|(ended, _)| ended == key)
                && let Some((_, call)) = self.ended.remove(place) =>
            {
                (call, false)
            }
            None if let Some(lacks_start) = self.dropped.remove(key) => {
                (Call { lacks_start, has_ended: true, ..Call::default() }, false)
            }
            None => (Call::default(), true),
        }
    }

    fn put(&mut self, key: ToolKey, mut call: Call) {
        let is_live = !call.has_ended
            || call.terminals.keys().any(|it| !self.screens.has_exited(key.0.as_ref(), it));
        if !is_live {
            return self.retire(key, call);
        }
        self.clock += 1;
        call.changed_at = self.clock;
        self.kept_bytes += call.bytes + key.1.as_str().len();
        self.by_age.insert(call.changed_at, key.clone());
        self.kept.insert(key, call);
        self.make_room();
    }

    /// The call that has been quiet for longest loses its oldest content, or else its place.
    fn make_room(&mut self) {
        while self.kept.len() > self.most_calls || self.kept_bytes > self.most_bytes {
            let needs_place = self.kept.len() > self.most_calls;
            let has_content =
                |key: &&ToolKey| self.kept.get(key).is_some_and(|it| !it.content.is_empty());
            let quietest = self.by_age.values().find(|key| needs_place || has_content(key));
            let Some(key) = quietest.or(self.by_age.values().next()) else { return };
            if !needs_place && let Some(bytes) = self.kept.get_mut(key).and_then(Call::drop_oldest)
            {
                self.kept_bytes -= bytes;
            } else {
                let key = key.clone();
                let (call, _) = self.take(&key);
                self.forget(&key, &call);
            }
        }
    }

    fn retire(&mut self, key: ToolKey, call: Call) {
        if call.bytes + key.1.as_str().len() > MOST_ENDED_BYTES {
            return self.forget(&key, &call);
        }
        self.waiting.remove(&key);
        self.ended.push_back((key, call));
        if self.ended.len() > MOST_ENDED
            && let Some((key, call)) = self.ended.pop_front()
        {
            self.forget(&key, &call);
        }
    }

    fn forget(&mut self, key: &ToolKey, call: &Call) {
        self.waiting.remove(key);
        self.dropped.insert(key, call.lacks_start || !call.content.is_empty());
    }
}

fn announced(update: ToolCallUpdate, is_new: bool) -> SessionUpdate {
    if !is_new {
        return update.into();
    }
    let mut call = ToolCall::new(&update.tool_call_id, "");
    call.unknown.clone_from(&update.unknown);
    call.apply(update);
    call.into()
}
