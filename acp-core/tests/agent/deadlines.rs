//! Deadlines count only the time that the client has had.

use futures_util::future::join_all;

use crate::support::*;

fn reads_at_intervals(runtime: impl Runtime + Clone, interval: Duration) -> AgentServer {
    AgentServer::new("a", "1", move |turn: Turn| {
        let runtime = runtime.clone();
        async move {
            let read = async |index: u32| {
                runtime.sleep(interval * index).await;
                turn.files().read("a").await.ok();
            };
            join_all((0..20).map(read)).await;
            Ok(EndTurn)
        }
    })
}

#[test]
fn deadlines_that_are_overdue_together_share_one_grace() {
    simulate(async |world| {
        let agent = reads_at_intervals(world.sim.clone(), Duration::from_millis(1));
        let (mut client, session) = world.open(agent).await;
        let turn = client.prompt(&session, "go").await;
        for _ in 0..20 {
            client.expect("fs/read_text_file").await;
        }
        world.sim.suspend(Duration::from_secs(60));
        client.response(turn).await;
        assert!(world.seconds() <= 62, "the last one fired at {} s", world.seconds());
    });
}

#[test]
fn an_answer_that_is_read_just_after_a_suspend_still_counts() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| turn.files().read("a").await.map(|_| EndTurn));
        let (mut client, session) = world.open(agent).await;
        let turn = client.prompt(&session, "go").await;
        let read = client.expect("fs/read_text_file").await;
        world.pass(1).await;
        world.sim.suspend(Duration::from_secs(3600));
        // A runtime may well fire its timers before it looks at its sockets.
        world.sim.sleep(Duration::from_millis(10)).await;
        client.respond(&read, json!({ "content": "in time" })).await;
        assert_eq!(client.ending(turn).await, "end_turn");
    });
}

#[test]
fn a_call_is_not_timed_out_while_it_waits_in_our_own_outbox() {
    simulate_once(async |world| {
        let agent = world.agent(async |turn, world| {
            if turn.texts().eq(["read"]) {
                world.pass(1).await;
                return turn.files().read("a").await.map(|_| EndTurn);
            }
            loop {
                turn.say("x".repeat(1000)).await?;
            }
        });
        let (mut client, session) = world.open(agent).await;
        let mut sessions = Vec::new();
        for _ in 0..300 {
            sessions.push(client.call("session/new", new_session()).await["result"].clone());
        }
        let turn = client.prompt(&session, "read").await;
        for other in &sessions {
            client.prompt(&other["sessionId"], "flood").await;
        }
        // About 100 kB/s, and the request is answered as soon as it is read.
        let ending = loop {
            let frame = client.next().await.unwrap();
            if frame["method"] == "fs/read_text_file" {
                client.respond(&frame, json!({ "content": "" })).await;
            } else if frame["id"] == turn && frame["method"].is_null() {
                break frame;
            }
            world.sim.sleep(Duration::from_millis(11)).await;
        };
        assert_eq!(message(&ending), "");
    });
}

#[test]
fn a_reader_that_is_slow_over_a_large_frame_still_gets_the_last_answer() {
    simulate(async |world| {
        let agent =
            world.agent(async |turn, _| turn.say("x".repeat(400_000)).await.map(|()| EndTurn));
        let (mut client, session) = world.open(agent).await;
        let turn = client.prompt(&session, "go").await;
        world.pass(1).await;
        client.close().await;
        world.pass(8).await;
        assert_eq!(client.ending(turn).await, "end_turn");
    });
}
