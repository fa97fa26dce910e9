//! Turns a history's entries back into updates.

use std::collections::BTreeSet;

use acp_types::*;

use super::updates::{self, Text};

/// Joins the pieces of each message, and ends the tool calls that a crash left open.
#[derive(Debug)]
pub(crate) struct Replayer {
    text: Option<Text<String>>,
    open_tools: BTreeSet<ToolCallId>,
    most_text_bytes: usize,
}

impl Replayer {
    pub(crate) fn new(frame_bytes: usize) -> Self {
        let most_text_bytes = updates::most_joined_bytes(frame_bytes);
        Self { text: None, open_tools: BTreeSet::new(), most_text_bytes }
    }

    /// Takes the next entry, and gives the updates that are ready. `None` if it is damaged.
    pub(crate) fn push(
        &mut self,
        entry: &str,
    ) -> Option<impl Iterator<Item = SessionUpdate> + use<>> {
        let mut ready = [None, None];
        if entry.starts_with(r#"{"turnEnded""#) {
            ready[0] = self.text.take().map(Text::into_update);
            return Some(ready.into_iter().flatten());
        }
        let update: SessionUpdate = serde_json::from_str(entry).ok()?;
        if let Some(more) = Text::of(&update) {
            if !self.text.as_mut().is_some_and(|text| text.extend(&more, self.most_text_bytes)) {
                ready[0] = self.text.replace(more.into_owned()).map(Text::into_update);
            }
        } else {
            match updates::tool_status(&update) {
                Some((id, Some(true))) => drop(self.open_tools.insert(id.clone())),
                Some((id, Some(false))) => drop(self.open_tools.remove(id)),
                _ => {}
            }
            ready = [self.text.take().map(Text::into_update), Some(update)];
        }
        Some(ready.into_iter().flatten())
    }

    /// The updates that remain after the last entry.
    pub(crate) fn finish(self) -> impl Iterator<Item = SessionUpdate> {
        let failed = |id| ToolCallUpdate::new(id).with_status(ToolCallStatus::Failed).into();
        self.text.map(Text::into_update).into_iter().chain(self.open_tools.into_iter().map(failed))
    }
}
