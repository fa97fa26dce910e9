//! RFC 6455, with tungstenite as the other side.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tungstenite::protocol::CloseFrame;
use tungstenite::protocol::frame::Frame;

use super::super::oracle::assert_reads_as_tungstenite;
use super::*;

/// A frame that is mostly right for a receiver in `role`.
fn frame(role: Role) -> impl Strategy<Value = Vec<u8>> {
    // Text, its fragments, binary, ping, pong and close, and then any first byte.
    let common = vec![0x81, 0x81, 0x01, 0x01, 0x00, 0x80, 0x80, 0x82, 0x02, 0x89, 0x8A, 0x88];
    let first = prop_oneof![20 => proptest::sample::select(common), 1 => any::<u8>()];
    let payload = prop_oneof![
        10 => "[a€]{0,70}".prop_map(String::into_bytes),
        1 => vec(any::<u8>(), 0..3),
        1 => (990..1020_u16).prop_map(|code| code.to_be_bytes().to_vec()),
    ];
    (first, payload, any::<[u8; 4]>(), prop::bool::weighted(0.98)).prop_map(
        move |(first, payload, key, is_right)| {
            let mask = ((role == Role::Server) == is_right).then_some(key);
            let (header, mut bytes) = (FrameHeader { mask, ..FrameHeader::default() }, Vec::new());
            Frame::from_payload(header, payload.into()).format(&mut bytes).unwrap();
            bytes[0] = first;
            bytes
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_server_reads_as_tungstenite_does(frames in vec(frame(Role::Server), 0..8), chunk in 1..300_usize) {
        assert_reads_as_tungstenite(&frames.concat(), chunk, Role::Server, 200);
    }

    #[test]
    fn a_client_reads_as_tungstenite_does(frames in vec(frame(Role::Client), 0..8), chunk in 1..300_usize) {
        assert_reads_as_tungstenite(&frames.concat(), chunk, Role::Client, 200);
    }
}

#[tokio::test(start_paused = true)]
async fn messages_of_every_length_format_go_both_ways() {
    for their_role in [Role::Client, Role::Server] {
        let (ours, theirs) = duplex(MIB);
        let mut socket = if their_role == Role::Client { server(ours) } else { client(ours) };
        let mut peer = browser(theirs, their_role).await;
        for length in [0, 1, 125, 126, 65_535, 65_536, 65_537, 131_072, 200_001] {
            let text: String = ('a'..='z').cycle().take(length).collect();
            socket.send(text.clone()).await.unwrap();
            let mut texts =
                peer.by_ref().map(Result::unwrap).filter(|it| std::future::ready(it.is_text()));
            let echo = texts.next().await.unwrap();
            peer.send(echo).await.unwrap();
            assert_eq!(receive(&mut socket).await.unwrap(), Inbound::Frame(text.into()));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_ping_and_a_close_are_answered_in_kind_by_a_socket_that_is_only_read() {
    let (ours, theirs) = duplex(4096);
    let (mut server, mut peer) = (server(ours), browser(theirs, Role::Client).await);
    let goodbye = CloseFrame { code: 1000.into(), reason: "".into() };
    peer.send(Message::Ping("there?".into())).await.unwrap();
    peer.close(Some(goodbye.clone())).await.unwrap();
    assert!(server.next().await.is_none());
    assert_eq!(peer.next().await.unwrap().unwrap(), Message::Pong("there?".into()));
    assert_eq!(peer.next().await.unwrap().unwrap(), Message::Close(Some(goodbye)));
    assert_eq!(server.send("late".into()).await.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
}

#[tokio::test(start_paused = true)]
async fn a_header_that_breaks_the_rules_closes_with_its_code() {
    let too_long =
        [header(Data::Text, false, 1), vec![b'x'], header(Data::Continue, true, usize::MAX)];
    for (bytes, code) in [
        (b"\x81\x00".to_vec(), 1002),
        (header(Data::Continue, true, 0), 1002),
        (too_long.concat(), 1009),
    ] {
        let (ours, mut theirs) = duplex(4096);
        let mut server = server(ours);
        theirs.write_all(&bytes).await.unwrap();
        receive(&mut server).await.unwrap_err();
        server.close().await.unwrap();
        let last = browser(theirs, Role::Client).await.next().await;
        assert!(
            matches!(&last, Some(Ok(Message::Close(Some(it)))) if it.code == code.into()),
            "{last:?}"
        );
    }
}
