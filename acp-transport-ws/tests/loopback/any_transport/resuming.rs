//! Connections whose link is cut, and servers that are drained or end a user's connections.

use std::sync::Mutex;

use acp_core::client::Activity;
use acp_core::transport::LinkState;
use tokio::sync::Notify;

use super::support::*;
use crate::{ENDED_BY_SERVER, SCHEME, connect, with_transports};

#[tokio::test]
async fn a_long_stream_arrives_whole_through_many_cuts() {
    let line = |number: usize| format!("{number:01000}");
    let prompt = move |turn: Turn| async move {
        for number in 0..6000 {
            turn.say(line(number)).await?;
        }
        Ok(StopReason::EndTurn)
    };
    let url = run(&server(AgentServer::new("agent", "1", prompt)), LOOPBACK).await;
    let network = Network::to(&url).await;
    let connection = user(&network.url, "ann").await.unwrap();
    let mut session = connection.new_session("/project").await.unwrap();
    session.prompt("go").await.unwrap();
    for number in 0..6000 {
        assert_eq!(session.next().await.unwrap().text(), Some(&*line(number)));
        if number % 700 == 0 {
            network.lead_to(Some(&url));
        }
    }
    assert!(matches!(session.next().await, Some(Event::TurnEnded(Ok(_)))));
}

#[tokio::test]
async fn after_a_restart_of_the_server_the_turn_fails_with_what_to_do() {
    let network = Network::to(&run(&server(agent(|_| {})), LOOPBACK).await).await;
    let mut session = working(&user(&network.url, "ann").await.unwrap()).await;
    network.lead_to(Some(&run(&server(agent(|_| {})), LOOPBACK).await));
    let Some(Event::TurnEnded(Err(error))) = session.next().await else { panic!() };
    assert!(
        error.message().contains("cannot be resumed")
            && error.message().contains("load the session")
    );
}

#[tokio::test]
async fn a_proxys_own_404_passes_and_its_502_means_that_nobody_is_there() {
    let network = Network::to(&run(&server(agent(|_| {})), LOOPBACK).await).await;
    let remote = Remote::new(&network.url).unwrap().header(ANN.0, ANN.1).unwrap();
    let mut limits = Limits::default();
    (limits.ping, limits.lease) = (Duration::from_millis(100), Duration::from_millis(600));
    let connection = connect(Client::new("test", "1").limits(limits), &remote).await.unwrap();
    let proxy = TcpListener::bind(LOOPBACK).await.unwrap();
    network.lead_to(Some(&format!("{SCHEME}://{}/acp", proxy.local_addr().unwrap())));
    tokio::spawn(async move {
        for status in [404].into_iter().chain(std::iter::repeat(502)) {
            let mut stream = proxy.accept().await.unwrap().0;
            read_head(&mut stream).await;
            let answer = format!("HTTP/1.1 {status} No\r\nContent-Length: 0\r\n\r\n");
            stream.write_all(answer.as_bytes()).await.unwrap();
        }
    });
    assert!(connection.closed().await.message().contains("502"));
}

#[tokio::test]
async fn a_frame_that_is_too_large_is_not_sent_again() {
    let url = run(&server(agent(|limits| limits.frame_bytes = 1000)), LOOPBACK).await;
    let connection = user(&url, "ann").await.unwrap();
    let error = connection.new_session(format!("/{}", "a".repeat(2000))).await.unwrap_err();
    assert!(error.message().contains("frame_bytes"), "{error}");
}

#[tokio::test]
async fn a_connection_that_is_away_is_the_first_to_go() {
    let url = run(&server(agent(|limits| limits.connections = 2)), LOOPBACK).await;
    let network = Network::to(&url).await;
    let (away, present) =
        (user(&network.url, "ann").await.unwrap(), user(&url, "ann").await.unwrap());
    let mut listener = away.listen().unwrap();
    network.lead_to(None);
    assert!(matches!(listener.next_activity().await, Some(Activity::Link(LinkState::Away { .. }))));
    // The server may notice a moment later.
    let _newcomer = loop {
        if let Ok(connection) = user(&url, "bob").await {
            break connection;
        }
    };
    network.lead_to(Some(&url));
    assert!(away.closed().await.message().contains("404"));
    working(&present).await;
}

#[tokio::test]
async fn one_user_can_be_limited_and_ended_with_their_kept_turns() {
    let agent = agent(|limits| limits.keep_turns = Duration::from_secs(600));
    let agent = Arc::new(agent.limits_for(|user, limits| limits.connections = user.as_str().len()));
    let server = with_transports(Server::shared(agent.clone(), by_name()));
    let url = run(&server, LOOPBACK).await;
    let (banned, other) = (user(&url, "x").await.unwrap(), user(&url, "ann").await.unwrap());
    assert!(user(&url, "x").await.unwrap_err().message().contains("`connections`"));
    let (mut session, _others) = (working(&banned).await, working(&other).await);

    server.disconnect(&Principal::new("x")).await;
    assert!(
        was_cancelled(&mut session).await
            && banned.closed().await.message().contains(ENDED_BY_SERVER)
    );
    assert_eq!((server.connections(), agent.open_sessions()), (1, 1));
}

#[tokio::test]
async fn a_draining_server_takes_nothing_new_and_lets_a_turn_finish_through_a_cut() {
    let (finish, answers) = (Arc::new(Notify::new()), Arc::new(Mutex::new(0)));
    let (may_finish, answered) = (finish.clone(), answers.clone());
    let prompt = move |turn: Turn| {
        let (may_finish, answered) = (may_finish.clone(), answered.clone());
        async move {
            turn.say("working").await?;
            may_finish.notified().await;
            *answered.lock().unwrap() += 1;
            Ok(StopReason::EndTurn)
        }
    };
    let server = server(AgentServer::new("agent", "1", prompt));
    let url = run(&server, LOOPBACK).await;
    let network = Network::to(&url).await;
    let connection = user(&network.url, "ann").await.unwrap();
    let mut session = working(&connection).await;
    assert_eq!(health(&url).await, "200");

    let shut_down = async {
        server.drain(Duration::MAX).await;
        assert_eq!(*answers.lock().unwrap(), 1);
        server.shut_down().await;
    };
    let meanwhile = async {
        assert_eq!(health(&url).await, "503");
        assert!(user(&url, "ann").await.unwrap_err().message().contains("shutting down"));
        network.lead_to(Some(&url));
        let mut another = connection.new_session("/project").await.unwrap();
        another.prompt("go").await.unwrap();
        assert!(matches!(another.next().await, Some(Event::TurnEnded(Err(_)))));
        finish.notify_one();
        let end = session.next().await;
        assert!(
            matches!(end, Some(Event::TurnEnded(Ok(end))) if end.stop_reason == StopReason::EndTurn)
        );
    };
    tokio::join!(biased; shut_down, meanwhile);
}

#[tokio::test]
async fn a_drain_waits_for_a_client_that_is_away_when_its_turn_ends() {
    let finish = Arc::new(Notify::new());
    let may_finish = finish.clone();
    let prompt = move |turn: Turn| {
        let may_finish = may_finish.clone();
        async move {
            turn.say("working").await?;
            may_finish.notified().await;
            Ok(StopReason::EndTurn)
        }
    };
    let agent = Arc::new(AgentServer::new("agent", "1", prompt));
    let server = with_transports(Server::shared(agent.clone(), by_name()));
    let url = run(&server, LOOPBACK).await;
    let network = Network::to(&url).await;
    let connection = user(&network.url, "ann").await.unwrap();
    let (mut session, mut listener) = (working(&connection).await, connection.listen().unwrap());
    network.lead_to(None);
    listener.next_activity().await;
    // By the end of this exchange, the server has seen the cut too.
    health(&url).await;

    let shut_down = async {
        server.drain(Duration::MAX).await;
        server.shut_down().await;
    };
    let come_back = async {
        finish.notify_one();
        agent.drain().await;
        network.lead_to(Some(&url));
        session.next().await
    };
    assert!(matches!(tokio::join!(shut_down, come_back).1, Some(Event::TurnEnded(Ok(_)))));
}

#[tokio::test]
async fn each_prompt_runs_once_wherever_the_link_is_cut() {
    let turns = Arc::new(Mutex::new(Vec::new()));
    let (network, started) =
        (Arc::new(std::sync::OnceLock::<(Network, String)>::new()), turns.clone());
    let to_cut = network.clone();
    let prompt = move |turn: Turn| {
        started.lock().unwrap().push(turn.prompt()[0].as_text().unwrap().to_owned());
        // The server has the prompt now, and its client may not have heard so.
        to_cut.get().into_iter().for_each(|(network, url)| network.lead_to(Some(url)));
        async { Ok(StopReason::EndTurn) }
    };
    let url = run(&server(AgentServer::new("agent", "1", prompt)), LOOPBACK).await;
    let relay = Network::to(&url).await;
    let (network, _) = network.get_or_init(|| (relay, url));
    let mut session =
        user(&network.url, "ann").await.unwrap().new_session("/project").await.unwrap();
    for text in ["a", "b", "c", "d"] {
        session.prompt(text).await.unwrap();
        assert!(matches!(session.next().await, Some(Event::TurnEnded(Ok(_)))));
    }
    assert_eq!(*turns.lock().unwrap(), ["a", "b", "c", "d"]);
}
