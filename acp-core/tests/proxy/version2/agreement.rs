//! Which version a relay follows.

use super::support::*;

#[test]
fn the_agents_answer_says_the_version_and_not_the_clients_request() {
    simulate(async |sim| {
        let pair = Pair::new(&sim, &Proxy::new(), remote());
        let (pair, _) = greeted(pair, json!({ "protocolVersion": 1 })).await;
        let Pair(client, mut agent) = pair.prompted().await.told("s", state("running")).await;
        drop(client);
        assert_eq!((agent.next().await, sim.now()), (None, Duration::ZERO));
    });
}

#[test]
fn an_agent_of_version_1_that_repeats_the_clients_number_is_followed_in_version_1() {
    simulate(async |sim| {
        let repeated = json!({ "protocolVersion": 2, "agentCapabilities": {} });
        let (pair, _) = greeted(Pair::new(&sim, &Proxy::new(), remote()), repeated).await;
        // In version 2 this would be a turn, which the relay would cancel and wait for.
        let Pair(client, mut agent) = pair.prompted().await.told("s", state("running")).await;
        drop(client);
        assert_eq!((agent.next().await, sim.now()), (None, Duration::ZERO));
    });
}

/// A build without the feature `v2` takes version 2 the same way.
#[test]
fn a_version_that_the_proxy_cannot_follow_is_refused_with_the_reason() {
    simulate(async |sim| {
        let pair = Pair::new(&sim, &Proxy::new(), remote());
        let (Pair(mut client, mut agent), answered) =
            greeted(pair, json!({ "protocolVersion": 3 })).await;
        assert!(answered["error"]["message"].to_string().contains("version 3"), "{answered}");
        assert_eq!((client.next().await, agent.next().await), (None, None));
    });
}

#[test]
fn a_client_of_either_version_ends_a_kept_turn_of_the_other_and_gets_none_of_its_frames() {
    for is_old_v2 in [true, false] {
        simulate(async |sim| {
            let proxy = keeping();
            let first = Pair::initialized(&sim, &proxy, remote()).await;
            let second = connected(&sim, &proxy).await;
            let (old, mut new) = if is_old_v2 { (second, first) } else { (first, second) };
            let Pair(mut client, mut agent) = old.open("s").await;
            client.prompt(&json!("s"), "go").await;
            let prompt = agent.expect("session/prompt").await;
            if is_old_v2 {
                agent.respond(&prompt, json!({ "messageId": "m" })).await;
                tell(&mut agent, "s", state("running")).await;
            }
            pass(&sim, 1).await;
            drop(client);
            pass(&sim, 1).await;

            let method = if is_old_v2 { "session/load" } else { "session/resume" };
            let opening = new.0.request(method, json!({ "sessionId": "s" })).await;
            agent.expect("session/cancel").await;
            let settle = async {
                pass(&sim, 3).await;
                say(&mut agent, "last words").await;
                match is_old_v2 {
                    true => tell(&mut agent, "s", state("idle")).await,
                    false => agent.respond(&prompt, json!({ "stopReason": "cancelled" })).await,
                }
            };
            assert_eq!(join(settle, time_of(&sim, &mut new.1, method)).await.1, 5);
            new.1.send(json!({ "id": opening, "result": {} })).await;
            assert_eq!(new.0.next().await.unwrap()["id"], opening);
        });
    }
}
