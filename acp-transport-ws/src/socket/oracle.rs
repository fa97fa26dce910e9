//! Holds the decoder to tungstenite's own reader, for the tests and the fuzzer.

use std::io::{self, Read, Write};

use acp_core::transport::Inbound;
use bytes::BytesMut;
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::{Role, WebSocketConfig};
use tungstenite::{Error, Message, WebSocket};

use super::decoder::{Decoder, Event};

/// Panics unless both read the same events from `bytes`, up to a close or an error. Ours gets them
/// `chunk` at a time.
pub(super) fn assert_reads_as_tungstenite(bytes: &[u8], chunk: usize, role: Role, limit: usize) {
    let mut ours = decode(bytes, chunk, role, limit);
    let (mut theirs, end) = read(bytes, role, limit);
    // tungstenite reports a close with a forbidden code as one with this code. To us it is an error.
    for events in [&mut ours, &mut theirs] {
        events.pop_if(
            |last| matches!(last, Event::Close(Some(it)) if it.code == CloseCode::Protocol),
        );
    }
    // It finds bad UTF-8 in a fragment at once. We do at the message's end, so we still report the
    // control frames before that.
    if matches!(end, Error::Utf8(_)) {
        while ours.len() > theirs.len() && !matches!(ours.last(), Some(Event::Message(_))) {
            ours.pop();
        }
    }
    assert_eq!(ours, theirs);
}

fn decode(bytes: &[u8], chunk: usize, role: Role, limit: usize) -> Vec<Event> {
    let (mut decoder, mut input) = (Decoder::new(role, limit, None), BytesMut::new());
    let (mut chunks, mut events) = (bytes.chunks(chunk), Vec::new());
    while !matches!(events.last(), Some(Event::Close(_))) {
        match decoder.decode(&mut input) {
            Ok(Some(event)) => events.push(event),
            Ok(None) if let Some(chunk) = chunks.next() => input.extend_from_slice(chunk),
            _ => break,
        }
    }
    events
}

fn read(bytes: &[u8], role: Role, limit: usize) -> (Vec<Event>, Error) {
    let config = WebSocketConfig::default().read_buffer_size(256).max_message_size(Some(limit));
    let config = config.max_frame_size(Some(limit.max(125)));
    let mut socket = WebSocket::from_raw_socket(Recorded(bytes), role, Some(config));
    let mut events = Vec::new();
    loop {
        events.push(match socket.read() {
            Ok(Message::Text(text)) => Event::Message(Inbound::Frame(text.into())),
            Ok(Message::Ping(payload)) => Event::Ping(payload),
            Ok(Message::Pong(_)) => Event::Pong,
            Ok(Message::Close(frame)) => Event::Close(frame),
            Ok(Message::Binary(_) | Message::Frame(_)) => continue,
            Err(end) => return (events, end),
        });
    }
}

/// A peer that has said these bytes, and ignores what it is told.
struct Recorded<'a>(&'a [u8]);

impl Read for Recorded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Recorded<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
