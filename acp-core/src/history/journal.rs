//! Folds a session's log into the entries of its history, and keeps what the store lacks.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use acp_types::*;

use super::diff;
use super::entry::{write_keyed, write_turn_end, write_update};
use super::updates::{self, Text};
use crate::error::Error;
use crate::protocol::carried::{Carried, Gist};
use crate::protocol::content::terminal_of;
use crate::protocol::event::{Event, News, ToolKey, UserMessage, user_message_id};
use crate::protocol::ongoing::is_open;
use crate::store::{Batch, Record, Snapshot};

/// A text entry is written again as it grows, until it has this size. So a slow stream makes neither
/// an entry for each word nor ever larger writes.
const GROWING_TEXT_BYTES: usize = 4 << 10;

#[derive(Debug)]
pub(crate) struct Journal {
    /// How many entries the history has, saved or not.
    length: u64,
    /// The entries that the store lacks, or has in an older form.
    unsaved: BTreeMap<u64, String>,
    /// The last entry, while more text may join it, and whether it has grown since the last batch.
    text: Option<(Text<String>, bool)>,
    /// The tool calls that may still change, each with the number of its entry.
    tools: HashMap<ToolKey, (u64, ToolCall)>,
    changed_tools: BTreeSet<ToolKey>,
    /// The entries of this turn that a later update replaces, by speaker.
    replaceable: BTreeMap<(Option<SessionId>, Replaceable), u64>,
    items_kept: u64,
    items: Vec<Json>,
    state: Option<Json>,
    most_text_bytes: usize,
}

/// What only the latest form of counts.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Replaceable {
    Plan(Option<PlanId>),
    Usage,
}

impl Journal {
    pub(crate) fn new(stored: &Snapshot, frame_bytes: usize) -> Self {
        Self {
            length: stored.length,
            unsaved: BTreeMap::new(),
            text: None,
            tools: HashMap::new(),
            changed_tools: BTreeSet::new(),
            replaceable: BTreeMap::new(),
            items_kept: stored.items.len() as u64,
            items: Vec::new(),
            state: None,
            most_text_bytes: updates::most_joined_bytes(frame_bytes),
        }
    }

    pub(crate) fn length(&self) -> u64 {
        self.length
    }

    pub(crate) fn record(&mut self, event: Event<'_>) {
        match event {
            Event::TurnStarted(prompt) => {
                self.record_message(prompt);
                self.replaceable.clear();
            }
            Event::Steered(message) => self.record_message(message),
            Event::Update(news) if let Some(text) = Text::of(news) => self.record_text(text),
            Event::Update(news) => self.record_update(news),
            Event::Opened(_)
            | Event::Terminal { .. }
            | Event::Activity(_)
            | Event::DelayEnded { .. } => {}
            Event::TurnEnded(result) => {
                self.serialize_changes();
                // Those that are still open run in the background.
                self.tools.retain(|_, (_, call)| call.status.as_ref().is_none_or(is_open));
                self.tools.shrink_to_fit();
                self.push(write_turn_end(result));
            }
        }
    }

    fn record_message(&mut self, UserMessage { content, place, mut key }: UserMessage<'_>) {
        // The id keeps two messages apart in a replay when no answer came between them.
        let message = user_message_id(place);
        for block in content {
            let chunk = SessionUpdate::UserMessageChunk(
                ContentChunk::new(block.clone()).with_message_id(&message),
            );
            self.push(
                key.take()
                    .map_or_else(|| write_update(None, &chunk), |key| write_keyed(key, &chunk)),
            );
        }
    }

    fn record_text(&mut self, more: Text<&str>) {
        if let Some((text, has_grown)) = &mut self.text
            && text.extend(&more, self.most_text_bytes)
        {
            *has_grown = true;
            return;
        }
        self.next_number();
        self.text = Some((more.into_owned(), true));
    }

    fn record_update(&mut self, news: News<'_>) {
        let (speaker, Some(update)) = (news.speaker, news.other()) else { return };
        match update {
            SessionUpdate::ToolCall(call) => {
                let (mut call, number) = (call.clone(), self.next_number());
                diff::trim_all(&mut call.content);
                self.keep_tool(speaker, number, call);
            }
            SessionUpdate::ToolCallUpdate(change) => self.change_tool(speaker, change.clone()),
            SessionUpdate::Plan(_) => self.replace(speaker, Replaceable::Plan(None), update),
            SessionUpdate::PlanUpdate(it) if let Some(id) = it.plan.plan_id() => {
                self.replace(speaker, Replaceable::Plan(Some(id.clone())), update);
            }
            SessionUpdate::PlanRemoved(it) => {
                let plan = Replaceable::Plan(Some(it.plan_id.clone()));
                self.replaceable.remove(&(speaker.cloned(), plan));
                self.push(write_update(speaker, update));
            }
            SessionUpdate::UsageUpdate(_) => self.replace(speaker, Replaceable::Usage, update),
            // Commands are announced afresh whenever a session is opened, and a notice is no history.
            SessionUpdate::AvailableCommandsUpdate(_) | SessionUpdate::Notice(_) => {}
            other => {
                match news.carried.and_then(Carried::gist) {
                    Some(Gist::Commands) => return,
                    Some(Gist::Call(id)) => self.stop_folding((speaker.cloned(), id)),
                    _ => {}
                }
                self.push(write_update(speaker, other));
            }
        }
    }

    /// A change that cannot be folded into its call comes next, so later ones must follow that.
    fn stop_folding(&mut self, key: ToolKey) {
        if let Some((number, call)) = self.tools.remove(&key) {
            self.unsaved.insert(number, write_update(key.0.as_ref(), &call.into()));
        }
    }

    fn change_tool(&mut self, speaker: Option<&SessionId>, mut change: ToolCallUpdate) {
        change.content.iter_mut().for_each(diff::trim_all);
        let key = (speaker.cloned(), change.tool_call_id.clone());
        let Some((number, mut call)) = self.tools.remove(&key) else {
            self.push(write_update(speaker, &change.into()));
            return;
        };
        // Engines stream a command's output as `_meta`, so no later one replaces it.
        if let Some(meta) = change.meta.take().filter(|it| Some(it) != call.meta.as_ref()) {
            let apart = ToolCallUpdate::new(&call.tool_call_id).with_meta(meta);
            self.push(write_update(speaker, &apart.into()));
        }
        call.apply(change);
        self.keep_tool(speaker, number, call);
    }

    /// A call that has ended is kept only while it shows a terminal, whose output is yet to come.
    fn keep_tool(&mut self, speaker: Option<&SessionId>, number: u64, call: ToolCall) {
        let shows_terminal = call.content.iter().any(|item| terminal_of(item).is_some());
        if shows_terminal || call.status.as_ref().is_none_or(is_open) {
            let key = (speaker.cloned(), call.tool_call_id.clone());
            self.changed_tools.insert(key.clone());
            self.tools.insert(key, (number, call));
        } else {
            self.unsaved.insert(number, write_update(speaker, &call.into()));
        }
    }

    fn replace(&mut self, speaker: Option<&SessionId>, what: Replaceable, update: &SessionUpdate) {
        let key = (speaker.cloned(), what);
        let number = self.replaceable.get(&key).copied().unwrap_or_else(|| self.next_number());
        self.unsaved.insert(number, write_update(speaker, update));
        self.replaceable.insert(key, number);
    }

    fn push(&mut self, entry: String) -> u64 {
        let number = self.next_number();
        self.unsaved.insert(number, entry);
        number
    }

    /// No text joins the last entry once there is a later one.
    fn next_number(&mut self) -> u64 {
        if let Some((text, true)) = self.text.take() {
            self.unsaved.insert(self.length - 1, text.into_entry().write());
        }
        self.length += 1;
        self.length - 1
    }

    fn serialize_changes(&mut self) {
        if let Some((text, has_grown)) = self.text.take() {
            self.text = (text.text.len() < GROWING_TEXT_BYTES).then(|| (text.clone(), false));
            if has_grown {
                self.unsaved.insert(self.length - 1, text.into_entry().write());
            }
        }
        for key in std::mem::take(&mut self.changed_tools) {
            // The call is lent to its update, since its content may be large.
            let Some((number, call)) = self.tools.remove(&key) else { continue };
            let update = SessionUpdate::from(call);
            self.unsaved.insert(number, write_update(key.0.as_ref(), &update));
            if let SessionUpdate::ToolCall(call) = update {
                self.tools.insert(key, (number, call));
            }
        }
    }

    /// Takes back the entries of a prompt that could not be stored and never took effect. If work in the
    /// background has added others since, those keep their numbers.
    pub(crate) fn retract(&mut self, prompt: Range<u64>, cause: &Error) {
        if prompt.end == self.length {
            self.unsaved.split_off(&prompt.start);
            self.length = prompt.start;
        } else {
            let failure = write_turn_end(&Err(cause.clone()));
            self.unsaved.extend(prompt.map(|number| (number, failure.clone())));
        }
    }

    pub(crate) fn add_items(&mut self, items: impl IntoIterator<Item = Json>) {
        self.items.extend(items);
    }

    pub(crate) fn clear_items(&mut self) {
        (self.items_kept, self.items) = (0, Vec::new());
    }

    pub(crate) fn set_state(&mut self, state: Json) {
        self.state = Some(state);
    }

    /// All that the store lacks. If the write fails, the batch must be [given back](Self::restore).
    pub(crate) fn take_batch(&mut self, revision: u64, record: Record) -> Batch {
        self.serialize_changes();
        let mut batch = Batch::new(revision, record);
        (batch.entries, batch.length) =
            (std::mem::take(&mut self.unsaved).into_iter().collect(), self.length);
        (batch.items_kept, batch.items) = (self.items_kept, std::mem::take(&mut self.items));
        batch.state = self.state.take();
        self.items_kept += batch.items.len() as u64;
        batch
    }

    /// What has changed since the batch was taken stays as it is.
    pub(crate) fn restore(&mut self, mut batch: Batch) {
        for (number, entry) in batch.entries {
            self.unsaved.entry(number).or_insert(entry);
        }
        // Unless the items have been cleared since.
        if self.items_kept > 0 {
            batch.items.append(&mut self.items);
            (self.items_kept, self.items) = (batch.items_kept, batch.items);
        }
        self.state = self.state.take().or(batch.state);
    }
}
