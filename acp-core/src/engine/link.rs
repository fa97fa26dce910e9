//! A machine behind its lock, as the async API uses it.

use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Poll, Waker, ready};
use std::time::Duration;

use acp_types::RequestId;
use futures_channel::oneshot;
use futures_util::future::{AbortRegistration, Abortable};
use serde::Serialize;

use super::endpoint::Ids;
use super::{Machine, Reply, ReplySender, guarded};
use crate::engine::outbox::{Class, Ticket};
use crate::{Error, Limits, Result, Runtime, rpc};

/// How long a sender that never has to wait may keep the driver from writing and reading.
const TIME_SLICE: Duration = Duration::from_millis(1);

/// Everything that touches the wire goes through one lock, so lock order is wire order, and a fence
/// is checked together with its send.
pub(crate) struct Link<M> {
    machine: Mutex<M>,
    ids: Ids,
    pub(crate) runtime: Arc<dyn Runtime>,
    pub(crate) limits: Arc<Limits>,
}

impl<M: Machine> Link<M> {
    pub(crate) fn new(mut machine: M, runtime: Arc<dyn Runtime>) -> Self {
        let (ids, limits) = (machine.rpc().ids.clone(), machine.rpc().limits.clone());
        Self { machine: Mutex::new(machine), ids, runtime, limits }
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, M> {
        super::lock(&self.machine)
    }

    /// The lock, for a call that may set a deadline.
    pub(crate) fn lock_at_now(&self) -> MutexGuard<'_, M> {
        let now = self.runtime.now();
        let mut machine = self.lock();
        machine.rpc().now = now;
        machine
    }

    pub(crate) fn wait<T>(
        &self,
        mut poll: impl FnMut(&mut M, &Waker) -> Poll<T>,
    ) -> impl Future<Output = T> {
        poll_fn(move |cx| poll(&mut self.lock(), cx.waker()))
    }

    /// Waits for credit for `bytes`, then runs `send`. A future that is dropped has sent nothing.
    ///
    /// `fence` runs first each time, and may fail the send or delay it. It is told whether the
    /// sender already stands in line, where delaying it would hold up everyone behind.
    pub(crate) fn send<T>(
        &self,
        bytes: usize,
        mut fence: impl FnMut(&mut M, &Waker, bool) -> Poll<Result<()>>,
        send: impl FnOnce(&mut M) -> Result<T>,
    ) -> impl Future<Output = Result<T>> {
        let (mut place, mut send) = (Place { link: self, ticket: None }, Some(send));
        poll_fn(move |cx| {
            let place = &mut place;
            let mut machine = self.lock_at_now();
            ready!(fence(&mut machine, cx.waker(), place.ticket.is_some()))?;
            let rpc = machine.rpc();
            ready!(rpc.outbox.poll_credit(&mut place.ticket, bytes, cx.waker()));
            if rpc.outbox.is_closed() {
                rpc.check_open()?;
            }
            Poll::Ready(send.take().expect("a finished future is not polled again")(&mut machine))
        })
    }

    /// As `send`, for what can be sent in a loop that never waits. Such a loop would keep the driver
    /// from writing its frames and from reading a cancel, so it yields now and then.
    pub(crate) async fn send_paced(
        &self,
        bytes: usize,
        fence: impl FnMut(&mut M, &Waker, bool) -> Poll<Result<()>>,
        send: impl FnOnce(&mut M) -> Result<()>,
    ) -> Result<()> {
        let driver_waited = self.send(bytes, fence, |machine| {
            send(machine)?;
            let rpc = machine.rpc();
            Ok(rpc.now.saturating_sub(rpc.driven_at))
        });
        if driver_waited.await? > TIME_SLICE {
            self.runtime.yield_now().await;
        }
        Ok(())
    }

    pub(crate) async fn notify(&self, method: &str, params: impl Serialize) -> Result<()> {
        let frame = rpc::notification(method, &params)?;
        self.limits.check_frame(&frame)?;
        let bytes = frame.len();
        let push = |machine: &mut M| {
            machine.rpc().outbox.push(frame, Class::Call);
            Ok(())
        };
        self.send_paced(bytes, Self::unfenced, push).await
    }

    pub(crate) fn unfenced(_: &mut M, _: &Waker, _: bool) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    pub(crate) fn encode_request(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<(i64, String)> {
        let id = self.ids.next();
        let frame = rpc::request(&id.into(), method, &params)?;
        self.limits.check_frame(&frame)?;
        Ok((id, frame))
    }

    /// Sends a request through `send` and waits for its answer. If the future is dropped before it
    /// has the answer, the machine is told.
    pub(crate) async fn call(
        &self,
        (id, frame): (i64, String),
        fence: impl FnMut(&mut M, &Waker, bool) -> Poll<Result<()>>,
        send: impl FnOnce(&mut M, i64, String, ReplySender) -> Result<()>,
    ) -> Result<Reply> {
        let (sender, receiver) = oneshot::channel();
        let mut waiting = Waiting { link: self, id: Some(id) };
        let answer =
            match self.send(frame.len(), fence, |machine| send(machine, id, frame, sender)).await {
                Ok(()) => receiver
                    .await
                    .unwrap_or_else(|_| Err(Error::disconnected("the connection has ended"))),
                Err(error) => Err(error),
            };
        waiting.id = None;
        answer
    }

    /// Runs a request's handler and answers with what comes of it, be that a panic or an abort.
    pub(crate) async fn serve<T: Serialize>(
        &self,
        id: &RequestId,
        abort: AbortRegistration,
        handler: impl Future<Output = Result<T>>,
    ) {
        let frame = guarded(async {
            let result = Abortable::new(handler, abort).await;
            Ok(rpc::response(
                id,
                &result.map_err(|_| Error::cancelled("the request was cancelled"))??,
            ))
        });
        match frame.await {
            Ok(frame) => self.lock().rpc().answer(id, frame),
            Err(error) => self.lock().rpc().fail(id, &error),
        }
    }
}

/// A place in the line for credit, given up when its sender is dropped.
struct Place<'a, M: Machine> {
    link: &'a Link<M>,
    ticket: Option<Ticket>,
}

impl<M: Machine> Drop for Place<'_, M> {
    fn drop(&mut self) {
        if self.ticket.is_some() {
            self.link.lock().rpc().outbox.leave(self.ticket.take());
        }
    }
}

struct Waiting<'a, M: Machine> {
    link: &'a Link<M>,
    id: Option<i64>,
}

impl<M: Machine> Drop for Waiting<'_, M> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.link.lock_at_now().abandon(id);
        }
    }
}
