//! Keep-alive on a paused clock, over a pipe in memory.

use std::future::{pending, poll_fn};

use futures_util::future::join;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::protocol::Role;

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

async fn socket(stream: DuplexStream, role: Role) -> Socket<DuplexStream> {
    let limits = Limits::default();
    let inner =
        WebSocketStream::from_raw_socket(Watched::new(stream), role, Some(config(&limits, 4096)))
            .await;
    Socket::new(inner, &limits, None)
}

/// What a driver does while it wants input.
async fn receive(socket: &mut Socket<DuplexStream>) -> io::Result<Inbound> {
    poll_fn(|cx| {
        let _ = socket.poll_flush_unpin(cx)?;
        socket.poll_next_unpin(cx).map(Option::unwrap)
    })
    .await
}

/// What a driver does while it does not.
async fn pause(socket: &mut Socket<DuplexStream>) -> io::Error {
    poll_fn(|cx| match socket.poll_flush_unpin(cx) {
        Poll::Ready(Err(error)) => Poll::Ready(error),
        _ => Poll::Pending,
    })
    .await
}

#[tokio::test(start_paused = true)]
async fn a_silent_peer_loses_its_lease_after_15_seconds() {
    let ((ours, _theirs), start) = (duplex(4096), Instant::now());
    let error = receive(&mut socket(ours, Role::Server).await).await.unwrap_err();
    assert_eq!((error.kind(), start.elapsed().as_secs()), (io::ErrorKind::TimedOut, 15));
}

#[tokio::test(start_paused = true)]
async fn a_quiet_connection_lives_on_even_while_one_side_pauses() {
    let (ours, theirs) = duplex(1 << 16);
    let (mut server, mut client) =
        (socket(ours, Role::Server).await, socket(theirs, Role::Client).await);
    let (served, paused) =
        join(timeout(HOUR, receive(&mut server)), timeout(HOUR, pause(&mut client))).await;
    assert!(served.is_err() && paused.is_err(), "{served:?} {paused:?}");
}

#[tokio::test(start_paused = true)]
async fn a_frame_that_trickles_in_keeps_the_lease() {
    let (ours, mut theirs) = duplex(4096);
    let trickle = async {
        for byte in b"\x81\x0a0123456789" {
            sleep(Duration::from_secs(10)).await;
            theirs.write_all(&[*byte]).await.unwrap();
        }
    };
    let (frame, ()) = join(receive(&mut socket(ours, Role::Client).await), trickle).await;
    assert_eq!(frame.unwrap(), Inbound::Frame("0123456789".into()));
}

#[tokio::test(start_paused = true)]
async fn a_blocked_write_keeps_the_lease_only_while_it_moves() {
    let ((ours, mut theirs), start) = (duplex(1024), Instant::now());
    let mut server = socket(ours, Role::Server).await;
    server.feed("x".repeat(1 << 20)).await.unwrap();
    tokio::spawn(async move {
        for _ in 0..6 {
            sleep(Duration::from_secs(10)).await;
            theirs.read_exact(&mut [0; 512]).await.unwrap();
        }
        pending::<()>().await;
    });
    assert_eq!(
        (pause(&mut server).await.kind(), start.elapsed().as_secs()),
        (io::ErrorKind::TimedOut, 75)
    );
}

#[tokio::test(start_paused = true)]
async fn a_large_message_arrives_whole() {
    let (ours, theirs) = duplex(4096);
    let (mut server, mut client) =
        (socket(ours, Role::Server).await, socket(theirs, Role::Client).await);
    let text = "€".repeat(FRAGMENT_BYTES);
    let (sent, received) = join(server.send(text.clone()), receive(&mut client)).await;
    sent.unwrap();
    assert_eq!(received.unwrap(), Inbound::Frame(text.into()));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_reaches_a_consumer_that_has_paused() {
    let ((ours, _theirs), start) = (duplex(4096), Instant::now());
    let mut server = socket(ours, Role::Server).await;
    server.stop = Some(Box::pin(async {}));
    server.is_listening = false;
    timeout(HOUR, pause(&mut server)).await.unwrap();
    assert_eq!(start.elapsed().as_secs(), 5);
}
