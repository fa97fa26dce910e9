//! In a file of their own, since the fuzzer compiles the decoder's.

use acp_core::transport::Inbound;
use bytes::Bytes;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::decoder::Decoder;

/// With `None` for a message that is too large.
fn read(stream: &str, chunk_bytes: usize, most: usize) -> (Vec<Option<Bytes>>, Option<Bytes>) {
    let (mut decoder, mut messages, mut id) = (Decoder::new(most), Vec::new(), None);
    for chunk in stream.as_bytes().chunks(chunk_bytes) {
        let decoded = decoder.decode(&Bytes::copy_from_slice(chunk));
        assert!(decoder.held_bytes() <= 8 << 10);
        id = decoded.id.or(id);
        messages.extend(decoded.messages.into_iter().map(|message| match message {
            Inbound::Frame(frame) => Some(frame),
            _ => None,
        }));
    }
    (messages, id)
}

#[test]
fn every_spelling_of_the_standard_is_read_and_an_unfinished_event_is_not() {
    let stream = "\u{FEFF}data:a\r\ndata:z\r\n\r\n: hello\nretry: 5\nevent: message\rdata:  b\rdata\rid: 7\r\r\
                  id: 8\ndata:\n\nid: 9\ndata: c\n";
    let expected = (vec![Some("a\nz".into()), Some(" b\n".into())], Some("8".into()));
    for chunk_bytes in 1..=stream.len() {
        assert_eq!(read(stream, chunk_bytes, 100), expected, "{chunk_bytes}");
    }
}

#[test]
fn an_event_past_the_limit_is_cut_and_the_next_is_read() {
    let (long, lines) = ("x".repeat(100_000), "data: xxxx\n".repeat(10_000));
    let stream = format!("data: {long}\n\n{lines}\n:{long}\ndata: 0123456789\n\n");
    for chunk_bytes in [7, 1 << 20] {
        assert_eq!(read(&stream, chunk_bytes, 10).0, [None, None, Some("0123456789".into())]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn it_does_not_matter_where_chunks_end(
        stream in "((data|id|)(:|: |)[a:]{0,6}(\r|\n|\r\n){1,2}){0,6}",
        chunk_bytes in 1..9_usize,
    ) {
        prop_assert_eq!(read(&stream, chunk_bytes, 8), read(&stream, 1 << 20, 8));
    }
}
