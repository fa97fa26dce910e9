//! WebSocket frames mean to us what they mean to tungstenite, however their bytes arrive.
#![no_main]

/// The decoder is private to its crate, so its files are compiled here too.
#[expect(dead_code, reason = "only decoding is fuzzed")]
#[path = "../../acp-transport-ws/src/socket"]
mod socket {
    mod arriving;
    mod decoder;
    mod mask;
    mod oracle;
    mod pages;

    use tungstenite::protocol::Role;

    pub(super) fn check(input: &[u8]) {
        let [chunk, limit, bytes @ ..] = input else { return };
        for role in [Role::Server, Role::Client] {
            let (chunk, limit) = (usize::from(*chunk) + 1, usize::from(*limit) * 4);
            oracle::assert_reads_as_tungstenite(bytes, chunk, role, limit);
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| socket::check(input));
