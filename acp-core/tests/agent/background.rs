//! What is said between turns, and work that outlives its turn.

use acp_core::store::StoreError;
use acp_core::types::{ToolCall, ToolCallStatus as Status, ToolCallUpdate};

use crate::flaky_store::{Fault, Flaky};
use crate::support::*;

fn statuses(client: &ScriptedPeer) -> Vec<Status> {
    client.tools().into_iter().filter_map(|call| call.status).collect()
}

/// GAP-10
#[test]
fn what_is_said_between_turns_is_sent_and_stored() {
    simulate(async |world| {
        let agent = world.agent(async |turn, world| {
            let session = turn.session().clone();
            world.sim.clone().spawn(Box::pin(async move {
                world.pass(1).await;
                session.say("news").await.unwrap();
                session.update(ToolCall::new("watch", "Watch")).await.unwrap();
            }));
            Ok(EndTurn)
        });
        let agent = Arc::new(agent.store(MemoryStore::new()));
        let (mut client, session) = world.open(agent.clone()).await;
        client.turn(&session, "go").await;
        assert!(client.said().is_empty());
        world.pass(2).await;
        client.call("session/close", json!({ "sessionId": session })).await;
        assert_eq!((client.said(), statuses(&client)), (vec!["news"], vec![Status::Failed]));

        let mut reader = world.join(agent, Peer::local()).await;
        reader.reopen("load", &session).await;
        assert_eq!((reader.said(), statuses(&reader)), (vec!["news"], vec![Status::Failed]));
    });
}

#[test]
fn work_in_the_background_outlives_a_cancel_and_a_close_waits_for_it() {
    simulate(async |world| {
        let agent = world.agent(async |turn, world| {
            turn.session().background(async move |work: Turn| {
                let _guard = world.on_drop("dropped");
                let later = world.clone();
                work.defer(async move |work| {
                    later.pass(1).await;
                    work.say("cleaned up").await
                });
                world.pass(1).await;
                work.say("still here").await?;
                pending().await
            })?;
            turn.say("started").await?;
            pending().await
        });
        let (mut client, session) = world.open(agent).await;
        let turn = client.prompt(&session, "go").await;
        client.expect("session/update").await;
        client.cancel(&session).await;
        assert_eq!(client.ending(turn).await, "cancelled");
        world.pass(2).await;
        assert!(world.notes().is_empty());
        client.call("session/close", json!({ "sessionId": session })).await;
        assert_eq!(client.said(), ["started", "still here", "cleaned up"]);
        assert_eq!(world.notes(), ["dropped"]);
    });
}

#[test]
fn work_that_an_opening_starts_speaks_only_after_the_answer_and_ends_with_a_refusal() {
    simulate(async |world| {
        let agent = world.opening(|setup, world| {
            Box::pin(async move {
                let guard = world.on_drop("dropped");
                setup.session().background(async move |work: Turn| {
                    let _guard = guard;
                    work.say("early").await
                })?;
                world.pass(1).await;
                setup.meta().map_or(Ok(()), |_| Err(Error::other("refused")))
            })
        });
        let mut client = world.join(agent, Peer::local()).await;
        let refused = json!({ "cwd": "/project", "mcpServers": [], "_meta": {} });
        assert_eq!(message(&client.call("session/new", refused).await), "refused");
        client.call("session/new", new_session()).await;
        assert!(client.said().is_empty());
        client.expect("session/update").await;
        world.pass(1).await;
        assert_eq!((client.said(), world.notes().len()), (vec!["early"], 2));
    });
}

#[test]
fn only_a_tool_that_is_put_in_the_background_outlives_its_turn() {
    simulate(async |world| {
        let agent = world.agent(async |turn, world| {
            if turn.texts().eq(["end"]) {
                turn.update(ToolCallUpdate::new("kept").with_status(Status::Completed)).await?;
                return Ok(EndTurn);
            }
            for id in ["kept", "left"] {
                turn.update(ToolCall::new(id, id).with_status(Status::InProgress)).await?;
            }
            turn.put_in_background(&"kept".into());
            let call = turn.tool_call(Tool::new("Build", &()).id("own")).await?;
            let Permission::Allowed(approved) = call.ask().await? else { return Ok(EndTurn) };
            approved.run_in_background(async move |_, output| {
                world.pass(5).await;
                output.show("built").await
            })?;
            Ok(EndTurn)
        });
        let (mut client, session) = world.open(agent).await;
        let turn = client.prompt(&session, "start").await;
        let question = client.expect(ASK).await;
        assert_eq!(question["params"]["toolCall"]["toolCallId"], "own");
        client.select(&question, "allow").await;
        client.ending(turn).await;
        assert_eq!(statuses(&client)[..2], [Status::InProgress, Status::Failed]);
        assert_ne!(statuses(&client)[2], Status::Failed);
        world.pass(6).await;
        client.turn(&session, "end").await;
        assert_eq!(statuses(&client), [Status::Completed, Status::Failed, Status::Completed]);
        assert_eq!(shown(&client.tools()[2]), ["built"]);
    });
}

/// TERM-1
#[test]
fn a_terminal_in_the_background_is_released_with_its_session() {
    simulate(async |world| {
        let agent = world.agent(async |turn, world| {
            let mut terminal = turn.terminal(Command::new("serve")).await?;
            terminal.put_in_background()?;
            world.sim.spawn(Box::pin(async move {
                let _terminal = terminal;
                pending().await
            }));
            Ok(EndTurn)
        });
        let (mut client, session) = world.open(agent).await;
        let turn = client.prompt(&session, "go").await;
        let create = client.expect("terminal/create").await;
        client.respond(&create, json!({ "terminalId": "t" })).await;
        assert_eq!(client.ending(turn).await, "end_turn");
        assert!(!client.kinds().contains(&"terminal/release"));
        client.call("session/close", json!({ "sessionId": session })).await;
        assert_eq!(client.kinds().iter().filter(|kind| **kind == "terminal/release").count(), 1);
    });
}

#[test]
fn a_prompt_that_cannot_be_stored_takes_nothing_of_the_background_with_it() {
    simulate(async |world| {
        let agent = world.agent(async |turn, world| {
            if turn.texts().eq(["start"]) {
                turn.session().background(async move |work: Turn| {
                    world.pass(2).await;
                    work.say("news").await?;
                    work.update(ToolCall::new("build", "Build")).await?;
                    world.pass(60).await;
                    Ok(())
                })?;
            }
            turn.think("hm").await?;
            turn.say(turn.texts().collect::<String>()).await.map(|()| EndTurn)
        });
        let store = Arc::new(Flaky::default());
        let (mut client, session) = world.open(agent.store(store.clone())).await;
        client.turn(&session, "start").await;
        store.set(Fault::Refuses(StoreError::Unavailable("down".into())));
        assert_eq!(client.turn(&session, "lost").await, -32603);
        store.set(Fault::None);
        client.turn(&session, "next").await;
        world.pass(100).await;
        client.reopen("load", &session).await;
        assert_eq!(client.said(), ["start", "news", "next"].repeat(2));
        assert_eq!(client.updates("user_message_chunk").len(), 2);
    });
}

#[test]
fn what_an_opening_says_during_a_load_arrives_once() {
    simulate(async |world| {
        let agent = world.opening(|setup, _| {
            Box::pin(async move { setup.session().say(format!("{:?}", setup.kind())).await })
        });
        let agent = Arc::new(agent.store(MemoryStore::new()));
        let (mut first, session) = world.open(agent.clone()).await;
        first.turn(&session, "go").await;
        let mut second = world.join(agent, Peer::local()).await;
        second.reopen("load", &session).await;
        second.turn(&session, "go").await;
        assert_eq!(second.said(), ["New", "hello", "Load", "hello"]);
    });
}

#[test]
fn a_takeover_that_is_called_off_leaves_the_background_running() {
    simulate(async |world| {
        let agent = world.agent(async |turn, world| {
            let slowly = world.clone();
            turn.defer(async move |_| {
                slowly.pass(2).await;
                Ok(())
            });
            turn.session().background(async move |work: Turn| {
                world.pass(10).await;
                work.say("still here").await
            })?;
            turn.say("started").await?;
            pending().await
        });
        let agent = Arc::new(agent.store(MemoryStore::new()));
        let (mut owner, session) = world.open(agent.clone()).await;
        let turn = owner.prompt(&session, "go").await;
        owner.expect("session/update").await;
        let mut other = world.join(agent, Peer::local()).await;
        let load = json!({ "sessionId": session, "cwd": "/project", "mcpServers": [] });
        let load = other.request("session/load", load).await;
        world.pass(1).await;
        other.notify("$/cancel_request", json!({ "requestId": load })).await;
        assert_eq!(*code(&other.response(load).await), -32800);
        assert_eq!(owner.ending(turn).await, "cancelled");
        owner.expect("session/update").await;
        assert_eq!(owner.said(), ["started", "still here"]);
    });
}
