use std::time::Duration;

use crate::error::{Error, Result};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// Every bound on memory and time. A refusal (-31000) names the field that caused it.
///
/// Prompts, permission requests and waits for a terminal's exit have no deadline. JSON may nest
/// fewer than 128 levels, and a list of the protocol may have 262,144 items.
///
/// ```
/// let mut limits = acp_core::Limits::default();
/// limits.frame_bytes = 8 << 20;
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The largest frame, in either direction. Default: 64 MiB.
    pub frame_bytes: usize,
    /// Output that a session may have unsent, or unsaved, before its senders wait. The last frame
    /// may pass it, and a connection's sessions get less when there are many. Default: 256 KiB.
    pub unsent_bytes: usize,
    /// Requests in flight on a connection, in each direction. Default: 1,024.
    pub requests: usize,
    /// The memory that a connection's requests hold once decoded, with what its sessions keep of
    /// them and its unsent output. Small requests are served even when it is full.
    /// Default: 128 MiB.
    pub request_bytes: usize,
    /// The same for all of a server's connections. A principal may hold at most as much as is still
    /// free. Default: 1 GiB.
    pub server_request_bytes: usize,
    /// The memory for frames that are still arriving on all of a network server's connections,
    /// shared in the same way. Default: 512 MiB.
    pub server_arriving_bytes: usize,
    /// The memory for frames that a network server's resumable connections keep until they are
    /// acknowledged, and that its streams of events hold, shared in the same way. Default: 256 MiB.
    pub server_resumable_bytes: usize,
    /// Open sessions on a connection, and the subagents that a session keeps track of. Default: 1,024.
    pub sessions: usize,
    /// Open sessions on a server. Default: 100,000.
    pub server_sessions: usize,
    /// Connections to a network server. Default: 10,000.
    pub connections: usize,
    /// A file's text in a callback. More is an error, never a cut. Default: 16 MiB.
    pub file_bytes: usize,
    /// Unread events at which a client stops reading, unless a call or another session's reader
    /// waits. Default: 1 MiB.
    pub unread_bytes_soft: usize,
    /// Unread events at which a client fails a session that is being opened, or else ends the
    /// connection. Default: 128 MiB.
    pub unread_bytes_hard: usize,
    /// Terminals that a client keeps for one session. Default: 256.
    pub terminals: usize,
    /// Output that a client's terminal keeps if the agent sets no limit. Default: 1 MiB.
    pub terminal_output_bytes: usize,
    /// Threads that a server runs [blocking jobs](crate::agent::Turn::blocking) on. One turn may use
    /// an eighth of them, and further jobs wait. Default: 256.
    pub blocking_jobs: usize,
    /// Time on a socket for the handshake, and again for the client to send `initialize`. The answer
    /// has no deadline, because an agent may be slow to start. Default: 10 s.
    pub handshake: Duration,
    /// Time for a client to answer a file or terminal call. Default: 20 s.
    pub callback: Duration,
    /// Time for a store to answer a call. Default: 30 s.
    pub store: Duration,
    /// Time for a turn's work to stop. A client, and a connection that takes a session over, wait
    /// twice as long. Default: 5 s.
    pub settle: Duration,
    /// Time that the end of a turn waits for the client to confirm its terminals' release.
    /// Default: 1 s.
    pub terminal_release: Duration,
    /// Time between signs of life on a remote connection. Default: 5 s.
    pub ping: Duration,
    /// Time without a sign of life after which a socket is given up, and its client's turns are
    /// cancelled. Default: 15 s.
    pub lease: Duration,
    /// Time for which a connection whose link is down can be resumed, or [`keep_turns`](Self::keep_turns)
    /// if that is longer. With zero, none is resumable. Default: 1 hour.
    pub away: Duration,
    /// Time for which a remote client's turn runs on without it, so that it or another can come back to
    /// the turn. With zero, a disconnect or a takeover cancels at once. Default: zero.
    pub keep_turns: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            frame_bytes: 64 * MIB,
            unsent_bytes: 256 * KIB,
            requests: 1024,
            request_bytes: 128 * MIB,
            server_request_bytes: 1024 * MIB,
            server_arriving_bytes: 512 * MIB,
            server_resumable_bytes: 256 * MIB,
            sessions: 1024,
            server_sessions: 100_000,
            connections: 10_000,
            file_bytes: 16 * MIB,
            unread_bytes_soft: MIB,
            unread_bytes_hard: 128 * MIB,
            terminals: 256,
            terminal_output_bytes: MIB,
            blocking_jobs: 256,
            handshake: Duration::from_secs(10),
            callback: Duration::from_secs(20),
            store: Duration::from_secs(30),
            settle: Duration::from_secs(5),
            terminal_release: Duration::from_secs(1),
            ping: Duration::from_secs(5),
            lease: Duration::from_secs(15),
            away: Duration::from_secs(3600),
            keep_turns: Duration::ZERO,
        }
    }
}

impl Limits {
    /// How long one side waits for the other to settle a turn.
    pub fn peer_settle(&self) -> Duration {
        self.settle.saturating_mul(2)
    }

    /// How long a transport may take to close. One that owns the peer's process waits for `settle`
    /// and a few seconds more before it kills it, and that must not be cut short.
    pub(crate) fn peer_exit(&self) -> Duration {
        self.settle.saturating_add(Duration::from_secs(10))
    }

    /// How long turns run on after the last sign of life on a connection that may yet be resumed.
    pub(crate) fn unwatched(&self) -> Duration {
        self.lease.max(self.keep_turns)
    }

    /// What a session may send before its connection has given it any credit, and the least it gets.
    pub(crate) fn least_credit(&self) -> usize {
        (self.unsent_bytes / 32).max(1)
    }

    pub(crate) fn check_frame(&self, frame: &str) -> Result<()> {
        at_most("frame_bytes", self.frame_bytes, frame.len())
    }

    pub(crate) fn check_file(&self, text: &str) -> Result<()> {
        at_most("file_bytes", self.file_bytes, text.len())
    }
}

pub(crate) fn at_most(name: &str, limit: usize, amount: usize) -> Result<()> {
    if amount <= limit { Ok(()) } else { Err(Error::limit(name, limit)) }
}
