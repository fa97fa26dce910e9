//! What a proxy holds counts against one budget.

use crate::support::*;

const KIB: usize = 1 << 10;

/// A proxy of which one principal may use 2 MiB.
fn small_proxy() -> Proxy {
    let mut limits = Limits::default();
    limits.server_request_bytes = 4096 * KIB;
    Proxy::new().limits(limits)
}

fn padding(bytes: usize) -> Value {
    json!({ "padding": "x".repeat(bytes) })
}

/// Uses nearly all of the local principal's share, with frames for a client that does not read.
async fn stalled(sim: &Sim, proxy: &Proxy) -> Pair {
    let mut pair = Pair::new(sim, proxy, Peer::local());
    say(&mut pair.1, "fills the pipe").await;
    pass(sim, 1).await;
    say(&mut pair.1, &"x".repeat(1900 * KIB)).await;
    pass(sim, 1).await;
    pair
}

#[test]
fn a_full_budget_refuses_large_frames_of_its_principal_and_passes_small_ones() {
    let sim = Sim::new(0);
    sim.run(async {
        let (proxy, large) = (small_proxy(), padding(300 * KIB));
        let Pair(mut slow, _its_agent) = stalled(&sim, &proxy).await;
        let (Pair(mut client, mut agent), _, question) = Pair::asking(&sim, &proxy).await;
        let is_refused = |answer: Value| answer["error"]["data"]["limit"] == "server_request_bytes";

        assert!(is_refused(client.call("_large", large.clone()).await));
        let (answered, _) =
            join(client.call("_small", json!({})), answer(&mut agent, "_small", large.clone()))
                .await;
        assert!(is_refused(answered));
        client.notify("session/cancel", json!({ "sessionId": "s" })).await;
        agent.expect("session/cancel").await;
        client.respond(&question, json!("small")).await;
        assert_eq!(agent.next().await.unwrap()["result"], "small");

        let Pair(mut other, mut other_agent) =
            Pair::initialized(&sim, &proxy, Peer::remote(Principal::new("other"))).await;
        other.request("_large", large.clone()).await;
        other_agent.expect("_large").await;

        join(slow.expect("session/update"), pass(&sim, 1)).await;
        join(slow.expect("session/update"), pass(&sim, 1)).await;
        client.request("_large", large).await;
        agent.expect("_large").await;
    });
}

#[test]
fn a_notification_that_does_not_fit_ends_the_connection_and_names_the_limit() {
    let sim = Sim::new(0);
    sim.run(async {
        let proxy = small_proxy();
        let _slow = stalled(&sim, &proxy).await;
        let (Pair(mut client, mut agent), prompt, _) = Pair::asking(&sim, &proxy).await;
        say(&mut agent, &"x".repeat(300 * KIB)).await;
        let failure = client.next().await.unwrap();
        assert_eq!(failure["error"]["data"]["limit"], "server_request_bytes");
        assert_eq!((&failure["id"], client.next().await), (&prompt["id"], None));
        agent.expect("session/cancel").await;
    });
}

#[test]
fn what_waits_behind_a_claim_is_bounded_and_none_of_it_is_lost() {
    simulate(async |sim| {
        let mut limits = Limits::default();
        limits.request_bytes = 8 * KIB;
        let proxy = Proxy::new().limits(limits);
        let (Pair(_old, mut old_agent), prompt, _) = Pair::asking(&sim, &proxy).await;
        let Pair(mut new, mut new_agent) = Pair::initialized(&sim, &proxy, Peer::local()).await;
        new.request("session/load", json!({ "sessionId": "s" })).await;
        let params = |bytes| json!({ "sessionId": "s", "padding": "x".repeat(bytes) });
        let refused = new.call("_large", params(8 * KIB)).await;
        assert_eq!(refused["error"]["data"]["limit"], "request_bytes");

        let flood = async {
            for _ in 0..30 {
                new.notify("_note", params(KIB)).await;
            }
            sim.now()
        };
        let settle_and_read = async {
            pass(&sim, 3).await;
            old_agent.respond(&prompt, json!({ "stopReason": "cancelled" })).await;
            assert_eq!(new_agent.next().await.unwrap()["method"], "session/load");
            for _ in 0..30 {
                new_agent.expect("_note").await;
            }
        };
        assert_eq!(join(flood, settle_and_read).await.0.as_secs(), 3);
    });
}
