//! Shows a session's activity: as text and notes for a person, or as JSON lines for a program.

mod diff;
pub(crate) mod json;
mod terminals;
mod tools;

use std::collections::HashMap;

use acp_core::client::{Activity, Event, Origin};
use acp_core::types::*;

pub(crate) use self::diff::diff_lines;
pub(crate) use self::terminals::ShownTerminals;
use self::tools::Tools;
use crate::terminal::{Console, text};

pub(crate) struct Display {
    console: Console,
    session: SessionId,
    is_json: bool,
    is_verbose: bool,
    pub(crate) tools: Tools,
    /// The id of the message that was last said.
    message: Option<MessageId>,
    /// Whether the agent has since done something that ends a message without an id.
    is_interrupted: bool,
    is_before_turn: bool,
    /// A greeting that does is meant to run on into the answer.
    ends_in_space: bool,
    /// What each subagent is called.
    subagents: HashMap<SessionId, String>,
    plan: Vec<PlanEntry>,
    /// Whether a message or a tool call has come in this turn.
    pub(crate) has_output: bool,
}

impl Display {
    pub(crate) fn new(
        console: &Console,
        session: &SessionId,
        is_json: bool,
        is_verbose: bool,
    ) -> Self {
        Self {
            console: console.clone(),
            session: session.clone(),
            is_json,
            is_verbose,
            tools: Tools::new((!is_json).then(|| console.clone()), is_verbose),
            message: None,
            is_interrupted: false,
            is_before_turn: false,
            ends_in_space: false,
            subagents: HashMap::new(),
            plan: Vec::new(),
            has_output: false,
        }
    }

    /// What has been said so far is no part of the turn that follows.
    pub(crate) fn start_turn(&mut self) {
        (self.has_output, self.is_before_turn) = (false, true);
    }

    /// The end of a turn is left to the caller, since text may still follow it.
    pub(crate) fn show(&mut self, activity: &Activity) -> serde_json::Result<()> {
        if self.is_json
            && let Some(line) = json::activity(activity)?
        {
            self.console.print_json(&line);
        }
        match activity {
            Activity::Event(Event::Update { update, origin, .. }) => {
                let begins_turn =
                    *origin == Origin::Turn && std::mem::take(&mut self.is_before_turn);
                self.is_interrupted |= begins_turn && !self.ends_in_space;
                self.update(None, update);
            }
            Activity::Subagent { id, update, .. } => self.update(Some(id), update),
            Activity::Event(Event::Permission(request)) => {
                self.tool(&request.params().session_id, request.tool_call().clone(), false);
            }
            Activity::Notification(call) if self.is_verbose => {
                self.note(&format!("[{}] {}", call.method, text::abridged(call.params.as_str())));
            }
            _ => {}
        }
        Ok(())
    }

    fn update(&mut self, subagent: Option<&SessionId>, update: &SessionUpdate) {
        let owner = |it: &Self| subagent.unwrap_or(&it.session).clone();
        match (update, subagent) {
            (SessionUpdate::AgentMessageChunk(chunk), None) => self.say(chunk),
            (SessionUpdate::AgentMessageChunk(chunk), Some(id)) => {
                self.aside(&format!("[{}] ", self.name_of(id)), chunk);
            }
            (SessionUpdate::AgentThoughtChunk(chunk), _) => {
                self.is_interrupted |= subagent.is_none();
                self.aside("[thought] ", chunk);
            }
            (SessionUpdate::UserMessageChunk(_), None) => self.is_interrupted = true,
            (SessionUpdate::ToolCall(call), _) => {
                self.tool(&owner(self), call.clone().into(), true)
            }
            (SessionUpdate::ToolCallUpdate(call), _) => {
                self.tool(&owner(self), call.clone(), false)
            }
            (SessionUpdate::SubagentUpdate(child), _) => self.subagent(child),
            (SessionUpdate::Plan(Plan { entries, .. }), None) => self.plan(entries),
            (SessionUpdate::PlanUpdate(update), None) => match &update.plan {
                PlanUpdateContent::Items(plan) => self.plan(&plan.entries),
                PlanUpdateContent::Markdown(plan) => {
                    plan.content.lines().for_each(|line| self.note(&format!("[plan] {line}")));
                }
                other => self.note(&format!("[plan] of the unknown kind `{}`", other.tag())),
            },
            (SessionUpdate::Notice(notice), _) => {
                let more =
                    notice.description.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
                self.note(&format!("[{}] {}{more}", notice.severity, notice.title));
            }
            (SessionUpdate::CompactionUpdate(update), _) => {
                self.note(&format!("[compaction] {}", update.status))
            }
            (SessionUpdate::Unknown(other), _) if other.tag() == v2::CARRIER_TAG => {
                self.note("[message] starts again")
            }
            // Not yet part of version 2, but sent with every turn: a place that a fork could start from.
            (SessionUpdate::Unknown(other), _) if other.tag() == "cursor_update" => {}
            (SessionUpdate::Unknown(other), _) => {
                self.note(&format!("[update] of the unknown kind `{}`", other.tag()))
            }
            _ => {}
        }
    }

    fn say(&mut self, chunk: &ContentChunk) {
        let is_another = match &chunk.message_id {
            Some(id) if self.message.as_ref() == Some(id) => false,
            Some(id) => self.message.replace(id.clone()).is_some() || self.is_interrupted,
            None => self.is_interrupted,
        };
        if is_another {
            self.console.end_message();
        }
        self.is_interrupted = false;
        self.ends_in_space = chunk.content.as_text().is_some_and(|text| text.ends_with(' '));
        self.has_output |= chunk.content.as_text().is_none_or(|text| !text.trim().is_empty());
        match &chunk.content {
            _ if self.is_json => {}
            ContentBlock::Text(text) => self.console.say(&text.text),
            ContentBlock::ResourceLink(link) => self.note(&format!("[link] {}", link.uri)),
            other => self.note(&format!("[{}] not shown; --json has it", other.tag())),
        }
    }

    fn tool(&mut self, owner: &SessionId, update: ToolCallUpdate, is_announcement: bool) {
        self.has_output = true;
        // A call that started earlier may end while a message goes on.
        if *owner == self.session
            && (is_announcement || !self.tools.knows(owner, &update.tool_call_id))
        {
            self.is_interrupted = true;
            if self.message.is_none() {
                self.console.end_message();
            }
        }
        self.tools.update(owner, update, is_announcement);
    }

    fn subagent(&mut self, update: &SubagentUpdate) {
        let id = &update.session_id;
        let is_new = !self.subagents.contains_key(id);
        let name = self.subagents.entry(id.clone()).or_insert_with(|| text::abridged(id.as_str()));
        if let Patch::Set(title) = &update.title {
            *name = text::abridged(title);
        }
        let state = match &update.state {
            Patch::Set(StateUpdate::Idle(idle)) => match (&idle.error, &idle.stop_reason) {
                (Some(error), _) => format!("failed: {}", text::abridged(&error.message)),
                (None, None | Some(IdleStopReason::EndTurn)) => "completed".into(),
                (None, Some(reason)) => reason.to_string(),
            },
            _ if is_new => "started".into(),
            _ => return,
        };
        (self.has_output, self.is_interrupted) = (true, self.is_interrupted || is_new);
        self.note(&format!("[subagent] {} ({state})", self.name_of(id)));
    }

    fn name_of<'a>(&'a self, subagent: &'a SessionId) -> &'a str {
        self.subagents.get(subagent).map_or(subagent.as_str(), String::as_str)
    }

    /// Each update is the whole plan, of which only the changed steps are news.
    fn plan(&mut self, entries: &[PlanEntry]) {
        let changed = entries
            .iter()
            .enumerate()
            .filter(|(index, entry)| self.plan.get(*index) != Some(entry));
        changed.for_each(|(_, entry)| {
            self.note(&format!("[plan] {} ({})", entry.content, entry.status))
        });
        self.is_interrupted |= self.plan != entries;
        self.plan = entries.to_vec();
    }

    fn aside(&self, label: &str, chunk: &ContentChunk) {
        if self.is_verbose
            && !self.is_json
            && let Some(text) = chunk.content.as_text()
        {
            self.console.aside(label, text);
        }
    }

    fn note(&self, line: &str) {
        if !self.is_json {
            self.console.note(line);
        }
    }
}

pub(crate) fn command_line(command: &AvailableCommand) -> String {
    let hint = match &command.input {
        Some(AvailableCommandInput::Unstructured(input)) => format!(" {}", input.hint),
        _ => String::new(),
    };
    format!(
        "  /{}{hint}   {}",
        command.name.trim_start_matches('/'),
        text::abridged(&command.description)
    )
}
