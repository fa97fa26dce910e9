//! Work beside the handler: tasks, threads, holds and futures that are left lying.

use std::pin::pin;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};

use acp_core::TokioRuntime;
use futures_util::FutureExt;
use futures_util::future::{join_all, try_join_all};

use crate::support::*;

#[test]
fn a_sender_that_is_polled_once_and_then_parked_delays_nobody() {
    simulate(async |world| {
        let agent = world.agent(async |turn, world| {
            if turn.texts().eq(["park"]) {
                for _ in 0..3 {
                    turn.say("x".repeat(1 << 20)).now_or_never();
                }
                let mut parked = pin!(turn.say("parked"));
                assert!(parked.as_mut().now_or_never().is_none());
                world.note("parked");
                turn.say("same session").await?;
                pending::<()>().await;
            }
            turn.say("other session").await.map(|()| EndTurn)
        });
        let (mut client, parking) = world.open(agent).await;
        let other = client.call("session/new", new_session()).await["result"]["sessionId"].clone();
        client.prompt(&parking, "park").await;
        world.pass(1).await;
        assert_eq!(client.turn(&other, "go").await, "end_turn");
        if !client.said().contains(&"same session") {
            client.expect("session/update").await;
        }
        assert_eq!(world.notes(), ["parked"]);
        assert!(client.said().contains(&"same session") && !client.said().contains(&"parked"));
    });
}

#[test]
fn a_task_that_has_finished_leaves_no_waker_behind() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            let waiter = Arc::new(Waiter);
            for _ in 0..100 {
                let waker = waiter.clone().into();
                let waiting = pin!(turn.cancelled());
                assert!(waiting.poll(&mut std::task::Context::from_waker(&waker)).is_pending());
            }
            turn.say(Arc::strong_count(&waiter).to_string()).await.map(|()| EndTurn)
        });
        let (mut client, session) = world.open(agent).await;
        client.turn(&session, "go").await;
        assert_eq!(client.said(), ["1"]);
    });
}

/// A waker whose clones can be counted.
struct Waiter;

impl std::task::Wake for Waiter {
    fn wake(self: Arc<Self>) {}
}

/// On real threads, since a simulated one has ended before the next starts.
#[tokio::test]
async fn blocking_jobs_past_the_bound_wait_and_a_parked_one_keeps_no_other_waiting() {
    let agent = AgentServer::new("a", "1", async |turn: Turn| {
        let (running, pair) = (Arc::new(AtomicUsize::new(0)), Arc::new(Barrier::new(2)));
        let job = || {
            let (running, pair) = (running.clone(), pair.clone());
            turn.blocking(move || {
                let others = running.fetch_add(1, Ordering::SeqCst);
                pair.wait();
                running.fetch_sub(1, Ordering::SeqCst);
                others + 1
            })
        };
        let mut parked = pin!(join_all((0..10).map(|_| job())));
        parked.as_mut().now_or_never();
        let most = try_join_all((0..40).map(|_| job())).await?.into_iter().max();
        turn.say(format!("{most:?}")).await.map(|()| EndTurn)
    });
    let mut limits = Limits::default();
    limits.blocking_jobs = 16;
    let mut client = ScriptedPeer::client_of(agent.limits(limits), &TokioRuntime::current());
    let session = client.start_session(json!({})).await;
    client.turn(&session, "go").await;
    assert_eq!(client.said(), ["Some(2)"]);
}

/// CANCEL-2
#[test]
fn a_clone_of_a_hold_holds_the_turn_too() {
    simulate(async |world| {
        let agent = world.agent(async |turn, world| {
            let clone = turn.hold().clone();
            world.sim.clone().spawn(Box::pin(async move {
                world.pass(3).await;
                clone.say("last").await.unwrap();
            }));
            Ok(EndTurn)
        });
        let (mut client, session) = world.open(agent).await;
        assert_eq!(client.turn(&session, "go").await, "end_turn");
        assert_eq!((client.said(), world.seconds()), (vec!["last"], 3));
    });
}

#[test]
fn a_burst_of_shown_lines_costs_in_proportion_and_no_line_is_left_waiting() {
    for ending in ["wait", "return", "cancel"] {
        simulate(async |world| {
            let agent = world.agent(async |turn, world| {
                let call = turn.tool_call(Tool::new("Count", &())).await?;
                call.run_unasked(async |output| {
                    for line in 0..300 {
                        output.show(line.to_string()).await?;
                    }
                    world.note("shown");
                    if turn.texts().eq(["return"]) { Ok(EndTurn) } else { pending().await }
                })
                .await
            });
            let (mut client, session) = world.open(agent).await;
            let turn = client.prompt(&session, ending).await;
            let has_all = |frame: &Value| frame["params"]["update"]["content"][299].is_object();
            if ending == "cancel" {
                while world.notes().is_empty() {
                    client.next().await;
                }
                client.cancel(&session).await;
            }
            match ending {
                "wait" => client.until(has_all).await,
                _ => client.response(turn).await,
            };
            assert_eq!(client.tools()[0].content.len(), 300);
            assert!(client.received().len() < 40 && world.seconds() == 0);
        });
    }
}

#[test]
fn shown_lines_that_never_wait_for_long_cost_no_more_than_a_burst() {
    simulate(async |world| {
        let agent = Arc::new(world.agent(async |turn, world| {
            let pause = Duration::from_millis(turn.texts().eq(["steady"]).into());
            let call = turn.tool_call(Tool::new("Count", &())).await?;
            call.run_unasked(async |output| {
                for line in 0..250 {
                    output.show(line.to_string()).await?;
                    world.sim.sleep(pause).await;
                }
                Ok(EndTurn)
            })
            .await
        }));
        let mut updates = Vec::new();
        for pace in ["burst", "steady"] {
            let (mut client, session) = world.open(agent.clone()).await;
            client.turn(&session, pace).await;
            assert_eq!(client.tools()[0].content.len(), 250);
            updates.push(client.received().len());
        }
        assert_eq!(updates[0], updates[1]);
    });
}
