//! Custom methods.

use acp_core::Extensions;
use acp_core::types::{Json, Request};
use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Serialize, Deserialize)]
struct Double {
    n: u32,
}

impl Request for Double {
    const METHOD: &str = "vendor/double";
    type Response = u32;
}

fn extended(world: &World) -> AgentServer {
    let world = world.clone();
    let extensions = Extensions::new()
        .request(async |_, Double { n }| if n == 0 { pending().await } else { Ok(n * 2) })
        .raw_requests(async |client: ClientHandle, method, params| {
            client.request_raw(&method, &params).await
        });
    world.echo().extensions(extensions.raw_notifications(move |_, _, params| {
        let world = world.clone();
        async move {
            let [seconds] = params.parse()?;
            world.pass(seconds).await;
            world.note(seconds.to_string());
            Ok(())
        }
    }))
}

/// EXT-5, CANCEL-7
#[test]
fn a_custom_request_is_answered_whatever_becomes_of_it() {
    simulate(async |world| {
        let mut client = world.join(extended(&world), Peer::local()).await;
        assert_eq!(client.call(Double::METHOD, json!({ "n": 2 })).await["result"], 4);
        assert_eq!(*code(&client.call(Double::METHOD, json!({})).await), -32602);
        let endless = client.request(Double::METHOD, json!({ "n": 0 })).await;
        client.notify("$/cancel_request", json!({ "requestId": endless })).await;
        assert_eq!(*code(&client.response(endless).await), -32800);
    });
}

/// CANCEL-8
#[test]
fn a_request_that_outlives_the_input_is_aborted() {
    simulate(async |world| {
        let mut client = world.join(extended(&world), Peer::local()).await;
        let endless = client.request(Double::METHOD, json!({ "n": 0 })).await;
        client.close().await;
        assert_eq!((code(&client.response(endless).await), world.seconds()), (&json!(-32800), 5));
    });
}

#[test]
fn a_raw_handler_can_call_back_and_relay_the_answer() {
    simulate(async |world| {
        let mut client = world.join(extended(&world), Peer::local()).await;
        let relayed = client.request("newer/method", json!([1])).await;
        let request = client.expect("newer/method").await;
        let error = json!({ "code": 7, "message": "no", "data": [2] });
        client.send(json!({ "id": request["id"], "error": error })).await;
        assert_eq!(
            (&request["params"], &client.response(relayed).await["error"]),
            (&json!([1]), &error)
        );
    });
}

#[test]
fn notifications_are_handled_in_order() {
    simulate(async |world| {
        let mut client = world.join(extended(&world), Peer::local()).await;
        for params in [json!([3]), json!(["bad"]), json!([1])] {
            client.notify("_wait", params).await;
        }
        world.pass(5).await;
        assert_eq!(world.notes(), ["3", "1"]);
    });
}

/// EXT-4, RPC-11
#[test]
fn reserved_names_cannot_be_sent() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            assert!(turn.request(Double { n: 1 }).await.is_err());
            for method in ["rpc.own", "fs/read_text_file"] {
                assert!(
                    turn.session().client().request_raw(method, &Json::default()).await.is_err()
                );
            }
            Ok(EndTurn)
        });
        let (mut client, session) = world.open(agent).await;
        assert_eq!(
            (client.turn(&session, "go").await, client.kinds().len()),
            (json!("end_turn"), 3)
        );
    });
}
