//! `acp record`, `acp replay` and `acp check --recording`.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn a_recording_keeps_no_secret_is_replayed_and_checked_and_survives_the_next() {
    let folder = tempfile::tempdir().unwrap();
    let within = |arguments: &[&str]| {
        let mut command = acp(arguments);
        command.current_dir(&folder);
        run(command, "")
    };
    let config =
        json!({ "mcpServers": { "m": { "command": "sh", "env": { "TOKEN": "hush-hush" } } } });
    std::fs::write(folder.path().join("mcp.json"), config.to_string()).unwrap();
    let (agent, words) = (test_agent(), format!("hush-hush and {KEY}"));
    let recorded = [
        "prompt",
        &words,
        "--mcp-config",
        "mcp.json",
        "--",
        "env",
        &format!("ACP_AUTH_KEY={KEY}"),
        ACP,
        "record",
        "log",
        "--",
        agent.to_str().unwrap(),
    ];
    assert_eq!(within(&recorded).1, format!("{words}\n"));

    let file = folder.path().join("log");
    let text = std::fs::read_to_string(&file).unwrap();
    assert!(!text.contains("hush") && !text.contains(KEY), "{text}");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(within(&["prompt", "anything", "--", ACP, "replay", "log"]).1, "… and …\n");
    let (status, report, _) = within(&["check", "--recording", "log"]);
    assert!(status == 0 && report.contains("pass    TURN-1"), "{report}");

    within(&recorded);
    assert_eq!(std::fs::read_to_string(folder.path().join("log.1")).unwrap(), text);
    std::fs::write(&file, text.replace("end_turn", "tired")).unwrap();
    let (status, report, _) = within(&["check", "--recording", "log"]);
    assert!(status == 1 && report.contains("from the agent"), "{report}");
}

#[test]
fn what_is_no_message_is_recorded_from_either_side() {
    let agent = Script::new()
        .on("initialize", ["echo banner".into(), result(json!({ "protocolVersion": 1 }))]);
    let file = agent.folder.path().join("log");
    let hello = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":1}}"#;
    assert_eq!(
        run(agent.under(&["record", file.to_str().unwrap()]), &format!("noise\n{hello}\n")).0,
        0
    );
    let text = std::fs::read_to_string(file).unwrap();
    assert!(
        text.contains(r#""client","frame":"noise""#)
            && text.contains(r#""agent","frame":"banner""#),
        "{text}"
    );
}

#[test]
fn version_2_is_recorded_replayed_and_checked() {
    let folder = tempfile::tempdir().unwrap();
    let (file, agent) = (folder.path().join("log"), test_agent());
    let (file, agent) = (file.to_str().unwrap(), agent.to_str().unwrap());
    let prompt = |words: &str, agent: &[&str]| {
        let mut command = acp(&["prompt", words, "--protocol", "2", "--"]);
        command.args(agent);
        run(command, "").1
    };
    let key = format!("ACP_AUTH_KEY={KEY}");
    let recorder = ["env", &key, ACP, "record", file, "--", agent, "--v2"];
    assert_eq!(prompt(&format!("say {KEY}"), &recorder), format!("say {KEY}\n"));
    assert_eq!(prompt("anything", &[ACP, "replay", file]), "say …\n");
    let (status, report, _) = run(acp(&["check", "--recording", file]), "");
    assert!(status == 0 && report.contains("pass    PROMPT-2"), "{report}");
}
