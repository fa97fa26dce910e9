//! How a client gets its next socket.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;

use crate::runtime::{BoxFuture, Runtime};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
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
    /// How many attempts were made since the link was last up.
    attempts: u32,
    pub(super) last_failure: Option<io::Error>,
    /// Since when every attempt has found that nothing listens at the address.
    deserted_since: Option<Duration>,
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
            attempts: 0,
            last_failure: None,
            deserted_since: None,
        }
    }

    /// The link is up again, or the network may be another: earlier failures say nothing any more.
    pub(super) fn start_afresh(&mut self) {
        (self.attempt, self.attempts, self.deserted_since) = (None, 0, None);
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
                Err(DialError::Passing(error)) if !self.is_deserted(&error) => {
                    tracing::debug!(%error, "cannot resume yet");
                    self.last_failure = Some(error);
                }
                Err(DialError::Passing(error) | DialError::Final(error)) => {
                    return Poll::Ready(Err(error));
                }
            }
        }
    }

    /// The pause is partly random, so that the clients of a server do not all come back at once.
    fn next_attempt(&mut self) -> BoxFuture<'static, Result<S, DialError>> {
        let longest = FIRST_PAUSE.saturating_mul(1 << self.attempts.min(16)).min(LONGEST_PAUSE);
        self.attempts = self.attempts.saturating_add(1);
        let pause = longest / 200 * (100 + (self.runtime.random() % 100) as u32);
        let (pause, dial) = (self.runtime.sleep(pause), (self.dial)());
        Box::pin(pause.then(|()| dial))
    }

    /// A machine that answers "nobody here" has lost the server's process, and the connection with it.
    /// But the same comes from a tunnel that is being set up again, so that gets some time.
    fn is_deserted(&mut self, error: &io::Error) -> bool {
        let now = self.runtime.now();
        if error.kind() != io::ErrorKind::ConnectionRefused {
            self.deserted_since = None;
            return false;
        }
        now - *self.deserted_since.get_or_insert(now) >= self.lease.saturating_mul(2)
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
