//! Initializing, capabilities, errors and the connection's end.

use futures_util::{StreamExt, TryStreamExt};

use crate::support::*;

/// INIT-1, INIT-3, WS-2
#[test]
fn initialize_comes_first_and_another_version_ends_the_connection() {
    simulate(async |sim| {
        let (ours, theirs) = in_memory();
        let mut agent = ScriptedPeer::new(theirs);
        let (refused, hello) = join(
            client().connect(ours, sim),
            answer(&mut agent, "initialize", json!({ "protocolVersion": 2 })),
        )
        .await;
        assert_eq!(
            (&hello["protocolVersion"], &hello["clientInfo"]["name"]),
            (&json!(1), &json!("client"))
        );
        assert!(refused.unwrap_err().message().contains("version 2"));
        assert_eq!((agent.next().await, agent.received().len()), (None, 1));
    });
}

/// INIT-8, AUTH-1, CONTENT-2, CONF-4, RPC-9
#[test]
fn what_the_agent_did_not_advertise_is_not_sent() {
    simulate(async |sim| {
        let (connection, session, mut agent) = open(&sim, client()).await;
        let http = types::NewSessionRequest::new(
            "/project",
            [types::McpServerHttp::new("m", "http://m", []).into()],
        );
        let unsupported = [
            connection.load_session("s", "/project").await.map(drop),
            connection.resume_session("s", "/project").await.map(drop),
            connection.list_sessions(None).next().await.unwrap().map(drop),
            connection.delete_session("s").await,
            connection.logout().await,
            connection.new_session(http).await.map(drop),
            session.prompt(types::ImageContent::new("AA==", "image/png")).await.map(drop),
        ];
        assert!(unsupported.iter().all(|result| {
            result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unsupported)
        }));
        assert!(
            connection.authenticate("other").await.is_err()
                && connection.new_session("relative").await.is_err()
        );
        assert!(
            session.set_mode("any").await.is_err()
                && session.set_config("any", true).await.is_err()
        );
        connection.close().await;
        assert_eq!(agent.next().await, None);
    });
}

/// LIST-2, RPC-6
#[test]
fn a_list_follows_its_cursors() {
    simulate(async |sim| {
        let (connection, mut agent) =
            connect(&sim, client(), json!({ "sessionCapabilities": { "list": {} } })).await;
        let pages = async {
            answer(
                &mut agent,
                "session/list",
                json!({ "sessions": [{ "sessionId": "a", "cwd": "/w" }], "nextCursor": "é 2" }),
            )
            .await;
            answer(
                &mut agent,
                "session/list",
                json!({ "sessions": [{ "sessionId": "b", "cwd": "/w" }] }),
            )
            .await
        };
        let (sessions, second) =
            join(connection.list_sessions(Some("/w".into())).try_collect::<Vec<_>>(), pages).await;
        assert_eq!((sessions.unwrap().len(), second), (2, json!({ "cwd": "/w", "cursor": "é 2" })));
        assert!(agent.received().iter().all(|request| request["id"].is_u64()));
    });
}

#[test]
fn an_error_keeps_the_agents_code_message_and_data() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, client(), json!({})).await;
        let refuse = async {
            let id = agent.expect("authenticate").await["id"].clone();
            agent.send(json!({ "id": id, "error": { "code": 7, "message": "no", "data": { "why": "quota" } } })).await;
        };
        let error = join(connection.authenticate("key"), refuse).await.0.unwrap_err();
        assert_eq!(
            (error.kind(), error.code().0, error.to_string()),
            (ErrorKind::Peer, 7, r#"no ({"why":"quota"})"#.into())
        );
    });
}

#[test]
fn when_the_agent_dies_everything_fails_at_once_after_what_it_sent() {
    simulate(async |sim| {
        let (connection, mut session, mut agent) = open(&sim, client()).await;
        session.prompt("go").await.unwrap();
        let die = async move {
            agent.expect("session/new").await;
            say(&mut agent, "last words").await;
        };
        assert_eq!(
            join(connection.new_session("/project"), die).await.0.unwrap_err().kind(),
            ErrorKind::Disconnected
        );
        for expected in ["Turn last words", "Disconnected", "none"] {
            assert_eq!(next(&mut session).await, expected);
        }
        assert!(
            session.prompt("again").await.is_err()
                && connection.closed().await.kind() == ErrorKind::Disconnected
        );
        assert_eq!(sim.now(), Duration::ZERO);
    });
}

/// STDIO-4, EXT-6, EXT-8
#[test]
fn noise_and_unknown_notifications_get_no_answer() {
    simulate(async |sim| {
        let (_connection, _session, mut agent) = open(&sim, client()).await;
        for noise in [
            "warming up",
            "POST /v1 HTTP/1.1",
            "Content-Length: 7",
            "17",
            r#"{"level":"info"}"#,
            "",
            r#"{"jsonrpc":"2.0","method":"auth/status_update"}"#,
        ] {
            agent.send_text(noise).await;
        }
        assert_eq!(agent.call("vendor/plan", json!({})).await["error"]["code"], -32601);
        assert_eq!(agent.received().len(), 3);
    });
}

#[test]
fn dropping_every_handle_cancels_closes_and_ends_all_tasks() {
    simulate(async |sim| {
        let (connection, session, mut agent) = open(&sim, client()).await;
        session.prompt("go").await.unwrap();
        drop((connection, session));
        while agent.next().await.is_some() {}
        let methods: Vec<_> =
            agent.received()[2..].iter().map(|frame| frame["method"].clone()).collect();
        pass(&sim, 0).await;
        assert_eq!(
            (json!(methods), sim.tasks()),
            (json!(["session/prompt", "session/cancel", "session/close"]), 0)
        );
    });
}
