//! A stream of server-sent events means the same however its bytes arrive, and is held to its limit.
#![no_main]

/// The decoder is private to its crate, so its file is compiled here too.
#[path = "../../extras/acp-transport-http/src/client/decoder.rs"]
mod decoder;

use acp_core::transport::Inbound;
use bytes::Bytes;

/// With `None` for a message that is too large.
fn read(stream: &[u8], chunk_bytes: usize, limit: usize) -> Vec<Option<Bytes>> {
    let (mut decoder, mut messages) = (decoder::Decoder::new(limit), Vec::new());
    for chunk in stream.chunks(chunk_bytes) {
        let decoded = decoder.decode(&Bytes::copy_from_slice(chunk));
        assert!(decoder.held_bytes() <= 8 << 10);
        messages.extend(decoded.messages.into_iter().map(|message| match message {
            Inbound::Frame(frame) => Some(frame).inspect(|frame| assert!(frame.len() <= limit)),
            _ => None,
        }));
    }
    messages
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [chunk, limit, stream @ ..] = input else { return };
    let (chunk, limit) = (usize::from(*chunk) + 1, usize::from(*limit) * 4);
    assert_eq!(read(stream, chunk, limit), read(stream, usize::MAX, limit));
});
