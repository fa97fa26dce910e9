//! Work that a turn waits for before it is answered.

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_channel::oneshot;
use tracing::Instrument;

use super::Turn;
use crate::engine::{guarded, lock, until};
use crate::{BoxFuture, Error, Result};

pub(super) type Cleanup = Box<dyn FnOnce(Turn) -> BoxFuture<'static, Result<()>> + Send>;

/// Says that something of the turn's has not stopped yet. From [`Turn::hold`].
///
/// The turn is answered only once every hold is dropped. Until then a hold works as a [`Turn`] that
/// can still send last updates. If it outlasts [`Limits::settle`](crate::Limits::settle), the prompt
/// is answered with an error and the session stays busy.
#[derive(Debug)]
#[must_use = "the turn waits only while the hold is kept"]
pub struct Hold {
    turn: Turn,
    is_counted: bool,
}

impl Deref for Hold {
    type Target = Turn;

    fn deref(&self) -> &Turn {
        &self.turn
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.is_counted {
            self.link().lock().release_hold(self.session().id());
        }
    }
}

impl Turn {
    /// Whether the turn has been cancelled, or has ended in any other way.
    pub fn is_cancelled(&self) -> bool {
        !self.link().lock().is_running(self.session().id(), self.shared.number)
    }

    /// Completes when the turn is cancelled, or ends in any other way. This is for work on other
    /// tasks; the handler itself is simply dropped.
    pub async fn cancelled(&self) {
        self.stopped().await;
    }

    /// Delays the turn's answer until the hold is dropped.
    ///
    /// Give it to a backend that runs elsewhere, have that stop on [`cancelled`](Self::cancelled),
    /// and drop it when it has.
    pub fn hold(&self) -> Hold {
        let is_counted = self.link().lock().hold(self.session().id(), self.shared.number);
        Hold { turn: self.with_last_words(), is_counted }
    }

    /// Runs `cleanup` when the turn ends, however it ends, and before it is answered.
    ///
    /// Clean-ups run after the handler is gone, the latest first. They may send last updates through
    /// the handle that they are given. An error from one is only logged.
    pub fn defer<F>(&self, cleanup: impl FnOnce(Self) -> F + Send + 'static)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let cleanup: Cleanup = Box::new(|turn| Box::pin(cleanup(turn)));
        if let Some(waiting) = &mut *lock(&self.shared.cleanups) {
            return waiting.push(cleanup);
        }
        let hold = self.hold();
        self.link().runtime.spawn(Box::pin(async move { hold.clean_up(cleanup).await }));
    }

    /// Runs `work` on a task of its own, which is dropped when the turn ends. The returned future
    /// gives its result, and need not be awaited.
    pub fn spawn<T, W>(&self, work: W) -> impl Future<Output = Result<T>> + Send + use<T, W>
    where
        T: Send + 'static,
        W: Future<Output = Result<T>> + Send + 'static,
    {
        let turn = self.clone();
        self.run_to_its_end(async move { until(turn.stopped(), work).await })
    }

    /// Runs `job` on a thread where it may block.
    ///
    /// A thread cannot be stopped, so a cancelled turn waits for it. A long job should keep a clone
    /// of the turn and check [`is_cancelled`](Self::is_cancelled).
    pub async fn blocking<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        let hold = self.hold();
        if hold.is_counted && (self.has_last_words || !self.is_cancelled()) {
            self.link().runtime.spawn_blocking(Box::new(move || {
                let result = catch_unwind(AssertUnwindSafe(job));
                sender.send(result.map_err(|_| Error::other("the blocking job panicked"))).ok();
                drop(hold);
            }));
        } else {
            sender.send(Err(self.stopped().await)).ok();
        }
        let result =
            receiver.await.unwrap_or_else(|_| Err(Error::other("the blocking job did not start")));
        self.session().yielding(result).await
    }

    /// Runs `work` on a task of its own, which the turn waits for and nothing interrupts.
    pub(super) fn run_to_its_end<T, W>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T>> + Send + use<T, W>
    where
        T: Send + 'static,
        W: Future<Output = Result<T>> + Send + 'static,
    {
        let (sender, receiver) = oneshot::channel();
        let hold = self.hold();
        let task = async move {
            sender.send(guarded(work).await).ok();
            drop(hold);
        };
        self.link().runtime.spawn(Box::pin(task.in_current_span()));
        async {
            receiver.await.unwrap_or_else(|_| Err(Error::other("the runtime is shutting down")))
        }
    }

    pub(super) fn stopped(&self) -> impl Future<Output = Error> {
        self.link().wait(|machine, waker| {
            machine.poll_stopped(self.session().id(), self.shared.number, waker)
        })
    }

    /// Any that is deferred after this runs at once, under a hold.
    pub(super) fn take_cleanups(&self) -> Vec<Cleanup> {
        lock(&self.shared.cleanups).take().unwrap_or_default()
    }

    pub(super) async fn clean_up(&self, cleanup: Cleanup) {
        if let Err(error) = guarded(async { cleanup(self.with_last_words()).await }).await {
            tracing::warn!(code = %error.code(), "a clean-up failed");
        }
    }

    fn with_last_words(&self) -> Self {
        Self { shared: self.shared.clone(), has_last_words: true }
    }
}
