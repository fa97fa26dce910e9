//! Openings that the agent refuses or is slow with, and what they do to the client that had the session.

use std::sync::atomic::{AtomicBool, Ordering};

use acp_core::types::*;

use crate::flaky_store::Flaky;
use crate::support::{Error, *};

/// Opens a session as the request's `_meta` says, and hangs for a resume if it is told to.
#[derive(Clone)]
struct Opener {
    world: World,
    hangs_on_resume: Arc<AtomicBool>,
}

fn opener(world: &World) -> Opener {
    Opener { world: world.clone(), hangs_on_resume: Arc::default() }
}

#[async_trait]
impl Agent for Opener {
    type Session = ();

    async fn open(&self, setup: &Setup) -> Result<()> {
        self.world.note(format!("{:?}", setup.kind()));
        let asks = |name: &str| setup.meta().is_some_and(|meta| json!(meta)[name] == true);
        if setup.session().mode().is_some() {
            setup.session().set_mode("auto").await?;
        }
        if setup.kind() == OpenKind::Resume && self.hangs_on_resume.load(Ordering::Relaxed) {
            pending::<()>().await;
        }
        if asks("slow") {
            self.world.pass(8).await;
        }
        if asks("refuse") { Err(Error::other("not so")) } else { Ok(()) }
    }

    async fn prompt(&self, (): &mut (), turn: &Turn) -> Result<StopReason> {
        if let Some(mode) = turn.session().mode() {
            turn.say(mode.as_str()).await?;
        }
        Ok(EndTurn)
    }

    async fn configured(
        &self,
        _: &SessionHandle,
        _: &SessionConfigId,
        value: &SessionConfigValue,
    ) -> Result<()> {
        if value.as_str() == Some("custom") { Err(Error::not_found("no rules.md")) } else { Ok(()) }
    }
}

fn modes() -> SessionModeState {
    SessionModeState::new("auto", ["auto", "ask", "custom"].map(|id| SessionMode::new(id, id)))
}

fn opening(session: &Value, how: &str) -> Value {
    json!({ "sessionId": session, "cwd": "/project", "_meta": { how: true } })
}

#[test]
fn the_old_owner_keeps_the_session_in_this_process_and_in_another() {
    for is_same_process in [true, false] {
        simulate(async |world| {
            let store = Arc::new(MemoryStore::new());
            let process =
                || Arc::new(AgentServer::new("a", "1", opener(&world)).store(store.clone()));
            let agent = process();
            let (mut owner, session) = world.open(agent.clone()).await;
            let mut other =
                world.join(if is_same_process { agent } else { process() }, Peer::local()).await;

            let load = opening(&session, "refuse");
            assert_eq!(message(&other.call("session/load", load).await), "not so");
            assert_eq!(owner.turn(&session, "mine").await, "end_turn");
            assert_eq!(other.turn(&session, "mine").await, -32002);
            let expected = ["New", "Load", "Resume"];
            assert_eq!(world.notes(), expected[..if is_same_process { 3 } else { 2 }]);
        });
    }
}

#[test]
fn a_refused_load_does_not_take_the_session_from_another_process() {
    simulate(async |world| {
        // Like the SQLite store, this one tells an owner nothing until it writes.
        let store = Arc::new(Flaky::default());
        let process = || Arc::new(AgentServer::new("a", "1", opener(&world)).store(store.clone()));
        let (mut former, session) = world.open(process()).await;
        let mut owner = world.join(process(), Peer::local()).await;
        owner.reopen("load", &session).await;

        let refusal = former.call("session/load", opening(&session, "refuse")).await;
        assert_eq!(message(&refusal), "not so");
        world.pass(1).await;
        assert_eq!(owner.turn(&session, "mine").await, "end_turn");
    });
}

#[test]
fn a_refused_load_leaves_the_owners_mode_as_the_owner_knows_it() {
    simulate(async |world| {
        let history = OwnHistory::new(async |_, _| Ok(None)).resume();
        let agent = AgentServer::new("a", "1", opener(&world)).modes(modes());
        let agent = Arc::new(agent.own_history(history));
        let (mut owner, session) = world.open(agent.clone()).await;
        owner.call("session/set_mode", json!({ "sessionId": session, "modeId": "ask" })).await;

        let mut other = world.join(agent, Peer::local()).await;
        other.call("session/resume", opening(&session, "refuse")).await;
        owner.turn(&session, "which mode?").await;
        assert_eq!(owner.said(), ["ask"]);
    });
}

#[test]
fn a_session_that_hangs_while_it_is_given_back_can_be_taken_over() {
    simulate(async |world| {
        let opener = opener(&world);
        opener.hangs_on_resume.store(true, Ordering::Relaxed);
        let agent = Arc::new(AgentServer::new("a", "1", opener).store(MemoryStore::new()));
        let (_owner, session) = world.open(agent.clone()).await;
        let mut other = world.join(agent, Peer::local()).await;
        other.call("session/load", opening(&session, "refuse")).await;
        assert_eq!(other.reopen("load", &session).await["result"], json!({}));
    });
}

#[test]
fn the_old_owners_close_does_not_cancel_a_slow_takeover() {
    simulate(async |world| {
        let agent = Arc::new(AgentServer::new("a", "1", opener(&world)).store(MemoryStore::new()));
        let (mut old, session) = world.open(agent.clone()).await;
        let mut new = world.join(agent, Peer::local()).await;
        let load = new.request("session/load", opening(&session, "slow")).await;
        world.pass(1).await;
        old.call("session/close", json!({ "sessionId": session })).await;
        assert_eq!(message(&new.response(load).await), "");
    });
}

#[test]
fn loads_that_are_not_read_stay_within_the_budget() {
    simulate_once(async |world| {
        let mut limits = Limits::default();
        limits.request_bytes = 1 << 20;
        let agent = AgentServer::new("a", "1", opener(&world)).store(MemoryStore::new());
        let (mut client, session) = world.open(agent.limits(limits)).await;
        assert_eq!(client.turn(&session, &"x".repeat(1 << 19)).await, "end_turn");
        for _ in 0..100 {
            client.request("session/load", opening(&session, "plain")).await;
        }
        world.pass(1).await;
        // A load begins only once the one before has put all of its history in the outbox.
        let loads = world.notes().len() - 1;
        assert!(loads <= 10, "{} MiB are unsent", loads / 2);
    });
}

#[test]
fn a_missing_file_does_not_answer_a_change_as_a_missing_session() {
    simulate(async |world| {
        let agent = AgentServer::new("a", "1", opener(&world)).modes(modes());
        let (mut client, session) = world.open(agent).await;
        let change = json!({ "sessionId": session, "modeId": "custom" });
        assert_eq!(*code(&client.call("session/set_mode", change).await), -32603);
    });
}
