//! How a client gets its next socket.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;

use super::patience::Attempts;
use crate::runtime::{BoxFuture, Runtime};

/// How often the time of day is compared, to notice a suspend.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// After a suspend, the time to read what came before it. That may be the connection's proper end.
const TIME_TO_READ: Duration = Duration::from_millis(250);

/// Why an attempt to resume gave no socket.
#[derive(Debug)]
pub enum DialError {
    /// The next attempt may do better.
    Passing(io::Error),
    /// The server has refused, and would again.
    Final(io::Error),
}

pub(super) type Dial<S> = Box<dyn FnMut() -> BoxFuture<'static, Result<S, DialError>> + Send>;

pub(super) struct Dialer<S> {
    dial: Dial<S>,
    runtime: Arc<dyn Runtime>,
    lease: Duration,
    attempt: Option<BoxFuture<'static, Result<S, DialError>>>,
    attempts: Attempts,
    pub(super) last_failure: Option<io::Error>,
    wake_up: BoxFuture<'static, ()>,
}

impl<S: 'static> Dialer<S> {
    pub(super) fn new(dial: Dial<S>, runtime: Arc<dyn Runtime>, lease: Duration) -> Self {
        Self {
            dial,
            wake_up: Box::pin(next_wake_up(runtime.clone(), lease)),
            runtime,
            lease,
            attempt: None,
            attempts: Attempts::default(),
            last_failure: None,
        }
    }

    /// The link is up again, or the network may be another: earlier failures say nothing any more.
    pub(super) fn start_afresh(&mut self) {
        (self.attempt, self.attempts) = (None, Attempts::default());
    }

    /// Whether this process has slept for so long that the server has given its socket up.
    pub(super) fn has_woken_up(&mut self, cx: &mut Context<'_>) -> bool {
        let mut has_woken_up = false;
        while self.wake_up.poll_unpin(cx).is_ready() {
            self.wake_up = Box::pin(next_wake_up(self.runtime.clone(), self.lease));
            self.start_afresh();
            has_woken_up = true;
        }
        has_woken_up
    }

    /// Tries until there is a socket, or no hope of one.
    pub(super) fn poll_socket(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<S>> {
        loop {
            let attempt = self.attempt.take().unwrap_or_else(|| self.next_attempt());
            let outcome = ready!(self.attempt.insert(attempt).poll_unpin(cx));
            self.attempt = None;
            match outcome {
                Ok(socket) => return Poll::Ready(Ok(socket)),
                Err(DialError::Passing(error))
                    if !self.attempts.is_deserted(&error, self.lease, self.runtime.now()) =>
                {
                    tracing::debug!(%error, "cannot resume yet");
                    self.last_failure = Some(error);
                }
                Err(DialError::Passing(error) | DialError::Final(error)) => {
                    return Poll::Ready(Err(error));
                }
            }
        }
    }

    fn next_attempt(&mut self) -> BoxFuture<'static, Result<S, DialError>> {
        let pause = self.attempts.next_pause(self.runtime.random());
        let (pause, dial) = (self.runtime.sleep(pause), (self.dial)());
        Box::pin(pause.then(|()| dial))
    }
}

/// On some systems, monotonic time stands still during a suspend. The time of day never does.
async fn next_wake_up(runtime: Arc<dyn Runtime>, lease: Duration) {
    loop {
        let before = runtime.wall_time();
        runtime.sleep(LOOK_EVERY).await;
        let passed = runtime.wall_time().duration_since(before).unwrap_or_default();
        if passed.saturating_sub(LOOK_EVERY) > lease {
            return runtime.sleep(TIME_TO_READ).await;
        }
    }
}
