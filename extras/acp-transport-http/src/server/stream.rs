//! One stream of events: what waits for its reader, and what is kept in case that comes back.

use std::task::Waker;

use acp_core::resumable::Backlog;

use crate::wire::{ACKNOWLEDGE, LAST};

/// About the most that is handed to the HTTP server at once. A larger frame goes in several parts.
const CHUNK_BYTES: usize = 64 << 10;
/// So much may wait, apart from one large frame, before the connection's output as a whole must. Only a
/// service that cannot slow one session down gets there.
pub(super) const ALLOWANCE: usize = 16 << 20;

pub(super) const EMPTY_COMMENT: &[u8] = b":\n\n";

/// An event's id is the number of events that the stream has had up to it.
#[derive(Default)]
pub(super) struct Stream {
    pub(super) backlog: Backlog,
    pub(super) reader: Option<Reader>,
    /// The longest frame since nothing was waiting.
    largest: usize,
}

pub(super) struct Reader {
    /// Tells it from one that it has replaced.
    pub(super) ticket: u64,
    waker: Option<Waker>,
    /// How much of the next frame it has been given.
    offset: usize,
    owes_comment: bool,
    /// The cost of the events since it was last asked to acknowledge.
    unasked_cost: usize,
}

/// How a stream is written at present.
#[derive(Clone, Copy)]
pub(super) enum Mode<'a> {
    Plain,
    /// The client is asked to acknowledge each time that this cost has been written, and no more than a
    /// window is written without that.
    Acknowledged {
        ask_after: usize,
    },
    /// The connection is over, for this reason. All that is left is written.
    Last(&'a str),
}

impl Reader {
    /// Its first comment gets the response's head through whatever holds that back until a body comes.
    pub(super) fn new(ticket: u64) -> Self {
        Self { ticket, waker: None, offset: 0, owes_comment: true, unasked_cost: 0 }
    }

    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

/// The response of a reader that is replaced or dismissed must end.
impl Drop for Reader {
    fn drop(&mut self) {
        self.wake();
    }
}

impl Stream {
    pub(super) fn unwritten_cost(&self) -> usize {
        self.backlog.cost() - self.backlog.written_cost()
    }

    pub(super) fn is_overfull(&self) -> bool {
        self.unwritten_cost() > ALLOWANCE + self.largest
    }

    pub(super) fn push(&mut self, frame: String) {
        let earlier = if self.unwritten_cost() == 0 { 0 } else { self.largest };
        self.largest = earlier.max(frame.len());
        self.backlog.push(frame);
        self.wake_reader();
    }

    pub(super) fn wake_reader(&mut self) {
        self.reader.iter_mut().for_each(Reader::wake);
    }

    /// Has a comment written, which shows that the stream is alive.
    pub(super) fn ping(&mut self) {
        self.reader.iter_mut().for_each(|reader| reader.owes_comment = true);
        self.wake_reader();
    }

    /// The next bytes for the reader. If there are none, `waker` is woken when there may be.
    pub(super) fn write(&mut self, mode: Mode<'_>, waker: &Waker) -> Vec<u8> {
        let expected = self.unwritten_cost().min(CHUNK_BYTES + CHUNK_BYTES / 8);
        let Self { backlog, reader: Some(reader), .. } = self else { return Vec::new() };
        let mut chunk = Vec::with_capacity(expected);
        let is_windowed = matches!(mode, Mode::Acknowledged { .. });
        while chunk.len() < CHUNK_BYTES
            && (!is_windowed || backlog.written_cost() < Backlog::WINDOW)
            && let Some(frame) = backlog.next_unwritten()
        {
            if reader.offset == 0 {
                chunk.extend_from_slice(b"id: ");
                chunk.extend_from_slice(
                    itoa::Buffer::new().format(backlog.written() + 1).as_bytes(),
                );
                chunk.extend_from_slice(b"\ndata: ");
            }
            let end = frame.len().min(reader.offset + CHUNK_BYTES);
            chunk.extend_from_slice(&frame.as_bytes()[reader.offset..end]);
            if end < frame.len() {
                reader.offset = end;
                return chunk;
            }
            chunk.extend_from_slice(b"\n\n");
            reader.offset = 0;
            reader.unasked_cost += Backlog::cost_of(frame.len());
            backlog.mark_written();
        }

        let owes_comment = std::mem::take(&mut reader.owes_comment);
        match mode {
            Mode::Last(reason) if backlog.next_unwritten().is_none() => {
                comment(&mut chunk, format!("{LAST} {reason}").trim_end());
                self.reader = None;
            }
            Mode::Acknowledged { ask_after } if reader.unasked_cost >= ask_after => {
                reader.unasked_cost = 0;
                comment(&mut chunk, ACKNOWLEDGE);
            }
            _ if !chunk.is_empty() => {}
            _ if owes_comment => chunk.extend_from_slice(EMPTY_COMMENT),
            _ => reader.waker = Some(waker.clone()),
        }
        chunk
    }
}

fn comment(chunk: &mut Vec<u8>, text: &str) {
    chunk.extend([":", text, "\n\n"].iter().flat_map(|part| part.bytes()));
}
