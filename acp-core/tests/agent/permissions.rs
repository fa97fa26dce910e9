//! What lets a tool run, and what never does.

use acp_core::store::SessionStore;

use crate::support::*;

/// Asks to run a tool, with the prompt as its scope unless that is empty.
fn asking(world: &World) -> AgentServer {
    world.agent(async |turn, world| {
        let (tool, scope) = (Tool::new("Tool", &["input"]), turn.texts().collect::<String>());
        let tool = if scope.is_empty() { tool } else { tool.scope(scope) };
        turn.run_tool(tool, async |_| {
            world.note("ran");
            Ok(())
        })
        .await?;
        Ok(EndTurn)
    })
}

/// Runs a turn, answers any question with `option`, and returns whether there was one.
async fn was_asked(client: &mut ScriptedPeer, session: &Value, scope: &str, option: &str) -> bool {
    let turn = client.prompt(session, scope).await;
    let frame = client
        .until(|frame| frame["method"] == ASK || frame["result"]["stopReason"].is_string())
        .await;
    if frame["method"] == ASK {
        client.select(&frame, option).await;
    }
    assert_eq!(client.ending(turn).await, "end_turn");
    frame["method"] == ASK
}

/// GAP-19
#[test]
fn nothing_but_an_offered_allow_option_runs_the_tool() {
    let selected = |option: &str| json!({ "result": { "outcome": { "outcome": "selected", "optionId": option } } });
    simulate(async |world| {
        let (mut client, session) = world.open(asking(&world)).await;
        for mut answer in [
            selected("reject"),
            selected("allow_always"),
            json!({ "result": { "outcome": { "outcome": "cancelled", "optionId": "allow" } } }),
            json!({ "result": { "outcome": "allow" } }),
            json!({ "result": null }),
            json!({}),
            json!({ "error": { "code": -32800, "message": "no" } }),
            json!({ "error": { "code": 1, "message": "no" }, "result": selected("allow")["result"] }),
            selected("allow"),
        ] {
            assert!(world.notes().is_empty());
            let turn = client.prompt(&session, "").await;
            answer["id"] = client.expect(ASK).await["id"].clone();
            world.pass(86_400).await;
            client.send(answer).await;
            assert_eq!(client.ending(turn).await, "end_turn");
        }
        assert_eq!(world.notes(), ["ran"]);
    });
}

#[test]
fn an_allow_that_comes_after_the_cancel_runs_nothing_in_this_turn_or_the_next() {
    simulate(async |world| {
        let (mut client, session) = world.open(asking(&world)).await;
        let turn = client.prompt(&session, "").await;
        let stale = client.expect(ASK).await;
        client.cancel(&session).await;
        client.select(&stale, "allow").await;
        assert_eq!(client.expect("$/cancel_request").await["params"]["requestId"], stale["id"]);
        assert_eq!(client.ending(turn).await, "cancelled");

        client.prompt(&session, "").await;
        client.expect(ASK).await;
        client.select(&stale, "allow").await;
        world.pass(60).await;
        assert!(world.notes().is_empty());
    });
}

#[test]
fn an_approval_kept_past_its_turn_runs_nothing() {
    simulate(async |world| {
        let agent = world.agent(async |turn, world| {
            let Permission::Allowed(approved) =
                turn.tool_call(Tool::new("Tool", &())).await?.ask().await?
            else {
                panic!()
            };
            world.sim.clone().spawn(Box::pin(async move {
                world.pass(1).await;
                let outcome = approved
                    .run(|_| {
                        world.note("ran");
                        std::future::ready(Ok(()))
                    })
                    .await;
                world.note(format!("{:?}", outcome.map_err(|error| error.kind())));
            }));
            Ok(EndTurn)
        });
        let (mut client, session) = world.open(agent).await;
        was_asked(&mut client, &session, "", "allow").await;
        world.pass(2).await;
        assert_eq!(world.notes(), ["Err(Cancelled)"]);
    });
}

#[test]
fn a_tool_on_a_spawned_task_has_stopped_before_cancelled() {
    simulate(async |world| {
        let agent = world.agent(async |turn, world| {
            let Permission::Allowed(approved) =
                turn.tool_call(Tool::new("Tool", &())).await?.ask().await?
            else {
                panic!()
            };
            let running = world.on_drop("stopped");
            let tool =
                approved.run(async move |_| pending::<Result<()>>().await.map(|()| drop(running)));
            world.sim.spawn(Box::pin(async { drop(tool.await) }));
            pending().await
        });
        let tapped = world.clone();
        let agent = agent.tap(move |_, frame| {
            if frame.ends_with(br#""cancelled"}}"#) {
                tapped.note("cancelled");
            }
        });
        let (mut client, session) = world.open(agent).await;
        let turn = client.prompt(&session, "").await;
        let question = client.expect(ASK).await;
        client.select(&question, "allow").await;
        client.expect("session/update").await;
        client.cancel(&session).await;
        client.response(turn).await;
        assert_eq!(world.notes(), ["stopped", "cancelled"]);
    });
}

#[test]
fn an_always_answer_covers_its_scope_until_the_session_closes_or_changes_hands() {
    simulate(async |world| {
        let agent = Arc::new(asking(&world).store(MemoryStore::new()));
        let (mut client, session) = world.open(agent.clone()).await;
        assert!(was_asked(&mut client, &session, "a", "allow_always").await);
        assert!(was_asked(&mut client, &session, "b", "reject_always").await);
        assert!(
            !was_asked(&mut client, &session, "a", "").await
                && !was_asked(&mut client, &session, "b", "").await
        );
        assert_eq!(world.notes().len(), 2);

        client.call("session/close", json!({ "sessionId": session })).await;
        client.reopen("resume", &session).await;
        assert!(was_asked(&mut client, &session, "a", "allow_always").await);

        world.join(agent, Peer::local()).await.reopen("resume", &session).await;
        client.reopen("resume", &session).await;
        assert!(was_asked(&mut client, &session, "a", "reject").await);
    });
}

#[test]
fn a_seal_holds_until_adoption_and_an_attended_agent_renews_it() {
    simulate(async |world| {
        let store = Arc::new(MemoryStore::new());
        let (attended, unattended) = (
            Arc::new(asking(&world).store(store.clone())),
            Arc::new(asking(&world).store(store.clone()).unattended()),
        );
        let (mut own, unsealed) = world.open(unattended.clone()).await;
        assert!(!was_asked(&mut own, &unsealed, "", "").await);

        let (_, session) = world.open(attended.clone()).await;
        let asks_unattended = async || {
            let mut client = world.join(unattended.clone(), Peer::local()).await;
            client.reopen("resume", &session).await;
            was_asked(&mut client, &session, "", "allow").await
        };
        assert!(asks_unattended().await);
        assert!(store.adopt(&Principal::owner(), &session.as_str().unwrap().into()).await.unwrap());
        assert!(!asks_unattended().await);
        world.join(attended, Peer::local()).await.reopen("load", &session).await;
        assert!(asks_unattended().await);
    });
}

#[test]
fn a_process_that_has_lost_the_session_runs_no_tool() {
    simulate(async |world| {
        let store = Arc::new(MemoryStore::new());
        let (mut first, session) = world.open(asking(&world).store(store.clone())).await;
        let turn = first.prompt(&session, "").await;
        let question = first.expect(ASK).await;
        world.pass(1).await;
        world
            .join(asking(&world).store(store), Peer::local())
            .await
            .reopen("resume", &session)
            .await;
        first.select(&question, "allow").await;
        assert!(message(&first.response(turn).await).contains("elsewhere"));
        assert_eq!(first.turn(&session, "").await, -32002);
        assert!(world.notes().is_empty());
    });
}

#[test]
fn a_question_has_the_input_as_its_content_unless_it_has_content_of_its_own() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            let tool = || Tool::new("Run rm", &json!({ "command": "rm -r precious" }));
            turn.run_tool(tool(), async |_| Ok(())).await?;
            turn.run_tool(tool().content("own"), async |_| Ok(())).await.map(|_| EndTurn)
        });
        let (mut client, session) = world.open(agent).await;
        client.prompt(&session, "").await;
        for text in ["```\ncommand: rm -r precious\n```", "own"] {
            let question = client.expect(ASK).await;
            let content =
                json!([{ "type": "content", "content": { "type": "text", "text": text } }]);
            assert_eq!(question["params"]["toolCall"]["content"], content);
            client.select(&question, "reject").await;
        }
    });
}

#[test]
fn a_question_that_a_limit_stops_is_an_error_and_no_denial() {
    simulate(async |world| {
        let mut limits = Limits::default();
        limits.frame_bytes = 1000;
        let (mut client, session) = world.open(asking(&world).limits(limits)).await;
        let turn = client.prompt(&session, &"wide scope ".repeat(50)).await;
        assert_eq!(client.response(turn).await["error"]["data"]["limit"], "frame_bytes");
        assert!(!client.kinds().contains(&ASK));

        let turn = client.prompt(&session, "").await;
        let id = client.expect(ASK).await["id"].clone();
        client.send(json!({ "id": id, "error": { "code": -31000, "message": "too many" } })).await;
        assert_eq!(message(&client.response(turn).await), "too many");
    });
}
