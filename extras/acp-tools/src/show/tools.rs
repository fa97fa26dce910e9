//! One line when a tool call starts, and one when it ends.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use acp_core::types::*;

use super::diff_lines;
use super::terminals::{OUTPUT_LABEL, addition};
use crate::terminal::{Console, text};

type Key = (SessionId, ToolCallId);

pub(crate) struct Tools {
    /// Nothing if the lines are not wanted.
    console: Option<Console>,
    shows_output: bool,
    /// Of a call that has ended, only its title and its status remain.
    calls: HashMap<Key, Box<ToolCall>>,
    running: BTreeSet<Key>,
}

fn has_ended(status: Option<&ToolCallStatus>) -> bool {
    matches!(status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed))
}

fn title(call: &ToolCall) -> String {
    text::abridged(if call.title.is_empty() { call.tool_call_id.as_str() } else { &call.title })
}

fn texts(content: &[ToolCallContent]) -> impl DoubleEndedIterator<Item = &str> {
    content.iter().filter_map(|content| match content {
        ToolCallContent::Content(shown) => shown.content.as_text(),
        _ => None,
    })
}

impl Tools {
    pub(super) fn new(console: Option<Console>, shows_output: bool) -> Self {
        Self { console, shows_output, calls: HashMap::new(), running: BTreeSet::new() }
    }

    pub(super) fn knows(&self, owner: &SessionId, id: &ToolCallId) -> bool {
        self.calls.contains_key(&(owner.clone(), id.clone()))
    }

    /// All that has been said of the call that a permission request is about.
    pub(crate) fn asked_about(&self, request: &RequestPermissionRequest) -> ToolCall {
        let id = &request.tool_call.tool_call_id;
        let known = self.calls.get(&(request.session_id.clone(), id.clone()));
        let mut call = known.map_or_else(|| ToolCall::new(id, ""), |call| ToolCall::clone(call));
        call.apply(request.tool_call.clone());
        call
    }

    pub(super) fn update(
        &mut self,
        owner: &SessionId,
        update: ToolCallUpdate,
        is_announcement: bool,
    ) {
        let key = (owner.clone(), update.tool_call_id.clone());
        let known = self.calls.remove(&key).filter(|call| {
            // Some agents use an id again, and some report one end twice.
            let is_another = !has_ended(update.status.as_ref())
                || update.title.as_ref().is_some_and(|it| text::abridged(it) != call.title);
            !(is_announcement && has_ended(call.status.as_ref()) && is_another)
        });
        let is_new = known.is_none();
        let mut call = known.unwrap_or_else(|| Box::new(ToolCall::new(&key.1, "")));
        let status_before = call.status.clone();
        if is_new && !has_ended(update.status.as_ref()) {
            call.title = update.title.clone().unwrap_or_default();
            self.note(&call, "started");
            self.running.insert(key.clone());
        }
        self.show_output(&call, &update);
        let reason = update
            .content
            .as_deref()
            .and_then(|content| texts(content).next_back().map(text::abridged));
        call.apply(update);

        if has_ended(call.status.as_ref()) || has_ended(status_before.as_ref()) {
            let status =
                call.status.take().filter(|it| has_ended(Some(it))).or(status_before.clone());
            match &status {
                _ if status == status_before => {}
                Some(ToolCallStatus::Failed) => self.note(&call, &failure(&call, reason)),
                _ => self.note(&call, "completed"),
            }
            *call = ToolCall::new(&key.1, title(&call));
            call.status = status;
            self.running.remove(&key);
        }
        self.calls.insert(key, call);
    }

    /// Gives each call that has had no last line one.
    pub(crate) fn abandon_all(&mut self) {
        for key in std::mem::take(&mut self.running) {
            self.calls.remove(&key).iter().for_each(|call| self.note(call, "not finished"));
        }
    }

    fn show_output(&self, call: &ToolCall, update: &ToolCallUpdate) {
        let Some(console) = self.console.as_ref().filter(|_| self.shows_output) else { return };
        // Each list replaces the one before, and mostly repeats it.
        let content = update.content.as_deref().unwrap_or_default();
        let joined = |content| texts(content).collect::<Vec<_>>().join("\n");
        console.aside(OUTPUT_LABEL, addition(&joined(&call.content), &joined(content)));
        for item in content {
            if let ToolCallContent::Diff(diff) = item
                && !call.content.contains(item)
            {
                diff_lines(diff).iter().for_each(|line| console.note(line));
            }
        }
        if let Some(output) =
            update.raw_output.as_ref().filter(|_| content.is_empty() && call.content.is_empty())
        {
            console.aside(OUTPUT_LABEL, &plain(output));
        }
    }

    fn note(&self, call: &ToolCall, state: &str) {
        self.console
            .iter()
            .for_each(|console| console.note(&format!("[tool] {} ({state})", title(call))));
    }
}

/// What a silent agent is presumably doing.
impl fmt::Display for Tools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.running.first().and_then(|key| self.calls.get(key)), self.running.len()) {
            (Some(call), 1) => write!(f, "the tool {}", title(call)),
            (Some(call), count) => write!(f, "{count} tools, such as {}", title(call)),
            (None, _) => f.write_str("the agent to go on with its answer to the prompt"),
        }
    }
}

/// The text that came with the failure explains it best. Otherwise the reason may be in either of two places.
fn failure(call: &ToolCall, last_text: Option<String>) -> String {
    let earlier = texts(&call.content).next_back().map(text::abridged);
    let raw = call.raw_output.as_ref().map(|output| text::abridged(&plain(output)));
    let reasons = last_text.map_or_else(|| [earlier, raw], |text| [Some(text), None]);
    reasons
        .iter()
        .flatten()
        .filter(|it| !it.is_empty())
        .fold("failed".into(), |all, it| all + ": " + it)
}

fn plain(json: &Json) -> String {
    json.parse().unwrap_or_else(|_| json.to_string())
}
