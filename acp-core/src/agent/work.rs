//! Work that a turn waits for before it is answered.

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use acp_types::Meta;
use async_lock::{Semaphore, SemaphoreGuardArc};
use futures_channel::oneshot;
use futures_util::FutureExt;
use tracing::Instrument;

use super::machine::Fence;
use super::tool_effect::Unstoppable;
use super::turn::{Cleanup, Turn};
use crate::error::{Error, Result};
use crate::sync::{guarded, lock, until};

/// The part of a server's threads for blocking jobs that one turn may use.
const TURNS_PER_POOL: usize = 8;

/// Says that something of the turn's has not stopped yet. From [`Turn::hold`].
///
/// The turn is answered only once every hold is dropped, and a clone is a hold too. Until then a hold
/// works as a [`Turn`] that can still send last updates. If it outlasts
/// [`Limits::settle`](crate::Limits::settle), the prompt is answered with an error and the session
/// stays busy.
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

impl Clone for Hold {
    fn clone(&self) -> Self {
        self.turn.hold()
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.is_counted {
            self.session().shared.with(|machine| machine.release_hold(self.shared.ticket));
        }
    }
}

/// What remains to be done once the handler is gone. The turn waits for it.
pub(super) struct Cleanups {
    hold: Hold,
    cleanups: Vec<Cleanup>,
}

impl Cleanups {
    pub(super) async fn run(self) {
        for cleanup in self.cleanups.into_iter().rev() {
            self.hold.clean_up(cleanup).await;
        }
        self.hold.release_terminals();
    }
}

impl Turn {
    /// Whether the turn has been cancelled, or has ended in any other way.
    pub fn is_cancelled(&self) -> bool {
        !self.session().shared.read(|machine| machine.is_wanted(self.shared.ticket))
    }

    /// Completes when the turn is cancelled, or ends in any other way. This is for work on other
    /// tasks; the handler itself is simply dropped.
    pub async fn cancelled(&self) {
        self.stopped().await;
    }

    /// The `_meta` of the `session/cancel` that has stopped the turn.
    pub fn cancel_meta(&self) -> Option<Meta> {
        self.session().shared.read(|machine| machine.cancel_of(self.shared.ticket)?.meta.clone())
    }

    /// Delays the turn's answer until the hold is dropped.
    ///
    /// Give it to a backend that runs elsewhere, have that stop on [`cancelled`](Self::cancelled),
    /// and drop it when it has.
    pub fn hold(&self) -> Hold {
        let ticket = self.shared.ticket;
        let is_counted = self.session().shared.with(|machine| machine.hold(ticket));
        Hold { turn: self.behind_hold(), is_counted }
    }

    /// For a hold that the machine has counted already.
    pub(super) fn adopt_hold(&self) -> Hold {
        Hold { turn: self.behind_hold(), is_counted: true }
    }

    fn behind_hold(&self) -> Self {
        Self { shared: self.shared.clone(), fence: Fence::Hold(self.shared.ticket) }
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
        self.runtime().spawn(Box::pin(async move { hold.clean_up(cleanup).await }));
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
    /// of the turn and check [`is_cancelled`](Self::is_cancelled). Past
    /// [`Limits::blocking_jobs`](crate::Limits::blocking_jobs), a job waits for others to end.
    ///
    /// # Errors
    ///
    /// If the turn ends before the job has started, or the job panics.
    pub async fn blocking<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let _step = self.session().yielding(Unstoppable::begin()).await?;
        let (hold, (sender, receiver)) = (self.hold(), oneshot::channel());
        // Registered work may block while the turn settles, to save what it has.
        let outlasts_turn = matches!(self.fence, Fence::Hold(_)) && hold.is_counted;
        // The wait is a task of its own, because a waiter that is parked would stall those behind it.
        self.runtime().spawn(Box::pin(async move {
            let permits = match outlasts_turn {
                true => Ok(hold.thread_permits().await),
                false => until(hold.stopped(), hold.thread_permits().map(Ok)).await,
            };
            match permits {
                Ok(_) if sender.is_canceled() => {}
                Ok(permits) => {
                    hold.session().shared.runtime.clone().spawn_blocking(Box::new(move || {
                        let result = catch_unwind(AssertUnwindSafe(job));
                        sender
                            .send(result.map_err(|_| Error::other("the blocking job panicked")))
                            .ok();
                        drop((permits, hold));
                    }))
                }
                Err(error) => drop(sender.send(Err(error))),
            }
        }));
        let unstarted = |_| Err(Error::other("the blocking job did not start"));
        self.session().yielding(receiver.await.unwrap_or_else(unstarted)).await
    }

    /// One of the turn's own share, and one of the server's.
    async fn thread_permits(&self) -> [SemaphoreGuardArc; 2] {
        let share = self.limits().blocking_jobs.div_ceil(TURNS_PER_POOL).max(1);
        let own = self.shared.threads.get_or_init(|| Arc::new(Semaphore::new(share)));
        [own.acquire_arc().await, self.session().server().threads.acquire_arc().await]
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
        self.runtime().spawn(Box::pin(task.in_current_span()));
        async {
            receiver.await.unwrap_or_else(|_| Err(Error::other("the runtime is shutting down")))
        }
    }

    pub(super) async fn stopped(&self) -> Error {
        self.session().shared.stopped(self.shared.ticket).await;
        Error::turn_is_over()
    }

    /// Call it when the handler is gone. A clean-up that is deferred after this runs at once.
    pub(super) fn take_cleanups(&self) -> Option<Cleanups> {
        let cleanups = lock(&self.shared.cleanups).take().unwrap_or_default();
        let is_needed = !cleanups.is_empty() || self.shared.terminals.get().is_some();
        is_needed.then(|| Cleanups { hold: self.hold(), cleanups })
    }
}

impl Hold {
    async fn clean_up(&self, cleanup: Cleanup) {
        if let Err(error) = guarded(async { cleanup(self.turn.clone()).await }).await {
            tracing::warn!(code = %error.code(), "a clean-up failed");
        }
    }
}
