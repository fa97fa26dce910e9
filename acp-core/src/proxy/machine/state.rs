//! A relay's state, and what its drivers ask of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use acp_types::SessionId;

use super::connection::{Connection, Deadline, Request};
use super::jobs::{Jobs, LayerTerms};
use super::lanes::Lanes;
use super::queues::Queues;
use super::subagents::Subagents;
use super::version::{Version, Version1};
use super::work::WorkTable;
use crate::budget::{Account, Reservation};
use crate::driver::Status;
use crate::error::Result;
use crate::limits::Limits;
use crate::peer::Peer;
use crate::proxy::owners::{Ownership, RelayId, Standing};
use crate::proxy::side::Side;
use crate::streams::Route;

/// One client joined to one agent. It does no I/O, and holds no waker.
///
/// Frames, ends and time go in through the `handle_` methods. After each, look at the
/// [`status`](Self::status) of both sides, and pass on what [`take_affected`](Self::take_affected)
/// returns. With layers, also carry out each [effect](Self::poll_effect). Once the agent is gone, call [`release_sessions`](Self::release_sessions).
pub(in crate::proxy) struct Machine {
    pub(super) limits: Arc<Limits>,
    pub(super) now: Duration,
    pub(super) client: Connection,
    pub(super) agent: Connection,
    pub(super) version: Box<dyn Version>,

    pub(super) ownership: Ownership,
    /// What the shared table said of each session at its last review, so that frames need no look
    /// at the table.
    pub(super) sessions: BTreeMap<SessionId, (Standing, Reservation)>,
    /// The sessions whose standing or work has changed since then.
    pub(super) to_review: BTreeSet<SessionId>,
    pub(super) queues: Queues,
    pub(super) subagents: Subagents,
    pub(super) work: WorkTable,
    /// The sessions whose stream to the client is stuck, and whose turns still run.
    pub(super) stuck: BTreeSet<SessionId>,

    /// `None` if the proxy has no layer. Nothing enters a lane then.
    pub(super) layers: Option<LayerTerms>,
    pub(super) lanes: Lanes,
    pub(super) jobs: Jobs,

    /// How long the client's turns may run on once it has left.
    pub(super) keeps_turns_for: Duration,
    /// Since when the client has been away.
    pub(super) away_since: Option<Duration>,
    pub(super) is_agent_away: bool,
    /// Whether the turns have been cancelled because the client is away or has left.
    pub(super) has_stopped_turns: bool,
    pub(in crate::proxy) is_draining: bool,

    /// How the relay has ended.
    pub(super) outcome: Option<Result<()>>,
    /// Whether the client is still to send its first request. A failure can be told to it only as
    /// the answer to one, so its connection outlives the agent's until then.
    pub(super) awaits_first_request: bool,
}

impl Machine {
    pub(in crate::proxy) fn new(
        limits: Arc<Limits>,
        account: Account,
        ownership: Ownership,
        layers: Option<LayerTerms>,
        peer: &Peer,
        now: Duration,
    ) -> Self {
        let mut client = Connection::new(limits.clone(), account.clone());
        if peer.router.is_some() {
            client.rpc.outbox.start_routing();
        }
        if peer.is_remote {
            client.timers.set(Deadline::Handshake, now.saturating_add(limits.handshake));
        }
        Self {
            now,
            client,
            agent: Connection::new(limits.clone(), account.clone()),
            version: Box::new(Version1::default()),
            ownership,
            sessions: BTreeMap::new(),
            to_review: BTreeSet::new(),
            subagents: Subagents::new(account.clone(), limits.sessions),
            work: WorkTable::new(account.clone()),
            layers,
            lanes: Lanes::new(account.empty()),
            jobs: Jobs::default(),
            queues: Queues::new(account, limits.request_bytes),
            stuck: BTreeSet::new(),
            keeps_turns_for: if peer.is_remote { limits.keep_turns } else { Duration::ZERO },
            away_since: None,
            is_agent_away: false,
            has_stopped_turns: false,
            is_draining: false,
            outcome: None,
            awaits_first_request: true,
            limits,
        }
    }

    pub(in crate::proxy) fn status(&self, side: Side) -> Status {
        let connection = self.connection(side);
        Status {
            deadline: connection.timers.next_deadline(),
            wants_input: self.wants_input(side),
            has_output: !connection.rpc.outbox.is_empty(),
            is_done: self.is_done(side),
        }
    }

    /// Each side is read at the pace of the other, and while it takes its own refusals.
    pub(in crate::proxy) fn wants_input(&self, side: Side) -> bool {
        let unsent = self.connection(side.other()).rpc.outbox.total_unsent_bytes();
        let has_room = match side {
            Side::Client => unsent <= self.limits.unsent_bytes && !self.queues.is_overfull(),
            Side::Agent => {
                let is_taken = unsent <= self.limits.unsent_bytes
                    && !self.waits_for_stuck_stream()
                    && !self.keeps_pace_with_layers();
                is_taken || self.may_read_ahead(unsent)
            }
        };
        has_room
            && !self.are_lanes_full(side)
            && self.connection(side).rpc.wants_input()
            && !self.is_done(side)
    }

    /// Neither a claimant nor the deadline for settling waits for the client's socket, so the turn's end
    /// is read ahead of it.
    fn may_read_ahead(&self, unsent: usize) -> bool {
        let is_awaited = (self.has_stopped_turns && self.has_client() && self.has_turn())
            || self.sessions.values().any(|(standing, _)| *standing == Standing::Settling)
            || self.work.turns().any(|session| self.has_lost(session));
        is_awaited && unsent <= self.limits.frame_bytes && !self.client.rpc.account.is_exhausted()
    }

    fn is_done(&self, side: Side) -> bool {
        self.outcome.is_some() && (side == Side::Agent || !self.awaits_first_request)
    }

    /// How the relay has ended, if it has.
    pub(in crate::proxy) fn outcome(&self) -> Option<&Result<()>> {
        self.outcome.as_ref()
    }

    /// The side's transport has written what it was given, and takes more.
    pub(in crate::proxy) fn handle_ready(&mut self, side: Side) {
        self.connection_mut(side).handle_ready();
    }

    /// What a side's router must be told before its next frame.
    pub(in crate::proxy) fn poll_route(&mut self, side: Side) -> Option<Route> {
        self.connection_mut(side).rpc.outbox.pop_route()
    }

    /// The next frame for a side. Call it only while the transport is ready.
    pub(in crate::proxy) fn poll_transmit(&mut self, side: Side) -> Option<String> {
        self.connection_mut(side).poll_transmit()
    }

    /// The other relays that must [look at a session again](Self::handle_ownership_change).
    pub(in crate::proxy) fn take_affected(&mut self) -> Vec<(RelayId, SessionId)> {
        std::mem::take(&mut self.ownership.affected)
    }

    pub(in crate::proxy) fn has_turn(&self) -> bool {
        let is_reported = self.outcome.is_none() && self.work.turns().next().is_some();
        is_reported || self.client.has_request(Request::is_prompt)
    }

    pub(super) fn has_client(&self) -> bool {
        self.client.rpc.ended.is_none()
    }

    pub(super) fn standing(&self, session: &SessionId) -> Option<Standing> {
        self.sessions.get(session).map(|(standing, _)| *standing)
    }

    pub(super) fn has_lost(&self, session: &SessionId) -> bool {
        matches!(self.standing(session), Some(Standing::Settling | Standing::Lost))
    }

    /// The session that `id` names, or for which it is a subagent.
    pub(super) fn root_of<'a>(&'a self, id: &'a SessionId) -> &'a SessionId {
        if self.sessions.contains_key(id) { id } else { self.subagents.root(id).unwrap_or(id) }
    }

    /// The time by which the agent must have stopped work that is cancelled now.
    pub(super) fn settling_deadline(&self) -> Duration {
        self.now.saturating_add(self.limits.peer_settle())
    }

    pub(super) fn connection(&self, side: Side) -> &Connection {
        match side {
            Side::Client => &self.client,
            Side::Agent => &self.agent,
        }
    }

    pub(super) fn connection_mut(&mut self, side: Side) -> &mut Connection {
        match side {
            Side::Client => &mut self.client,
            Side::Agent => &mut self.agent,
        }
    }
}
