//! Both sides of a recording are held to the rules.

use acp_testkit::check::{RULES, Report, Verdict, check_recording, v2};

/// A legal conversation. Each line has its time, its sender and the frame's members.
const LEGAL: &str = r#"
0 client "id":0,"method":"initialize","params":{"protocolVersion":1,"clientInfo":{"name":"c","version":"1"},"clientCapabilities":{"auth":{"terminal":true}}}
0 agent "id":0,"result":{"protocolVersion":1,"agentInfo":{"name":"a","version":"1"},"authMethods":[{"id":"key","name":""},{"type":"terminal","id":"tty","name":""}],"agentCapabilities":{"loadSession":true,"promptCapabilities":{"image":true},"sessionCapabilities":{"systemPrompt":{}}}}
1 client "id":1,"method":"authenticate","params":{"methodId":"key"}
1 agent "id":1,"result":null
2 client "id":2,"method":"session/new","params":{"cwd":"/a","mcpServers":[],"systemPrompt":{"mode":"append","content":[{"type":"text","text":"a"}]}}
2 agent "id":2,"result":{"sessionId":"s"}
3 client "id":3,"method":"session/prompt","params":{"prompt":[{"type":"image","data":"","mimeType":"image/png"}],"sessionId":"s"}
3 agent "method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"live"}}}
3 agent "id":3,"method":"session/request_permission","params":{"sessionId":"s","toolCall":{"toolCallId":"t"},"options":[{"optionId":"yes","name":"","kind":"allow_once"}]}
4 client "method":"session/cancel","params":{"sessionId":"s"}
6 client "id":3,"result":{"outcome":{"outcome":"cancelled"}}
6 agent "id":3,"result":{"stopReason":"cancelled"}
7 client "id":4,"method":"session/load","params":{"sessionId":"s","cwd":"/a","mcpServers":[]}
7 agent "method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"old"}}}
7 agent "id":4,"result":{}
"#;

fn check(conversation: &str) -> Report {
    let line = |line: &str| {
        let [time, from, members] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let frame = if members.contains(':') {
            format!(r#"{{"jsonrpc":"2.0",{members}}}"#)
        } else {
            members.into()
        };
        format!(r#"{{"time":{time},"from":"{from}","frame":{frame}}}"#) + "\n"
    };
    check_recording(&conversation.trim().lines().map(line).collect::<String>().parse().unwrap())
}

fn failed(report: &Report) -> Vec<&'static str> {
    let findings = report.findings().into_iter();
    findings.filter(|it| it.verdict == Verdict::Fail).map(|it| it.rule.id).collect()
}

#[test]
fn a_legal_recording_shows_every_rule_for_clients() {
    let report = check(LEGAL);
    assert!(failed(&report).is_empty() && !report.has_failed(), "{report:#?}");
    for rule in RULES.iter().filter(|rule| rule.is_for_clients) {
        assert_eq!(report.verdict(rule.id), Verdict::Pass, "{}", rule.id);
    }
}

#[test]
fn each_fault_is_found_with_its_line_and_its_sender() {
    let selected = r#""outcome":"selected","optionId":"yes""#;
    let late = LEGAL.lines().find_map(|line| line.strip_prefix("3 agent ")).unwrap();
    for (rule, place, old, new) in [
        ("STDIO-4", "line 3, from the client", "\n1 client", "\n1 client \"noise\"\n1 client"),
        (
            "INIT-1",
            "line 1, from the client",
            "\n0 client",
            "\n0 client \"method\":\"session/cancel\",\"params\":{\"sessionId\":\"s\"}\n0 client",
        ),
        ("AUTH-1", "line 3, from the client", r#""methodId":"key""#, r#""methodId":"x""#),
        ("AUTH-6", "line 3, from the client", r#""methodId":"key""#, r#""methodId":"tty""#),
        ("SYS-1", "line 5, from the client", "append", "override"),
        ("RPC-9", "line 5, from the client", r#""/a""#, r#""a""#),
        ("TURN-1", "line 7, from the client", r#"}],"sessionId":"s""#, r#"}],"sessionId":"x""#),
        ("CONTENT-2", "line 7, from the client", r#""image":true"#, r#""image":false"#),
        ("CANCEL-4", "line 11, from the client", r#""outcome":"cancelled""#, selected),
        (
            "PERM-1",
            "line 11, from the client",
            r#""outcome":"cancelled""#,
            r#""outcome":"selected","optionId":"x""#,
        ),
        ("INIT-8", "line 13, from the client", r#""loadSession":true"#, r#""loadSession":false"#),
        (
            "CANCEL-2",
            "line 12, from the agent",
            r#""stopReason":"cancelled""#,
            r#""stopReason":"end_turn""#,
        ),
        (
            "TURN-2",
            "line 12, from the agent",
            r#""stopReason":"cancelled""#,
            r#""stopReason":"tired""#,
        ),
        (
            "INIT-7",
            "line 6, from the agent",
            r#""result":{"sessionId":"s"}"#,
            r#""error":{"code":-32601,"message":"no"}"#,
        ),
        (
            "INIT-9",
            "line 15, from the agent",
            r#"4,"result":{}"#,
            r#"4,"error":{"code":-32601,"message":"no"}"#,
        ),
        (
            "CANCEL-3",
            "line 13, from the agent",
            "\n7 client",
            &format!("\n6.1 agent {late}\n7 client"),
        ),
        (
            "SESS-6",
            "line 16, from the agent",
            r#"4,"result":{}"#,
            &format!("4,\"result\":{{}}\n7.1 agent {}", late.replace("agent_", "user_")),
        ),
        (
            "CANCEL-2",
            "line 12, from the agent",
            r#"6 agent "id":3,"result":{"stopReason":"cancelled"}"#,
            r#"4.1 agent "id":3,"error":{"code":1,"message":"AbortError"}"#,
        ),
        (
            "SESS-6",
            "line 15, from the agent",
            r#"agent_message_chunk","content":{"type":"text","text":"old"#,
            r#"user_message_chunk","content":{"type":"text","text":"old"#,
        ),
    ] {
        let findings = check(&LEGAL.replacen(old, new, 1)).findings();
        let finding = findings.iter().find(|finding| finding.rule.id == rule).unwrap();
        assert_eq!((finding.verdict, &*finding.evidence.place), (Verdict::Fail, place), "{rule}");
    }
}

#[test]
fn answers_that_crossed_a_cancel_are_no_fault() {
    let crossed = LEGAL
        .replace("\n6 ", "\n4.1 ")
        .replace(r#""outcome":"cancelled""#, r#""outcome":"selected","optionId":"yes""#)
        .replace(r#""stopReason":"cancelled""#, r#""stopReason":"end_turn""#);
    assert_eq!(failed(&check(&crossed)), [""; 0]);
}

#[test]
fn a_cancel_that_is_never_answered_is_a_fault_once_there_was_time() {
    let unanswered =
        LEGAL.replace("6 agent \"id\":3,\"result\":{\"stopReason\":\"cancelled\"}\n", "");
    assert_eq!(check(&unanswered).verdict("CANCEL-2"), Verdict::Skipped);
    assert_eq!(check(&unanswered.replace("\n7 ", "\n700 ")).verdict("CANCEL-2"), Verdict::Fail);
}

#[test]
fn a_client_that_asks_for_a_later_version_is_judged_by_the_agreed_one() {
    assert_eq!(
        failed(&check(&LEGAL.replacen(r#""protocolVersion":1"#, r#""protocolVersion":2"#, 1))),
        [""; 0]
    );
}

#[test]
fn what_belongs_to_the_next_turn_or_to_none_is_no_fault() {
    let said = LEGAL.lines().find_map(|line| line.strip_prefix("3 agent ")).unwrap();
    let prompt =
        r#"client "id":9,"method":"session/prompt","params":{"sessionId":"s","prompt":[]}"#;
    let queued = LEGAL
        .replace("\n6 client", &format!("\n5 {prompt}\n6 client"))
        .replace("\n7 client", &format!("\n6.1 agent {said}\n7 client"));
    let greeted = format!("{LEGAL}7.1 agent {said}");
    let refused =
        LEGAL.replace(r#"4,"result":{}"#, r#"4,"error":{"code":1,"message":"no"}"#) + "8 " + prompt;
    for recording in [queued, greeted, refused] {
        assert_eq!(failed(&check(&recording)), [""; 0], "{recording}");
    }
}

/// As [`LEGAL`], in version 2. `UPDATE` stands for the start of an update in the session.
const LEGAL_V2: &str = r#"
0 client "id":0,"method":"initialize","params":{"protocolVersion":2,"info":{"name":"c","version":"1"},"capabilities":{"auth":{"terminal":{}}}}
0 agent "id":0,"result":{"protocolVersion":2,"info":{"name":"a","version":"1"},"authMethods":[{"type":"agent","methodId":"key","name":""},{"type":"terminal","methodId":"tty","name":""}],"capabilities":{"session":{"prompt":{"image":{}},"mcp":{"stdio":{}},"systemPrompt":{}}}}
1 client "id":1,"method":"auth/login","params":{"methodId":"key"}
1 agent "id":1,"result":{}
2 client "id":2,"method":"session/new","params":{"cwd":"/a","mcpServers":[{"type":"stdio","name":"m","command":"/m"}],"systemPrompt":{"mode":"append","content":[{"type":"text","text":"a"}]}}
2 agent "id":2,"result":{"sessionId":"s"}
3 client "id":3,"method":"session/prompt","params":{"idempotencyKey":"k","prompt":[{"type":"image","data":"","mimeType":"image/png"}],"sessionId":"s"}
3 agent "id":3,"result":{"messageId":"m"}
3 agent UPDATE"user_message","messageId":"m"}}
3 agent UPDATE"state_update","state":"running"}}
3 agent "id":3,"method":"session/request_permission","params":{"sessionId":"s","title":"t","options":[{"optionId":"yes","name":"","kind":"allow_once"}]}
3 client "id":4,"method":"session/prompt","params":{"sessionId":"s","prompt":[{"type":"text","text":"held"}]}
4 client "method":"session/cancel","params":{"sessionId":"s"}
4 agent "method":"$/cancel_request","params":{"requestId":3}
6 client "id":3,"result":{"outcome":{"outcome":"cancelled"}}
6 agent UPDATE"state_update","state":"idle","stopReason":"cancelled"}}
6 agent "id":4,"error":{"code":-32800,"message":"no"}
7 client "id":5,"method":"session/prompt","params":{"sessionId":"s","idempotencyKey":"k","prompt":[{"type":"text","text":"a"}]}
7 agent "id":5,"result":{"messageId":"m"}
8 client "id":6,"method":"session/resume","params":{"sessionId":"s","cwd":"/a","replayFrom":{"type":"start"}}
8 agent UPDATE"agent_message","messageId":"n","content":[]}}
8 agent UPDATE"agent_message_chunk","messageId":"n","content":{"type":"text","text":"old"}}}
8 agent UPDATE"replay_complete"}}
8 agent UPDATE"state_update","stopReason":"cancelled","state":"idle"}}
8 agent "id":6,"result":{}
9 client "id":7,"method":"session/close","params":{"sessionId":"s"}
9 agent "id":7,"result":{}
"#;

fn check_v2(conversation: &str) -> Report {
    let update =
        r#""method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"#;
    check(&conversation.replace("UPDATE", update))
}

#[test]
fn a_legal_recording_of_version_2_is_held_to_that_versions_rules() {
    let report = check_v2(LEGAL_V2);
    assert!(failed(&report).is_empty() && !report.has_failed(), "{report:#?}");
    let for_clients = v2::rules().iter().filter(|rule| rule.is_for_clients).map(|rule| rule.id);
    for rule in for_clients.chain(["PROMPT-2", "PROMPT-4", "CANCEL-2", "CANCEL-9", "REPLAY-4"]) {
        assert_eq!(report.verdict(rule), Verdict::Pass, "{rule}");
    }
}

#[test]
fn each_fault_in_version_2_is_found_with_its_line_and_its_sender() {
    let (client, agent) = ("from the client", "from the agent");
    let late = r#"agent UPDATE"agent_message","messageId":"n"}}"#;
    let held_is_refused = r#""error":{"code":-32800,"message":"no"}"#;
    for (rule, line, sender, old, new) in [
        ("INIT-4", 3, client, "auth/login", "authenticate"),
        ("AUTH-1", 3, client, r#""methodId":"key"}"#, r#""methodId":"x"}"#),
        ("AUTH-6", 3, client, r#""methodId":"key"}"#, r#""methodId":"tty"}"#),
        ("INIT-8", 5, client, r#""stdio":{}"#, r#""stdio":null"#),
        ("RPC-9", 5, client, r#""/m""#, r#""m""#),
        ("SYS-1", 5, client, "append", "override"),
        ("CONTENT-2", 7, client, r#""image":{}"#, r#""image":null"#),
        (
            "CANCEL-4",
            15,
            client,
            r#""outcome":"cancelled""#,
            r#""outcome":"selected","optionId":"yes""#,
        ),
        ("STATE-1", 16, agent, r#""state":"running""#, r#""state":"idle""#),
        (
            "CANCEL-2",
            16,
            agent,
            r#""cancelled"}}
6 agent "id":4"#,
            r#""end_turn"}}
6 agent "id":4"#,
        ),
        ("CANCEL-9", 17, agent, held_is_refused, r#""result":{"messageId":"late"}"#),
        ("CANCEL-9", 17, agent, "-32800", "-32603"),
        ("CANCEL-3", 18, agent, "\n7 client", &format!("\n6.1 {late}\n7 client")),
        ("PROMPT-4", 19, agent, r#"5,"result":{"messageId":"m""#, r#"5,"result":{"messageId":"o""#),
        ("REPLAY-4", 22, agent, r#","content":[]"#, ""),
        ("REPLAY-1", 23, agent, r#","replayFrom":{"type":"start"}"#, ""),
        ("REPLAY-1", 25, agent, "replay_complete", "_other"),
        ("REPLAY-2", 25, agent, r#"state_update","stopReason""#, r#"_other","stopReason""#),
        ("SESS-8", 27, agent, r#""cancelled","state":"idle""#, r#"null,"state":"running""#),
        ("SESS-11", 28, agent, r#"7,"result":{}"#, &format!("7,\"result\":{{}}\n9 {late}")),
    ] {
        let findings = check_v2(&LEGAL_V2.replacen(old, new, 1)).findings();
        let finding = findings.iter().find(|finding| finding.rule.id == rule).unwrap();
        let found = (finding.verdict, &finding.evidence.place);
        assert_eq!(found, (Verdict::Fail, &format!("line {line}, {sender}")), "{rule}");
    }
}

#[test]
fn the_end_of_a_recording_shows_a_missing_echo_and_work_that_outlives_a_cancel() {
    assert_eq!(failed(&check_v2(&LEGAL_V2.replace("user_message", "_other"))), ["PROMPT-2"]);
    let (unheeded, _) = LEGAL_V2.split_once("\n6 agent").unwrap();
    let unheeded =
        unheeded.lines().filter(|line| !line.contains("held")).collect::<Vec<_>>().join("\n");
    assert_eq!(failed(&check_v2(&unheeded)), [""; 0]);
    assert_eq!(failed(&check_v2(&unheeded.replace("\n6 ", "\n600 "))), ["CANCEL-2"]);
}

#[test]
fn a_retry_from_an_earlier_connection_needs_no_echo() {
    let resumed = LEGAL_V2
        .replace(r#""session/new","params":{"#, r#""session/resume","params":{"sessionId":"s","#)
        .replace(r#"2 agent "id":2,"result":{"sessionId":"s"}"#, "2 agent UPDATE\"state_update\",\"state\":\"running\"}}\n2 agent \"id\":2,\"result\":{}")
        .replace("user_message", "_other");
    assert_eq!(failed(&check_v2(&resumed)), [""; 0]);
    assert_eq!(
        failed(&check_v2(&resumed.replace(r#""idempotencyKey":"k","#, ""))),
        ["PROMPT-1", "PROMPT-2"]
    );
}
