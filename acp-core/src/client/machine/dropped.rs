//! The news of frames that could not be used.

use std::fmt::Display;

use acp_types::{Method, SessionId};

use super::state::ClientMachine;
use crate::error::quoted;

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
        self.dropped.push(cause);
        self.listener.into_iter().for_each(|listener| self.wake_reader(listener));
    }
}
