//! A tool while it runs.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use acp_types::*;
use futures_util::future::select;

use super::machine::{Session, Ticket};
use super::terminal::Terminal;
use super::tool_effect::ToolEffect;
use super::turn::Turn;
use super::work::Hold;
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::event::News;
use crate::protocol::ongoing::cancelled;
use crate::sync::{lock, until};

/// Version 1 sends all of a call's content with each change. So after this many changes, text waits
/// until it makes up a quarter of them, which keeps the cost of a burst in proportion to its length.
const CHANGES_SENT_SINGLY: usize = 16;
const LONGEST_TEXT_DELAY: Duration = Duration::from_millis(100);

/// Shows what a running tool produces.
#[derive(Clone, Debug)]
pub struct ToolOutput {
    pub(super) turn: Turn,
    pub(super) id: ToolCallId,
    shown: Arc<Mutex<Shown>>,
}

#[derive(Debug, Default)]
struct Shown {
    content: Vec<ToolCallContent>,
    /// How often the content has changed, and how many of those changes are sent or on their way.
    changes: usize,
    sent: usize,
    has_delayed: bool,
}

impl Shown {
    /// Returns how many changes wait now, which is none if this one must be sent at once.
    fn add(&mut self, item: ToolCallContent) -> usize {
        let is_text =
            matches!(&item, ToolCallContent::Content(it) if it.content.as_text().is_some());
        self.content.push(item);
        self.changes += 1;
        let waiting = self.changes - self.sent;
        let may_wait = is_text && self.changes > CHANGES_SENT_SINGLY && waiting < self.changes / 4;
        self.has_delayed |= may_wait;
        if may_wait { waiting } else { 0 }
    }
}

/// Lets the client cancel a tool call by itself, until this is dropped.
struct CancelOffer<'a> {
    turn: &'a Turn,
    ticket: Ticket,
}

impl<'a> CancelOffer<'a> {
    /// `None` if the client's version has no such thing.
    fn new(turn: &'a Turn, tool: &ToolCallId) -> Option<Self> {
        let session = turn.session();
        let offer =
            || session.shared.with(|machine| machine.offer_tool_cancel(turn.shared.ticket, tool));
        session.attachment.client().conduct().cancels_parts.then(|| Self { turn, ticket: offer() })
    }
}

impl Drop for CancelOffer<'_> {
    fn drop(&mut self) {
        self.turn.session().shared.with(|machine| machine.withdraw_cancel_offer(self.ticket));
    }
}

impl ToolOutput {
    /// Adds text, a [`Diff`] or other content to what the call shows.
    ///
    /// Version 1 of the protocol sends all of it again each time. So once there is much, texts that come in quick
    /// succession go out together, within a tenth of a second.
    pub async fn show(&self, content: impl Into<ToolCallContent>) -> Result<()> {
        let (waiting, change) = {
            let mut shown = lock(&self.shown);
            (shown.add(content.into()), shown.changes)
        };
        if waiting == 0 || self.turn.is_cancelled() {
            return self.send_content(&self.turn).await;
        }
        if waiting == 1 {
            let sending = self.clone().send_after_delay(change, self.turn.hold());
            self.turn.runtime().spawn(Box::pin(sending));
        }
        self.turn.session().connection.driver.pace().await;
        Ok(())
    }

    /// Shows a terminal's live output. Once the terminal is released, its text takes its place in
    /// later updates and in the session's history.
    pub async fn show_terminal(&self, terminal: &Terminal) -> Result<()> {
        self.show(acp_types::Terminal::new(terminal.id())).await
    }

    /// Changes any other field of the call, such as its title or raw output.
    pub async fn update(&self, edit: impl FnOnce(ToolCallUpdate) -> ToolCallUpdate) -> Result<()> {
        let update = edit(ToolCallUpdate::new(&self.id));
        if let Some(content) = &update.content {
            let mut shown = lock(&self.shown);
            shown.content.clone_from(content);
            shown.changes += 1;
            shown.sent = shown.changes;
        }
        self.turn.update(update).await
    }

    pub(super) fn new(turn: Turn, call: ToolCall) -> Self {
        let shown = Shown { content: call.content, ..Shown::default() };
        Self { turn, id: call.tool_call_id, shown: Arc::new(Mutex::new(shown)) }
    }

    pub(super) async fn run<T, F: Future<Output = Result<T>>>(
        self,
        tool: impl FnOnce(Self) -> F,
    ) -> Result<T> {
        let (turn, hold) = (&self.turn, self.turn.hold());
        let effect = ToolEffect::new(turn.clone(), self.id.clone());
        let status = |status| ToolCallUpdate::new(&self.id).with_status(status);
        let offer = CancelOffer::new(turn, &self.id);
        let result = until(turn.stopped(), async {
            let running = status(ToolCallStatus::InProgress).into();
            let news = News { offers_cancel: offer.is_some(), ..News::from(&running) };
            turn.session().send(|machine| machine.send_news(turn.fence, news, false)).await?;
            // The store must have all that led to this, and must still call the session ours.
            let session = &turn.session().shared;
            let mark = session.with(Session::flush);
            session.when_ready(|machine| machine.poll_saved(mark)).await?;
            // A cancel may have come since `until` last looked.
            if turn.is_cancelled() {
                return Err(turn.stopped().await);
            }
            let taken = async {
                match &offer {
                    Some(offer) => session.stopped(offer.ticket).await,
                    None => std::future::pending().await,
                }
            };
            effect.until_cancelled(taken, effect.watch(async { tool(self.clone()).await })).await
        });
        let result = result.await;
        drop(offer);
        let ending = match &result {
            Ok(_) => {
                effect.note_success();
                Some(status(ToolCallStatus::Completed))
            }
            // The turn reports it, once it knows what has become of the tool's writes.
            Err(error) if error.kind() == ErrorKind::Cancelled && turn.is_cancelled() => None,
            Err(error) if *error == Error::tool_cancelled() => Some(status(cancelled())),
            Err(error) => {
                lock(&self.shown).add(error.to_string().into());
                Some(status(ToolCallStatus::Failed).with_content(self.take_content().0))
            }
        };
        // The tool has had its effect, so its result counts even if the client cannot be told.
        if lock(&self.shown).has_delayed {
            self.send_content(&hold).await.ok();
        }
        if let Some(ending) = ending {
            hold.update(ending).await.ok();
        }
        drop(hold);
        turn.session().yielding(result).await
    }

    /// Sends the content if `change` still waits then. Otherwise what waits is younger, and has a delay of its
    /// own. The end of the turn cuts the delay short, and waits for the sending.
    async fn send_after_delay(self, change: usize, hold: Hold) {
        select(hold.runtime().sleep(LONGEST_TEXT_DELAY), pin!(hold.stopped())).await;
        if lock(&self.shown).sent < change {
            self.send_content(&hold).await.ok();
        }
    }

    async fn send_content(&self, turn: &Turn) -> Result<()> {
        loop {
            let (content, changes) = self.take_content();
            turn.update(ToolCallUpdate::new(&self.id).with_content(content)).await?;
            // Newer content may have gone first while this waited for credit, and must stay last.
            if lock(&self.shown).sent == changes {
                return Ok(());
            }
        }
    }

    /// The content to send, and how many changes it has.
    fn take_content(&self) -> (Vec<ToolCallContent>, usize) {
        let mut shown = lock(&self.shown);
        shown.sent = shown.changes;
        (shown.content.clone(), shown.changes)
    }
}
