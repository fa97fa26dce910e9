use acp_core::types::AuthMethodAgent;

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
