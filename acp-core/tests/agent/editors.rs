//! What real editors need beyond the protocol's rules.

use acp_core::types::{AvailableCommand, AvailableCommandsUpdate};

use crate::support::*;

async fn listed(client: &mut ScriptedPeer, cwd: Value) -> Vec<[Value; 2]> {
    let answer = client.call("session/list", json!({ "cwd": cwd })).await;
    let sessions = answer["result"]["sessions"].as_array().unwrap().iter();
    sessions.map(|it| [it["sessionId"].clone(), it["cwd"].clone()]).collect()
}

#[test]
fn the_latest_commands_are_announced_once_more_after_each_opening() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            let commands = AvailableCommandsUpdate::new([AvailableCommand::new("later", "")]);
            turn.session().update(commands).await.map(|()| EndTurn)
        });
        let agent = agent.commands([AvailableCommand::new("first", "")]).store(MemoryStore::new());
        let (mut client, session) = world.open(agent).await;
        let mut announced = Vec::new();
        let mut listen = async |client: &mut ScriptedPeer| {
            let update = client.expect("session/update").await["params"]["update"].clone();
            announced.push((
                update["availableCommands"][0]["name"].to_string(),
                world.sim.now().as_millis(),
            ));
        };
        listen(&mut client).await;
        listen(&mut client).await;
        client.reopen("load", &session).await;
        client.turn(&session, "").await;
        listen(&mut client).await;
        let expected = [("first", 0), ("first", 500), ("later", 1000)];
        assert_eq!(announced, expected.map(|(name, time)| (json!(name).to_string(), time)));

        world.pass(60).await;
        client.call("_ping", json!({})).await;
        assert_eq!(client.kinds().last_chunk(), Some(&["available_commands_update", "answer"]));
    });
}

#[test]
fn a_session_that_was_never_prompted_is_listed_only_while_it_is_open() {
    simulate(async |world| {
        let (mut client, session) = world.open(world.echo().store(MemoryStore::new())).await;
        let close = json!({ "sessionId": session });
        assert_eq!(listed(&mut client, Value::Null).await.len(), 1);
        client.call("session/close", close.clone()).await;
        assert_eq!(listed(&mut client, Value::Null).await.len(), 0);

        client.reopen("resume", &session).await;
        assert_eq!(client.turn(&session, "hi").await, "end_turn");
        client.call("session/close", close).await;
        assert_eq!(listed(&mut client, Value::Null).await.len(), 1);
    });
}

/// LIST-1, SESS-5
#[test]
fn a_windows_folder_is_one_however_it_is_spelt_and_paths_take_its_form() {
    simulate(async |world| {
        let agent =
            world.agent(async |turn, _| turn.files().read("src/a.rs").await.map(|_| EndTurn));
        let (mut client, _) = world.open(agent.store(MemoryStore::new())).await;
        let created = client.call("session/new", json!({ "cwd": "c:/users/me/" })).await;
        let (session, other_name) = (&created["result"]["sessionId"], json!(r"C:\Users\Me"));
        world.pass(1).await;
        for _ in 0..150 {
            client.call("session/new", new_session()).await;
        }
        assert_eq!(
            listed(&mut client, other_name.clone()).await,
            [[session.clone(), other_name.clone()]]
        );
        client.call("session/resume", json!({ "sessionId": session, "cwd": other_name })).await;
        client.prompt(session, "").await;
        assert_eq!(
            client.expect("fs/read_text_file").await["params"]["path"],
            r"C:\Users\Me\src\a.rs"
        );
    });
}
