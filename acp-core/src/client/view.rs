//! Folds a session's events into what a UI shows.

use std::collections::HashMap;

use acp_types::*;

use super::event::Event;

/// The present state of a session. It keeps the whole conversation, and so grows with it.
///
/// ```
/// # async fn example(mut session: acp_core::client::Session) {
/// let mut view = session.view();
/// while let Some(event) = session.next().await {
///     view.apply(&event);
///     // Draw `view`.
/// }
/// # }
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SessionView {
    entries: Vec<Entry>,
    tool_calls: HashMap<ToolCallId, usize>,
    /// Whether a chunk may continue the last entry.
    is_streaming: bool,
    /// The steps of the latest plan.
    pub plan: Vec<PlanEntry>,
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
}

/// One item of a conversation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Entry {
    /// A message, with its chunks joined.
    Message(Message),
    /// A tool call, with its updates applied.
    ToolCall(Box<ToolCall>),
}

/// A message or a thought.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Message {
    /// Whose it is.
    pub author: Author,
    /// Its id, if the agent gave it one.
    pub id: Option<MessageId>,
    /// Its blocks. Plain text that follows plain text is joined into one.
    pub content: Vec<ContentBlock>,
}

/// Whose a [`Message`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    /// The user's.
    User,
    /// The agent's answer.
    Agent,
    /// The agent's reasoning.
    Thought,
}

impl SessionView {
    /// The conversation, in order.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// All that is known of a tool call.
    pub fn tool_call(&self, id: &ToolCallId) -> Option<&ToolCall> {
        match self.entries.get(*self.tool_calls.get(id)?)? {
            Entry::ToolCall(call) => Some(call),
            Entry::Message(_) => None,
        }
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
            Event::Permission(request) => self.update_tool_call(request.tool_call().clone()),
            Event::TurnEnded(_) => self.is_streaming = false,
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
            _ => {}
        }
    }

    /// Chunks belong to one message until the author or the message's id changes (TURN-3).
    fn append(&mut self, author: Author, ContentChunk { content, message_id, .. }: &ContentChunk) {
        let was_streaming = std::mem::replace(&mut self.is_streaming, true);
        match self.entries.last_mut() {
            Some(Entry::Message(last))
                if was_streaming && last.author == author && last.id == *message_id =>
            {
                match (last.content.last_mut(), content) {
                    (Some(ContentBlock::Text(text)), ContentBlock::Text(more))
                        if (&text.annotations, &text.meta) == (&more.annotations, &more.meta) =>
                    {
                        text.text.push_str(&more.text);
                    }
                    _ => last.content.push(content.clone()),
                }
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
        let index = *self.tool_calls.entry(update.tool_call_id.clone()).or_insert_with(|| {
            self.entries.push(Entry::ToolCall(Box::new(ToolCall::new(&update.tool_call_id, ""))));
            self.entries.len() - 1
        });
        if let Entry::ToolCall(call) = &mut self.entries[index] {
            call.apply(update);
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
