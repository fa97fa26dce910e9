//! Who is alive, and who is cut off.

use super::*;

#[tokio::test(start_paused = true)]
async fn a_silent_peer_loses_its_lease_after_15_seconds() {
    let ((ours, _theirs), start) = (duplex(4096), Instant::now());
    let error = receive(&mut server(ours)).await.unwrap_err();
    assert_eq!((error.kind(), start.elapsed().as_secs()), (io::ErrorKind::TimedOut, 15));
}

#[tokio::test(start_paused = true)]
async fn a_quiet_connection_lives_on_even_while_one_side_pauses() {
    let (ours, theirs) = duplex(1 << 16);
    let (mut server, mut client) = (server(ours), client(theirs));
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
    let (frame, ()) = join(receive(&mut client(ours)), trickle).await;
    assert_eq!(frame.unwrap(), Inbound::Frame("0123456789".into()));
}

#[tokio::test(start_paused = true)]
async fn a_blocked_write_keeps_the_lease_only_while_it_moves() {
    let ((ours, mut theirs), start) = (duplex(1024), Instant::now());
    let mut server = server(ours);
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
    let (mut server, mut client) = (server(ours), client(theirs));
    let text = "€".repeat(64 << 10);
    let (sent, received) = join(server.send(text.clone()), receive(&mut client)).await;
    sent.unwrap();
    assert_eq!(received.unwrap(), Inbound::Frame(text.into()));
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_reaches_a_consumer_that_has_paused() {
    let ((ours, mut theirs), start) = (duplex(4096), Instant::now());
    let account = account(&Budget::new("arriving", MIB), "ann");
    let mut server = Socket::server(ours, &Limits::default(), account, Box::pin(async {}));
    theirs.write_all(&header(Data::Text, true, 0)).await.unwrap();
    server.next().await.unwrap().unwrap();
    timeout(HOUR, pause(&mut server)).await.unwrap();
    assert_eq!(start.elapsed().as_secs(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_reaches_a_consumer_that_paused_while_it_waited_for_input() {
    let (ours, theirs) = duplex(4096);
    tokio::spawn(browser(theirs, Role::Client).await.count());
    let account = account(&Budget::new("arriving", MIB), "ann");
    let mut server = Socket::server(ours, &Limits::default(), account, Box::pin(async {}));
    timeout(HOUR, pause(&mut server)).await.unwrap();
}

/// A pipe that takes all that our side writes at once, as a kernel does, and passes it on at 10 kB/s.
fn slow_link() -> (DuplexStream, DuplexStream) {
    let ((ours, near), (far, theirs)) = (duplex(8 * MIB), duplex(4096));
    let ((mut from_us, mut to_us), (mut from_them, mut to_them)) =
        (tokio::io::split(near), tokio::io::split(far));
    tokio::spawn(async move { tokio::io::copy(&mut from_them, &mut to_us).await });
    tokio::spawn(async move {
        let mut bytes = [0; 10_000];
        while let Ok(count @ 1..) = from_us.read(&mut bytes).await
            && to_them.write_all(&bytes[..count]).await.is_ok()
        {
            sleep(Duration::from_secs(1)).await;
        }
    });
    (ours, theirs)
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_reads_slowly_behind_a_large_buffer_is_alive() {
    for (their_role, is_listening, length) in [
        (Role::Client, true, MIB),
        (Role::Client, false, MIB),
        (Role::Client, true, 1024),
        (Role::Server, true, MIB),
    ] {
        let (ours, theirs) = slow_link();
        let mut socket = if their_role == Role::Client { server(ours) } else { client(ours) };
        let count = 2 * MIB / length;
        for _ in 0..count {
            socket.feed("x".repeat(length)).await.unwrap();
        }
        let texts = browser(theirs, their_role).await.map(Result::unwrap);
        let texts = texts.filter(|message| std::future::ready(message.is_text())).take(count);
        tokio::select! {
            lengths = texts.map(|text| text.len()).collect::<Vec<_>>() => {
                assert_eq!(lengths, vec![length; count]);
            }
            error = async {
                if is_listening { receive(&mut socket).await.unwrap_err() } else { pause(&mut socket).await }
            } => panic!("{their_role:?} {is_listening} {length}: {error}"),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_driver_that_only_waits_for_room_cuts_off_a_peer_that_takes_nothing() {
    let ((ours, _theirs), start) = (duplex(1024), Instant::now());
    let mut server = server(ours);
    server.feed("x".repeat(MIB)).await.unwrap();
    let error = poll_fn(|cx| server.poll_ready_unpin(cx)).await.unwrap_err();
    assert_eq!((error.kind(), start.elapsed().as_secs()), (io::ErrorKind::TimedOut, 15));
}

#[tokio::test(start_paused = true)]
async fn after_a_suspend_the_peer_has_time_to_be_heard() {
    // Even a lease that was about to run out.
    for silence in [Duration::ZERO, Duration::from_millis(14_900)] {
        let (ours, mut theirs) = duplex(4096);
        let mut client = client(ours);
        timeout(silence, receive(&mut client)).await.unwrap_err();
        tokio::time::advance(HOUR).await;
        let answer = async {
            sleep(Duration::from_millis(500)).await;
            theirs.write_all(b"\x81\x02hi").await.unwrap();
        };
        assert_eq!(
            join(receive(&mut client), answer).await.0.unwrap(),
            Inbound::Frame("hi".into())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_died_during_a_suspend_is_still_cut_off() {
    let (ours, _theirs) = duplex(4096);
    let mut client = client(ours);
    tokio::time::advance(HOUR).await;
    let error = timeout(Limits::default().lease, receive(&mut client)).await.unwrap().unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::TimedOut);
}

#[tokio::test(start_paused = true)]
async fn the_halves_may_be_polled_by_different_tasks() {
    let (ours, theirs) = duplex(1024);
    let ((mut sink, mut stream), mut peer) =
        (server(ours).split(), browser(theirs, Role::Client).await);
    let sending = tokio::spawn(async move { sink.send("x".repeat(MIB)).await });
    tokio::spawn(async move { stream.next().await });
    // The pong makes the reading task write too.
    peer.send(Message::Ping("?".into())).await.unwrap();
    sleep(Duration::from_secs(1)).await;
    tokio::spawn(peer.count());
    timeout(Duration::from_secs(1), sending).await.unwrap().unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_slow_client_gets_the_last_messages_although_its_pongs_go_nowhere() {
    let (ours, theirs) = duplex(8 * MIB);
    let (mut client, mut server) = (client(ours), server(theirs));
    for _ in 0..20 {
        server.feed("x".repeat(50_000)).await.unwrap();
    }
    server.close().await.unwrap();
    drop(server);
    for _ in 0..20 {
        receive(&mut client).await.unwrap();
        timeout(Duration::from_secs(10), pause(&mut client)).await.unwrap_err();
    }
    assert!(client.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_message_for_a_server_that_has_gone_fails() {
    let mut client = client(duplex(4096).0);
    assert_eq!(client.send("lost".into()).await.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
}

/// A pong that reaches a closed socket resets the connection, and what the kernel had yet to send is lost.
#[tokio::test(start_paused = true)]
async fn a_close_waits_for_a_slow_reader_that_still_owes_pongs() {
    let (ours, theirs) = slow_link();
    let (mut server, mut peer) = (server(ours), browser(theirs, Role::Client).await);
    server.send("x".repeat(100_000)).await.unwrap();
    tokio::select! {
        () = async { while !peer.next().await.unwrap().unwrap().is_text() {} } => {}
        closed = server.close() => panic!("{closed:?}"),
    }
}
