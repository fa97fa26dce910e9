//! Under `deny`, looks out for the changes that an agent makes without asking.

use std::collections::HashMap;

use acp_core::client::{Activity, Event, UnaskedChanges};
use acp_core::types::{SessionId, SessionUpdate};
use anyhow::{Result, ensure};

use crate::terminal::text;

#[derive(Default)]
pub(super) struct Watch {
    /// Each subagent has tool calls of its own, whose ids may be the same as another's.
    sessions: HashMap<SessionId, UnaskedChanges>,
    titles: Vec<String>,
}

impl Watch {
    pub(super) fn verdict(&self) -> Result<()> {
        let titles = self.titles.join("; ");
        ensure!(
            titles.is_empty(),
            "the agent changed files without asking, so its turn was cancelled: {}",
            text::line(&titles)
        );
        Ok(())
    }

    /// Returns whether `activity` completes such a change.
    pub(super) fn finds_change(&mut self, session: &SessionId, activity: &Activity) -> bool {
        let (speaker, update) = match activity {
            Activity::Event(Event::Permission(request)) => {
                let asker = request.params().session_id.clone();
                self.sessions.entry(asker).or_default().note_question(request.params());
                return false;
            }
            Activity::Event(Event::Update { update, .. }) => (session, update),
            Activity::Subagent { id, update, .. } => (id, update),
            _ => return false,
        };
        let is_of_a_tool =
            matches!(update, SessionUpdate::ToolCall(_) | SessionUpdate::ToolCallUpdate(_));
        let title = is_of_a_tool
            .then(|| self.sessions.entry(speaker.clone()).or_default().note_update(update));
        title.flatten().map(|title| self.titles.push(title)).is_some()
    }
}
