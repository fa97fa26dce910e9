//! One frame on each line.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use acp_core::Limits;
use acp_core::transport::Inbound;
use bytes::{Buf, Bytes, BytesMut};
use futures_util::{FutureExt, Sink, Stream};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::runtime::Handle;
use tokio::time::{Sleep, sleep};

/// What a pipe usually holds, and so the most that one read or write moves.
const CHUNK_BYTES: usize = 64 << 10;
/// Enough of an oversized line to find its id.
const START_BYTES: usize = 4 << 10;
/// A buffer that has grown past this is given back.
const KEPT_BYTES: usize = 4 * CHUNK_BYTES;
/// How long the room for a large line waits for another. Fresh pages are most of such a line's cost.
const KEPT_FOR: Duration = Duration::from_secs(1);

/// A transport over any pair of byte streams, such as the halves of a Unix socket.
///
/// A line past [`Limits::frame_bytes`] is reported as soon as it passes the limit, and the rest of it
/// is discarded as it arrives. The memory that a large line took is given back at the next small one,
/// or after a second without one. A tokio runtime that polls this must have its timers enabled.
#[derive(Debug)]
pub struct Lines<R, W> {
    reader: R,
    input: BytesMut,
    /// How much of `input` is known to have no newline.
    scanned: usize,
    limit: usize,
    /// The length of the last line. Large frames come in runs, so the next is given as much room.
    last_length: usize,
    /// Whether `input` is part of an allocation of more than [`KEPT_BYTES`].
    has_grown: bool,
    /// Runs while a grown `input` waits for a line.
    shrink_timer: Option<Pin<Box<Sleep>>>,
    is_discarding: bool,
    is_at_end: bool,
    /// `None` once closed, because a pipe is closed by dropping it.
    writer: Option<W>,
    output: Vec<u8>,
    written: usize,
}

impl<R, W> Lines<R, W> {
    /// Reads frames from `reader` and writes frames to `writer`.
    pub fn new(reader: R, writer: W, limits: &Limits) -> Self {
        Self {
            reader,
            input: BytesMut::new(),
            scanned: 0,
            limit: limits.frame_bytes,
            last_length: 0,
            has_grown: false,
            shrink_timer: None,
            is_discarding: false,
            is_at_end: false,
            writer: Some(writer),
            output: Vec::new(),
            written: 0,
        }
    }

    /// Moves what is unread to an allocation of its own size.
    fn shrink(&mut self) {
        self.input = BytesMut::from(&self.input[..]);
        self.has_grown = self.input.len() > KEPT_BYTES;
    }

    /// Ready once a grown buffer has waited long enough, which is at once if no runtime keeps time.
    fn poll_shrink_timer(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if Handle::try_current().is_ok() {
            let timer = self.shrink_timer.get_or_insert_with(|| Box::pin(sleep(KEPT_FOR)));
            ready!(timer.poll_unpin(cx));
        }
        self.shrink_timer = None;
        Poll::Ready(())
    }

    fn next_line(&mut self) -> Option<Inbound> {
        loop {
            let newline =
                memchr::memchr(b'\n', &self.input[self.scanned..]).map(|at| self.scanned + at);
            let length = newline.unwrap_or(self.input.len());
            let is_whole = newline.is_some() || (self.is_at_end && length > 0);
            if !is_whole && length <= self.limit && !self.is_discarding {
                self.scanned = length;
                return None;
            }

            let line = self.input.split_to(length);
            self.input.advance(usize::from(newline.is_some()));
            (self.scanned, self.shrink_timer) = (0, None);
            if std::mem::replace(&mut self.last_length, length) > KEPT_BYTES && length <= KEPT_BYTES
            {
                self.shrink();
            }
            match std::mem::replace(&mut self.is_discarding, !is_whole) {
                true if is_whole => {}
                true => return None,
                false if length > self.limit => {
                    return Some(Inbound::Oversized(Bytes::copy_from_slice(
                        &line[..START_BYTES.min(self.limit)],
                    )));
                }
                false => return Some(Inbound::Frame(line.freeze())),
            }
        }
    }
}

impl<R: AsyncRead + Unpin, W: Unpin> Stream for Lines<R, W> {
    type Item = io::Result<Inbound>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        loop {
            let line = this.next_line();
            if line.is_some() || this.is_at_end {
                return Poll::Ready(line.map(Ok));
            }
            let expected = this.last_length.saturating_sub(this.input.len());
            if this.input.capacity() - this.input.len() < expected + CHUNK_BYTES / 4 {
                this.input.reserve(expected + CHUNK_BYTES);
                this.has_grown |= this.input.capacity() > KEPT_BYTES;
            }
            let read = pin!(this.reader.read_buf(&mut this.input)).poll(cx);
            // A large line that is still arriving needs its room.
            let has_spare_room = this.has_grown && this.input.len() <= KEPT_BYTES;
            if read.is_pending() && has_spare_room && this.poll_shrink_timer(cx).is_ready() {
                this.shrink();
                this.last_length = 0;
            }
            this.is_at_end = ready!(read)? == 0;
        }
    }
}

impl<R, W: AsyncWrite + Unpin> Lines<R, W> {
    fn poll_write_out(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.written < self.output.len() {
            let writer = self.writer.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
            match ready!(Pin::new(writer).poll_write(cx, &self.output[self.written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
        }
        self.written = 0;
        self.output.clear();
        if self.output.capacity() > KEPT_BYTES {
            self.output = Vec::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl<R: Unpin, W: AsyncWrite + Unpin> Sink<String> for Lines<R, W> {
    type Error = io::Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.output.len() < CHUNK_BYTES { Poll::Ready(Ok(())) } else { self.poll_write_out(cx) }
    }

    fn start_send(mut self: Pin<&mut Self>, frame: String) -> io::Result<()> {
        if self.output.is_empty() && frame.len() > CHUNK_BYTES {
            self.output = frame.into_bytes();
            // Or the newline would double its size.
            self.output.reserve_exact(1);
        } else {
            self.output.extend_from_slice(frame.as_bytes());
        }
        self.output.push(b'\n');
        Ok(())
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_write_out(cx))?;
        self.writer.as_mut().map_or(Poll::Ready(Ok(())), |writer| Pin::new(writer).poll_flush(cx))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut closed = ready!(self.as_mut().poll_flush(cx));
        if let (Ok(()), Some(writer)) = (&closed, &mut self.writer) {
            closed = ready!(Pin::new(writer).poll_shutdown(cx));
        }
        self.writer = None;
        Poll::Ready(closed)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{SinkExt, StreamExt, TryStreamExt, stream};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use tokio_util::io::StreamReader;

    use super::*;

    const LIMIT: usize = 5;

    fn read_all(bytes: &[u8], chunk: usize) -> Vec<Inbound> {
        let mut limits = Limits::default();
        limits.frame_bytes = LIMIT;
        let reader = StreamReader::new(stream::iter(bytes.chunks(chunk).map(io::Result::Ok)));
        Lines::new(reader, (), &limits).try_collect().now_or_never().unwrap().unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// STDIO-2
        #[test]
        fn lines_do_not_depend_on_how_the_bytes_arrive(text in "[aaab\n]{0,40}", chunk in 1..12_usize) {
            let expected = text.split_terminator('\n').map(|line| match line.get(..=LIMIT) {
                Some(_) => Inbound::Oversized(line[..LIMIT].to_owned().into()),
                None => Inbound::Frame(line.to_owned().into()),
            });
            prop_assert_eq!(read_all(text.as_bytes(), chunk), expected.collect::<Vec<_>>());
        }
    }

    /// A large line and the start of a small one, and then silence.
    fn falls_silent() -> Lines<impl AsyncRead + Unpin, ()> {
        let bytes = Bytes::from("x".repeat(4 * KEPT_BYTES) + "\nsmall");
        let chunks = stream::iter([io::Result::Ok(bytes)]).chain(stream::pending());
        Lines::new(StreamReader::new(chunks), (), &Limits::default())
    }

    #[tokio::test(start_paused = true)]
    async fn the_room_for_a_large_line_waits_for_the_next_but_not_for_long() {
        let mut lines = falls_silent();
        lines.next().await.unwrap().unwrap();
        tokio::time::timeout(KEPT_FOR / 2, lines.next()).await.unwrap_err();
        assert!(lines.input.capacity() > KEPT_BYTES);
        tokio::time::timeout(KEPT_FOR, lines.next()).await.unwrap_err();
        assert!(lines.input.capacity() <= KEPT_BYTES && lines.input == "small");
    }

    #[test]
    fn without_a_runtime_the_room_for_a_large_line_is_not_kept() {
        let mut lines = falls_silent();
        assert!(lines.next().now_or_never().is_some() && lines.next().now_or_never().is_none());
        assert!(lines.input.capacity() <= KEPT_BYTES && lines.input == "small");
    }

    #[tokio::test]
    async fn each_frame_is_written_as_one_line() {
        let (mut written, large) = (Vec::new(), "x".repeat(2 * CHUNK_BYTES));
        let mut lines = Lines::new((), &mut written, &Limits::default());
        for frame in [&large, "a", &large] {
            lines.feed(frame.to_owned()).await.unwrap();
        }
        lines.close().await.unwrap();
        assert_eq!(written, format!("{large}\na\n{large}\n").as_bytes());
    }
}
