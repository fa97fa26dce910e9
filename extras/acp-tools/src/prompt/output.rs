//! Shows a turn's events: as text and notes for a person, or as JSON lines for a program.

use std::io::{self, IsTerminal};

use acp_core::client::{Activity, Event, Origin, Session, SessionView};
use acp_core::types::*;
use tokio::io::{AsyncWriteExt, Stdout};

use crate::text::{self, Prose};

const BUFFER_BYTES: usize = 64 << 10;

pub(super) struct Output {
    session: SessionId,
    stdout: Stdout,
    buffer: String,
    is_json: bool,
    prose: Prose,
    is_mid_line: bool,
    message: Option<MessageId>,
    /// Of the tool calls only, so that a long answer takes no memory.
    view: SessionView,
}

impl Output {
    pub(super) fn new(session: &Session, is_json: bool, can_continue: bool) -> Self {
        let mut output = Self {
            session: session.id().clone(),
            stdout: tokio::io::stdout(),
            buffer: String::new(),
            is_json,
            prose: Prose::default(),
            is_mid_line: false,
            message: None,
            view: session.view(),
        };
        if is_json {
            output.push_json(&format!(
                r#"{{"event":"session","sessionId":{}}}"#,
                Json::from(session.id().as_str())
            ));
        } else if can_continue {
            text::note(&format!("[session] {}", text::line(session.id().as_str())));
        }
        output
    }

    /// A tool call of the session or the subagent `owner`.
    pub(super) fn tool_call(&self, owner: &SessionId, id: &ToolCallId) -> Option<&ToolCall> {
        self.view.subagent(owner).map_or(&self.view, |subagent| &subagent.view).tool_call(id)
    }

    pub(super) async fn show(&mut self, activity: &Activity) -> io::Result<()> {
        let tool_news = self.follow_tools(activity);
        match activity {
            Activity::Event(event) if self.is_json => self.push_json(&as_json(event)?),
            Activity::Event(Event::Update {
                update: SessionUpdate::AgentMessageChunk(chunk),
                ..
            }) => self.say(chunk).await?,
            Activity::Event(Event::Update { update: SessionUpdate::Plan(plan), .. }) => {
                for entry in &plan.entries {
                    self.note(&format!("[plan] {} ({})", entry.content, entry.status)).await?;
                }
            }
            _ if let Some(line) = tool_news.filter(|_| !self.is_json) => self.note(&line).await?,
            _ => {}
        }
        if self.buffer.len() > BUFFER_BYTES { self.flush().await } else { Ok(()) }
    }

    /// Keeps the tool calls up to date, and returns the line of one if that has changed.
    fn follow_tools(&mut self, activity: &Activity) -> Option<String> {
        let (owner, update) = match activity {
            Activity::Event(Event::Update { update, .. }) => (None, update),
            Activity::Subagent { id, update, .. } => (Some(id), update),
            Activity::Event(Event::Permission(request)) => {
                let owner = &request.params().session_id;
                return self.change_tool(owner, &request.tool_call().tool_call_id, activity);
            }
            _ => return None,
        };
        let id = match update {
            SessionUpdate::ToolCall(call) => &call.tool_call_id,
            SessionUpdate::ToolCallUpdate(call) => &call.tool_call_id,
            SessionUpdate::SubagentUpdate(_) => {
                self.view.apply_activity(activity);
                return None;
            }
            _ => return None,
        };
        self.change_tool(&owner.unwrap_or(&self.session).clone(), id, activity)
    }

    fn change_tool(
        &mut self,
        owner: &SessionId,
        id: &ToolCallId,
        change: &Activity,
    ) -> Option<String> {
        let before = self.tool_line(owner, id);
        self.view.apply_activity(change);
        self.tool_line(owner, id).filter(|line| Some(line) != before.as_ref())
    }

    pub(super) async fn flush(&mut self) -> io::Result<()> {
        if !self.buffer.is_empty() {
            self.stdout.write_all(self.buffer.as_bytes()).await?;
            self.buffer.clear();
            self.stdout.flush().await?;
        }
        Ok(())
    }

    pub(super) async fn finish(&mut self) -> io::Result<()> {
        self.end_line();
        self.flush().await
    }

    async fn say(&mut self, chunk: &ContentChunk) -> io::Result<()> {
        if chunk.message_id.is_some()
            && std::mem::replace(&mut self.message, chunk.message_id.clone()) != chunk.message_id
        {
            self.end_line();
        }
        match &chunk.content {
            ContentBlock::Text(TextContent { text, .. }) if text.is_empty() => {}
            ContentBlock::Text(TextContent { text, .. }) => {
                self.prose.push(text, &mut self.buffer);
                self.is_mid_line = !text.ends_with('\n');
            }
            ContentBlock::ResourceLink(link) => self.note(&format!("[link] {}", link.uri)).await?,
            other => self.note(&format!("[{}]", other.tag())).await?,
        }
        Ok(())
    }

    fn tool_line(&self, owner: &SessionId, id: &ToolCallId) -> Option<String> {
        let call = self.tool_call(owner, id)?;
        let title = if call.title.is_empty() { id.as_str() } else { &call.title };
        Some(format!(
            "[tool] {title} ({})",
            call.status.as_ref().unwrap_or(&ToolCallStatus::Pending)
        ))
    }

    async fn note(&mut self, line: &str) -> io::Result<()> {
        // On a terminal the two streams share a screen.
        if io::stdout().is_terminal() {
            self.end_line();
        }
        self.flush().await?;
        text::note(&text::line(line));
        Ok(())
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            self.prose.push("\n", &mut self.buffer);
        }
    }

    fn push_json(&mut self, line: &str) {
        self.buffer += &text::json(&format!("{line}\n"));
    }
}

/// Joined as text, since a `Value` would round the agent's long numbers.
fn as_json(event: &Event) -> serde_json::Result<String> {
    let members = match event {
        Event::Update { update, origin, .. } => {
            format!(
                r#""update","inTurn":{},"update":{}"#,
                *origin == Origin::Turn,
                Json::new(update)?
            )
        }
        Event::Permission(request) => {
            format!(r#""permission","request":{}"#, Json::new(request.params())?)
        }
        Event::TurnEnded(Ok(response)) => {
            format!(r#""end","stopReason":{}"#, Json::new(&response.stop_reason)?)
        }
        Event::TurnEnded(Err(failure)) => {
            let mut error = Error::new(failure.code(), failure.message());
            error.data = failure.data().cloned();
            format!(r#""end","error":{}"#, Json::new(&error)?)
        }
    };
    Ok(format!(r#"{{"event":{members}}}"#))
}
