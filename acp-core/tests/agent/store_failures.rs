//! Stores that fail, hang, or do not know whether they have failed.

use acp_core::store::{SessionStore, StoreError};

use crate::flaky_store::{Fault, Flaky};
use crate::support::*;

/// Starts a turn that says and remembers a word every two seconds, and has `fault` set in after the first.
async fn turn_with(world: &World, fault: Fault) -> (Arc<Flaky>, ScriptedPeer, Value, i64) {
    let store = Arc::new(Flaky::default());
    let agent = world.agent(async |turn, world| {
        for text in ["one ", "two ", "three "] {
            turn.session().remember(text).await?;
            turn.say(text).await?;
            world.pass(2).await;
        }
        Ok(EndTurn)
    });
    let (mut client, session) = world.open(agent.store(store.clone())).await;
    let turn = client.prompt(&session, "go").await;
    world.pass(1).await;
    store.set(fault);
    (store, client, session, turn)
}

/// Asserts that the client saw `text`, that a load gives the same, and that it is all remembered once.
async fn assert_stored(store: &Flaky, mut client: ScriptedPeer, session: &Value, text: &str) {
    let live = client.said().len();
    client.reopen("load", session).await;
    let said = client.said();
    assert_eq!([said[..live].concat(), said[live..].concat()], [text, text]);

    let id = session.as_str().unwrap().into();
    let items = store.read(&Principal::owner(), &id).await.unwrap().unwrap().items;
    assert_eq!(items.iter().map(|item| item.parse::<String>().unwrap()).collect::<String>(), text);
}

fn on_fire() -> StoreError {
    StoreError::Failed("disk on fire".into())
}

#[test]
fn a_failed_write_fails_the_turn_with_its_cause_and_leaves_no_gap_and_no_repeat() {
    for fault in [Fault::Refuses(on_fire()), Fault::CommitsThenFails(on_fire())] {
        simulate(async |world| {
            let (store, mut client, session, turn) = turn_with(&world, fault.clone()).await;
            assert!(message(&client.response(turn).await).contains("disk on fire"));
            assert_eq!(client.turn(&session, "again").await, -32603);

            store.set(Fault::None);
            assert_eq!(client.turn(&session, "again").await, "end_turn");
            assert_stored(&store, client, &session, "one two one two three ").await;
        });
    }
}

#[test]
fn a_failure_that_may_pass_is_tried_again_and_the_turn_goes_on() {
    let away = || StoreError::Unavailable("reconnecting".into());
    for fault in [Fault::Refuses(away()), Fault::CommitsThenFails(away())] {
        simulate(async |world| {
            let (store, mut client, session, turn) = turn_with(&world, fault.clone()).await;
            world.pass(4).await;
            store.set(Fault::None);
            assert_eq!(client.ending(turn).await, "end_turn");
            assert_stored(&store, client, &session, "one two three ").await;
        });
    }
}

#[test]
fn a_store_that_hangs_fails_the_turn_in_the_end() {
    simulate(async |world| {
        let (store, mut client, session, turn) = turn_with(&world, Fault::Hangs).await;
        assert!(message(&client.response(turn).await).contains("30s"));
        store.set(Fault::None);
        assert_stored(&store, client, &session, "one two three ").await;
    });
}
