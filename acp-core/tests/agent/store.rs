//! Stored sessions, and who owns them.

use acp_core::types::{Json, StopReason};

use crate::support::*;

/// SESS-6, SESS-7, GAP-13, WS-6
#[test]
fn load_replays_everything_before_its_answer_and_resume_nothing() {
    simulate(async |world| {
        let agent = Arc::new(world.echo().store(MemoryStore::new()).images());
        let (mut first, session) = world.open(agent.clone()).await;
        let image = json!({ "type": "image", "data": "AA==", "mimeType": "image/png", "_meta": { "a": [1] }, "new": 1 });
        first.call("session/prompt", json!({ "sessionId": session, "prompt": [image, { "type": "text", "text": "hi" }] })).await;
        drop(first);

        let mut second = world.join(agent, Peer::local()).await;
        second.reopen("resume", &session).await;
        second.reopen("load", &session).await;
        assert_eq!(
            second.kinds(),
            [
                "answer",
                "answer",
                "user_message_chunk",
                "user_message_chunk",
                "agent_message_chunk",
                "answer"
            ]
        );
        assert_eq!(second.received()[2]["params"]["update"]["content"], image);
    });
}

#[test]
fn a_prompt_pipelined_behind_a_load_waits_for_it() {
    simulate(async |world| {
        let agent = Arc::new(world.echo().store(MemoryStore::new()));
        let (_, session) = world.open(agent.clone()).await;
        let mut client = world.join(agent, Peer::local()).await;
        client.request("session/load", json!({ "sessionId": session, "cwd": "/project" })).await;
        assert_eq!(client.turn(&session, "hi").await, "end_turn");
    });
}

#[test]
fn a_takeover_settles_the_old_turn_without_its_socket_and_outlives_the_old_connection() {
    simulate(async |world| {
        let agent = world.agent(async |turn, world| {
            let _running = world.on_drop("stopped");
            turn.defer(async |turn| turn.say("x".repeat(1 << 20)).await);
            while turn.texts().eq(["flood"]) {
                turn.say("x".repeat(1 << 16)).await?;
            }
            Ok(EndTurn)
        });
        let agent = Arc::new(agent.own_history(OwnHistory::new(async |_, _| Ok(None)).resume()));
        let (mut old, session) = world.open(agent.clone()).await;
        let turn = old.prompt(&session, "flood").await;
        world.pass(1).await;

        let mut new = world.join(agent.clone(), Peer::local()).await;
        assert_eq!(new.turn(&session, "not mine yet").await, -32002);
        assert!(new.reopen("resume", &session).await["result"].is_object());
        assert_eq!((world.notes(), world.seconds()), (vec!["stopped".into()], 1));
        assert_eq!(
            (old.ending(turn).await, old.turn(&session, "mine").await),
            (json!("cancelled"), json!(-32002))
        );

        drop(old);
        world.pass(60).await;
        assert_eq!(
            (new.turn(&session, "mine").await, agent.open_sessions()),
            (json!("end_turn"), 1)
        );
    });
}

/// DEL-2
#[test]
fn to_another_principal_a_session_does_not_exist() {
    simulate(async |world| {
        let agent = Arc::new(world.echo().store(MemoryStore::new()));
        let (mut owner, session) = world.open(agent.clone()).await;
        let mut other = world.join(agent, Peer::remote(Principal::new("other"))).await;
        assert_eq!(other.reopen("load", &session).await["error"]["data"]["sessionId"], session);
        assert_eq!(other.call("session/list", json!({})).await["result"]["sessions"], json!([]));
        assert_eq!(
            other.call("session/delete", json!({ "sessionId": session })).await["result"],
            json!({})
        );
        assert_eq!(owner.turn(&session, "still mine").await, "end_turn");
    });
}

/// SESS-5, LIST-6
#[test]
fn reopening_restates_the_roots_and_keeps_the_cwd() {
    simulate(async |world| {
        let mut client = world
            .join(world.echo().store(MemoryStore::new()).additional_directories(), Peer::local())
            .await;
        let created = client
            .call(
                "session/new",
                json!({ "cwd": "/project", "additionalDirectories": ["/b", "/a"] }),
            )
            .await;
        let session = &created["result"]["sessionId"];
        let listed = async |client: &mut ScriptedPeer| {
            client.call("session/list", json!({})).await["result"]["sessions"][0].clone()
        };
        let expected = json!({ "sessionId": session, "cwd": "/project", "additionalDirectories": ["/b", "/a"], "updatedAt": "1970-01-01T00:00:00.000Z" });
        assert_eq!(listed(&mut client).await, expected);

        assert_eq!(
            *code(
                &client
                    .call("session/resume", json!({ "sessionId": session, "cwd": "/other" }))
                    .await
            ),
            -32602
        );
        assert_eq!(client.turn(session, "still open").await, "end_turn");
        client.reopen("resume", session).await;
        assert_eq!(listed(&mut client).await["additionalDirectories"], Value::Null);
    });
}

/// SESS-1, LIST-1, LIST-3
#[test]
fn a_long_list_comes_in_pages() {
    simulate(async |world| {
        let mut client = world.join(world.echo().store(MemoryStore::new()), Peer::local()).await;
        for _ in 0..101 {
            client.call("session/new", new_session()).await;
        }
        let first = client.call("session/list", json!({})).await["result"].clone();
        let second =
            client.call("session/list", json!({ "cursor": first["nextCursor"] })).await["result"]
                .clone();
        let ids = [&first, &second]
            .into_iter()
            .flat_map(|page| page["sessions"].as_array().unwrap())
            .map(Value::to_string);
        assert_eq!(
            (ids.collect::<std::collections::BTreeSet<_>>().len(), &second["nextCursor"]),
            (101, &Value::Null)
        );
    });
}

/// Keeps the prompts that it has had, and mends a turn that was cut off.
struct Diary;

#[async_trait]
impl Agent for Diary {
    type Session = String;

    async fn open(&self, setup: &Setup) -> Result<String> {
        setup.mcp_servers()?;
        Ok(setup.saved()?.unwrap_or_default())
    }

    async fn prompt(&self, diary: &mut String, turn: &Turn) -> Result<StopReason> {
        diary.extend(turn.texts());
        turn.say(&*diary).await?;
        if diary.ends_with('?') { pending().await } else { Ok(EndTurn) }
    }

    async fn interrupted(&self, diary: &mut String) {
        diary.push('!');
    }

    fn save(&self, diary: &String) -> Result<Option<Json>> {
        Ok(Some(Json::new(diary)?))
    }
}

#[test]
fn state_is_mended_then_saved_and_comes_back() {
    simulate(async |world| {
        let agent = Arc::new(AgentServer::new("diary", "1", Diary).store(MemoryStore::new()));
        let (mut first, session) = world.open(agent.clone()).await;
        first.prompt(&session, "a?").await;
        first.expect("session/update").await;
        let mut second = world.join(agent, Peer::local()).await;
        second.reopen("resume", &session).await;
        second.turn(&session, "b").await;
        assert_eq!(second.said(), ["a?!b"]);
    });
}

/// GAP-21
#[test]
fn a_remote_clients_mcp_server_is_refused_and_leaves_nothing() {
    simulate(async |world| {
        let agent = Arc::new(AgentServer::new("diary", "1", Diary).store(MemoryStore::new()));
        let mut client = world.join(agent.clone(), Peer::remote(Principal::owner())).await;
        let server = json!({ "name": "m", "command": "/bin/m", "args": [], "env": [{ "name": "KEY", "value": "hush" }] });
        let refusal =
            client.call("session/new", json!({ "cwd": "/project", "mcpServers": [server] })).await;
        assert!(
            message(&refusal).contains("allow_mcp_command")
                && !refusal.to_string().contains("hush")
        );
        assert_eq!(
            (
                client.call("session/list", json!({})).await["result"]["sessions"].clone(),
                agent.open_sessions()
            ),
            (json!([]), 0)
        );
    });
}

#[test]
fn a_prompt_that_a_full_store_refuses_does_not_block_the_next() {
    simulate(async |world| {
        let (mut client, session) =
            world.open(world.echo().store(MemoryStore::with_capacity(4096))).await;
        let turn = client.prompt(&session, &"x".repeat(5000)).await;
        assert!(message(&client.response(turn).await).contains("full"));
        assert_eq!(client.turn(&session, "small").await, "end_turn");
        client.reopen("load", &session).await;
        assert_eq!(client.said(), ["small", "small"]);
    });
}

#[test]
fn a_process_can_take_back_a_session_that_another_has_claimed() {
    simulate(async |world| {
        let store = Arc::new(MemoryStore::new());
        let (mut first, session) = world.open(world.echo().store(store.clone())).await;
        let mut second = world.join(world.echo().store(store), Peer::local()).await;
        second.reopen("load", &session).await;
        assert_eq!(first.reopen("load", &session).await["result"], json!({}));
        assert_eq!(
            (first.turn(&session, "mine").await, second.turn(&session, "mine").await),
            (json!("end_turn"), json!(-32002))
        );
    });
}

#[test]
fn a_prompt_that_is_cancelled_at_once_is_still_in_the_history() {
    simulate(async |world| {
        let (mut client, session) = world.open(world.echo().store(MemoryStore::new())).await;
        let turn = client.prompt(&session, "wait").await;
        client.cancel(&session).await;
        client.response(turn).await;
        client.reopen("load", &session).await;
        assert!(client.kinds().contains(&"user_message_chunk"));
    });
}

#[test]
fn a_history_that_lacks_the_end_of_a_turn_says_so_from_then_on() {
    simulate(async |world| {
        let (mut client, session) =
            world.open(world.echo().store(MemoryStore::with_capacity(4096))).await;
        assert_eq!(client.turn(&session, &"x".repeat(2000)).await, -32603);
        assert!(
            message(&client.call("session/close", json!({ "sessionId": session })).await)
                .contains("full")
        );
        for _ in 0..2 {
            assert_eq!(
                client.reopen("load", &session).await["result"]["_meta"],
                json!({ "acp-core/incomplete": true })
            );
        }
    });
}

#[test]
fn a_load_goes_on_after_the_end_of_input_while_it_is_read() {
    simulate(async |world| {
        let mut limits = Limits::default();
        limits.unsent_bytes = 100;
        let (mut client, session) =
            world.open(world.echo().store(MemoryStore::new()).limits(limits)).await;
        for _ in 0..10 {
            client.turn(&session, "hi").await;
        }
        let load = client
            .request("session/load", json!({ "sessionId": session, "cwd": "/project" }))
            .await;
        client.close().await;
        while client.next().await.is_some() {
            world.pass(1).await;
        }
        assert_eq!(client.response(load).await["result"], json!({}));
    });
}
