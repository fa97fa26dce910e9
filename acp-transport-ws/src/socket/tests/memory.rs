//! What a peer can make a socket hold.

use super::super::encoder::{Encoder, FRAGMENT_BYTES};
use super::*;

/// How much `budget` holds in KiB, if its size is `size`.
fn held_kib(budget: &Budget, size: usize) -> usize {
    // A newcomer gets half of what is free.
    let mut probe = account(budget, "probe").empty();
    while probe.grow(512).is_ok() {}
    (size - 2 * probe.bytes()) >> 10
}

/// Sends `bytes`, and gives the server a moment to report what they come to.
async fn feed(
    server: &mut Socket<DuplexStream>,
    peer: &mut DuplexStream,
    bytes: &[u8],
) -> Option<Inbound> {
    peer.write_all(bytes).await.unwrap();
    timeout(Duration::from_millis(10), receive(server)).await.ok().map(Result::unwrap)
}

fn frame(kind: Data, is_final: bool, length: usize) -> Vec<u8> {
    [header(kind, is_final, length), vec![b'x'; length]].concat()
}

fn over_budget() -> Option<Inbound> {
    Some(Inbound::OverBudget(vec![b'x'; 4096].into()))
}

#[tokio::test(start_paused = true)]
async fn a_message_counts_as_its_bytes_arrive_and_no_longer() {
    let (budget, (ours, mut theirs)) = (Budget::new("arriving", 8 * MIB), duplex(8 * MIB));
    let mut server = server_with(ours, account(&budget, "ann"));
    assert_eq!(feed(&mut server, &mut theirs, &header(Data::Text, true, 3 * MIB)).await, None);
    assert_eq!(held_kib(&budget, 8 * MIB), 0);
    assert_eq!(feed(&mut server, &mut theirs, &vec![b'x'; MIB]).await, None);
    assert!((1024..=2048).contains(&held_kib(&budget, 8 * MIB)));
    let whole = feed(&mut server, &mut theirs, &vec![b'x'; 2 * MIB]).await;
    assert_eq!(whole, Some(Inbound::Frame(vec![b'x'; 3 * MIB].into())));
    assert_eq!(held_kib(&budget, 8 * MIB), 0);
}

#[tokio::test(start_paused = true)]
async fn a_message_that_does_not_fit_is_skipped_and_small_ones_still_pass() {
    let fragments = [
        frame(Data::Text, false, 1000),
        frame(Data::Continue, false, 1000).repeat(1000),
        frame(Data::Continue, true, 0),
    ];
    for large in [frame(Data::Text, true, MIB), fragments.concat()] {
        let (ours, mut theirs) = duplex(8 * MIB);
        let mut server = server_with(ours, account(&Budget::new("arriving", 0), "ann"));
        assert_eq!(feed(&mut server, &mut theirs, &large).await, over_budget());
        let small = feed(&mut server, &mut theirs, &frame(Data::Text, true, 30_000)).await;
        assert_eq!(small, Some(Inbound::Frame(vec![b'x'; 30_000].into())));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_message_gives_way_but_only_if_it_keeps_others_out() {
    for (size, bytes_per_second, expected) in
        [(64 * MIB, 1, over_budget()), (512 * MIB, 1, None), (64 * MIB, 10_000, None)]
    {
        let (budget, (ours, mut theirs)) = (Budget::new("arriving", size), duplex(8 * MIB));
        let mut server = server_with(ours, account(&budget, "ann"));
        let start = [header(Data::Text, true, 8 * MIB), vec![b'x'; MIB]].concat();
        tokio::spawn(async move {
            theirs.write_all(&start).await.unwrap();
            while theirs.write_all(&vec![b'x'; bytes_per_second]).await.is_ok() {
                sleep(Duration::from_secs(1)).await;
            }
        });
        let outcome = timeout(Duration::from_secs(60), receive(&mut server)).await;
        assert_eq!(outcome.ok().map(Result::unwrap), expected);
        assert_eq!(held_kib(&budget, size) == 0, expected.is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_breaks_off_frees_its_message_at_once() {
    let (budget, (ours, mut theirs)) = (Budget::new("arriving", 8 * MIB), duplex(8 * MIB));
    let mut server = server_with(ours, account(&budget, "ann"));
    feed(&mut server, &mut theirs, &frame(Data::Text, false, MIB)).await;
    drop(theirs);
    server.next().await.unwrap().unwrap_err();
    assert_eq!(held_kib(&budget, 8 * MIB), 0);
}

#[tokio::test(start_paused = true)]
async fn a_large_messages_memory_serves_the_next_and_is_given_back_when_none_comes() {
    let (ours, mut theirs) = duplex(8 * MIB);
    let mut server = server(ours);
    let mut next =
        async |length| match feed(&mut server, &mut theirs, &frame(Data::Text, true, length)).await
        {
            Some(Inbound::Frame(message)) => message,
            other => panic!("{other:?}"),
        };
    drop(next(2 * MIB).await);
    let second = next(MIB).await;
    assert!(second == vec![b'x'; MIB] && !second.is_unique());
    timeout(Limits::default().ping, receive(&mut server)).await.unwrap_err();
    assert_eq!(second.try_into_mut().unwrap().capacity(), 2 * MIB);
}

#[test]
fn a_peer_that_pings_and_does_not_read_fills_no_more_than_the_buffer() {
    let mut encoder = Encoder::new(Role::Server);
    encoder.message("x".repeat(MIB)).unwrap();
    for count in 0..10_000 {
        encoder.pong(format!("{count:100}").into()).unwrap();
    }
    assert!(encoder.unwritten().len() < 4 * FRAGMENT_BYTES && !encoder.has_room());
    encoder.advance(encoder.unwritten().len()).unwrap();
    assert!(encoder.unwritten()[..102].ends_with(b" 9999"));
}

#[tokio::test(start_paused = true)]
async fn a_message_that_was_read_ahead_counts_until_the_consumer_takes_it() {
    let (budget, (ours, mut theirs)) = (Budget::new("arriving", 8 * MIB), duplex(8 * MIB));
    let mut server = server_with(ours, account(&budget, "ann"));
    theirs.write_all(&frame(Data::Text, true, MIB)).await.unwrap();
    timeout(HOUR, pause(&mut server)).await.unwrap_err();
    assert_eq!(held_kib(&budget, 8 * MIB), 1024);
    assert!(receive(&mut server).await.unwrap() == Inbound::Frame(vec![b'x'; MIB].into()));
    assert_eq!(held_kib(&budget, 8 * MIB), 0);
}
