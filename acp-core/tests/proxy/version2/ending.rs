//! Turns at a disconnect, a drain and a failure.

use acp_core::Error;
use acp_core::rpc::Message;

use super::support::*;

#[test]
fn a_disconnect_cancels_a_turn_and_waits_until_it_is_idle() {
    for busy in ["running", "requires_action", "unknown", "_custom"] {
        simulate(async |sim| {
            let Pair(client, mut agent) =
                opened(&sim, &Proxy::new()).await.told("s", state(busy)).await;
            drop(client);
            assert_eq!(next_call(&mut agent).await, json!(["session/cancel", "s"]));
            idle_after(&sim, 3, &mut agent).await;
            assert_eq!(time_of_end(&sim, &mut agent).await, 3);
        });
    }
}

#[test]
fn an_agent_that_does_not_become_idle_is_ended() {
    simulate(async |sim| {
        let Pair(client, mut agent) = working(&sim, &Proxy::new()).await;
        drop(client);
        // Neither of these says that the session is idle.
        say(&mut agent, "state_update").await;
        let tool = json!({ "sessionUpdate": "tool_call_update", "rawInput": state("idle"), "state": "idle" });
        tell(&mut agent, "s", tool).await;
        assert_eq!(time_of_end(&sim, &mut agent).await, 10);
    });
}

#[test]
fn a_turn_that_starts_behind_the_cancel_is_cancelled_too() {
    simulate(async |sim| {
        let accepted = opened(&sim, &Proxy::new()).await.prompted().await;
        let Pair(client, mut agent) = accepted.told("s", state("idle")).await;
        drop(client);
        agent.expect("session/cancel").await;
        pass(&sim, 1).await;
        tell(&mut agent, "s", state("running")).await;
        agent.expect("session/cancel").await;
        idle_after(&sim, 4, &mut agent).await;
        assert_eq!(time_of_end(&sim, &mut agent).await, 5);
    });
}

#[test]
fn a_retried_prompt_that_starts_no_turn_is_not_waited_for_long() {
    simulate(async |sim| {
        let Pair(client, mut agent) = opened(&sim, &Proxy::new()).await.prompted().await;
        drop(client);
        assert_eq!(time_of_end(&sim, &mut agent).await, 2);
    });
}

#[test]
fn a_kept_turn_and_the_prompt_held_behind_it_run_on_with_nothing_approved() {
    simulate(async |sim| {
        let Pair(mut client, mut agent) = working(&sim, &keeping()).await;
        client.prompt(&json!("s"), "next").await;
        let held = agent.expect("session/prompt").await;
        drop(client);
        idle_after(&sim, 20, &mut agent).await;
        agent.respond(&held, json!({ "messageId": "n" })).await;
        tell(&mut agent, "s", state("requires_action")).await;
        let answer = agent.call(PERMISSION, json!({ "sessionId": "s" })).await;
        assert_eq!(answer["result"]["outcome"]["outcome"], "cancelled");
        assert_eq!(time_of(&sim, &mut agent, "session/cancel").await, 60);
    });
}

#[test]
fn an_agent_that_keeps_turns_gets_only_the_end_of_its_connection() {
    simulate(async |sim| {
        let capabilities = json!({ "session": {}, "_meta": { "acp-core/keepsTurns": true } });
        let (pair, _) =
            greeted(Pair::new(&sim, &Proxy::new(), remote()), hello(capabilities)).await;
        let Pair(client, mut agent) = pair.open("s").await.told("s", state("running")).await;
        drop(client);
        assert_eq!((agent.next().await, sim.now()), (None, Duration::ZERO));
    });
}

#[test]
fn a_drain_ends_when_the_last_session_is_idle_closed_or_without_its_agent() {
    for ending in ["idle", "close", "exit"] {
        simulate(async |sim| {
            let proxy = Proxy::new();
            let Pair(mut client, mut agent) = working(&sim, &proxy).await;
            let finish = async {
                pass(&sim, 5).await;
                match ending {
                    "idle" => tell(&mut agent, "s", state("idle")).await,
                    "close" => {
                        client.request("session/close", json!({ "sessionId": "s" })).await;
                        answer(&mut agent, "session/close", json!({})).await;
                    }
                    _ => agent.close().await,
                }
            };
            let drained = async {
                proxy.drain().await;
                sim.now().as_secs()
            };
            assert_eq!(join(drained, finish).await.0, 5);
        });
    }
}

#[test]
fn the_turn_of_an_agent_that_dies_ends_with_the_cause() {
    simulate(async |sim| {
        let Pair(mut client, agent) = working(&sim, &Proxy::new()).await;
        drop(agent);
        let mut failed = state("idle");
        failed["stopReason"] = json!("error");
        failed["error"] = json!({ "code": -32603, "message": "the agent closed the connection" });
        assert_eq!(
            client.next().await.unwrap()["params"],
            json!({ "sessionId": "s", "update": failed })
        );
        assert_eq!(client.next().await, None);
    });
}

#[test]
fn an_update_that_the_inspector_stops_still_tells_of_the_turn() {
    simulate(async |sim| {
        let proxy = Proxy::new().inspect(|_, message| match message {
            Message::Notification { .. } => Err(Error::other("no news")),
            _ => Ok(()),
        });
        let Pair(_client, mut agent) = opened(&sim, &proxy).await;
        tell(&mut agent, "s", state("running")).await;
        pass(&sim, 1).await;
        proxy.cancel_turns(None);
        assert_eq!(next_call(&mut agent).await, json!(["session/cancel", "s"]));
    });
}

#[test]
fn an_agent_cannot_fill_memory_with_sessions_that_nobody_has_opened_nor_crowd_out_an_open_one() {
    simulate(async |sim| {
        let mut limits = Limits::default();
        limits.sessions = 2;
        let mut pair = opened(&sim, &Proxy::new().limits(limits)).await;
        for session in [&"x".repeat(2000), "a", "b", "c", "s"] {
            pair = pair.told(session, state("running")).await;
        }
        let Pair(client, mut agent) = pair;
        drop(client);
        for session in ["a", "b", "s"] {
            assert_eq!(next_call(&mut agent).await, json!(["session/cancel", session]));
        }
    });
}
