//! The two ends of a connection: the transport that its service has, and the responses that its client reads.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::{fmt, io};

use acp_core::streams::{Route, Router};
use acp_core::transport::{Inbound, Sink, Stream};
use acp_transport_ws::Refusal;
use acp_transport_ws::extend::Carrier;
use bytes::Bytes;

use super::connection::{Connection, Phase};
use super::presence;
use crate::wire::StreamKey;

/// A frame counts as written once its stream has it, so flushing and closing wait for nothing.
pub(super) struct ServiceEnd(Arc<Connection>);

impl ServiceEnd {
    pub(super) fn new(connection: Arc<Connection>) -> Self {
        Self(connection)
    }
}

impl Stream for ServiceEnd {
    type Item = io::Result<Inbound>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_input(cx)
    }
}

impl Sink<String> for ServiceEnd {
    type Error = io::Error;

    fn poll_ready(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_room(cx).map(Ok)
    }

    fn start_send(self: Pin<&mut Self>, frame: String) -> io::Result<()> {
        self.0.send(frame);
        Ok(())
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.close(false);
        Poll::Ready(Ok(()))
    }
}

/// A session may outlive its connection and still know its peer, so this does not keep the connection.
pub(super) struct Routing(AssertUnwindSafe<Weak<Connection>>);

impl Routing {
    pub(super) fn of(connection: &Arc<Connection>) -> Arc<Self> {
        Arc::new(Self(AssertUnwindSafe(Arc::downgrade(connection))))
    }
}

impl Router for Routing {
    fn route(&self, route: Route) {
        let Some(connection) = self.0.upgrade() else { return };
        connection.with(|state| {
            if state.phase != Phase::Gone {
                state.streams.route(route);
            }
        });
    }
}

impl fmt::Debug for Routing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Routing").finish_non_exhaustive()
    }
}

/// The body of the response to a GET.
pub(super) struct Events {
    connection: Arc<Connection>,
    stream: StreamKey,
    ticket: u64,
    /// Its socket, if that shows when the client has vanished.
    witness: Option<Carrier>,
}

impl Events {
    pub(super) fn open(
        connection: Arc<Connection>,
        stream: StreamKey,
        last_event: Option<u64>,
        carrier: Option<Carrier>,
    ) -> Result<Self, Refusal> {
        let ticket = connection.with(|state| {
            state.check_there()?;
            state.streams.open(&stream, last_event)
        })?;
        connection.hear();
        // A plain client says nothing unasked, so only TCP can tell that it is no longer there. That would
        // take a reader that pauses for gone too, and so it is not asked of a session's stream.
        let witness = carrier.filter(|_| stream.is_none() && !connection.is_resumable);
        witness.iter().for_each(|socket| socket.fail_when_silent(connection.limits.lease));
        Ok(Self { connection, stream, ticket, witness })
    }
}

impl Stream for Events {
    type Item = Result<Bytes, Infallible>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let chunk = self.connection.with(|state| {
            let last = if let Phase::Closed(reason) = state.phase { Some(reason) } else { None };
            state.streams.poll_write(&self.stream, self.ticket, last, cx.waker())
        });
        chunk.map(|chunk| chunk.map(Ok))
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        let connection = &self.connection;
        let was_reader = connection.with(|state| {
            let is_reader = state.streams.is_reader(&self.stream, self.ticket);
            if is_reader {
                state.streams.dismiss_reader(&self.stream);
                presence::note_lost_reader(connection, state);
            }
            is_reader
        });
        if was_reader && self.witness.as_ref().is_some_and(Carrier::has_timed_out) {
            presence::give_up(connection);
        }
        connection.reader_left.notify_waiters();
    }
}
