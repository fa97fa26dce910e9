//! The bounded queue of what was dropped.

use std::collections::VecDeque;
use std::fmt::Display;

use crate::error::Error;

/// An agent may log without end, and nobody may be listening.
const MOST_UNREAD: usize = 64;
const MOST_BYTES: usize = 500;

/// The causes that the listener has not read. They hold the agent back in no way.
#[derive(Debug, Default)]
pub(super) struct DroppedFrames {
    causes: VecDeque<String>,
    /// How many came after `causes` was full.
    more: usize,
}

impl DroppedFrames {
    pub(super) fn push(&mut self, cause: impl Display) {
        if self.causes.len() < MOST_UNREAD && self.more == 0 {
            let cause = cause.to_string();
            let start = &cause[..cause.floor_char_boundary(MOST_BYTES)];
            self.causes.push_back(start.replace(char::is_control, " "));
        } else {
            self.more += 1;
        }
    }

    pub(super) fn pop(&mut self) -> Option<Error> {
        let rest = || match std::mem::take(&mut self.more) {
            0 => None,
            more => Some(format!("{more} more, which came faster than they were read")),
        };
        self.causes.pop_front().or_else(rest).map(Error::other)
    }
}
