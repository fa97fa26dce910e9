//! Commands that run on the agent's machine.

use acp_core::types::CreateTerminalRequest;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::support::*;
use crate::commands::{Commands, Life};

/// Notes where each command starts, and `killed`.
fn with_commands(world: &World, agent: AgentServer) -> AgentServer {
    let noted = world.clone();
    let start = move |request: &CreateTerminalRequest| -> Life {
        noted.note(request.cwd.as_ref().unwrap().to_str().unwrap());
        Box::new(noted.on_drop("killed"))
    };
    agent.unattended().local_terminals(Commands(world.sim.clone(), start))
}

/// Runs the prompt's program in the folder that may follow it, keeps the terminal for five seconds after
/// its exit, and says how that went.
fn runner(world: &World) -> AgentServer {
    let agent = world.agent(async |turn, world| {
        let text = turn.texts().next().unwrap();
        let (program, folder) = text.split_once(' ').unwrap_or((text, ""));
        let work = async |output: ToolOutput| {
            let terminal =
                turn.terminal(Command::new(program).args(["a", "b c"]).cwd(folder)).await?;
            output.show_terminal(&terminal).await?;
            let exit = terminal.wait().await?;
            world.pass(5).await;
            Ok(format!("{:?} {}", exit.exit_code, terminal.output().await?.output))
        };
        let ending = turn.run_tool(Tool::new("Run", &()).id("run"), work).await;
        let report = ending.map_or_else(|error| error.to_string(), Option::unwrap_or_default);
        turn.say(report).await.map(|()| EndTurn)
    });
    with_commands(world, agent)
}

/// The one terminal as the client shows it: its output, and its exit status.
fn screen(client: &ScriptedPeer) -> (String, Value) {
    let (mut output, mut exit) = (Vec::new(), Value::Null);
    for update in client.received().iter().map(update).filter(|it| it["terminalId"].is_string()) {
        if update["output"].is_object() {
            output.clear();
        }
        output.extend(BASE64_STANDARD.decode(update["data"].as_str().unwrap_or_default()).unwrap());
        exit = update.get("exitStatus").cloned().unwrap_or(exit);
    }
    (String::from_utf8(output).unwrap(), exit)
}

#[test]
fn a_command_is_shown_as_it_runs_and_its_output_is_kept_for_both_versions() {
    simulate(async |world| {
        let agent = serving(runner(&world));
        let (mut client, session) = world.start(&agent).await;
        client.prompt(&session, "make").await;
        let started = client.update_with("/command").await;
        assert_eq!([&started["command"], &started["cwd"]], ["make a 'b c'", "/project"]);
        client.update_with("/data").await;
        assert_eq!((screen(&client), world.seconds()), (("a".into(), Value::Null), 1));
        let shown = json!([{ "type": "terminal", "terminalId": started["terminalId"] }]);
        assert_eq!(client.calls()["run"]["content"], shown);
        client.idle(&session).await;
        assert_eq!(screen(&client), ("ab c".into(), json!({ "exitCode": 0 })));
        assert_eq!(client.said(), ["Some(0) ab c"]);

        client.resume(&session, true).await;
        assert!(texts_of(&client.calls()["run"])[0].contains("ab c"));
        let mut old = world.join(agent, Peer::local()).await;
        old.reopen("load", &session).await;
        assert!(crate::support::shown(&old.tools()[0])[0].contains("ab c"));
    });
}

#[test]
fn the_client_stops_a_command_and_its_tool_goes_on() {
    simulate(async |world| {
        let (mut client, session) = world.start(&serving(runner(&world))).await;
        client.prompt(&session, "serve").await;
        let id = client.update_with("/data").await["terminalId"].clone();
        let params = json!({ "sessionId": session, "terminalId": id });
        assert_eq!(outline(&client.call("terminal/cancel", params.clone()).await), "answer");
        let exited = client.update_with("/exitStatus").await;
        assert_eq!(exited.get("capabilities"), Some(&Value::Null));
        assert_eq!(*code(&client.call("terminal/cancel", params).await), INVALID_PARAMS);
        assert_eq!(client.idle(&session).await, "end_turn");
        assert_eq!(client.said(), ["None a"]);
        assert_eq!(client.calls()["run"]["status"], "completed");
    });
}

/// TERM-1, CANCEL-2
#[test]
fn a_command_is_dead_and_shown_so_before_its_turn_ends() {
    for (method, ending) in [("session/cancel", "cancelled"), ("tool_call/cancel", "end_turn")] {
        simulate(async |world| {
            let (mut client, session) = world.start(&serving(runner(&world))).await;
            client.prompt(&session, "serve").await;
            client.update_with("/data").await;
            match method {
                "session/cancel" => client.cancel(&session).await,
                _ => {
                    _ = client
                        .call(method, json!({ "sessionId": session, "toolCallId": "run" }))
                        .await
                }
            }
            assert_eq!(client.idle(&session).await, ending);
            assert_eq!(world.notes(), ["/project", "killed"]);
            assert_eq!(screen(&client), ("a".into(), json!({ "signal": "SIGKILL" })));
            client.resume(&session, true).await;
            let call = &client.calls()["run"];
            assert!(call["status"] == "cancelled" && texts_of(call)[0].contains("\na\n"), "{call}");
        });
    }
}

#[test]
fn a_command_in_the_background_outlasts_turns_and_cancels_and_ends_with_its_session() {
    simulate(async |world| {
        let agent = world.agent(async |turn, _| {
            let mut terminal = turn.terminal(Command::new("serve").args(["a", "b"])).await?;
            terminal.put_in_background()?;
            turn.session().background(async move |_| terminal.wait().await.map(drop))?;
            Ok(EndTurn)
        });
        let (mut client, session) = world.start(&serving(with_commands(&world, agent))).await;
        assert_eq!(client.run(&session, "go").await, "end_turn");
        client.cancel(&session).await;
        world.pass(60).await;
        world.news(&mut client).await;
        assert_eq!(screen(&client), ("ab".into(), Value::Null));
        client.call("session/close", json!({ "sessionId": session })).await;
        assert_eq!(screen(&client).1, json!({ "signal": "SIGKILL" }));
        assert_eq!(world.notes(), ["/project", "killed"]);
    });
}

#[test]
fn a_command_starts_only_within_the_session_and_for_a_remote_client_only_with_leave() {
    let (local, none) = (Peer::local as fn() -> _, RemoteAccess::new);
    let all = || none().allow_root("/").allow_terminals();
    for (peer, access, prompt, expected) in [
        (local, none(), "make src", "Some(0)"),
        (local, none(), "make /other", "outside"),
        (local, none(), "make ../other", "outside"),
        (local, none(), "make /project/../other", "outside"),
        (local, none(), "missing", "no such program"),
        (remote, none().allow_root("/project"), "make", "allow_terminals"),
        (remote, none().allow_terminals(), "make", "allow_root"),
        (remote, all(), "make /other", "outside"),
        (remote, all(), "make", "Some(0)"),
    ] {
        simulate_once(async |world| {
            let agent = serving(runner(&world).remote_access(access.clone()));
            let (mut client, session) = world.start_as(&agent, peer()).await;
            client.run(&session, prompt).await;
            assert!(client.said()[0].contains(expected), "{prompt}: {:?}", client.said());
            assert_eq!(world.notes().is_empty(), expected != "Some(0)");
        });
    }
}

#[test]
fn an_agent_without_a_backend_is_told_so() {
    simulate_once(async |world| {
        let agent =
            world.agent(async |turn, _| turn.terminal(Command::new("make")).await.map(|_| EndTurn));
        let (mut client, session) = world.start(&serving(agent)).await;
        client.prompt(&session, "go").await;
        assert!(message(&client.update_with("/error").await).contains("local_terminals"));
    });
}

#[test]
fn a_command_that_cannot_be_shown_is_killed_and_fails() {
    simulate(async |world| {
        let mut limits = Limits::default();
        limits.frame_bytes = 2000;
        let agent = world.agent(async |turn, _| {
            let started = turn.terminal(Command::new("serve").args(["x".repeat(2000)])).await;
            turn.say(format!("{:?}", started.unwrap_err().kind())).await.map(|()| EndTurn)
        });
        let agent = serving(with_commands(&world, agent.limits(limits)));
        let (mut client, session) = world.start(&agent).await;
        client.run(&session, "go").await;
        assert_eq!(client.said(), ["Limit"]);
        assert_eq!(world.notes(), ["/project", "killed"]);
    });
}

#[test]
fn a_client_that_resumes_is_shown_all_of_a_command_that_runs_or_has_just_ended() {
    for (is_same, seconds) in [(true, 1), (false, 1), (true, 3), (false, 3)] {
        simulate(async |world| {
            let agent = keeping(runner(&world));
            let (mut first, session) = world.start(&agent).await;
            first.prompt(&session, "make").await;
            world.news(&mut first).await;
            world.pass(seconds).await;
            let mut client =
                if is_same { first } else { world.connect(&agent, Peer::local()).await };
            client.resume(&session, true).await;
            client.idle(&session).await;
            assert_eq!(screen(&client), ("ab c".into(), json!({ "exitCode": 0 })));
            assert_eq!(client.calls()["run"]["content"][0]["type"], "terminal");
        });
    }
}

#[test]
fn a_client_of_version_1_that_joins_sees_the_command_as_a_tool_call() {
    simulate(async |world| {
        let agent = keeping(runner(&world));
        let (mut first, session) = world.start(&agent).await;
        first.prompt(&session, "make").await;
        first.update_with("/data").await;
        let mut old = world.join(agent, Peer::local()).await;
        old.reopen("load", &session).await;
        old.update_with("/_meta/acp-core~1turnEnded").await;
        let [call, card] = &old.tools()[..] else { panic!("{old:?}") };
        assert!(call.content.is_empty());
        assert_eq!((&*card.title, shown(card)), ("make a 'b c'", vec!["ab c"]));
        assert_eq!(card.status, Some(types::ToolCallStatus::Completed));
    });
}
