//! The requests that differ, and their answers.

use acp_core::types::{McpServerStdio, NewSessionRequest};

use super::*;
use super::{open, say};

fn mode_option(current: &str) -> Value {
    let choices = json!([{ "value": "ask", "name": "Ask" }, { "value": "code", "name": "Code" }]);
    json!({ "configId": "m", "name": "Mode", "category": "mode", "type": "select", "currentValue": current, "options": choices })
}

async fn ask(agent: &mut ScriptedPeer, subject: Value) -> i64 {
    let options = json!([{ "optionId": "y", "name": "Yes", "kind": "allow_once" }]);
    let question = json!({ "sessionId": "s", "title": "Run it?", "description": "It is safe.", "options": options, "subject": subject });
    agent.request("session/request_permission", question).await
}

#[test]
fn a_login_and_an_opening_have_the_forms_of_their_version() {
    simulate(async |sim| {
        let (connection, mut agent) = greet(&sim, client().protocol_v2(), hello()).await;
        assert_eq!(connection.hello().protocol_version, types::ProtocolVersion::V2);
        let (done, login) =
            join(connection.authenticate("key"), answer(&mut agent, "auth/login", json!({}))).await;
        assert_eq!((done, login), (Ok(()), json!({ "methodId": "key" })));
        join(connection.logout(), answer(&mut agent, "auth/logout", json!({}))).await.0.unwrap();

        let setup =
            NewSessionRequest::new("/p", [McpServerStdio::new("m", "/bin/m", [], []).into()]);
        let created = json!({ "sessionId": "s", "availableCommands": [{ "type": "command", "name": "go", "description": "Go" }] });
        let (session, sent) =
            join(connection.new_session(setup), answer(&mut agent, "session/new", created)).await;
        assert_eq!(sent["mcpServers"][0]["type"], "stdio");
        assert_eq!(next(&mut session.unwrap()).await, "available_commands_update");
    });
}

#[test]
fn an_agent_may_take_no_servers_on_stdio() {
    simulate(async |sim| {
        let hello = with(hello(), json!({ "capabilities": { "session": {} } }));
        let (connection, _agent) = greet(&sim, client().protocol_v2(), hello).await;
        let setup =
            NewSessionRequest::new("/p", [McpServerStdio::new("m", "/bin/m", [], []).into()]);
        assert_eq!(connection.new_session(setup).await.unwrap_err().kind(), ErrorKind::Unsupported);
    });
}

#[test]
fn the_option_for_the_mode_also_serves_as_the_modes() {
    simulate(async |sim| {
        let (connection, mut agent) = greet(&sim, client().protocol_v2(), hello()).await;
        let flag =
            json!({ "configId": "f", "name": "Flag", "type": "boolean", "currentValue": true });
        let created = json!({ "sessionId": "s", "configOptions": [mode_option("code"), flag] });
        let mut session = start(&connection, &mut agent, created).await;
        assert_eq!((session.view().mode, session.config_options().len()), (Some("code".into()), 1));

        let set = answer(
            &mut agent,
            "session/set_config_option",
            json!({ "configOptions": [mode_option("ask")] }),
        );
        let (done, sent) = join(session.set_mode("ask"), set).await;
        assert_eq!(
            (done, sent),
            (Ok(()), json!({ "sessionId": "s", "configId": "m", "type": "id", "value": "ask" }))
        );
        assert_eq!(next_few(&mut session).await, ["config_option_update", "current_mode_update"]);
        assert_eq!(session.modes().unwrap().current_mode_id.as_str(), "ask");
    });
}

#[test]
fn a_load_is_a_resume_whose_history_ends_at_the_marker() {
    simulate(async |sim| {
        let (connection, mut agent) = greet(&sim, client().protocol_v2(), hello()).await;
        let serve = async {
            let resume = agent.expect("session/resume").await;
            assert_eq!(
                resume["params"],
                json!({ "sessionId": "s", "cwd": "/p", "replayFrom": { "type": "start" } })
            );
            echo(&mut agent, "p", "hi").await;
            say(&mut agent, "old").await;
            update(&mut agent, "replay_complete", json!({})).await;
            run(&mut agent).await;
            say(&mut agent, "new").await;
            let question = ask(&mut agent, json!(null)).await;
            agent.respond(&resume, json!({})).await;
            question
        };
        let (session, asked) = join(connection.load_session("s", "/p"), serve).await;
        let mut session = session.unwrap();
        assert!(session.has_joined_turn());
        assert_eq!(next_few(&mut session).await, ["user_message_chunk", "Replay old", "Idle new"]);
        question(&mut session).await.allow().unwrap();
        assert_eq!(result_of(&mut agent, asked).await["outcome"]["optionId"], "y");
        stop(&mut agent, "end_turn").await;
        assert_eq!(
            session.next().await.unwrap().end_of_other_turn(),
            Some(Ok(types::StopReason::EndTurn))
        );
    });
}

#[test]
fn a_question_about_a_command_shows_it_and_a_withdrawn_one_is_cancelled() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        let asked =
            ask(&mut agent, json!({ "type": "command", "command": "rm -r a", "cwd": "/p" })).await;
        let request = question(&mut session).await;
        assert_eq!(
            (request.title().unwrap(), request.description().unwrap()),
            ("Run it?".into(), "It is safe.".into())
        );
        assert_eq!(
            request.tool_call().content,
            Some(vec!["```\ncommand: rm -r a\ncwd: /p\n```".into()])
        );
        agent.notify("$/cancel_request", json!({ "requestId": asked })).await;
        assert_eq!(
            result_of(&mut agent, asked).await,
            json!({ "outcome": { "outcome": "cancelled" } })
        );
    });
}

#[test]
fn a_tool_call_is_cancelled_only_while_it_offers_that() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        assert_eq!(session.cancel_tool_call("t").await.unwrap_err().kind(), ErrorKind::Unsupported);
        update(
            &mut agent,
            "tool_call_update",
            json!({ "toolCallId": "t", "capabilities": { "cancel": {} } }),
        )
        .await;
        assert_eq!(next(&mut session).await, "tool_call");
        join(session.cancel_tool_call("t"), answer(&mut agent, "tool_call/cancel", json!({})))
            .await
            .0
            .unwrap();
        update(&mut agent, "tool_call_update", json!({ "toolCallId": "t", "status": "cancelled" }))
            .await;
        assert_eq!(next(&mut session).await, "tool_call_update");
        assert!(!session.can_cancel_tool_call(&"t".into()));
    });
}

#[test]
fn nothing_of_a_proper_greeting_is_reported_as_dropped() {
    simulate(async |sim| {
        let (connection, mut agent) = greet(&sim, client().protocol_v2(), hello()).await;
        let mut listener = connection.listen().unwrap();
        agent.close().await;
        assert!(listener.next_activity().await.is_none());
    });
}

#[test]
fn a_question_outlives_its_turn_only_beside_background_work() {
    for works_on in [true, false] {
        simulate(async |sim| {
            let (_connection, mut session, mut agent) = open(&sim, client()).await;
            session.prompt("hi").await.unwrap();
            accept(&mut agent, "p").await;
            ask(&mut agent, json!({ "type": "tool_call", "toolCall": { "toolCallId": "t" } }))
                .await;
            let request = question(&mut session).await;
            let work = works_on.then(|| json!({ "type": "tool_call", "toolCallId": "t" }));
            let idle = json!({ "state": "idle", "background": Vec::from_iter(work) });
            update(&mut agent, "state_update", idle).await;
            assert_eq!(next(&mut session).await, "end_turn");
            assert_eq!(request.is_open(), works_on);
        });
    }
}

#[test]
fn a_question_about_a_command_does_not_rename_its_call() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        update(&mut agent, "tool_call_update", json!({ "toolCallId": "t", "title": "Tidy" })).await;
        ask(
            &mut agent,
            json!({ "type": "command", "command": "rm a", "cwd": "/p", "toolCallId": "t" }),
        )
        .await;
        let mut view = session.view();
        for _ in 0..2 {
            view.apply(&session.next().await.unwrap());
        }
        assert_eq!(view.tool_call(&"t".into()).unwrap().title, "Tidy");
    });
}
