//! Locks, waits and panics, as the async layer deals with them everywhere.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};

use event_listener::{Event, listener};
use futures_util::FutureExt;
use futures_util::future::{Either, select};

use crate::error::{Error, Result};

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

/// Calls `attempt` now, and again whenever `event` is notified, until it gives a value.
///
/// A waiter holds no place in any line, so one that is parked or dropped delays nobody.
pub(crate) async fn wait_for<T>(event: &Event, mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        listener!(event => notified);
        // The event may have come between the attempt and the listener.
        if let Some(value) = attempt() {
            return value;
        }
        notified.await;
    }
}

/// Wakes all who [wait for](wait_for) `event`.
pub(crate) fn notify_all(event: &Event) {
    event.notify(usize::MAX);
}
