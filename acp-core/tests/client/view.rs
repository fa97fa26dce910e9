//! What a `SessionView` makes of the newer updates.

use acp_core::types::*;

use crate::support::*;

/// The view after a turn in which each session has sent its update.
async fn fold<const N: usize>(sim: &Sim, updates: [(&str, Value); N]) -> SessionView {
    let (_connection, mut session, mut agent) = open(sim, client()).await;
    session.prompt("go").await.unwrap();
    for (id, update) in updates {
        report(&mut agent, id, update).await;
    }
    let usage = json!({ "totalTokens": 3, "inputTokens": 2, "outputTokens": 1 });
    answer(&mut agent, "session/prompt", json!({ "stopReason": "end_turn", "usage": usage })).await;
    drop(agent);
    let mut view = session.view();
    while let Some(activity) = session.next_activity().await {
        view.apply_activity(&activity);
    }
    view
}

fn update(tag: &str, members: Value) -> Value {
    with(json!({ "sessionUpdate": tag }), members)
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// COMPACT-2, PLAN-4, PLAN-5
#[test]
fn notices_plans_compactions_tool_names_and_usage_are_folded() {
    simulate(async |sim| {
        let plan = |id, content| {
            let plan = json!({ "type": "markdown", "planId": id, "content": content });
            update("plan_update", json!({ "plan": plan }))
        };
        let summary = |part| {
            update(
                "compaction_summary_chunk",
                json!({ "compactionId": "c", "content": text(part) }),
            )
        };
        let updates = [
            summary("so "),
            update("notice", json!({ "severity": "warning", "title": "careful" })),
            update("tool_call", json!({ "toolCallId": "c", "title": "", "name": "grep" })),
            summary("far"),
            update("compaction_update", json!({ "compactionId": "c", "status": "completed" })),
            plan("a", "old"),
            plan("b", "gone"),
            plan("a", "new"),
            update("plan_removed", json!({ "planId": "b" })),
            update("plan_removed", json!({ "planId": "unknown" })),
        ];
        let view = fold(&sim, updates.map(|update| ("s", update))).await;
        let [Entry::Compaction(compaction), Entry::ToolCall(call)] = view.entries() else {
            panic!("{view:?}")
        };
        assert_eq!(compaction.status, CompactionStatus::Completed);
        assert_eq!(compaction.summary, ["so far".into()]);
        assert_eq!(call.name.as_deref(), Some("grep"));
        assert_eq!(view.plans, [PlanMarkdown::new("a", "new").into()]);
        assert_eq!(view.notices[0].title, "careful");
        assert_eq!(view.turn_usage.unwrap().total_tokens, 3);
    });
}

/// SUB-4
#[test]
fn each_subagent_has_a_view_of_its_own() {
    simulate(async |sim| {
        let updates = [
            ("s", update("subagent_update", json!({ "sessionId": "kid", "title": "Kid" }))),
            (
                "s",
                update("session_message_chunk", json!({ "messageId": "m", "content": text("do") })),
            ),
            (
                "s",
                update("session_message", json!({ "messageId": "m", "recipientSessionId": "kid" })),
            ),
            ("kid", update("subagent_update", json!({ "sessionId": "grandkid" }))),
            ("grandkid", update("agent_message_chunk", json!({ "content": text("hi") }))),
            (
                "s",
                update(
                    "subagent_update",
                    json!({ "sessionId": "kid", "state": { "state": "idle" } }),
                ),
            ),
        ];
        let view = fold(&sim, updates).await;
        let [Entry::Subagent(id), Entry::DirectedMessage(task)] = view.entries() else {
            panic!("{view:?}")
        };
        assert!(task.recipient.as_ref() == Some(id) && task.content == ["do".into()]);

        let kid = view.subagent(id).unwrap();
        assert_eq!(kid.title.as_deref(), Some("Kid"));
        assert!(matches!(kid.state, Some(StateUpdate::Idle(_))));
        assert_eq!(kid.view.entries(), [Entry::Subagent("grandkid".into())]);

        let grandkid = view.subagent(&"grandkid".into()).unwrap();
        assert_eq!(grandkid.parent.as_ref(), Some(id));
        assert!(
            matches!(grandkid.view.entries(), [Entry::Message(it)] if it.content == ["hi".into()])
        );
    });
}
