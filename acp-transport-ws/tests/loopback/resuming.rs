//! Connections whose link is cut, and servers that are drained or end a user's connections.

use std::sync::{Arc, Mutex};

use acp_core::client::Activity;
use acp_core::transport::{Inbound, LinkState};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio_tungstenite::accept_hdr_async;
use tokio_tungstenite::tungstenite::Error as WsError;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};

use super::*;

/// A relay on the way to a server. While it leads nowhere, it hangs up on everyone.
struct Network {
    url: String,
    target: watch::Sender<Option<String>>,
}

impl Network {
    async fn to(url: &str) -> Self {
        let (listener, (target, mut targets)) =
            (TcpListener::bind(LOOPBACK).await.unwrap(), watch::channel(Some(url.to_owned())));
        let url = format!("ws://{}/acp", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let mut links = JoinSet::new();
            loop {
                let mut near = tokio::select! {
                    biased;
                    Ok(()) = targets.changed() => {
                        links.shutdown().await;
                        continue;
                    }
                    accepted = listener.accept() => accepted.unwrap().0,
                };
                let Some(target) = targets.borrow().clone() else { continue };
                links.spawn(async move {
                    tokio::io::copy_bidirectional(&mut near, &mut tcp(&target).await).await
                });
            }
        });
        Self { url, target }
    }

    /// Cuts all its links.
    fn lead_to(&self, url: Option<&str>) {
        self.target.send_replace(url.map(String::from));
    }
}

/// Connects by hand, with these headers. The error is the status of a refusal.
async fn handshake(
    url: &str,
    headers: &[(&'static str, &str)],
) -> Result<(WebSocketStream<TcpStream>, Option<String>), u16> {
    let mut request = url.into_client_request().unwrap();
    for (name, value) in headers {
        request.headers_mut().insert(*name, value.parse().unwrap());
    }
    match client_async(request, tcp(url).await).await {
        Ok((socket, response)) => {
            Ok((socket, response.headers().get("acp-resume").map(|it| it.to_str().unwrap().into())))
        }
        Err(WsError::Http(response)) => Err(response.status().as_u16()),
        Err(error) => panic!("{error}"),
    }
}

async fn text(socket: &mut WebSocketStream<TcpStream>) -> String {
    socket.next().await.unwrap().unwrap().into_text().unwrap().to_string()
}

async fn health(url: &str) -> String {
    let mut stream = tcp(url).await;
    stream.write_all(b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n").await.unwrap();
    read_head(&mut stream).await[9..12].to_owned()
}

const ANN: (&str, &str) = ("authorization", "Bearer ann");
const OFFER: (&str, &str) = ("acp-resumable", "any");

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
async fn a_client_leaves_a_silent_socket_before_the_servers_lease_ends() {
    let listener = TcpListener::bind(LOOPBACK).await.unwrap();
    let remote = Remote::new(&format!("ws://{}/acp", listener.local_addr().unwrap())).unwrap();
    let agree = |_: &Request, mut response: Response| {
        response.headers_mut().append("acp-resume", "token".parse().unwrap());
        Ok(response)
    };
    let accepting = async { accept_hdr_async(listener.accept().await.unwrap().0, agree).await };
    let limits = Limits::default();
    let (_silent, transport) = tokio::join!(accepting, remote.transport(&limits));
    tokio::time::pause();
    let start = tokio::time::Instant::now();
    let news = transport.unwrap().next().await;
    assert!(matches!(news, Some(Ok(Inbound::Link(LinkState::Away { .. })))));
    assert!(start.elapsed() < limits.lease * 2 / 3);
}

#[tokio::test]
async fn the_documented_handshake_resumes_for_the_same_principal_and_secret_alone() {
    let url = run(&server(agent(|_| {})), LOOPBACK).await;
    assert_eq!(handshake(&url, &[ANN]).await.unwrap().1, None);
    let (mut old, token) = handshake(&url, &[ANN, OFFER]).await.unwrap();
    let token = token.unwrap();
    old.send(
        r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":1}}"#.into(),
    )
    .await
    .unwrap();
    let hello = text(&mut old).await;

    let wrong = format!("{}x", &token[..token.len() - 1]);
    for (key, token, status) in
        [("Bearer bob", &*token, 404), (ANN.1, &wrong, 404), (ANN.1, "", 404), ("", &token, 401)]
    {
        let refused = handshake(&url, &[(ANN.0, key), OFFER, ("acp-resume", token)]).await;
        assert_eq!(refused.unwrap_err(), status);
    }

    let (mut new, _) = handshake(&url, &[ANN, OFFER, ("acp-resume", &token)]).await.unwrap();
    assert_eq!(text(&mut new).await, "#ack 1");
    while let Some(Ok(message)) = old.next().await {
        assert_eq!(message, "#ack 1".into());
    }
    new.send("#ack 0".into()).await.unwrap();
    assert_eq!(text(&mut new).await, hello);

    new.send("#last".into()).await.unwrap();
    new.close(None).await.unwrap();
    while let Some(Ok(_)) = new.next().await {}
    assert_eq!(handshake(&url, &[ANN, OFFER, ("acp-resume", &token)]).await.unwrap_err(), 404);
}

#[tokio::test]
async fn a_load_balancers_cookies_come_back_with_the_token() {
    let listener = TcpListener::bind(LOOPBACK).await.unwrap();
    let remote = Remote::new(&format!("ws://{}/acp", listener.local_addr().unwrap())).unwrap();
    let remote = remote.header("cookie", "own=1").unwrap();
    tokio::spawn(async move { connect(Client::new("test", "1"), &remote).await });
    let mut requests = Vec::new();
    for _ in 0..2 {
        let answer = |request: &Request, mut response: Response| {
            requests.push(request.headers().clone());
            for (name, value) in
                [("acp-resume", "token"), ("set-cookie", "lb=b; Path=/"), ("set-cookie", "c=d")]
            {
                response.headers_mut().append(name, value.parse().unwrap());
            }
            Ok(response)
        };
        accept_hdr_async(listener.accept().await.unwrap().0, answer).await.unwrap();
    }
    assert_eq!(requests[0]["acp-resumable"], requests[1]["acp-resumable"]);
    assert_eq!([&requests[1]["acp-resume"], &requests[1]["cookie"]], ["token", "own=1; lb=b; c=d"]);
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
    network.lead_to(Some(&format!("ws://{}/acp", proxy.local_addr().unwrap())));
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
    let server = Server::shared(agent.clone(), by_name());
    let url = run(&server, LOOPBACK).await;
    let (banned, other) = (user(&url, "x").await.unwrap(), user(&url, "ann").await.unwrap());
    assert!(user(&url, "x").await.unwrap_err().message().contains("`connections`"));
    let (mut session, _others) = (working(&banned).await, working(&other).await);

    server.disconnect(&Principal::new("x")).await;
    assert!(was_cancelled(&mut session).await && banned.closed().await.message().contains("1001"));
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
    let server = Server::shared(agent.clone(), by_name());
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
