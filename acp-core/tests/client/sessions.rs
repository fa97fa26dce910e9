//! A session's stream, its turns and its permission requests.

use acp_core::types::PermissionOptionKind::AllowAlways;

use crate::support::*;

/// SESS-2, GAP-10, GAP-11
#[test]
fn no_update_is_lost_and_each_is_marked() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, client(), json!({ "loadSession": true })).await;
        for (method, result, first) in [
            ("session/new", json!({ "sessionId": "s" }), "Idle a"),
            ("session/load", Value::Null, "Replay a"),
        ] {
            let opening = async {
                let request = agent.expect(method).await;
                assert_eq!(
                    (&request["params"]["cwd"], &request["params"]["mcpServers"]),
                    (&json!("/project"), &json!([]))
                );
                say(&mut agent, "a").await;
                agent.respond(&request, result).await;
                say(&mut agent, "b").await;
                pass(&sim, 0).await;
            };
            let opened = async {
                if method == "session/new" {
                    connection.new_session("/project").await
                } else {
                    connection.load_session("s", "/project").await
                }
            };
            let mut session = join(opened, opening).await.0.unwrap();
            session.prompt("go").await.unwrap();
            say(&mut agent, "c").await;
            answer(&mut agent, "session/prompt", json!({ "stopReason": "tired" })).await;
            for expected in [first, "Idle b", "Turn c", "tired"] {
                assert_eq!(next(&mut session).await, expected);
            }
        }
    });
}

/// PERM-1
#[test]
fn a_policy_chooses_by_kind_and_never_guesses_and_dropping_rejects() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        for (kinds, allows, expected) in [
            (&["reject_once", "allow_once"][..], true, json!("1")),
            (&["allow_once", "reject_once"], false, json!("1")),
            (&["allow_once", "allow_once", "reject_once"], true, json!("2")),
            (&["reject_always", "reject_once", "reject_once"], false, json!("1")),
            (&["allow_once", "reject_always"], false, json!("1")),
            (&["allow_once"], false, Value::Null),
        ] {
            let id = ask(&mut agent, kinds).await;
            let request = question(&mut session).await;
            assert!(
                request.select(&"other".into()).is_err() && request.choose(AllowAlways).is_err()
            );
            pass(&sim, 86_400).await;
            allows.then(|| request.allow());
            drop(request);
            assert_eq!(agent.response(id).await["result"]["outcome"]["optionId"], expected);
        }
    });
}

/// CANCEL-4, CANCEL-6, TURN-1
#[test]
fn a_cancel_answers_every_question_and_belongs_to_one_turn() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        let turn = session.prompt("go").await.unwrap();
        let prompt = agent.expect("session/prompt").await;
        assert!(session.prompt("too soon").await.is_err());
        let (shown, unread) =
            (ask(&mut agent, &["allow_once"]).await, ask(&mut agent, &["allow_once"]).await);
        let request = question(&mut session).await;
        turn.cancel();
        request.settled().await;
        assert!(!request.is_open() && request.allow().is_err());
        let late = ask(&mut agent, &["allow_once"]).await;
        for id in [shown, unread, late] {
            assert_eq!(
                agent.response(id).await["result"],
                json!({ "outcome": { "outcome": "cancelled" } })
            );
        }
        say(&mut agent, "stopping").await;
        agent.respond(&prompt, json!({ "stopReason": "cancelled" })).await;
        assert_eq!(
            [next(&mut session).await, next(&mut session).await],
            ["Turn stopping", "cancelled"]
        );

        session.prompt("next").await.unwrap();
        turn.cancel();
        agent.call("_ping", json!({})).await;
        assert_eq!(
            agent.received().iter().filter(|frame| frame["method"] == "session/cancel").count(),
            1
        );
    });
}

#[test]
fn a_cancel_has_a_deadline_and_the_turn_ends_once() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        session.prompt("go").await.unwrap().cancel();
        assert_eq!((next(&mut session).await, sim.now().as_secs()), ("TimedOut".into(), 10));
        assert!(session.prompt("too soon").await.is_err());
        answer(&mut agent, "session/prompt", json!({ "stopReason": "end_turn" })).await;
        say(&mut agent, "after").await;
        assert_eq!(next(&mut session).await, "Idle after");
        assert!(session.prompt("now").await.is_ok());
    });
}

/// CONF-11, GAP-5
#[test]
fn settings_follow_the_agent_and_closing_an_unknown_session_succeeds() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        let options = |on| json!([{ "id": "x", "name": "X", "type": "slider" }, { "id": "web", "name": "Web", "type": "boolean", "currentValue": on }]);
        let update =
            json!({ "sessionUpdate": "config_option_update", "configOptions": options(false) });
        agent.notify("session/update", json!({ "sessionId": "s", "update": update })).await;
        let mut view = session.view();
        view.apply(&session.next().await.unwrap());

        let confirm = answer(
            &mut agent,
            "session/set_config_option",
            json!({ "configOptions": options(true) }),
        );
        assert_eq!(join(session.set_config("web", true), confirm).await.1["type"], "boolean");
        view.apply(&session.next().await.unwrap());
        assert_eq!(
            (json!(view.config_options), json!(session.config_options())),
            (json!([options(true)[1]]), json!([options(true)[1]]))
        );

        let refuse = async {
            let id = agent.expect("session/close").await["id"].clone();
            agent
                .send(json!({ "id": id, "error": { "code": -32002, "message": "unknown" } }))
                .await;
        };
        assert_eq!(
            (join(session.close(), refuse).await.0, next(&mut session).await),
            (Ok(()), "none".into())
        );
    });
}

#[test]
fn unread_events_pause_the_agent_unless_a_call_awaits_its_answer() {
    simulate(async |sim| {
        let (connection, mut session, mut agent) = open(&sim, tight()).await;
        session.prompt("go").await.unwrap();
        let sent = std::cell::Cell::new(0);
        let talk = async {
            while sent.replace(sent.get() + 1) < 40 {
                say(&mut agent, "x").await;
            }
            answer(&mut agent, "authenticate", json!({})).await;
        };
        let listen = async {
            pass(&sim, 1).await;
            assert!(sent.get() < 15);
            connection.authenticate("key").await.unwrap();
        };
        join(talk, listen).await;
        for _ in 0..40 {
            assert_eq!(next(&mut session).await, "Turn x");
        }
    });
}

#[test]
fn past_the_hard_limit_the_connection_ends() {
    simulate(async |sim| {
        let (connection, _session, mut agent) = open(&sim, tight()).await;
        let refused =
            join(connection.authenticate("key"), say(&mut agent, &"x".repeat(1 << 16))).await.0;
        assert!(refused.unwrap_err().message().contains("unread_bytes_hard"));
    });
}
