//! Reads and writes a pipe with fewer system calls, and fewer switches between the two processes.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// A pipe that carries a line longer than this is made to hold this much, which is four times the usual.
/// Linux counts pipes against a limit for each user, so the others stay as they are.
const WIDE_BYTES: usize = 256 << 10;

/// One end of a pipe that carries lines.
///
/// Only a read that finds nothing shows that a pipe is empty, so one follows each batch of lines. This
/// end gives way once before that read, which then delays no answer, and often finds the next line.
#[derive(Debug)]
pub(crate) struct Pipe<T> {
    end: T,
    /// Whether the last read has most likely emptied the pipe.
    has_caught_up: bool,
    /// About how much has been read of the present line.
    line_bytes: usize,
    is_wide: bool,
}

impl<T: Widen> Pipe<T> {
    pub(crate) fn new(end: T) -> Self {
        Self { end, has_caught_up: false, line_bytes: 0, is_wide: false }
    }

    fn make_room_for(&mut self, line_bytes: usize) {
        if line_bytes > WIDE_BYTES && !std::mem::replace(&mut self.is_wide, true) {
            // A pipe that the system will not widen works all the same.
            self.end.widen().ok();
        }
    }
}

impl<T: AsyncRead + Widen + Unpin> AsyncRead for Pipe<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.has_caught_up) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let earlier = buffer.filled().len();
        ready!(Pin::new(&mut self.end).poll_read(cx, buffer))?;
        let read = &buffer.filled()[earlier..];
        self.has_caught_up = buffer.remaining() > 0 && read.ends_with(b"\n");
        if !self.is_wide {
            let line_bytes =
                memchr::memrchr(b'\n', read).map_or(self.line_bytes + read.len(), |_| 0);
            self.line_bytes = line_bytes;
            self.make_room_for(line_bytes);
        }
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Widen + Unpin> AsyncWrite for Pipe<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        // Small lines never come in so large a batch.
        self.make_room_for(bytes.len());
        Pin::new(&mut self.end).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.end).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.end).poll_shutdown(cx)
    }
}

/// Makes a pipe hold at least [`WIDE_BYTES`], where the system can do that.
pub(crate) trait Widen {
    fn widen(&self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(target_os = "linux")]
impl<T: std::os::fd::AsFd> Widen for T {
    fn widen(&self) -> io::Result<()> {
        if rustix::pipe::fcntl_getpipe_size(self)? < WIDE_BYTES {
            rustix::pipe::fcntl_setpipe_size(self, WIDE_BYTES)?;
        }
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
impl<T> Widen for T {}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;
    use rustix::pipe::fcntl_getpipe_size;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::unix::pipe::pipe;

    use super::*;

    #[tokio::test]
    async fn it_gives_way_once_after_whole_lines_and_then_reads_on() {
        let (mut sender, receiver) = pipe().unwrap();
        let (mut reader, mut buffer) = (Pipe::new(receiver), [0; 8]);
        sender.write_all(b"a\n").await.unwrap();
        assert_eq!(reader.read(&mut buffer).await.unwrap(), 2);
        sender.write_all(b"b").await.unwrap();
        let mut next = pin!(reader.read(&mut buffer));
        assert!(next.as_mut().now_or_never().is_none());
        assert_eq!(next.now_or_never().unwrap().unwrap(), 1);
    }

    /// Carries `text` to its end, and returns what `reader` has got.
    async fn carry(
        text: &str,
        mut writer: impl AsyncWrite + Unpin,
        reader: &mut (impl AsyncRead + Unpin),
    ) -> String {
        let mut got = String::new();
        let write = async move { writer.write_all(text.as_bytes()).await };
        tokio::try_join!(write, reader.read_to_string(&mut got)).unwrap();
        got
    }

    #[tokio::test]
    async fn only_a_long_line_widens_it_from_either_end() {
        for (text, widens) in
            [("x".repeat(2 * WIDE_BYTES), true), ("x\n".repeat(WIDE_BYTES), false)]
        {
            let (sender, receiver) = pipe().unwrap();
            let (usual, mut reader) = (fcntl_getpipe_size(&receiver).unwrap(), Pipe::new(receiver));
            assert!(carry(&text, sender, &mut reader).await == text);
            let expected = if widens { WIDE_BYTES.max(usual) } else { usual };
            assert_eq!(fcntl_getpipe_size(&reader.end).unwrap(), expected);
        }
        let ((sender, mut receiver), text) = (pipe().unwrap(), "x".repeat(2 * WIDE_BYTES));
        assert!(carry(&text, Pipe::new(sender), &mut receiver).await == text);
        assert!(fcntl_getpipe_size(&receiver).unwrap() >= WIDE_BYTES);
    }
}
