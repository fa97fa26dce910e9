//! Updates that are newer than the baseline, for clients with and without them. A scripted client fails
//! on any frame that its schema does not allow.

use acp_core::types::{SessionUpdate, ToolCallStatus as Status};

use crate::support::*;

/// Sends each update that its prompt lists.
fn sender(world: &World) -> Arc<AgentServer> {
    let agent = world.agent(async |turn, _| {
        for update in serde_json::from_str::<Vec<SessionUpdate>>(&turn.texts().collect::<String>())?
        {
            turn.update(update).await?;
        }
        Ok(EndTurn)
    });
    Arc::new(agent.store(MemoryStore::new()))
}

/// An older and a newer client after a turn with `updates`, and a newer one after a load.
async fn seen(world: &World, updates: Value) -> [ScriptedPeer; 3] {
    let (agent, prompt) = (sender(world), updates.to_string());
    let (mut older, first) = world.open(agent.clone()).await;
    let (mut newer, second) = world.open_newer(agent.clone()).await;
    assert_eq!(older.turn(&first, &prompt).await, "end_turn");
    assert_eq!(newer.turn(&second, &prompt).await, "end_turn");
    let (mut reader, _) = world.open_newer(agent).await;
    reader.reopen("load", &first).await;
    [older, newer, reader]
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

/// NOTICE-1, NOTICE-2
#[test]
fn a_notice_becomes_a_message_and_is_never_stored() {
    simulate(async |world| {
        let notice = json!({ "sessionUpdate": "notice", "severity": "warning", "title": "Careful", "description": "Hot" });
        let [older, newer, reader] = seen(&world, json!([notice])).await;
        assert_eq!(older.said(), ["\n\nWarning: Careful\n\nHot\n\n"]);
        assert_eq!(newer.updates("notice")[0]["update"], notice);
        assert!(reader.said().is_empty() && reader.updates("notice").is_empty());
    });
}

/// COMPACT-1
#[test]
fn a_compaction_becomes_a_tool_call_and_ends_with_its_turn() {
    simulate(async |world| {
        let status = |id, status| json!({ "sessionUpdate": "compaction_update", "compactionId": id, "status": status });
        let chunk = |words| json!({ "sessionUpdate": "compaction_summary_chunk", "compactionId": "a", "content": text(words) });
        let updates = [
            status("a", "in_progress"),
            chunk("So far, so good"),
            chunk("."),
            status("a", "completed"),
            status("b", "in_progress"),
        ];
        let [older, newer, reader] = seen(&world, json!(updates)).await;
        let [done, cut_off] = &older.tools()[..] else { panic!("{:?}", older.tools()) };
        assert_eq!(
            (shown(done), &done.status),
            (vec!["So far, so good."], &Some(Status::Completed))
        );
        assert_eq!(cut_off.status, Some(Status::Failed));
        for client in [&newer, &reader] {
            assert_eq!(client.updates("compaction_update")[3]["update"], status("b", "cancelled"));
        }
        assert_eq!(
            reader.updates("compaction_summary_chunk")[0]["update"],
            chunk("So far, so good.")
        );
    });
}

/// PLAN-3
#[test]
fn plans_by_id_become_the_one_plan_or_a_tool_call() {
    simulate(async |world| {
        let entries =
            |status| json!([{ "content": "Do it", "priority": "high", "status": status }]);
        let items = |status| json!({ "sessionUpdate": "plan_update", "plan": { "type": "items", "planId": "p", "entries": entries(status) } });
        let prose = json!({ "sessionUpdate": "plan_update", "plan": { "type": "markdown", "planId": "m", "content": "# Plan" } });
        let removal = |id| json!({ "sessionUpdate": "plan_removed", "planId": id });
        let updates =
            [items("pending"), prose.clone(), removal("other"), items("completed"), removal("p")];
        let [older, newer, reader] = seen(&world, json!(updates)).await;
        let plans: Vec<_> =
            older.updates("plan").iter().map(|it| &it["update"]["entries"]).collect();
        assert_eq!(plans, [&entries("pending"), &entries("completed"), &json!([])]);
        assert_eq!(shown(&older.tools()[0]), ["# Plan"]);
        assert_eq!(newer.updates("plan_update").len(), 3);
        let stored: Vec<_> = reader.updates("plan_update").iter().map(|it| &it["update"]).collect();
        assert_eq!(stored, [&items("completed"), &prose]);
    });
}

#[test]
fn what_has_no_plain_form_is_left_out_for_a_client_of_the_baseline() {
    simulate(async |world| {
        let content = json!([{ "type": "session", "sessionId": "kid" }, { "type": "chart" }, { "type": "content", "content": text("kept") }]);
        let updates = json!([
            { "sessionUpdate": "weather", "sky": "blue" },
            { "sessionUpdate": "session_message_chunk", "messageId": "m", "content": text("psst") },
            { "sessionUpdate": "agent_message_chunk", "content": { "type": "video" } },
            { "sessionUpdate": "tool_call", "toolCallId": "t", "title": "Draw", "kind": "draw", "status": "completed", "content": content },
        ]);
        let (mut older, session) = world.open(sender(&world)).await;
        older.turn(&session, &updates.to_string()).await;
        assert_eq!(older.kinds()[2..], ["tool_call", "answer"]);
        assert_eq!((older.tools()[0].content.len(), shown(&older.tools()[0])), (1, vec!["kept"]));

        let (mut newer, session) = world.open_newer(sender(&world)).await;
        newer.set_schema(None);
        newer.turn(&session, &updates.to_string()).await;
        let received: Value =
            newer.received()[2..6].iter().map(|it| it["params"]["update"].clone()).collect();
        assert_eq!(received, updates);
    });
}

#[test]
fn values_that_no_schema_has_do_not_reach_a_client_of_the_baseline() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            let entries = json!([{ "content": "Do it", "priority": "urgent", "status": "cancelled" }]);
            let commands = json!([{ "name": "go", "description": "Go", "input": { "type": "file" } }]);
            let options = json!([{ "id": "heat", "name": "Heat", "type": "slider" }]);
            for update in [
                json!({ "sessionUpdate": "plan", "entries": entries }),
                json!({ "sessionUpdate": "plan_update", "plan": { "type": "items", "planId": "p", "entries": entries } }),
                json!({ "sessionUpdate": "available_commands_update", "availableCommands": commands }),
                json!({ "sessionUpdate": "config_option_update", "configOptions": options }),
            ] {
                turn.update(parsed::<SessionUpdate>(update)).await?;
            }
            let options = ["allow_once", "ponder"].map(|kind| json!({ "optionId": kind, "name": kind, "kind": kind }));
            let question = json!({ "sessionId": "", "toolCall": { "toolCallId": "t", "kind": "draw" }, "options": options });
            turn.request_permission(&parsed(question)).await?;
            Ok(parsed(json!("bored")))
        });
        let (mut client, session) = world.open(agent).await;
        let turn = client.prompt(&session, "go").await;
        let question = client.expect(ASK).await;
        assert_eq!(
            (question["params"]["options"].as_array().unwrap().len(), client.updates("plan").len()),
            (1, 2)
        );
        client.select(&question, "allow_once").await;
        assert_eq!(client.ending(turn).await, "end_turn");
    });
}
