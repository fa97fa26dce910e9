//! A message has the same id live and in every replay, so a client that has both shows it once.

use acp_core::types::{ContentChunk, Plan, SessionUpdate};

use super::support::*;

fn talker(world: &World) -> AgentServer {
    world.agent(async |turn, _| {
        turn.think("a").await?;
        turn.say("b").await?;
        turn.update(Plan::new([])).await?;
        turn.say("c").await?;
        turn.update(Plan::new([])).await?;
        turn.say("d").await?;
        turn.tool_call(Tool::new("Look", &()))
            .await?
            .run_unasked(async |_| turn.say("e").await)
            .await?;
        turn.say("f").await?;
        let own = ContentChunk::new("g").with_message_id(turn.texts().next().unwrap());
        turn.update(SessionUpdate::AgentMessageChunk(own)).await?;
        turn.say("h").await.map(|()| EndTurn)
    })
}

async fn replayed(
    world: &World,
    agent: &Arc<AgentServer>,
    session: &Value,
) -> Vec<(String, String)> {
    let mut client = world.connect(agent, Peer::local()).await;
    client.resume(session, true).await;
    client.messages()
}

#[test]
fn a_message_ends_at_a_tool_call_another_author_or_the_end_of_its_turn() {
    simulate(async |world| {
        let agent = serving(talker(&world));
        let (mut client, session) = world.start(&agent).await;
        for text in ["1", "2"] {
            client.run(&session, text).await;
        }
        assert_eq!(client.texts().join(" "), "1 a bcd ef g h 2 a bcd ef g h");
        assert_eq!(replayed(&world, &agent, &session).await, client.messages());
    });
}

#[test]
fn a_session_opens_under_the_other_version_with_the_same_ids() {
    simulate(async |world| {
        let agent = serving(talker(&world));
        let (mut new, session) = world.start(&agent).await;
        new.run(&session, "1").await;
        let (mut old, stored) = world.open(agent.clone()).await;
        old.turn(&stored, "1").await;
        assert_eq!(replayed(&world, &agent, &stored).await, new.messages());

        let mut old = world.join(agent, Peer::local()).await;
        old.reopen("load", &session).await;
        assert_eq!(old.said().concat(), "bcdefgh");
        assert_eq!(old.turn(&session, "2").await, "end_turn");
    });
}

#[test]
fn a_long_or_slow_message_is_one_although_it_has_many_entries() {
    simulate_once(async |world| {
        let agent = serving(world.agent(async |turn, world| {
            for _ in 0..60 {
                turn.say("x".repeat(5000)).await?;
                world.pass(1).await;
            }
            Ok(EndTurn)
        }));
        let (mut client, session) = world.start(&agent).await;
        client.run(&session, "go").await;
        client.resume(&session, true).await;
        assert!(client.texts().iter().map(String::len).eq([2, 300_000]));
    });
}

#[test]
fn what_is_said_while_a_session_opens_stays_apart_from_the_replay() {
    simulate(async |world| {
        let agent = serving(world.opening(|setup, _| Box::pin(setup.session().say("welcome"))));
        let (mut client, session) = world.start(&agent).await;
        client.run(&session, "go").await;
        client.resume(&session, true).await;
        world.news(&mut client).await;
        assert_eq!(client.texts(), ["welcome", "go", "hello", "welcome"]);
    });
}

#[test]
fn a_subagent_in_the_background_keeps_its_message_when_a_turn_begins() {
    simulate(async |world| {
        let agent = serving(world.agent(async |turn, world| {
            let speak = async move |child: Turn| {
                for _ in 0..2 {
                    world.pass(2).await;
                    child.say("x").await?;
                }
                Ok(())
            };
            match turn.texts().eq(["start"]) {
                true => turn
                    .session()
                    .background(async |work| work.subagent("Helper", speak).await.map(drop))?,
                false => pending().await,
            }
            Ok(EndTurn)
        }));
        let (mut client, session) = world.start(&agent).await;
        client.run(&session, "start").await;
        world.pass(3).await;
        client.prompt(&session, "wait").await;
        world.pass(3).await;
        client.resume(&session, true).await;
        assert_eq!(client.texts(), ["start", "xx", "wait"]);
    });
}

#[test]
fn an_update_that_is_refused_neither_begins_nor_ends_a_message() {
    simulate(async |world| {
        let mut limits = Limits::default();
        limits.frame_bytes = 2000;
        let agent = world.agent(async |turn, _| {
            turn.say("a").await?;
            assert!(turn.think("x".repeat(2000)).await.is_err());
            turn.say("b").await.map(|()| EndTurn)
        });
        let (mut client, session) = world.start(&serving(agent.limits(limits))).await;
        assert_eq!(client.run(&session, "go").await, "end_turn");
        client.resume(&session, true).await;
        assert_eq!(client.texts(), ["go", "ab"]);
    });
}
