//! Lends a socket to a service, so that the server can still close it if the service does not.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use acp_core::transport::Transport;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use tokio::sync::oneshot;

/// A transport that goes back to its lender when it is dropped unclosed, even by a panic.
pub(super) struct Lent<T> {
    transport: Option<Box<T>>,
    lender: Option<oneshot::Sender<Box<T>>>,
}

impl<T> Lent<T> {
    pub(super) fn new(transport: T) -> (Self, oneshot::Receiver<Box<T>>) {
        let (lender, returned) = oneshot::channel();
        (Self { transport: Some(Box::new(transport)), lender: Some(lender) }, returned)
    }

    fn transport(&mut self) -> &mut T {
        self.transport.as_mut().expect("only `drop` takes the transport")
    }
}

impl<T> Drop for Lent<T> {
    fn drop(&mut self) {
        if let Some((lender, transport)) = self.lender.take().zip(self.transport.take()) {
            lender.send(transport).ok();
        }
    }
}

impl<T: Transport> Stream for Lent<T> {
    type Item = T::Item;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.transport().poll_next_unpin(cx)
    }
}

impl<T: Transport> Sink<String> for Lent<T> {
    type Error = io::Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.transport().poll_ready_unpin(cx)
    }

    fn start_send(mut self: Pin<&mut Self>, frame: String) -> io::Result<()> {
        self.transport().start_send_unpin(frame)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.transport().poll_flush_unpin(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.lender = None;
        self.transport().poll_close_unpin(cx)
    }
}
