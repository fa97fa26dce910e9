//! Messages that a user adds to a running turn.

use crate::support::*;

async fn steer(client: &mut ScriptedPeer, session: &Value, text: &str) -> i64 {
    let params = json!({ "sessionId": session, "prompt": [{ "type": "text", "text": text }] });
    client.request("_session/steering", params).await
}

async fn outcome(client: &mut ScriptedPeer, request: i64) -> Value {
    let answer = client.response(request).await;
    answer.pointer("/result/outcome").unwrap_or(code(&answer)).clone()
}

#[test]
fn a_message_is_either_taken_and_stored_or_given_back() {
    simulate(async |world| {
        let agent = world.agent(async |turn, world| {
            assert!(turn.try_next_steering().is_none());
            turn.say("ready").await?;
            let message = turn.next_steering().await?;
            turn.say(message[0].as_text().unwrap()).await?;
            world.pass(5).await;
            Ok(EndTurn)
        });
        let (mut client, session) = world.open(agent.steering().store(MemoryStore::new())).await;
        assert_eq!(client.received()[0]["result"]["_meta"]["steering"]["supported"], true);
        let early = steer(&mut client, &session, "early").await;
        let turn = client.prompt(&session, "go").await;
        client.expect("session/update").await;
        let taken = steer(&mut client, &session, "taken").await;
        let withdrawn = steer(&mut client, &session, "withdrawn").await;
        let late = steer(&mut client, &session, "late").await;
        client.notify("$/cancel_request", json!({ "requestId": withdrawn })).await;
        assert_eq!(outcome(&mut client, taken).await, "injected");
        assert_eq!((outcome(&mut client, withdrawn).await, world.seconds()), (json!(-32800), 0));
        for request in [early, late] {
            assert_eq!(outcome(&mut client, request).await, "promptRequired");
        }
        assert_eq!(
            (client.ending(turn).await, client.said()),
            (json!("end_turn"), vec!["ready", "taken"])
        );

        client.reopen("load", &session).await;
        let messages = client.updates("user_message_chunk");
        assert!(messages.iter().map(|it| &it["update"]["content"]["text"]).eq(["go", "taken"]));
    });
}

#[test]
fn steering_needs_an_agent_that_takes_it_and_an_open_session() {
    simulate(async |world| {
        for (agent, expected) in [(world.echo(), -32601), (world.echo().steering(), -32002)] {
            let mut client = world.join(agent, Peer::local()).await;
            let request = steer(&mut client, &json!("made up"), "hello").await;
            assert_eq!(outcome(&mut client, request).await, expected);
        }
    });
}
