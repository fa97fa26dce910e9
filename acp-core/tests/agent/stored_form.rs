//! What is stored is the conversation, not the stream.

use acp_core::store::{ListQuery, SessionStore};
use acp_core::types::*;

use crate::support::*;

/// Runs one turn of `agent` on a store of `bytes`, and returns a client that has loaded the session.
async fn loaded(world: &World, agent: AgentServer, bytes: usize) -> ScriptedPeer {
    let agent = Arc::new(agent.store(MemoryStore::with_capacity(bytes)));
    let (mut first, session) = world.open(agent.clone()).await;
    assert_eq!(first.turn(&session, "go").await, "end_turn");
    let mut second = world.join(agent, Peer::local()).await;
    assert_eq!(second.reopen("load", &session).await["result"], json!({}));
    second
}

#[test]
fn chunks_are_joined_and_cost_little_more_than_their_text() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            turn.think("hm").await?;
            for _ in 0..1000 {
                turn.say("word ").await?;
            }
            Ok(EndTurn)
        });
        let client = loaded(&world, agent, 8000).await;
        assert_eq!(
            client.kinds()[1..],
            ["user_message_chunk", "agent_thought_chunk", "agent_message_chunk", "answer"]
        );
        assert_eq!(client.said(), ["word ".repeat(1000)]);
    });
}

#[test]
fn a_tool_call_is_its_last_state() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            let call = turn.tool_call(Tool::new("Count", &())).await?;
            call.run_unasked(async |output| {
                for line in 0..40 {
                    output.show(format!("line {line}")).await?;
                }
                Ok(EndTurn)
            })
            .await
        });
        let client = loaded(&world, agent, 6000).await;
        assert_eq!(client.kinds()[1..], ["user_message_chunk", "tool_call", "answer"]);
        let call = &client.tools()[0];
        assert_eq!((call.content.len(), &call.status), (40, &Some(ToolCallStatus::Completed)));
    });
}

#[test]
fn a_diff_of_a_large_file_keeps_only_its_changed_lines() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            let old: String = (0..5000).map(|line| format!("line {line}\n")).collect();
            let diff =
                Diff::new("/project/a", old.replace("line 70\n", "new\n")).with_old_text(old);
            turn.update(ToolCall::new("1", "Edit").with_content([diff.into()])).await?;
            Ok(EndTurn)
        });
        let client = loaded(&world, agent, 2000).await;
        let [ToolCallContent::Diff(diff)] = &client.tools()[0].content[..] else {
            panic!("no diff")
        };
        assert_eq!(diff.new_text, "line 67\nline 68\nline 69\nnew\nline 71\nline 72\nline 73\n");
    });
}

/// Remembers each step before it runs that step's tool. The last tool never ends.
struct Stepper(World);

#[async_trait]
impl Agent for Stepper {
    type Session = ();

    async fn open(&self, setup: &Setup) -> Result<()> {
        self.0.note(format!("{:?}", setup.remembered::<u32>()?));
        Ok(())
    }

    async fn prompt(&self, (): &mut (), turn: &Turn) -> Result<StopReason> {
        if turn.texts().eq(["summarize"]) {
            return turn.session().remember_only(&[99]).await.map(|()| EndTurn);
        }
        for step in 0..3 {
            turn.session().remember(&step).await?;
            let call = turn.tool_call(Tool::new("Step", &step)).await?;
            call.run_unasked(async |_| if step < 2 { Ok(()) } else { pending().await }).await?;
        }
        Ok(EndTurn)
    }
}

#[test]
fn after_a_takeover_by_another_process_the_agent_remembers_every_step_that_the_user_saw() {
    simulate(async |world| {
        let store = Arc::new(MemoryStore::new());
        let process = || AgentServer::new("a", "1", Stepper(world.clone())).store(store.clone());
        let (mut first, session) = world.open(process()).await;
        let turn = first.prompt(&session, "go").await;
        world.pass(1).await;

        let mut second = world.join(process(), Peer::local()).await;
        second.reopen("load", &session).await;
        assert_eq!((second.tools().len(), &world.notes()[1]), (3, &"[0, 1, 2]".to_owned()));
        // The store tells the first process at once, though that writes nothing.
        assert_eq!((first.ending(turn).await, world.seconds()), (json!(-32002), 1));

        second.turn(&session, "summarize").await;
        second.reopen("resume", &session).await;
        assert_eq!(world.notes()[2], "[99]");
    });
}

#[test]
fn the_end_of_each_turn_is_stored_with_its_reason() {
    simulate(async |world| {
        let store = Arc::new(MemoryStore::new());
        let (mut client, session) = world.open(world.echo().store(store.clone())).await;
        client.turn(&session, "hi").await;
        let turn = client.prompt(&session, "wait").await;
        client.cancel(&session).await;
        client.response(turn).await;

        let id = session.as_str().unwrap().into();
        let claim = store.claim(&Principal::owner(), &id, false).await.unwrap().unwrap();
        let mut entries = store.replay(&id, claim.epoch, 0).await.unwrap();
        entries.retain(|entry| entry.contains("turnEnded"));
        assert_eq!(entries, [r#"{"turnEnded":"end_turn"}"#, r#"{"turnEnded":"cancelled"}"#]);
    });
}

#[test]
fn a_commands_output_in_meta_is_replayed() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            let meta = |name: &str, value| Meta::new(&json!({ name: value })).unwrap();
            let call = ToolCall::new("1", "ls").with_content([types::Terminal::new("1").into()]);
            turn.update(call.with_meta(meta("terminal_info", json!({ "terminal_id": "1" }))))
                .await?;
            let output = meta("terminal_output", json!({ "terminal_id": "1", "data": "a.rs" }));
            turn.update(ToolCallUpdate::new("1").with_meta(output)).await?;
            let exit = meta("terminal_exit", json!({ "terminal_id": "1", "exit_code": 0 }));
            let ended = ToolCallUpdate::new("1").with_status(ToolCallStatus::Completed);
            turn.update(ended.with_meta(exit)).await.map(|()| EndTurn)
        });
        let replay = json!(loaded(&world, agent, 4000).await.received()[2..]).to_string();
        assert!(replay.contains("terminal_info") && replay.contains("a.rs"), "{replay}");
    });
}

#[test]
fn sessions_that_were_never_prompted_do_not_pile_up() {
    simulate_once(async |world| {
        let store = Arc::new(MemoryStore::new());
        let (mut client, used) = world.open(world.echo().store(store.clone())).await;
        client.turn(&used, "hi").await;
        client.call("session/close", json!({ "sessionId": used })).await;
        let idle = client.call("session/new", new_session()).await["result"]["sessionId"].clone();
        for _ in 0..500 {
            let unused = client.call("session/new", new_session()).await["result"].clone();
            client.call("session/close", unused).await;
            world.pass(24 * 3600).await;
        }
        let kept = store.list(&Principal::owner(), &ListQuery::new(1000)).await.unwrap();
        assert!((34..300).contains(&kept.len()), "{}", kept.len());
        assert_eq!(client.reopen("load", &used).await["result"], json!({}));
        assert_eq!(client.turn(&idle, "hi").await, "end_turn");
    });
}
