//! Modes, config options and commands.

use acp_core::types::*;

use crate::support::{Error, *};

/// Says its mode, once a second, twice. It takes a second to refuse the modes `broken` and `worse`.
struct Moody(World);

#[async_trait]
impl Agent for Moody {
    type Session = ();

    async fn open(&self, _: &Setup) -> Result<()> {
        Ok(())
    }

    async fn prompt(&self, (): &mut (), turn: &Turn) -> Result<StopReason> {
        if turn.texts().eq(["switch"]) {
            assert!(turn.session().set_mode("unknown").await.is_err());
            turn.session().set_mode("code").await?;
            return Ok(EndTurn);
        }
        for _ in 0..2 {
            turn.say(turn.session().mode().unwrap().as_str()).await?;
            self.0.pass(1).await;
        }
        Ok(EndTurn)
    }

    async fn configured(
        &self,
        session: &SessionHandle,
        _: &SessionConfigId,
        value: &SessionConfigValue,
    ) -> Result<()> {
        if ["broken", "worse"].map(SessionConfigValue::from).contains(value) {
            self.0.note(session.mode().unwrap().as_str());
            self.0.pass(1).await;
            return Err(Error::other("no"));
        }
        Ok(())
    }
}

fn moody(world: &World) -> AgentServer {
    AgentServer::new("moody", "1", Moody(world.clone()))
        .modes(SessionModeState::new(
            "ask",
            ["ask", "code", "broken", "worse"].map(|id| SessionMode::new(id, id)),
        ))
        .config_option(SessionConfigOption::new("web", "Web", SessionConfigBoolean::new(false)))
        .store(MemoryStore::new())
}

async fn set(client: &mut ScriptedPeer, session: &Value, option: &str, value: Value) -> Value {
    let kind = if value.is_boolean() { "boolean" } else { "select" };
    client
        .call(
            "session/set_config_option",
            json!({ "sessionId": session, "configId": option, "type": kind, "value": value }),
        )
        .await
}

/// CONF-5, CONF-9
#[test]
fn the_mode_and_its_option_stay_in_step_during_a_turn_too() {
    simulate(async |world| {
        let (mut client, session) = world.open(moody(&world)).await;
        let turn = client.prompt(&session, "go").await;
        client.expect("session/update").await;
        client.call("session/set_mode", json!({ "sessionId": session, "modeId": "code" })).await;
        assert_eq!(
            client.received()[3]["params"]["update"]["configOptions"][0]["currentValue"],
            "code"
        );
        client.response(turn).await;
        assert_eq!(client.said(), ["ask", "code"]);

        set(&mut client, &session, "mode", json!("ask")).await;
        client.turn(&session, "switch").await;
        assert_eq!(
            client.kinds()[7..],
            [
                "current_mode_update",
                "answer",
                "current_mode_update",
                "config_option_update",
                "answer"
            ]
        );
    });
}

/// CONF-1
#[test]
fn a_value_that_is_not_offered_or_is_refused_changes_nothing() {
    simulate(async |world| {
        let (mut client, session) = world.open(moody(&world)).await;
        for (value, expected) in
            [(json!("unknown"), -32602), (json!(true), -32602), (json!("broken"), -32603)]
        {
            assert_eq!(*code(&set(&mut client, &session, "mode", value).await), expected);
        }
        client.turn(&session, "go").await;
        assert_eq!(client.said(), ["ask", "ask"]);
    });
}

/// CONF-2, CONF-3
#[test]
fn boolean_options_are_only_for_clients_that_show_them_and_values_are_stored() {
    simulate(async |world| {
        let agent = Arc::new(moody(&world));
        let mut able = ScriptedPeer::client_of(agent.clone(), &world.sim);
        let session =
            able.start_session(json!({ "session": { "configOptions": { "boolean": {} } } })).await;
        set(&mut able, &session, "mode", json!("code")).await;
        let options =
            set(&mut able, &session, "web", json!(true)).await["result"]["configOptions"].clone();
        assert_eq!(
            (&options[0]["currentValue"], &options[1]["currentValue"]),
            (&json!("code"), &json!(true))
        );

        let mut unable = world.join(agent, Peer::local()).await;
        assert_eq!(
            unable.reopen("resume", &session).await["result"]["configOptions"],
            json!([options[0]])
        );
        assert_eq!(*code(&set(&mut unable, &session, "web", json!(false)).await), -32602);
        assert_eq!(able.reopen("resume", &session).await["result"]["configOptions"], options);
    });
}

/// CONF-12
#[test]
#[should_panic = "listed twice"]
fn settings_with_one_id_twice_are_refused_at_start_up() {
    let modes =
        SessionModeState::new("a", [SessionMode::new("a", "A"), SessionMode::new("a", "B")]);
    drop(AgentServer::new("agent", "1", async |_: Turn| Ok(EndTurn)).modes(modes));
}

/// GAP-11
#[test]
fn commands_are_announced_after_the_session_is() {
    simulate(async |world| {
        let (mut client, _) =
            world.open(world.echo().commands([AvailableCommand::new("plan", "Plan")])).await;
        client.next().await;
        assert_eq!(client.kinds(), ["answer", "answer", "available_commands_update"]);
    });
}

#[test]
fn a_change_with_a_close_right_behind_it_is_confirmed_and_kept() {
    simulate(async |world| {
        let (mut client, session) = world.open(moody(&world)).await;
        let change = client
            .request("session/set_mode", json!({ "sessionId": session, "modeId": "code" }))
            .await;
        client.call("session/close", json!({ "sessionId": session })).await;
        assert_eq!(client.response(change).await["result"], json!({}));
        assert_eq!(
            client.reopen("resume", &session).await["result"]["modes"]["currentModeId"],
            "code"
        );
    });
}

#[test]
fn overlapping_changes_that_are_both_refused_never_come_into_force() {
    simulate(async |world| {
        let (mut client, session) = world.open(moody(&world)).await;
        let mode = |id| json!({ "sessionId": session, "modeId": id });
        let first = client.request("session/set_mode", mode("broken")).await;
        let second = client.call("session/set_mode", mode("worse")).await;
        assert_eq!([message(&client.response(first).await), message(&second)], ["no", "no"]);
        client.turn(&session, "go").await;
        assert_eq!(client.said(), ["ask", "ask"]);
        assert_eq!(world.notes(), ["ask", "ask"], "what `configured` found in force");
    });
}
