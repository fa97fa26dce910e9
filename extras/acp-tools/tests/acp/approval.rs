//! Permission requests, and changes that were not asked about.

use crate::support::*;

#[test]
fn prompt_denies_by_default_and_shows_the_input_when_it_asks() {
    let folder = tempfile::tempdir().unwrap();
    let ask = format!("/ask {}/made", folder.path().display());
    for (flags, input, said) in [
        (&[][..], "", "denied\n"),
        (&["--permissions", "ask"], "", "denied\n"),
        (&["--permissions", "ask"], "1\n", "allowed\n"),
    ] {
        assert!(!folder.path().join("made").exists());
        let (_, stdout, stderr) = run(local(&[&["prompt", &ask], flags].concat()), input);
        assert_eq!((&*stdout, stderr.contains("input: [")), (said, !flags.is_empty()));
    }
}

/// Runs `acp prompt` against an agent that, after each line that it reads, prints the next of
/// `replies`. What it has read is in the result, ahead of the command's stderr.
fn scripted(policy: &str, replies: &[&[&str]]) -> (i32, String) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut script = String::new();
    for frames in [&[r#""id":0,"result":{"protocolVersion":1}"#][..]].iter().chain(replies) {
        script += &format!("read -r line; echo \"$line\" >> {:?};", log.path());
        frames.iter().for_each(|it| script += &format!(r#"echo '{{"jsonrpc":"2.0",{it}}}';"#));
    }
    let (status, _, notes) =
        run(acp(&["prompt", "go", "--permissions", policy, "--", "sh", "-c", &script]), "");
    (status, std::fs::read_to_string(log).unwrap() + &notes)
}

#[test]
fn deny_leaves_a_mode_that_does_not_ask_and_fails_at_an_unasked_edit() {
    let created = r#""id":1,"result":{"sessionId":"s","modes":{"currentModeId":"auto","availableModes":[{"id":"auto","name":""},{"id":"ask","name":""}]}}"#;
    let update = |body: &str| {
        format!(
            r#""method":"session/update","params":{{"sessionId":"s","update":{{"toolCallId":"t",{body}}}}}"#
        )
    };
    let announced =
        update(r#""sessionUpdate":"tool_call","title":"Remove main.rs","kind":"delete""#);
    let completed = update(r#""sessionUpdate":"tool_call_update","status":"completed""#);
    let ended = r#""id":3,"result":{"stopReason":"end_turn"}"#;
    let (status, log) = scripted(
        "deny",
        &[&[created], &[r#""id":2,"result":{}"#], &[&announced, &completed], &[ended]],
    );
    for expected in
        [r#""modeId":"ask""#, "session/cancel", "[mode] ask", "was cancelled: Remove main.rs"]
    {
        assert!(status == 1 && log.contains(expected), "{log}");
    }
}

#[test]
fn deny_sends_no_prompt_to_an_agent_that_stays_in_its_mode() {
    let options = r#""configOptions":[{"id":"m","name":"","category":"mode","type":"select","currentValue":"auto","options":[{"value":"auto","name":""},{"value":"ask","name":""}]}]"#;
    let created = format!(r#""id":1,"result":{{"sessionId":"s",{options}}}"#);
    let unchanged = format!(r#""id":2,"result":{{{options}}}"#);
    let ended = r#""id":3,"result":{"stopReason":"end_turn"}"#;
    let (status, log) = scripted("deny", &[&[&created], &[&unchanged], &[ended]]);
    assert!(
        status == 1 && log.contains("stays in \"auto\"") && !log.contains("session/prompt"),
        "{log}"
    );
}

#[test]
fn allow_never_widens_to_always_and_says_so() {
    let question = r#""id":"q","method":"session/request_permission","params":{"sessionId":"s","toolCall":{"toolCallId":"t"},"options":[{"optionId":"yes","name":"","kind":"allow_always"},{"optionId":"no","name":"","kind":"reject_always"}]}"#;
    let (created, ended) =
        (r#""id":1,"result":{"sessionId":"s"}"#, r#""id":2,"result":{"stopReason":"end_turn"}"#);
    let (_, log) = scripted("allow", &[&[created], &[question], &[ended]]);
    assert!(log.contains(r#""optionId":"no""#) && log.contains("only to allow always"), "{log}");
}

#[test]
fn a_subagent_is_answered_and_watched_like_its_parent() {
    let update = |session: &str, body: &str| {
        format!(
            r#""method":"session/update","params":{{"sessionId":"{session}","update":{{{body}}}}}"#
        )
    };
    let announced = update("s", r#""sessionUpdate":"subagent_update","sessionId":"kid""#);
    let question = |session: &str| {
        format!(
            r#""id":"q","method":"session/request_permission","params":{{"sessionId":"{session}","toolCall":{{"toolCallId":"t"}},"options":[{{"optionId":"yes","name":"","kind":"allow_once"}}]}}"#
        )
    };
    let edited = update(
        "kid",
        r#""sessionUpdate":"tool_call","toolCallId":"t","title":"Edit","kind":"edit","status":"completed""#,
    );
    let (created, ended) =
        (r#""id":1,"result":{"sessionId":"s"}"#, r#""id":2,"result":{"stopReason":"end_turn"}"#);

    let (_, log) = scripted("allow", &[&[created], &[&announced, &question("kid")], &[ended]]);
    assert!(log.contains(r#""optionId":"yes""#), "{log}");
    // The parent's question is about another call of the same id.
    let (status, log) =
        scripted("deny", &[&[created], &[&announced, &question("s")], &[&edited], &[ended]]);
    assert!(status == 1 && log.contains("was cancelled: Edit"), "{log}");
}

#[test]
fn a_question_shows_the_changed_lines_and_not_the_file() {
    let old: String = (0..500).map(|number| format!("line {number}\n")).collect();
    let new = old.replace("line 250", "line \x1b250");
    let diff = json!({ "type": "diff", "path": "/a", "oldText": old, "newText": new });
    let call = json!({ "toolCallId": "t", "title": "Edit", "rawInput": { "text": new }, "content": [diff] });
    let options = json!([{ "optionId": "yes", "name": "Yes", "kind": "allow_once" }]);
    let params = json!({ "sessionId": "s", "toolCall": call, "options": options });
    let question =
        send(json!({ "id": "q", "method": "session/request_permission", "params": params }));
    let agent = Script::new().on("session/prompt", [question, "read -r _".into(), end_turn()]);
    let (_, _, notes) = run(agent.under(&["prompt", "go", "--permissions", "ask"]), "1\n");
    assert!(notes.contains("   line 249\n  -line 250\n  +line \\u{1b}250\n"), "{notes}");
    assert!(notes.len() < 600 && notes.contains("[permission] Yes"), "{notes}");
}

#[test]
fn deny_fails_at_an_edit_that_completes_behind_the_answer() {
    let edit = json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "title": "Edit", "kind": "edit", "status": "completed" });
    let agent = Script::new().on("session/prompt", [end_turn(), update(edit)]);
    assert_eq!(run(agent.under(&["prompt", "go"]), "").0, 1);
}
