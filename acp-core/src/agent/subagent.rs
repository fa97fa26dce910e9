//! Work that the client shows as an agent of its own.

use acp_types::{IdleStateUpdate, IdleStopReason, SubagentUpdate};

use super::branch::Branch;
use super::turn::Turn;
use crate::error::Result;
use crate::sync::until;

impl Turn {
    /// Runs `work` as a subagent, with a [`Turn`] of its own that has no prompt. `None` means that the
    /// user has cancelled this subagent alone.
    ///
    /// Whatever `work` says, asks or runs is shown under `title`. A client without subagents sees a tool
    /// call with the subagent's text. The work is dropped when this turn is cancelled, which waits for
    /// it. Several subagents can run at once, and each can start others.
    ///
    /// ```
    /// # use acp_core::agent::Turn;
    /// # async fn example(turn: Turn) -> acp_core::Result<()> {
    /// let count = async |child: Turn| {
    ///     child.say("Reading the manual.").await?;
    ///     Ok(child.files().read("README.md").await?.lines().count())
    /// };
    /// if let Some(lines) = turn.subagent("Count the lines", count).await? {
    ///     turn.say(format!("There are {lines}.")).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn subagent<T, F: Future<Output = Result<T>>>(
        &self,
        title: impl Into<String>,
        work: impl FnOnce(Self) -> F,
    ) -> Result<Option<T>> {
        let id = format!("subagent-{:032x}", self.runtime().random());
        self.subagent_as(SubagentUpdate::new(id).with_title(title.into()), work).await
    }

    /// As [`subagent`](Self::subagent), with an id, a description or `_meta` of the agent's own. To give
    /// an earlier subagent more work, use its id again. Its state and capabilities are set for you.
    pub async fn subagent_as<T, F: Future<Output = Result<T>>>(
        &self,
        announcement: SubagentUpdate,
        work: impl FnOnce(Self) -> F,
    ) -> Result<Option<T>> {
        let (session, parent) = (self.session(), self.shared.ticket);
        let begun =
            session.shared.when_ready(|machine| machine.begin_subagent(parent, &announcement));
        let ticket = session.yielding(begun.await).await?;
        let branch = Branch::new(session, ticket);
        let (child, hold) = (branch.turn(), branch.turn().hold());

        let result = until(child.stopped(), work(child.clone())).await;
        let was_cancelled = result.is_err() && child.is_cancelled();
        session.shared.with(|machine| machine.end_subagent(ticket, ending_of(&result)));
        drop(hold);
        session.shared.when_ready(|machine| machine.poll_ended(ticket)).await;
        match result {
            Err(_) if was_cancelled && !self.is_cancelled() => Ok(None),
            result => session.yielding(result.map(Some)).await,
        }
    }
}

fn ending_of<T>(result: &Result<T>) -> IdleStateUpdate {
    let mut ending = IdleStateUpdate::new();
    ending.error = result.as_ref().err().map(|error| Box::new(error.to_wire()));
    ending.with_stop_reason(if result.is_ok() {
        IdleStopReason::EndTurn
    } else {
        IdleStopReason::Error
    })
}
