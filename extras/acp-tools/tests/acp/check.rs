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

#[test]
fn version_2_is_checked_by_its_own_rules() {
    let only = "PROMPT-4,CANCEL-10,REPLAY";
    let mut check =
        local(&["check", "--protocol", "2", "--only", only, "--tool-prompt", "/choose"]);
    check.arg("--v2");
    let (status, report, _) = run(check, "");
    assert!(status == 0 && report.ends_with("6 passed, 0 failed, 1 skipped\n"), "{report}");
    assert!(run(local(&["check", "--only", only]), "").2.contains("is no rule or group"));
}

#[test]
fn an_agent_of_version_1_gets_one_line_when_version_2_is_checked() {
    let (status, report, complaint) = run(local(&["check", "--protocol", "2"]), "");
    assert_eq!((status, &*report, complaint.lines().count()), (1, "", 1), "{complaint}");
    assert!(complaint.contains("speaks version 1") && complaint.contains("without --protocol"));
}
