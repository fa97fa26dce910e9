//! What a turn shows.

use crate::support::*;

#[test]
fn prompt_prints_the_answer_as_harmless_text_or_as_json() {
    assert_eq!(run(local(&["prompt", "你好\x1b[2J"]), "").1, "你好\\u{1b}[2J\n");
    let (status, lines, _) = run(local(&["prompt", "/stream 2 1", "--json"]), "");
    let events = lines
        .lines()
        .filter(|line| !line.contains("availableCommands"))
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["event"].to_string());
    assert_eq!(
        (status, events.collect::<String>()),
        (0, r#""session""update""update""end""#.into())
    );
    let (status, _, cause) = run(local(&["prompt", "/fail"]), "");
    assert!(status == 1 && cause.contains("as it was asked to"));
}

fn turn(steps: impl IntoIterator<Item = String>, flags: &[&str]) -> (String, String) {
    let agent = Script::new().on("session/prompt", steps);
    let (_, said, notes) = run(agent.under(&[&["prompt", "go"], flags].concat()), "");
    (said, notes)
}

fn tool(kind: &str, id: &str, status: &str, text: &str) -> String {
    let content = json!([{ "type": "content", "content": { "type": "text", "text": text } }]);
    update(
        json!({ "sessionUpdate": kind, "toolCallId": id, "title": id, "status": status, "content": content }),
    )
}

#[test]
fn messages_stand_apart_and_text_behind_the_answer_is_shown() {
    let (start, end) =
        (tool("tool_call", "a", "pending", ""), tool("tool_call_update", "a", "completed", ""));
    let steps = [say("Look"), say("ing."), start, say("Fo"), end, say("und"), end_turn(), say(".")];
    assert_eq!(turn(steps, &[]).0, "Looking.\nFound.\n");
}

#[test]
fn a_tool_has_one_line_at_its_start_and_one_at_its_end() {
    let steps = [
        tool("tool_call", "a", "pending", ""),
        tool("tool_call_update", "a", "in_progress", "one\n"),
        tool("tool_call_update", "a", "failed", "one\nno such\nfile"),
        tool("tool_call_update", "a", "failed", "again"),
        tool("tool_call", "b", "completed", ""),
        tool("tool_call", "a", "pending", ""),
        end_turn(),
    ];
    let expected = "[tool] a (started)\n[tool] a (failed: one no such file)\n[tool] b (completed)\n\
        [tool] a (started)\n[tool] a (not finished)\n";
    assert_eq!(turn(steps, &[]).1, expected);
}

#[test]
fn verbose_adds_thoughts_output_and_stderr() {
    let thought = json!({ "sessionUpdate": "agent_thought_chunk", "content": { "type": "text", "text": "hm\nhm" } });
    let command = json!({ "sessionId": "s", "command": "echo", "args": ["from a terminal"] });
    let wait = r#"read -r line; terminal=${line#*terminalId\":}"#.to_owned()
        + r#"; printf '{"jsonrpc":"2.0","id":"w","method":"terminal/wait_for_exit","params":{"sessionId":"s","terminalId":%s\n' "$terminal"; read -r _"#;
    let steps = [
        "echo logged >&2".into(),
        update(thought),
        tool("tool_call", "a", "in_progress", "one\n"),
        tool("tool_call_update", "a", "completed", "one\ntwo"),
        send(json!({ "id": "c", "method": "terminal/create", "params": command })),
        wait,
        end_turn(),
    ];
    let (quiet, verbose) = (
        turn(steps.clone(), &["--permissions", "allow"]).1,
        turn(steps, &["--permissions", "allow", "-v"]).1,
    );
    for line in
        ["[stderr] logged\n", "[thought] hm\n", "  | one\n", "  | two\n", "  | from a terminal\n"]
    {
        assert!(verbose.contains(line) && !quiet.contains(line), "{line} in {verbose}");
    }
    assert_eq!(verbose.matches("one").count(), 1);
}

#[test]
fn what_was_dropped_is_named_and_an_empty_turn_shows_the_agents_stderr() {
    let bad = update(json!({ "sessionUpdate": "agent_message_chunk", "content": 7 }));
    let (said, notes) = turn(["echo budget spent >&2".into(), bad, end_turn()], &[]);
    assert!(said.is_empty() && notes.contains("[dropped] the notification"), "{notes}");
    assert!(
        notes.contains("no output.\nThe agent's stderr ended with:\n  budget spent"),
        "{notes}"
    );
}

#[test]
fn a_long_silence_says_what_is_waited_for() {
    let agent = Script::new().on("session/prompt", [tool("tool_call", "build", "in_progress", "")]);
    let mut child = agent.under(&["prompt", "go"]).spawn().unwrap();
    read_until(child.stderr.as_mut().unwrap(), "[waiting] for the tool build");
    signal(&child, Signal::TERM);
    child.wait().unwrap();
}

#[test]
fn json_has_each_answer_whole_and_ends_with_the_turns() {
    let answer = json!({ "stopReason": "end_turn", "_meta": { "left": 815 }, "own": true });
    let (lines, _) = turn([result(answer.clone()), say("late")], &["--json"]);
    let lines: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        (&lines[0]["agent"]["protocolVersion"], &lines[0]["answer"]["sessionId"]),
        (&json!(1), &json!("s"))
    );
    assert_eq!(
        (&lines[1]["inTurn"], &lines[2]["answer"], lines.len()),
        (&json!(false), &answer, 3)
    );
}

#[test]
fn subagents_and_notices_get_a_line() {
    let (_, said, notes) = run(local(&["prompt", "/child hello", "-v"]), "");
    assert!(
        said == "done\n" && notes.contains("] hello\n") && notes.contains("(completed)"),
        "{notes}"
    );
    assert!(run(local(&["prompt", "/notice low"]), "").2.contains("[warning] low"));
}

#[test]
fn a_greeting_is_no_part_of_the_answer() {
    let greeter =
        || Script::new().on("session/new", [say("Welcome!"), result(json!({ "sessionId": "s" }))]);
    assert_eq!(run(greeter().under(&["prompt", "- go"]), "").1, "Welcome!\nok\n");
    let opened = result(json!({ "sessionId": "s" }));
    let running_on = Script::new().on("session/new", [say("So: "), opened]);
    assert_eq!(run(running_on.under(&["prompt", "go"]), "").1, "So: ok\n");
    let silent = greeter().on("session/prompt", [end_turn()]);
    assert!(run(silent.under(&["prompt", "go"]), "").2.contains("[empty]"));
}
