//! Deadlines that are fair to a peer after this process was suspended.
//!
//! On waking, every timer is overdue and fires before the runtime has noticed what came in time.

use std::io;
use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};

const LONGEST_GRACE: Duration = Duration::from_secs(1);

/// How long to go on reading, now that a timer for `due` has fired: as long as it was late.
pub(crate) fn grace(due: Instant) -> Duration {
    due.elapsed().min(LONGEST_GRACE)
}

/// The time by which the steps of a handshake must be done.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(Instant);

impl Deadline {
    pub(crate) fn after(time: Duration) -> Self {
        // Unlike a sum, this takes any duration without overflow.
        Self(sleep(time).deadline())
    }

    pub(crate) async fn run<T>(self, step: impl Future<Output = T>) -> io::Result<T> {
        let mut step = pin!(step);
        if let Ok(done) = timeout_at(self.0, &mut step).await {
            return Ok(done);
        }
        let timed_out = |_| io::Error::new(io::ErrorKind::TimedOut, "the handshake timed out");
        timeout(grace(self.0), step).await.map_err(timed_out)
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_deadline_that_passed_during_a_suspend_leaves_time_to_read() {
        let deadline = Deadline::after(Duration::from_secs(10));
        tokio::time::advance(Duration::from_secs(60)).await;
        deadline.run(sleep(Duration::from_millis(5))).await.unwrap();
        assert_eq!(
            deadline.run(pending::<()>()).await.unwrap_err().kind(),
            io::ErrorKind::TimedOut
        );
    }
}
