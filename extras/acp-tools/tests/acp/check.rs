//! `acp check` against a live agent. The test kit has the tests of each rule.

use crate::support::*;

#[test]
fn check_passes_test_agent_and_fails_what_is_no_agent() {
    let (status, report, _) = run(
        local(&["check", "--json", "--slow-prompt", "/sleep 3000", "--tool-prompt", "/choose"]),
        "",
    );
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let verdict = |id: &str| {
        &report["rules"].as_array().unwrap().iter().find(|rule| rule["id"] == id).unwrap()["verdict"]
    };
    assert_eq!(
        (status, verdict("CANCEL-2").as_str(), verdict("PERM-2").as_str()),
        (0, Some("pass"), Some("pass"))
    );
    let (status, report, _) = run(acp(&["check", "--", "echo", "hello"]), "");
    assert!(status == 1 && report.contains("FAIL    STDIO-3"), "{report}");
}

#[test]
fn a_failure_says_what_was_expected_and_what_came_whatever_the_filter() {
    let agent =
        Script::new().on("session/new", ["echo \"no quota in $PWD\" >&2".into(), error(-32603)]);
    let (status, report, _) = run(agent.under(&["check", "--only", "sess-1", "--cwd", "/"]), "");
    let lines: Vec<_> =
        report.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for line in [
        "FAIL INIT-7 MUST Serve session/new and session/prompt, for as long as the client stays.",
        "In: two-sessions",
        "Expected: a session's id",
        r#"Came: the error {"code":-32603,"message":"no"}"#,
        "Stderr: no quota in /",
    ] {
        assert!(status == 1 && lines.iter().any(|it| it == line), "{line} in {report}");
    }
    assert!(agent.params("initialize").len() == 1 && !report.contains("RPC-1"), "{report}");
    assert!(run(agent.under(&["check", "--only", "NONE"]), "").2.contains("is no rule or group"));
}

#[test]
fn ctrl_c_cancels_the_turn_and_deletes_the_session() {
    let agent = Script::new().offering(json!({ "sessionCapabilities": { "delete": {} } }));
    let agent = agent.on("session/prompt", ["kill -INT $PPID".into()]);
    assert_eq!(run(agent.under(&["check", "--only", "CONTENT-1"]), "").0, 130);
    assert_eq!(
        ["session/cancel", "session/delete"].map(|method| agent.params(method).len()),
        [1, 1]
    );
}
