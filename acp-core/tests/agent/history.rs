//! Agents whose history lives in their own backend.

use acp_core::types::{ListSessionsResponse, SessionInfo, SessionUpdate};

use crate::support::*;

/// A backend that knows one session, which is the owner's.
fn backend() -> OwnHistory {
    OwnHistory::new(async |who, id: types::SessionId| {
        Ok((who == Principal::owner() && id.as_str() == "kept")
            .then(|| SessionInfo::new(id, "/project")))
    })
}

/// INIT-8
#[test]
fn an_agent_that_only_resumes_works_across_a_reconnect() {
    simulate(async |world| {
        let (agent, session) =
            (Arc::new(world.echo().own_history(backend().resume())), json!("kept"));
        for _ in 0..2 {
            let mut client = world.join(agent.clone(), Peer::local()).await;
            let offered = &client.received()[0]["result"]["agentCapabilities"];
            assert_eq!(
                (&offered["loadSession"], &offered["sessionCapabilities"]),
                (&json!(false), &json!({ "close": {}, "resume": {} }))
            );
            assert_eq!(*code(&client.reopen("load", &session).await), -32601);
            assert_eq!(*code(&client.reopen("resume", &json!("made up")).await), -32002);
            assert_eq!(client.reopen("resume", &session).await["result"], json!({}));
            assert_eq!(client.turn(&session, "hi").await, "end_turn");
        }
        let mut other = world.join(agent, Peer::remote(Principal::new("other"))).await;
        assert_eq!(*code(&other.reopen("resume", &session).await), -32002);
    });
}

/// SESS-6, DEL-1
#[test]
fn an_agent_replays_lists_and_deletes_from_its_own_backend() {
    simulate(async |world| {
        let (late, deleted) = (world.clone(), world.clone());
        let replay = move |replay: Replay| {
            let world = late.clone();
            async move {
                replay.send(SessionUpdate::UserMessageChunk("question".into())).await?;
                replay.send(SessionUpdate::AgentMessageChunk("answer".into())).await?;
                world.sim.clone().spawn(Box::pin(async move {
                    world.pass(1).await;
                    assert!(
                        replay.send(SessionUpdate::AgentMessageChunk("late".into())).await.is_err()
                    );
                }));
                Ok(())
            }
        };
        let history = backend()
            .load(replay)
            .list(async |_, _| {
                Ok(ListSessionsResponse::new([SessionInfo::new("kept", "/project")]))
            })
            .delete(move |_, id| {
                deleted.note(id.as_str());
                std::future::ready(Ok(()))
            });
        let mut client = world.join(world.echo().own_history(history), Peer::local()).await;
        client.reopen("load", &json!("kept")).await;
        world.pass(2).await;
        assert_eq!(
            client.call("session/list", json!({ "cwd": "/other" })).await["result"]["sessions"],
            json!([])
        );
        assert_eq!(
            client.kinds(),
            ["answer", "user_message_chunk", "agent_message_chunk", "answer", "answer"]
        );

        for id in ["unknown", "kept"] {
            assert_eq!(
                client.call("session/delete", json!({ "sessionId": id })).await["result"],
                json!({})
            );
        }
        assert_eq!(
            (world.notes(), client.turn(&json!("kept"), "gone").await),
            (vec!["kept".into()], json!(-32002))
        );
    });
}

#[test]
fn two_principals_can_each_have_a_session_of_one_id() {
    simulate(async |world| {
        let everyone_has_one =
            OwnHistory::new(async |_, id| Ok(Some(SessionInfo::new(id, "/project")))).resume();
        let (agent, session) = (Arc::new(world.echo().own_history(everyone_has_one)), json!("1"));
        let mut clients = Vec::new();
        for name in ["first", "second"] {
            let mut client = world.join(agent.clone(), Peer::remote(Principal::new(name))).await;
            assert_eq!(client.reopen("resume", &session).await["result"], json!({}));
            clients.push(client);
        }
        for client in &mut clients {
            assert_eq!(client.turn(&session, "mine").await, "end_turn");
        }
    });
}
