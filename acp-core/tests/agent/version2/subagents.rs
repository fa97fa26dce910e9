//! Subagents, which every client of version 2 knows of.

use super::support::*;

/// A child starts a grandchild, which runs a tool that speaks once a second.
fn delegating(world: &World) -> AgentServer {
    world.agent(async |turn, world| {
        let work = async |worker: Turn| {
            let call = worker.tool_call(Tool::new("Count", &()).id("count")).await?;
            let counting = call.run_unasked(async |_| {
                for _ in 0..3 {
                    worker.say("x").await?;
                    world.pass(1).await;
                }
                Ok(())
            });
            Ok(counting.await.is_ok())
        };
        let ending = turn.subagent("Child", async |child| child.subagent("Grandchild", work).await);
        turn.say(format!("{:?}", ending.await?)).await.map(|()| EndTurn)
    })
}

async fn at_work(world: &World, agent: &Arc<AgentServer>) -> (ScriptedPeer, [Value; 3]) {
    let (mut client, session) = world.start(agent).await;
    client.prompt(&session, "go").await;
    world.news(&mut client).await;
    let id = |nth: usize| client.updates("subagent_update")[nth]["update"]["sessionId"].clone();
    let ids = [session, id(0), id(1)];
    (client, ids)
}

/// SUB-2
#[test]
fn each_has_its_own_states_and_messages_live_and_in_a_replay() {
    simulate(async |world| {
        let (mut client, [session, child, grandchild]) =
            at_work(&world, &serving(delegating(&world))).await;
        for id in [&grandchild, &child, &session] {
            assert_eq!(client.idle(id).await, "end_turn");
        }
        client.resume(&session, true).await;
        assert_eq!(client.texts(), ["go", "xxx", "Some(Some(true))"]);
    });
}

#[test]
fn one_is_cancelled_alone_and_its_tool_call_with_it() {
    simulate(async |world| {
        let (mut client, [session, child, _]) = at_work(&world, &serving(delegating(&world))).await;
        client.cancel(&child).await;
        assert_eq!(client.idle(&child).await, "cancelled");
        assert_eq!(client.idle(&session).await, "end_turn");
        assert_eq!(client.calls()["count"]["status"], "cancelled");
    });
}

#[test]
fn its_tool_call_is_cancelled_under_its_own_id() {
    simulate(async |world| {
        let (mut client, [session, _, grandchild]) =
            at_work(&world, &serving(delegating(&world))).await;
        for (speaker, expected) in [(&session, "-32602"), (&grandchild, "answer")] {
            let params = json!({ "sessionId": speaker, "toolCallId": "count" });
            assert_eq!(outline(&client.call("tool_call/cancel", params).await), expected);
        }
        client.idle(&session).await;
        assert_eq!(client.said().pop(), Some("Some(Some(false))"));
    });
}

/// SUB-2
#[test]
fn a_client_that_joins_hears_of_each_before_it_speaks() {
    for (is_stored, replays) in [(true, true), (true, false), (false, true)] {
        simulate(async |world| {
            let agent = delegating(&world);
            let agent = keeping(if is_stored { agent } else { agent.own_history(bare_history()) });
            let (_first, [session, ..]) = at_work(&world, &agent).await;
            let mut client = world.connect(&agent, Peer::local()).await;
            client.resume(&session, replays).await;
            client.idle(&session).await;
            let mut known = vec![&session];
            for frame in client.received().iter().filter(|frame| frame["method"].is_string()) {
                assert!(known.contains(&&frame["params"]["sessionId"]), "{frame}");
                known.extend(update(frame).get("sessionId"));
            }
        });
    }
}
