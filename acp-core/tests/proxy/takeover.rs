//! One owner for each session.

use crate::support::*;

#[test]
fn a_takeover_settles_the_old_turn_first_and_its_late_approval_goes_nowhere() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let (Pair(mut old, mut old_agent), prompt, question) = Pair::asking(&sim, &proxy).await;
        let Pair(mut new, mut new_agent) = Pair::initialized(&sim, &proxy, Peer::local()).await;
        new.request("session/load", json!({ "sessionId": "s" })).await;
        old_agent.expect("session/cancel").await;
        old.respond(&question, json!({ "outcome": { "outcome": "selected", "optionId": "0" } }))
            .await;
        let settle = async {
            pass(&sim, 3).await;
            old_agent.respond(&prompt, json!({ "stopReason": "cancelled" })).await;
        };
        let forwarded_at = async {
            (answer(&mut new_agent, "session/load", json!({})).await, sim.now().as_secs()).1
        };
        assert_eq!(join(settle, forwarded_at).await.1, 3);

        let late = old.prompt(&json!("s"), "mine").await;
        assert_eq!(old.response(late).await["error"]["code"], -32002);
        drop(old);
        while old_agent.next().await.is_some() {}
        assert!(!old_agent.transcript().to_string().contains("selected"));
    });
}

#[test]
fn a_claim_that_fails_gives_the_session_back_and_another_principals_takes_nothing() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let (Pair(mut old, mut old_agent), prompt, _) = Pair::asking(&sim, &proxy).await;
        for peer in [Peer::remote(Principal::new("other")), Peer::local()] {
            let Pair(mut new, mut new_agent) = Pair::initialized(&sim, &proxy, peer.clone()).await;
            let load = new.request("session/load", json!({ "sessionId": "s" })).await;
            if !peer.is_remote() {
                old_agent.expect("session/cancel").await;
                old_agent.respond(&prompt, json!({ "stopReason": "cancelled" })).await;
            }
            new_agent.expect("session/load").await;
            new_agent
                .send(json!({ "id": load, "error": { "code": -32002, "message": "unknown" } }))
                .await;
            new.response(load).await;
        }
        pass(&sim, 0).await;
        old.prompt(&json!("s"), "mine").await;
        old_agent.expect("session/prompt").await;
        assert_eq!(sim.now(), Duration::ZERO);
    });
}

#[test]
fn a_takeover_does_not_wait_for_an_old_client_that_has_stalled() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let (Pair(_stalled, mut old_agent), prompt, _) = Pair::asking(&sim, &proxy).await;
        let read = old_agent.request("fs/read_text_file", json!({ "sessionId": "s" })).await;
        say(&mut old_agent, &"x".repeat(1 << 20)).await;
        let Pair(mut new, mut new_agent) = Pair::initialized(&sim, &proxy, Peer::local()).await;

        // This one is not served, and so takes nothing.
        join(
            new.call("session/resume", json!({ "sessionId": "s" })),
            answer(&mut new_agent, "session/resume", json!({})),
        )
        .await;
        new.request("session/load", json!({ "sessionId": "s" })).await;
        assert_eq!(old_agent.response(read).await["error"]["code"], -32800);
        assert_eq!(
            old_agent.call("fs/write_text_file", json!({ "sessionId": "s" })).await["error"]["code"],
            -32800
        );
        old_agent.respond(&prompt, json!({ "stopReason": "cancelled" })).await;
        new_agent.expect("session/load").await;
        assert_eq!(sim.now(), Duration::ZERO);
    });
}

/// A second client, whose load of `s` waits for the first one's turn. Also returns the load's id.
async fn claiming(sim: &Sim, proxy: &Proxy) -> (Pair, i64) {
    let mut pair = Pair::initialized(sim, proxy, Peer::local()).await;
    let load = pair.0.request("session/load", json!({ "sessionId": "s" })).await;
    pass(sim, 1).await;
    (pair, load)
}

async fn next_method(agent: &mut ScriptedPeer) -> Value {
    agent.next().await.unwrap()["method"].clone()
}

#[test]
fn a_client_is_read_while_its_claim_waits_and_the_sessions_requests_keep_their_order() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let (Pair(_old, mut old_agent), prompt, _) = Pair::asking(&sim, &proxy).await;
        let (Pair(mut new, mut agent), load) = claiming(&sim, &proxy).await;
        new.request("session/set_mode", json!({ "sessionId": "s" })).await;
        new.notify("_note", json!({ "sessionId": "s" })).await;
        new.prompt(&json!("s"), "waits").await;

        new.prompt(&json!("other"), "goes").await;
        assert_eq!(agent.next().await.unwrap()["params"]["sessionId"], "other");
        new.notify("session/cancel", json!({ "sessionId": "other" })).await;
        assert_eq!(next_method(&mut agent).await, "session/cancel");
        // The agent has not been sent the load, so this is no answer to it.
        agent.send(json!({ "id": load, "result": "too early" })).await;
        let (read, _) =
            join(agent.call("_read", json!({})), answer(&mut new, "_read", json!(7))).await;
        assert_eq!((&read["result"], sim.now().as_secs()), (&json!(7), 1));

        old_agent.respond(&prompt, json!({ "stopReason": "cancelled" })).await;
        for method in ["session/load", "session/set_mode", "_note", "session/prompt"] {
            assert_eq!(next_method(&mut agent).await, method);
        }
        agent.send(json!({ "id": load, "result": "loaded" })).await;
        assert_eq!(new.response(load).await["result"], "loaded");
    });
}

/// CANCEL-2, CANCEL-7
#[test]
fn what_is_cancelled_while_it_waits_is_answered_at_once_and_never_sent() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let (Pair(mut old, mut old_agent), ..) = Pair::asking(&sim, &proxy).await;
        let (Pair(mut new, mut agent), load) = claiming(&sim, &proxy).await;
        let prompt = new.prompt(&json!("s"), "waits").await;
        new.notify("session/cancel", json!({ "sessionId": "s" })).await;
        assert_eq!(new.response(prompt).await["result"]["stopReason"], "cancelled");
        assert_eq!(next_method(&mut agent).await, "session/cancel");

        let behind = new.request("session/set_mode", json!({ "sessionId": "s" })).await;
        new.notify("$/cancel_request", json!({ "requestId": load })).await;
        for id in [load, behind] {
            assert_eq!(new.response(id).await["error"]["code"], -32800);
        }
        new.notify("_end", json!({})).await;
        assert_eq!((next_method(&mut agent).await, sim.now().as_secs()), (json!("_end"), 1));

        pass(&sim, 60).await;
        old.prompt(&json!("s"), "mine again").await;
        old_agent.expect("session/prompt").await;
    });
}

#[test]
fn a_client_that_leaves_while_its_claim_waits_takes_nothing() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let (Pair(mut old, mut old_agent), ..) = Pair::asking(&sim, &proxy).await;
        let (Pair(new, mut agent), _) = claiming(&sim, &proxy).await;
        drop(new);
        assert_eq!((agent.next().await, sim.now().as_secs()), (None, 1));
        old.prompt(&json!("s"), "mine again").await;
        old_agent.expect("session/prompt").await;
    });
}

#[test]
fn a_claim_that_displaces_a_waiting_one_waits_for_the_first_owner_and_gives_back_to_it() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let (Pair(mut first, mut first_agent), prompt, _) = Pair::asking(&sim, &proxy).await;
        let (Pair(mut second, _second_agent), displaced) = claiming(&sim, &proxy).await;
        let (Pair(mut third, mut third_agent), load) = claiming(&sim, &proxy).await;
        assert_eq!(second.response(displaced).await["error"]["code"], -32800);
        drop(second);
        let settle = async {
            pass(&sim, 3).await;
            first_agent.respond(&prompt, json!({ "stopReason": "cancelled" })).await;
        };
        let forwarded_at = async { (third_agent.expect("session/load").await, sim.now()).1 };
        assert_eq!(join(settle, forwarded_at).await.1.as_secs(), 5);

        third_agent.send(json!({ "id": load, "error": { "code": 1, "message": "no" } })).await;
        third.response(load).await;
        first.prompt(&json!("s"), "mine again").await;
        first_agent.expect("session/prompt").await;
    });
}

#[test]
fn an_old_owner_whose_load_fails_has_still_lost_the_session() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let (Pair(mut old, mut old_agent), load) = claiming(&sim, &proxy).await;
        answer(&mut old_agent, "session/load", json!({})).await;
        old.response(load).await;
        let (Pair(_new, mut new_agent), _) = claiming(&sim, &proxy).await;
        answer(&mut new_agent, "session/load", json!({})).await;
        pass(&sim, 1).await;

        let load = old.request("session/load", json!({ "sessionId": "s" })).await;
        old_agent.expect("session/load").await;
        old_agent.send(json!({ "id": load, "error": { "code": 1, "message": "no" } })).await;
        old.response(load).await;
        let late = old.prompt(&json!("s"), "mine").await;
        assert_eq!(old.response(late).await["error"]["code"], -32002);
    });
}

#[test]
fn a_claim_goes_on_when_an_agent_that_does_not_stop_has_been_ended() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let (Pair(_old, mut old_agent), ..) = Pair::asking(&sim, &proxy).await;
        let (Pair(_new, mut agent), _) = claiming(&sim, &proxy).await;
        let (ended, loaded) = (async { while old_agent.next().await.is_some() {} }, async {
            (agent.expect("session/load").await, sim.now()).1
        });
        assert_eq!(join(ended, loaded).await.1, Limits::default().peer_settle());
    });
}
