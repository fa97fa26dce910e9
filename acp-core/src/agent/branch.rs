//! Work that runs beside the turn, and the ways to put work in the background.

use acp_types::{PromptRequest, ToolCallId};
use tracing::Instrument;

use super::machine::{Fence, Session, Ticket};
use super::session::SessionHandle;
use super::turn::Turn;
use crate::error::{ErrorKind, Result};

/// A [`Turn`] that answers no prompt. It stops when this is dropped.
#[derive(Debug)]
pub(super) struct Branch(Turn);

impl Branch {
    /// For a branch that the machine has just begun, with one hold. That lasts until its clean-ups run.
    pub(super) fn new(session: &SessionHandle, ticket: Ticket) -> Self {
        let subagent = session.shared.read(|machine| machine.subagent_of(ticket));
        let no_prompt = PromptRequest::new(session.id(), []);
        let turn = Turn::new(session.clone(), ticket, no_prompt, subagent);
        let hold = turn.adopt_hold();
        let ending = async move {
            hold.stopped().await;
            if let Some(cleanups) = hold.take_cleanups() {
                cleanups.run().await;
            }
        };
        session.shared.runtime.spawn(Box::pin(ending.instrument(session.shared.span.clone())));
        Self(turn)
    }

    pub(super) fn turn(&self) -> &Turn {
        &self.0
    }

    /// Runs `work` on a task of its own until it returns or the branch is stopped.
    pub(super) fn run(self, work: impl Future<Output = Result<()>> + Send + 'static) {
        drop(self.0.clone().spawn(async move {
            let (result, _branch) = (work.await, self);
            result.inspect_err(|error| {
                if error.kind() != ErrorKind::Cancelled {
                    tracing::warn!(code = %error.code(), "work in the background failed");
                }
            })
        }));
    }
}

impl Drop for Branch {
    fn drop(&mut self) {
        self.0.session().shared.with(|machine| machine.stop_branch(self.0.shared.ticket));
    }
}

impl SessionHandle {
    /// Runs `work` in the background, with a [`Turn`] of its own that has no prompt.
    ///
    /// Through that it can do all that a turn can: speak, ask, run tools and terminals. A cancel only
    /// withdraws its questions. It is stopped as a turn is before the session's state is
    /// [closed](super::Agent::close), which waits for it. An error from it is only logged.
    ///
    /// ```
    /// # use acp_core::agent::{Command, Turn};
    /// # fn example(turn: Turn) -> acp_core::Result<()> {
    /// turn.session().background(async |work: Turn| {
    ///     let build = work.terminal(Command::new("make")).await?;
    ///     build.wait().await?;
    ///     work.say("The build is done.").await
    /// })
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// If the session is no longer open here.
    pub fn background<F>(&self, work: impl FnOnce(Turn) -> F) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let branch =
            Branch::new(self, self.shared.with(|machine| machine.begin_background(self.fence))?);
        let work = work(branch.turn().clone());
        branch.run(work);
        Ok(())
    }
}

impl Turn {
    /// Lets a tool call that this turn has [relayed](Self::update) stay open after it. Report its end
    /// through the [session](SessionHandle::update) or a later turn, or it fails with the session.
    pub fn put_in_background(&self, call: &ToolCallId) {
        self.session().shared.with(|machine| machine.move_tool(self.shared.ticket, call, None));
    }

    /// Begins a branch in the background, and has `hand_over` give it something of this turn's. Both
    /// happen only while the turn runs.
    pub(super) fn branch_off(
        &self,
        hand_over: impl FnOnce(&mut Session, Ticket),
    ) -> Result<Branch> {
        let ticket = self.session().shared.with(|machine| {
            let branch = machine.begin_background(Fence::Turn(self.shared.ticket));
            branch.inspect(|branch| hand_over(machine, *branch))
        })?;
        Ok(Branch::new(self.session(), ticket))
    }
}
