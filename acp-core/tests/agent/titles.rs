//! `session/set_title`.

use crate::support::*;

/// Titles its session after each prompt.
fn titling(world: &World, store: &Arc<MemoryStore>) -> Arc<AgentServer> {
    let agent = world.agent(async |turn, _| {
        turn.session().set_title(turn.texts().collect::<String>()).await.map(|()| EndTurn)
    });
    Arc::new(agent.store(store.clone()))
}

async fn rename(client: &mut ScriptedPeer, session: &Value, title: &str) -> Value {
    let answer =
        client.call("session/set_title", json!({ "sessionId": session, "title": title })).await;
    answer.pointer("/result/title").unwrap_or(code(&answer)).clone()
}

async fn listed(client: &mut ScriptedPeer) -> Value {
    client.call("session/list", json!({})).await["result"]["sessions"][0]["title"].clone()
}

fn announced(client: &ScriptedPeer) -> Vec<&Value> {
    client.updates("session_info_update").iter().map(|it| &it["update"]["title"]).collect()
}

/// TITLE-1, TITLE-3
#[test]
fn the_users_title_stands_in_an_open_a_closed_and_a_loaded_session() {
    simulate(async |world| {
        let (mut client, session) = world.open(titling(&world, &Arc::default())).await;
        client.turn(&session, "made up").await;
        assert_eq!(rename(&mut client, &session, "Mine").await, "Mine");
        client.turn(&session, "made up again").await;
        assert_eq!(listed(&mut client).await, "Mine");
        assert_eq!(announced(&client), ["made up", "Mine", "Mine"]);

        client.call("session/close", json!({ "sessionId": session })).await;
        rename(&mut client, &session, "Closed").await;
        assert_eq!(listed(&mut client).await, "Closed");
        client.reopen("load", &session).await;
        client.turn(&session, "made up once more").await;
        assert!(announced(&client)[3..].iter().all(|title| *title == "Closed"));
        assert_eq!(listed(&mut client).await, "Closed");
    });
}

#[test]
fn a_session_that_another_process_has_is_renamed_without_disturbing_it() {
    simulate(async |world| {
        let store = Arc::default();
        let (mut owner, session) = world.open(titling(&world, &store)).await;
        owner.turn(&session, "made up").await;
        let mut other = world.join(titling(&world, &store), Peer::local()).await;
        rename(&mut other, &session, "Mine").await;
        assert_eq!(owner.turn(&session, "made up again").await, "end_turn");
        assert_eq!(listed(&mut other).await, "Mine");
    });
}

/// TITLE-2
#[test]
fn a_title_is_made_one_short_line_and_needs_a_session_of_the_users() {
    simulate(async |world| {
        let agent = titling(&world, &Arc::default());
        let (mut client, session) = world.open(agent.clone()).await;
        assert_eq!(rename(&mut client, &session, " a\n\u{1B}b ").await, "a  b");
        assert_eq!(rename(&mut client, &session, &"é".repeat(9000)).await, "é".repeat(512));
        assert_eq!(rename(&mut client, &session, " \n\0").await, -32602);
        assert_eq!(rename(&mut client, &json!("made up"), "Mine").await, -32002);
        let mut other = world.join(agent, Peer::remote(Principal::new("other"))).await;
        assert_eq!(rename(&mut other, &session, "Theirs").await, -32002);
    });
}

#[test]
fn a_session_that_was_never_prompted_is_listed_once_its_user_has_named_it() {
    simulate(async |world| {
        let agent = world.opening(|setup, _| Box::pin(setup.session().set_title("New chat")));
        let (mut client, session) = world.open(agent.store(MemoryStore::new())).await;
        client.call("session/close", json!({ "sessionId": session })).await;
        assert_eq!(listed(&mut client).await, Value::Null);
        rename(&mut client, &session, "Mine").await;
        assert_eq!(listed(&mut client).await, "Mine");
    });
}
