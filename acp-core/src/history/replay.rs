//! Turns a history's entries back into updates.

use std::collections::BTreeSet;

use acp_types::StopReason;

use super::entry::{Entry, read_turn_end};
use super::updates::{self, Text};
use crate::protocol::ongoing::{Ongoing, OngoingKey};
use crate::protocol::turn_end::TurnEnd;

/// Joins the pieces of each message, and ends what a crash left open.
#[derive(Debug)]
pub(crate) struct Replayer {
    text: Option<Text<String>>,
    open: BTreeSet<OngoingKey>,
    most_text_bytes: usize,
}

impl Replayer {
    pub(crate) fn new(frame_bytes: usize) -> Self {
        let most_text_bytes = updates::most_joined_bytes(frame_bytes);
        Self { text: None, open: BTreeSet::new(), most_text_bytes }
    }

    /// Takes the next entry, and gives the updates that are ready. `None` if it is damaged.
    pub(crate) fn push(&mut self, line: &str) -> Option<impl Iterator<Item = Entry> + use<>> {
        let mut ready = [None, None];
        if let Some(end) = read_turn_end(line) {
            // A reader takes it for granted that a turn has ended well.
            let is_news = end != TurnEnd::Stopped(StopReason::EndTurn);
            let mark = is_news.then(|| Entry { speaker: None, update: end.to_update() });
            ready = [self.text.take().map(Text::into_entry), mark];
            return Some(ready.into_iter().flatten());
        }
        let entry = Entry::read(line)?;
        if let Some(more) = Text::of(entry.news()) {
            if !self.text.as_mut().is_some_and(|text| text.extend(&more, self.most_text_bytes)) {
                ready[0] = self.text.replace(more.into_owned()).map(Text::into_entry);
            }
        } else {
            self.note_open(&entry);
            ready = [self.text.take().map(Text::into_entry), Some(entry)];
        }
        Some(ready.into_iter().flatten())
    }

    fn note_open(&mut self, Entry { speaker, update }: &Entry) {
        if let Some((ongoing, is_open)) = Ongoing::of(update) {
            let key = (speaker.clone(), ongoing);
            _ = if is_open { self.open.insert(key) } else { self.open.remove(&key) };
        }
    }

    /// The updates that remain after the last entry. What `is_running` is left open.
    pub(crate) fn finish(mut self, is_running: impl Fn(&OngoingKey) -> bool) -> Vec<Entry> {
        self.open.retain(|key| !is_running(key));
        let ends =
            self.open.into_iter().map(|(speaker, it)| Entry { speaker, update: it.cut_off() });
        self.text.map(Text::into_entry).into_iter().chain(ends).collect()
    }
}
