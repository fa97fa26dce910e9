//! Folds a session's events into what a UI shows.

mod entry;
#[cfg(feature = "v2")]
mod rewrites;

use std::collections::HashMap;
use std::path::PathBuf;

use acp_types::*;

use self::entry::append_block;
pub use self::entry::{Author, Compaction, DirectedMessage, Entry, Message};
#[cfg(feature = "v2")]
use self::rewrites::Rewrites;
use super::activity::Activity;
use super::event::Event;

/// The present state of a session. It keeps the whole conversation, and so grows with it.
///
/// ```
/// # async fn example(mut session: acp_core::client::Session) {
/// let mut view = session.view();
/// while let Some(activity) = session.next_activity().await {
///     view.apply_activity(&activity);
///     // Draw `view`.
/// }
/// # }
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SessionView {
    entries: Vec<Entry>,
    /// Where the entries are that later updates change.
    places: HashMap<Key, usize>,
    /// All of them, at any depth, so that views never nest more than once.
    subagents: HashMap<SessionId, Subagent>,
    /// Whether a chunk may continue the last entry.
    is_streaming: bool,
    #[cfg(feature = "v2")]
    rewrites: Rewrites,
    /// The steps of the latest plan.
    pub plan: Vec<PlanEntry>,
    /// The plans that have an id, oldest first.
    pub plans: Vec<PlanUpdateContent>,
    /// The notices, oldest first. They are no part of the conversation, so take out those that you
    /// have shown.
    pub notices: Vec<Notice>,
    /// The slash commands.
    pub commands: Vec<AvailableCommand>,
    /// The mode.
    pub mode: Option<SessionModeId>,
    /// The config options.
    pub config_options: Vec<SessionConfigOption>,
    /// The session's title.
    pub title: Option<String>,
    /// The time of the last activity, in ISO 8601.
    pub updated_at: Option<String>,
    /// The latest report of tokens and cost.
    pub usage: Option<UsageUpdate>,
    /// The tokens that the last turn used, if its end said so.
    pub turn_usage: Option<Usage>,
}

/// A session that works for another, as its parent last described it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Subagent {
    /// The subagent that started it. `None` if the session itself did.
    pub parent: Option<SessionId>,
    /// What to call it.
    pub title: Option<String>,
    /// What it is for.
    pub description: Option<String>,
    /// What the client may do to it, such as [cancel](super::Connection::cancel) it.
    pub capabilities: Option<SubagentSessionCapabilities>,
    /// Whether it is at work.
    pub state: Option<StateUpdate>,
    /// Its folder, unless that is its parent's.
    pub cwd: Option<PathBuf>,
    /// Its further folders, unless those are its parent's.
    pub additional_directories: Option<Vec<PathBuf>>,
    /// Its own conversation. Look up the subagents that appear there in the session's view.
    pub view: SessionView,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Key {
    ToolCall(ToolCallId),
    Compaction(CompactionId),
    DirectedMessage(MessageId),
}

impl SessionView {
    /// The conversation, in order.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// All that is known of a tool call.
    pub fn tool_call(&self, id: &ToolCallId) -> Option<&ToolCall> {
        match self.entries.get(*self.places.get(&Key::ToolCall(id.clone()))?)? {
            Entry::ToolCall(call) => Some(call),
            _ => None,
        }
    }

    /// One of the session's subagents, at any depth.
    pub fn subagent(&self, id: &SessionId) -> Option<&Subagent> {
        self.subagents.get(id)
    }

    /// Adds the user's own prompt, which an agent does not send back.
    pub fn push_prompt(&mut self, content: impl IntoIterator<Item = ContentBlock>) {
        self.entries.push(Entry::Message(Message {
            author: Author::User,
            id: None,
            content: content.into_iter().collect(),
        }));
        self.is_streaming = false;
    }

    /// Takes an event into account.
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Update { update, .. } => self.update(update),
            Event::Permission(request) => self
                .view_of(Some(&request.params().session_id))
                .update_tool_call(request.tool_call().clone()),
            Event::TurnEnded(end) => {
                self.is_streaming = false;
                self.turn_usage = end.as_ref().ok().and_then(|end| end.usage.as_deref().cloned());
            }
        }
    }

    /// As [`apply`](Self::apply), and takes what subagents say into account too.
    pub fn apply_activity(&mut self, activity: &Activity) {
        match activity {
            Activity::Event(event) => self.apply(event),
            Activity::Subagent { id, update: SessionUpdate::SubagentUpdate(child), .. } => {
                self.update_subagent(Some(id), child);
            }
            Activity::Subagent { id, update, .. } => {
                self.subagents.entry(id.clone()).or_default().view.update(update);
            }
            _ => {}
        }
    }

    fn update(&mut self, update: &SessionUpdate) {
        match update {
            SessionUpdate::UserMessageChunk(chunk) => self.append(Author::User, chunk),
            SessionUpdate::AgentMessageChunk(chunk) => self.append(Author::Agent, chunk),
            SessionUpdate::AgentThoughtChunk(chunk) => self.append(Author::Thought, chunk),
            SessionUpdate::ToolCall(call) => self.update_tool_call(call.clone().into()),
            SessionUpdate::ToolCallUpdate(update) => self.update_tool_call(update.clone()),
            SessionUpdate::Plan(plan) => self.plan.clone_from(&plan.entries),
            SessionUpdate::PlanUpdate(update) => self.update_plan(&update.plan),
            SessionUpdate::PlanRemoved(removed) => {
                self.plans.retain(|plan| plan.plan_id() != Some(&removed.plan_id));
            }
            SessionUpdate::Notice(notice) => self.notices.push(Notice::clone(notice)),
            SessionUpdate::CompactionUpdate(update) => {
                self.update_compaction(&update.compaction_id, |it| it.apply(update));
            }
            SessionUpdate::CompactionSummaryChunk(chunk) => {
                self.update_compaction(&chunk.compaction_id, |compaction| {
                    append_block(&mut compaction.summary, &chunk.content);
                });
            }
            SessionUpdate::SubagentUpdate(update) => self.update_subagent(None, update),
            SessionUpdate::SessionMessage(update) => {
                self.update_directed(&update.message_id, |message| message.apply(update));
            }
            SessionUpdate::SessionMessageChunk(chunk) => {
                self.update_directed(&chunk.message_id, |message| {
                    append_block(&mut message.content, &chunk.content);
                });
            }
            SessionUpdate::AvailableCommandsUpdate(update) => {
                self.commands.clone_from(&update.available_commands)
            }
            SessionUpdate::CurrentModeUpdate(update) => {
                self.mode = Some(update.current_mode_id.clone())
            }
            SessionUpdate::ConfigOptionUpdate(update) => {
                self.config_options.clone_from(&update.config_options)
            }
            SessionUpdate::UsageUpdate(usage) => self.usage = Some(usage.clone()),
            SessionUpdate::SessionInfoUpdate(info) => {
                info.title.apply(&mut self.title);
                info.updated_at.apply(&mut self.updated_at);
            }
            #[cfg(feature = "v2")]
            SessionUpdate::Unknown(_) => self.rewrites.empty(update, &mut self.entries),
            _ => {}
        }
    }

    /// Chunks belong to one message until the author or the message's id changes (TURN-3).
    fn append(&mut self, author: Author, ContentChunk { content, message_id, .. }: &ContentChunk) {
        #[cfg(feature = "v2")]
        if let Some(place) = message_id.as_ref().and_then(|id| self.rewrites.place(author, id))
            && let Some(Entry::Message(message)) = self.entries.get_mut(place)
        {
            return append_block(&mut message.content, content);
        }
        let was_streaming = std::mem::replace(&mut self.is_streaming, true);
        match self.entries.last_mut() {
            Some(Entry::Message(last))
                if was_streaming && last.author == author && last.id == *message_id =>
            {
                append_block(&mut last.content, content);
            }
            _ => self.entries.push(Entry::Message(Message {
                author,
                id: message_id.clone(),
                content: vec![content.clone()],
            })),
        }
    }

    /// Agents update calls that they never announced, and announce some twice.
    fn update_tool_call(&mut self, update: ToolCallUpdate) {
        let id = &update.tool_call_id;
        let new = || Entry::ToolCall(Box::new(ToolCall::new(id, "")));
        if let Entry::ToolCall(call) = self.entry(Key::ToolCall(id.clone()), new) {
            call.apply(update);
        }
    }

    fn update_compaction(&mut self, id: &CompactionId, change: impl FnOnce(&mut Compaction)) {
        let new = || Entry::Compaction(Compaction::new(id.clone()));
        if let Entry::Compaction(compaction) = self.entry(Key::Compaction(id.clone()), new) {
            change(compaction);
        }
    }

    fn update_directed(&mut self, id: &MessageId, change: impl FnOnce(&mut DirectedMessage)) {
        let new = || Entry::DirectedMessage(DirectedMessage::new(id.clone()));
        if let Entry::DirectedMessage(message) = self.entry(Key::DirectedMessage(id.clone()), new) {
            change(message);
        }
    }

    /// A plan keeps its place when it is replaced.
    fn update_plan(&mut self, plan: &PlanUpdateContent) {
        let Some(id) = plan.plan_id() else { return };
        match self.plans.iter_mut().find(|known| known.plan_id() == Some(id)) {
            Some(known) => known.clone_from(plan),
            None => self.plans.push(plan.clone()),
        }
    }

    /// The entry of `key`, which takes its place in the conversation when it is first named.
    fn entry(&mut self, key: Key, new: impl FnOnce() -> Entry) -> &mut Entry {
        let index = *self.places.entry(key).or_insert_with(|| {
            self.entries.push(new());
            self.entries.len() - 1
        });
        &mut self.entries[index]
    }

    /// Takes note of an update that the subagent `parent` has sent, or the session itself.
    fn update_subagent(&mut self, parent: Option<&SessionId>, update: &SubagentUpdate) {
        let id = &update.session_id;
        if !self.subagents.contains_key(id) {
            self.view_of(parent).entries.push(Entry::Subagent(id.clone()));
        }
        let subagent = self.subagents.entry(id.clone());
        let subagent =
            subagent.or_insert_with(|| Subagent { parent: parent.cloned(), ..Subagent::default() });
        update.title.apply(&mut subagent.title);
        update.description.apply(&mut subagent.description);
        update.capabilities.apply(&mut subagent.capabilities);
        update.state.apply(&mut subagent.state);
        update.cwd.apply(&mut subagent.cwd);
        update.additional_directories.apply(&mut subagent.additional_directories);
        // What it says after a change of state is another message.
        subagent.view.is_streaming &= update.state == Patch::Keep;
    }

    /// The view of a subagent that is known, and otherwise this one.
    fn view_of(&mut self, id: Option<&SessionId>) -> &mut Self {
        match id.filter(|id| self.subagents.contains_key(id)) {
            Some(id) => &mut self.subagents.entry(id.clone()).or_default().view,
            None => self,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(view: &SessionView) -> Vec<&str> {
        let messages = view.entries().iter().map(|entry| match entry {
            Entry::Message(message) => message.content[0].as_text().unwrap(),
            Entry::ToolCall(call) => &call.title,
            other => panic!("{other:?}"),
        });
        messages.collect()
    }

    /// TURN-3
    #[test]
    fn chunks_join_only_within_one_message() {
        let mut view = SessionView::default();
        let say = |text: &str| SessionUpdate::AgentMessageChunk(text.into());
        view.update(&say("a"));
        view.update(&say("b"));
        view.update(&SessionUpdate::AgentThoughtChunk("c".into()));
        view.update(&say("d"));
        view.update(&SessionUpdate::AgentMessageChunk(ContentChunk::new("e").with_message_id("2")));
        view.update(&say("f"));
        view.apply(&Event::TurnEnded(Ok(PromptResponse::new(StopReason::EndTurn))));
        view.update(&say("g"));
        assert_eq!(texts(&view), ["ab", "c", "d", "e", "f", "g"]);
    }

    #[test]
    fn a_prompt_parts_the_answers_around_it() {
        let mut view = SessionView::default();
        view.update(&SessionUpdate::AgentMessageChunk("a".into()));
        view.push_prompt(["question".into()]);
        view.update(&SessionUpdate::AgentMessageChunk("b".into()));
        assert_eq!(texts(&view), ["a", "question", "b"]);
    }

    /// TOOL-3
    #[test]
    fn a_tool_call_that_was_never_announced_is_created_once() {
        let mut view = SessionView::default();
        view.update(&ToolCallUpdate::new("1").with_status(ToolCallStatus::InProgress).into());
        view.update(&ToolCall::new("1", "Read").into());
        assert_eq!(texts(&view), ["Read"]);
        assert_eq!(view.tool_call(&"1".into()).unwrap().status, Some(ToolCallStatus::InProgress));
    }
}
