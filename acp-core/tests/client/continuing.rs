//! Going on with a session whose history is not wanted, and what trails an answer.

use futures_util::FutureExt;

use crate::support::*;

const SILENCE: Duration = Duration::from_millis(20);

async fn refuse(agent: &mut ScriptedPeer, method: &str, code: i32) {
    let id = agent.expect(method).await["id"].clone();
    agent.send(json!({ "id": id, "error": { "code": code, "message": "no" } })).await;
}

#[test]
fn a_failed_resume_becomes_a_load_whose_history_is_dropped_wherever_it_comes() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, tight(), everything()).await;
        let script = async {
            refuse(&mut agent, "session/resume", -32603).await;
            let load = agent.expect("session/load").await;
            for _ in 0..20 {
                say(&mut agent, &"more than the client keeps".repeat(200)).await;
            }
            agent.respond(&load, json!({})).await;
            let commands =
                json!({ "sessionUpdate": "available_commands_update", "availableCommands": [] });
            report(&mut agent, "s", commands).await;
            sim.sleep(Duration::from_millis(300)).await;
            say(&mut agent, "before it reads on").await;
            refuse(&mut agent, "_ping", -32601).await;
            for _ in 0..9 {
                sim.sleep(Duration::from_millis(90)).await;
                say(&mut agent, "from a task of its own").await;
            }
        };
        let mut session =
            join(connection.continue_session("s", "/project"), script).await.0.unwrap();
        say(&mut agent, "new").await;
        let first = session.next().await.unwrap();
        assert!(format!("{first:?}").contains("AvailableCommands"), "{first:?}");
        assert_eq!(next(&mut session).await, "Idle new");
    });
}

#[test]
fn a_resume_that_needs_a_login_is_not_tried_as_a_load() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, client(), everything()).await;
        let refusal = refuse(&mut agent, "session/resume", -32000);
        let error =
            join(connection.continue_session("s", "/project"), refusal).await.0.unwrap_err();
        assert_eq!(error.meaning(), ErrorKind::AuthRequired);
    });
}

#[test]
fn what_a_resume_replays_is_marked_as_history() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, client(), everything()).await;
        let script = async {
            let resume = agent.expect("session/resume").await;
            say(&mut agent, "old").await;
            agent.respond(&resume, json!({})).await;
        };
        let mut session = join(connection.resume_session("s", "/project"), script).await.0.unwrap();
        assert_eq!(next(&mut session).await, "Replay old");
    });
}

#[test]
fn catching_up_ends_for_an_agent_that_never_answers_or_never_stops() {
    simulate(async |sim| {
        let (_connection, session, mut agent) = open(&sim, client()).await;
        let start = sim.now();
        session.catch_up(SILENCE).await;
        assert_eq!(sim.now() - start, Duration::from_millis(520));

        let (start, mut caught_up) = (sim.now(), Box::pin(session.catch_up(SILENCE)));
        while (&mut caught_up).now_or_never().is_none() {
            say(&mut agent, "tick").await;
            sim.sleep(Duration::from_millis(100)).await;
        }
        assert_eq!(sim.now() - start, Limits::default().peer_settle());
    });
}

#[test]
fn a_load_that_has_brought_only_commands_still_owes_its_history() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, client(), json!({ "loadSession": true })).await;
        let script = async {
            let load = agent.expect("session/load").await;
            let commands =
                json!({ "sessionUpdate": "available_commands_update", "availableCommands": [] });
            report(&mut agent, "s", commands).await;
            agent.respond(&load, json!({})).await;
            refuse(&mut agent, "_ping", -32601).await;
            sim.sleep(Duration::from_millis(600)).await;
            say(&mut agent, "old").await;
        };
        let mut session =
            join(connection.continue_session("s", "/project"), script).await.0.unwrap();
        say(&mut agent, "new").await;
        session.next().await;
        assert_eq!(next(&mut session).await, "Idle new");
    });
}
