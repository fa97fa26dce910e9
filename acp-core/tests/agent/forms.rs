//! Elicitation.

use acp_core::types::*;

use crate::support::{Error, *};

const ELICIT: &str = "elicitation/create";

fn asking(world: &World) -> AgentServer {
    world.agent(async |turn, _| {
        let form =
            ElicitationSchema::new().with_required_property("age", IntegerPropertySchema::new());
        let said = match turn.form("How old?", form).await {
            Ok(answer) => format!("{:?}", answer.value("age").and_then(|age| age.as_i64())),
            Err(error) => error.to_string(),
        };
        turn.say(said).await.map(|()| EndTurn)
    })
}

/// ELICIT-2, ELICIT-4, ELICIT-6
#[test]
fn only_an_answer_that_fits_the_form_has_values() {
    simulate(async |world| {
        let (mut client, session) = world.open_newer(asking(&world)).await;
        for (answer, expected) in [
            (json!({ "action": "accept", "content": { "age": 7 } }), "Some(7)"),
            (json!({ "action": "accept", "content": { "age": "7" } }), "does not fit"),
            (json!({ "action": "accept" }), "is required"),
            (json!({ "action": "decline", "content": { "age": 7 } }), "None"),
            (json!({ "action": "ponder", "content": { "age": 7 } }), "None"),
        ] {
            let turn = client.prompt(&session, "go").await;
            let form = client.expect(ELICIT).await;
            assert_eq!(form["params"]["sessionId"], session);
            // A person takes longer than any callback's deadline.
            world.pass(3600).await;
            client.respond(&form, answer).await;
            client.ending(turn).await;
            assert!(client.said().last().unwrap().contains(expected), "{:?}", client.said());
        }
    });
}

/// ELICIT-5
#[test]
fn a_cancel_withdraws_a_form() {
    simulate(async |world| {
        let (mut client, session) = world.open_newer(asking(&world)).await;
        let turn = client.prompt(&session, "go").await;
        let form = client.expect(ELICIT).await;
        client.cancel(&session).await;
        client.respond(&form, json!({ "action": "accept", "content": { "age": 7 } })).await;
        assert_eq!(client.expect("$/cancel_request").await["params"]["requestId"], form["id"]);
        assert_eq!((client.ending(turn).await, client.said().len()), (json!("cancelled"), 0));
    });
}

/// ELICIT-1
#[test]
fn a_form_goes_only_to_a_client_that_has_forms() {
    simulate(async |world| {
        for offered in
            [json!({}), json!({ "elicitation": {} }), json!({ "elicitation": { "url": {} } })]
        {
            let mut client = ScriptedPeer::client_of(asking(&world), &world.sim);
            let session = client.start_session(offered).await;
            client.turn(&session, "go").await;
            assert!(client.said()[0].contains("elicitation.form"), "{:?}", client.said());
        }
    });
}

/// ELICIT-2
#[test]
fn a_login_can_send_its_user_to_a_url() {
    simulate(async |world| {
        let login = Login::new([AuthMethodAgent::new("web", "Web")], async |_, _| {
            let request = CurrentRequest::get().unwrap();
            let visit = CreateElicitationRequest::url(
                SessionId::from(""),
                "Log in",
                "e",
                "https://example.org",
            );
            if !request.elicit(&visit).await?.is_accepted() {
                return Err(Error::auth_required());
            }
            request.client().complete_elicitation(CompleteElicitationNotification::new("e")).await
        });
        let mut client = ScriptedPeer::client_of(world.echo().login(login), &world.sim);
        let hello =
            json!({ "protocolVersion": 1, "clientCapabilities": { "elicitation": { "url": {} } } });
        client.call("initialize", hello).await;
        let login = client.request("authenticate", json!({ "methodId": "web" })).await;
        let visit = client.expect(ELICIT).await;
        assert_eq!(
            (&visit["params"]["requestId"], visit["params"].get("sessionId")),
            (&json!(login), None)
        );
        client.respond(&visit, json!({ "action": "accept" })).await;
        assert_eq!(client.expect("elicitation/complete").await["params"]["elicitationId"], "e");
        assert_eq!(client.response(login).await["result"], json!({}));
    });
}
