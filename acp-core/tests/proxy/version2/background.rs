//! Subagents and other work that a session's cancel does not reach.

use super::support::*;

fn with_background(state_name: &str) -> Value {
    let mut update = state(state_name);
    update["background"] = json!([{ "type": "terminal", "terminalId": "t" }]);
    update
}

fn subagent(id: &str, capabilities: Value) -> Value {
    json!({ "sessionUpdate": "subagent_update", "sessionId": id, "capabilities": capabilities })
}

#[test]
fn a_takeover_closes_a_session_with_background_work_and_waits_for_that() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let Pair(mut old, mut old_agent) =
            opened(&sim, &proxy).await.told("s", with_background("running")).await;
        let (Pair(_new, mut new_agent), _) = resuming(&sim, &proxy).await;
        old_agent.expect("session/cancel").await;
        let settle = async {
            tell(&mut old_agent, "s", with_background("idle")).await;
            let close = old_agent.expect("session/close").await;
            tell(&mut old_agent, "s", state("idle")).await;
            pass(&sim, 3).await;
            old_agent.respond(&close, json!({})).await;
        };
        assert_eq!(join(settle, time_of(&sim, &mut new_agent, "session/resume")).await.1, 3);

        old_agent.notify("_end", json!({})).await;
        for method in ["session/update", "session/update", "_end"] {
            assert_eq!(old.next().await.unwrap()["method"], method);
        }
    });
}

#[test]
fn background_work_is_no_turn_to_keep_or_to_drain() {
    simulate(async |sim| {
        let proxy = keeping();
        let pair = opened(&sim, &proxy).await.told("s", subagent("kid", json!({}))).await;
        let Pair(client, mut agent) =
            pair.told("kid", state("running")).await.told("s", with_background("idle")).await;
        proxy.drain().await;
        drop(client);
        assert_eq!((agent.next().await, sim.now()), (None, Duration::ZERO));
    });
}

#[test]
fn a_subagent_is_cancelled_by_name_if_it_is_at_work_and_allows_that() {
    simulate(async |sim| {
        let (proxy, cancel) = (Proxy::new(), json!({ "cancel": {} }));
        let mut pair = opened(&sim, &proxy).await;
        let news =
            json!({ "sessionUpdate": "subagent_update", "sessionId": "grandkid", "title": "New" });
        for (session, update) in [
            ("s", subagent("deaf", json!({}))),
            ("s", subagent("done", cancel.clone())),
            ("done", state("idle")),
            ("deaf", subagent("grandkid", cancel)),
            ("deaf", news),
        ] {
            pair = pair.told(session, update).await;
        }
        let Pair(client, mut agent) = pair;
        drop(client);
        assert_eq!(next_call(&mut agent).await, json!(["session/cancel", "grandkid"]));
        assert_eq!(agent.next().await, None);
    });
}

#[test]
fn a_takeover_closes_a_session_for_its_subagent_only_if_that_is_at_work() {
    for kids_state in ["running", "idle"] {
        simulate(async |sim| {
            let proxy = Proxy::new();
            let pair = opened(&sim, &proxy).await.told("s", subagent("kid", json!({}))).await;
            let Pair(mut old, mut old_agent) = pair.told("kid", state(kids_state)).await;
            let (Pair(_new, mut new_agent), _) = resuming(&sim, &proxy).await;
            if kids_state == "running" {
                assert_eq!(
                    answer(&mut old_agent, "session/close", json!({})).await["sessionId"],
                    "s"
                );
            }
            assert_eq!(time_of(&sim, &mut new_agent, "session/resume").await, 0);

            tell(&mut old_agent, "kid", state("running")).await;
            answer(&mut old_agent, "session/close", json!({})).await;

            let late = old.call("tool_call/cancel", json!({ "sessionId": "kid" })).await;
            assert_eq!(late["error"]["code"], -32002);
            drop(old);
            assert_eq!(old_agent.next().await, None);
        });
    }
}
