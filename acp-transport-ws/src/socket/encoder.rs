//! Turns messages into bytes for the peer (RFC 6455, section 5). It does no I/O.

use std::io;

use bytes::{Buf, Bytes};
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};
use tungstenite::protocol::frame::{Frame, FrameHeader};
use tungstenite::protocol::{CloseFrame, Role};

use super::mask::apply_mask;

/// A larger message goes out in fragments, so the buffer never grows to its size.
pub(super) const FRAGMENT_BYTES: usize = 64 << 10;
/// The most text between two pings.
///
/// A ping that is sent on a timer waits behind all that the kernel and any proxy have buffered, which
/// can take a slow reader minutes. With pings among the text, it answers one for each such stretch.
const PING_EVERY_BYTES: usize = FRAGMENT_BYTES;
/// Text alone never fills the buffer this far, so only a peer that pings and does not read does.
const FULL_BYTES: usize = 3 * FRAGMENT_BYTES;

/// Holds at most one message, and a buffer of about [`FULL_BYTES`].
pub(super) struct Encoder {
    role: Role,
    buffer: Vec<u8>,
    /// How much of `buffer` the peer has been sent.
    written: usize,
    /// What remains of a message that goes out in fragments.
    rest: Bytes,
    bytes_since_ping: usize,
    /// How many of our pings have had no pong.
    pongs_owed: usize,
    /// How many of those pongs must come until the last ping among the text is answered.
    pongs_owed_for_text: usize,
    /// The latest ping that came while the buffer was full. Only that one needs an answer.
    unanswered: Option<Bytes>,
    is_closed: bool,
}

impl Encoder {
    pub(super) fn new(role: Role) -> Self {
        Self {
            role,
            buffer: Vec::new(),
            written: 0,
            rest: Bytes::new(),
            bytes_since_ping: 0,
            pongs_owed: 0,
            pongs_owed_for_text: 0,
            unanswered: None,
            is_closed: false,
        }
    }

    /// Whether it can take a message.
    pub(super) fn has_room(&self) -> bool {
        self.buffer.len() < FRAGMENT_BYTES && self.rest.is_empty()
    }

    /// The bytes to write next. If there are none, all is written.
    pub(super) fn unwritten(&self) -> &[u8] {
        &self.buffer[self.written..]
    }

    /// Notes that `count` bytes were written.
    pub(super) fn advance(&mut self, count: usize) -> io::Result<()> {
        self.written += count;
        if self.written == self.buffer.len() {
            self.written = 0;
            self.buffer.clear();
            if let Some(payload) = self.unanswered.take() {
                self.pong(payload)?;
            }
            if !self.rest.is_empty() {
                let rest = std::mem::take(&mut self.rest);
                self.start_fragments(Data::Continue, rest)?;
            }
        }
        Ok(())
    }

    /// Gives back the room that a burst took, if that is over.
    pub(super) fn shrink(&mut self) {
        if self.buffer.is_empty() {
            self.buffer = Vec::new();
        }
    }

    pub(super) fn message(&mut self, text: String) -> io::Result<()> {
        if self.is_closed {
            Err(io::Error::new(io::ErrorKind::BrokenPipe, "the connection is closed"))
        } else if !self.rest.is_empty() {
            Err(io::Error::other("a frame was sent before the transport was ready"))
        } else if text.len() <= FRAGMENT_BYTES {
            self.fragment(Data::Text, true, text.as_bytes())
        } else {
            self.start_fragments(Data::Text, text.into())
        }
    }

    pub(super) fn ping(&mut self) -> io::Result<()> {
        if self.buffer.len() < FULL_BYTES {
            self.bytes_since_ping = 0;
            self.pongs_owed = self.pongs_owed.saturating_add(1);
            self.frame(OpCode::Control(Control::Ping), true, &[])?;
        }
        Ok(())
    }

    /// Notes that the peer has answered a ping.
    pub(super) fn note_pong(&mut self) {
        self.pongs_owed = self.pongs_owed.saturating_sub(1);
        self.pongs_owed_for_text = self.pongs_owed_for_text.saturating_sub(1);
    }

    /// Whether the peer has yet to reach a ping that went out among the text.
    pub(super) fn is_peer_behind(&self) -> bool {
        self.pongs_owed_for_text > 0
    }

    pub(super) fn pong(&mut self, payload: Bytes) -> io::Result<()> {
        if self.buffer.len() < FULL_BYTES {
            return self.frame(OpCode::Control(Control::Pong), true, &payload);
        }
        self.unanswered = Some(payload);
        Ok(())
    }

    /// Adds the last frame, unless that has been done.
    pub(super) fn close(&mut self, frame: Option<CloseFrame>) -> io::Result<()> {
        self.frame(OpCode::Control(Control::Close), true, Frame::close(frame).payload())?;
        (self.is_closed, self.rest) = (true, Bytes::new());
        Ok(())
    }

    /// Encodes one fragment of `text`, and keeps the rest for when that is written.
    fn start_fragments(&mut self, kind: Data, mut text: Bytes) -> io::Result<()> {
        let length = text.len().min(FRAGMENT_BYTES);
        let is_final = length == text.len();
        self.fragment(kind, is_final, &text[..length])?;
        // Even an empty rest would keep the whole message in memory.
        if !is_final {
            text.advance(length);
            self.rest = text;
        }
        Ok(())
    }

    fn fragment(&mut self, kind: Data, is_final: bool, text: &[u8]) -> io::Result<()> {
        if self.bytes_since_ping + text.len() > PING_EVERY_BYTES {
            self.ping()?;
            self.pongs_owed_for_text = self.pongs_owed;
        }
        self.bytes_since_ping += text.len();
        self.frame(OpCode::Data(kind), is_final, text)
    }

    fn frame(&mut self, opcode: OpCode, is_final: bool, payload: &[u8]) -> io::Result<()> {
        if self.is_closed {
            return Ok(());
        }
        let mask = match self.role {
            Role::Client => Some(getrandom::u32().map_err(io::Error::other)?.to_ne_bytes()),
            Role::Server => None,
        };
        let header = FrameHeader { is_final, opcode, mask, ..FrameHeader::default() };
        header.format(payload.len() as u64, &mut self.buffer).map_err(io::Error::other)?;
        let start = self.buffer.len();
        self.buffer.extend_from_slice(payload);
        if let Some(mut key) = mask {
            apply_mask(&mut self.buffer[start..], &mut key);
        }
        Ok(())
    }
}
