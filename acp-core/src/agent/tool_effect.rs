//! Whether a tool that was cut off had already had its effect.
//!
//! A cancel drops a tool at its next await, which is often the wait for a write that then succeeds.
//! Reporting that tool as failed would tell the user that a changed file is unchanged.
//!
//! A tool writes through the turn, which cannot tell parallel tools apart. So the running tool is
//! named in a thread-local for as long as its future is being polled.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use acp_types::ToolCallId;

use super::turn::Turn;
use crate::sync::{lock, with_local};

thread_local! {
    static POLLED_TOOL: RefCell<Option<ToolEffect>> = const { RefCell::new(None) };
}

#[derive(Clone, Debug)]
pub(super) struct ToolEffect(Arc<(Turn, ToolCallId, Mutex<Progress>)>);

#[derive(Debug, Default)]
struct Progress {
    /// Writes that are under way, have failed or were called off.
    unconfirmed: usize,
    /// Whether the last thing that the tool did was to write or to return `Ok`.
    is_at_end: bool,
}

impl Progress {
    fn is_complete(&self) -> bool {
        self.is_at_end && self.unconfirmed == 0
    }
}

impl ToolEffect {
    pub(super) fn new(turn: Turn, tool: ToolCallId) -> Self {
        Self(Arc::new((turn, tool, Mutex::default())))
    }

    /// Runs `tool`, and counts what it does as this one's.
    pub(super) fn watch<T>(&self, tool: impl Future<Output = T>) -> impl Future<Output = T> {
        with_local(&POLLED_TOOL, self, tool)
    }

    pub(super) fn note_success(&self) {
        self.update(|progress| *progress = Progress { unconfirmed: 0, is_at_end: true });
    }

    /// Tells the session whenever the verdict changes.
    fn update(&self, change: impl FnOnce(&mut Progress)) {
        let (turn, tool, progress) = &*self.0;
        let mut progress = lock(progress);
        let was_complete = progress.is_complete();
        change(&mut progress);
        if progress.is_complete() != was_complete {
            let session = &turn.session().shared;
            session
                .with(|machine| machine.set_tool_effect(turn.shared.ticket, tool, !was_complete));
        }
    }
}

/// The tool that calls this has gone on to something else, so its last write was not its end.
pub(super) fn note_further_work() {
    if let Some(tool) = POLLED_TOOL.with_borrow(Clone::clone) {
        tool.update(|progress| progress.is_at_end = false);
    }
}

/// A write of the tool that makes this, if a tool does.
pub(super) struct UnconfirmedWrite(Option<ToolEffect>);

impl UnconfirmedWrite {
    pub(super) fn new() -> Self {
        let tool = POLLED_TOOL.with_borrow(Clone::clone);
        if let Some(tool) = &tool {
            tool.update(|it| *it = Progress { unconfirmed: it.unconfirmed + 1, is_at_end: true });
        }
        Self(tool)
    }

    pub(super) fn confirm(self) {
        if let Some(tool) = self.0 {
            tool.update(|progress| progress.unconfirmed = progress.unconfirmed.saturating_sub(1));
        }
    }
}
