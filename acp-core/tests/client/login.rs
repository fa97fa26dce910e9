//! What a client advertises, and the newer ways to log in.

use acp_core::transport::in_memory;
use acp_core::types::AuthState;

use crate::support::*;

async fn advertised(sim: &Sim, client: Client) -> Value {
    let (ours, theirs) = in_memory();
    let mut agent = ScriptedPeer::new(theirs);
    let hello = answer(&mut agent, "initialize", json!({ "protocolVersion": 1 }));
    join(client.connect(ours, sim.clone()), hello).await.1["clientCapabilities"].clone()
}

#[test]
fn nothing_newer_is_advertised_unasked_and_nothing_that_has_no_handler() {
    simulate(async |sim| {
        let plain =
            json!({ "fs": { "readTextFile": false, "writeTextFile": false }, "terminal": false });
        let client = client().edit_hello(|hello| hello.client_capabilities.terminal = true);
        assert_eq!(advertised(&sim, client.clone()).await, plain);

        let client = client.forms().url_elicitation().notices().compaction().boolean_options();
        let newer = json!({
            "elicitation": { "form": {}, "url": {} },
            "session": { "notices": {}, "compaction": {}, "configOptions": { "boolean": {} } },
            "plan": {}, "subagents": {}, "auth": { "terminal": true },
        });
        let client = client.plans_by_id().subagents().terminal_login();
        assert_eq!(advertised(&sim, client).await, with(plain, newer));
    });
}

/// AUTH-6
#[test]
fn a_terminal_login_is_never_sent_to_authenticate() {
    simulate(async |sim| {
        let method = json!({ "type": "terminal", "id": "tui", "name": "" });
        let hello = json!({ "protocolVersion": 1, "authMethods": [method] });
        let (connection, mut agent) = greet(&sim, client().terminal_login(), hello).await;
        assert!(connection.authenticate("tui").await.unwrap_err().message().contains("terminal"));
        assert!(connection.call(types::AuthenticateRequest::new("tui")).await.is_err());
        assert_eq!(connection.auth_status().await.unwrap_err().kind(), ErrorKind::Unsupported);
        drop(connection);
        assert_eq!(agent.next().await, None);
    });
}

/// AUTH-8
#[test]
fn the_login_status_can_be_asked_for_and_followed() {
    simulate(async |sim| {
        let (connection, _agent) = connect(&sim, client(), json!({})).await;
        assert_eq!(connection.auth_status().await.unwrap_err().kind(), ErrorKind::Unsupported);

        let (connection, mut agent) =
            connect(&sim, client(), json!({ "auth": { "status": {} } })).await;
        for state in ["unknown", "unauthenticated"] {
            agent.notify("auth/status_update", json!({ "state": state })).await;
        }
        let status = answer(&mut agent, "auth/status", json!({ "state": "unauthenticated" }));
        let status = join(connection.auth_status(), status).await.0.unwrap();
        assert_eq!(status.state, AuthState::Unauthenticated);

        let mut listener = connection.listen().unwrap();
        agent.notify("auth/status_update", json!({ "state": "authenticated" })).await;
        for state in [AuthState::Unauthenticated, AuthState::Authenticated] {
            let heard = listener.next_activity().await;
            assert!(matches!(heard, Some(Activity::AuthStatus(status)) if status.state == state));
        }
    });
}
