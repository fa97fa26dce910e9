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
