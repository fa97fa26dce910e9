//! `session/resume`, of an idle session and into a running turn.

use super::support::*;

/// The client that resumes: the one that has the turn, or another once that has left.
async fn resumer(
    world: &World,
    agent: &Arc<AgentServer>,
    own: ScriptedPeer,
    is_same: bool,
) -> ScriptedPeer {
    if is_same { own } else { world.connect(agent, remote()).await }
}

#[test]
fn the_history_comes_only_if_asked_for_and_the_state_always() {
    simulate(async |world| {
        let agent = serving(worker(&world));
        let (mut first, session) = world.start(&agent).await;
        first.run(&session, "slow").await;
        let mut client = world.connect(&agent, Peer::local()).await;
        assert_eq!(client.resume(&session, false).await, ["idle", "answer"]);
        assert_eq!(
            client.resume(&session, true).await,
            ["user_message", "agent_message", "replay_complete", "idle", "answer"]
        );
        assert_eq!(client.messages(), first.messages());
    });
}

#[test]
fn a_resume_that_fails_sends_no_marker() {
    simulate(async |world| {
        let (mut client, session) = world.start(&serving(worker(&world))).await;
        assert_eq!(client.resume(&json!("unknown"), true).await, ["-32002"]);
        for from in [json!({ "type": "_later" }), json!("start"), json!({})] {
            let params = json!({ "sessionId": session, "cwd": "/project", "replayFrom": from });
            client.request("session/resume", params).await;
            assert_eq!(world.news(&mut client).await, ["-32602"]);
        }
    });
}

#[test]
fn another_client_cancels_a_turn_that_is_not_kept() {
    simulate(async |world| {
        let agent = serving(worker(&world));
        let (mut first, session) = world.start(&agent).await;
        first.prompt(&session, "wait").await;
        world.news(&mut first).await;
        let mut second = world.connect(&agent, Peer::local()).await;
        assert_eq!(second.resume(&session, false).await, ["idle", "answer"]);
        assert_eq!(world.news(&mut first).await, ["cancelled"]);
    });
}

#[test]
fn a_running_message_goes_on_with_no_gap_and_under_its_id() {
    for (is_same, replays) in [(true, true), (true, false), (false, true), (false, false)] {
        simulate(async |world| {
            let agent = keeping(worker(&world));
            let (mut first, session) = world.start_as(&agent, remote()).await;
            first.prompt(&session, "slow").await;
            world.news(&mut first).await;
            let mut client = resumer(&world, &agent, first, is_same).await;
            assert!(client.resume(&session, replays).await.join(" ").ends_with("running answer"));
            assert_eq!(client.idle(&session).await, "end_turn");
            let seen = if is_same || replays { "one two" } else { "two" };
            assert_eq!(client.messages().pop(), Some(("message-1".into(), seen.into())));
        });
    }
}

#[test]
fn an_open_question_stays_with_its_client() {
    simulate(async |world| {
        let (mut client, session) = world.start(&serving(worker(&world))).await;
        client.prompt(&session, "ask").await;
        let question = client.expect(ASK).await;
        world.news(&mut client).await;
        assert_eq!(
            client.resume(&session, true).await,
            ["user_message", "tool_call_update", "replay_complete", "requires_action", "answer"]
        );
        assert!(world.news(&mut client).await.is_empty());
        client.select(&question, "allow").await;
        client.idle(&session).await;
        assert_eq!(client.said(), ["ran"]);
    });
}

#[test]
fn an_open_question_is_put_again_to_a_client_of_the_other_version() {
    simulate(async |world| {
        let agent = keeping(worker(&world));
        let (mut first, session) = world.open(agent.clone()).await;
        first.prompt(&session, "ask").await;
        let stale = first.expect(ASK).await;

        let mut second = world.connect(&agent, Peer::local()).await;
        assert!(second.resume(&session, true).await.join(" ").ends_with("requires_action answer"));
        assert_eq!(second.expect(ASK).await["params"]["title"], "Look");
        first.select(&stale, "allow").await;

        let mut third = world.join(agent, Peer::local()).await;
        third.reopen("load", &session).await;
        let question = third.expect(ASK).await;
        assert_eq!(world.news(&mut second).await, ["$/cancel_request", "error"]);
        third.select(&question, "reject").await;
        world.news(&mut third).await;
        assert_eq!(third.said(), ["denied"]);
    });
}

#[test]
fn an_open_tool_call_is_whole_and_can_be_cancelled() {
    for is_same in [true, false] {
        simulate(async |world| {
            let agent = keeping(world.agent(async |turn, world| {
                let call = turn.tool_call(Tool::new("Build", &()).id("build")).await?;
                call.run_unasked(async |output| {
                    output.show("one").await?;
                    world.pass(2).await;
                    output.show("two").await?;
                    pending().await
                })
                .await
            }));
            let (mut first, session) = world.start_as(&agent, remote()).await;
            first.prompt(&session, "go").await;
            world.news(&mut first).await;
            let mut client = resumer(&world, &agent, first, is_same).await;
            client.resume(&session, true).await;
            client.until(|frame| outline(frame) == "tool_call_content_chunk").await;
            let call = &client.calls()["build"];
            assert_eq!(texts_of(call), ["one", "two"]);
            assert_eq!(call["capabilities"], json!({ "cancel": {} }));
            let params = json!({ "sessionId": session, "toolCallId": "build" });
            assert_eq!(client.call("tool_call/cancel", params).await["result"], json!({}));
            assert_eq!(client.idle(&session).await, "cancelled");
        });
    }
}

/// The client reads nothing, so the replay lasts until the turn is over.
#[test]
fn a_turn_that_ends_during_the_replay_is_reported_as_running_until_its_end_has_been_sent() {
    simulate(async |world| {
        let agent = serving(world.agent(async |turn, world| {
            for _ in 0..8 {
                turn.say("x".repeat(100_000)).await?;
            }
            turn.tool_call(Tool::new("Left open", &())).await.map(drop)?;
            world.pass(2).await;
            Ok(EndTurn)
        }));
        let (mut client, session) = world.start(&agent).await;
        client.prompt(&session, "go").await;
        world.news(&mut client).await;
        client.begin_resume(&session, true).await;
        world.pass(3).await;
        let news = world.news(&mut client).await.join(" ");
        assert!(
            news.ends_with("replay_complete running answer tool_call_update end_turn"),
            "{news}"
        );
    });
}

#[test]
fn a_large_echo_that_waits_for_the_replay_does_not_crowd_out_the_states() {
    simulate_once(async |world| {
        let store = Arc::new(Flaky::default());
        let agent = keeping(world.agent(async |_, _| Ok(EndTurn)).store(store.clone()));
        let (mut first, session) = world.open(agent.clone()).await;
        let mut second = world.connect(&agent, Peer::local()).await;
        stall(&store);
        first.prompt(&session, &"x".repeat(1 << 20)).await;
        world.news(&mut first).await;
        second.begin_resume(&session, true).await;
        world.news(&mut second).await;
        store.set(Fault::None);
        world.pass(3).await;
        let news = world.news(&mut second).await.join(" ");
        assert!(news.ends_with("answer user_message running end_turn"), "{news}");
    });
}

#[test]
fn a_resume_that_is_withdrawn_or_cut_off_leaves_the_turn_running() {
    for leaves in [false, true] {
        simulate(async |world| {
            let store = Arc::new(Flaky::default());
            let agent = keeping(worker(&world).store(store.clone()));
            let (mut client, session) = world.start_as(&agent, remote()).await;
            client.prompt(&session, "slow").await;
            world.news(&mut client).await;
            stall(&store);
            let resume = client.begin_resume(&session, true).await;
            world.news(&mut client).await;
            match leaves {
                true => client.close().await,
                false => client.notify("$/cancel_request", json!({ "requestId": resume })).await,
            }
            let mut news = world.news(&mut client).await;
            store.set(Fault::None);
            world.pass(3).await;
            news.extend(world.news(&mut client).await);
            let rest: &[_] = if leaves {
                &["error", "-32800"]
            } else {
                &["-32800", "agent_message_chunk", "end_turn"]
            };
            assert_eq!(news, rest);
            let mut later = world.connect(&agent, remote()).await;
            later.resume(&session, true).await;
            assert_eq!(later.texts(), ["slow", "one two"]);
        });
    }
}
