//! Elicitations and subagents share the fate of the session or the request that they are part of.

use crate::support::*;

#[test]
fn a_takeover_of_a_fork_cuts_off_its_forms_and_its_subagents_questions() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let Pair(mut old, mut agent) = Pair::new(&sim, &proxy, Peer::local());
        let forked = answer(&mut agent, "session/fork", json!({ "sessionId": "s" }));
        join(old.call("session/fork", json!({ "sessionId": "source" })), forked).await;
        let prompt = old.prompt(&json!("s"), "go").await;
        agent.expect("session/prompt").await;
        for (parent, child) in [("s", "kid"), ("kid", "grandkid")] {
            let update = json!({ "sessionUpdate": "subagent_update", "sessionId": child });
            agent.notify("session/update", json!({ "sessionId": parent, "update": update })).await;
            old.expect("session/update").await;
        }
        let (form, permission) = ("elicitation/create", "session/request_permission");
        let (cancel, cancelled) =
            (json!({ "action": "cancel" }), json!({ "outcome": { "outcome": "cancelled" } }));
        let mut asked = Vec::new();
        for (method, scope, expected) in [
            (form, json!({ "sessionId": "s" }), &cancel),
            (form, json!({ "requestId": prompt }), &cancel),
            (permission, json!({ "sessionId": "grandkid" }), &cancelled),
        ] {
            asked.push((agent.request(method, scope).await, expected));
            old.expect(method).await;
        }

        let Pair(mut new, _new_agent) = Pair::initialized(&sim, &proxy, Peer::local()).await;
        new.request("session/load", json!({ "sessionId": "s" })).await;
        agent.expect("session/cancel").await;
        asked.push((agent.request(permission, json!({ "sessionId": "kid" })).await, &cancelled));
        for (request, expected) in asked {
            assert_eq!(agent.response(request).await["result"], *expected);
        }
    });
}

#[test]
fn an_elicitation_names_its_request_by_the_id_that_the_client_chose() {
    simulate(async |sim| {
        let Pair(mut client, mut agent) = Pair::new(&sim, &Proxy::new(), Peer::local());
        // An id of this form always travels under an alias.
        client.send(json!({ "id": "proxy-7", "method": "authenticate" })).await;
        let login = agent.expect("authenticate").await;
        assert_ne!(login["id"], "proxy-7");
        let params = |scope: &Value| json!({ "requestId": scope, "message": "Code?" });
        agent.request("elicitation/create", params(&login["id"])).await;
        assert_eq!(client.expect("elicitation/create").await["params"], params(&json!("proxy-7")));

        agent.respond(&login, json!({})).await;
        let late = agent.call("elicitation/create", params(&login["id"])).await;
        assert_eq!(late["result"]["action"], "cancel");
    });
}

#[test]
fn a_takeover_cancels_a_subagent_that_works_between_turns() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let Pair(mut old, mut agent) = Pair::new(&sim, &proxy, Peer::local());
        let created = answer(&mut agent, "session/new", json!({ "sessionId": "s" }));
        join(old.call("session/new", json!({})), created).await;
        let update = json!({ "sessionUpdate": "subagent_update", "sessionId": "kid" });
        agent.notify("session/update", json!({ "sessionId": "s", "update": update })).await;
        old.expect("session/update").await;

        let Pair(mut new, _new_agent) = Pair::initialized(&sim, &proxy, Peer::local()).await;
        new.request("session/load", json!({ "sessionId": "s" })).await;
        assert_eq!(agent.expect("session/cancel").await["params"]["sessionId"], "s");
    });
}
