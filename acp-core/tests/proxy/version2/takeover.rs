//! One owner for each session.

use super::support::*;

#[test]
fn a_resume_waits_for_the_old_turn_and_its_held_prompt_and_the_old_question_is_withdrawn() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let Pair(mut old, mut old_agent) = working(&sim, &proxy).await;
        old.prompt(&json!("s"), "next").await;
        let held = old_agent.expect("session/prompt").await;
        let asked = old_agent.request(PERMISSION, json!({ "sessionId": "s" })).await;
        let question = old.expect(PERMISSION).await;

        let (Pair(_new, mut new_agent), _) = resuming(&sim, &proxy).await;
        assert_eq!(old.expect("$/cancel_request").await["params"]["requestId"], question["id"]);
        old.respond(&question, json!({ "outcome": { "outcome": "selected" } })).await;
        old_agent.expect("session/cancel").await;
        assert_eq!(old_agent.response(asked).await["result"]["outcome"]["outcome"], "cancelled");
        old_agent
            .send(json!({ "id": held["id"], "error": { "code": -32800, "message": "no" } }))
            .await;
        let settle = idle_after(&sim, 3, &mut old_agent);
        assert_eq!(join(settle, time_of(&sim, &mut new_agent, "session/resume")).await.1, 3);

        let late = old.prompt(&json!("s"), "mine").await;
        assert_eq!(old.response(late).await["error"]["code"], -32002);
        drop(old);
        assert_eq!(old_agent.next().await, None);
    });
}

#[test]
fn only_what_the_agent_serves_takes_a_session() {
    let (plain, deletes) = (json!({ "session": {} }), json!({ "session": { "delete": {} } }));
    for (capabilities, method, takes_it) in [
        (&plain, "session/load", false),
        (&plain, "session/delete", false),
        (&json!({}), "session/resume", false),
        (&deletes, "session/delete", true),
    ] {
        simulate(async |sim| {
            let proxy = Proxy::new();
            let _old = working(&sim, &proxy).await;
            let (Pair(mut new, mut agent), _) =
                greeted(Pair::new(&sim, &proxy, remote()), hello(capabilities.clone())).await;
            new.request(method, json!({ "sessionId": "s" })).await;
            assert_eq!(time_of(&sim, &mut agent, method).await, if takes_it { 10 } else { 0 });
        });
    }
}

#[test]
fn a_prompt_that_is_cancelled_while_it_waits_gets_the_error_for_that() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let _old = working(&sim, &proxy).await;
        let (Pair(mut new, _agent), _) = resuming(&sim, &proxy).await;
        let prompt = new.prompt(&json!("s"), "waits").await;
        new.notify("session/cancel", json!({ "sessionId": "s" })).await;
        assert_eq!(new.response(prompt).await["error"]["code"], -32800);
    });
}

#[test]
fn a_turn_that_a_resume_finds_running_is_the_new_clients() {
    simulate(async |sim| {
        let (mut pair, resume) = resuming(&sim, &Proxy::new()).await;
        pair.1.expect("session/resume").await;
        for update in [json!({ "sessionUpdate": "replay_complete" }), state("running")] {
            pair = pair.told("s", update).await;
        }
        let Pair(mut client, mut agent) = pair;
        agent.send(json!({ "id": resume, "result": {} })).await;
        client.response(resume).await;
        drop(client);
        assert_eq!(next_call(&mut agent).await, json!(["session/cancel", "s"]));
    });
}

#[test]
fn a_replay_that_breaks_off_leaves_no_turn() {
    simulate(async |sim| {
        let (mut pair, resume) = resuming(&sim, &Proxy::new()).await;
        pair.1.expect("session/resume").await;
        let Pair(mut client, mut agent) = pair.told("s", state("running")).await;
        agent.send(json!({ "id": resume, "error": { "code": 1, "message": "no" } })).await;
        client.response(resume).await;
        drop(client);
        assert_eq!((agent.next().await, sim.now()), (None, Duration::ZERO));
    });
}

#[test]
fn a_turn_that_starts_by_itself_in_a_lost_session_is_cancelled_and_must_stop() {
    for stops in [true, false] {
        simulate(async |sim| {
            let proxy = Proxy::new();
            let Pair(mut old, mut old_agent) = opened(&sim, &proxy).await;
            let (Pair(_new, mut new_agent), _) = resuming(&sim, &proxy).await;
            answer(&mut new_agent, "session/resume", json!({})).await;
            pass(&sim, 20).await;
            tell(&mut old_agent, "s", state("running")).await;
            assert_eq!(next_call(&mut old_agent).await, json!(["session/cancel", "s"]));
            if !stops {
                return assert_eq!(time_of_end(&sim, &mut old_agent).await, 30);
            }
            // The old client reads nothing, so the turn's end must be found behind these.
            for _ in 0..4 {
                say(&mut old_agent, &"x".repeat(1 << 18)).await;
            }
            tell(&mut old_agent, "s", state("idle")).await;
            pass(&sim, 20).await;
            old.notify("_alive", json!({})).await;
            old_agent.expect("_alive").await;
        });
    }
}
