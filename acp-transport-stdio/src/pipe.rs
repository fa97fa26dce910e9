//! Reads a pipe with fewer system calls.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};

/// The reading end of a pipe, which gives way once after each read that has most likely emptied it.
///
/// Only a read that finds nothing shows that a pipe is empty, so one must follow. If it comes after the
/// lines have been answered, it delays no answer, and often finds the peer's next line.
#[derive(Debug)]
pub(crate) struct PipeReader<R> {
    pipe: R,
    has_caught_up: bool,
}

impl<R> PipeReader<R> {
    pub(crate) fn new(pipe: R) -> Self {
        Self { pipe, has_caught_up: false }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for PipeReader<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.has_caught_up) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        ready!(Pin::new(&mut self.pipe).poll_read(cx, buffer))?;
        self.has_caught_up = buffer.remaining() > 0 && buffer.filled().ends_with(b"\n");
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn it_gives_way_once_after_whole_lines_and_then_reads_on() {
        let mut reader = PipeReader::new(b"a".chain(&b"b\n"[..]).chain(&b"c"[..]));
        let mut buffer = [0; 8];
        for count in [1, 2] {
            assert_eq!(reader.read(&mut buffer).now_or_never().unwrap().unwrap(), count);
        }
        let mut next = pin!(reader.read(&mut buffer));
        assert!(next.as_mut().now_or_never().is_none());
        assert_eq!(next.await.unwrap(), 1);
    }
}
