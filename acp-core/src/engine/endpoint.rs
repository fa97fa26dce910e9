//! The JSON-RPC bookkeeping of one connection: who is owed an answer, in both directions.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::time::Duration;

use acp_types::{CancelRequestNotification, Notification, Request, RequestId, SessionId};
use futures_util::future::{AbortHandle, AbortRegistration};
use serde::Serialize;

use crate::engine::outbox::{Class, Outbox};
use crate::extensions::Custom;
use crate::limits::at_most;
use crate::rpc::{self, Malformed, Subject};
use crate::{Error, Limits, Result};

/// The bytes of requests in flight on all connections of a server.
#[derive(Clone, Debug, Default)]
pub(crate) struct Budget(Arc<AtomicUsize>);

/// Request ids. None is used twice, so a late answer cannot meet a new request. They are shared
/// with the handles, which serialize before they lock.
#[derive(Clone, Debug, Default)]
pub(super) struct Ids(Arc<AtomicI64>);

impl Ids {
    pub(super) fn next(&self) -> i64 {
        self.0.fetch_add(1, Ordering::Relaxed)
    }
}

/// What `$/cancel_request` does to a request that is being served.
#[derive(Debug)]
pub(crate) enum OnCancel {
    Nothing,
    Abort(AbortHandle),
    /// The machine looks for the request in this session.
    Session(SessionId),
}

#[derive(Debug)]
struct Served {
    bytes: usize,
    on_cancel: OnCancel,
}

#[derive(Debug)]
pub(crate) struct Endpoint<P> {
    pub(crate) limits: Arc<Limits>,
    pub(crate) outbox: Outbox,
    /// The requests that we sent, by id.
    pub(crate) pending: BTreeMap<i64, P>,
    /// Why no more input comes.
    pub(crate) ended: Option<Error>,
    pub(crate) now: Duration,
    /// When the driver last ran.
    pub(crate) driven_at: Duration,
    pub(super) ids: Ids,
    served: BTreeMap<RequestId, Served>,
    /// Custom notifications. They wait here while a task hands them over one by one.
    notifications: Option<VecDeque<(Custom, usize)>>,
    held_bytes: usize,
    budget: Budget,
}

impl<P> Endpoint<P> {
    pub(crate) fn new(limits: Arc<Limits>, budget: Budget) -> Self {
        Self {
            outbox: Outbox::new(limits.unsent_bytes),
            limits,
            pending: BTreeMap::new(),
            ended: None,
            now: Duration::ZERO,
            driven_at: Duration::ZERO,
            ids: Ids::default(),
            served: BTreeMap::new(),
            notifications: None,
            held_bytes: 0,
            budget,
        }
    }

    pub(crate) fn after(&self, duration: Duration) -> Duration {
        self.now.saturating_add(duration)
    }

    pub(crate) fn wants_input(&self) -> bool {
        self.ended.is_none() && self.outbox.unsent().refusal_bytes <= self.limits.unsent_bytes
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.served.is_empty() && self.notifications.is_none()
    }

    /// Takes a request into service, or refuses it and returns false.
    pub(crate) fn admit(&mut self, id: &RequestId, bytes: usize) -> bool {
        let in_flight = self.served.len() + self.outbox.unsent().replies;
        let (answer_to, admitted) = if self.served.contains_key(id) {
            // With its own id the refusal would pass for the first request's answer (GAP-8).
            (&RequestId::Null, Err(Error::invalid_request("a request with this id is in flight")))
        } else {
            (
                id,
                at_most("requests", self.limits.requests, in_flight + 1)
                    .and_then(|()| self.hold(bytes)),
            )
        };
        match &admitted {
            Ok(()) => {
                drop(self.served.insert(id.clone(), Served { bytes, on_cancel: OnCancel::Nothing }))
            }
            Err(error) => self.outbox.push(rpc::failure(answer_to, error), Class::Refusal),
        }
        admitted.is_ok()
    }

    fn hold(&mut self, bytes: usize) -> Result<()> {
        let total = self.held_bytes + self.outbox.unsent().reply_bytes + bytes;
        at_most("request_bytes", self.limits.request_bytes, total)?;
        let limit = self.limits.server_request_bytes;
        let take = |used: usize| used.checked_add(bytes).filter(|total| *total <= limit);
        let taken = self.budget.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take);
        taken.map_err(|_| Error::limit("server_request_bytes", limit))?;
        self.held_bytes += bytes;
        Ok(())
    }

    fn release(&mut self, bytes: usize) {
        self.held_bytes -= bytes;
        self.budget.0.fetch_sub(bytes, Ordering::Relaxed);
    }

    pub(crate) fn on_cancel(&mut self, id: &RequestId, action: OnCancel) {
        if let Some(served) = self.served.get_mut(id) {
            served.on_cancel = action;
        }
    }

    /// Lets the peer abort the task that will serve `id`.
    pub(crate) fn abortable(&mut self, id: &RequestId) -> AbortRegistration {
        let (handle, registration) = AbortHandle::new_pair();
        self.on_cancel(id, OnCancel::Abort(handle));
        registration
    }

    /// Acts on `$/cancel_request`, or returns the session that must.
    pub(crate) fn cancel(&mut self, id: &RequestId) -> Option<SessionId> {
        match &self.served.get(id)?.on_cancel {
            OnCancel::Nothing => {}
            OnCancel::Abort(task) => task.abort(),
            OnCancel::Session(session) => return Some(session.clone()),
        }
        None
    }

    /// Aborts everything that is being served, and answers it.
    pub(crate) fn abort_all(&mut self, error: &Error) {
        while let Some(id) = self.served.keys().next().cloned() {
            self.cancel(&id);
            self.fail(&id, error);
        }
    }

    pub(crate) fn respond<T: Serialize>(&mut self, id: &RequestId, result: Result<T>) {
        match result {
            Ok(result) => self.answer(id, rpc::response(id, &result)),
            Err(error) => self.fail(id, &error),
        }
    }

    pub(crate) fn fail(&mut self, id: &RequestId, error: &Error) {
        tracing::debug!(%id, code = %error.code(), "answered with an error");
        self.answer(id, rpc::failure(id, error));
    }

    /// Sends `frame` as the one answer to `id` (RPC-2).
    pub(crate) fn answer(&mut self, id: &RequestId, frame: String) {
        let Some(served) = self.served.remove(id) else { return };
        self.release(served.bytes);
        // Small requests can have large replies, so those are held to the same limit.
        let unsent = self.outbox.unsent().reply_bytes;
        let fits = at_most(
            "request_bytes",
            self.limits.request_bytes,
            if unsent == 0 { 0 } else { unsent + frame.len() },
        );
        let frame = self
            .limits
            .check_frame(&frame)
            .and(fits)
            .map_or_else(|error| rpc::failure(id, &error), |()| frame);
        self.outbox.push(frame, Class::Reply);
        // The last answer may let the connection close, even if it could not be queued.
        self.outbox.wake_driver();
    }

    /// Refuses a bad frame, and returns the requests of ours that fail with it.
    pub(crate) fn reject(&mut self, malformed: &Malformed) -> Vec<i64> {
        if malformed.subject != Subject::Unanswerable {
            tracing::warn!(error = %malformed.error, "bad frame");
        }
        let refusal = match &malformed.subject {
            Subject::Either(RequestId::Number(id)) if self.pending.contains_key(id) => {
                return vec![*id];
            }
            Subject::Request(id) | Subject::Either(id) if self.served.contains_key(id) => {
                Some(rpc::failure(&RequestId::Null, &malformed.error))
            }
            _ => malformed.refusal(),
        };
        refusal.into_iter().for_each(|frame| self.outbox.push(frame, Class::Refusal));
        match malformed.subject {
            Subject::Response(RequestId::Number(id)) => vec![id],
            Subject::Unknown => self.pending.keys().copied().collect(),
            _ => Vec::new(),
        }
    }

    /// Queues a custom notification. Returns true if a task must be started to deliver it.
    pub(crate) fn queue_notification(&mut self, call: Custom, bytes: usize) -> bool {
        // Counted with its place in the queue, so that a flood of tiny ones is bounded too.
        let bytes = bytes + size_of::<(Custom, usize)>();
        if let Err(error) = self.hold(bytes) {
            tracing::warn!(%error, "dropped a notification");
            return false;
        }
        let is_first = self.notifications.is_none();
        self.notifications.get_or_insert_default().push_back((call, bytes));
        is_first
    }

    /// The delivering task must end when this returns nothing.
    pub(crate) fn next_notification(&mut self) -> Option<Custom> {
        let Some((call, bytes)) = self.notifications.as_mut()?.pop_front() else {
            self.notifications = None;
            self.outbox.wake_driver();
            return None;
        };
        self.release(bytes);
        Some(call)
    }

    /// Fails once nothing that is sent can be answered.
    pub(crate) fn check_open(&self) -> Result<()> {
        self.ended.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn send_request(&mut self, id: i64, frame: String, pending: P) -> Result<()> {
        self.check_open()?;
        at_most("requests", self.limits.requests, self.pending.len() + 1)?;
        self.pending.insert(id, pending);
        self.outbox.push(frame, Class::Call);
        Ok(())
    }

    /// Sends a small request that gives something back, whatever the limits. Returns its id if an
    /// answer may still come.
    pub(crate) fn request_now<R: Request>(&mut self, params: &R, pending: P) -> Option<i64> {
        let id = self.ids.next();
        self.outbox.push(rpc::request(&id.into(), R::METHOD, params).ok()?, Class::Call);
        self.check_open().ok()?;
        self.pending.insert(id, pending);
        Some(id)
    }

    /// Sends a small notification without waiting for credit.
    pub(crate) fn notify<N: Notification>(&mut self, params: &N) {
        if let Ok(frame) = rpc::notification(N::METHOD, params) {
            self.outbox.push(frame, Class::Call);
        }
    }

    pub(crate) fn withdraw(&mut self, id: i64) {
        self.notify(&CancelRequestNotification::new(id));
    }
}

impl<P> Drop for Endpoint<P> {
    fn drop(&mut self) {
        self.release(self.held_bytes);
    }
}
