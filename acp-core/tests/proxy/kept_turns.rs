//! A gateway that keeps turns, and one that is drained.

use crate::support::*;

/// With a remote client's turn running. Also returns the prompt.
async fn working(sim: &Sim, proxy: &Proxy) -> (Pair, Value) {
    let Pair(mut client, mut agent) =
        Pair::initialized(sim, proxy, Peer::remote(Principal::owner())).await;
    let opened = answer(&mut agent, "session/new", json!({ "sessionId": "s" }));
    join(client.call("session/new", json!({})), opened).await;
    client.prompt(&json!("s"), "go").await;
    let prompt = agent.expect("session/prompt").await;
    (Pair(client, agent), prompt)
}

#[test]
fn a_kept_turn_runs_on_with_nothing_approved_until_its_time_is_up() {
    simulate(async |sim| {
        let (Pair(client, mut agent), _) = working(&sim, &keeping()).await;
        drop(client);
        for _ in 0..20 {
            say(&mut agent, &"x".repeat(100_000)).await;
        }
        let answer = agent.call("session/request_permission", json!({ "sessionId": "s" })).await;
        assert_eq!(answer["result"]["outcome"]["outcome"], "cancelled");
        agent.expect("session/cancel").await;
        assert_eq!(sim.now().as_secs(), 60);
    });
}

#[test]
fn a_load_or_an_operator_ends_a_kept_turn_at_once() {
    for is_loaded in [true, false] {
        simulate(async |sim| {
            let proxy = keeping();
            let (Pair(client, mut agent), prompt) = working(&sim, &proxy).await;
            drop(client);
            pass(&sim, 1).await;
            let mut next = Pair::initialized(&sim, &proxy, Peer::remote(Principal::owner())).await;
            match is_loaded {
                true => drop(next.0.request("session/load", json!({ "sessionId": "s" })).await),
                false => proxy.cancel_turns(Some(&Principal::owner())),
            }
            agent.expect("session/cancel").await;
            agent.respond(&prompt, json!({ "stopReason": "cancelled" })).await;
            assert_eq!((agent.next().await, sim.now().as_secs()), (None, 1));
        });
    }
}

#[test]
fn an_agent_that_keeps_turns_gets_neither_a_cancel_nor_an_answer_when_its_client_leaves() {
    simulate(async |sim| {
        let Pair(mut client, mut agent) = Pair::new(&sim, &Proxy::new(), Peer::local());
        let capabilities = json!({ "_meta": { "acp-core/keepsTurns": true } });
        let hello = json!({ "protocolVersion": 1, "agentCapabilities": capabilities });
        let greeting = client.call("initialize", json!({ "protocolVersion": 1 }));
        join(greeting, answer(&mut agent, "initialize", hello)).await;
        agent.request("session/request_permission", json!({ "sessionId": "s" })).await;
        client.expect("session/request_permission").await;
        drop(client);
        assert_eq!(agent.next().await, None);
    });
}

#[test]
fn a_drain_refuses_prompts_and_ends_with_the_last_turn() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let (Pair(mut client, mut agent), prompt) = working(&sim, &proxy).await;
        let finish = async {
            let refused = client.prompt(&json!("other"), "go").await;
            assert_eq!(client.response(refused).await["error"]["data"], json!({ "busy": true }));
            pass(&sim, 5).await;
            agent.respond(&prompt, json!({ "stopReason": "end_turn" })).await;
        };
        let drained = async {
            proxy.drain().await;
            sim.now().as_secs()
        };
        assert_eq!(join(drained, finish).await.0, 5);
    });
}
