//! Whether a connection's client is still there, and the other things that happen in time.
//!
//! A plain client is there while it reads any of its streams, and its connection ends a lease after that.
//! The client of a resumable connection also makes a request at every ping. Without that or a reader it is
//! away, and is waited for as on a WebSocket.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::time::Duration;

use acp_core::resumable::{AbsentClient, Patience};
use acp_transport_ws::extend::{Lease, Verdict};
use futures_util::FutureExt;
use tokio::time::{Instant, sleep};

use super::connection::{Absence, Connection, Phase, State};

/// Events that have been written are kept for so many leases, and at most twice as many.
const LEASES_PER_SWEEP: u32 = 4;
/// How often a connection that is away looks whether it should give up.
const REVIEW_EVERY: Duration = Duration::from_secs(1);

pub(super) async fn watch(connection: &Connection) -> Infallible {
    let stopping = connection.standing.stopped().map(|()| connection.stop());
    let (never, ..) = tokio::join!(keep_alive(connection), tidy(connection), stopping);
    never
}

async fn keep_alive(connection: &Connection) -> Infallible {
    while connection.with(|state| state.phase != Phase::Gone) {
        attend(connection).await;
        if !connection.is_resumable {
            give_up(connection);
        } else if let Err(cause) = await_return(connection).await {
            connection.abandon(Some(cause));
        }
    }
    std::future::pending().await
}

/// Pings until the lease has expired, or the client is known to be away.
async fn attend(connection: &Connection) {
    let mut lease = Lease::new(&connection.limits);
    loop {
        let left = connection.reader_left.notified();
        if connection.with(|state| state.absence.is_some()) {
            return;
        }
        tokio::select! {
            () = poll_fn(|cx| lease.poll_due(cx)) => {}
            () = left => continue,
        }
        let verdict = connection.with(|state| {
            // A client that has been told of the end makes no more requests.
            let must_speak = connection.is_resumable && state.phase == Phase::Open;
            if state.hello.is_some() || (state.streams.has_reader() && !must_speak) {
                state.last_sign_of_life = Instant::now();
            }
            let verdict = lease.judge(state.last_sign_of_life);
            match verdict {
                Verdict::Ping => state.streams.ping(),
                Verdict::Expired if connection.is_resumable => {
                    state.streams.dismiss_readers();
                    note_absence(connection, state, connection.limits.lease);
                }
                Verdict::Expired | Verdict::Wait => {}
            }
            verdict
        });
        if verdict == Verdict::Expired {
            return;
        }
    }
}

/// Fails if the client is waited for no longer.
async fn await_return(connection: &Connection) -> io::Result<()> {
    let patience = Patience::new(&connection.limits);
    loop {
        sleep(REVIEW_EVERY.min(connection.limits.ping)).await;
        let client = connection.with(|state| {
            let Absence { since, silent_before } = state.absence?;
            Some(AbsentClient {
                away_for: since.elapsed(),
                silent_before,
                is_reported: state.is_reported_away,
                holds_needed_memory: state.streams.holds_needed_memory(),
            })
        });
        let Some(client) = client else { return Ok(()) };
        patience.check_client(client)?;
    }
}

/// A client that is away may need all that its streams have, however long that takes.
async fn tidy(connection: &Connection) -> Infallible {
    let pause = connection.limits.lease / 2;
    loop {
        for _ in 0..2 * LEASES_PER_SWEEP {
            sleep(pause).await;
            // Our own client reads all its streams or none, so stopping one turn would help no other.
            if !connection.is_resumable {
                connection.with(|state| state.streams.review_blocking());
            }
        }
        connection.with(|state| state.absence.is_none().then(|| state.streams.sweep()));
    }
}

/// Waits while the streams of a closed connection are being read, and drops the rest. A server that is
/// stopping has had its drain, and waits only a little more.
pub(super) async fn let_readers_finish(connection: &Connection) {
    let all_left = async {
        loop {
            let left = connection.reader_left.notified();
            if !connection.with(|state| state.streams.has_reader()) {
                return;
            }
            left.await;
        }
    };
    let stalled = async {
        let mut patience = longest_pause(connection);
        while !patience.is_zero() {
            sleep(patience).await;
            let still_for = connection.with(|state| state.streams.last_progress.elapsed());
            patience = longest_pause(connection).saturating_sub(still_for);
        }
    };
    let stopped = connection.standing.stopped().then(|()| sleep(connection.limits.settle));
    tokio::select! {
        () = all_left => {}
        () = stalled => {}
        () = stopped => {}
    }
    connection.abandon(None);
}

/// Whether a client is on its way to getting output that it lacks. A drain waits for that.
pub(super) fn is_delivering(connection: &Connection) -> bool {
    connection.with(|state| {
        state.streams.last_progress.elapsed() < longest_pause(connection)
            && state.streams.is_delivering(connection.is_resumable && state.absence.is_none())
    })
}

/// A slow reader shows progress only when the buffers on the way to it have room for a whole chunk.
fn longest_pause(connection: &Connection) -> Duration {
    connection.limits.lease.saturating_mul(4)
}

pub(super) fn note_lost_reader(connection: &Connection, state: &mut State) {
    if !connection.is_resumable {
        state.last_sign_of_life = Instant::now();
    } else if !state.streams.has_reader() {
        note_absence(connection, state, Duration::ZERO);
    }
}

fn note_absence(connection: &Connection, state: &mut State, silent_before: Duration) {
    if state.phase == Phase::Open && state.absence.is_none() {
        tracing::info!("the link is down");
        state.absence = Some(Absence { since: Instant::now(), silent_before });
        connection.standing.note_away();
    }
}

pub(super) fn give_up(connection: &Connection) {
    let cause = format!("the client has read no stream for {:?}", connection.limits.lease);
    connection.abandon(Some(io::Error::new(io::ErrorKind::TimedOut, cause)));
}
