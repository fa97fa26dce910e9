//! An established WebSocket as a transport: framing and keep-alive, the same on both sides.

mod arriving;
mod connection;
mod decoder;
mod encoder;
mod lease;
mod mask;
#[cfg(test)]
mod oracle;
mod pages;
#[cfg(test)]
mod tests;
mod watched;

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use acp_core::Limits;
use acp_core::transport::Inbound;
use futures_util::task::AtomicWaker;
use futures_util::{Sink, Stream};
use tokio::io::{AsyncRead, AsyncWrite};
use tungstenite::protocol::Role;

use self::connection::Connection;
#[cfg(all(feature = "extend", feature = "server"))]
pub use self::{
    arriving::Arriving,
    lease::{Lease, Verdict},
};

pub(crate) struct Socket<S> {
    connection: Connection<S>,
    tasks: Arc<Tasks>,
    /// Wakes both `tasks`.
    waker: Waker,
}

/// Those who poll the stream and the sink. They are two if the transport has been split.
///
/// Either may read, write and run the timer, because of pings. Each of those remembers only one waker,
/// so that one must stand for both.
#[derive(Default)]
struct Tasks {
    reader: AtomicWaker,
    writer: AtomicWaker,
}

impl Wake for Tasks {
    fn wake(self: Arc<Self>) {
        self.reader.wake();
        self.writer.wake();
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Socket<S> {
    #[cfg(any(feature = "client", test))]
    pub(crate) fn client(stream: S, limits: &Limits) -> Self {
        Self::new(Connection::new(stream, Role::Client, limits, None, None))
    }

    /// Messages count against `account` while they arrive, and the input ends when `stop` completes.
    #[cfg(any(feature = "server", test))]
    pub(crate) fn server(
        stream: S,
        limits: &Limits,
        account: acp_core::Account,
        stop: acp_core::BoxFuture<'static, ()>,
    ) -> Self {
        Self::new(Connection::new(stream, Role::Server, limits, Some(account), Some(stop)))
    }

    fn new(connection: Connection<S>) -> Self {
        let tasks = Arc::<Tasks>::default();
        Self { connection, waker: tasks.clone().into(), tasks }
    }

    /// Makes the close say that our side failed, unless it already has a cause to give.
    #[cfg(feature = "server")]
    pub(crate) fn report_failure(&mut self) {
        self.connection.set_close_code(tungstenite::protocol::frame::coding::CloseCode::Error);
    }

    fn poll_as_writer<T>(
        &mut self,
        cx: &Context<'_>,
        poll: impl FnOnce(&mut Connection<S>, &mut Context<'_>) -> T,
    ) -> T {
        self.tasks.writer.register(cx.waker());
        poll(&mut self.connection, &mut Context::from_waker(&self.waker))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Stream for Socket<S> {
    type Item = io::Result<Inbound>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { connection, tasks, waker } = self.get_mut();
        tasks.reader.register(cx.waker());
        connection.poll_next(&mut Context::from_waker(waker))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> Sink<String> for Socket<S> {
    type Error = io::Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.connection.is_filling() {
            return Poll::Ready(Ok(()));
        }
        self.poll_as_writer(cx, Connection::poll_ready)
    }

    fn start_send(mut self: Pin<&mut Self>, frame: String) -> io::Result<()> {
        self.connection.send(frame)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_as_writer(cx, Connection::poll_flush)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_as_writer(cx, Connection::poll_close)
    }
}
