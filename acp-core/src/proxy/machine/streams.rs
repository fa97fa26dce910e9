//! A relay's part in giving each of its client's sessions a stream of its own.
//!
//! An agent has one output for all its sessions, and cannot be made to slow down in one alone. So the
//! transport keeps much of what a stream's reader does not take. When even that is not enough, the
//! relay must either stop that session's turn or hold up all the others.

use acp_types::SessionId;

use super::state::Machine;
use crate::proxy::side::Side;
use crate::streams::Pace;

impl Machine {
    /// The session on whose stream a frame of the agent's goes. `named` is called only if the client has such
    /// streams. A session that the client has closed or does not know yet has none that it reads.
    pub(super) fn stream_of(&self, named: impl FnOnce() -> Option<SessionId>) -> Option<SessionId> {
        let is_read = |session: &SessionId| {
            self.sessions.contains_key(session) || self.client.has_request(|it| it.is_in(session))
        };
        match self.client.rpc.outbox.is_routing().then(named)?? {
            session if is_read(&session) => Some(session),
            subagent => self.subagents.root(&subagent).filter(|root| is_read(root)).cloned(),
        }
    }

    pub(super) fn handle_pace(&mut self, session: SessionId, pace: Pace) {
        match pace {
            Pace::Stuck => self.stuck.insert(session),
            Pace::Flowing | Pace::Behind => self.stuck.remove(&session),
        };
    }

    /// A stuck session that is in nobody's way just waits for its reader.
    pub(super) fn stop_turns_in_the_way(&mut self) {
        let (client, work) = (&self.client, &self.work);
        let is_in_the_way = |session: &SessionId| {
            client.rpc.ended.is_some()
                || client.has_request(|it| !it.is_in(session))
                || work.turns().any(|other| other != session)
        };
        for session in self.stuck.extract_if(.., is_in_the_way).collect::<Vec<_>>() {
            tracing::warn!("a session's stream is not read, and its turn is cancelled");
            self.cancel_turns(Some(&session));
        }
    }

    /// The news that the stream is read again comes with the client's frames.
    pub(super) fn waits_for_stuck_stream(&self) -> bool {
        !self.stuck.is_empty() && self.wants_input(Side::Client)
    }
}
