//! Updates that the agent writes in the form of version 2.

use acp_core::types::{ToolCall, ToolCallStatus, v2};

use super::support::*;

fn native(update: Value) -> v2::SessionUpdate {
    parsed(update)
}

/// Sends each of `updates`, and notes those that are refused.
fn sending(world: &World, updates: Value) -> Arc<AgentServer> {
    serving(world.agent(move |turn, world| {
        let updates = updates.as_array().unwrap().clone();
        async move {
            for update in updates {
                if let Err(error) = turn.update(native(update)).await {
                    world.note(error.to_string());
                }
            }
            Ok(EndTurn)
        }
    }))
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn more(words: &str) -> Value {
    let content = json!({ "type": "content", "content": text(words) });
    json!({ "sessionUpdate": "tool_call_content_chunk", "toolCallId": "call", "content": content })
}

fn status(status: &str) -> Value {
    json!({ "sessionUpdate": "tool_call_update", "toolCallId": "call", "title": "Look", "status": status })
}

#[test]
fn they_reach_a_client_of_version_2_as_they_are_and_one_of_version_1_in_its_own_forms() {
    let updates = json!([
        { "sessionUpdate": "agent_message", "messageId": "own", "content": [text("whole")] },
        { "sessionUpdate": "agent_message_chunk", "messageId": "own", "content": text(" and more") },
        status("in_progress"),
        more("one"),
        more("two"),
        status("completed"),
    ]);
    simulate(async |world| {
        let agent = sending(&world, updates.clone());
        let (mut client, session) = world.start(&agent).await;
        client.run(&session, "go").await;
        assert!(client.received()[5..11].iter().map(update).eq(updates.as_array().unwrap()));

        let (mut live, own) = world.open(agent.clone()).await;
        live.turn(&own, "go").await;
        let mut loaded = world.join(agent, Peer::local()).await;
        loaded.reopen("load", &session).await;
        for old in [live, loaded] {
            let call = old.tools().remove(0);
            assert_eq!(old.said().concat(), "whole and more");
            assert_eq!(shown(&call), ["one", "two"]);
            assert_eq!(call.status, Some(ToolCallStatus::Completed));
        }
    });
}

#[test]
fn a_replay_empties_what_it_builds_from_chunks() {
    let updates = json!([
        { "sessionUpdate": "agent_message_chunk", "messageId": "own", "content": text("once") },
        status("completed"),
        more("once"),
        { "sessionUpdate": "terminal_output_chunk", "terminalId": "own", "data": "aGk=" },
    ]);
    simulate(async |world| {
        let (mut client, session) = world.start(&sending(&world, updates.clone())).await;
        client.run(&session, "go").await;
        client.resume(&session, true).await;
        assert_eq!(client.texts(), ["go", "once"]);
        assert_eq!(texts_of(&client.calls()["call"]), ["once"]);
        assert_eq!(client.updates("terminal_update")[0]["update"]["output"]["data"], "");
    });
}

#[test]
fn a_call_that_they_leave_open_ends_with_its_turn() {
    simulate(async |world| {
        let (mut client, session) = world.start(&sending(&world, json!([status("paused")]))).await;
        client.run(&session, "go").await;
        assert_eq!(client.calls()["call"]["status"], "failed");
    });
}

#[test]
fn both_forms_can_report_on_one_call() {
    for ends_natively in [true, false] {
        simulate(async |world| {
            let agent = world.agent(move |turn, _| async move {
                turn.update(ToolCall::new("call", "Look").with_content(["one".into()])).await?;
                turn.update(native(more("two"))).await?;
                turn.update(native(status(if ends_natively { "completed" } else { "paused" })))
                    .await?;
                if !ends_natively {
                    turn.update(
                        types::ToolCallUpdate::new("call").with_status(ToolCallStatus::Completed),
                    )
                    .await?;
                }
                Ok(EndTurn)
            });
            let agent = serving(agent);
            let (mut live, session) = world.start(&agent).await;
            live.run(&session, "go").await;
            let mut later = world.connect(&agent, Peer::local()).await;
            later.resume(&session, true).await;
            for call in [&live.calls()["call"], &later.calls()["call"]] {
                assert_eq!(
                    (texts_of(call), &call["status"]),
                    (vec!["one", "two"], &json!("completed"))
                );
            }
        });
    }
}

#[test]
fn a_title_is_listed_and_a_notice_and_the_commands_are_no_history() {
    let updates = json!([
        { "sessionUpdate": "session_info_update", "title": "Native" },
        { "sessionUpdate": "notice", "severity": "info", "title": "Once" },
        { "sessionUpdate": "available_commands_update", "availableCommands": [] },
    ]);
    simulate(async |world| {
        let (mut client, session) = world.start(&sending(&world, updates.clone())).await;
        client.run(&session, "go").await;
        assert!(client.received()[5..8].iter().map(update).eq(updates.as_array().unwrap()));
        let listed = client.call("session/list", json!({})).await;
        assert_eq!(listed["result"]["sessions"][0]["title"], "Native");
        assert_eq!(
            client.resume(&session, true).await,
            ["user_message", "session_info_update", "replay_complete", "idle", "answer"]
        );
    });
}

#[test]
fn what_the_library_keeps_track_of_is_refused() {
    let updates = json!([
        { "sessionUpdate": "state_update", "state": "idle" },
        { "sessionUpdate": "replay_complete" },
        { "sessionUpdate": "config_option_update", "configOptions": [] },
        { "sessionUpdate": "subagent_update", "sessionId": "child" },
    ]);
    simulate_once(async |world| {
        let (mut client, session) = world.start(&sending(&world, updates.clone())).await;
        client.prompt(&session, "go").await;
        assert_eq!(
            world.news(&mut client).await,
            ["answer", "user_message", "running", "end_turn"]
        );
        assert_eq!(world.notes().len(), 4);
    });
}

const CHUNKS: usize = 300;

/// Adds many chunks to a call that has ended, so that no later update of it brings them along. Then it does
/// what the prompt says.
fn chunking(world: &World) -> Arc<AgentServer> {
    serving(world.agent(async |turn, _| {
        turn.update(native(status("completed"))).await?;
        for _ in 0..CHUNKS {
            turn.update(native(more("x"))).await?;
        }
        match turn.texts().next() {
            Some("wait") => pending().await,
            Some("ask") => drop(turn.run_tool(Tool::new("Go on", &()), async |_| Ok(())).await?),
            Some("replace") => {
                turn.update(types::ToolCallUpdate::new("call").with_content(["all".into()])).await?
            }
            _ => {}
        }
        Ok(EndTurn)
    }))
}

#[test]
fn many_chunks_cost_a_client_of_version_1_few_updates_and_none_is_left_waiting() {
    for next in ["wait", "ask", "return"] {
        simulate(async |world| {
            let (mut client, session) = world.open(chunking(&world)).await;
            let turn = client.prompt(&session, next).await;
            match next {
                "wait" => client.until(|it| update(it)["content"][CHUNKS - 1].is_object()).await,
                "ask" => client.expect("session/request_permission").await,
                _ => client.response(turn).await,
            };
            assert_eq!(client.tools()[0].content.len(), CHUNKS);
            assert!(client.received().len() < 50 && world.seconds() == 0);
        });
    }
}

#[test]
fn many_chunks_are_replayed_to_a_client_of_version_1_in_few_updates() {
    simulate(async |world| {
        let agent = chunking(&world);
        let (mut live, session) = world.start(&agent).await;
        live.run(&session, "return").await;
        let mut client = world.join(agent, Peer::local()).await;
        client.reopen("load", &session).await;
        assert_eq!(client.tools()[0].content.len(), CHUNKS);
        assert!(client.received().len() < 50);
    });
}

#[test]
fn chunks_that_have_waited_do_not_undo_a_later_update() {
    simulate(async |world| {
        let (mut client, session) = world.open(chunking(&world)).await;
        client.turn(&session, "replace").await;
        assert_eq!(shown(&client.tools()[0]), ["all"]);
        assert!(client.received().len() < 50);
    });
}

#[test]
fn chunks_from_an_opening_follow_its_answer_and_keep_their_order() {
    simulate(async |world| {
        let agent = serving(world.opening(|setup, _| {
            Box::pin(async move {
                for _ in 0..CHUNKS {
                    setup.session().update(native(more("x"))).await?;
                }
                Ok(())
            })
        }));
        let (mut client, session) = world.open(agent).await;
        client.turn(&session, "go").await;
        assert_eq!(client.tools()[0].content.len(), CHUNKS);
        assert!(client.received()[1]["result"]["sessionId"].is_string());
    });
}

#[test]
fn chunks_that_wait_are_not_lost_when_a_client_joins_the_turn_again() {
    simulate(async |world| {
        let agent = keeping(world.agent(async |turn, world| {
            world.pass(5).await;
            for _ in 0..CHUNKS {
                turn.update(native(more("x"))).await?;
            }
            turn.say("sent").await?;
            pending().await
        }));
        let (mut first, session) = world.start(&agent).await;
        first.prompt(&session, "go").await;
        world.pass(1).await;
        let mut client = world.join(agent, Peer::local()).await;
        client.reopen("resume", &session).await;
        client.until(|it| update(it)["content"]["text"] == "sent").await;
        assert!(client.reopen("resume", &session).await["result"].is_object());
        assert_eq!(client.tools()[0].content.len(), CHUNKS);
    });
}

#[test]
fn a_call_that_outgrows_a_frame_costs_no_other_its_waiting_chunks() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            for (call, first, last) in [("a", 9000, 2000), ("b", 5000, 1)] {
                for bytes in [first, last] {
                    let mut chunk = more(&"x".repeat(bytes));
                    chunk["toolCallId"] = call.into();
                    turn.update(native(chunk)).await?;
                }
            }
            Ok(EndTurn)
        });
        let mut limits = Limits::default();
        limits.frame_bytes = 10_000;
        let (mut client, session) = world.open(serving(agent.limits(limits))).await;
        client.turn(&session, "go").await;
        assert_eq!(client.tools()[1].content.len(), 2);
    });
}
