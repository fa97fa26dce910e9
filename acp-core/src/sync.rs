//! Locks, waits and panics, as the async layer deals with them everywhere.

use std::cell::RefCell;
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::thread::LocalKey;

use event_listener::{Event, listener};
use futures_util::FutureExt;
use pin_project_lite::pin_project;

use crate::error::{Error, Result};

/// No user code runs under these locks, and refusing a poisoned one would only spread a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs user code, and turns its panic into an error. The panic's text stays out of the error.
pub(crate) fn guarded<T>(work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
    let caught = AssertUnwindSafe(work).catch_unwind();
    caught.map(|result| result.unwrap_or_else(|_| Err(Error::other("the handler panicked"))))
}

/// Runs `work` until `stop` gives its reason. `stop` is asked first, so `work` never runs after it.
pub(crate) fn until<T>(
    stop: impl Future<Output = Error>,
    work: impl Future<Output = Result<T>>,
) -> impl Future<Output = Result<T>> {
    Until { stop, work }
}

pin_project! {
    /// An `async fn` would keep room for both futures twice, and so double at each level of nesting.
    struct Until<S, W> {
        #[pin]
        stop: S,
        #[pin]
        work: W,
    }
}

impl<T, S: Future<Output = Error>, W: Future<Output = Result<T>>> Future for Until<S, W> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let this = self.project();
        match this.stop.poll(cx) {
            Poll::Ready(reason) => Poll::Ready(Err(reason)),
            Poll::Pending => this.work.poll(cx),
        }
    }
}

/// Runs `work` with `value` in `slot` for as long as it is being polled, on whichever thread that is.
pub(crate) async fn with_local<V: Clone + 'static, T>(
    slot: &'static LocalKey<RefCell<Option<V>>>,
    value: &V,
    work: impl Future<Output = T>,
) -> T {
    /// Puts the enclosing value back, after a panic too.
    struct Enclosing<V: 'static>(&'static LocalKey<RefCell<Option<V>>>, Option<V>);

    impl<V> Drop for Enclosing<V> {
        fn drop(&mut self) {
            self.0.set(self.1.take());
        }
    }

    let mut work = pin!(work);
    poll_fn(|cx| {
        let _enclosing = Enclosing(slot, slot.replace(Some(value.clone())));
        work.as_mut().poll(cx)
    })
    .await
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
