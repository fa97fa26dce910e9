//! The two ends as transports.

use std::time::Duration;

use acp_core::transport::{Inbound, LinkState, Transport};
use acp_core::{Limits, Runtime};
use acp_testkit::Sim;
use futures_util::future::{Either, join, select};
use futures_util::{FutureExt, SinkExt, StreamExt};

use crate::network::Network;
use crate::simulate::simulate;

const AWAY: Inbound = Inbound::Link(LinkState::Away { silent_for: Duration::ZERO });
const BACK: Inbound = Inbound::Link(LinkState::Back);

async fn next(transport: &mut impl Transport) -> Inbound {
    transport.next().await.unwrap().unwrap()
}

/// Reads to the end, and returns the frames and the error.
async fn rest(transport: &mut impl Transport) -> (usize, Option<String>) {
    let mut frames = 0;
    loop {
        match transport.next().await {
            Some(Ok(inbound)) => frames += usize::from(matches!(inbound, Inbound::Frame(_))),
            end => return (frames, end.and_then(Result::err).map(|error| error.to_string())),
        }
    }
}

#[test]
fn both_ends_hear_of_a_drop_and_of_the_return_and_what_was_sent_meanwhile() {
    simulate(async |sim| {
        let network = Network::default();
        let [mut client, mut server] = network.connect(&sim, &Limits::default());
        client.send("#ack 9".into()).await.unwrap();
        network.cut();
        assert_eq!(join(next(&mut client), next(&mut server)).await, (AWAY, AWAY));
        assert_eq!(join(next(&mut client), next(&mut server)).await, (BACK, BACK));
        let (_, frame) = join(client.flush(), next(&mut server)).await;
        assert_eq!(frame, Inbound::Frame(" #ack 9".into()));
    });
}

#[test]
fn an_end_that_reads_nothing_can_still_send_without_limit() {
    simulate(async |sim| {
        let [mut client, mut server] = Network::default().connect(&sim, &Limits::default());
        let (large, small) = ("x".repeat(600_000), "y".repeat(1000));
        for _ in 0..2 {
            server.send(large.clone()).await.unwrap();
        }
        let send = async {
            for _ in 0..3000 {
                client.feed(small.clone()).await.unwrap();
            }
            client.close().await.unwrap();
        };
        assert_eq!(join(send, rest(&mut server)).await.1, (3000, None));
        assert_eq!(rest(&mut client).await, (2, None));
    });
}

#[test]
fn while_the_link_is_down_a_megabyte_is_taken_and_then_senders_wait() {
    simulate(async |sim| {
        let network = Network::default();
        let [_client, mut server] = network.connect(&sim, &Limits::default());
        network.set_down(true);
        let frame = || "x".repeat(100_000);
        let taken = (0..99).take_while(|_| server.feed(frame()).now_or_never().is_some());
        assert_eq!(taken.count(), 11);
    });
}

#[test]
fn a_close_or_a_drop_ends_it_at_once_for_the_peer() {
    simulate(async |sim| {
        let [mut client, mut server] = Network::default().connect(&sim, &Limits::default());
        client.feed("last words".into()).await.unwrap();
        assert_eq!(join(client.close(), rest(&mut server)).await.1, (1, None));
        let [client, mut server] = Network::default().connect(&sim, &Limits::default());
        drop(client);
        assert_eq!((rest(&mut server).await, sim.now()), ((0, None), Duration::ZERO));
    });
}

#[test]
fn both_ends_give_up_after_the_limit_and_say_why() {
    let (sim, network, mut limits) = (Sim::new(0), Network::default(), Limits::default());
    limits.away = Duration::from_secs(120);
    let [mut client, mut server] = network.connect(&sim, &limits);
    network.set_down(true);
    let (client_end, server_end) = sim.run(join(rest(&mut client), rest(&mut server)));
    let cause = "the connection was lost and cannot be resumed: the link was down for 2m";
    assert_eq!(
        (client_end.1.unwrap(), server_end.1.unwrap()),
        (format!("{cause}; no route"), cause.into())
    );
    assert_eq!(sim.now().as_secs(), 120);
    assert!(sim.run(client.send("late".into())).unwrap_err().to_string().contains(cause));
}

#[test]
fn a_server_that_is_not_reading_or_is_short_of_memory_does_not_wait_for_a_return() {
    for (is_read, bytes, cause, seconds) in
        [(false, 1 << 30, "paused", 15), (true, 1 << 20, "memory", 1)]
    {
        let (sim, network, mut limits) = (Sim::new(0), Network::default(), Limits::default());
        limits.server_resumable_bytes = bytes;
        let [_client, mut server] = network.connect(&sim, &limits);
        network.set_down(true);
        let error = sim.run(async {
            if is_read {
                next(&mut server).await;
            }
            server.send("x".repeat(1 << 20)).await.unwrap_err()
        });
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(sim.now().as_secs(), seconds);
    }
}

#[test]
fn a_client_that_wakes_up_takes_a_new_socket_without_waiting_for_the_old_to_fail() {
    let sim = Sim::new(0);
    let [mut client, mut server] = Network::default().connect(&sim, &Limits::default());
    let quiet = sim.run(select(Box::pin(next(&mut client)), sim.sleep(Duration::from_secs(60))));
    assert!(matches!(quiet, Either::Right(_)));
    drop(quiet);
    sim.suspend(Duration::from_secs(600));
    let news = async { [next(&mut client).await, next(&mut client).await] };
    let served = async { while next(&mut server).await != BACK {} };
    assert_eq!(sim.run(join(news, served)).0, [AWAY, BACK]);
    assert_eq!(sim.now().as_secs(), 660);
}
