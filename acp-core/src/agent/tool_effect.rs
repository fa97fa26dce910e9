//! Whether a tool that was cut off had already had its effect.
//!
//! A cancel drops a tool at its next await, which is often the wait for a write that then succeeds.
//! Reporting that tool as failed would tell the user that a changed file is unchanged.
//!
//! A tool writes through the turn, which cannot tell parallel tools apart. So the running tool is
//! named in a thread-local for as long as its future is being polled.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use acp_types::ToolCallId;
use futures_util::FutureExt;

use super::turn::Turn;
use crate::error::{Error, Result};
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
    /// How many steps are under way that would go on if the tool were dropped.
    unstoppable: usize,
    /// Whether the user has cancelled this call alone.
    is_cancelled: bool,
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

    /// Runs `tool` until `cancel` has come and no step is under way that could not be stopped. A tool
    /// whose last step was such a one so ends with its own result, and is not said to have done nothing.
    pub(super) async fn until_cancelled<T>(
        &self,
        cancel: impl Future<Output = ()>,
        tool: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let (progress, mut cancel, mut tool) = (&self.0.2, pin!(cancel.fuse()), pin!(tool));
        let must_stop = || {
            let progress = lock(progress);
            progress.is_cancelled && progress.unstoppable == 0
        };
        poll_fn(|cx| {
            if cancel.as_mut().poll(cx).is_ready() {
                lock(progress).is_cancelled = true;
            }
            if !must_stop()
                && let Poll::Ready(result) = tool.as_mut().poll(cx)
            {
                return Poll::Ready(result);
            }
            if must_stop() { Poll::Ready(Err(Error::tool_cancelled())) } else { Poll::Pending }
        })
        .await
    }

    pub(super) fn note_success(&self) {
        self.update(|progress| (progress.unconfirmed, progress.is_at_end) = (0, true));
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

/// A step of the tool that makes this, if a tool does, which would go on if that were dropped.
pub(super) struct Unstoppable(Option<ToolEffect>);

impl Unstoppable {
    /// Fails if the user has cancelled the tool.
    pub(super) fn begin() -> Result<Self> {
        let tool = POLLED_TOOL.with_borrow(Clone::clone);
        if let Some(mut progress) = tool.as_ref().map(|tool| lock(&tool.0.2)) {
            if progress.is_cancelled {
                return Err(Error::tool_cancelled());
            }
            progress.unstoppable += 1;
        }
        Ok(Self(tool))
    }
}

impl Drop for Unstoppable {
    fn drop(&mut self) {
        self.0.iter().for_each(|tool| lock(&tool.0.2).unstoppable -= 1);
    }
}

/// A write of the tool that makes this, if a tool does.
pub(super) struct UnconfirmedWrite(Option<ToolEffect>);

impl UnconfirmedWrite {
    pub(super) fn new() -> Self {
        let tool = POLLED_TOOL.with_borrow(Clone::clone);
        if let Some(tool) = &tool {
            tool.update(|it| (it.unconfirmed, it.is_at_end) = (it.unconfirmed + 1, true));
        }
        Self(tool)
    }

    pub(super) fn confirm(self) {
        if let Some(tool) = self.0 {
            tool.update(|progress| progress.unconfirmed = progress.unconfirmed.saturating_sub(1));
        }
    }
}
