//! When to ping, and when to give up on a silent peer.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use acp_core::Limits;
use futures_util::FutureExt;
use tokio::time::{Instant, Sleep, sleep};

use crate::deadline::grace;

/// As good as for ever, and small enough to add to an instant.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// The timer of a connection, by [`Limits::ping`] and [`Limits::lease`].
#[derive(Debug)]
pub struct Lease {
    pub(super) length: Duration,
    ping: Duration,
    next_ping: Instant,
    silent_since: Instant,
    /// Whether it has run out, and the peer has a last moment to be heard.
    is_in_grace: bool,
    timer: Pin<Box<Sleep>>,
}

/// What is to be done when the timer has fired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Nothing.
    Wait,
    /// Give the peer a sign of life.
    Ping,
    /// Give the peer up.
    Expired,
}

impl Lease {
    /// One that starts now.
    pub fn new(limits: &Limits) -> Self {
        let (now, ping, length) =
            (Instant::now(), limits.ping.min(LONGEST), limits.lease.min(LONGEST));
        Self {
            length,
            ping,
            next_ping: now + ping,
            silent_since: now,
            is_in_grace: false,
            timer: Box::pin(sleep(ping.min(length))),
        }
    }

    /// Ready when it is time to look for signs of life, and then to [`judge`](Self::judge).
    pub fn poll_due(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.timer.poll_unpin(cx)
    }

    /// Also sets the timer for the next time.
    pub fn judge(&mut self, last_sign_of_life: Instant) -> Verdict {
        let (now, due) = (Instant::now(), self.timer.deadline());
        // A timer is late when this process was not running. That time does not count against the
        // peer: it got no pings, and a browser says nothing unasked.
        self.silent_since = now.min(self.silent_since.max(last_sign_of_life) + (now - due));
        let expiry = self.silent_since + self.length;
        let was_in_grace = std::mem::replace(&mut self.is_in_grace, now >= expiry);
        if self.is_in_grace {
            self.timer.as_mut().reset(now + grace(due));
            return if was_in_grace { Verdict::Expired } else { Verdict::Wait };
        }
        let must_ping = now >= self.next_ping;
        if must_ping {
            self.next_ping = now + self.ping;
        }
        self.timer.as_mut().reset(self.next_ping.min(expiry));
        if must_ping { Verdict::Ping } else { Verdict::Wait }
    }
}
