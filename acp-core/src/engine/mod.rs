//! What the agent and the client share: a machine behind one lock, and the driver that feeds it.

mod driver;
mod endpoint;
mod input;
mod link;
mod timers;
mod wakers;

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{Either, select};

pub(crate) use self::driver::{Role, drive};
pub(crate) use self::endpoint::{Budget, Endpoint, OnCancel};
pub(crate) use self::input::{Decode, Input, Reply, ReplySender};
pub(crate) use self::link::Link;
pub(crate) use self::timers::Timers;
pub(crate) use self::wakers::Wakers;
use crate::{Error, Result};

/// One side of a connection, without I/O: frames and time in; frames, tasks and deadlines out.
pub(crate) trait Machine: Send + 'static {
    /// A decoded request or notification of the protocol.
    type Call;
    /// What is remembered of a request that was sent.
    type Pending;
    /// Work that runs user code, and so must be spawned.
    type Task;

    fn rpc(&mut self) -> &mut Endpoint<Self::Pending>;

    fn handle(&mut self, input: Input<Self::Call>);

    /// Fires what is due at `rpc().now`, and returns the next deadline.
    fn handle_timeouts(&mut self) -> Option<Duration>;

    /// No more input comes. A second call changes nothing.
    fn handle_end(&mut self, cause: Error);

    /// Nobody waits for the answer to request `id` any more.
    fn abandon(&mut self, id: i64);

    fn poll_task(&mut self) -> Option<Self::Task>;

    fn wants_input(&self) -> bool;

    /// Whether the connection may close once the outbox is written.
    fn is_done(&self) -> bool;
}

/// No user code runs under these locks, and refusing a poisoned one would only spread a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs user code, and turns its panic into an error. The panic's text stays out of the error.
pub(crate) async fn guarded<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work)
        .catch_unwind()
        .await
        .unwrap_or_else(|_| Err(Error::other("the handler panicked")))
}

/// Runs `work` until `stop` gives its reason. `stop` is asked first, so `work` never runs after it.
pub(crate) async fn until<T>(
    stop: impl Future<Output = Error>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    match select(pin!(stop), pin!(work)).await {
        Either::Left((reason, _)) => Err(reason),
        Either::Right((result, _)) => result,
    }
}
