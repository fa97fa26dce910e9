//! A tool while it runs.

use std::sync::{Arc, Mutex};

use acp_types::*;

use super::machine::Session;
use super::terminal::Terminal;
use super::tool_effect::ToolEffect;
use super::turn::Turn;
use crate::error::{ErrorKind, Result};
use crate::sync::{lock, until};

/// Shows what a running tool produces.
#[derive(Clone, Debug)]
pub struct ToolOutput {
    turn: Turn,
    id: ToolCallId,
    content: Arc<Mutex<Vec<ToolCallContent>>>,
}

impl ToolOutput {
    /// Adds text, a [`Diff`] or other content to what the call shows. The protocol sends all of it
    /// again each time, so stream long output through a terminal.
    pub async fn show(&self, content: impl Into<ToolCallContent>) -> Result<()> {
        let content = self.with(content.into());
        self.turn.update(ToolCallUpdate::new(&self.id).with_content(content)).await
    }

    /// Shows a terminal's live output. Once the terminal is released, its text takes its place in
    /// later updates and in the session's history.
    pub async fn show_terminal(&self, terminal: &Terminal) -> Result<()> {
        self.show(acp_types::Terminal::new(terminal.id())).await
    }

    /// Changes any other field of the call, such as its title or raw output.
    pub async fn update(&self, edit: impl FnOnce(ToolCallUpdate) -> ToolCallUpdate) -> Result<()> {
        let update = edit(ToolCallUpdate::new(&self.id));
        if let Some(content) = &update.content {
            lock(&self.content).clone_from(content);
        }
        self.turn.update(update).await
    }

    pub(super) fn new(turn: Turn, call: ToolCall) -> Self {
        Self { turn, id: call.tool_call_id, content: Arc::new(Mutex::new(call.content)) }
    }

    pub(super) async fn run<T, F: Future<Output = Result<T>>>(
        self,
        tool: impl FnOnce(Self) -> F,
    ) -> Result<T> {
        let (turn, hold) = (&self.turn, self.turn.hold());
        let effect = ToolEffect::new(turn.clone(), self.id.clone());
        let status = |status| ToolCallUpdate::new(&self.id).with_status(status);
        let result = until(turn.stopped(), async {
            turn.update(status(ToolCallStatus::InProgress)).await?;
            // The store must have all that led to this, and must still call the session ours.
            let session = &turn.session().shared;
            let mark = session.with(Session::flush);
            session.when_ready(|machine| machine.poll_saved(mark)).await?;
            // A cancel may have come since `until` last looked.
            if turn.is_cancelled() {
                return Err(turn.stopped().await);
            }
            effect.watch(async { tool(self.clone()).await }).await
        });
        let result = result.await;
        let ending = match &result {
            Ok(_) => {
                effect.note_success();
                Some(status(ToolCallStatus::Completed))
            }
            // The turn reports it, once it knows what has become of the tool's writes.
            Err(error) if error.kind() == ErrorKind::Cancelled && turn.is_cancelled() => None,
            Err(error) => Some(
                status(ToolCallStatus::Failed).with_content(self.with(error.to_string().into())),
            ),
        };
        // The tool has had its effect, so its result counts even if the client cannot be told.
        if let Some(ending) = ending {
            hold.update(ending).await.ok();
        }
        drop(hold);
        turn.session().yielding(result).await
    }

    fn with(&self, item: ToolCallContent) -> Vec<ToolCallContent> {
        let mut content = lock(&self.content);
        content.push(item);
        content.clone()
    }
}
