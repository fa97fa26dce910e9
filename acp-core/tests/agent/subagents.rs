//! Subagents that run in the agent itself.

use acp_core::types::ToolCallStatus as Status;
use futures_util::future::try_join;

use crate::support::*;

/// Each `subagent_update` that has a state, as that or as its stop reason.
fn states(client: &ScriptedPeer) -> Vec<&str> {
    let states = client.updates("subagent_update").into_iter().map(|it| &it["update"]["state"]);
    states.filter_map(|state| state["stopReason"].as_str().or(state["state"].as_str())).collect()
}

fn child_id(client: &ScriptedPeer, nth: usize) -> Value {
    client.updates("subagent_update")[nth]["update"]["sessionId"].clone()
}

/// A child says `hello`, and runs a tool that it asks for. The parent says how that went.
fn delegating(world: &World) -> AgentServer {
    world.agent(async |turn, world| {
        let work = async |child: Turn| {
            let _guard = world.on_drop("dropped");
            child.say("hel").await?;
            child.say("lo").await?;
            child.run_tool(Tool::new("Look", &()).id("look"), async |_| Ok(())).await
        };
        turn.say(format!("{:?}", turn.subagent("Helper", work).await?)).await.map(|()| EndTurn)
    })
}

/// SUB-2
#[test]
fn a_subagent_speaks_and_asks_under_its_own_id_once_it_is_announced() {
    simulate(async |world| {
        let (mut client, session) = world.open_newer(delegating(&world)).await;
        let turn = client.prompt(&session, "go").await;
        let question = client.expect(ASK).await;
        let child = child_id(&client, 0);
        assert_eq!(client.kinds()[2..4], ["subagent_update", "agent_message_chunk"]);
        assert_eq!(question["params"]["sessionId"], child);
        client.select(&question, "allow").await;
        client.ending(turn).await;
        let speakers: Vec<_> =
            client.updates("agent_message_chunk").iter().map(|it| &it["sessionId"]).collect();
        assert_eq!(speakers, [&child, &child, &session]);
        assert!(client.kinds().ends_with(&["subagent_update", "agent_message_chunk", "answer"]));
        assert_eq!(
            (states(&client), client.said()[2]),
            (vec!["running", "end_turn"], "Some(Some(()))")
        );
    });
}

#[test]
fn a_cancel_of_the_parent_or_of_the_subagent_alone_ends_its_work() {
    simulate(async |world| {
        let (mut client, session) = world.open_newer(delegating(&world)).await;
        for (round, ending) in ["cancelled", "end_turn"].into_iter().enumerate() {
            let turn = client.prompt(&session, "go").await;
            let question = client.expect(ASK).await;
            let target = if round == 0 { &session } else { &question["params"]["sessionId"] };
            client.cancel(target).await;
            assert_eq!(
                client.expect("$/cancel_request").await["params"]["requestId"],
                question["id"]
            );
            assert_eq!(
                (client.ending(turn).await, world.notes().len()),
                (json!(ending), round + 1)
            );
            assert_eq!(client.tools()[0].status, Some(Status::Failed));
        }
        assert_eq!(states(&client), ["running", "cancelled", "running", "cancelled"]);
        assert_eq!(client.said().last(), Some(&"None"));
    });
}

#[test]
fn subagents_nest_and_run_side_by_side_and_a_failure_is_their_own() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            let fails = async |_: Turn| Err::<(), _>(Error::other("no luck"));
            let outer = turn
                .subagent("Outer", async |outer: Turn| Ok(outer.subagent("Inner", fails).await));
            let reader = turn.subagent("Reader", async |child: Turn| child.files().read("a").await);
            let (inner, text) = try_join(outer, reader).await?;
            turn.say(format!("{} {}", inner.unwrap().unwrap_err(), text.unwrap()))
                .await
                .map(|()| EndTurn)
        });
        let (mut client, session) = world.open_newer(agent).await;
        let turn = client.prompt(&session, "go").await;
        let read = client.expect("fs/read_text_file").await;
        client.respond(&read, json!({ "content": "text" })).await;
        client.ending(turn).await;
        let updates = client.updates("subagent_update");
        let titled =
            |title: &str| *updates.iter().find(|it| it["update"]["title"] == title).unwrap();
        assert_eq!(titled("Inner")["sessionId"], titled("Outer")["update"]["sessionId"]);
        assert_eq!(read["params"]["sessionId"], titled("Reader")["update"]["sessionId"]);
        let failure =
            updates.iter().find(|it| it["update"]["state"]["stopReason"] == "error").unwrap();
        assert_eq!(failure["update"]["state"]["error"]["message"], "no luck");
        assert_eq!(client.said(), ["no luck text"]);
    });
}

/// SUB-1
#[test]
fn each_client_gets_the_form_that_it_knows_whichever_ran_the_turn() {
    simulate(async |world| {
        let agent = Arc::new(delegating(&world).store(MemoryStore::new()));
        let (mut older, session) = world.open(agent.clone()).await;
        let turn = older.prompt(&session, "go").await;
        let question = older.expect(ASK).await;
        assert_eq!(question["params"]["sessionId"], session);
        assert_eq!(
            question["params"]["toolCall"]["toolCallId"],
            older.tools()[1].tool_call_id.as_str()
        );
        older.select(&question, "allow").await;
        older.ending(turn).await;

        let mut reader = world.join(agent.clone(), Peer::local()).await;
        reader.reopen("load", &session).await;
        for client in [&older, &reader] {
            let [card, tool] = &client.tools()[..] else { panic!("{:?}", client.tools()) };
            assert_eq!(
                (&*card.title, shown(card), &*tool.title),
                ("Helper", vec!["hello"], "Look")
            );
            assert_eq!([&card.status, &tool.status], [&Some(Status::Completed); 2]);
            assert_eq!(client.said(), ["Some(Some(()))"]);
        }

        let (mut newer, _) = world.open_newer(agent).await;
        newer.reopen("load", &session).await;
        assert_eq!((states(&newer), newer.said()[0]), (vec!["running", "end_turn"], "hello"));
        assert_eq!(newer.updates("tool_call")[0]["sessionId"], child_id(&newer, 0));
    });
}

#[test]
fn a_long_stream_costs_an_older_client_in_proportion_to_its_length() {
    simulate_once(async |world| {
        let agent = world.agent(async |turn, _| {
            let talk = async |child: Turn| {
                for word in 0..30_000 {
                    child.say(format!("{word:09} ")).await?;
                }
                Ok(())
            };
            turn.subagent("Talker", talk).await.map(|_| EndTurn)
        });
        let (mut client, session) = world.open(agent).await;
        client.turn(&session, "go").await;
        let bytes: usize = client.received().iter().map(|frame| frame.to_string().len()).sum();
        assert!(bytes < 6 * 300_000, "{bytes}");
        let text = shown(&client.tools()[0]).concat();
        assert!(
            text.starts_with('…')
                && text.ends_with("000029998 000029999 ")
                && text.len() <= 64 << 10
        );
    });
}
