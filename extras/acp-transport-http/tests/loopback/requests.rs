//! What the server answers to each kind of request.

use crate::by_hand::*;
use crate::*;

const LIST: &str = r#"{"jsonrpc":"2.0","id":"list","method":"session/list","params":{}}"#;

#[tokio::test]
async fn each_mistake_has_its_status_on_both_versions_of_http() {
    let (url, _) = start(false, |limits| limits.frame_bytes = 1000).await;
    for is_http2 in [false, true] {
        let (client, mut events) = ByHand::connect(&url, is_http2).await;
        let (id, unknown) = (("acp-connection-id", &*client.id), ("acp-connection-id", "1234"));
        let (bob, large) = (("authorization", "Bearer bob"), format!("{{{:2000}}}", ""));
        for (method, headers, body, status) in [
            ("POST", &[JSON][..], INITIALIZE, 401),
            ("POST", &[id, JSON], LIST, 401),
            ("GET", &[id, EVENTS], "", 401),
            ("DELETE", &[id], "", 401),
            ("POST", &[bob, id, JSON], LIST, 404),
            ("GET", &[bob, id, EVENTS], "", 404),
            ("DELETE", &[bob, id], "", 404),
            ("POST", &[ANN, unknown, JSON], LIST, 404),
            ("POST", &[ANN, JSON], LIST, 400),
            ("GET", &[ANN, EVENTS], "", 400),
            ("DELETE", &[ANN], "", 400),
            ("POST", &[ANN, id, ("content-type", "text/plain")], LIST, 415),
            ("POST", &[ANN, id, JSON], "", 400),
            ("POST", &[ANN, id, JSON], &format!("[{LIST}]"), 400),
            ("POST", &[ANN, id, JSON], &large, 413),
            ("POST", &[ANN, JSON], &large, 413),
            ("GET", &[ANN, id, ("accept", "*/*")], "", 406),
            ("GET", &[ANN, id, EVENTS], "", 409),
            ("GET", &[ANN, id, EVENTS, ("last-event-id", "one")], "", 400),
            ("GET", &[ANN, id, EVENTS, ("last-event-id", "7")], "", 410),
            ("PUT", &[ANN, id], "", 405),
            ("POST", &[ANN, id, ("content-type", "Application/JSON ; charset=utf-8")], LIST, 202),
        ] {
            assert_eq!(
                client.bare(method, headers, body).await.status(),
                status,
                "{method} {headers:?}"
            );
        }
        assert_eq!(events.next().await["id"], "list");
        assert_eq!(client.request("DELETE", &[], "").await.status(), 202);
        assert_eq!(client.request("POST", &[JSON], LIST).await.status(), 404);
        while events.next_block().await.is_some() {}
    }
}

#[tokio::test]
async fn a_body_is_refused_by_its_length_before_it_comes_or_as_it_passes_the_limit() {
    let (url, _) = start(false, |limits| limits.frame_bytes = 1000).await;
    let chunks =
        format!("Transfer-Encoding: chunked\r\n\r\n{}", format!("200\r\n{:512}\r\n", "").repeat(2));
    for rest in ["Content-Length: 1001\r\n\r\n", &chunks] {
        let mut stream = tcp(&url).await;
        let head = "POST /acp HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer ann\r\nContent-Type: application/json\r\n";
        stream.write_all([head, rest].concat().as_bytes()).await.unwrap();
        assert!(read_head(&mut stream).await.contains(" 413 "));
    }
}

#[tokio::test]
async fn only_a_listed_origin_gets_cors() {
    let admission = by_name().allow_origin("https://page.example").unwrap();
    let url = run(&with_transports(Server::new(agent(|_| {}), admission)), LOOPBACK).await;
    let (client, asked) =
        (ByHand::new(&url, false), ("access-control-request-headers", "authorization"));
    for (origin, is_listed) in [("https://page.example", true), ("https://other.example", false)] {
        for (method, headers, status) in
            [("OPTIONS", &[asked][..], 204), ("POST", &[ANN, JSON], 200), ("POST", &[JSON], 401)]
        {
            let response =
                client.bare(method, &[&[("origin", origin)], headers].concat(), INITIALIZE).await;
            let header = |name| response.headers().get(name).map(|it| it.to_str().unwrap());
            assert_eq!(response.status(), if is_listed { status } else { 403 });
            assert_eq!(header("access-control-allow-origin"), is_listed.then_some(origin));
            assert_eq!(
                header("access-control-allow-headers"),
                (is_listed && status == 204).then_some(asked.1)
            );
            assert_eq!(header("access-control-expose-headers").is_some(), is_listed);
        }
    }
}

#[tokio::test]
async fn an_anonymous_client_is_local_on_http2_too() {
    let server = with_transports(Server::new(agent(|_| {}), Admission::anonymous_loopback()));
    let client = ByHand::new(&run(&server, LOOPBACK).await, true);
    assert_eq!(client.bare("POST", &[JSON], INITIALIZE).await.status(), 200);
}

#[tokio::test]
async fn a_connection_has_a_bounded_number_of_streams() {
    let (url, _) = start(false, |limits| limits.sessions = 2).await;
    let (client, _events) = ByHand::connect(&url, true).await;
    let mut streams = Vec::new();
    for number in 0..20 {
        streams.push(client.open_session(&number.to_string()).await);
    }
    let refused = client.request("GET", &[EVENTS, ("acp-session-id", "more")], "").await;
    assert!(refused.status() == 429 && text_of(refused).await.contains("`sessions`"));
}

/// WS-5
#[tokio::test]
async fn both_transports_share_the_places_and_the_sessions() {
    let url = run(&server(agent(|limits| limits.connections = 2)), LOOPBACK).await;
    let on_websocket = user(&url.replacen("http", "ws", 1), "ann").await.unwrap();
    let (mut session, on_http) = (working(&on_websocket).await, user(&url, "ann").await.unwrap());
    assert!(user(&url, "ann").await.unwrap_err().message().contains("`connections`"));
    on_http.load_session(session.id(), "/project").await.unwrap();
    assert!(was_cancelled(&mut session).await);
    on_http.close().await;
    user(&url, "ann").await.unwrap();
}

#[tokio::test]
async fn a_numbered_post_is_taken_once() {
    let (url, _) = start(false, |_| {}).await;
    let client = ByHand::new(&url, false).initialize(&[("acp-resumable", "a")]).await;
    let mut events = client.open(&[]).await;
    for (number, id) in
        [("0.1", "a"), ("0.1", "repeat"), ("0.3", "b"), ("0.1", "late"), ("1.2", "c")]
    {
        let response = client
            .request("POST", &[JSON, ("acp-post", number)], &LIST.replacen("list", id, 1))
            .await;
        assert_eq!(response.status(), 202);
    }
    for id in ["a", "b", "c"] {
        assert_eq!(events.next().await["id"], id);
    }
}

#[tokio::test]
async fn small_bodies_that_never_end_count_against_their_principal_alone() {
    let (url, _) = start(false, |limits| limits.server_arriving_bytes = 1 << 20).await;
    let (client, mut unfinished) = (ByHand::new(&url, false), Vec::new());
    while client.bare("POST", &[ANN, JSON], "").await.status() != 429 {
        assert!(unfinished.len() < 100);
        let head = "POST /acp HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer ann\r\n\
                    Content-Type: application/json\r\nContent-Length: 99\r\n\r\n{";
        unfinished.push_mut(tcp(&url).await).write_all(head.as_bytes()).await.unwrap();
    }
    user(&url, "bob").await.unwrap();
}

#[tokio::test]
async fn our_client_deletes_more_sessions_at_once_than_it_may_have_streams() {
    let connection =
        user(&start(false, |limits| limits.sessions = 4).await.0, "ann").await.unwrap();
    let deletes = (0..100).map(|number| connection.delete_session(number.to_string()));
    futures_util::future::try_join_all(deletes).await.unwrap();
}
