//! Nothing of an opening that was given up reaches a later one.

use futures_util::FutureExt;
use futures_util::future::{Either, select};

use crate::support::*;

/// Runs `call` until the agent has its request, drops it, and returns the request.
async fn give_up(call: impl Future, agent: &mut ScriptedPeer, method: &str) -> Value {
    match select(call.boxed_local(), agent.expect(method).boxed_local()).await {
        Either::Left(_) => panic!("the call ended without an answer"),
        Either::Right((request, _)) => request,
    }
}

async fn resume(connection: &Connection, agent: &mut ScriptedPeer) -> Session {
    let answered = answer(agent, "session/resume", json!({}));
    join(connection.resume_session("s", "/project"), answered).await.0.unwrap()
}

async fn assert_takes_a_turn(session: &mut Session, agent: &mut ScriptedPeer) {
    session.prompt("go").await.unwrap();
    answer(agent, "session/prompt", json!({ "stopReason": "end_turn" })).await;
    assert_eq!(next(session).await, "end_turn");
}

#[test]
fn early_updates_for_a_dropped_new_session_are_not_kept() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, tight(), everything()).await;
        let request = give_up(connection.new_session("/project"), &mut agent, "session/new").await;
        for _ in 0..500 {
            say(&mut agent, "unwanted").await;
        }
        agent.respond(&request, json!({ "sessionId": "s" })).await;
        assert_eq!(agent.expect("session/close").await["params"]["sessionId"], "s");
    });
}

#[test]
fn a_late_answer_to_a_close_or_a_delete_leaves_the_resumed_session_open() {
    for method in ["session/close", "session/delete"] {
        simulate(async |sim| {
            let (connection, mut agent) = connect(&sim, client(), everything()).await;
            let first = resume(&connection, &mut agent).await;
            let request = match method {
                "session/close" => give_up(first.close(), &mut agent, method).await,
                _ => give_up(connection.delete_session("s"), &mut agent, method).await,
            };
            drop(first);
            let mut second = resume(&connection, &mut agent).await;
            agent.respond(&request, json!({})).await;
            pass(&sim, 1).await;
            assert_takes_a_turn(&mut second, &mut agent).await;
        });
    }
}

#[test]
fn the_handles_and_the_deadline_of_an_earlier_opening_do_nothing() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, client(), everything()).await;
        let first = resume(&connection, &mut agent).await;
        let (handle, turn) = (first.handle(), first.prompt("go").await.unwrap());
        let prompt = agent.expect("session/prompt").await;
        turn.cancel();
        drop(first);
        let mut second = resume(&connection, &mut agent).await;
        second.prompt("again").await.unwrap();
        turn.cancel();
        assert!(handle.close().await.is_ok() && handle.prompt("stale").await.is_err());
        agent.respond(&prompt, json!({ "stopReason": "cancelled" })).await;
        pass(&sim, 60).await;
        answer(&mut agent, "session/prompt", json!({ "stopReason": "end_turn" })).await;
        assert_eq!(next(&mut second).await, "end_turn");
    });
}

#[test]
fn a_closed_session_keeps_its_last_events_when_its_id_is_opened_again() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, client(), everything()).await;
        let mut first = resume(&connection, &mut agent).await;
        say(&mut agent, "last").await;
        join(first.close(), answer(&mut agent, "session/close", json!({}))).await.0.unwrap();
        let _second = resume(&connection, &mut agent).await;
        assert_eq!([next(&mut first).await, next(&mut first).await], ["Idle last", "none"]);
    });
}

#[test]
fn updates_for_a_dropped_session_do_not_wait_for_its_next_opening() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, client(), everything()).await;
        let meanwhile = async {
            let request = agent.expect("session/new").await;
            say(&mut agent, "stale").await;
            pass(&sim, 1).await;
            let session = resume(&connection, &mut agent).await;
            agent.respond(&request, json!({ "sessionId": "other" })).await;
            session
        };
        let (_other, mut session) = join(connection.new_session("/project"), meanwhile).await;
        assert_takes_a_turn(&mut session, &mut agent).await;
    });
}

#[test]
fn the_rest_of_a_dropped_load_is_not_taken_for_the_next_ones_history() {
    for answers_the_first in [true, false] {
        simulate(async |sim| {
            let (connection, mut agent) = connect(&sim, client(), everything()).await;
            let load = || connection.load_session("s", "/project");
            let first = give_up(load(), &mut agent, "session/load").await;
            let replay = async {
                for _ in 0..20 {
                    pass(&sim, 1).await;
                    say(&mut agent, "stale").await;
                }
                if answers_the_first {
                    agent.respond(&first, json!({})).await;
                }
                let second = agent.expect("session/load").await;
                say(&mut agent, "history").await;
                agent.respond(&second, json!({})).await;
            };
            let mut session = join(load(), replay).await.0.unwrap();
            assert_eq!(next(&mut session).await, "Replay history");
        });
    }
}
