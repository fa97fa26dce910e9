//! The rules of version 1.

use std::sync::Arc;

use acp_core::agent::{AgentServer, Login, Turn};
use acp_core::types::{AuthMethodAgent, StopReason};
use acp_testkit::check::*;
use acp_testkit::{Sim, Value, json};

use crate::tampering::*;

fn of_the_specification() -> Vec<Scenario> {
    scenarios().into_iter().filter(|scenario| !scenario.is_own_choice()).collect()
}

const STOP: &str = "/result/stopReason";

fn chunk() -> Value {
    let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": "late" } });
    json!({ "jsonrpc": "2.0", "method": "session/update", "params": { "sessionId": "s", "update": update } })
}

fn update(update: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": "session/update", "params": { "sessionId": "s", "update": update } })
}

/// Has the agent believe that the client offers what is at `pointer`.
fn overreach(mut frame: Value, pointer: &str, value: Value) -> Vec<Value> {
    if frame["method"] == "initialize" {
        let capabilities = &mut frame["params"]["clientCapabilities"];
        *pointer.split('/').fold(capabilities, |within, name| &mut within[name]) = value;
    }
    vec![frame]
}

pub(crate) const FAULTS: &[(&str, Fault)] = &[
    ("RPC-1", |it| set(it, "/params/update/content/text", json!(7))),
    ("RPC-2", |it| twice(it, STOP, "end_turn")),
    ("RPC-3", |it| swap(it, "/error/code", -32601, "unknown")),
    ("RPC-4", |mut it| {
        if it["method"] == "_check/unknown" && it.get("id").is_none() {
            it["id"] = Value::Null;
        }
        vec![it]
    }),
    ("RPC-5", |it| {
        add(it, STOP, "end_turn", json!({ "jsonrpc": "2.0", "method": "_a", "params": 7 }))
    }),
    ("RPC-6", |it| add(it, KIND, "tool_call", call(json!(0.5), "_a", json!({})))),
    ("RPC-7", |it| if it["error"]["code"] == -32700 { set(it, "/id", json!(0)) } else { vec![it] }),
    ("RPC-8", |it| set(it, "/error/message", json!("a\nstack trace"))),
    ("RPC-9", |it| set(it, "/params/update/locations/0/path", json!("notes"))),
    ("STDIO-2", |it| add(it, KIND, "tool_call", json!("{"))),
    ("STDIO-3", |it| add(it, KIND, "tool_call", json!("a log line"))),
    ("INIT-2", |it| set(it, "/result/protocolVersion", json!(65535))),
    ("INIT-5", |it| set(it, "/result/agentInfo", Value::Null)),
    ("INIT-7", |it| swap(it, "/method", "session/new", "_other")),
    ("INIT-8", |it| {
        add(
            it,
            KIND,
            "tool_call",
            call(json!("r"), "fs/read_text_file", json!({ "sessionId": "s", "path": "/a" })),
        )
    }),
    ("INIT-9", |it| swap(it, "/method", "session/load", "_other")),
    ("AUTH-2", |it| {
        set(
            it,
            "/result/authMethods",
            json!([{ "id": "a", "name": "A" }, { "id": "a", "name": "B" }]),
        )
    }),
    ("AUTH-5", |it| overreach(it, "auth/terminal", json!(true))),
    ("AUTH-9", |it| {
        let refusal = json!({ "jsonrpc": "2.0", "id": it["id"], "error": { "code": -32000, "message": "no" } });
        vec![if it["result"].get("state").is_some() { refusal } else { it }]
    }),
    ("SESS-1", |it| set(it, "/result/sessionId", json!("always the same"))),
    ("SESS-6", |it| lose(it, KIND, "user_message_chunk")),
    ("SESS-7", |it| swap(it, "/method", "session/resume", "session/load")),
    ("SESS-8", |it| instead(it, "session/close", "session/close", json!({ "sessionId": "other" }))),
    ("LIST-1", |it| {
        swap(it, "/result/sessions", json!([]), json!([{ "sessionId": "s", "cwd": "/elsewhere" }]))
    }),
    ("LIST-3", |it| set(it, "/params/cursor", Value::Null)),
    ("LIST-6", |it| set(it, "/result/sessions/0/updatedAt", json!("yesterday"))),
    ("DEL-1", |it| instead(it, "session/delete", "session/list", json!({}))),
    ("DEL-2", |it| swap(it, "/params/sessionId", "00000000-0000-4000-8000-000000000000", 0)),
    ("TURN-2", |it| swap(it, STOP, "end_turn", "done")),
    ("TURN-3", |it| add(it, KIND, "tool_call", chunk())),
    ("CONTENT-1", |it| swap(it, "/params/prompt/1/type", "resource_link", "unsupported")),
    ("CANCEL-1", |it| lose(it, "/method", "session/cancel")),
    ("CANCEL-2", |it| swap(it, STOP, "cancelled", "end_turn")),
    ("CANCEL-3", |it| add(it, STOP, "cancelled", chunk())),
    ("CANCEL-7", |it| lose(it, STOP, "cancelled")),
    ("TOOL-1", |it| swap(it, "/params/update/status", "failed", "in_progress")),
    ("TOOL-2", |it| twice(it, KIND, "tool_call")),
    ("PERM-2", |it| set(it, "/params/options/1/optionId", json!("allow"))),
    ("CONF-1", |it| set(it, "/result/modes/currentModeId", Value::Null)),
    (
        "CONF-2",
        |it| if it["id"] == 2 { set(it, "/result/configOptions", json!([])) } else { vec![it] },
    ),
    ("CONF-3", |it| {
        set(
            it,
            "/result/configOptions",
            json!([{ "id": "a", "name": "A", "type": "boolean", "currentValue": true }]),
        )
    }),
    ("CONF-12", |it| set(it, "/result/modes/availableModes/1/id", json!("ask"))),
    ("EXT-1", |it| {
        swap(
            it,
            "/result",
            json!({ "stopReason": "end_turn" }),
            json!({ "stopReason": "end_turn", "cost": 1 }),
        )
    }),
    ("EXT-4", |it| swap(it, "/method", "_reference/progress", "reference/progress")),
    ("EXT-5", |it| lose(it, "/method", "_check/unknown")),
    ("EXT-6", |it| if it["method"] == "session/new" && it["id"] == 1 { vec![] } else { vec![it] }),
    ("EXT-8", |it| swap(it, "/error/code", -32601, -32603)),
    ("ELICIT-1", |it| {
        let form =
            json!({ "sessionId": "s", "message": "Who?", "mode": "form", "requestedSchema": {} });
        add(it, KIND, "tool_call", call(json!("e"), "elicitation/create", form))
    }),
    ("ELICIT-2", |it| {
        if it["method"] == "elicitation/create" {
            set(it, "/params/sessionId", json!("x"))
        } else {
            vec![it]
        }
    }),
    ("NOTICE-1", |it| add(it, KIND, "tool_call", update(json!({ "sessionUpdate": "notice" })))),
    ("COMPACT-1", |it| {
        add(it, KIND, "tool_call", update(json!({ "sessionUpdate": "compaction_update" })))
    }),
    ("PLAN-3", |it| add(it, KIND, "tool_call", update(json!({ "sessionUpdate": "plan_removed" })))),
    ("SUB-1", |it| {
        add(it, KIND, "tool_call", update(json!({ "sessionUpdate": "session_message" })))
    }),
    ("SUB-2", |it| {
        let mut early = chunk();
        early["params"]["sessionId"] = it["params"]["update"]["sessionId"].clone();
        if it.pointer(KIND) == Some(&json!("subagent_update")) { vec![early, it] } else { vec![it] }
    }),
    ("SYS-3", |it| set(it, "/params/systemPrompt/mode", json!("append"))),
    ("TITLE-1", |it| set(it, "/result/sessions/0/title", json!("another"))),
    ("TITLE-2", |it| swap(it, "/error/code", -32002, -32603)),
];

fn rules_for_agents() -> impl Iterator<Item = &'static Rule> {
    RULES.iter().filter(|rule| !rule.is_for_clients)
}

#[test]
fn the_library_keeps_every_rule_and_every_choice_that_a_scenario_shows() {
    let report = check(reference_agent, options(), |frame| vec![frame], &scenarios());
    let shown = scenarios().into_iter().flat_map(|scenario| scenario.rules());
    for rule in rules_for_agents().map(|rule| rule.id).chain(shown) {
        // The checker offers nothing that this rule covers, so it can only fail.
        let expected = if rule == "INIT-8" { Verdict::Skipped } else { Verdict::Pass };
        assert_eq!(report.verdict(rule), expected, "{rule}: {:#?}", failures(&report));
    }
}

#[test]
fn a_faulty_agent_fails_each_rule() {
    assert!(rules_for_agents().map(|rule| rule.id).eq(FAULTS.iter().map(|(rule, _)| *rule)));
    for (rule, (_, fault)) in rules_for_agents().zip(FAULTS) {
        assert_fails(rule, &check(reference_agent, options(), *fault, &of_the_specification()));
    }
}

#[test]
fn only_a_must_fails_the_run() {
    let report = check(
        reference_agent,
        options(),
        |it| set(it, "/result/agentInfo", Value::Null),
        &of_the_specification(),
    );
    assert!(report.verdict("INIT-5") == Verdict::Fail && !report.has_failed());
}

#[test]
fn an_agent_that_also_speaks_a_later_version_may_answer_in_its_shape() {
    let later: Fault = |mut frame| {
        if frame["result"].get("protocolVersion").is_some() {
            frame["result"] = json!({ "protocolVersion": 2, "authMethods": [{ "methodId": "a" }] });
        }
        vec![frame]
    };
    let mut asking_for_more = scenarios();
    asking_for_more.retain(|scenario| json!(scenario).to_string().contains("65535"));
    let report = check(reference_agent, options(), later, &asking_for_more);
    assert_eq!(["INIT-2", "RPC-1"].map(|rule| report.verdict(rule)), [Verdict::Pass; 2]);
}

fn minimal(_: Sim) -> AgentServer {
    AgentServer::new("minimal", "1", async |_: Turn| Ok(StopReason::EndTurn))
}

#[test]
fn what_cannot_be_observed_is_skipped_with_the_reason() {
    let report =
        check(minimal, Options::new("/project"), |frame| vec![frame], &of_the_specification());
    for (rule, reason) in
        [("CANCEL-2", "slow prompt"), ("SESS-6", "session/load"), ("PERM-2", "nothing came")]
    {
        let finding =
            report.findings().into_iter().find(|finding| finding.rule.id == rule).unwrap();
        assert!(
            finding.verdict == Verdict::Skipped && finding.evidence.reason.contains(reason),
            "{finding:?}"
        );
    }
    assert!(!report.has_failed());
}

#[test]
fn an_agent_that_needs_a_login_is_reported_as_such() {
    let locked = |sim| {
        minimal(sim).login(Login::new([AuthMethodAgent::new("key", "Key")], async |_, _| Ok(())))
    };
    let report =
        check(locked, Options::new("/project"), |frame| vec![frame], &of_the_specification());
    assert_eq!(
        (report.verdict("TURN-2"), report.has_failed(), report.needs_login),
        (Verdict::Skipped, false, Some(vec!["key".into()]))
    );

    let mut options = Options::new("/project");
    options.login = Some("key".into());
    let report = check(locked, options, |frame| vec![frame], &of_the_specification());
    assert!(
        report.verdict("TURN-2") == Verdict::Pass && failures(&report).is_empty(),
        "{:#?}",
        failures(&report)
    );
}

#[test]
fn a_scenario_that_cannot_get_started_or_go_on_fails_the_run() {
    let faults: [(&str, Fault); 13] = [
        ("INIT-7", |it| add(it, STOP, "end_turn", Value::Null)),
        ("INIT-9", |it| swap(it, "/method", "session/set_mode", "_other")),
        ("SESS-7", |it| {
            if it["id"] == 3 && it["result"].is_object() {
                vec![it, update(json!({ "sessionUpdate": "user_message_chunk" }))]
            } else {
                vec![it]
            }
        }),
        (
            "CANCEL-2",
            |it| if it["method"] == "session/cancel" { vec![Value::Null] } else { vec![it] },
        ),
        ("RPC-2", |it| lose(it, "/method", "session/load")),
        ("INIT-7", |it| refuse(it, "sessionId", -32603)),
        // Without a way to log in, this code is any server error.
        ("INIT-7", |it| {
            refuse(set(it, "/result/authMethods", json!([])).remove(0), "sessionId", -32000)
        }),
        ("TURN-2", |it| refuse(it, "stopReason", -32603)),
        ("INIT-9", |it| instead(it, "session/load", "session/load", json!({}))),
        ("INIT-9", |it| swap(it, "/method", "session/resume", "_other")),
        ("INIT-9", |it| refuse(it, "sessions", -32603)),
        ("INIT-9", |it| swap(it, "/method", "session/delete", "_other")),
        ("SESS-6", |it| swap(it, KIND, "user_message_chunk", "agent_thought_chunk")),
    ];
    for (index, (rule, fault)) in faults.into_iter().enumerate() {
        let report = check(reference_agent, options(), fault, &of_the_specification());
        assert!(
            report.verdict(rule) == Verdict::Fail && report.has_failed(),
            "{index}: {:#?}",
            failures(&report)
        );
    }
}

#[test]
fn an_agent_that_ends_every_turn_as_cancelled_fails() {
    let report = check(
        minimal,
        options(),
        |it| swap(it, STOP, "end_turn", "cancelled"),
        &of_the_specification(),
    );
    assert_eq!(report.verdict("TURN-2"), Verdict::Fail);
}

#[test]
fn another_version_or_a_failed_login_fails_the_run_although_no_rule_does() {
    let later = check(
        minimal,
        options(),
        |it| set(it, "/result/protocolVersion", json!(2)),
        &of_the_specification(),
    );
    let mut options = options();
    options.login = Some("absent".into());
    let locked_out = check(reference_agent, options, |it| vec![it], &of_the_specification());
    for (report, cause) in [(later, "version 2"), (locked_out, "the login got the error")] {
        assert!(failures(&report).is_empty() && report.has_failed(), "{:#?}", failures(&report));
        assert!(report.obstacle.unwrap().contains(cause));
    }
}

#[test]
fn what_the_specification_allows_is_not_held_against_an_agent() {
    let liberties: [Fault; 11] = [
        |it| {
            let mut greeting = chunk();
            greeting["params"]["sessionId"] = it["result"]["sessionId"].clone();
            if it["id"] == 1 && it["result"].get("sessionId").is_some() {
                vec![it, greeting]
            } else {
                vec![it]
            }
        },
        |it| set(it, "/result/sessions/0/updatedAt", json!("2026-01-01T10:00Z")),
        |it| lose(swap(it, STOP, "end_turn", "refusal").remove(0), KIND, "user_message_chunk"),
        |mut it| {
            if it["id"] == 3 && it["result"].get("modes").is_some() {
                it["result"]["sessionId"] = json!("s");
            }
            vec![it]
        },
        |it| lose(it, "/method", "$/cancel_request"),
        |it| {
            if it["params"]["update"]["content"]["text"] == "Done" {
                vec![json!(it.to_string().replace("Done", r"\ud83e"))]
            } else {
                vec![it]
            }
        },
        |it| {
            if it["id"] == 3 && it["result"].get("modes").is_some() {
                set(it, "/result", Value::Null)
            } else {
                vec![it]
            }
        },
        |it| set(it, "/result/configOptions/0/options/0/value", json!("not the current one")),
        |it| {
            let params = json!({ "state": "authenticated" });
            add(
                it,
                KIND,
                "tool_call",
                json!({ "jsonrpc": "2.0", "method": "auth/status_update", "params": params }),
            )
        },
        |it| {
            add(it, KIND, "tool_call", json!({ "jsonrpc": "2.0", "method": "quota/status_update" }))
        },
        |mut it| {
            if it.pointer(STOP).is_some() {
                it["result"]["usage"] =
                    json!({ "totalTokens": 2, "inputTokens": 1, "outputTokens": 1 });
            }
            vec![it]
        },
    ];
    for (index, liberty) in liberties.into_iter().enumerate() {
        let report = check(reference_agent, options(), liberty, &of_the_specification());
        assert!(
            failures(&report).is_empty() && !report.has_failed(),
            "{index}: {:#?}",
            failures(&report)
        );
    }
}

#[test]
fn an_agent_may_load_only_sessions_that_are_not_open() {
    let sim = Sim::new(1);
    let load = scenarios().into_iter().find(|scenario| scenario.name == "load").unwrap();
    let (mut checker, agent) = (Checker::new(options()), Arc::new(reference_agent(sim.clone())));
    let mut faults: Vec<Fault> =
        vec![|it| vec![it], |it| instead(it, "session/load", "session/load", json!({}))];
    let connect = async || Ok(connect(&agent, faults.pop().unwrap(), &sim));
    sim.run(checker.play(&load, connect, &sim)).unwrap();
    assert!(faults.is_empty() && checker.report().verdict("SESS-6") == Verdict::Pass);
}

#[test]
fn an_agent_is_prompted_in_its_asking_mode_and_not_again_once_it_edits_unasked() {
    let check = |agent| check(agent, options(), |frame| vec![frame], &of_the_specification());
    let careful = check(|_| eager("default"));
    assert_eq!((careful.unasked_change(), careful.verdict("TURN-2")), (None, Verdict::Pass));
    let reckless = check(|_| eager("unknown"));
    assert_eq!(
        (reckless.unasked_change(), reckless.verdict("CONTENT-1")),
        (Some("Rewrite main.rs"), Verdict::Skipped)
    );
}

#[test]
fn an_agent_that_answers_with_its_old_mode_is_not_prompted() {
    let stay = |mut frame: Value| {
        if frame["id"] == "session/set_config_option" && frame["result"].is_object() {
            frame["result"]["configOptions"][0]["currentValue"] = json!("eager");
        }
        vec![frame]
    };
    let report = check(|_| eager("default"), options(), stay, &of_the_specification());
    assert_eq!(
        ["TURN-2", "INIT-9"].map(|it| report.verdict(it)),
        [Verdict::Skipped, Verdict::Fail]
    );
}

#[test]
fn a_windows_folder_is_sent_without_its_verbatim_prefix() {
    let agent = |_| {
        AgentServer::new("picky", "1", async |turn: Turn| {
            let cwd = turn.session().roots().cwd.to_str();
            assert!(matches!(cwd, Some(r"C:\project" | r"\\host\share")), "{cwd:?}");
            Ok(StopReason::EndTurn)
        })
    };
    for cwd in [r"\\?\C:\project", r"\\?\UNC\host\share"] {
        let report = check(agent, Options::new(cwd), |frame| vec![frame], &of_the_specification());
        assert_eq!(report.verdict("TURN-2"), Verdict::Pass, "{cwd}");
    }
}

#[test]
fn a_schema_failure_names_the_member() {
    let fault = |it| set(it, "/params/update/content/text", json!(7));
    let report = check(reference_agent, options(), fault, &of_the_specification());
    assert!(
        failures(&report)[0].evidence.reason.contains("/update/content/text"),
        "{:#?}",
        failures(&report)
    );
}
