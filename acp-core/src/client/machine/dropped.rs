//! The news of frames that could not be used.

use std::collections::VecDeque;
use std::fmt::Display;

use acp_types::{Method, SessionId};

use super::state::ClientMachine;
use crate::error::{Error, quoted};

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
    pub(super) fn pop(&mut self) -> Option<Error> {
        let rest = || match std::mem::take(&mut self.more) {
            0 => None,
            more => Some(format!("{more} more, which came faster than they were read")),
        };
        self.causes.pop_front().or_else(rest).map(Error::other)
    }
}

impl ClientMachine {
    /// Reports `what`, if there is no session `id`. One that has just ended may well have more to say.
    pub(super) fn report_unknown(&mut self, what: &str, id: &SessionId) {
        if self.stream_of(id).is_none()
            && !self.ended_ids.contains(id.as_str())
            && !self.subagents.was_forgotten(id)
        {
            let id = quoted(id.as_str());
            self.report_dropped(format_args!("{what} for the session {id}, which is not open"));
        }
    }

    pub(crate) fn report_repair(&mut self, within: &str, repair: Option<String>) {
        if let Some(cause) = repair {
            self.report_dropped(format_args!("a part of {within}: {cause}"));
        }
    }

    /// Reports a method that nobody serves, if it looks like a slip for one of the protocol's. Other
    /// names are extensions, which a client may well not know.
    pub(crate) fn report_unserved(&mut self, method: &str) {
        let group = method.split_inclusive('/').next().unwrap_or_default();
        // Those under `$/` are the ones that anyone may ignore.
        if group != "$/" && Method::ALL.iter().any(|known| known.name().starts_with(group)) {
            self.report_dropped(format_args!(
                "{}, which is no method of the protocol",
                quoted(method)
            ));
        }
    }

    /// Tells the listener, or the one to come, what was dropped and why.
    pub(super) fn report_dropped(&mut self, cause: impl Display) {
        if self.dropped.causes.len() < MOST_UNREAD && self.dropped.more == 0 {
            let cause = cause.to_string();
            let start = &cause[..cause.floor_char_boundary(MOST_BYTES)];
            self.dropped.causes.push_back(start.replace(char::is_control, " "));
        } else {
            self.dropped.more += 1;
        }
        self.listener.into_iter().for_each(|listener| self.wake_reader(listener));
    }
}
