//! One prompt: its acceptance, its echo and the states of its turn.

use super::support::*;

#[test]
fn a_prompt_is_answered_and_echoed_before_its_turn_runs() {
    simulate(async |world| {
        let (mut client, session) = world.start(&serving(worker(&world))).await;
        let prompt = client.prompt(&session, "hi").await;
        assert_eq!(
            world.news(&mut client).await,
            ["answer", "user_message", "running", "agent_message_chunk", "end_turn"]
        );
        let echo = client.messages().remove(0);
        assert_eq!((json!(echo.0), &*echo.1), (client.accepted(prompt).await, "hi"));
    });
}

#[test]
fn a_failure_after_the_acceptance_ends_the_turn_and_not_the_request() {
    simulate(async |world| {
        let (mut client, session) = world.start(&serving(worker(&world))).await;
        client.prompt(&session, "fail").await;
        assert_eq!(world.news(&mut client).await, ["answer", "user_message", "running", "error"]);
        assert_eq!(update(client.received().last().unwrap())["error"]["message"], "no luck");
    });
}

#[test]
fn a_prompt_that_is_refused_leaves_no_trace() {
    simulate(async |world| {
        let (mut client, session) = world.start(&serving(worker(&world))).await;
        for prompt in [json!([]), json!([{ "type": "_video" }])] {
            client
                .request("session/prompt", json!({ "sessionId": session, "prompt": prompt }))
                .await;
            assert_eq!(world.news(&mut client).await, ["-32602"]);
        }
        assert_eq!(client.resume(&session, true).await, ["replay_complete", "idle", "answer"]);
    });
}

#[test]
fn a_turn_requires_action_for_as_long_as_its_question_is_open() {
    simulate(async |world| {
        let (mut client, session) = world.start(&serving(worker(&world))).await;
        client.prompt(&session, "ask").await;
        let question = client.expect(ASK).await;
        assert_eq!(question["params"]["title"], "Look");
        assert_eq!(world.news(&mut client).await, ["requires_action"]);
        client.select(&question, "allow").await;
        let news = world.news(&mut client).await;
        assert_eq!([&news[0], &news[news.len() - 1]], ["running", "end_turn"]);
        assert_eq!(client.said(), ["ran"]);
    });
}

#[test]
fn a_cancel_withdraws_the_question_and_ends_its_call_before_the_turn() {
    simulate(async |world| {
        let (mut client, session) = world.start(&serving(worker(&world))).await;
        client.prompt(&session, "ask").await;
        let question = client.expect(ASK).await;
        world.news(&mut client).await;
        client.cancel(&session).await;
        client.select(&question, "allow").await;
        assert_eq!(
            world.news(&mut client).await,
            ["$/cancel_request", "tool_call_update", "cancelled"]
        );
        assert!(client.calls().values().map(|call| &call["status"]).eq(["cancelled"]));
        client.cancel(&session).await;
        assert!(world.news(&mut client).await.is_empty());
    });
}

#[test]
fn to_cancel_the_request_of_an_accepted_prompt_does_nothing() {
    simulate(async |world| {
        let (mut client, session) = world.start(&serving(worker(&world))).await;
        let prompt = client.prompt(&session, "slow").await;
        client.accepted(prompt).await;
        client.notify("$/cancel_request", json!({ "requestId": prompt })).await;
        assert_eq!(client.idle(&session).await, "end_turn");
    });
}

#[test]
fn a_prompt_that_is_cancelled_while_it_is_stored_is_accepted_and_never_runs() {
    simulate(async |world| {
        let store = Arc::new(Flaky::default());
        let (mut client, session) =
            world.start(&serving(worker(&world).store(store.clone()))).await;
        stall(&store);
        client.prompt(&session, "hi").await;
        client.cancel(&session).await;
        assert!(world.news(&mut client).await.is_empty());
        store.set(Fault::None);
        world.pass(1).await;
        assert_eq!(
            world.news(&mut client).await,
            ["answer", "user_message", "running", "cancelled"]
        );
        assert!(world.notes().is_empty());
    });
}

/// An error would say that the message is not in the conversation.
#[test]
fn a_prompt_whose_turn_is_left_or_joined_while_it_is_stored_is_still_accepted() {
    for leaves in [true, false] {
        simulate(async |world| {
            let store = Arc::new(Flaky::default());
            let agent = keeping(worker(&world).store(store.clone()));
            let (mut first, session) = world.start_as(&agent, remote()).await;
            let mut second = world.connect(&agent, remote()).await;
            stall(&store);
            let prompt = first.prompt(&session, "slow").await;
            world.news(&mut first).await;
            if leaves {
                first.close().await;
            }
            second.begin_resume(&session, true).await;
            world.news(&mut second).await;
            store.set(Fault::None);
            assert_eq!(first.accepted(prompt).await, "prompt-0");
            assert_eq!(second.idle(&session).await, "end_turn");
            assert_eq!(second.texts(), ["slow", "one two"]);
        });
    }
}

#[test]
fn steering_is_echoed_as_a_message_of_its_own() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            turn.say("before").await?;
            turn.next_steering().await?;
            turn.say("after").await.map(|()| EndTurn)
        });
        let (mut client, session) = world.start(&serving(agent.steering())).await;
        client.prompt(&session, "go").await;
        world.news(&mut client).await;
        let prompt = json!([{ "type": "text", "text": "left" }]);
        client
            .request("_session/steering", json!({ "sessionId": session, "prompt": prompt }))
            .await;
        client.idle(&session).await;
        client.resume(&session, true).await;
        assert_eq!(client.texts(), ["go", "before", "left", "after"]);
    });
}
