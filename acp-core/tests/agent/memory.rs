//! What a client can make the agent hold.

use crate::support::*;

fn limit_of(response: &Value) -> &Value {
    &response["error"]["data"]["limit"]
}

fn prompt_of(session: &Value, blocks: usize, text: &str) -> Value {
    let mut prompt = vec![json!({ "type": "text", "text": text }); blocks];
    prompt[0]["text"] = json!("wait");
    json!({ "sessionId": session, "prompt": prompt })
}

#[test]
fn a_request_counts_as_what_it_holds_once_decoded() {
    simulate(async |world| {
        let mut limits = Limits::default();
        limits.request_bytes = 20_000;
        let (mut client, session) = world.open(world.echo().limits(limits)).await;
        let prompt = prompt_of(&session, 300, "");
        assert!(prompt.to_string().len() < 10_000);
        assert_eq!(limit_of(&client.call("session/prompt", prompt).await), "request_bytes");
    });
}

#[test]
fn a_full_budget_still_serves_small_requests_and_other_principals() {
    simulate(async |world| {
        let mut limits = Limits::default();
        limits.server_request_bytes = 4 << 20;
        let agent = Arc::new(world.echo().limits(limits));
        let fill = async |name: &str, bytes| {
            let mut client = world.join(agent.clone(), Peer::remote(Principal::new(name))).await;
            let session =
                client.call("session/new", new_session()).await["result"]["sessionId"].clone();
            client.request("session/prompt", prompt_of(&session, 2, &"x".repeat(bytes))).await;
            let first = client.next().await.unwrap();
            (client, session, limit_of(&first).clone())
        };
        let greedy = fill("greedy", 2_000_000).await;
        let (mut refused, session, limit) = fill("greedy", 100_000).await;
        assert_eq!((greedy.2, limit), (Value::Null, json!("server_request_bytes")));
        assert_eq!(refused.turn(&session, "small").await, "end_turn");
        assert_eq!(fill("other", 100_000).await.2, Value::Null);
    });
}

#[test]
fn what_a_session_keeps_of_its_opening_counts_until_it_is_closed() {
    simulate(async |world| {
        let mut limits = Limits::default();
        limits.request_bytes = 250_000;
        let mut client = world.join(world.echo().limits(limits), Peer::local()).await;
        let long = "x".repeat(100_000);
        let refusal = client.call("session/new", json!({ "cwd": format!("/{long}") })).await;
        assert_eq!(limit_of(&refusal), "roots_bytes");

        let heavy = json!({ "cwd": "/project", "_meta": { "a": long } });
        let first = client.call("session/new", heavy.clone()).await["result"].clone();
        assert_eq!(limit_of(&client.call("session/new", heavy.clone()).await), "request_bytes");
        client.call("session/close", first).await;
        assert!(client.call("session/new", heavy).await["result"].is_object());
    });
}

#[test]
fn large_frames_of_many_sessions_stay_within_the_budget_while_nothing_is_read() {
    simulate_once(async |world| {
        let agent = world.agent(async |turn, world| {
            world.pass(1).await;
            turn.say("x".repeat(1 << 19)).await?;
            world.note("said");
            Ok(EndTurn)
        });
        let mut limits = Limits::default();
        limits.request_bytes = 1 << 20;
        limits.unsent_bytes = 1 << 16;
        let mut client = world.join(agent.limits(limits), Peer::local()).await;
        let (mut sessions, mut turns) = (Vec::new(), Vec::new());
        for _ in 0..20 {
            sessions.push(client.call("session/new", new_session()).await["result"].clone());
        }
        for session in &sessions {
            turns.push(client.prompt(&session["sessionId"], "go").await);
        }
        world.pass(2).await;
        assert!(world.notes().len() <= 6, "{} are unsent", world.notes().len());
        for turn in turns {
            assert_eq!(client.ending(turn).await, "end_turn");
        }
    });
}
