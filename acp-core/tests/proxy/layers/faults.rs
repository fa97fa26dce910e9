//! Layers that panic, never return or give up, and peers that leave while a layer is at work.

use std::pin::pin;

use futures_util::future::select;

use super::support::*;

#[test]
fn a_panic_fails_its_request_and_nothing_else() {
    simulate(async |sim| {
        let layer = Layer::new().on_request(|_: PromptRequest, _| -> std::future::Ready<_> {
            std::panic::resume_unwind(Box::new(()))
        });
        let Pair(mut client, mut agent) = through(&sim, layer).await;
        client.prompt(&json!("s"), "go").await;
        assert_eq!(next(&mut client).await, "the handler panicked");
        assert_nothing_sent(&mut client, &mut agent).await;
    });
}

#[test]
fn a_request_that_is_held_for_too_long_fails_but_a_long_turn_does_not() {
    simulate(async |sim| {
        let proxy = Proxy::new()
            .layer(slow::<PromptRequest>(&sim, 9, 9))
            .layer(slow::<RequestPermissionRequest>(&sim, FOR_EVER, 0))
            .layer_timeout(Duration::from_secs(10));
        let Pair(mut client, mut agent) = opened(&sim, &proxy).await;
        let (_, prompt) = prompted(&mut client, &mut agent).await;
        agent.request(PERMISSION, question()).await;
        assert_eq!(
            next(&mut agent).await,
            "a layer has held session/request_permission for too long"
        );
        pass(&sim, 100).await;
        agent.respond(&prompt, stop("end_turn")).await;
        assert_eq!((next(&mut client).await, sim.now().as_secs()), (stop("end_turn"), 128));
    });
}

#[test]
fn a_notification_that_is_held_for_too_long_ends_the_relay_with_the_reason() {
    simulate(async |sim| {
        let Pair(mut client, mut agent) = through(&sim, slow_updates(&sim, FOR_EVER)).await;
        prompted(&mut client, &mut agent).await;
        say(&mut agent, "stuck").await;
        assert_eq!(next(&mut client).await, "a layer has held session/update for too long");
        assert_eq!((next(&mut agent).await, client.next().await), (json!("session/cancel"), None));
    });
}

#[test]
fn neither_a_takeover_nor_a_drain_waits_for_a_layer() {
    simulate(async |sim| {
        for is_drain in [false, true] {
            let proxy = Proxy::new().layer(slow_updates(&sim, FOR_EVER));
            let Pair(mut old, mut agent) = opened(&sim, &proxy).await;
            let (_, prompt) = prompted(&mut old, &mut agent).await;
            say(&mut agent, "stuck").await;
            let start = sim.now();
            if is_drain {
                join(proxy.drain(), agent.respond(&prompt, stop("end_turn"))).await;
            } else {
                let Pair(mut new, mut new_agent) =
                    Pair::initialized(&sim, &proxy, Peer::local()).await;
                new.request("session/load", in_s()).await;
                agent.expect("session/cancel").await;
                agent.respond(&prompt, stop("cancelled")).await;
                new_agent.expect("session/load").await;
            }
            assert_eq!(sim.now(), start);
        }
    });
}

#[test]
fn a_takeover_calls_off_a_held_prompt_and_a_held_approval() {
    simulate(async |sim| {
        let proxy =
            Proxy::new()
                .layer(slow::<PromptRequest>(&sim, 5, 0))
                .layer(slow::<RequestPermissionRequest>(&sim, 0, 5));
        let Pair(mut old, mut agent) = opened(&sim, &proxy).await;
        old.prompt(&json!("s"), "go").await;
        agent.request(PERMISSION, question()).await;
        answer(
            &mut old,
            PERMISSION,
            json!({ "outcome": { "outcome": "selected", "optionId": "yes" } }),
        )
        .await;
        pass(&sim, 1).await;

        let Pair(mut new, mut new_agent) = Pair::initialized(&sim, &proxy, Peer::local()).await;
        new.request("session/load", in_s()).await;
        new_agent.expect("session/load").await;
        assert_eq!(next(&mut agent).await["outcome"]["outcome"], "cancelled");
        assert_eq!((next(&mut old).await, sim.now().as_secs()), (stop("cancelled"), 1));
        pass(&sim, 10).await;
        assert_nothing_sent(&mut old, &mut agent).await;
    });
}

#[test]
fn a_prompt_that_was_held_when_the_drain_began_starts_no_turn() {
    simulate(async |sim| {
        let proxy = Proxy::new().layer(slow::<PromptRequest>(&sim, 5, 0));
        let Pair(mut client, _agent) = opened(&sim, &proxy).await;
        client.prompt(&json!("s"), "go").await;
        pass(&sim, 1).await;
        proxy.drain().await;
        assert_eq!(sim.now().as_secs(), 1);
        assert_eq!(next(&mut client).await, "the server is shutting down; connect again");
    });
}

#[test]
fn nothing_is_started_or_approved_for_a_client_that_has_left() {
    simulate(async |sim| {
        let proxy = Proxy::new()
            .layer(allow_all())
            .layer(slow::<RequestPermissionRequest>(&sim, 5, 0))
            .layer(slow::<PromptRequest>(&sim, 5, 0));
        let Pair(mut client, mut agent) = opened(&sim, &proxy).await;
        client.prompt(&json!("s"), "go").await;
        agent.request(PERMISSION, question()).await;
        pass(&sim, 1).await;
        drop(client);
        assert_eq!(next(&mut agent).await["outcome"]["outcome"], "cancelled");
        assert_eq!((agent.next().await, sim.now().as_secs()), (None, 1));
    });
}

#[test]
fn an_agents_last_words_get_a_while_to_pass_the_layers() {
    simulate(async |sim| {
        for (seconds, expected) in
            [(2, stop("end_turn")), (FOR_EVER, json!("the agent closed the connection"))]
        {
            let Pair(mut client, mut agent) = through(&sim, slow_updates(&sim, seconds)).await;
            let ((id, prompt), start) = (prompted(&mut client, &mut agent).await, sim.now());
            say(&mut agent, "bye").await;
            agent.respond(&prompt, stop("end_turn")).await;
            drop(agent);
            let answer = client.response(id).await;
            assert_eq!(answer.get("result").unwrap_or(&answer["error"]["message"]), &expected);
            assert_eq!(
                (client.next().await, (sim.now() - start).as_secs()),
                (None, seconds.min(5))
            );
        }
    });
}

/// Gives the other peer three seconds, and then answers in its place.
fn impatient<R: acp_core::types::Request>(sim: &Sim) -> Layer {
    let sim = sim.clone();
    Layer::new().on_request(move |request: R, next| {
        let patience = sim.sleep(Duration::from_secs(3));
        async move {
            select(pin!(next.run(request)), patience).await;
            Err(Error::other("too slow"))
        }
    })
}

#[test]
fn a_question_that_a_layer_gives_up_is_withdrawn_and_its_late_answer_goes_nowhere() {
    simulate(async |sim| {
        let Pair(mut client, mut agent) =
            through(&sim, impatient::<RequestPermissionRequest>(&sim)).await;
        agent.request(PERMISSION, question()).await;
        let asked = client.expect(PERMISSION).await;
        assert_eq!(next(&mut agent).await, "too slow");
        assert_eq!(client.expect("$/cancel_request").await["params"]["requestId"], asked["id"]);
        client.respond(&asked, json!({})).await;
        assert_nothing_sent(&mut client, &mut agent).await;
    });
}

#[test]
fn a_prompt_that_a_layer_gives_up_is_a_turn_until_the_agent_has_answered() {
    simulate(async |sim| {
        let proxy = Proxy::new().layer(impatient::<PromptRequest>(&sim));
        let Pair(mut client, mut agent) = opened(&sim, &proxy).await;
        let (_, prompt) = prompted(&mut client, &mut agent).await;
        agent.expect("$/cancel_request").await;
        let stop_late = async {
            pass(&sim, 2).await;
            agent.respond(&prompt, stop("cancelled")).await;
        };
        let drained = async { (proxy.drain().await, sim.now().as_secs()).1 };
        let answered = async { (next(&mut client).await, sim.now().as_secs()) };
        assert_eq!(join(stop_late, join(drained, answered)).await.1, (5, (json!("too slow"), 5)));
    });
}

#[test]
fn an_agent_that_keeps_turns_gets_no_answer_from_the_layers_when_its_client_leaves() {
    simulate(async |sim| {
        let proxy = Proxy::new().layer(allow_all()).layer(slow_updates(&sim, 2));
        let Pair(mut client, mut agent) = Pair::new(&sim, &proxy, Peer::local());
        let capabilities = json!({ "_meta": { "acp-core/keepsTurns": true } });
        let hello = json!({ "protocolVersion": 1, "agentCapabilities": capabilities });
        let greeting = client.call("initialize", json!({ "protocolVersion": 1 }));
        join(greeting, answer(&mut agent, "initialize", hello)).await;
        prompted(&mut client, &mut agent).await;
        say(&mut agent, "may I?").await;
        agent.request(PERMISSION, question()).await;
        pass(&sim, 1).await;
        drop(client);
        assert_eq!((agent.next().await, sim.now().as_secs()), (None, 1));
    });
}
