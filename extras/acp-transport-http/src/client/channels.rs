//! The transport that the user holds, which only passes frames to and from the connection's task.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use acp_core::transport::{Inbound, Sink, Stream};
use futures_util::FutureExt;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard, PollSender};

pub(super) struct HttpTransport {
    output: PollSender<String>,
    input: mpsc::Receiver<io::Result<Vec<Inbound>>>,
    batch: std::vec::IntoIter<Inbound>,
    /// Dropped to say that the connection is to end, which the task must hear even while it takes no frames.
    staying: Option<DropGuard>,
    finished: Option<oneshot::Receiver<()>>,
}

/// The user, as the task sees it.
pub(super) struct User {
    pub(super) frames: mpsc::Receiver<String>,
    pub(super) input: mpsc::Sender<io::Result<Vec<Inbound>>>,
    /// Cancelled once the transport is closed or dropped.
    pub(super) left: CancellationToken,
    /// Dropped when the task has done all that it will.
    pub(super) running: oneshot::Sender<()>,
}

pub(super) fn pair() -> (HttpTransport, User) {
    let ((output, frames), (to_user, input)) = (mpsc::channel(1), mpsc::channel(1));
    let (left, (running, finished)) = (CancellationToken::new(), oneshot::channel());
    let transport = HttpTransport {
        output: PollSender::new(output),
        input,
        batch: Default::default(),
        staying: Some(left.clone().drop_guard()),
        finished: Some(finished),
    };
    (transport, User { frames, input: to_user, left, running })
}

impl Stream for HttpTransport {
    type Item = io::Result<Inbound>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(inbound) = self.batch.next() {
                return Poll::Ready(Some(Ok(inbound)));
            }
            let Some(batch) = ready!(self.input.poll_recv(cx)) else { return Poll::Ready(None) };
            self.batch = batch?.into_iter();
        }
    }
}

/// It never fails. Once the connection is over its frames are dropped, so that the user reads on to the
/// last of the server's, and then to the cause.
impl Sink<String> for HttpTransport {
    type Error = io::Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.output.poll_reserve(cx).map(|_| Ok(()))
    }

    fn start_send(mut self: Pin<&mut Self>, frame: String) -> io::Result<()> {
        if !self.output.is_closed() {
            self.output.send_item(frame).ok();
        }
        Ok(())
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.output.abort_send();
        self.output.close();
        self.staying = None;
        if let Some(finished) = &mut self.finished {
            _ = ready!(finished.poll_unpin(cx));
            self.finished = None;
        }
        Poll::Ready(Ok(()))
    }
}
