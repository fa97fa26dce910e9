//! Lines do not depend on how their bytes arrive, and none passes the limit.
#![no_main]

use acp_core::Limits;
use acp_core::transport::Inbound;
use acp_transport_stdio::Lines;
use futures_util::{FutureExt, TryStreamExt, stream};
use tokio_util::io::StreamReader;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [chunk, limit, bytes @ ..] = input else { return };
    let (limit, mut limits) = (usize::from(*limit), Limits::default());
    limits.frame_bytes = limit;
    let reader = StreamReader::new(stream::iter(
        bytes.chunks(usize::from(*chunk) + 1).map(std::io::Result::Ok),
    ));
    let lines: Vec<_> =
        Lines::new(reader, (), &limits).try_collect().now_or_never().unwrap().unwrap();

    let expected = bytes.split_inclusive(|byte| *byte == b'\n').map(|line| {
        match line.strip_suffix(b"\n").unwrap_or(line) {
            line if line.len() > limit => Inbound::Oversized(line[..limit].to_vec().into()),
            line => Inbound::Frame(line.to_vec().into()),
        }
    });
    assert_eq!(lines, expected.collect::<Vec<_>>());
});
