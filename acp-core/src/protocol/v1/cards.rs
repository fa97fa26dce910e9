//! Tool calls that stand for something which a client cannot show, and hold its text.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use acp_types::*;

/// Of a longer text, a card shows the end.
const MOST_TEXT_BYTES: usize = 64 << 10;
/// Past this many, the cards that are not in progress are forgotten.
const MOST_KEPT: usize = 64;

#[derive(Debug, Default)]
pub(super) struct Cards(BTreeMap<ToolCallId, Card>);

#[derive(Debug, Default)]
struct Card {
    text: String,
    /// How much of the text the client has not been sent.
    unsent_bytes: usize,
    is_in_progress: bool,
}

/// What is `None` stays as it is.
#[derive(Debug, Default)]
pub(super) struct Change {
    pub(super) title: Option<String>,
    pub(super) status: Option<ToolCallStatus>,
    pub(super) text: Option<String>,
    /// Is shown after the text.
    pub(super) failure: Option<String>,
}

impl Cards {
    /// The update that makes `change`, or announces the card under `title` if it is new.
    pub(super) fn change(&mut self, id: ToolCallId, title: &str, change: Change) -> SessionUpdate {
        if self.0.len() >= MOST_KEPT && !self.0.contains_key(&id) {
            self.0.retain(|_, card| card.is_in_progress);
        }
        let entry = self.0.entry(id.clone());
        let is_new = matches!(entry, Entry::Vacant(_));
        let card = entry.or_default();
        if let Some(text) = change.text {
            card.text.clear();
            card.add(&text);
        }
        if let Some(status) = &change.status {
            card.is_in_progress = *status == ToolCallStatus::InProgress;
        }
        let mut update = card.update(&id);
        update.content.get_or_insert_default().extend(change.failure.map(Into::into));
        (update.title, update.status) = (change.title, change.status);
        if !is_new {
            return update.into();
        }
        // Unless it is said to be in progress, nothing will ever end it.
        let mut call = ToolCall::new(id, title).with_status(ToolCallStatus::Completed);
        call.apply(update);
        call.into()
    }

    /// Each update carries the whole text. So while a later one is certain to come, text waits until
    /// it makes up a quarter of the whole, which keeps the cost of a stream in proportion to its length.
    pub(super) fn add_text(
        &mut self,
        id: ToolCallId,
        title: &str,
        text: &str,
    ) -> Option<SessionUpdate> {
        let Some(card) = self.0.get_mut(&id) else {
            return Some(self.change(
                id,
                title,
                Change { text: Some(text.into()), ..Change::default() },
            ));
        };
        card.add(text);
        let may_wait = card.is_in_progress && card.unsent_bytes < card.text.len() / 4;
        (!may_wait).then(|| card.update(&id).into())
    }

    /// The update with the text that has waited, if any has.
    pub(super) fn catch_up(&mut self, id: &ToolCallId) -> Option<SessionUpdate> {
        Some(self.0.get_mut(id).filter(|card| card.unsent_bytes > 0)?.update(id).into())
    }
}

impl Card {
    fn add(&mut self, text: &str) {
        self.text += text;
        self.unsent_bytes += text.len();
        if self.text.len() > MOST_TEXT_BYTES {
            let start = self.text.ceil_char_boundary(self.text.len() - MOST_TEXT_BYTES * 3 / 4);
            self.text = ["…", &self.text[start..]].concat();
        }
    }

    fn update(&mut self, id: &ToolCallId) -> ToolCallUpdate {
        self.unsent_bytes = 0;
        ToolCallUpdate::new(id).with_content((!self.text.is_empty()).then(|| (&self.text).into()))
    }
}
