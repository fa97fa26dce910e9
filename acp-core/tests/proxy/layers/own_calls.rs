//! The messages that layers send of their own accord.

use acp_core::types::{
    ContentChunk, LoadSessionRequest, NewSessionRequest, ReadTextFileRequest, SessionUpdate,
    SetSessionModeRequest,
};

use super::support::*;

/// Adds a file of the client's to each prompt.
fn attach_file() -> Layer {
    Layer::new().on_request(async |mut prompt: PromptRequest, next| {
        let read = ReadTextFileRequest::new(&prompt.session_id, "/notes");
        prompt.prompt = vec![next.context().request(Side::Client, read).await?.content.into()];
        next.run(prompt).await
    })
}

/// Has the agent check its work after each turn.
fn follow_up() -> Layer {
    Layer::new().on_request(async |prompt: PromptRequest, next| {
        let (context, check) =
            (next.context().clone(), PromptRequest::new(&prompt.session_id, ["check".into()]));
        next.run(prompt).await?;
        context.request(Side::Agent, check).await
    })
}

#[test]
fn a_layer_asks_the_client_under_an_id_of_its_own_and_may_wait_for_long() {
    simulate(async |sim| {
        let Pair(mut client, mut agent) = through(&sim, attach_file()).await;
        client.prompt(&json!("s"), "go").await;
        let read = client.expect("fs/read_text_file").await;
        agent.send(json!({ "id": read["id"], "method": "_same_id" })).await;
        assert_ne!(client.expect("_same_id").await["id"], read["id"]);
        pass(&sim, 1000).await;
        client.respond(&read, json!({ "content": "notes" })).await;
        assert_eq!(agent.next().await.unwrap()["params"]["prompt"][0]["text"], "notes");
    });
}

#[test]
fn a_job_that_is_called_off_withdraws_its_request() {
    simulate(async |sim| {
        let Pair(mut client, mut agent) = through(&sim, attach_file()).await;
        client.prompt(&json!("s"), "go").await;
        let read = client.expect("fs/read_text_file").await;
        client.notify("session/cancel", in_s()).await;
        assert_eq!(client.expect("$/cancel_request").await["params"]["requestId"], read["id"]);
        client.respond(&read, json!({ "content": "late" })).await;
        agent.expect("session/cancel").await;
        assert_nothing_sent(&mut client, &mut agent).await;
    });
}

#[test]
fn a_layers_request_passes_only_the_layers_on_its_way() {
    simulate(async |sim| {
        let refuse = |words: &'static str| {
            Layer::new().on_request(move |_: ReadTextFileRequest, _| async move {
                Err(Error::other(words))
            })
        };
        let proxy =
            Proxy::new().layer(refuse("ahead")).layer(attach_file()).layer(refuse("behind"));
        let Pair(mut client, _agent) = opened(&sim, &proxy).await;
        client.prompt(&json!("s"), "go").await;
        assert_eq!(next(&mut client).await, "ahead");
    });
}

#[test]
fn a_layers_turn_speaks_and_asks_before_the_answer_that_the_layer_holds() {
    simulate(async |sim| {
        let proxy = Proxy::new().layer(follow_up()).layer(slow_updates(&sim, 1));
        let Pair(mut client, mut agent) = opened(&sim, &proxy).await;
        let (_, prompt) = prompted(&mut client, &mut agent).await;
        agent.respond(&prompt, stop("end_turn")).await;
        let check = agent.expect("session/prompt").await;
        join(agent.call(PERMISSION, question()), answer(&mut client, PERMISSION, json!({}))).await;
        say(&mut agent, "checked").await;
        agent.respond(&check, stop("max_tokens")).await;
        assert_eq!(
            [next(&mut client).await, next(&mut client).await],
            [json!("session/update"), stop("max_tokens")]
        );
    });
}

#[test]
fn a_layers_turn_is_cancelled_and_waited_for_when_the_client_leaves() {
    simulate(async |sim| {
        let Pair(mut client, mut agent) = through(&sim, follow_up()).await;
        let (_, prompt) = prompted(&mut client, &mut agent).await;
        agent.respond(&prompt, stop("end_turn")).await;
        let check = agent.expect("session/prompt").await;
        drop(client);
        agent.expect("session/cancel").await;
        pass(&sim, 3).await;
        assert_eq!(sim.tasks(), 1);
        agent.respond(&check, stop("cancelled")).await;
        assert_eq!((agent.next().await, sim.now().as_secs()), (None, 3));
    });
}

#[test]
fn a_layers_load_takes_the_session_over_and_a_load_that_it_answers_does_not() {
    simulate(async |sim| {
        let proxy = Proxy::new();
        let (Pair(mut old, mut old_agent), prompt, _) = Pair::asking(&sim, &proxy).await;
        let layer = Layer::new()
            .on_request(async |_: LoadSessionRequest, _| Ok(Default::default()))
            .on_request(async |prompt: PromptRequest, next| {
                let load = LoadSessionRequest::new([], "/", &prompt.session_id);
                next.context().request(Side::Agent, load).await?;
                Ok(PromptResponse::new(StopReason::EndTurn))
            });
        let Pair(mut new, mut new_agent) =
            Pair::initialized(&sim, &proxy.layer(layer), Peer::local()).await;
        let load = json!({ "sessionId": "s", "cwd": "/", "mcpServers": [] });
        assert_eq!(new.call("session/load", load).await["result"], json!({}));
        assert_nothing_sent(&mut old, &mut old_agent).await;

        new.prompt(&json!("s"), "go").await;
        old_agent.expect("session/cancel").await;
        old_agent.respond(&prompt, stop("cancelled")).await;
        answer(&mut new_agent, "session/load", json!({})).await;
        assert_eq!(next(&mut new).await, stop("end_turn"));
    });
}

#[test]
fn a_layers_notifications_wait_for_their_reader_and_fail_when_the_relay_is_over() {
    let sim = Sim::new(0);
    sim.run(async {
        let (log, runtime) = (Log::default(), sim.clone());
        let layer = Layer::new().on_request({
            let log = log.clone();
            move |_: PromptRequest, next| {
                let (log, context) = (log.clone(), next.context().clone());
                runtime.spawn(Box::pin(async move {
                    let chunk =
                        SessionUpdate::AgentMessageChunk(ContentChunk::new("x".repeat(64 << 10)));
                    let update = SessionNotification::new("s", chunk);
                    while context.notify(Side::Client, update.clone()).await.is_ok() {
                        log.push("sent");
                    }
                }));
                async { Ok(PromptResponse::new(StopReason::EndTurn)) }
            }
        });
        let Pair(mut client, agent) = through(&sim, layer).await;
        client.prompt(&json!("s"), "go").await;
        pass(&sim, 1).await;
        assert!(log.entries().len() < 16);
        for _ in 0..32 {
            client.expect("session/update").await;
        }
        drop((client, agent));
        pass(&sim, 60).await;
        assert_eq!(sim.tasks(), 0);
    });
}

#[test]
fn a_cancel_calls_off_a_layers_prompt_that_a_later_layer_holds() {
    simulate(async |sim| {
        let log = Log::default();
        let carry_on = Layer::new().on_request({
            let (log, sim) = (log.clone(), sim.clone());
            move |prompt: PromptRequest, next| {
                let (log, context) = (log.clone(), next.context().clone());
                sim.spawn(Box::pin(async move {
                    let answer = context.request(Side::Agent, prompt).await;
                    log.push(format!("{:?}", answer.unwrap().stop_reason));
                }));
                async { Ok(PromptResponse::new(StopReason::EndTurn)) }
            }
        });
        let proxy = Proxy::new().layer(carry_on).layer(slow::<PromptRequest>(&sim, 5, 0));
        let Pair(mut client, mut agent) = opened(&sim, &proxy).await;
        client.prompt(&json!("s"), "go").await;
        pass(&sim, 1).await;
        client.notify("session/cancel", in_s()).await;
        agent.expect("session/cancel").await;
        pass(&sim, 10).await;
        assert_nothing_sent(&mut client, &mut agent).await;

        // Once the agent has the prompt, the answer is the agent's to give.
        let (_, prompt) = prompted(&mut client, &mut agent).await;
        client.notify("session/cancel", in_s()).await;
        agent.expect("session/cancel").await;
        agent.respond(&prompt, stop("max_tokens")).await;
        pass(&sim, 1).await;
        assert_eq!(log.entries(), ["Cancelled", "MaxTokens"]);
    });
}

#[test]
fn a_layer_does_not_wait_for_ever_for_an_agent_whose_question_it_holds_up() {
    simulate(async |sim| {
        let layer = Layer::new().on_request(async |new: NewSessionRequest, next| {
            let context = next.context().clone();
            let created = next.run(new).await?;
            let mode = SetSessionModeRequest::new(&created.session_id, "ask");
            context.request(Side::Agent, mode).await.map(|_| created)
        });
        let proxy = Proxy::new().layer(layer);
        let Pair(mut client, mut agent) = Pair::initialized(&sim, &proxy, Peer::local()).await;
        client.request("session/new", json!({ "cwd": "/", "mcpServers": [] })).await;
        answer(&mut agent, "session/new", in_s()).await;
        agent.expect("session/set_mode").await;
        agent.request(PERMISSION, question()).await;
        pass(&sim, 61).await;
        agent.notify("_last", json!({})).await;
        assert_eq!(next(&mut client).await, "a layer has held session/new for too long");
    });
}

#[test]
fn a_cancelled_prompt_is_answered_only_once_the_layers_turn_is_over() {
    simulate(async |sim| {
        let Pair(mut client, mut agent) = through(&sim, follow_up()).await;
        let (id, prompt) = prompted(&mut client, &mut agent).await;
        agent.respond(&prompt, stop("end_turn")).await;
        let check = agent.expect("session/prompt").await;
        for _ in 0..2 {
            client.notify("session/cancel", in_s()).await;
            agent.expect("session/cancel").await;
        }
        pass(&sim, 1).await;
        agent
            .notify(
                "session/update",
                json!({ "sessionId": "s", "update": { "sessionUpdate": "plan", "entries": [] } }),
            )
            .await;
        assert_eq!(client.next().await.unwrap()["method"], "session/update");
        agent.respond(&check, stop("end_turn")).await;
        let answer = client.next().await.unwrap();
        assert_eq!((&answer["id"], &answer["result"]), (&json!(id), &stop("cancelled")));
    });
}
