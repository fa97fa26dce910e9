//! What only version 2 has comes in the forms of version 1.

use acp_core::types::{SessionUpdate, ToolCallContent, ToolCallStatus};

use super::*;
use super::{open, say};

/// Reads up to a marker that is sent now. Returns the text that a plain reader has got.
async fn fold(session: &mut Session, agent: &mut ScriptedPeer, view: &mut SessionView) -> String {
    update(agent, "session_info_update", json!({})).await;
    let mut said = String::new();
    loop {
        let activity = session.next_activity().await.unwrap();
        view.apply_activity(&activity);
        match activity {
            Activity::Event(Event::Update {
                update: SessionUpdate::SessionInfoUpdate(_), ..
            }) => return said,
            Activity::Event(event) => said.extend(event.text()),
            _ => {}
        }
    }
}

fn texts(view: &SessionView) -> Vec<String> {
    let text_of = |item: &ToolCallContent| match item {
        ToolCallContent::Content(it) => it.content.as_text().unwrap().to_owned(),
        other => panic!("{other:?}"),
    };
    let text = |entry: &Entry| match entry {
        Entry::Message(message) => message.content.iter().filter_map(|it| it.as_text()).collect(),
        Entry::ToolCall(call) => call.content.iter().map(text_of).collect(),
        other => format!("{other:?}"),
    };
    view.entries().iter().map(text).collect()
}

async fn append(agent: &mut ScriptedPeer, words: &str) {
    let content = json!({ "type": "content", "content": text(words) });
    update(agent, "tool_call_content_chunk", json!({ "toolCallId": "t", "content": content }))
        .await;
}

#[test]
fn a_whole_message_repeats_nothing_and_a_rewritten_one_keeps_its_place() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        let mut view = session.view();
        say(&mut agent, "Hel").await;
        say(&mut agent, "lo").await;
        update(
            &mut agent,
            "agent_message",
            json!({ "messageId": "m", "content": [text("H"), text("ello!")] }),
        )
        .await;
        append(&mut agent, "tool").await;
        assert_eq!(fold(&mut session, &mut agent, &mut view).await, "Hello!");

        update(&mut agent, "agent_message", json!({ "messageId": "m", "content": [text("Bye")] }))
            .await;
        say(&mut agent, ".").await;
        assert_eq!(fold(&mut session, &mut agent, &mut view).await, "Bye.");
        assert_eq!(texts(&view), ["Bye.", "tool"]);
    });
}

#[test]
fn a_hunk_says_where_in_its_file_it_lies() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        let mut view = session.view();
        let diff = json!({
            "type": "diff",
            "changes": [{ "operation": "modify", "path": "/a" }],
            "patch": { "format": "git_patch", "text": "--- /a\n+++ /a\n@@ -7 +9 @@\n-x\n+y\n" },
        });
        update(&mut agent, "tool_call_update", json!({ "toolCallId": "t", "content": [diff] }))
            .await;
        fold(&mut session, &mut agent, &mut view).await;
        let [Entry::ToolCall(call)] = view.entries() else { panic!("{view:?}") };
        assert_eq!(json!(call.content)[0]["_meta"]["acp-core/firstLines"], json!([7, 9]));
    });
}

#[test]
fn appended_content_costs_in_proportion_and_all_of_it_comes() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        for _ in 0..500 {
            append(&mut agent, "x").await;
        }
        pass(&sim, 1).await;
        let (mut view, mut updates) = (session.view(), 0);
        while texts(&view) != ["x".repeat(500)] {
            view.apply(&session.next().await.unwrap());
            updates += 1;
        }
        assert!(updates < 50, "{updates}");
    });
}

#[test]
fn appended_content_costs_in_proportion_for_a_reader_that_keeps_up_too() {
    for hangs_up in [false, true] {
        simulate(async |sim| {
            let (_connection, mut session, mut agent) = open(&sim, client()).await;
            let appending = async {
                for _ in 0..500 {
                    append(&mut agent, "x").await;
                    sim.sleep(Duration::from_micros(1)).await;
                }
                if hangs_up {
                    agent.close().await;
                }
            };
            let reading = async {
                let (mut view, mut updates) = (session.view(), 0);
                while texts(&view) != ["x".repeat(500)] {
                    view.apply(&session.next().await.unwrap());
                    updates += 1;
                }
                updates
            };
            let ((), updates) = join(appending, reading).await;
            assert!(updates < 50 && sim.now() < Duration::from_millis(10), "{updates}");
        });
    }
}

#[test]
fn appended_content_of_a_history_is_all_part_of_the_replay() {
    for has_marker in [false, true] {
        simulate(async |sim| {
            let (connection, mut agent) = greet(&sim, client().protocol_v2(), hello()).await;
            let serve = async {
                let resume = agent.expect("session/resume").await;
                for _ in 0..500 {
                    append(&mut agent, "x").await;
                }
                if has_marker {
                    update(&mut agent, "replay_complete", json!({})).await;
                }
                agent.respond(&resume, json!({})).await;
            };
            let mut session = join(connection.load_session("s", "/p"), serve).await.0.unwrap();
            let mut view = session.view();
            while texts(&view) != ["x".repeat(500)] {
                let event = session.next().await.unwrap();
                assert!(matches!(event, Event::Update { origin: Origin::Replay, .. }));
                view.apply(&event);
            }
        });
    }
}

#[test]
fn appended_content_comes_before_the_end_of_a_turn_whose_prompt_fails() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        session.prompt("hi").await.unwrap();
        let prompt = agent.expect("session/prompt").await;
        for _ in 0..500 {
            append(&mut agent, "x").await;
        }
        let error = json!({ "code": -32603, "message": "no luck" });
        agent.send(json!({ "id": prompt["id"], "error": error })).await;
        let mut view = session.view();
        while let event @ Event::Update { .. } = session.next().await.unwrap() {
            view.apply(&event);
        }
        assert_eq!(texts(&view).pop().unwrap().len(), 500);
    });
}

#[test]
fn the_content_that_is_kept_of_a_call_is_bounded() {
    simulate(async |sim| {
        let mut limits = Limits::default();
        limits.file_bytes = 2500;
        let (_connection, mut session, mut agent) = open(&sim, client().limits(limits)).await;
        for letter in ["a", "b", "c", "d"] {
            append(&mut agent, &letter.repeat(1000)).await;
        }
        update(&mut agent, "tool_call_update", json!({ "toolCallId": "t", "status": "cancelled" }))
            .await;
        let mut view = session.view();
        fold(&mut session, &mut agent, &mut view).await;
        let shown = &texts(&view)[0];
        assert!(
            shown.starts_with("[Earlier content is not shown.]")
                && shown.ends_with('d')
                && !shown.contains("aa")
        );
        assert_eq!(view.tool_call(&"t".into()).unwrap().status, Some(ToolCallStatus::Failed));
    });
}

#[test]
fn a_terminal_is_shown_as_its_text_also_after_its_call_has_ended() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        let (mut view, content) =
            (session.view(), json!([{ "type": "terminal", "terminalId": "x" }]));
        // A euro sign, cut in two.
        update(
            &mut agent,
            "terminal_update",
            json!({ "terminalId": "x", "output": { "data": "YeKC" } }),
        )
        .await;
        update(
            &mut agent,
            "tool_call_update",
            json!({ "toolCallId": "t", "status": "completed", "content": content }),
        )
        .await;
        fold(&mut session, &mut agent, &mut view).await;
        assert_eq!(texts(&view), ["```\na\n```"]);
        update(&mut agent, "terminal_output_chunk", json!({ "terminalId": "x", "data": "rA==" }))
            .await;
        fold(&mut session, &mut agent, &mut view).await;
        assert_eq!(texts(&view), ["```\na€\n```"]);
    });
}

#[test]
fn a_patch_of_the_usage_keeps_the_rest() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        update(&mut agent, "usage_update", json!({ "used": 1, "size": 9 })).await;
        update(&mut agent, "usage_update", json!({ "used": 2 })).await;
        let mut view = session.view();
        fold(&mut session, &mut agent, &mut view).await;
        assert_eq!(view.usage, Some(types::UsageUpdate::new(2u64, 9u64)));
    });
}

#[test]
fn a_subagents_own_state_reaches_its_parent() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client().subagents()).await;
        update(&mut agent, "subagent_update", json!({ "sessionId": "c" })).await;
        report(&mut agent, "c", json!({ "sessionUpdate": "state_update", "state": "running" }))
            .await;
        let mut view = session.view();
        fold(&mut session, &mut agent, &mut view).await;
        assert!(matches!(
            view.subagent(&"c".into()).unwrap().state,
            Some(types::StateUpdate::Running(_))
        ));
    });
}

#[test]
fn the_originals_come_only_on_request() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client().original_updates()).await;
        update(&mut agent, "state_update", json!({ "state": "running", "background": [] })).await;
        let Some(Activity::Original { notification, .. }) = session.next_activity().await else {
            panic!()
        };
        assert_eq!(
            json!(notification.update),
            json!({ "sessionUpdate": "state_update", "state": "running", "background": [] })
        );
    });
}

#[test]
fn a_thought_and_an_answer_may_share_an_id() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        for (kind, words) in [
            ("agent_thought", "Hm"),
            ("agent_message", "Yes"),
            ("agent_message", "No"),
            ("agent_thought", "Oh"),
        ] {
            update(&mut agent, kind, json!({ "messageId": "m", "content": [text(words)] })).await;
        }
        let mut view = session.view();
        fold(&mut session, &mut agent, &mut view).await;
        assert_eq!(texts(&view), ["Oh", "No"]);
    });
}

#[test]
fn a_whole_message_repeats_nothing_after_chunks_of_another() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client().subagents()).await;
        update(&mut agent, "subagent_update", json!({ "sessionId": "c" })).await;
        say(&mut agent, "Hel").await;
        let aside = json!({ "sessionUpdate": "agent_message_chunk", "messageId": "m", "content": text("x") });
        report(&mut agent, "c", aside).await;
        say(&mut agent, "lo").await;
        update(
            &mut agent,
            "agent_message",
            json!({ "messageId": "m", "content": [text("Hello")] }),
        )
        .await;
        let mut view = session.view();
        assert_eq!(fold(&mut session, &mut agent, &mut view).await, "Hello");
    });
}

#[test]
fn calls_that_never_end_give_way_to_a_new_one() {
    for (requests, file_bytes) in [(4, 1 << 20), (100, 5000)] {
        simulate(async |sim| {
            let mut limits = Limits::default();
            (limits.requests, limits.file_bytes) = (requests, file_bytes);
            let (_connection, mut session, mut agent) = open(&sim, client().limits(limits)).await;
            let content = json!([{ "type": "content", "content": text(&"x".repeat(1000)) }]);
            for id in ["1", "2", "3", "4"] {
                update(
                    &mut agent,
                    "tool_call_update",
                    json!({ "toolCallId": id, "content": content }),
                )
                .await;
            }
            let pieces = ["a", "b", "c"].map(|letter| letter.repeat(300));
            for piece in &pieces {
                append(&mut agent, piece).await;
            }
            let mut view = session.view();
            fold(&mut session, &mut agent, &mut view).await;
            assert_eq!(texts(&view)[4], pieces.concat());
        });
    }
}

#[test]
fn content_may_follow_the_last_status_of_its_call() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        update(&mut agent, "tool_call_update", json!({ "toolCallId": "t", "status": "completed" }))
            .await;
        append(&mut agent, "all").await;
        let content = json!([{ "type": "terminal", "terminalId": "x" }]);
        update(
            &mut agent,
            "tool_call_update",
            json!({ "toolCallId": "u", "status": "completed", "content": content }),
        )
        .await;
        update(
            &mut agent,
            "terminal_update",
            json!({ "terminalId": "x", "output": { "data": "YQ==" }, "exitStatus": {} }),
        )
        .await;
        let mut view = session.view();
        fold(&mut session, &mut agent, &mut view).await;
        assert_eq!(texts(&view), ["all", "```\na\n```"]);
    });
}

#[test]
fn neither_meta_nor_updates_of_a_terminal_copy_the_content_each_time() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        let content = json!([{ "type": "terminal", "terminalId": "x" }]);
        update(&mut agent, "tool_call_update", json!({ "toolCallId": "t", "content": content }))
            .await;
        let content = json!({ "type": "content", "content": text("x") });
        for _ in 0..300 {
            let chunk = json!({ "toolCallId": "t", "content": content, "_meta": { "a": 1 } });
            update(&mut agent, "tool_call_content_chunk", chunk).await;
            update(&mut agent, "terminal_update", json!({ "terminalId": "x" })).await;
        }
        pass(&sim, 1).await;
        let (mut view, mut copies) = (session.view(), 0);
        while texts(&view) != ["x".repeat(300)] {
            let event = session.next().await.unwrap();
            view.apply(&event);
            if let Event::Update { update: SessionUpdate::ToolCallUpdate(call), .. } = event {
                copies += usize::from(call.content.is_some());
            }
        }
        assert!(copies < 100, "{copies}");
    });
}

#[test]
fn a_withdrawn_question_takes_no_content_with_it() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        let pieces = ["x".repeat(9000), "last".into()];
        for piece in &pieces {
            append(&mut agent, piece).await;
        }
        let subject = json!({ "type": "tool_call", "toolCall": { "toolCallId": "t" } });
        let options = json!([{ "optionId": "y", "name": "Yes", "kind": "allow_once" }]);
        let question =
            json!({ "sessionId": "s", "title": "Go on?", "options": options, "subject": subject });
        let asked = agent.request("session/request_permission", question).await;
        agent.notify("$/cancel_request", json!({ "requestId": asked })).await;
        result_of(&mut agent, asked).await;
        let mut view = session.view();
        fold(&mut session, &mut agent, &mut view).await;
        assert!(texts(&view) == [pieces.concat()]);
    });
}

#[test]
fn a_chunk_that_trails_the_end_of_its_call_adds_to_the_content() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        let content = json!([{ "type": "content", "content": text("Done") }]);
        for id in ["t", "u"] {
            let ended = json!({ "toolCallId": id, "status": "completed", "content": content });
            update(&mut agent, "tool_call_update", ended).await;
        }
        append(&mut agent, " at last").await;
        let mut view = session.view();
        fold(&mut session, &mut agent, &mut view).await;
        assert_eq!(texts(&view), ["Done at last", "Done"]);
    });
}

#[test]
fn the_meta_of_a_call_is_patched_by_key() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        let mut view = session.view();
        for (patch, whole) in [
            (json!({ "a": 1, "b": { "x": 1 } }), json!({ "a": 1, "b": { "x": 1 } })),
            (json!({ "b": { "y": 2 } }), json!({ "a": 1, "b": { "y": 2 } })),
            (json!({ "a": null, "c": 3 }), json!({ "b": { "y": 2 }, "c": 3 })),
            (json!(null), json!({})),
        ] {
            update(&mut agent, "tool_call_update", json!({ "toolCallId": "t", "_meta": patch }))
                .await;
            fold(&mut session, &mut agent, &mut view).await;
            let [Entry::ToolCall(call)] = view.entries() else { panic!("{view:?}") };
            assert_eq!(json!(call.meta), whole);
        }
    });
}
