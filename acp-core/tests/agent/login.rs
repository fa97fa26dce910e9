use acp_core::types::{
    AuthMethodAgent, AuthMethodTerminal, AuthState, AuthStatusResponse,
    AuthStatusUpdateNotification,
};

use crate::support::*;

/// AUTH-1, AUTH-3
#[test]
fn logging_in_lifts_the_refusal_and_logging_out_restores_it() {
    simulate(async |world| {
        let methods = [AuthMethodAgent::new("good", "Good"), AuthMethodAgent::new("bad", "Bad")];
        let login = Login::new(methods, async |_, request| {
            (request.method_id.as_str() == "good").then_some(()).ok_or(Error::auth_required())
        });
        let mut client =
            world.join(world.echo().login(login.logout(async |_| Ok(()))), Peer::local()).await;
        for (method, expected) in [("other", -32602), ("bad", -32000)] {
            assert_eq!(
                *code(&client.call("authenticate", json!({ "methodId": method })).await),
                expected
            );
            assert_eq!(*code(&client.call("session/new", new_session()).await), -32000);
        }
        client.call("authenticate", json!({ "methodId": "good" })).await;
        let session =
            client.call("session/new", new_session()).await["result"]["sessionId"].clone();
        assert_eq!(client.turn(&session, "hi").await, "end_turn");

        client.call("logout", json!({})).await;
        assert_eq!(*code(&client.call("session/new", new_session()).await), -32000);
        assert_eq!(client.turn(&session, "hi").await, -32000);
    });
}

/// AUTH-2
#[test]
fn an_agent_with_no_way_to_log_in_never_asks_for_one() {
    simulate(async |world| {
        let (mut client, session) =
            world.open(world.agent(async |_, _| Err(Error::auth_required()))).await;
        assert_eq!(client.turn(&session, "hi").await, -32603);
        assert_eq!(*code(&client.call("logout", json!({})).await), -32601);
    });
}

/// AUTH-5
#[test]
fn a_terminal_login_is_offered_only_where_it_can_run_and_is_found_by_the_check() {
    simulate(async |world| {
        let (check, forget) = (world.clone(), world.clone());
        let login = Login::new([AuthMethodAgent::new("key", "Key")], async |_, _| Ok(()))
            .terminal(AuthMethodTerminal::new("tui", "In a terminal"))
            .remembered(move |_| {
                std::future::ready(Ok(check.notes().last().is_some_and(|it| it == "in")))
            })
            .logout(move |_| {
                forget.note("out");
                async { Ok(()) }
            });
        let agent = Arc::new(world.echo().login(login));
        let older = world.join(agent.clone(), Peer::local()).await;
        assert_eq!(
            older.received()[0]["result"]["authMethods"],
            json!([{ "id": "key", "name": "Key" }])
        );

        let mut client = ScriptedPeer::client_of(agent, &world.sim);
        let hello =
            json!({ "protocolVersion": 1, "clientCapabilities": { "auth": { "terminal": true } } });
        assert_eq!(
            client.call("initialize", hello).await["result"]["authMethods"][1]["type"],
            "terminal"
        );
        assert_eq!(*code(&client.call("authenticate", json!({ "methodId": "tui" })).await), -32602);
        for _ in 0..2 {
            assert_eq!(*code(&client.call("session/new", new_session()).await), -32000);
            world.note("in");
            let session =
                client.call("session/new", new_session()).await["result"]["sessionId"].clone();
            assert_eq!(client.turn(&session, "hi").await, "end_turn");
            client.call("logout", json!({})).await;
        }
    });
}

/// AUTH-9
#[test]
fn the_status_needs_no_login_and_its_changes_go_to_a_client_that_knows_of_it() {
    simulate(async |world| {
        let login = Login::new([AuthMethodAgent::new("key", "Key")], async |_, _| {
            let client = CurrentRequest::get().unwrap().client().clone();
            client.report_login(AuthStatusUpdateNotification::new(AuthState::Authenticated)).await
        });
        let login = login.status(async |_| Ok(AuthStatusResponse::new(AuthState::Authenticated)));
        let agent = Arc::new(world.echo().login(login));
        let mut older = world.join(agent.clone(), Peer::local()).await;
        older.call("authenticate", json!({ "methodId": "key" })).await;
        assert_eq!(older.kinds(), ["answer", "answer"]);

        let mut client = world.join(agent, Peer::local()).await;
        for state in ["unauthenticated", "authenticated"] {
            assert_eq!(client.call("auth/status", json!({})).await["result"]["state"], state);
            client.call("authenticate", json!({ "methodId": "key" })).await;
        }
        assert_eq!(client.kinds()[2], "auth/status_update");
    });
}
