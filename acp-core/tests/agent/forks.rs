//! `session/fork`.

use acp_core::store::{ListQuery, SessionStore, StoreError};
use acp_core::types::{Json, SessionInfo, SessionMode, SessionModeState, StopReason};

use crate::flaky_store::{Fault, Flaky};
use crate::support::*;

/// Remembers its prompts, saves their count, and says both.
struct Counter;

#[async_trait]
impl Agent for Counter {
    type Session = (u32, Vec<String>);

    async fn open(&self, setup: &Setup) -> Result<Self::Session> {
        assert_eq!(setup.forked_from().is_some(), setup.kind() == OpenKind::Fork);
        Ok((setup.saved()?.unwrap_or(0), setup.remembered()?))
    }

    async fn prompt(
        &self,
        (count, prompts): &mut Self::Session,
        turn: &Turn,
    ) -> Result<StopReason> {
        let prompt: String = turn.texts().collect();
        turn.session().remember(&prompt).await?;
        prompts.push(prompt);
        *count += 1;
        turn.say(format!("{count}:{}", prompts.join(","))).await.map(|()| EndTurn)
    }

    fn save(&self, (count, _): &Self::Session) -> Result<Option<Json>> {
        Ok(Some(Json::new(count)?))
    }
}

fn counter() -> AgentServer {
    AgentServer::new("counter", "1", Counter).forks()
}

async fn fork(client: &mut ScriptedPeer, source: &Value) -> Value {
    client.call("session/fork", json!({ "sessionId": source, "cwd": "/elsewhere" })).await
}

#[test]
fn a_fork_has_all_of_the_past_and_none_of_the_future() {
    simulate(async |world| {
        let modes = SessionModeState::new("a", ["a", "b"].map(|id| SessionMode::new(id, id)));
        let agent = Arc::new(counter().modes(modes).store(MemoryStore::new()));
        let (mut client, first) = world.open(agent.clone()).await;
        client.call("session/set_mode", json!({ "sessionId": first, "modeId": "b" })).await;
        client.turn(&first, "past").await;
        let forked = fork(&mut client, &first).await["result"].clone();
        assert_eq!(forked["modes"]["currentModeId"], "b");
        let listed = client.call("session/list", json!({ "cwd": "/elsewhere" })).await;
        assert_eq!(listed["result"]["sessions"][0]["sessionId"], forked["sessionId"]);
        client.turn(&first, "left").await;
        client.turn(&forked["sessionId"], "right").await;
        assert_eq!(client.said(), ["1:past", "2:past,left", "2:past,right"]);

        let mut reader = world.join(agent, Peer::local()).await;
        let load =
            json!({ "sessionId": forked["sessionId"], "cwd": "/elsewhere", "mcpServers": [] });
        reader.call("session/load", load).await;
        reader.turn(&forked["sessionId"], "on").await;
        assert_eq!(reader.said(), ["1:past", "2:past,right", "3:past,right,on"]);
    });
}

#[test]
fn a_long_history_is_copied_whole_while_its_source_runs_a_turn() {
    simulate_once(async |world| {
        let (mut client, first) = world.open(world.echo().forks().store(MemoryStore::new())).await;
        let texts: Vec<_> = (0..12).map(|turn| format!("{turn:>9}").repeat(9000)).collect();
        for text in &texts {
            client.turn(&first, text).await;
        }
        let running = client.prompt(&first, "wait").await;
        world.pass(1).await;
        let second = fork(&mut client, &first).await["result"]["sessionId"].clone();
        let earlier = client.said().len();
        client
            .call(
                "session/load",
                json!({ "sessionId": second, "cwd": "/elsewhere", "mcpServers": [] }),
            )
            .await;
        assert!(client.said()[earlier..].concat() == texts.concat() + "wait");
        assert!(client.received().iter().all(|frame| frame["id"] != running));
    });
}

#[test]
fn a_fork_keeps_the_seal() {
    simulate(async |world| {
        let store = Arc::new(MemoryStore::new());
        let (_, sealed) = world.open(counter().store(store.clone())).await;
        let (mut client, free) = world.open(counter().unattended().store(store.clone())).await;
        for (source, is_sealed) in [(sealed, true), (free, false)] {
            let id = parsed(fork(&mut client, &source).await["result"]["sessionId"].clone());
            assert_eq!(
                store.read(&Principal::owner(), &id).await.unwrap().unwrap().sealed,
                is_sealed
            );
        }
    });
}

#[test]
fn a_fork_that_fails_leaves_nothing() {
    simulate(async |world| {
        let store = Arc::new(Flaky::default());
        let agent = Arc::new(counter().store(store.clone()));
        let (mut client, first) = world.open(agent.clone()).await;
        client.turn(&first, "past").await;
        let mut other = world.join(agent.clone(), Peer::remote(Principal::new("other"))).await;
        assert_eq!(*code(&fork(&mut other, &first).await), -32002);
        store.set(Fault::Refuses(StoreError::Failed("full".into())));
        assert!(message(&fork(&mut client, &first).await).contains("full"));
        let stored = store.list(&Principal::owner(), &ListQuery::new(9)).await.unwrap();
        assert_eq!((stored.len(), agent.open_sessions()), (1, 1));
    });
}

#[test]
fn forks_are_served_only_if_the_agent_says_so_and_from_its_own_history_too() {
    simulate(async |world| {
        let (mut client, session) = world.open(world.echo().store(MemoryStore::new())).await;
        assert_eq!(*code(&fork(&mut client, &session).await), -32601);

        let agent = world.opening(|setup, _| {
            Box::pin(
                async move { setup.set_id(format!("{}-fork", setup.forked_from().unwrap())).await },
            )
        });
        let history = OwnHistory::new(async |_, id: types::SessionId| {
            Ok((id.as_str() == "kept").then(|| SessionInfo::new(id, "/project")))
        });
        let mut client = world.join(agent.forks().own_history(history), Peer::local()).await;
        assert_eq!(fork(&mut client, &json!("kept")).await["result"]["sessionId"], "kept-fork");
        assert_eq!(*code(&fork(&mut client, &json!("made up")).await), -32002);
    });
}
