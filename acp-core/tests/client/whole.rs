//! Requests and answers with nothing left out, and the newer calls.

use acp_core::types::*;

use crate::support::*;

fn meta() -> Meta {
    Meta::new(&json!({ "k": 1 })).unwrap()
}

fn models() -> Value {
    let available = ["a", "b"].map(|id| json!({ "modelId": id, "name": id }));
    json!({ "currentModelId": "a", "availableModels": available })
}

fn current_model(options: &[SessionConfigOption]) -> &str {
    let mut of_models =
        options.iter().filter(|it| it.category == Some(SessionConfigOptionCategory::Model));
    match (of_models.next().map(|option| &option.kind), of_models.next()) {
        (Some(SessionConfigKind::Select(select)), None) => select.current_value.as_str(),
        _ => panic!("{options:?}"),
    }
}

/// `request` has `_meta`, and both that and the answer's other members must get through.
async fn round_trip<R: Request + Into<WholeRequest>>(
    connection: &Connection,
    agent: &mut ScriptedPeer,
    request: R,
    result: Value,
) {
    let result = with(result, json!({ "_meta": { "k": 2 }, "other": 3 }));
    let (answered, sent) =
        join(connection.call(request), answer(agent, R::METHOD, result.clone())).await;
    assert_eq!(sent["_meta"]["k"], 1, "{}", R::METHOD);
    assert_eq!(json!(answered.unwrap()), result);
}

#[test]
fn meta_goes_out_on_every_call_and_answers_come_back_whole() {
    simulate(async |sim| {
        let offered = json!({ "sessionCapabilities": { "close": {}, "delete": {}, "list": {} } });
        let (connection, mut agent) = connect(&sim, client(), offered).await;
        let modes = json!({ "currentModeId": "m", "availableModes": [{ "id": "m", "name": "" }] });
        let mut session =
            start(&connection, &mut agent, json!({ "sessionId": "s", "modes": modes })).await;
        macro_rules! check {
            ($request:expr, $result:tt) => {
                round_trip(&connection, &mut agent, $request.with_meta(meta()), json!($result))
                    .await
            };
        }
        check!(AuthenticateRequest::new("key"), {});
        check!(ListSessionsRequest::new(), { "sessions": [] });
        check!(DeleteSessionRequest::new("old"), {});
        check!(SetSessionConfigOptionRequest::new("s", "any", "unlisted"), { "configOptions": [] });
        check!(SetSessionModeRequest::new("s", "m"), {});
        assert_eq!(next(&mut session).await, "current_mode_update");

        session.prompt("go").await.unwrap();
        let asked = ask(&mut agent, &["allow_once"]).await;
        let allow = RequestPermissionResponse::new(SelectedPermissionOutcome::new("0"));
        question(&mut session).await.respond(&allow.with_meta(meta())).unwrap();
        assert_eq!(result_of(&mut agent, asked).await["_meta"]["k"], 1);
        connection.cancel(&CancelNotification::new("s").with_meta(meta())).unwrap();
        assert_eq!(agent.expect("session/cancel").await["params"]["_meta"]["k"], 1);
        assert_eq!(next(&mut session).await, "TimedOut");

        check!(CloseSessionRequest::new("s"), {});
        assert_eq!(next(&mut session).await, "none");
    });
}

/// SYS-1, SYS-2
#[test]
fn every_opening_takes_a_system_prompt_and_keeps_its_answer() {
    simulate(async |sim| {
        let prompt = SystemPrompt::new(SystemPromptMode::Append, ["Be brief".into()]);
        let setup = NewSessionRequest::from("/project").with_system_prompt(prompt);
        let (connection, _agent) = connect(&sim, client(), everything()).await;
        for refused in
            [connection.new_session(setup.clone()).await, connection.fork_session("s", "/p").await]
        {
            assert_eq!(refused.unwrap_err().kind(), ErrorKind::Unsupported);
        }

        let offered = json!({ "resume": {}, "fork": {}, "systemPrompt": {} });
        let offered = json!({ "loadSession": true, "sessionCapabilities": offered });
        let (connection, mut agent) = connect(&sim, client(), offered).await;
        for (mode, content) in [
            (SystemPromptMode::Override, vec!["Be brief".into()]),
            (SystemPromptMode::Append, vec![ImageContent::new("", "image/png").into()]),
            (SystemPromptMode::Append, vec![]),
        ] {
            let setup = setup.clone().with_system_prompt(SystemPrompt::new(mode, content));
            assert!(
                connection
                    .new_session(setup)
                    .await
                    .unwrap_err()
                    .message()
                    .starts_with("systemPrompt")
            );
        }
        for way in ["new", "load", "resume", "fork"] {
            let opening = async {
                match way {
                    "new" => connection.new_session(setup.clone()).await,
                    "load" => connection.load_session(way, setup.clone()).await,
                    "resume" => connection.resume_session(way, setup.clone()).await,
                    _ => connection.fork_session("source", setup.clone()).await,
                }
            };
            let result =
                json!({ "sessionId": way, "models": models(), "_meta": { "k": 2 }, "other": 3 });
            let method = format!("session/{way}");
            let (session, sent) = join(opening, answer(&mut agent, &method, result.clone())).await;
            assert_eq!(sent["systemPrompt"]["content"][0]["text"], "Be brief");
            assert_eq!(json!(*session.unwrap().opening_answer().unwrap()), result);
        }
    });
}

#[test]
fn what_comes_before_a_forks_answer_is_history() {
    simulate(async |sim| {
        let (connection, mut agent) =
            connect(&sim, client(), json!({ "sessionCapabilities": { "fork": {} } })).await;
        let serve = async {
            let fork = agent.expect("session/fork").await;
            assert_eq!(fork["params"]["sessionId"], "source");
            say(&mut agent, "past").await;
            agent.respond(&fork, json!({ "sessionId": "s" })).await;
            say(&mut agent, "news").await;
        };
        let mut session = join(connection.fork_session("source", "/p"), serve).await.0.unwrap();
        assert_eq!(
            [next(&mut session).await, next(&mut session).await],
            ["Replay past", "Idle news"]
        );
    });
}

#[test]
fn the_older_models_are_a_config_option_unless_the_agent_has_one() {
    simulate(async |sim| {
        let (connection, mut agent) = connect(&sim, client(), json!({})).await;
        let mut session =
            start(&connection, &mut agent, json!({ "sessionId": "s", "models": models() })).await;
        let mut view = session.view();
        assert_eq!(current_model(&view.config_options), "a");
        assert!(session.set_config("model", "unlisted").await.is_err());

        let set = answer(&mut agent, "session/set_model", json!({}));
        let request = SetSessionConfigOptionRequest::new("s", "model", "b");
        let (answered, sent) = join(connection.call(request), set).await;
        assert_eq!(sent, json!({ "sessionId": "s", "modelId": "b" }));
        assert_eq!(current_model(&answered.unwrap().config_options), "b");

        let own = json!({ "id": "model", "name": "", "category": "model", "type": "select",
            "currentValue": "own", "options": [{ "value": "own", "name": "" }] });
        for options in [json!([]), json!([own])] {
            let update =
                json!({ "sessionUpdate": "config_option_update", "configOptions": options });
            report(&mut agent, "s", update).await;
        }
        for expected in ["b", "b", "own"] {
            view.apply(&session.next().await.unwrap());
            assert_eq!(current_model(&view.config_options), expected);
        }
        let set = answer(&mut agent, "session/set_config_option", json!({}));
        join(session.set_config("model", "own"), set).await.0.unwrap();
    });
}

/// TITLE-4
#[test]
fn a_title_is_set_for_any_session_and_shown_as_it_was_stored() {
    simulate(async |sim| {
        let (connection, mut agent) =
            connect(&sim, client(), json!({ "sessionCapabilities": { "title": {} } })).await;
        let mut session = start(&connection, &mut agent, json!({ "sessionId": "s" })).await;
        for id in ["closed", "s"] {
            let stored = answer(&mut agent, "session/set_title", json!({ "title": id }));
            assert_eq!(join(connection.set_title(id, " long "), stored).await.0.unwrap(), id);
        }
        let mut view = session.view();
        view.apply(&session.next().await.unwrap());
        assert_eq!(view.title.as_deref(), Some("s"));
    });
}

#[test]
fn steering_reaches_only_its_own_turn() {
    simulate(async |sim| {
        let (_connection, mut session, mut agent) = open(&sim, client()).await;
        let turn = session.prompt("go").await.unwrap();
        let prompt = agent.expect("session/prompt").await;
        let taken = answer(&mut agent, "_session/steering", json!({ "outcome": "injected" }));
        let (answered, sent) = join(turn.steer("left"), taken).await;
        assert_eq!(answered.unwrap().outcome, SteeringOutcome::Injected);
        assert_eq!((&sent["sessionId"], &sent["prompt"][0]["text"]), (&json!("s"), &json!("left")));

        agent.respond(&prompt, json!({ "stopReason": "end_turn" })).await;
        assert_eq!(next(&mut session).await, "end_turn");
        session.prompt("next").await.unwrap();
        assert_eq!(turn.steer("late").await.unwrap_err().kind(), ErrorKind::Cancelled);
    });
}
