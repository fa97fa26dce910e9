//! What happens before the first prompt: folders, settings, logins and earlier sessions.

use crate::support::*;

fn with_a_model() -> Script {
    let choices = json!([{ "value": "s-1", "name": "Small" }, { "value": "l-1", "name": "Large" }]);
    let options = |current| {
        json!([
            { "id": "m", "name": "Model", "category": "model", "type": "select", "currentValue": current, "options": choices },
            { "id": "fast", "name": "Fast", "type": "boolean", "currentValue": true },
        ])
    };
    let modes = json!({ "currentModeId": "auto", "availableModes": [{ "id": "auto", "name": "" }, { "id": "ask", "name": "" }, { "id": "plan", "name": "" }] });
    let commands = json!({ "sessionUpdate": "available_commands_update", "availableCommands": [{ "name": "web", "description": "Search" }] });
    Script::new()
        .on(
            "session/new",
            [
                result(
                    json!({ "sessionId": "s", "configOptions": options("s-1"), "modes": modes }),
                ),
                update(commands),
            ],
        )
        .on("session/set_config_option", [result(json!({ "configOptions": options("l-1") }))])
        .on("session/set_mode", [result(json!({}))])
}

#[test]
fn settings_are_made_first_and_a_wrong_one_lists_the_choices() {
    let agent = with_a_model();
    assert_eq!(
        run(
            agent.under(&[
                "prompt", "go", "--mode", "plan", "--model", "large", "--config", "fast=yes"
            ]),
            ""
        )
        .0,
        0
    );
    let values =
        agent.params("session/set_config_option").into_iter().map(|mut it| it["value"].take());
    assert_eq!(values.collect::<Value>(), json!(["l-1", true]));
    assert_eq!(agent.params("session/set_mode"), [json!({ "sessionId": "s", "modeId": "plan" })]);

    for (flag, value, listed) in [
        ("--model", "huge", "* s-1   Small"),
        ("--mode", "x", "plan"),
        ("--config", "x=1", "m, fast"),
    ] {
        let (status, _, notes) = run(agent.under(&["prompt", "go", flag, value]), "");
        assert!(status == 1 && notes.contains(listed), "{notes}");
    }
    assert_eq!(agent.params("session/prompt").len(), 1);
}

#[test]
fn info_shows_capabilities_settings_and_commands_and_leaves_no_session() {
    let agent = with_a_model()
        .offering(json!({ "loadSession": false, "sessionCapabilities": { "delete": {} } }));
    let (status, shown, _) = run(agent.under(&["info"]), "");
    for part in [
        "Capabilities:\n  sessionCapabilities.delete\n\n",
        "Logins: none",
        "    l-1   Large",
        "  * auto",
        "/web   Search",
    ] {
        assert!(status == 0 && shown.contains(part), "{part} in {shown}");
    }
    assert_eq!(agent.params("session/delete").len(), 1);
}

#[test]
fn the_agent_starts_in_the_folder_and_gets_what_was_named() {
    let offered = json!({ "promptCapabilities": { "embeddedContext": true }, "sessionCapabilities": { "additionalDirectories": {} } });
    let agent =
        Script::new().offering(offered).on("session/prompt", ["pwd >&2".into(), end_turn()]);
    let folder = agent.folder.path().canonicalize().unwrap();
    std::fs::create_dir(folder.join("project")).unwrap();
    std::fs::write(
        folder.join("mcp.json"),
        "\u{FEFF}{\"mcpServers\":{\"m\":{\"command\":\"sh\"}}}\r\n",
    )
    .unwrap();
    let flags = [
        "--cwd",
        "project",
        "--add-dir",
        ".",
        "--mcp-config",
        "mcp.json",
        "--attach",
        "mcp.json",
        "--no-files",
    ];
    let mut command = agent.under(&[&["prompt", "-"], &flags[..]].concat());
    command.current_dir(&folder);
    let (status, _, notes) = run(command, "from\nstdin");
    assert!(status == 0 && notes.ends_with("/project\n"), "{notes}");

    let (setup, prompt) =
        (&agent.params("session/new")[0], &agent.params("session/prompt")[0]["prompt"]);
    assert_eq!(
        (&setup["cwd"], &setup["additionalDirectories"]),
        (&json!(folder.join("project")), &json!([folder]))
    );
    assert!(setup["mcpServers"][0]["command"].as_str().unwrap().ends_with("/sh"));
    assert_eq!(
        (&prompt[0]["text"], &prompt[1]["type"]),
        (&json!("from\nstdin"), &json!("resource"))
    );
    assert_ne!(agent.params("initialize")[0]["clientCapabilities"]["fs"]["readTextFile"], true);
}

#[test]
fn the_agents_own_path_counts_from_here_and_its_folder_may_be_elsewhere() {
    let mut command =
        acp(&["prompt", "/read a", "--cwd", "/", "--agent-cwd", r"C:\work", "--", "./test-agent"]);
    command.current_dir(test_agent().parent().unwrap());
    let (status, said, notes) = run(command, "");
    assert!(status == 0 && said.contains("readTextFile"), "{said}{notes}");
}

#[test]
fn the_folders_latest_session_is_continued_without_its_history() {
    let here = std::env::current_dir().unwrap();
    let sessions = json!([
        { "sessionId": "earlier", "cwd": here, "updatedAt": "2026-01-01T12:00:00+09:00", "title": "A\nB" },
        { "sessionId": "elsewhere", "cwd": "/", "updatedAt": "2026-06-01T00:00:00Z" },
        { "sessionId": "s", "cwd": here, "updatedAt": "2026-01-01T04:00:00" },
    ]);
    let agent = Script::new()
        .offering(
            json!({ "loadSession": true, "sessionCapabilities": { "list": {}, "resume": {} } }),
        )
        .on("session/list", [result(json!({ "sessions": sessions }))])
        .on("session/resume", [say("old"), error(-32603)])
        .on("session/load", [say("old"), result(Value::Null), say("old")]);
    let listed = "s  2026-01-01T04:00:00\nearlier  2026-01-01T12:00:00+09:00  A B\n";
    assert_eq!(run(agent.under(&["sessions"]), "").1, listed);
    assert_eq!(run(agent.under(&["prompt", "go", "--continue"]), "").1, "ok\n");
    assert_eq!(agent.params("session/load")[0]["sessionId"], "s");
}

#[test]
fn every_way_to_log_in_is_named_and_a_terminal_login_is_run() {
    let methods = json!([
        { "id": "key", "name": "API key" },
        { "type": "terminal", "id": "tty", "name": "Browser", "args": ["login"], "env": { "WHO": "me" } },
        { "type": "env_var", "id": "env", "name": "Variable", "vars": [{ "name": "TOKEN" }] },
    ]);
    let create = format!(
        "if [ -e $folder/login ]; then {}; else {}; fi",
        result(json!({ "sessionId": "s" })),
        error(-32000)
    );
    let hello = result(json!({ "protocolVersion": 1, "authMethods": methods }));
    let agent = Script::new().on("initialize", [hello]).on("session/new", [create]);
    for flags in [&[][..], &["--login", "wrong"]] {
        let (_, _, notes) = run(agent.under(&[&["prompt", "go"], flags].concat()), "");
        for way in ["--login key   API key", "--login tty   Browser", "set TOKEN   Variable"] {
            assert!(notes.contains(way), "{notes}");
        }
    }
    let (status, said, notes) = run(agent.under(&["prompt", "go", "--login", "tty"]), "");
    assert_eq!((status, &*said, &*notes), (0, "ok\n", "login me\n"));
    assert!(agent.params("authenticate").is_empty());
}
