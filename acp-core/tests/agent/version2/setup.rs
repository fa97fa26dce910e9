//! The choice of a version, and all that comes before a prompt.

use acp_core::types::{AuthMethodAgent, AvailableCommand, SessionMode, SessionModeState};

use super::support::*;

/// INIT-2
#[test]
fn a_client_gets_the_newest_version_that_both_sides_have() {
    for (serves_v2, wanted, agreed) in [(true, 1, 1), (true, 2, 2), (true, 3, 2), (false, 2, 1)] {
        simulate_once(async |world| {
            let agent = if serves_v2 { worker(&world).protocol_v2() } else { worker(&world) };
            let (mut client, mut hello) = (ScriptedPeer::client_of(agent, &world.sim), hello());
            hello["protocolVersion"] = json!(wanted);
            assert_eq!(client.call("initialize", hello).await["result"]["protocolVersion"], agreed);
            // Until its first other request, it may start again.
            let session = client.start_session(json!({})).await;
            assert_eq!(client.turn(&session, "hi").await, "end_turn");
        });
    }
}

#[test]
fn each_version_has_only_its_own_methods() {
    simulate_once(async |world| {
        let agent = serving(worker(&world));
        let (new, old) = (world.start(&agent).await, world.open(agent).await);
        let gone =
            ["session/load", "session/set_mode", "authenticate", "auth/login", "auth/logout"];
        let added = ["tool_call/cancel", "terminal/cancel", "auth/login"];
        for ((mut client, session), methods) in [(new, &gone[..]), (old, &added)] {
            for method in methods {
                let answer = client.call(method, json!({ "sessionId": session })).await;
                assert_eq!(*code(&answer), -32601, "{method}");
            }
        }
    });
}

/// AUTH-1
#[test]
fn an_agent_that_has_a_login_has_a_logout() {
    simulate(async |world| {
        let login = Login::new([AuthMethodAgent::new("key", "Key")], async |_, _| Ok(()));
        let mut client = world.connect(&serving(worker(&world).login(login)), Peer::local()).await;
        assert_eq!(client.received()[0]["result"]["authMethods"][0]["methodId"], "key");
        for (method, params, expected) in [
            ("session/new", new_session(), "-32000"),
            ("auth/login", json!({ "methodId": "other" }), "-32602"),
            ("auth/login", json!({ "methodId": "key" }), "answer"),
            ("session/new", new_session(), "answer"),
            ("auth/logout", json!({}), "answer"),
            ("session/list", json!({}), "-32000"),
        ] {
            assert_eq!(outline(&client.call(method, params).await), expected, "{method}");
        }
    });
}

#[test]
fn the_mode_is_an_option_that_can_be_set_during_a_turn_and_holds_under_version_1() {
    simulate(async |world| {
        let modes =
            SessionModeState::new("ask", ["ask", "code"].map(|id| SessionMode::new(id, id)));
        let agent = serving(worker(&world).modes(modes));
        let (mut client, session) = world.start(&agent).await;
        let option = client.received()[1]["result"]["configOptions"][0]["configId"].clone();
        client.prompt(&session, "wait").await;
        client.prompt(&session, "held").await;
        world.news(&mut client).await;
        for (kind, value, expected) in [
            ("id", json!("other"), "-32602"),
            ("boolean", json!(true), "-32602"),
            ("_colour", json!("code"), "-32602"),
            ("id", json!("code"), "answer"),
        ] {
            let params =
                json!({ "sessionId": session, "configId": option, "type": kind, "value": value });
            client.request("session/set_config_option", params).await;
            assert_eq!(world.news(&mut client).await, [expected], "{kind}");
        }
        let options = &client.received().last().unwrap()["result"]["configOptions"];
        assert_eq!(options[0]["currentValue"], "code");
        let loaded = world.join(agent, Peer::local()).await.reopen("load", &session).await;
        assert_eq!(loaded["result"]["modes"]["currentModeId"], "code");
    });
}

#[test]
fn commands_are_announced_once() {
    simulate(async |world| {
        let agent = worker(&world).commands([AvailableCommand::new("test", "Runs the tests")]);
        let (mut client, _) = world.start(&serving(agent)).await;
        world.pass(1).await;
        assert_eq!(world.news(&mut client).await, ["available_commands_update"]);
    });
}

#[test]
fn an_mcp_server_on_stdio_reaches_the_agent() {
    simulate_once(async |world| {
        let agent = serving(world.opening(|setup, world| {
            Box::pin(async move {
                setup.mcp_servers()?.iter().for_each(|server| world.note(server.tag()));
                Ok(())
            })
        }));
        let servers = json!([{ "type": "stdio", "name": "files", "command": "/bin/files" }]);
        let mut client = world.connect(&agent, Peer::local()).await;
        client.call("session/new", json!({ "cwd": "/project", "mcpServers": servers })).await;
        assert_eq!(world.notes(), ["stdio"]);
    });
}

#[test]
fn an_mcp_server_that_was_not_advertised_or_repeats_a_name_is_refused_by_any_agent() {
    let stdio = json!({ "type": "stdio", "name": "files", "command": "/bin/files" });
    let web =
        |kind| json!({ "type": kind, "name": "web", "url": "https://mcp.invalid/", "headers": [] });
    simulate_once(async |world| {
        let mut client = world.connect(&serving(worker(&world).mcp_sse()), Peer::local()).await;
        for servers in [
            json!([web("http")]),
            json!([web("sse")]),
            json!([web("_pigeon")]),
            json!([stdio, stdio]),
        ] {
            let params = json!({ "cwd": "/project", "mcpServers": servers });
            assert_eq!(
                *code(&client.call("session/new", params).await),
                INVALID_PARAMS,
                "{servers}"
            );
        }
    });
}
