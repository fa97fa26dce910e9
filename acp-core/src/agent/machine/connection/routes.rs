//! What the sessions send, and the credit that they get for it.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use acp_types::{RequestId, SessionId};

use super::state::{Connection, ConnectionEvent, Served, Timer};
use crate::agent::machine::message::{Attachment, CallId, SessionOutput, ToConnection, ToSession};
use crate::error::{Error, Result};
use crate::rpc::Class;
use crate::streams::{Pace, Route};

/// Zed drops updates that arrive together with the answer to new or load, and then refuses every
/// slash command. So the commands are announced again this long after.
const REPEAT_COMMANDS_AFTER: Duration = Duration::from_millis(500);
/// So many sessions of a connection can each have the whole of `unsent_bytes`. More have to share.
const FULL_WINDOWS: usize = 4;

impl Connection {
    /// Takes what the session `from` has for this connection. `now` is called only if the time matters,
    /// which it does not for a chunk.
    pub fn handle_output(
        &mut self,
        from: &SessionId,
        output: SessionOutput,
        now: impl FnOnce() -> Duration,
    ) {
        match output.message {
            ToConnection::Frame(frame) => {
                self.rpc.outbox.push_in(Some(from), frame, Class::Session)
            }
            ToConnection::Commands(session, frame) => self.announce_commands(session, frame, now()),
            ToConnection::Answer(id, frame) => {
                if let Some(Served::Opening(session)) = self.answer(&id, frame) {
                    self.routes.entry(session.clone()).and_modify(|route| route.openings -= 1);
                    self.drop_unused_route(&session);
                }
            }
            ToConnection::Call { caller, kind, request } => self.send_call(caller, kind, request),
            ToConnection::Withdraw(id) => self.withdraw(CallId(id)),
            ToConnection::NeedCredit(session) => {
                self.needing_credit.push_back((self.rpc.outbox.mark(), session));
                self.give_credit();
            }
            ToConnection::HasSubagents(session) => {
                self.routes.entry(session).and_modify(|route| route.has_subagents = true);
            }
            ToConnection::StoppableSubagent(subagent, is_so) => {
                if let Some(known) = self.routes.get_mut(from).map(|it| &mut it.stoppable_subagents)
                {
                    _ = if is_so { known.insert(subagent) } else { known.remove(&subagent) };
                }
            }
            ToConnection::Renamed(request, attachment) => self.rename_route(&request, &attachment),
            ToConnection::Attached(attachment) => {
                // After a logout, a session opens only once the user has logged in again in a terminal.
                if self.config.has_terminal_login() {
                    self.is_logged_in.take_if(|is_logged_in| !*is_logged_in);
                }
                if let Some(route) = self.routes.get_mut(attachment.session()) {
                    route.repeat_commands_at = now().saturating_add(REPEAT_COMMANDS_AFTER);
                    self.rpc.outbox.announce(Route::Opened, attachment.session());
                    (route.attachment, route.commands) = (Some(attachment), None);
                }
            }
            ToConnection::Detached(attachment) => self.detach(&attachment),
        }
        self.note_congestion();
    }

    /// What the [router](crate::agent::Peer::with_router) of a peer that has one must be told before the
    /// next frame is written.
    pub fn poll_route(&mut self) -> Option<Route> {
        self.rpc.outbox.pop_route()
    }

    /// The next frame to write. Call it only when the transport can take one.
    pub fn poll_transmit(&mut self, now: Duration) -> Option<String> {
        let frame = self.rpc.outbox.pop()?;
        self.start_deadlines(now);
        self.note_congestion();
        self.give_credit();
        if self.has_blocked && self.rpc.has_room() {
            self.has_blocked = false;
            self.events.push_back(ConnectionEvent::Unblocked);
        }
        if self.rpc.ended.is_some() && self.routes.values().any(|route| route.openings > 0) {
            // A load that was piped in is not cut off while its reader keeps up.
            self.timers.set(Timer::Drain, now.saturating_add(self.rpc.limits.settle));
        }
        Some(frame)
    }

    /// The session `id`, as this connection has it open.
    ///
    /// # Errors
    ///
    /// If it does not.
    pub fn attachment(&self, id: &SessionId) -> Result<&Arc<Attachment>> {
        let attachment = self.routes.get(id).and_then(|route| route.attachment.as_ref());
        attachment.ok_or_else(|| Error::unknown_session(id))
    }

    /// Credit is given to a session, and never to one of its senders. So a sender that is parked, or
    /// a session that floods, keeps nobody else waiting.
    ///
    /// A window is given in quarters, the next while the others are still being sent, so that the session
    /// and the client work at the same time. By default a quarter is what a pipe holds. With more, each
    /// burst would have to wait for the client halfway.
    fn give_credit(&mut self) {
        let limits = &self.rpc.limits;
        let (most, least) = (limits.unsent_bytes, limits.least_credit());
        while let Some((mark, _)) = self.needing_credit.front() {
            let ahead = self.rpc.outbox.bytes_before(*mark);
            if ahead > most - most / 4 {
                return;
            }
            let share = most.saturating_mul(FULL_WINDOWS) / self.routes.len().max(1);
            let window = if self.rpc.account.is_exhausted() { 0 } else { share.min(most) };
            let credit = (window / 4).max(least);
            if ahead > window - window / 4 {
                return;
            }
            let Some((_, session)) = self.needing_credit.pop_front() else { return };
            match self.behind.get_mut(&session) {
                Some(is_waiting) => *is_waiting = true,
                None => self.tell(session, ToSession::Credit(credit)),
            }
        }
    }

    /// What a session has sent still leaves the outbox when its stream is behind, so that no other
    /// session waits for it. It only gets no more credit.
    pub(super) fn handle_pace(&mut self, session: SessionId, pace: Pace) {
        if pace != Pace::Flowing {
            self.behind.entry(session).or_default();
        } else if self.behind.remove(&session) == Some(true) {
            self.needing_credit.push_back((self.rpc.outbox.mark(), session));
            self.give_credit();
        }
    }

    fn note_congestion(&self) {
        let backlog = self.rpc.outbox.total_unsent_bytes();
        let is_congested = backlog / FULL_WINDOWS > self.rpc.limits.unsent_bytes
            && self.rpc.account.is_exhausted();
        if let Some(client) = &self.client {
            client.is_congested.store(is_congested, Ordering::Relaxed);
        }
    }

    fn rename_route(&mut self, request: &RequestId, attachment: &Attachment) {
        let session = attachment.session();
        self.routes.remove(&attachment.first_id);
        self.routes.entry(session.clone()).or_default().openings += 1;
        self.note_served(request, Served::Opening(session.clone()));
        // What was on its way under the old id has found no session, and these two must arrive.
        if self.rpc.ended.is_some() {
            self.tell(session.clone(), ToSession::Ended { keeps_turn_for: Duration::ZERO });
        }
        if self.has_given_up || self.rpc.outbox.is_closed() {
            self.tell(session.clone(), ToSession::Abandoned);
        }
    }

    /// On several threads, the attachment of a later opening can come before the end of this one.
    fn detach(&mut self, attachment: &Arc<Attachment>) {
        let (session, is_it) = (attachment.session(), |it: &mut _| Arc::ptr_eq(it, attachment));
        if let Some(route) = self.routes.get_mut(session)
            && route.attachment.take_if(is_it).is_some()
        {
            route.commands = None;
            self.timers.clear(&Timer::Commands(session.clone()));
            self.rpc.outbox.announce(Route::Closed, session);
            self.drop_unused_route(session);
        }
    }

    fn drop_unused_route(&mut self, session: &SessionId) {
        if self.routes.get(session).is_some_and(|it| it.attachment.is_none() && it.openings == 0) {
            self.routes.remove(session);
        }
    }

    fn announce_commands(&mut self, session: SessionId, frame: String, now: Duration) {
        if let Some(route) = self.routes.get_mut(&session)
            && (now < route.repeat_commands_at || route.commands.is_some())
        {
            route.commands = Some(frame.clone());
            self.timers.set(Timer::Commands(session.clone()), route.repeat_commands_at);
        }
        self.rpc.outbox.push_in(Some(&session), frame, Class::Session);
    }

    pub(super) fn repeat_commands(&mut self, session: &SessionId) {
        if let Some(frame) = self.routes.get_mut(session).and_then(|route| route.commands.take()) {
            self.rpc.outbox.push_in(Some(session), frame, Class::Session);
        }
    }
}
