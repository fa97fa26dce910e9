//! How long a peer that is away is waited for, and how a client spaces its attempts to get back.

use std::io;
use std::time::Duration;

use crate::limits::Limits;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// When a connection whose link is down is given up.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    longest_absence: Duration,
    lease: Duration,
}

/// What a server knows of a client that is away.
#[derive(Clone, Copy, Debug)]
pub struct AbsentClient {
    /// How long the link has been known to be down.
    pub away_for: Duration,
    /// How long before that it had been silent.
    pub silent_before: Duration,
    /// Whether the reader of the connection has taken the news.
    pub is_reported: bool,
    /// Whether frames are kept for it while their budget is used up.
    pub holds_needed_memory: bool,
}

impl Patience {
    /// As [`Limits::away`] describes it.
    pub fn new(limits: &Limits) -> Self {
        Self { longest_absence: limits.away.max(limits.keep_turns), lease: limits.lease }
    }

    /// For a client.
    ///
    /// # Errors
    ///
    /// If a link that has been down for so long is waited for no longer.
    pub fn check(&self, away_for: Duration) -> io::Result<()> {
        if away_for < self.longest_absence {
            return Ok(());
        }
        let longest = humantime::format_duration(self.longest_absence);
        Err(timed_out(format!("the link was down for {longest}")))
    }

    /// For a server.
    ///
    /// # Errors
    ///
    /// If this client is waited for no longer.
    pub fn check_client(&self, client: AbsentClient) -> io::Result<()> {
        self.check(client.away_for)?;
        // A server that reads nothing cannot learn that it must stop the client's turns.
        if client.away_for.saturating_add(client.silent_before) >= self.lease && !client.is_reported
        {
            Err(timed_out("the link went down while its input was paused".into()))
        } else if client.holds_needed_memory {
            Err(timed_out("the link was down, and others needed the memory".into()))
        } else {
            Ok(())
        }
    }
}

fn timed_out(cause: String) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, cause)
}

/// A client's attempts to reach its server since the link was last up.
#[derive(Debug, Default)]
pub struct Attempts {
    count: u32,
    /// Since when every attempt has found that nothing listens at the address.
    deserted_since: Option<Duration>,
}

impl Attempts {
    /// How long to wait before the next. That is partly `random`, so that the clients of a server do not
    /// all come back at once.
    pub fn next_pause(&mut self, random: u128) -> Duration {
        let longest = FIRST_PAUSE.saturating_mul(1 << self.count.min(16)).min(LONGEST_PAUSE);
        self.count = self.count.saturating_add(1);
        longest / 200 * (100 + (random % 100) as u32)
    }

    /// Something listens at the address.
    pub fn note_answer(&mut self) {
        self.deserted_since = None;
    }

    /// Takes an attempt's `failure`. Returns whether connections have been refused for twice `lease`.
    ///
    /// A machine that answers "nobody here" has lost the server's process, and the connection with it.
    /// But the same comes from a tunnel that is being set up again, so that gets some time.
    pub fn is_deserted(&mut self, failure: &io::Error, lease: Duration, now: Duration) -> bool {
        if failure.kind() != io::ErrorKind::ConnectionRefused {
            self.note_answer();
            return false;
        }
        now.saturating_sub(*self.deserted_since.get_or_insert(now)) >= lease.saturating_mul(2)
    }
}
