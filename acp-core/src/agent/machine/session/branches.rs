//! Work that runs beside the turn.
//!
//! A branch does whatever a turn does, under a ticket of its own, and ends as a turn does: it stops,
//! its holds and writes are waited for, and what it has left open is ended. Nobody gets an answer.

use std::task::Poll;

use acp_types::*;

use super::job::{Fence, Ticket};
use super::state::{Branch, Session};
use crate::agent::machine::message::CallKind;
use crate::error::{Error, Result};

impl Session {
    /// Starts a branch that runs until [`stop_branch`](Self::stop_branch), or until the session is
    /// closed or changes hands. It starts with one [hold](Self::hold), and sends nothing while the
    /// session is being opened.
    ///
    /// # Errors
    ///
    /// If `fence` has ended, or the client has been away for so long that its work was stopped.
    pub fn begin_background(&mut self, fence: Fence) -> Result<Ticket> {
        self.check_fence(fence)?;
        self.check_may_branch()?;
        Ok(self.begin_branch(None, self.speaker(fence.ticket())))
    }

    /// Starts a branch that `parent` stops when it stops itself, and waits for.
    pub(crate) fn begin_dependent(&mut self, parent: Ticket) -> Result<Ticket> {
        self.check_fence(Fence::Turn(parent))?;
        Ok(self.begin_branch(Some(parent), self.speaker(parent)))
    }

    /// Lets a [dependent](Self::begin_dependent) branch go on in the background.
    pub(crate) fn release_dependent(&mut self, branch: Ticket) {
        self.branches.entry(branch).and_modify(|branch| branch.parent = None);
    }

    /// Stops a branch. Its [`Effect::Stop`](super::Effect::Stop) follows.
    pub fn stop_branch(&mut self, branch: Ticket) {
        self.stop_one_branch(branch);
        self.advance();
    }

    /// Ready once a branch has stopped and all that it left open has been ended.
    pub fn poll_ended(&mut self, branch: Ticket) -> Poll<()> {
        let exists = self.branches.contains_key(&branch);
        self.has_blocked |= exists;
        if exists { Poll::Pending } else { Poll::Ready(()) }
    }

    /// Has an open tool call of `work` end with `branch` or, without one, with the session.
    pub fn move_tool(&mut self, work: Ticket, tool: &ToolCallId, branch: Option<Ticket>) {
        let heir = branch.or(self.owner.as_ref().map(|owner| owner.ticket));
        if let (Some((of, _)), Some(heir)) = (self.open_tool_mut(work, tool), heir) {
            *of = heir;
        }
    }

    /// Has a terminal end with `branch`.
    pub fn move_terminal(&mut self, terminal: &TerminalId, branch: Ticket) {
        if let Some((of, _)) =
            self.outstanding.as_mut().and_then(|it| it.terminals.get_mut(terminal))
        {
            *of = branch;
        }
    }

    /// The branches are stopped once when the session is released or unwatched, so none may begin after that.
    fn check_may_branch(&self) -> Result<()> {
        if self.owner.as_ref().is_some_and(|owner| owner.is_unwatched) {
            return Err(Error::disconnected("the client has been away for too long"));
        }
        let is_released = self
            .transition
            .as_ref()
            .is_some_and(|it| it.has_stopped_background && it.is_settling());
        if is_released { Err(Error::no_longer_open()) } else { Ok(()) }
    }

    pub(super) fn begin_branch(
        &mut self,
        parent: Option<Ticket>,
        speaker: Option<SessionId>,
    ) -> Ticket {
        let (ticket, is_from_turn) = (self.new_ticket(), self.turn.is_some() || parent.is_some());
        self.branches.insert(
            ticket,
            Branch {
                parent,
                is_subagent: false,
                speaker,
                is_from_turn,
                is_running: true,
                ending: None,
                holds: 1,
            },
        );
        ticket
    }

    pub(super) fn stop_branches(&mut self, is_meant: impl Fn(&Branch) -> bool) {
        let meant = self.branches.iter().filter(|(_, branch)| is_meant(branch));
        for ticket in meant.map(|(ticket, _)| *ticket).collect::<Vec<_>>() {
            self.stop_one_branch(ticket);
        }
    }

    pub(super) fn stop_one_branch(&mut self, ticket: Ticket) {
        if self.branches.get_mut(&ticket).is_some_and(|it| std::mem::take(&mut it.is_running)) {
            self.stop_work(ticket);
        }
    }

    /// For an opening that comes to nothing. Its branches have sent nothing, so none is waited for.
    pub(super) fn discard_branches(&mut self) {
        self.stop_branches(|_| true);
        self.branches.clear();
    }

    pub(super) fn advance_branches(&mut self) {
        // The latest first, so that a subagent ends before the branch that waits for it.
        let stopped = self.branches.iter().rev().filter(|(_, branch)| !branch.is_running);
        for ticket in stopped.map(|(ticket, _)| *ticket).collect::<Vec<_>>() {
            self.give_up_calls_if_unreachable(ticket);
            if self.branches[&ticket].holds == 0 && !self.has_unfinished(ticket) {
                self.end_branch(ticket);
            }
        }
    }

    fn end_branch(&mut self, ticket: Ticket) {
        let is_answered = self.check_fence(Fence::Hold(ticket)).is_err();
        self.end_outstanding(ticket, is_answered);
        let Some(branch) = self.branches.remove(&ticket) else { return };
        if let (true, Some(parent), Some(subagent)) =
            (branch.is_subagent, branch.parent, branch.speaker)
        {
            self.report_idle(parent, subagent, branch.ending, is_answered);
        }
        if let Some(outstanding) = &mut self.outstanding {
            // A turn waits for the release of its subagents' terminals too.
            outstanding.calls.retain(|_, call| match branch.parent {
                _ if call.work != ticket => true,
                Some(parent) => {
                    call.work = parent;
                    true
                }
                None => call.kind == CallKind::CreateTerminal,
            });
        }
        self.free_empty_tables();
    }
}
