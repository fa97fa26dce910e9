//! Requests to the client: the sessions', and the connection's own.

use std::task::{Poll, ready};
use std::time::Duration;

use acp_types::*;
use serde::Serialize;

use super::state::{Connection, ConnectionEvent, Pending, Timer};
use crate::agent::machine::message::{CallId, CallKind, ToSession};
use crate::error::{Error, ErrorKind, Result};
use crate::protocol::capabilities;
use crate::rpc::{self, Class, Head, Reply};

impl Connection {
    /// Sends a custom request that belongs to no turn. It is pending, with nothing sent, while the
    /// client is behind.
    ///
    /// # Errors
    ///
    /// If the connection has ended, or a limit is reached.
    pub fn request(&mut self, method: &str, params: &impl Serialize) -> Poll<Result<CallId>> {
        ready!(self.poll_room())?;
        let request = self.client()?.codec.call_method(method, params)?;
        Poll::Ready(self.send_own_request(request))
    }

    /// Asks the user to fill in a form or to visit a URL, for a request of the client's that is being
    /// served. The answer comes as for [`request`](Self::request), and has not been checked.
    ///
    /// # Errors
    ///
    /// As for [`request`](Self::request), and if the client has not advertised the mode.
    pub fn elicit(&mut self, request: &CreateElicitationRequest) -> Poll<Result<CallId>> {
        ready!(self.poll_room())?;
        let request = self.client()?.codec.elicitation(request)?;
        Poll::Ready(self.send_own_request(request))
    }

    fn send_own_request(&mut self, (id, frame): (i64, String)) -> Result<CallId> {
        let pending = Pending {
            caller: None,
            kind: CallKind::NoDeadline,
            is_withdrawn: false,
            deadline: None,
        };
        self.rpc.await_answer(id, pending)?;
        self.push_own(frame);
        Ok(CallId(id))
    }

    /// The agent's code may name a session in params that the machine knows nothing of.
    fn push_own(&mut self, frame: String) {
        let outbox = &mut self.rpc.outbox;
        let session = outbox.is_routing().then(|| Head::of(&frame)?.session()).flatten();
        let session = session.filter(|session| self.routes.contains_key(session));
        outbox.push_in(session.as_ref(), frame, Class::Call);
    }

    /// Tells the client that the login has changed, unless nothing shows that it would understand.
    ///
    /// # Errors
    ///
    /// As for [`notify`](Self::notify), and if the agent has not advertised `auth.status`.
    pub fn report_login(&mut self, status: &AuthStatusUpdateNotification) -> Poll<Result<()>> {
        if self.config.hello.agent_capabilities.auth.status.is_none() {
            return Poll::Ready(Err(Error::other("the agent does not advertise `auth.status`")));
        }
        if capabilities::is_baseline(self.client()?.codec.capabilities()) && !self.has_asked_status
        {
            return Poll::Ready(Ok(()));
        }
        self.notify(AuthStatusUpdateNotification::METHOD, status)
    }

    /// Sends a notification that belongs to no session, as [`request`](Self::request) does a request.
    ///
    /// # Errors
    ///
    /// If nothing can be written any more, the client has not advertised the method, or the frame is too
    /// large.
    pub fn notify(&mut self, method: &str, params: &impl Serialize) -> Poll<Result<()>> {
        ready!(self.poll_room())?;
        self.client()?.codec.check_method(method)?;
        let frame = rpc::notification(method, params)?;
        self.rpc.limits.check_frame(&frame)?;
        self.push_own(frame);
        Poll::Ready(Ok(()))
    }

    /// Tells the client that the answer to a request is no longer wanted.
    pub fn withdraw(&mut self, CallId(id): CallId) {
        let Some(pending) = self.rpc.pending.get_mut(&id) else { return };
        let was_withdrawn = std::mem::replace(&mut pending.is_withdrawn, true);
        let session = pending.caller.as_ref().map(|(session, _)| session.clone());
        // A write may still be confirmed, and a terminal may still be made.
        if !matches!(pending.kind, CallKind::Write | CallKind::CreateTerminal) {
            self.rpc.pending.remove(&id);
        }
        if !was_withdrawn {
            self.rpc.notify_in(session.as_ref(), &CancelRequestNotification::new(id));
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
        (session, call): (SessionId, CallId),
        kind: CallKind,
        (id, frame): (i64, String),
    ) {
        let caller = Some((session.clone(), call));
        let pending = Pending { caller, kind, is_withdrawn: false, deadline: None };
        let sent = if kind == CallKind::Release {
            self.rpc.check_open().map(|()| drop(self.rpc.pending.insert(id, pending)))
        } else {
            self.rpc.await_answer(id, pending)
        };
        if sent.is_ok() || kind == CallKind::Release {
            self.rpc.outbox.push_in(Some(&session), frame, Class::Session);
        }
        match sent {
            Ok(()) if kind == CallKind::NoDeadline => {}
            Ok(()) => self.unsent_calls.push_back((self.rpc.outbox.mark(), id)),
            Err(error) => self
                .tell(session, ToSession::Answer { call, sent_as: id, kind, result: Err(error) }),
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
        let Some(Pending { caller, kind, .. }) = self.rpc.pending.remove(&id) else { return };
        match caller {
            Some((session, call)) => {
                self.tell(session, ToSession::Answer { call, sent_as: id, kind, result })
            }
            None => self.events.push_back(ConnectionEvent::Answered(CallId(id), result)),
        }
    }

    pub(super) fn lose_answer(&mut self, id: i64, cause: Error) {
        if let Some(pending) = self.rpc.pending.get(&id) {
            self.complete(id, Err(pending.kind.unanswered(cause)));
        }
    }

    /// A client that is back has the whole time for each call, since it may only now be getting it.
    pub(super) fn restart_deadlines(&mut self, now: Duration) {
        let deadline = now.saturating_add(self.rpc.limits.callback);
        for running in self.rpc.pending.values_mut().filter_map(|it| it.deadline.as_mut()) {
            *running = deadline;
        }
        self.timers.set(Timer::Calls, deadline);
    }

    pub(super) fn time_out_calls(&mut self, now: Duration) {
        if self.away_since.is_some() {
            return;
        }
        let calls = self.rpc.pending.iter_mut();
        let late = calls.filter_map(|(id, it)| it.deadline.take_if(|due| *due <= now).map(|_| *id));
        late.collect::<Vec<_>>().into_iter().for_each(|id| self.time_out(id));
        if let Some(next) = self.rpc.pending.values().filter_map(|it| it.deadline).min() {
            self.timers.set(Timer::Calls, next);
        }
    }

    fn time_out(&mut self, id: i64) {
        let Some(Pending { caller: Some(caller), kind, .. }) = self.rpc.pending.get(&id) else {
            return;
        };
        let ((session, call), kind) = (caller.clone(), *kind);
        if kind != CallKind::Release {
            self.withdraw(CallId(id));
        }
        // However late a terminal is made, it must be released.
        if kind != CallKind::CreateTerminal {
            self.rpc.pending.remove(&id);
        }
        let message = format!("the client did not answer within {:?}", self.rpc.limits.callback);
        let error = kind.unanswered(Error::other(message).with_kind(ErrorKind::TimedOut));
        self.tell(session, ToSession::Answer { call, sent_as: id, kind, result: Err(error) });
    }
}
