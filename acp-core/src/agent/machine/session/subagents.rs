//! Subagents: those that run as branches, and those that the agent only relays.

use std::task::{Poll, ready};

use acp_types::*;

use super::job::{Fence, Ticket};
use super::state::{KnownSubagent, Owner, Session};
use crate::agent::machine::message::ToConnection;
use crate::error::{Error, Result, quoted};
use crate::protocol::event::{Event, News, Update};
use crate::protocol::ongoing::is_working;

fn cancellable() -> SubagentSessionCapabilities {
    SubagentSessionCapabilities::new().with_cancel(SessionCancelCapabilities::new())
}

impl Session {
    /// Announces a subagent as running, and starts a [branch](Self::begin_background) that speaks in
    /// its name. `parent` stops the branch when it stops itself, and waits for it. The client may
    /// cancel it alone.
    ///
    /// # Errors
    ///
    /// As for [`send`](Self::send).
    pub fn begin_subagent(
        &mut self,
        parent: Ticket,
        announcement: &SubagentUpdate,
    ) -> Poll<Result<Ticket>> {
        let running = announcement
            .clone()
            .with_capabilities(cancellable())
            .with_state(RunningStateUpdate::new());
        ready!(self.send(Fence::Turn(parent), Update::Other(&running.into())))?;
        let ticket = self.begin_branch(Some(parent), Some(announcement.session_id.clone()));
        self.branches.entry(ticket).and_modify(|branch| branch.is_subagent = true);
        Poll::Ready(Ok(ticket))
    }

    /// Stops a subagent's branch, with the state to report once it has ended. One that is stopped in any
    /// other way is reported as cancelled.
    pub fn end_subagent(&mut self, branch: Ticket, ending: IdleStateUpdate) {
        if let Some(branch) = self.branches.get_mut(&branch).filter(|it| it.is_running) {
            branch.ending = Some(Box::new(ending));
        }
        self.stop_branch(branch);
    }

    /// The subagent that the requests of `work` must name as their session, if the client knows of one.
    pub fn subagent_of(&self, work: Ticket) -> Option<SessionId> {
        self.speaker(work).filter(|_| self.shows_subagents())
    }

    pub(super) fn shows_subagents(&self) -> bool {
        self.client().is_ok_and(|client| client.codec.capabilities().subagents.is_some())
    }

    pub(super) fn knows_subagent(&self, id: &SessionId) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.subagents.contains_key(id))
    }

    /// A subagent speaks only once it has been announced, and has an id of its own (SUB-2).
    pub(super) fn check_speaker(&self, news: News<'_>) -> Result<()> {
        match (news.speaker, news.other()) {
            (Some(id), _) if !self.knows_subagent(id) => Err(Error::invalid_params(format!(
                "sessionId: the subagent {} has not been announced",
                quoted(id.as_str())
            ))),
            (_, Some(SessionUpdate::SubagentUpdate(it))) if it.session_id == self.id => {
                Err(Error::invalid_params("sessionId: a subagent needs an id of its own"))
            }
            _ => Ok(()),
        }
    }

    /// Past the limit on sessions, the one that has been idle for longest is forgotten.
    pub(super) fn note_subagent(&mut self, parent: Option<&SessionId>, update: &SubagentUpdate) {
        let last_news = self.new_ticket();
        let Some(owner) = &mut self.owner else { return };
        let (connection, subagents) = (owner.connection(), &mut owner.subagents);
        let is_first = subagents.is_empty();
        let was_working = subagents.remove(&update.session_id).is_some_and(|it| it.is_working);
        if subagents.len() >= self.config.limits.sessions {
            let oldest = subagents.iter().min_by_key(|(_, it)| (it.is_working, it.last_news));
            oldest.map(|(id, _)| id.clone()).and_then(|id| subagents.remove(&id));
        }
        let is_working = is_working(&update.state).unwrap_or(was_working);
        let known = KnownSubagent { parent: parent.cloned(), last_news, is_working };
        subagents.insert(update.session_id.clone(), known);
        if is_first && self.shows_subagents() {
            self.output(connection, ToConnection::HasSubagents(self.id.clone()));
        }
    }

    /// A client that joins a turn, and is not replayed its start, has missed their announcements (SUB-2).
    pub(super) fn introduce_subagents(&mut self) {
        let Some(owner) = self.owner.as_ref().filter(|_| self.shows_subagents()) else { return };
        let mut known: Vec<_> = owner.subagents.iter().collect();
        known.sort_by_cached_key(|(id, _)| self.lineage(id).count());
        let introduce = |(id, known): (&SessionId, &KnownSubagent)| {
            let mut update = SubagentUpdate::new(id);
            if self.branches.values().any(|branch| branch.is_subagent(id)) {
                update = update.with_capabilities(cancellable());
            }
            if known.is_working {
                update = update.with_state(RunningStateUpdate::new());
            }
            (known.parent.clone(), SessionUpdate::from(update))
        };
        for (parent, update) in known.into_iter().map(introduce).collect::<Vec<_>>() {
            self.present(Event::Update(News::of(parent.as_ref(), &update))).ok();
        }
    }

    /// Whether `speaker` is the subagent `id`, or works for it.
    pub(super) fn is_under(&self, speaker: &SessionId, id: &SessionId) -> bool {
        self.lineage(speaker).any(|it| it == id)
    }

    /// A subagent, its parent, and so on.
    fn lineage<'a>(&'a self, id: &'a SessionId) -> impl Iterator<Item = &'a SessionId> {
        self.owner.iter().flat_map(move |Owner { subagents, .. }| {
            let lineage = std::iter::successors(Some(id), |it| subagents.get(*it)?.parent.as_ref());
            // An agent could announce two as each other's child.
            lineage.take(subagents.len())
        })
    }

    pub(super) fn report_idle(
        &mut self,
        parent: Ticket,
        subagent: SessionId,
        ending: Option<Box<IdleStateUpdate>>,
        is_answered: bool,
    ) {
        let cancelled = || IdleStateUpdate::new().with_stop_reason(IdleStopReason::Cancelled);
        let idle =
            SubagentUpdate::new(subagent).with_state(ending.map_or_else(cancelled, |it| *it));
        let (speaker, idle) = (self.speaker(parent), idle.into());
        let news = News::of(speaker.as_ref(), &idle);
        self.note_ongoing(parent, news);
        self.report_end(news, is_answered);
    }
}
