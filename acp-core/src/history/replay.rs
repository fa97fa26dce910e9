//! Turns a history's entries back into updates.

use std::collections::BTreeSet;

use acp_types::StopReason;

use super::entry::{Entry, read_turn_end};
use super::updates::{self, Text};
use crate::protocol::carried::Carried;
use crate::protocol::event::{News, Place};
use crate::protocol::ongoing::{Ongoing, OngoingKey};
use crate::protocol::turn_end::TurnEnd;

/// Joins the pieces of each message, and ends what a crash left open.
#[derive(Debug)]
pub(crate) struct Replayer {
    text: Option<(Text<String>, Place)>,
    open: BTreeSet<OngoingKey>,
    most_text_bytes: usize,
    next_entry: u64,
    follows_turn: bool,
}

impl Replayer {
    pub(crate) fn new(frame_bytes: usize) -> Self {
        let most_text_bytes = updates::most_joined_bytes(frame_bytes);
        Self {
            text: None,
            open: BTreeSet::new(),
            most_text_bytes,
            next_entry: 0,
            follows_turn: false,
        }
    }

    /// Takes the next entry, and gives the updates that are ready. `None` if it is damaged.
    pub(crate) fn push(&mut self, line: &str) -> Option<impl Iterator<Item = Entry> + use<>> {
        let follows_turn = std::mem::take(&mut self.follows_turn);
        let place = Place { entry: Some(self.next_entry), follows_turn, ..Place::default() };
        self.next_entry += 1;
        let mut ready = [None, None];
        if let Some(end) = read_turn_end(line) {
            self.follows_turn = true;
            // A reader takes it for granted that a turn has ended well.
            let is_news = end != TurnEnd::Stopped(StopReason::EndTurn);
            ready = [self.take_text(), is_news.then(|| Entry::new(None, end.to_update()))];
            return Some(ready.into_iter().flatten());
        }
        let entry = Entry { place, ..Entry::read(line)? };
        if let Some(more) = Text::of(entry.news()) {
            if !self.text.as_mut().is_some_and(|(text, _)| text.extend(&more, self.most_text_bytes))
            {
                ready[0] = self.take_text();
                self.text = Some((more.into_owned(), place));
            }
        } else {
            self.note_open(&entry);
            ready = [self.take_text(), Some(entry)];
        }
        Some(ready.into_iter().flatten())
    }

    fn take_text(&mut self) -> Option<Entry> {
        self.text.take().map(|(text, place)| Entry { place, ..text.into_entry() })
    }

    fn note_open(&mut self, entry: &Entry) {
        let carried = Carried::read(&entry.update).ok().flatten();
        if let Some((ongoing, is_open)) =
            Ongoing::of(News { carried: carried.as_ref(), ..entry.news() })
        {
            let key = (entry.speaker.clone(), ongoing);
            _ = if is_open { self.open.insert(key) } else { self.open.remove(&key) };
        }
    }

    /// The updates that remain after the last entry. What `is_running` is left open.
    pub(crate) fn finish(mut self, is_running: impl Fn(&OngoingKey) -> bool) -> Vec<Entry> {
        self.open.retain(|key| !is_running(key));
        let text = self.take_text();
        let ends = self.open.into_iter().map(|(speaker, it)| Entry::new(speaker, it.cut_off()));
        text.into_iter().chain(ends).collect()
    }
}
