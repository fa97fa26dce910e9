//! The JSON-RPC bookkeeping of one connection: who is owed an answer, in both directions.
//!
//! An agent and a client have one each, and a proxy has two.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use acp_types::{CancelRequestNotification, Method, Notification, Request, RequestId, SessionId};
use serde::Serialize;

use super::encode;
use super::input::CustomCall;
use super::message::{Malformed, Subject};
use super::outbox::{Class, Outbox};
use crate::budget::{Account, Reservation};
use crate::error::{Error, Result};
use crate::limits::{Limits, at_most};
use crate::telemetry;

/// Gives out a connection's request ids. None is used twice, so a late answer cannot meet a new
/// request. Clones share the count, so that a request can be serialized before any lock is taken.
#[derive(Clone, Debug, Default)]
pub(crate) struct RequestIds(Arc<AtomicI64>);

impl RequestIds {
    pub(crate) fn next(&self) -> i64 {
        self.0.fetch_add(1, Ordering::Relaxed)
    }

    pub(crate) fn has_given_out(&self, id: i64) -> bool {
        (0..self.0.load(Ordering::Relaxed)).contains(&id)
    }

    /// The frame for a request, and its id.
    pub(crate) fn encode(
        &self,
        method: &str,
        params: &impl Serialize,
        limits: &Limits,
    ) -> Result<(i64, String)> {
        let id = self.next();
        let frame = encode::request(&id.into(), method, params)?;
        limits.check_frame(&frame)?;
        Ok((id, frame))
    }
}

fn id_in_flight() -> Error {
    Error::invalid_request("a request with this id is in flight")
}

/// `P` is what its owner remembers of a request that it has sent, and `S` of one that it serves.
#[derive(Debug)]
pub(crate) struct Endpoint<P, S> {
    pub(crate) limits: Arc<Limits>,
    pub(crate) account: Account,
    pub(crate) outbox: Outbox,
    pub(crate) ids: RequestIds,
    /// The requests that we sent, by id.
    pub(crate) pending: BTreeMap<i64, P>,
    /// Why no more input comes.
    pub(crate) ended: Option<Error>,
    served: BTreeMap<RequestId, (S, Reservation)>,
    /// Custom notifications. They wait here while someone hands them over one by one.
    notifications: Option<VecDeque<(CustomCall, Reservation)>>,
}

impl<P, S> Endpoint<P, S> {
    pub(crate) fn new(limits: Arc<Limits>, account: Account) -> Self {
        Self {
            limits,
            outbox: Outbox::new(account.empty()),
            account,
            ids: RequestIds::default(),
            pending: BTreeMap::new(),
            ended: None,
            served: BTreeMap::new(),
            notifications: None,
        }
    }

    /// A peer that does not read its refusals is no longer read either.
    pub(crate) fn wants_input(&self) -> bool {
        self.ended.is_none() && self.outbox.unsent_bytes(Class::Refusal) <= self.limits.unsent_bytes
    }

    /// Whether a call may be queued now. The protocol has no flow control, so senders wait for this.
    pub(crate) fn has_room(&self) -> bool {
        self.outbox.unsent_bytes(Class::Call) < self.limits.unsent_bytes.max(1)
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.served.is_empty() && self.notifications.is_none()
    }

    /// Fails once nothing that is sent can be answered.
    pub(crate) fn check_open(&self) -> Result<()> {
        self.ended.clone().map_or(Ok(()), Err)
    }

    /// Whether as many requests are in flight as may be.
    pub(crate) fn is_full(&self) -> bool {
        self.served.len() + self.outbox.unsent_replies() >= self.limits.requests
    }

    /// Says which session a request names, before it is admitted or refused. `session` is called only
    /// if the transport cares.
    pub(crate) fn route_answer(
        &mut self,
        id: &RequestId,
        method: Option<Method>,
        session: impl FnOnce() -> Option<SessionId>,
    ) {
        if self.outbox.is_routing()
            && !self.served.contains_key(id)
            && let Some(session) = session()
        {
            self.outbox.route_answer(id, method, session);
        }
    }

    /// Takes a request that holds `bytes` into service, or refuses it and returns false.
    pub(crate) fn admit(&mut self, id: &RequestId, bytes: usize, note: S) -> bool {
        self.try_admit(id, bytes, note).inspect_err(|error| self.refuse(id, error)).is_ok()
    }

    /// As [`admit`](Self::admit), but the refusal is left to the caller.
    pub(crate) fn try_admit(&mut self, id: &RequestId, bytes: usize, note: S) -> Result<()> {
        if self.served.contains_key(id) {
            return Err(id_in_flight());
        }
        if self.is_full() {
            return Err(Error::limit("requests", self.limits.requests));
        }
        self.served.insert(id.clone(), (note, self.account.reserve(bytes)?));
        Ok(())
    }

    /// Answers a request without taking it into service.
    pub(crate) fn refuse(&mut self, id: &RequestId, error: &Error) {
        telemetry::refused(error);
        // With its own id, the refusal of a repeat would pass for the first request's answer (GAP-8).
        if self.served.contains_key(id) {
            self.outbox.push(encode::failure(&RequestId::Null, &id_in_flight()), Class::Refusal);
        } else {
            self.outbox.push_answer(id, encode::failure(id, error), Class::Refusal);
        }
    }

    /// Refuses a request that was in service. Unlike an answer, this frees its place at once.
    pub(crate) fn evict(&mut self, id: &RequestId, error: &Error) -> Option<S> {
        let note = self.forget(id)?;
        self.refuse(id, error);
        Some(note)
    }

    /// Takes a request out of service with no word to the peer.
    pub(crate) fn forget(&mut self, id: &RequestId) -> Option<S> {
        self.served.remove(id).map(|(note, _)| note)
    }

    /// The note on a request that is being served.
    pub(crate) fn served_mut(&mut self, id: &RequestId) -> Option<&mut S> {
        self.served.get_mut(id).map(|(note, _)| note)
    }

    /// Hands over what a request counts as holding, for one whose params outlive its answer.
    pub(crate) fn take_reservation(&mut self, id: &RequestId) -> Reservation {
        let none = self.account.empty();
        match self.served.get_mut(id) {
            Some((_, reservation)) => std::mem::replace(reservation, none),
            None => none,
        }
    }

    pub(crate) fn all_served(&self) -> impl Iterator<Item = (&RequestId, &S)> {
        self.served.iter().map(|(id, (note, _))| (id, note))
    }

    /// Sends `frame` as the one answer to `id`, and returns the note on it. A second answer to the
    /// same request is dropped (RPC-2).
    pub(crate) fn answer(&mut self, id: &RequestId, frame: String) -> Option<S> {
        self.answer_with(id, |_| frame)
    }

    /// As [`answer`](Self::answer), with a frame that depends on the note.
    pub(crate) fn answer_with(
        &mut self,
        id: &RequestId,
        frame: impl FnOnce(&mut S) -> String,
    ) -> Option<S> {
        let (mut note, _) = self.served.remove(id)?;
        let frame = frame(&mut note);
        // Small requests can have large replies, so those are held to the same limit.
        let unsent = self.outbox.unsent_bytes(Class::Reply);
        let total = if unsent == 0 { 0 } else { unsent + frame.len() };
        let fits = at_most("request_bytes", self.limits.request_bytes, total);
        let frame = match self.limits.check_frame(&frame).and(fits) {
            Ok(()) => frame,
            Err(error) => encode::failure(id, &error),
        };
        self.outbox.push_answer(id, frame, Class::Reply);
        Some(note)
    }

    pub(crate) fn respond<T: Serialize>(&mut self, id: &RequestId, result: Result<T>) -> Option<S> {
        match result {
            Ok(result) => self.answer(id, encode::response(id, &result)),
            Err(error) => self.fail(id, &error),
        }
    }

    pub(crate) fn fail(&mut self, id: &RequestId, error: &Error) -> Option<S> {
        telemetry::refused(error);
        self.answer(id, encode::failure(id, error))
    }

    /// Answers all that is being served with `error`, and returns it.
    pub(crate) fn fail_all(&mut self, error: &Error) -> Vec<(RequestId, S)> {
        let ids: Vec<_> = self.served.keys().cloned().collect();
        ids.into_iter().filter_map(|id| self.fail(&id, error).map(|note| (id, note))).collect()
    }

    /// Refuses a bad frame, and returns the requests of ours that fail with it.
    pub(crate) fn reject(&mut self, malformed: &Malformed) -> Vec<i64> {
        if malformed.subject != Subject::Unanswerable {
            tracing::warn!(error = %malformed.error, "bad frame");
        }
        if let Subject::Either(RequestId::Number(id)) = malformed.subject
            && self.pending.contains_key(&id)
        {
            return vec![id];
        }
        self.refuse_malformed(malformed);
        match malformed.subject {
            Subject::Response(RequestId::Number(id)) => vec![id],
            Subject::Unknown => self.pending.keys().copied().collect(),
            _ => Vec::new(),
        }
    }

    /// Sends the refusal that a bad frame is owed, if any, and never under an id that is in flight.
    pub(crate) fn refuse_malformed(&mut self, malformed: &Malformed) {
        let refusal = match &malformed.subject {
            Subject::Request(id) | Subject::Either(id) if self.served.contains_key(id) => {
                Some(encode::failure(&RequestId::Null, &malformed.error))
            }
            _ => malformed.refusal(),
        };
        refusal.into_iter().for_each(|frame| self.outbox.push(frame, Class::Refusal));
    }

    /// Queues a custom notification. Returns true if nobody is handing them over yet.
    pub(crate) fn queue_notification(&mut self, call: CustomCall, bytes: usize) -> bool {
        // Counted with its place in the queue, so that a flood of tiny ones is bounded too.
        let reserved = self.account.reserve(bytes + 2 * size_of::<(CustomCall, Reservation)>());
        let Ok(reservation) =
            reserved.inspect_err(|error| tracing::warn!(%error, "dropped a notification"))
        else {
            return false;
        };
        let is_first = self.notifications.is_none();
        self.notifications.get_or_insert_default().push_back((call, reservation));
        is_first
    }

    /// Whoever hands them over must stop when this returns nothing.
    pub(crate) fn next_notification(&mut self) -> Option<CustomCall> {
        let next = self.notifications.as_mut()?.pop_front();
        if next.is_none() {
            self.notifications = None;
        }
        next.map(|(call, _)| call)
    }

    /// Queues a request that [`RequestIds::encode`] has made.
    pub(crate) fn send_request(&mut self, (id, frame): (i64, String), pending: P) -> Result<()> {
        self.await_answer(id, pending)?;
        self.outbox.push(frame, Class::Call);
        Ok(())
    }

    /// For a request that the caller queues next, unless this fails.
    pub(crate) fn await_answer(&mut self, id: i64, pending: P) -> Result<()> {
        self.check_open()?;
        at_most("requests", self.limits.requests, self.pending.len() + 1)?;
        self.pending.insert(id, pending);
        Ok(())
    }

    /// Sends a small request that gives something back, whatever the limits. Returns its id if an
    /// answer may still come.
    pub(crate) fn request_now<R: Request>(&mut self, params: &R, pending: P) -> Option<i64> {
        let id = self.ids.next();
        self.outbox.push(encode::request(&id.into(), R::METHOD, params).ok()?, Class::Call);
        self.check_open().ok()?;
        self.pending.insert(id, pending);
        Some(id)
    }

    /// Sends a small notification without waiting for room.
    pub(crate) fn notify<N: Notification>(&mut self, params: &N) {
        self.notify_in(None, params);
    }

    pub(crate) fn notify_in<N: Notification>(&mut self, session: Option<&SessionId>, params: &N) {
        if let Ok(frame) = encode::notification(N::METHOD, params) {
            self.outbox.push_in(session, frame, Class::Call);
        }
    }

    /// Tells the peer that the answer to our request `id` is no longer wanted.
    pub(crate) fn withdraw(&mut self, id: i64) {
        self.notify(&CancelRequestNotification::new(id));
    }
}
