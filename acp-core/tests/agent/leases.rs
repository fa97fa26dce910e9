//! A store that tells an owner when it must stop.

use acp_core::store::StoreError;
use acp_core::types::{SessionMode, SessionModeState};

use crate::flaky_store::{Fault, Flaky};
use crate::support::*;

fn tell_owners(store: &Flaky, news: &StoreError) {
    let watchers = store.watchers.lock().unwrap().clone();
    watchers.iter().for_each(|(_, watcher)| watcher(news.clone()));
}

fn lapse() -> StoreError {
    StoreError::Unavailable("no lease".into())
}

#[test]
fn an_owner_that_got_its_session_back_after_a_failed_claim_still_hears_of_its_loss() {
    simulate(async |world| {
        let store = Arc::new(Flaky::default());
        let agent = Arc::new(world.echo().store(store.clone()));
        let ((mut first, session), (mut second, _)) =
            (world.open(agent.clone()).await, world.open(agent).await);
        store.set(Fault::RefusesClaims);
        assert!(message(&second.reopen("load", &session).await).contains("no claims"));
        let turn = first.prompt(&session, "wait").await;
        world.pass(1).await;
        tell_owners(&store, &StoreError::Superseded);
        assert!(message(&first.response(turn).await).contains("elsewhere"));
    });
}

#[test]
fn a_lapse_stops_what_the_session_has_started_and_the_next_prompt_starts_it_again() {
    simulate(async |world| {
        let agent = world.opening(|setup, world| {
            Box::pin(async move {
                world.note("opened");
                setup.session().background(async move |_: Turn| {
                    let _stopped = world.on_drop("stopped");
                    pending().await
                })
            })
        });
        let store = Arc::new(Flaky::default());
        let (mut client, session) = world.open(agent.store(store.clone())).await;
        world.pass(1).await;
        tell_owners(&store, &lapse());
        world.pass(1).await;
        assert_eq!(world.notes(), ["opened", "stopped"]);
        assert_eq!(client.turn(&session, "go").await, "end_turn");
        assert_eq!(world.notes(), ["opened", "stopped", "opened"]);
    });
}

#[test]
fn a_lapse_fails_a_running_turn_but_not_one_that_is_then_stored_whole() {
    simulate(async |world| {
        let store = Arc::new(Flaky::default());
        let agent = world.agent(async |_, world| {
            world.pass(2).await;
            Ok(EndTurn)
        });
        let (mut client, session) = world.open(agent.store(store.clone())).await;
        for (seconds, is_over) in [(0, false), (1, true)] {
            let turn = client.prompt(&session, "go").await;
            world.pass(1).await;
            store.set(Fault::Refuses(lapse()));
            world.sim.sleep(Duration::from_millis(seconds * 1010)).await;
            tell_owners(&store, &lapse());
            store.set(Fault::None);
            let answer = client.response(turn).await;
            assert_eq!(answer["result"]["stopReason"] == "end_turn", is_over, "{answer}");
        }
    });
}

/// Starts work of its own at each opening, except that it refuses the second.
fn flaky_opener(world: &World, store: &Arc<Flaky>) -> AgentServer {
    let agent = world.opening(|setup, world| {
        Box::pin(async move {
            world.note("opened");
            if world.notes().len() == 2 {
                return Err(Error::other("not now"));
            }
            setup.session().background(async |_: Turn| pending().await)
        })
    });
    let modes = SessionModeState::new("ask", ["ask", "code"].map(|id| SessionMode::new(id, id)));
    agent.modes(modes).store(store.clone())
}

#[test]
fn a_reopening_that_fails_keeps_the_mode_and_what_is_unsaved() {
    simulate(async |world| {
        let store = Arc::new(Flaky::default());
        let (mut client, session) = world.open(flaky_opener(&world, &store)).await;
        store.set(Fault::Refuses(lapse()));
        client.call("session/set_mode", json!({ "sessionId": session, "modeId": "code" })).await;
        tell_owners(&store, &lapse());
        for cause in ["no lease", "not now"] {
            let turn = client.prompt(&session, "go").await;
            assert!(message(&client.response(turn).await).contains(cause));
            store.set(Fault::None);
        }
        assert_eq!(client.turn(&session, "go").await, "end_turn");
        let resumed = client.reopen("resume", &session).await;
        assert_eq!(resumed["result"]["modes"]["currentModeId"], "code");
    });
}

#[test]
fn an_owner_whose_state_is_closed_still_lets_go_of_a_session_that_is_claimed_elsewhere() {
    simulate(async |world| {
        let store = Arc::new(Flaky::default());
        let (mut client, session) = world.open(flaky_opener(&world, &store)).await;
        tell_owners(&store, &lapse());
        let turn = client.prompt(&session, "go").await;
        assert_eq!(message(&client.response(turn).await), "not now");
        tell_owners(&store, &StoreError::Superseded);
        world.pass(1).await;
        assert!(store.watchers.lock().unwrap().is_empty());
    });
}
