//! Passing on what a backend says and asks, and questions with the agent's own options.

use acp_core::types::{
    CancelNotification, PermissionOption, PermissionOptionKind as Kind, SessionNotification,
    StopReason, ToolCallStatus, Usage,
};

use crate::support::*;

fn options() -> [PermissionOption; 3] {
    [("host", Kind::AllowAlways), ("once", Kind::AllowOnce), ("explain", Kind::RejectOnce)]
        .map(|(id, kind)| PermissionOption::new(id, id, kind))
}

fn choosing(world: &World) -> AgentServer {
    world.agent(async |turn, _| {
        let choice = turn
            .tool_call(Tool::new("Fetch", &()).name("fetch"))
            .await?
            .ask_with(options())
            .await?;
        let is_allowed = matches!(choice.permission, Permission::Allowed(_));
        let option = choice.option.as_ref().map_or("none", |id| id.as_str());
        turn.say(format!("{option} {is_allowed}")).await.map(|()| EndTurn)
    })
}

/// GAP-19
#[test]
fn only_an_offered_option_that_allows_gives_an_approval() {
    simulate(async |world| {
        let (mut client, session) = world.open(choosing(&world)).await;
        for option in ["host", "explain", "allow"] {
            let turn = client.prompt(&session, "go").await;
            let question = client.expect(ASK).await;
            assert_eq!(question["params"]["options"], json!(options()));
            assert_eq!(question["params"]["toolCall"]["name"], "fetch");
            client.select(&question, option).await;
            client.ending(turn).await;
        }
        assert_eq!(client.said(), ["host true", "explain false", "none false"]);

        let (mut client, session) = world.open(choosing(&world).unattended()).await;
        client.turn(&session, "go").await;
        assert_eq!(client.said(), ["once true"]);
    });
}

/// Relays each notification that its prompt lists, and notes the cancels that it hears of.
struct Relayer(World);

#[async_trait]
impl Agent for Relayer {
    type Session = ();

    async fn open(&self, setup: &Setup) -> Result<()> {
        setup.set_id("s").await
    }

    async fn prompt(&self, (): &mut (), turn: &Turn) -> Result<StopReason> {
        turn.set_usage(Usage::new(3, 2, 1));
        let frames: Vec<Value> = serde_json::from_str(&turn.texts().collect::<String>())?;
        for frame in frames {
            match frame.get("options") {
                Some(_) if frame["outlives"] == true => {
                    let world = self.0.clone();
                    turn.session().background(async move |work: Turn| {
                        let answer = work.request_permission(&parsed(frame)).await;
                        world.note(format!("{:?}", answer.map_err(|error| error.kind())));
                        Ok(())
                    })?;
                }
                Some(_) => drop(turn.request_permission(&parsed(frame)).await?),
                None if frame["outlives"] == true => turn.session().relay(parsed(frame)).await?,
                None => turn.relay(parsed::<SessionNotification>(frame)).await?,
            }
        }
        Ok(EndTurn)
    }

    async fn cancelled(&self, _: &SessionHandle, cancel: &CancelNotification) {
        self.0.note(cancel.session_id.as_str());
        self.0.pass(1).await;
    }
}

fn relayer(world: &World) -> AgentServer {
    AgentServer::new("relayer", "1", Relayer(world.clone()))
}

#[test]
fn what_engines_get_wrong_is_mended_and_meta_is_kept() {
    simulate(async |world| {
        let call = |status| {
            let update = json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "Edit", "status": status, "locations": [{ "path": "a.rs" }] });
            json!({ "sessionId": "s", "update": update, "_meta": { "trace": 1 } })
        };
        let (mut client, session) = world.open(relayer(&world)).await;
        let turn =
            client.prompt(&session, &json!([call("pending"), call("completed")]).to_string()).await;
        assert_eq!(client.response(turn).await["result"]["usage"]["totalTokens"], 3);
        let [call] = &client.tools()[..] else { panic!("{:?}", client.tools()) };
        assert_eq!(call.status, Some(ToolCallStatus::Completed));
        assert_eq!(call.locations[0].path, std::path::Path::new("/project/a.rs"));
        assert_eq!(client.updates("tool_call")[0]["_meta"], json!({ "trace": 1 }));
    });
}

/// SUB-2
#[test]
fn a_relayed_subagent_speaks_once_announced_and_is_cut_off_with_its_turn() {
    simulate(async |world| {
        let announce = json!({ "sessionId": "s", "update": { "sessionUpdate": "subagent_update", "sessionId": "kid", "state": { "state": "running" } } });
        let speak = json!({ "sessionId": "kid", "update": { "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": "hi" } } });
        let ask =
            json!({ "sessionId": "kid", "toolCall": { "toolCallId": "t" }, "options": options() });
        let (mut client, session) = world.open_newer(relayer(&world)).await;
        assert_eq!(client.turn(&session, &json!([speak]).to_string()).await, -32602);

        let turn = client.prompt(&session, &json!([announce, speak, ask]).to_string()).await;
        assert_eq!(client.expect(ASK).await["params"], ask);
        assert_eq!(client.updates("agent_message_chunk"), [&speak]);
        client.cancel(&session).await;
        assert_eq!(client.response(turn).await["result"]["usage"]["totalTokens"], 3);
        assert_eq!(client.updates("subagent_update")[1]["update"]["state"]["state"], "unknown");
        assert!(world.notes().is_empty());
    });
}

/// CANCEL-4
#[test]
fn a_cancel_between_turns_voids_the_questions_under_it_and_reaches_the_agent() {
    simulate(async |world| {
        let announce = |parent, id| {
            let update = json!({ "sessionUpdate": "subagent_update", "sessionId": id });
            json!({ "sessionId": parent, "update": update, "outlives": true })
        };
        let ask = json!({ "sessionId": "grandkid", "toolCall": { "toolCallId": "t" }, "options": options(), "outlives": true });
        let frames =
            json!([announce("s", "kid"), announce("s", "other"), announce("kid", "grandkid"), ask]);
        let (mut client, session) = world.open_newer(relayer(&world)).await;
        for (target, is_void) in [("s", true), ("kid", true), ("other", false)] {
            let earlier = world.notes().len();
            client.prompt(&session, &frames.to_string()).await;
            let question = client.expect(ASK).await;
            world.pass(1).await;
            for id in [target, target, "stranger"] {
                client.cancel(&json!(id)).await;
            }
            client.select(&question, "once").await;
            world.pass(2).await;
            let mut notes = world.notes().split_off(earlier);
            notes.sort();
            assert_eq!(
                (notes[0] == "Err(Cancelled)", &notes[1..]),
                (is_void, &[target.to_owned()][..])
            );
        }
    });
}
