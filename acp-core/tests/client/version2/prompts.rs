//! Each prompt has one end, whatever the order of its answer, its echo and the states.

use acp_core::types::PromptRequest;

use super::*;
use super::{open, say};

fn keyed(words: &str) -> PromptRequest {
    PromptRequest::new("s", [words.into()]).with_idempotency_key("k")
}

#[test]
fn a_turn_ends_at_idle_and_its_echo_is_left_out_in_any_order() {
    for order in ["AERI", "EARI", "REAI", "ERIA"] {
        simulate(async |sim| {
            let (_connection, mut session, mut agent) = open(&sim, client()).await;
            session.prompt("hi").await.unwrap();
            let prompt = agent.expect("session/prompt").await;
            for step in order.chars() {
                match step {
                    'A' => agent.respond(&prompt, json!({ "messageId": "p" })).await,
                    'E' => echo(&mut agent, "p", "as the agent has rewritten it").await,
                    'R' => run(&mut agent).await,
                    _ => {
                        say(&mut agent, "last").await;
                        stop(&mut agent, "max_tokens").await;
                    }
                }
            }
            say(&mut agent, "later").await;
            assert_eq!(
                next_few(&mut session).await,
                ["Turn last", "max_tokens", "Idle later"],
                "{order}"
            );
        });
    }
}

#[test]
fn a_failure_after_the_answer_ends_the_turn_with_its_error() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        session.prompt("hi").await.unwrap();
        accept(&mut agent, "p").await;
        let error = json!({ "code": -32000, "message": "log in" });
        update(
            &mut agent,
            "state_update",
            json!({ "state": "idle", "stopReason": "error", "error": error }),
        )
        .await;
        let Some(Event::TurnEnded(Err(error))) = session.next().await else { panic!() };
        assert_eq!((error.meaning(), error.message()), (ErrorKind::AuthRequired, "log in"));
    });
}

#[test]
fn a_repeated_idle_does_not_end_the_next_turn() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        session.prompt("hi").await.unwrap();
        answer(&mut agent, "session/prompt", json!({ "messageId": "p" })).await;
        stop(&mut agent, "refusal").await;
        run(&mut agent).await;
        pass(&sim, 60).await;
        say(&mut agent, "slow").await;
        stop(&mut agent, "end_turn").await;
        assert_eq!(next_few(&mut session).await, ["Turn slow", "end_turn"]);

        // An agent that never says that it is running is believed after a while.
        session.prompt("hi").await.unwrap();
        answer(&mut agent, "session/prompt", json!({ "messageId": "q" })).await;
        stop(&mut agent, "refusal").await;
        assert_eq!(next(&mut session).await, "refusal");
    });
}

#[test]
fn held_prompts_end_in_the_order_in_which_they_were_sent() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        session.prompt("one").await.unwrap();
        accept(&mut agent, "1").await;
        let withdrawn = session.prompt("two").await.unwrap();
        session.prompt("three").await.unwrap();
        let (two, three) =
            (agent.expect("session/prompt").await, agent.expect("session/prompt").await);
        withdrawn.cancel();
        assert_eq!(agent.expect("$/cancel_request").await["params"]["requestId"], two["id"]);
        agent.send(json!({ "id": two["id"], "error": { "code": -32800, "message": "off" } })).await;
        // This is nobody's echo, although a prompt is waiting for one.
        echo(&mut agent, "x", "a task has finished").await;
        stop(&mut agent, "max_tokens").await;
        echo(&mut agent, "3", "three").await;
        agent.respond(&three, json!({ "messageId": "3" })).await;
        run(&mut agent).await;
        say(&mut agent, "3").await;
        stop(&mut agent, "end_turn").await;
        assert_eq!(
            next_few(&mut session).await,
            ["user_message_chunk", "max_tokens", "cancelled", "Turn 3", "end_turn"]
        );
    });
}

#[test]
fn one_idle_ends_all_prompts_that_the_turn_has_taken_in() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        for id in ["1", "2"] {
            session.prompt(id).await.unwrap();
            accept(&mut agent, id).await;
        }
        stop(&mut agent, "end_turn").await;
        say(&mut agent, "later").await;
        assert_eq!(next_few(&mut session).await, ["end_turn", "end_turn", "Idle later"]);
    });
}

#[test]
fn held_prompts_end_with_a_cancel_that_times_out_and_with_the_connection() {
    for expected in ["TimedOut", "Disconnected"] {
        simulate(async |sim| {
            let (_connection, mut session, mut agent) = open(&sim, client()).await;
            let first = session.prompt("one").await.unwrap();
            accept(&mut agent, "1").await;
            session.prompt("two").await.unwrap();
            if expected == "TimedOut" {
                first.cancel()
            } else {
                agent.close().await
            }
            assert_eq!(next_few(&mut session).await, [expected, expected]);
        });
    }
}

#[test]
fn a_retry_ends_although_no_turn_follows() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        session.send(keyed("once")).await.unwrap();
        assert_eq!(
            answer(&mut agent, "session/prompt", json!({ "messageId": "old" })).await["idempotencyKey"],
            "k"
        );
        assert_eq!(next(&mut session).await, "end_turn");

        // Now the message is known, so there is nothing to wait for.
        let before = sim.now();
        session.send(keyed("once")).await.unwrap();
        answer(&mut agent, "session/prompt", json!({ "messageId": "old" })).await;
        assert_eq!((&*next(&mut session).await, sim.now()), ("end_turn", before));

        // A first attempt may take any time.
        session.send(keyed("new")).await.unwrap();
        accept(&mut agent, "new").await;
        pass(&sim, 60).await;
        stop(&mut agent, "max_tokens").await;
        assert_eq!(next(&mut session).await, "max_tokens");
    });
}

#[test]
fn work_that_the_agent_has_started_is_not_taken_for_a_waiting_prompt() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        run(&mut agent).await;
        session.prompt("hi").await.unwrap();
        stop(&mut agent, "refusal").await;
        accept(&mut agent, "p").await;
        stop(&mut agent, "end_turn").await;
        assert_eq!(
            session.next().await.unwrap().end_of_other_turn(),
            Some(Ok(types::StopReason::Refusal))
        );
        assert_eq!(next(&mut session).await, "end_turn");
    });
}

#[test]
fn the_end_of_cancelled_work_is_not_that_of_a_later_prompt() {
    for sequel in ["runs", "never runs", "is cancelled too"] {
        simulate(async |sim| {
            let (_connection, mut session, mut agent) = open(&sim, client()).await;
            let first = session.prompt("one").await.unwrap();
            accept(&mut agent, "1").await;
            first.cancel();
            agent.expect("session/cancel").await;
            let second = session.prompt("two").await.unwrap();
            answer(&mut agent, "session/prompt", json!({ "messageId": "2" })).await;
            pass(&sim, 1).await;
            if sequel == "is cancelled too" {
                second.cancel();
            }
            stop(&mut agent, "cancelled").await;
            assert_eq!(next(&mut session).await, "cancelled");
            match sequel {
                "runs" => {
                    run(&mut agent).await;
                    pass(&sim, 60).await;
                    say(&mut agent, "2").await;
                    stop(&mut agent, "end_turn").await;
                    assert_eq!(next_few(&mut session).await, ["Turn 2", "end_turn"]);
                }
                "never runs" => assert_eq!(next(&mut session).await, "cancelled"),
                _ => {
                    agent.expect("session/cancel").await;
                    run(&mut agent).await;
                    stop(&mut agent, "cancelled").await;
                    assert_eq!(next(&mut session).await, "cancelled");
                }
            }
        });
    }
}

#[test]
fn an_answer_after_a_cancel_has_timed_out_frees_the_session() {
    for works in [false, true] {
        simulate(async |sim| {
            let (_connection, mut session, mut agent) = open(&sim, client()).await;
            session.prompt("one").await.unwrap().cancel();
            let prompt = agent.expect("session/prompt").await;
            agent.expect("session/cancel").await;
            assert_eq!(next(&mut session).await, "TimedOut");
            agent.respond(&prompt, json!({ "messageId": "1" })).await;
            if works {
                run(&mut agent).await;
                pass(&sim, 60).await;
                stop(&mut agent, "cancelled").await;
            }
            pass(&sim, 60).await;
            session.prompt("two").await.unwrap();
            accept(&mut agent, "2").await;
            stop(&mut agent, "end_turn").await;
            assert_eq!(next(&mut session).await, "end_turn");
        });
    }
}
