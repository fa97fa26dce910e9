//! Reads a session into its view, as an editor does.

use acp_core::client::{Activity, Author, Entry, Event, Session, SessionView};
use acp_core::types::*;
use anyhow::{Context, Result, ensure};

pub(crate) struct Reader {
    pub(crate) session: Session,
    pub(crate) view: SessionView,
}

impl Reader {
    pub(crate) fn new(session: Session) -> Self {
        Self { view: session.view(), session }
    }

    /// Reads the history of a session that is being loaded.
    pub(crate) async fn replaying(mut session: Session) -> Result<Self> {
        let mut view = session.view();
        while let Some(event) = session.next_replayed().await? {
            view.apply(&event);
        }
        Ok(Self { session, view })
    }

    pub(crate) async fn turn(&mut self, text: impl Into<ContentBlock>) -> Result<()> {
        self.turn_of(vec![text.into()]).await
    }

    /// Runs one turn to its end, and allows every tool.
    pub(crate) async fn turn_of(&mut self, prompt: Vec<ContentBlock>) -> Result<()> {
        self.session.send(PromptRequest::new(self.session.id(), prompt.clone())).await?;
        self.view.push_prompt(prompt);
        loop {
            let activity = self.session.next_activity().await.context("the session ended")?;
            self.view.apply_activity(&activity);
            match activity {
                Activity::Event(Event::Permission(request)) => request.allow()?,
                Activity::Event(Event::TurnEnded(end)) => {
                    ensure!(end?.stop_reason == StopReason::EndTurn, "the turn was cut short");
                    return Ok(());
                }
                _ => {}
            }
        }
    }

    /// The blocks of all the agent's messages.
    pub(crate) fn answers(&self) -> impl Iterator<Item = &ContentBlock> {
        self.view.entries().iter().flat_map(|entry| match entry {
            Entry::Message(message) if message.author == Author::Agent => &*message.content,
            _ => &[],
        })
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        self.answers().filter_map(ContentBlock::as_text)
    }

    /// The content of each tool call that has completed.
    pub(crate) fn results(&self) -> impl Iterator<Item = &[ToolCallContent]> {
        self.view.entries().iter().filter_map(|entry| match entry {
            Entry::ToolCall(call) if call.status == Some(ToolCallStatus::Completed) => {
                Some(&*call.content)
            }
            _ => None,
        })
    }
}
