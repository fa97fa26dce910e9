//! Turns, and how they settle.

use crate::support::*;

/// INIT-2, INIT-5, INIT-7, TURN-2, TURN-3, TOOL-2, PERM-2
#[test]
fn a_whole_turn_on_the_wire() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            turn.think("Hm").await?;
            let tool = Tool::new("Write a.txt", &json!({ "text": "new" }))
                .location("a.txt")
                .scope("writes");
            turn.run_tool(tool, |_| turn.files().write("a.txt", "new")).await?;
            turn.say("Done").await?;
            Ok(EndTurn)
        });
        let (mut client, session) = world.open(agent).await;
        let turn = client.prompt(&session, "Go").await;
        let question = client.expect(ASK).await;
        client.select(&question, "allow").await;
        let write = client.expect("fs/write_text_file").await;
        client.respond(&write, Value::Null).await;
        client.response(turn).await;
        insta::allow_duplicates!(insta::assert_snapshot!("a_whole_turn", client.transcript()));
    });
}

/// CANCEL-1
#[test]
fn a_cancel_right_behind_its_prompt_is_never_lost() {
    simulate(async |world| {
        let (mut client, session) = world.open(world.echo()).await;
        let turn = client.prompt(&session, "wait").await;
        client.cancel(&session).await;
        assert_eq!(client.ending(turn).await, "cancelled");
    });
}

/// CANCEL-2, CANCEL-3, GAP-1
#[test]
fn cancelled_waits_for_all_registered_work_and_the_next_prompt_waits_for_both() {
    simulate(async |world| {
        let agent = world.agent(async |turn, world| {
            if turn.texts().eq(["next"]) {
                world.note("next");
                return Ok(EndTurn);
            }
            let (hold, backend, task, clean) =
                (turn.hold(), world.clone(), world.on_drop("task"), world.clone());
            world.sim.spawn(Box::pin(async move {
                hold.cancelled().await;
                backend.pass(2).await;
                hold.say("backend stopped").await.unwrap();
            }));
            drop(turn.spawn(async move { pending::<Result<()>>().await.map(|()| drop(task)) }));
            turn.defer(async move |turn| {
                clean.pass(1).await;
                turn.say("cleaned up").await
            });
            turn.say("working").await?;
            pending().await
        });
        let (mut client, session) = world.open(agent).await;
        let first = client.prompt(&session, "work").await;
        client.expect("session/update").await;
        client.cancel(&session).await;
        let second = client.prompt(&session, "next").await;
        assert_eq!(client.ending(first).await, "cancelled");
        assert_eq!(client.said(), ["working", "cleaned up", "backend stopped"]);
        assert_eq!(client.ending(second).await, "end_turn");
        assert_eq!(world.notes(), ["task", "next"]);
    });
}

#[test]
fn work_that_outlasts_the_deadline_gets_an_error_and_keeps_the_session_busy() {
    simulate(async |world| {
        let agent = world.agent(async |turn, world| {
            let seconds = turn.texts().collect::<String>().parse().unwrap();
            turn.defer(async move |turn| {
                world.pass(seconds).await;
                turn.say("late").await
            });
            Ok(EndTurn)
        });
        let (mut client, session) = world.open(agent).await;
        assert_eq!((client.turn(&session, "60").await, world.seconds()), (json!(-32603), 5));
        assert_eq!(client.turn(&session, "0").await, -32603);
        world.pass(60).await;
        assert_eq!(client.turn(&session, "0").await, "end_turn");
        assert_eq!(client.said(), ["late"]);
    });
}

/// GAP-10
#[test]
fn a_handle_kept_past_its_turn_only_gets_errors() {
    simulate(async |world| {
        let agent = world.agent(async |turn, world| {
            if turn.texts().eq(["wait"]) {
                world.pass(2).await;
                return Ok(EndTurn);
            }
            world.sim.clone().spawn(Box::pin(async move {
                world.pass(1).await;
                let chunk = types::SessionUpdate::AgentMessageChunk("stale".into());
                assert!(
                    turn.update(chunk).await.is_err() && turn.hold().say("stale").await.is_err()
                );
                assert!(
                    turn.blocking(|| panic!("it ran"))
                        .await
                        .is_err_and(|error| error.kind() == ErrorKind::Cancelled)
                );
                world.note(format!("{:?}", turn.say("stale").await.unwrap_err().kind()));
                turn.session().set_title("state may be sent at any time").await.unwrap();
            }));
            Ok(EndTurn)
        });
        let (mut client, session) = world.open(agent).await;
        client.turn(&session, "leak").await;
        client.turn(&session, "wait").await;
        assert_eq!(world.notes(), ["Cancelled"]);
        assert_eq!(client.kinds()[2..], ["answer", "session_info_update", "answer"]);
    });
}

#[test]
fn a_loop_that_ignores_errors_is_still_dropped() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            loop {
                turn.say("again").await.ok();
            }
        });
        let (mut client, session) = world.open(agent).await;
        let turn = client.prompt(&session, "go").await;
        client.expect("session/update").await;
        client.cancel(&session).await;
        assert_eq!(client.ending(turn).await, "cancelled");
    });
}

#[test]
fn an_error_or_a_panic_fails_only_its_turn_and_its_open_tool_calls() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            drop(turn.tool_call(Tool::new("Open", &())).await?);
            match turn.texts().next() {
                Some("fail") => Err(Error::other("no luck")),
                Some("panic") => std::panic::resume_unwind(Box::new("secret")),
                _ => Ok(EndTurn),
            }
        });
        let (mut client, session) = world.open(agent).await;
        for (text, ending) in
            [("fail", json!(-32603)), ("panic", json!(-32603)), ("fine", json!("end_turn"))]
        {
            assert_eq!(client.turn(&session, text).await, ending);
            assert_eq!(
                client.received().iter().nth_back(1).unwrap()["params"]["update"]["status"],
                "failed"
            );
        }
        assert!(!client.transcript().to_string().contains("secret"));
    });
}

/// SESS-8, GAP-14
#[test]
fn close_and_delete_cancel_the_turn_and_are_answered_after_it() {
    simulate(async |world| {
        for method in ["session/close", "session/delete"] {
            let (mut client, session) = world.open(world.echo().store(MemoryStore::new())).await;
            let turn = client.prompt(&session, "wait").await;
            assert_eq!(
                client.call(method, json!({ "sessionId": session })).await["result"],
                json!({})
            );
            let before = client.received().iter().nth_back(1).unwrap();
            assert_eq!(
                (&before["id"], &before["result"]["stopReason"]),
                (&json!(turn), &json!("cancelled"))
            );
            assert_eq!(client.turn(&session, "late").await, -32002);
        }
    });
}

/// GAP-20
#[test]
fn the_end_of_input_cancels_turns_and_answers_the_rest() {
    simulate(async |world| {
        let (mut client, session) = world.open(world.echo()).await;
        let (turn, second) = (
            client.prompt(&session, "wait").await,
            client.request("session/new", new_session()).await,
        );
        client.close().await;
        assert_eq!(client.ending(turn).await, "cancelled");
        assert!(client.response(second).await["result"]["sessionId"].is_string());
        assert_eq!((client.next().await, world.seconds()), (None, 0));
    });
}

#[test]
fn growing_text_sends_each_part_once() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            let mut text = turn.growing_text();
            for snapshot in ["é", "éa", "é", "éab", "éx"] {
                text.update(snapshot).await?;
            }
            Ok(EndTurn)
        });
        let (mut client, session) = world.open(agent).await;
        assert_eq!(client.turn(&session, "go").await, -32603);
        assert_eq!(client.said(), ["é", "a", "b"]);
    });
}

/// RPC-9, CONTENT-5, TOOL-2
#[test]
fn an_update_that_breaks_a_rule_is_not_sent() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            let call = types::ToolCall::new("own", "Own");
            let image = types::ContentBlock::from(types::ImageContent::new(
                "data:image/png;base64,AA",
                "image/png",
            ));
            assert!(
                turn.update(
                    call.clone().with_locations([types::ToolCallLocation::new("relative")])
                )
                .await
                .is_err()
            );
            assert!(
                turn.update(types::SessionUpdate::AgentMessageChunk(image.into())).await.is_err()
            );
            turn.update(call.clone()).await?;
            assert!(turn.update(call).await.is_err());
            Ok(EndTurn)
        });
        let (mut client, session) = world.open(agent).await;
        assert_eq!(client.turn(&session, "go").await, "end_turn");
        assert_eq!(client.kinds()[2..], ["tool_call", "tool_call_update", "answer"]);
    });
}

/// To a client, -32002 in answer to a prompt means that the session is gone.
#[test]
fn a_missing_file_does_not_read_as_a_missing_session() {
    simulate(async |world| {
        let agent = world.agent(async |_, _| Err(Error::not_found("no such file")));
        let (mut client, session) = world.open(agent).await;
        assert_eq!(client.turn(&session, "go").await, -32603);
    });
}

#[test]
fn a_turns_response_has_the_meta_that_was_set() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            turn.set_response_meta(types::Meta::new(&json!({ "tokens": 7 }))?);
            Ok(EndTurn)
        });
        let (mut client, session) = world.open(agent).await;
        let turn = client.prompt(&session, "go").await;
        assert_eq!(client.response(turn).await["result"]["_meta"], json!({ "tokens": 7 }));
    });
}

#[test]
fn a_close_is_served_though_it_was_not_advertised() {
    simulate(async |world| {
        let agent = Arc::new(world.echo());
        let (mut client, session) = world.open(agent.clone()).await;
        let closed = client.call("session/close", json!({ "sessionId": session })).await;
        assert_eq!((&closed["result"], agent.open_sessions()), (&json!({}), 0));
    });
}
