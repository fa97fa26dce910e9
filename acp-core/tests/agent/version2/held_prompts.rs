//! Prompts that come while a turn runs.

use super::support::*;

/// Starts a turn that never ends, and gives the ids of two prompts that wait for it.
async fn hold_two(world: &World, client: &mut ScriptedPeer, session: &Value) -> [i64; 2] {
    client.prompt(session, "wait").await;
    let held = [client.prompt(session, "a").await, client.prompt(session, "b").await];
    assert_eq!(world.news(client).await, ["answer", "user_message", "running"]);
    held
}

#[test]
fn they_run_in_order_and_each_is_accepted_only_when_its_turn_begins() {
    simulate(async |world| {
        let (mut client, session) = world.start(&serving(worker(&world))).await;
        for text in ["slow", "fail", "last"] {
            client.prompt(&session, text).await;
        }
        assert_eq!(world.news(&mut client).await.len(), 4);
        world.pass(2).await;
        let (begin, chunk) = ("answer user_message running", "agent_message_chunk");
        assert_eq!(
            world.news(&mut client).await.join(" "),
            format!("{chunk} end_turn {begin} error {begin} {chunk} end_turn")
        );
        assert_eq!(world.notes(), ["slow", "fail", "last"]);
    });
}

/// With no store to wait for, the next turn begins in the step that ends the last.
#[test]
fn their_tasks_end_with_the_session() {
    simulate(async |world| {
        let (mut client, session) =
            world.start(&serving(worker(&world).own_history(bare_history()))).await;
        let mut counts = Vec::new();
        for prompts in [&[][..], &["slow", "fail", "last"]] {
            client.resume(&session, false).await;
            for text in prompts {
                client.prompt(&session, text).await;
            }
            world.pass(3).await;
            client.request("session/close", json!({ "sessionId": session })).await;
            world.news(&mut client).await;
            counts.push(world.sim.tasks());
        }
        assert_eq!((counts[0], world.notes().len()), (counts[1], 3));
    });
}

#[test]
fn a_cancel_covers_those_before_it_and_none_after() {
    simulate(async |world| {
        let (mut client, session) = world.start(&serving(worker(&world))).await;
        let held = hold_two(&world, &mut client, &session).await;
        client.cancel(&session).await;
        client.prompt(&session, "later").await;
        assert_eq!(client.idle(&session).await, "cancelled");
        assert_eq!(client.idle(&session).await, "end_turn");
        for prompt in held {
            assert_eq!(client.accepted(prompt).await, CANCELLED);
        }
        client.resume(&session, true).await;
        assert_eq!(client.texts(), ["wait", "later", "later"]);
    });
}

#[test]
fn one_is_withdrawn_at_once_and_alone() {
    simulate(async |world| {
        let (mut client, session) = world.start(&serving(worker(&world))).await;
        let mut last = 0;
        for text in ["slow", "kept", "withdrawn"] {
            last = client.prompt(&session, text).await;
        }
        client.notify("$/cancel_request", json!({ "requestId": last })).await;
        assert_eq!((client.accepted(last).await, world.seconds()), (json!(CANCELLED), 0));
        client.run(&session, "last").await;
        world.news(&mut client).await;
        assert_eq!(world.notes(), ["slow", "kept", "last"]);
    });
}

#[test]
fn a_close_or_a_delete_ends_the_turn_and_them_before_it_is_answered() {
    for method in ["session/close", "session/delete"] {
        simulate(async |world| {
            let (mut client, session) = world.start(&serving(worker(&world))).await;
            hold_two(&world, &mut client, &session).await;
            client.request(method, json!({ "sessionId": session })).await;
            assert_eq!(world.news(&mut client).await, ["cancelled", "-32800", "-32800", "answer"]);
        });
    }
}

#[test]
fn they_end_with_their_connection_whether_the_turn_does_or_not() {
    for (server, ending) in [(serving as fn(_) -> _, "cancelled"), (keeping, "error")] {
        simulate(async |world| {
            let (mut client, session) = world.start_as(&server(worker(&world)), remote()).await;
            hold_two(&world, &mut client, &session).await;
            client.close().await;
            assert_eq!(world.news(&mut client).await, [ending, "-32800", "-32800"]);
            world.pass(120).await;
            assert_eq!(world.notes(), ["wait"]);
        });
    }
}

#[test]
fn they_do_not_pass_to_a_client_of_either_version_that_takes_the_session() {
    for (server, ending) in [(serving as fn(_) -> _, "cancelled"), (keeping, "error")] {
        for is_old in [true, false] {
            simulate(async |world| {
                let agent = server(worker(&world));
                let (mut first, session) = world.start(&agent).await;
                hold_two(&world, &mut first, &session).await;
                let mut second = match is_old {
                    true => world.join(agent, Peer::local()).await,
                    false => world.connect(&agent, Peer::local()).await,
                };
                assert!(second.reopen("resume", &session).await["result"].is_object());
                assert_eq!(world.news(&mut first).await, [ending, "-32800", "-32800"]);
                assert_eq!(world.notes(), ["wait"]);
            });
        }
    }
}

#[test]
fn they_outlast_a_resume_of_their_own_client() {
    simulate(async |world| {
        let (mut client, session) = world.start(&serving(worker(&world))).await;
        client.prompt(&session, "slow").await;
        let held = client.prompt(&session, "held").await;
        client.resume(&session, true).await;
        assert!(client.accepted(held).await.is_string());
        assert_eq!(client.idle(&session).await, "end_turn");
        assert_eq!(client.texts(), ["slow", "one two", "held", "held"]);
    });
}

#[test]
fn a_resume_that_comes_as_the_turn_ends_cancels_nothing() {
    simulate(async |world| {
        let store = Arc::new(Flaky::default());
        let (mut client, session) =
            world.start(&serving(worker(&world).store(store.clone()))).await;
        client.prompt(&session, "slow").await;
        let held = client.prompt(&session, "held").await;
        world.news(&mut client).await;
        stall(&store);
        world.pass(2).await;
        client.begin_resume(&session, false).await;
        world.news(&mut client).await;
        store.set(Fault::None);
        assert_eq!(client.idle(&session).await, "end_turn");
        assert!(client.accepted(held).await.is_string());
    });
}

#[test]
fn a_prompt_right_behind_a_resume_waits_for_it() {
    simulate(async |world| {
        let (mut client, session) = world.start(&serving(worker(&world))).await;
        client.begin_resume(&session, false).await;
        let prompt = client.prompt(&session, "hi").await;
        assert_eq!(client.accepted(prompt).await, "prompt-0");
    });
}

#[test]
fn they_count_as_requests_in_flight_and_a_cancel_still_gets_through() {
    simulate(async |world| {
        let mut limits = Limits::default();
        limits.requests = 3;
        let (mut client, session) = world.start(&serving(worker(&world).limits(limits))).await;
        hold_two(&world, &mut client, &session).await;
        client.prompt(&session, "c").await;
        let excess = client.prompt(&session, "d").await;
        assert!(message(&client.response(excess).await).contains("requests"));
        client.cancel(&session).await;
        assert_eq!(world.news(&mut client).await, ["cancelled", "-32800", "-32800", "-32800"]);
    });
}
