//! Trying a request again, and giving the connection up.

use std::io;
use std::sync::atomic::Ordering;
use std::time::Duration;

use acp_core::resumable::{Attempts, DialError, Patience};
use acp_core::{Runtime, TokioRuntime};
use tokio::time::{Instant, sleep, timeout};

use super::shared::Shared;

/// The failures of one request, or of one stream. A resumable connection waits for its server as a
/// WebSocket does, and any other for a lease.
pub(super) struct Retries<'a> {
    shared: &'a Shared,
    started: Instant,
    attempts: Attempts,
    /// With the connection's count of successes at that time.
    failing_since: Option<(Instant, u64)>,
}

impl<'a> Retries<'a> {
    pub(super) fn new(shared: &'a Shared) -> Self {
        Self { shared, started: Instant::now(), attempts: Attempts::default(), failing_since: None }
    }

    /// How long the next attempt on a resumable connection may wait for a response. A first one must be given
    /// up while there is still time for another within the server's lease. Later ones may have to open a
    /// socket first.
    pub(super) fn patience(&self) -> Duration {
        let limits = &self.shared.limits;
        match self.failing_since {
            None => limits.lease,
            Some(_) => limits.lease.max(limits.handshake),
        }
    }

    /// Waits until it is time for the next attempt, or fails if there is to be none.
    pub(super) async fn pause(&mut self, failure: DialError) -> io::Result<()> {
        let cause = match failure {
            DialError::Passing(cause) => cause,
            DialError::Final(cause) => return Err(lost(self.shared, &cause)),
        };
        // A proxy may cut any stream now and then, or refuse one request while others pass. That is nothing to
        // tell a user.
        let is_repeated = self.failing_since.is_some() || cause.kind() == io::ErrorKind::TimedOut;
        let successes = self.shared.successes.load(Ordering::Relaxed);
        let (since, successes_then) =
            *self.failing_since.get_or_insert((Instant::now(), successes));
        let (failing_for, is_down) = (since.elapsed(), is_repeated && successes == successes_then);
        let (limits, is_resumable) = (&self.shared.limits, self.shared.is_resumable);
        if is_resumable && let Err(end) = Patience::new(limits).check(failing_for) {
            return Err(lost(self.shared, &io::Error::new(end.kind(), format!("{end}; {cause}"))));
        }
        if self.attempts.is_deserted(&cause, limits.lease, self.started.elapsed())
            || (!is_resumable && failing_for >= limits.lease)
        {
            return Err(lost(self.shared, &cause));
        }
        tracing::debug!(%cause, "a request has failed, and will be made again");
        let pause = self.attempts.next_pause(TokioRuntime::current().random());
        if is_resumable && is_down {
            self.set_away(true);
            // When any request gets through, the others need not wait.
            timeout(pause, self.shared.is_away.subscribe().wait_for(|is_away| !is_away)).await.ok();
        } else {
            sleep(pause).await;
        }
        Ok(())
    }

    /// The server has answered. The pauses still grow, in case it hangs up each time.
    pub(super) fn note_answer(&mut self) {
        self.failing_since = None;
        self.attempts.note_answer();
        self.shared.successes.fetch_add(1, Ordering::Relaxed);
        self.set_away(false);
    }

    /// A stream has worked for some time.
    pub(super) fn note_progress(&mut self) {
        self.attempts = Attempts::default();
    }

    fn set_away(&self, is_away: bool) {
        self.shared
            .is_away
            .send_if_modified(|was_away| std::mem::replace(was_away, is_away) != is_away);
    }
}

pub(super) fn lost(shared: &Shared, cause: &io::Error) -> io::Error {
    let message =
        format!("the connection was lost and cannot be resumed: {}: {cause}", shared.address());
    io::Error::new(cause.kind(), message)
}
