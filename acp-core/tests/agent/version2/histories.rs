//! What version 2 promises of every agent, whichever history that has.

use acp_core::store::{Batch, Record, SessionStore};
use acp_core::types::{Json, ListSessionsResponse, SessionInfo, SessionUpdate};

use super::support::*;

#[test]
fn a_server_without_a_history_gets_one_in_memory_and_only_for_version_2() {
    simulate(async |world| {
        let (mut client, session) = world.start(&serving(worker(&world))).await;
        client.run(&session, "hi").await;
        client.call("session/close", json!({ "sessionId": session })).await;
        let listed = client.call("session/list", json!({})).await;
        assert_eq!(listed["result"]["sessions"][0]["sessionId"], session);
        assert_eq!(client.resume(&session, true).await.len(), 5);

        let (mut client, _) = world.open(worker(&world)).await;
        assert_eq!(*code(&client.call("session/list", json!({})).await), -32601);
    });
}

fn own_history([resumes, loads, lists, deletes]: [bool; 4]) -> OwnHistory {
    let mut history = bare_history();
    if resumes {
        history = history.resume();
    }
    if loads {
        history = history.load(async |replay| {
            replay.send(SessionUpdate::UserMessageChunk("question".into())).await?;
            replay.send(SessionUpdate::AgentMessageChunk("ans".into())).await?;
            replay.send(SessionUpdate::AgentMessageChunk("wer".into())).await
        });
    }
    if lists {
        let page = || ListSessionsResponse::new([SessionInfo::new("old", "/project")]);
        history = history.list(move |_, _| std::future::ready(Ok(page())));
    }
    if deletes {
        history = history.delete(async |_, _| Ok(()));
    }
    history
}

#[test]
fn an_own_history_serves_a_list_and_a_resume_whichever_methods_it_has() {
    for subset in 0..16 {
        let methods @ [resumes, loads, lists, deletes] = [1, 2, 4, 8].map(|bit| subset & bit != 0);
        simulate_once(async |world| {
            let agent = world.opening(|setup, world| {
                world.note(format!("{:?}", setup.kind()));
                Box::pin(async { Ok(()) })
            });
            let agent = serving(agent.own_history(own_history(methods)));
            let (mut client, session) = (world.connect(&agent, Peer::local()).await, json!("old"));
            let listed = client.call("session/list", json!({})).await;
            assert_eq!(listed["result"]["sessions"].as_array().unwrap().len(), usize::from(lists));

            assert_eq!(client.resume(&session, false).await, ["idle", "answer"]);
            let resumed = client.resume(&session, true).await.join(" ");
            assert!(resumed.ends_with("replay_complete idle answer"));
            assert_eq!(client.texts(), ["question", "answer"][..2 * usize::from(loads)]);
            let kind = |is_load| if is_load { "Load" } else { "Resume" };
            assert_eq!(world.notes(), [kind(loads && !resumes), kind(loads)]);

            let first = client.keyed(&session, "hi", "key").await;
            client.idle(&session).await;
            let retry = client.keyed(&session, "hi", "key").await;
            assert_eq!(client.accepted(retry).await, client.accepted(first).await);
            let deleted = client.call("session/delete", json!({ "sessionId": session })).await;
            assert_eq!(deleted["result"].is_object(), deletes);
        });
    }
}

/// The store's first format has each update as it was sent, and nothing for the end of a turn.
#[test]
fn a_history_of_the_first_format_replays_alike_each_time_and_goes_on() {
    let text = |text| json!({ "type": "text", "text": text });
    let said = |words| json!({ "sessionUpdate": "agent_message_chunk", "content": text(words) });
    let diff = json!({ "type": "diff", "path": "/project/a", "oldText": "old", "newText": "new" });
    let entries = [
        json!({ "sessionUpdate": "user_message_chunk", "content": text("Hello"), "messageId": "prompt-d7e0" }),
        said("one "),
        said("two"),
        json!({ "sessionUpdate": "current_mode_update", "currentModeId": "code" }),
        json!({ "sessionUpdate": "tool_call", "toolCallId": "done", "title": "Edit" }),
        json!({ "sessionUpdate": "tool_call_update", "toolCallId": "done", "content": [diff] }),
        json!({ "sessionUpdate": "tool_call_update", "toolCallId": "done", "status": "completed" }),
        said("three"),
        json!({ "sessionUpdate": "user_message_chunk", "content": text("Again"), "messageId": "prompt-08b1" }),
        json!({ "sessionUpdate": "tool_call", "toolCallId": "open", "title": "Never answered" }),
    ];
    simulate(async |world| {
        let (store, session) = (MemoryStore::new(), json!("old"));
        let notes = Json::new(&json!({})).unwrap();
        let record = Record::new(SessionInfo::new("old", "/project"), true, notes);
        let epoch = store.create(&Principal::owner(), &record, true).await.unwrap();
        let mut batch = Batch::new(1, record);
        batch.entries = (0..).zip(entries.iter().map(Value::to_string)).collect();
        batch.length = entries.len() as u64;
        store.append(epoch, &batch).await.unwrap();

        let mut client = world.connect(&serving(worker(&world).store(store)), Peer::local()).await;
        client.resume(&session, true).await;
        client.run(&session, "more").await;
        client.resume(&session, true).await;
        assert_eq!(client.texts(), ["Hello", "one two", "three", "Again", "more", "more"]);
        let calls = client.calls();
        assert_eq!([&calls["done"]["status"], &calls["open"]["status"]], ["completed", "failed"]);
        assert_eq!(calls["done"]["content"].as_array().unwrap().len(), 1);
    });
}
