//! What a turn and a branch have in common: holds, and the things that they have started at the client.

use acp_types::*;

use super::job::{Effect, Ticket};
use super::state::{Call, Session, Turn, TurnStage};
use crate::agent::machine::message::{CallId, CallKind};
use crate::protocol::event::{Event, News};
use crate::protocol::ongoing::{Ongoing, OngoingKey, cancelled};

impl Session {
    /// Keeps a turn from being answered, or a branch from ending, until
    /// [`release_hold`](Self::release_hold). Returns false if it is too late for that.
    #[must_use]
    pub fn hold(&mut self, work: Ticket) -> bool {
        self.holds_mut(work).map(|holds| *holds += 1).is_some()
    }

    /// Ends one [`hold`](Self::hold).
    pub fn release_hold(&mut self, work: Ticket) {
        if let Some(holds) = self.holds_mut(work) {
            *holds = holds.saturating_sub(1);
            if *holds == 0 {
                self.advance();
            }
        }
    }

    /// Says whether a running tool has had its effect. If its turn ends before the tool's own last
    /// update, this decides whether it is reported as completed or as failed.
    pub fn set_tool_effect(&mut self, work: Ticket, tool: &ToolCallId, has_had_effect: bool) {
        if let Some((_, effect)) = self.open_tool_mut(work, tool) {
            *effect = has_had_effect;
        }
    }

    /// Whether a tool call or the like is open, in work that has not ended.
    pub(crate) fn is_ongoing(&self, key: &OngoingKey) -> bool {
        self.outstanding.as_ref().is_some_and(|it| it.ongoing.contains_key(key))
    }

    pub(super) fn open_tool_mut(
        &mut self,
        work: Ticket,
        tool: &ToolCallId,
    ) -> Option<&mut (Ticket, bool)> {
        let key = (self.speaker(work), Ongoing::Tool(tool.clone()));
        self.outstanding.as_mut()?.ongoing.get_mut(&key).filter(|(of, _)| *of == work)
    }

    fn holds_mut(&mut self, work: Ticket) -> Option<&mut usize> {
        match self.turn.as_mut().filter(|turn| turn.ticket == work) {
            Some(Turn { stage: TurnStage::Running | TurnStage::Settling, holds, .. }) => {
                Some(holds)
            }
            _ => self.branches.get_mut(&work).map(|branch| &mut branch.holds),
        }
    }

    pub(super) fn speaker(&self, work: Ticket) -> Option<SessionId> {
        self.branches.get(&work)?.speaker.clone()
    }

    pub(super) fn calls_of(&self, work: Ticket) -> impl Iterator<Item = (&CallId, &Call)> {
        self.outstanding.iter().flat_map(|it| &it.calls).filter(move |(_, call)| call.work == work)
    }

    /// Whether a write or a subagent of the work is still under way.
    pub(super) fn has_unfinished(&self, work: Ticket) -> bool {
        self.calls_of(work).any(|(_, call)| call.kind == CallKind::Write)
            || self.branches.values().any(|branch| branch.parent == Some(work))
    }

    /// Withdraws the work's calls, and has its code and its subagents stopped (CANCEL-1).
    pub(super) fn stop_work(&mut self, work: Ticket) {
        self.effects.push_back(Effect::Stop(work));
        self.withdraw_calls(work);
        self.stop_branches(|branch| branch.parent == Some(work));
    }

    /// A tool call or the like stays with the work that opened it, whichever work reports on it later.
    pub(super) fn note_ongoing(&mut self, work: Ticket, news: News<'_>) {
        let Some((ongoing, is_open)) = Ongoing::of(news) else { return };
        let key = (news.speaker.cloned(), ongoing);
        if is_open {
            self.outstanding.get_or_insert_default().ongoing.entry(key).or_insert((work, false));
        } else if let Some(outstanding) = &mut self.outstanding {
            outstanding.ongoing.remove(&key);
        }
    }

    /// Ends what the work has left open, and releases its terminals (TERM-1).
    pub(super) fn end_outstanding(&mut self, work: Ticket, is_answered: bool) {
        let Some(outstanding) = &mut self.outstanding else { return };
        let open: Vec<_> = outstanding.ongoing.extract_if(.., |_, it| it.0 == work).collect();
        let terminals: Vec<_> =
            outstanding.terminals.extract_if(.., |_, it| it.0 == work).collect();
        let was_cancelled = match self.branches.get(&work) {
            Some(branch) => branch.is_subagent && branch.ending.is_none(),
            None => self.turn.as_ref().is_some_and(|turn| turn.requester.is_cancelled),
        };
        for ((speaker, ongoing), (_, has_had_effect)) in open {
            let ended = match ongoing {
                Ongoing::Tool(tool) if has_had_effect => {
                    ToolCallUpdate::new(tool).with_status(ToolCallStatus::Completed).into()
                }
                Ongoing::Tool(tool) if was_cancelled => {
                    ToolCallUpdate::new(tool).with_status(cancelled()).into()
                }
                other => other.cut_off(),
            };
            self.report_end(News::of(speaker.as_ref(), &ended), is_answered);
        }
        for (terminal, (_, session)) in terminals {
            self.send_release(work, session, terminal);
        }
    }

    /// Nothing of a turn follows its answer, so after that only the history hears of it.
    pub(super) fn report_end(&mut self, news: News<'_>, is_answered: bool) {
        if is_answered {
            self.add_to_journal(Event::Update(news), 0);
        } else {
            self.append(news).ok();
        }
    }

    /// An idle session keeps no room from its last turn.
    pub(super) fn free_empty_tables(&mut self) {
        self.outstanding.take_if(|it| {
            it.calls.is_empty()
                && it.terminals.is_empty()
                && it.ongoing.is_empty()
                && it.parts.is_empty()
                && it.steering.is_empty()
        });
    }
}
