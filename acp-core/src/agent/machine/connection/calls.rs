//! Requests to the client: the sessions', and the connection's own.

use std::task::{Poll, ready};
use std::time::Duration;

use acp_types::SessionId;
use serde::Serialize;

use super::state::{Connection, ConnectionEvent, Pending, Timer};
use crate::agent::machine::message::{CallId, CallKind, ToSession};
use crate::error::{Error, ErrorKind, Result};
use crate::rpc::{self, Class, Reply};

impl Connection {
    /// Sends a custom request that belongs to no turn. It is pending, with nothing sent, while the
    /// client is behind.
    ///
    /// # Errors
    ///
    /// If the connection has ended, or a limit is reached.
    pub fn request(&mut self, method: &str, params: &impl Serialize) -> Poll<Result<CallId>> {
        ready!(self.poll_room())?;
        let (id, frame) = self.rpc.ids.encode(method, params, &self.rpc.limits)?;
        let pending = Pending {
            session: None,
            kind: CallKind::NoDeadline,
            is_withdrawn: false,
            deadline: None,
        };
        Poll::Ready(self.rpc.send_request((id, frame), Class::Call, pending).map(|()| CallId(id)))
    }

    /// Sends a custom notification, as [`request`](Self::request) does a request.
    ///
    /// # Errors
    ///
    /// If nothing can be written any more, or the frame is too large.
    pub fn notify(&mut self, method: &str, params: &impl Serialize) -> Poll<Result<()>> {
        ready!(self.poll_room())?;
        let frame = rpc::notification(method, params)?;
        self.rpc.limits.check_frame(&frame)?;
        self.rpc.outbox.push(frame, Class::Call);
        Poll::Ready(Ok(()))
    }

    /// Tells the client that the answer to a request is no longer wanted.
    pub fn withdraw(&mut self, CallId(id): CallId) {
        let Some(pending) = self.rpc.pending.get_mut(&id) else { return };
        let was_withdrawn = std::mem::replace(&mut pending.is_withdrawn, true);
        // A write may still be confirmed, and a terminal may still be made.
        if !matches!(pending.kind, CallKind::Write | CallKind::CreateTerminal) {
            self.rpc.pending.remove(&id);
        }
        if !was_withdrawn {
            self.rpc.withdraw(id);
        }
    }

    fn poll_room(&mut self) -> Poll<Result<()>> {
        if self.rpc.outbox.is_closed() {
            self.rpc.check_open()?;
        }
        self.has_blocked |= !self.rpc.has_room();
        if self.rpc.has_room() { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    pub(super) fn send_call(
        &mut self,
        session: SessionId,
        CallId(id): CallId,
        kind: CallKind,
        frame: String,
    ) {
        let pending =
            Pending { session: Some(session.clone()), kind, is_withdrawn: false, deadline: None };
        let sent = if kind == CallKind::Release {
            self.rpc.outbox.push(frame, Class::Session);
            self.rpc.check_open().map(|()| drop(self.rpc.pending.insert(id, pending)))
        } else {
            self.rpc.send_request((id, frame), Class::Session, pending)
        };
        match sent {
            Ok(()) if kind == CallKind::NoDeadline => {}
            Ok(()) => self.unsent_calls.push_back((self.rpc.outbox.mark(), id)),
            Err(error) => self.tell(session, ToSession::Answer(CallId(id), kind, Err(error))),
        }
    }

    /// The time that a call spends behind our own output is not the client's.
    pub(super) fn start_deadlines(&mut self, now: Duration) {
        let outbox = &self.rpc.outbox;
        while let Some((_, id)) =
            self.unsent_calls.pop_front_if(|it| outbox.bytes_before(it.0) == 0)
        {
            let deadline = now.saturating_add(self.rpc.limits.callback);
            self.rpc.pending.entry(id).and_modify(|call| call.deadline = Some(deadline));
            if !self.timers.is_set(&Timer::Calls) {
                self.timers.set(Timer::Calls, deadline);
            }
        }
    }

    pub(super) fn complete(&mut self, id: i64, result: Result<Reply>) {
        let Some(Pending { session, kind, .. }) = self.rpc.pending.remove(&id) else { return };
        match session {
            Some(session) => self.tell(session, ToSession::Answer(CallId(id), kind, result)),
            None => self.events.push_back(ConnectionEvent::Answered(CallId(id), result)),
        }
    }

    pub(super) fn lose_answer(&mut self, id: i64, cause: Error) {
        if let Some(pending) = self.rpc.pending.get(&id) {
            self.complete(id, Err(pending.kind.unanswered(cause)));
        }
    }

    pub(super) fn time_out_calls(&mut self, now: Duration) {
        let calls = self.rpc.pending.iter_mut();
        let late = calls.filter_map(|(id, it)| it.deadline.take_if(|due| *due <= now).map(|_| *id));
        late.collect::<Vec<_>>().into_iter().for_each(|id| self.time_out(id));
        if let Some(next) = self.rpc.pending.values().filter_map(|it| it.deadline).min() {
            self.timers.set(Timer::Calls, next);
        }
    }

    fn time_out(&mut self, id: i64) {
        let Some(Pending { session: Some(session), kind, .. }) = self.rpc.pending.get(&id) else {
            return;
        };
        let (session, kind) = (session.clone(), *kind);
        if kind != CallKind::Release {
            self.withdraw(CallId(id));
        }
        // However late a terminal is made, it must be released.
        if kind != CallKind::CreateTerminal {
            self.rpc.pending.remove(&id);
        }
        let message = format!("the client did not answer within {:?}", self.rpc.limits.callback);
        let error = kind.unanswered(Error::other(message).with_kind(ErrorKind::TimedOut));
        self.tell(session, ToSession::Answer(CallId(id), kind, Err(error)));
    }
}
