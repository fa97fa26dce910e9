//! Prompts that are sent again under the same key.

use acp_core::store::StoreError;

use super::support::*;

/// Sends a prompt, reads all that follows, and gives the id of its message.
async fn submit(world: &World, client: &mut ScriptedPeer, session: &Value, key: &str) -> Value {
    let prompt = client.keyed(session, key, key).await;
    world.news(client).await;
    client.accepted(prompt).await
}

#[test]
fn a_retry_is_answered_at_once_and_with_nothing_else() {
    simulate(async |world| {
        let (mut client, session) = world.start(&serving(worker(&world))).await;
        let first = submit(&world, &mut client, &session, "wait").await;
        client.prompt(&session, "held").await;
        let retry = client.keyed(&session, "other words", "wait").await;
        assert_eq!(world.news(&mut client).await, ["answer"]);
        assert_eq!((client.accepted(retry).await, world.notes()), (first, vec!["wait".into()]));
    });
}

#[test]
fn a_retry_of_a_held_prompt_waits_for_it_and_stands_in_if_that_is_withdrawn() {
    for withdraws in [false, true] {
        simulate(async |world| {
            let (mut client, session) = world.start(&serving(worker(&world))).await;
            client.prompt(&session, "slow").await;
            let first = client.keyed(&session, "held", "key").await;
            let retry = client.keyed(&session, "held", "key").await;
            if withdraws {
                client.notify("$/cancel_request", json!({ "requestId": first })).await;
            }
            let id = client.accepted(retry).await;
            assert_eq!(client.accepted(first).await, if withdraws { json!(CANCELLED) } else { id });
            world.news(&mut client).await;
            assert_eq!(world.notes(), ["slow", "held"]);
        });
    }
}

#[test]
fn keys_outlast_a_restart_and_a_turn_of_version_1() {
    simulate(async |world| {
        let store = Arc::new(MemoryStore::new());
        let restart = || serving(worker(&world).store(store.clone()));
        let (mut client, session) = world.start(&restart()).await;
        client.run(&session, "plain").await;
        let mut ids = Vec::new();
        for key in ["a", "A", "\"é\n"] {
            ids.push((key, submit(&world, &mut client, &session, key).await));
        }
        let mut old = world.join(worker(&world).store(store.clone()), Peer::local()).await;
        old.reopen("load", &session).await;
        assert_eq!(old.turn(&session, "old").await, "end_turn");
        for replays in [false, true] {
            let mut client = world.connect(&restart(), Peer::local()).await;
            client.resume(&session, replays).await;
            for (key, id) in &ids {
                assert_eq!(submit(&world, &mut client, &session, key).await, *id);
            }
        }
        assert_eq!(world.notes().len(), 5);
    });
}

#[test]
fn keys_are_found_on_every_page_of_a_long_history() {
    simulate_once(async |world| {
        let agent = serving(
            world.agent(async |turn, _| turn.say("x".repeat(100_000)).await.map(|()| EndTurn)),
        );
        let (mut client, session) = world.start(&agent).await;
        let mut ids = Vec::new();
        for key in 0..30 {
            ids.push(submit(&world, &mut client, &session, &key.to_string()).await);
        }
        client.resume(&session, false).await;
        for (key, id) in ids.iter().enumerate() {
            assert_eq!(submit(&world, &mut client, &session, &key.to_string()).await, *id);
        }
    });
}

#[test]
fn a_key_belongs_to_one_session_and_not_to_its_fork() {
    simulate(async |world| {
        let (mut client, source) = world.start(&serving(worker(&world).forks())).await;
        let first = submit(&world, &mut client, &source, "key").await;
        let forked = client.reopen("fork", &source).await;
        let fork = &forked["result"]["sessionId"];
        client.resume(fork, false).await;
        let second = submit(&world, &mut client, fork, "key").await;
        client.resume(fork, false).await;
        assert_eq!(submit(&world, &mut client, fork, "key").await, second);
        assert_eq!(submit(&world, &mut client, &source, "key").await, first);
        assert_eq!(world.notes(), ["key", "key"]);
    });
}

#[test]
fn a_prompt_that_could_not_be_stored_runs_when_it_is_retried() {
    let broken = || StoreError::Failed("broken".into());
    for fault in [Fault::Refuses(broken()), Fault::CommitsThenFails(broken())] {
        for resumes in [false, true] {
            simulate(async |world| {
                let store = Arc::new(Flaky::default());
                let agent = serving(worker(&world).store(store.clone()));
                let (mut client, session) = world.start(&agent).await;
                store.set(fault.clone());
                client.keyed(&session, "key", "key").await;
                assert_eq!(world.news(&mut client).await, ["-32603"]);
                store.set(Fault::None);
                if resumes {
                    client.resume(&session, false).await;
                }
                assert_eq!(submit(&world, &mut client, &session, "key").await, "prompt-0");
                client.resume(&session, true).await;
                assert_eq!(client.texts(), ["key", "key"]);
                assert_eq!(world.notes(), ["key"]);
            });
        }
    }
}

#[test]
fn a_retry_is_known_while_its_work_refuses_to_stop() {
    simulate(async |world| {
        let (mut client, session) = world.start(&serving(worker(&world))).await;
        let first = submit(&world, &mut client, &session, "outlast").await;
        assert_eq!(client.idle(&session).await, "error");
        assert_eq!(submit(&world, &mut client, &session, "outlast").await, first);
        assert_eq!(submit(&world, &mut client, &session, "new").await, -32603);
    });
}

#[test]
fn a_key_has_1_to_255_characters() {
    simulate_once(async |world| {
        let (mut client, session) = world.start(&serving(worker(&world))).await;
        for key in [json!(""), json!("k".repeat(256)), json!(7), json!({})] {
            let prompt = client.keyed(&session, "hi", key).await;
            assert_eq!(client.accepted(prompt).await, INVALID_PARAMS);
        }
        for key in [json!("é".repeat(255)), Value::Null, Value::Null] {
            client.keyed(&session, "hi", key).await;
            assert_eq!(client.idle(&session).await, "end_turn");
        }
    });
}
