//! Each request gets one answer, and it is the answer to that request.

use crate::support::*;

/// GAP-8
#[test]
fn a_bad_frame_that_repeats_an_id_is_refused_without_it() {
    simulate(async |sim| {
        let Pair(mut client, mut agent) = Pair::new(&sim, &Proxy::new(), Peer::local());
        let long = "s".repeat(2000);
        for _ in ["from the client", "from the agent"] {
            client.send(json!({ "id": 7, "method": "_first" })).await;
            let first = agent.expect("_first").await;
            for repeat in [
                json!({ "id": 7, "method": "_again" }),
                json!({ "id": 7, "method": "_again", "params": 1 }),
                json!({ "id": 7, "method": "_again", "params": { "sessionId": long } }),
                json!({ "id": 7, "method": 1 }),
                json!({ "id": 7 }),
            ] {
                client.send(repeat).await;
                let refusal = client.next().await.unwrap();
                assert!(refusal["id"].is_null() && refusal["error"]["code"] == -32600, "{refusal}");
            }
            agent.respond(&first, json!("once")).await;
            agent.respond(&first, json!("twice")).await;
            agent.notify("_end", json!({})).await;
            assert_eq!(client.next().await.unwrap()["result"], "once");
            assert_eq!(client.next().await.unwrap()["method"], "_end");
            std::mem::swap(&mut client, &mut agent);
        }
    });
}

#[test]
fn a_late_approval_does_not_answer_a_new_question_with_the_same_id() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let (Pair(mut old, mut old_agent), _, first) = Pair::asking(&sim, &proxy).await;
        let Pair(mut new, _new_agent) = Pair::initialized(&sim, &proxy, Peer::local()).await;
        new.request("session/load", json!({ "sessionId": "s" })).await;
        let id = first["id"].as_i64().unwrap();
        old_agent.response(id).await;

        let (method, params) = ("session/request_permission", json!({ "sessionId": "other" }));
        old_agent.send(json!({ "id": id, "method": method, "params": params })).await;
        old_agent.notify("$/cancel_request", json!({ "requestId": id })).await;
        let second = old.expect(method).await;
        assert_eq!(second["params"], params);
        assert_eq!(old.expect("$/cancel_request").await["params"]["requestId"], second["id"]);
        old.respond(&first, json!("to the first")).await;
        old.respond(&second, json!("to the second")).await;
        let answer = old_agent.next().await.unwrap();
        assert_eq!((&answer["id"], &answer["result"]), (&json!(id), &json!("to the second")));
    });
}

#[test]
fn requests_that_an_agent_has_withdrawn_make_room_for_new_ones() {
    simulate(async |sim| {
        let mut limits = Limits::default();
        limits.requests = 1;
        let Pair(mut client, mut agent) =
            Pair::new(&sim, &Proxy::new().limits(limits), Peer::local());
        let withdrawn = agent.request("_first", json!({})).await;
        assert_eq!(agent.call("_second", json!({})).await["error"]["data"]["limit"], "requests");
        agent.notify("$/cancel_request", json!({ "requestId": withdrawn })).await;
        agent.request("_third", json!({})).await;
        client.expect("_third").await;
        assert_eq!(agent.response(withdrawn).await["error"]["code"], -32800);
    });
}
