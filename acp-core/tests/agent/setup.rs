//! What an agent can choose while it opens a session.

use acp_core::types::{
    AvailableCommand, ConfigOptionUpdate, SessionConfigOption, SessionModeState,
};

use crate::support::*;

/// Gives each new session the id in its request's `_meta`.
fn naming(world: &World) -> AgentServer {
    let agent = world.opening(|setup, world| {
        Box::pin(async move {
            setup.session().say("before").await?;
            let Some(meta) = setup.meta() else { return Ok(()) };
            setup.set_id(meta.parse::<Value>()?["id"].as_str().unwrap()).await?;
            assert!(setup.set_id("again").await.is_err());
            world.pass(1).await;
            setup.session().say(setup.session().id().as_str()).await
        })
    });
    agent.commands([AvailableCommand::new("help", "Help")]).store(MemoryStore::new())
}

fn named(id: &str) -> Value {
    json!({ "cwd": "/project", "mcpServers": [], "_meta": { "id": id } })
}

#[test]
fn a_session_has_the_id_that_its_agent_chooses_from_the_first_frame_on() {
    simulate(async |world| {
        let (agent, id) = (Arc::new(naming(&world)), "thread \"1\"");
        let mut client = world.join(agent.clone(), Peer::local()).await;
        assert_eq!(client.call("session/new", named(id)).await["result"]["sessionId"], id);
        world.pass(1).await;
        assert_eq!(client.turn(&json!(id), "go").await, "end_turn");
        assert_eq!(client.said(), ["before", id, "hello"]);
        assert_eq!(client.updates("available_commands_update").len(), 2);
        assert!(
            client
                .received()
                .iter()
                .filter_map(|it| it.get("params"))
                .all(|it| it["sessionId"] == id)
        );

        let mut reader = world.join(agent.clone(), Peer::local()).await;
        reader.reopen("load", &json!(id)).await;
        assert!(reader.said().concat().contains("hello") && agent.open_sessions() == 1);
    });
}

/// SESS-1
#[test]
fn an_id_that_is_open_or_stored_cannot_be_chosen_except_by_another_user() {
    simulate(async |world| {
        let agent = Arc::new(naming(&world));
        let mut client = world.join(agent.clone(), Peer::local()).await;
        let [first, second] = [
            client.request("session/new", named("a")).await,
            client.request("session/new", named("a")).await,
        ];
        let answers = [client.response(first).await, client.response(second).await];
        assert_eq!(answers.iter().filter(|it| message(it).contains("is taken")).count(), 1);
        client.call("session/close", json!({ "sessionId": "a" })).await;
        assert!(message(&client.call("session/new", named("a")).await).contains("is taken"));
        assert!(client.reopen("load", &json!("a")).await.get("result").is_some());

        let mut other = world.join(agent, Peer::remote(Principal::new("other"))).await;
        assert_eq!(other.call("session/new", named("a")).await["result"]["sessionId"], "a");
    });
}

#[test]
fn a_client_that_leaves_while_its_session_is_named_leaves_nothing_open() {
    simulate(async |world| {
        let agent = Arc::new(naming(&world));
        let mut client = world.join(agent.clone(), Peer::local()).await;
        client.request("session/new", named("a")).await;
        client.close().await;
        while client.next().await.is_some() {}
        assert_eq!((agent.open_sessions(), world.seconds()), (0, 1));
    });
}

fn select(id: &str, current: &str, values: &[&str]) -> Value {
    let options: Vec<_> =
        values.iter().map(|value| json!({ "value": value, "name": value })).collect();
    json!({ "id": id, "name": id, "category": id, "type": "select", "currentValue": current, "options": options })
}

fn modes(current: &str) -> Value {
    json!({ "currentModeId": current, "availableModes": [{ "id": "a", "name": "a" }, { "id": "b", "name": "b" }] })
}

/// CONF-9
#[test]
fn a_session_has_modes_of_its_own_and_may_bring_their_option() {
    simulate(async |world| {
        let agent = world.opening(|setup, _| {
            Box::pin(async move {
                setup.session().set_modes(parsed::<SessionModeState>(modes("a"))).await?;
                setup
                    .session()
                    .update(ConfigOptionUpdate::new([parsed(select("mode", "a", &["a", "b"]))]))
                    .await
            })
        });
        let mut client = world.join(agent.store(MemoryStore::new()), Peer::local()).await;
        let opened = client.call("session/new", new_session()).await["result"].clone();
        assert_eq!(
            (&opened["modes"], &opened["configOptions"]),
            (&modes("a"), &json!([select("mode", "a", &["a", "b"])]))
        );
        client
            .call("session/set_mode", json!({ "sessionId": opened["sessionId"], "modeId": "b" }))
            .await;
        let resumed = client.reopen("resume", &opened["sessionId"]).await["result"].clone();
        assert_eq!(
            (&resumed["modes"], &resumed["configOptions"]),
            (&modes("b"), &json!([select("mode", "b", &["a", "b"])]))
        );
    });
}

/// CONF-12
#[test]
fn the_models_are_the_option_of_that_category_and_may_be_unlisted() {
    simulate(async |world| {
        let model: SessionConfigOption = parsed(select("model", "small", &["small", "large"]));
        for takes_any in [false, true] {
            let agent = world.echo().config_option(model.clone());
            let (mut client, session) =
                world.open(if takes_any { agent.unlisted_values() } else { agent }).await;
            let offered = &client.received()[1]["result"]["models"];
            assert_eq!(
                (&offered["currentModelId"], &offered["availableModels"][1]["modelId"]),
                (&json!("small"), &json!("large"))
            );
            for id in ["large", "custom"] {
                let answer = client
                    .call("session/set_model", json!({ "sessionId": session, "modelId": id }))
                    .await;
                assert_eq!(answer.get("result").is_some(), takes_any || id == "large");
            }
            let expected = match takes_any {
                true => select("model", "custom", &["small", "large", "custom"]),
                false => select("model", "large", &["small", "large"]),
            };
            assert_eq!(
                client.updates("config_option_update").last().unwrap()["update"]["configOptions"],
                json!([expected])
            );
        }
        let (mut client, session) = world.open(world.echo()).await;
        assert_eq!(
            *code(
                &client
                    .call("session/set_model", json!({ "sessionId": session, "modelId": "m" }))
                    .await
            ),
            -32601
        );
    });
}

/// SYS-3
#[test]
fn a_system_prompt_that_cannot_be_honoured_opens_no_session() {
    simulate(async |world| {
        let agent = || {
            world.opening(|setup, world| {
                Box::pin(async move {
                    world.note(setup.system_prompt().unwrap().mode.as_str());
                    Ok(())
                })
            })
        };
        let text = json!([{ "type": "text", "text": "Be brief." }]);
        let link = json!([{ "type": "resource_link", "uri": "file:///a", "name": "a" }]);
        for (agent, accepted) in
            [(agent(), 0), (agent().system_prompts(), 1), (agent().overriding_system_prompts(), 2)]
        {
            let mut client = world.join(agent, Peer::local()).await;
            let prompts = [
                ("append", &text),
                ("override", &text),
                ("blend", &text),
                ("append", &link),
                ("append", &json!([])),
            ];
            for (index, (mode, content)) in prompts.into_iter().enumerate() {
                let request = json!({ "cwd": "/project", "mcpServers": [], "systemPrompt": { "mode": mode, "content": content } });
                let expected = if index < accepted { Value::Null } else { json!(-32602) };
                assert_eq!(*code(&client.call("session/new", request).await), expected);
            }
        }
        assert_eq!(world.notes(), ["append", "append", "override"]);
    });
}
