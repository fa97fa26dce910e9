//! Tool calls and commands that the client can cancel one by one, while their turn goes on.

use std::task::{Poll, ready};

use acp_types::*;

use super::job::{Fence, Ticket};
use super::state::{Requester, Session};
use crate::agent::machine::message::{Attachment, ToConnection};
use crate::error::{Error, Result};
use crate::protocol::event::{Event, News, TerminalNews};
use crate::protocol::request::Part;

impl Session {
    /// Lets the client cancel a tool call of `work`, which then ends the ticket that this returns.
    pub(crate) fn offer_tool_cancel(&mut self, work: Ticket, tool: &ToolCallId) -> Ticket {
        let ticket = self.new_ticket();
        self.offer_cancel(self.speaker(work), Part::Tool(tool.clone()), ticket);
        ticket
    }

    /// Lets the client cancel the command that `branch` shows, which stops that branch.
    pub(crate) fn offer_terminal_cancel(&mut self, branch: Ticket, terminal: &TerminalId) {
        self.offer_cancel(self.speaker(branch), Part::Terminal(terminal.clone()), branch);
    }

    /// The part that has this ticket is over.
    pub(crate) fn withdraw_cancel_offer(&mut self, ticket: Ticket) {
        let Some(outstanding) = &mut self.outstanding else { return };
        let withdrawn = outstanding.parts.extract_if(.., |_, it| *it == ticket).next();
        if let Some(((Some(subagent), _), _)) = withdrawn {
            self.route_parts_of(subagent);
        }
    }

    /// Tells the client of a command that runs on the agent's machine, if `shown_to` still has the session.
    /// Returns whether it does.
    pub(crate) fn show_terminal(
        &mut self,
        branch: Ticket,
        shown_to: &Attachment,
        id: &TerminalId,
        news: TerminalNews<'_>,
    ) -> Poll<Result<bool>> {
        ready!(self.poll_room(Fence::Hold(branch)))?;
        if !self.is_attached_as(shown_to) {
            return Poll::Ready(Ok(false));
        }
        let speaker = self.speaker(branch);
        Poll::Ready(
            self.present(Event::Terminal { speaker: speaker.as_ref(), id, news }).map(|_| true),
        )
    }

    /// Ready once the session has been opened again since `attachment`, by whichever client.
    pub(crate) fn poll_reattached(&mut self, attachment: &Attachment) -> Poll<()> {
        let is_same = self.is_attached_as(attachment) || self.owner.is_none();
        self.has_blocked |= is_same;
        if is_same { Poll::Pending } else { Poll::Ready(()) }
    }

    fn is_attached_as(&self, attachment: &Attachment) -> bool {
        self.owner.as_ref().is_some_and(|owner| std::ptr::eq(&*owner.attachment, attachment))
    }

    pub(super) fn is_part(&self, ticket: Ticket) -> bool {
        self.outstanding.as_ref().is_some_and(|it| it.parts.values().any(|part| *part == ticket))
    }

    pub(super) fn cancel_part(&mut self, mut requester: Requester, speaker: SessionId, part: Part) {
        if let Err(error) = self.open_for(requester.connection()) {
            return self.refuse(&mut requester, error);
        }
        let key = (Some(speaker).filter(|speaker| *speaker != self.id), part);
        let Some(&ticket) = self.outstanding.as_ref().and_then(|it| it.parts.get(&key)) else {
            let message = match key.1 {
                Part::Tool(_) => "toolCallId: no such call is running, or it cannot be cancelled",
                Part::Terminal(_) => {
                    "terminalId: no such command is running, or it cannot be cancelled"
                }
            };
            return self.refuse(&mut requester, Error::invalid_params(message));
        };
        self.answer(&mut requester, |client, id| client.codec.ended(id));
        self.withdraw_cancel_offer(ticket);
        match key.1 {
            Part::Tool(_) => self.stop(Some(ticket)),
            Part::Terminal(_) => self.stop_one_branch(ticket),
        }
    }

    /// No history says what can be cancelled, so a client that has joined is told now.
    pub(super) fn repeat_cancel_offers(&mut self) {
        let parts: Vec<_> =
            self.outstanding.iter().flat_map(|it| it.parts.keys()).cloned().collect();
        for (speaker, part) in parts {
            if let (Part::Tool(tool), true) =
                (part, self.client().is_ok_and(|it| it.conduct().cancels_parts))
            {
                let update = ToolCallUpdate::new(tool).into();
                self.deliver(News { offers_cancel: true, ..News::of(speaker.as_ref(), &update) })
                    .ok();
            }
            speaker.into_iter().for_each(|subagent| self.route_parts_of(subagent));
        }
    }

    fn offer_cancel(&mut self, speaker: Option<SessionId>, part: Part, ticket: Ticket) {
        self.outstanding.get_or_insert_default().parts.insert((speaker.clone(), part), ticket);
        speaker.into_iter().for_each(|subagent| self.route_parts_of(subagent));
    }

    /// A request to cancel names only the subagent, so the connection must know whose that is.
    fn route_parts_of(&mut self, subagent: SessionId) {
        let mut speakers = self.outstanding.iter().flat_map(|it| it.parts.keys());
        let has_any = speakers.any(|(speaker, _)| speaker.as_ref() == Some(&subagent));
        if let Some(owner) =
            self.owner.as_ref().filter(|it| it.attachment.client.conduct().cancels_parts)
        {
            self.output(owner.connection(), ToConnection::StoppableSubagent(subagent, has_any));
        }
    }
}
