//! The checker passes a correct agent, and catches each fault in a table of them.

use std::sync::Arc;

use acp_core::Runtime;
use acp_core::agent::{AgentServer, Login, Peer, Tool, Turn};
use acp_core::store::MemoryStore;
use acp_core::transport::{InMemory, Inbound, in_memory};
use acp_core::types::{AuthMethodAgent, SessionMode, SessionModeState, StopReason, ToolKind};
use acp_testkit::check::*;
use acp_testkit::{Sim, Value, json};
use futures_util::future::select;
use futures_util::{SinkExt, StreamExt};

/// Changes a frame on its way, in either direction, and returns the frames to pass on.
type Fault = fn(Value) -> Vec<Value>;

fn options() -> Options {
    let mut options = Options::new("/project");
    options.slow_prompt = Some(REFERENCE_SLOW_PROMPT.into());
    options
}

fn check(
    agent: fn(Sim) -> AgentServer,
    options: Options,
    fault: Fault,
    scenarios: &[Scenario],
) -> Report {
    let sim = Sim::new(1);
    let (mut checker, agent) = (Checker::new(options), Arc::new(agent(sim.clone())));
    for scenario in scenarios {
        let ((ours, front), (back, theirs)) = (in_memory(), in_memory());
        let serving = agent.clone().serve(theirs, sim.clone(), Peer::local());
        sim.spawn(Box::pin(async { drop(serving.await) }));
        sim.spawn(Box::pin(tamper(front, back, fault)));
        sim.run(checker.play(scenario, ours, &sim));
    }
    checker.report().clone()
}

/// A string that a fault returns is sent as raw text, and null ends the connection.
async fn tamper(front: InMemory, back: InMemory, fault: Fault) {
    let ((to_checker, from_checker), (to_agent, from_agent)) = (front.split(), back.split());
    let pump = async |mut from: futures_util::stream::SplitStream<_>,
                      mut to: futures_util::stream::SplitSink<InMemory, String>| {
        while let Some(Ok(Inbound::Frame(frame))) = from.next().await {
            let text = || json!(String::from_utf8_lossy(&frame));
            for frame in serde_json::from_slice(&frame).map_or_else(|_| vec![text()], fault) {
                if frame.is_null() {
                    return;
                }
                to.send(frame.as_str().map_or(frame.to_string(), String::from)).await.ok();
            }
        }
    };
    select(Box::pin(pump(from_checker, to_agent)), Box::pin(pump(from_agent, to_checker))).await;
}

fn of_the_specification() -> Vec<Scenario> {
    scenarios().into_iter().filter(|scenario| !scenario.is_own_choice()).collect()
}

/// Replaces what is at `pointer`, in the frames that have it.
fn set(mut frame: Value, pointer: &str, value: Value) -> Vec<Value> {
    frame.pointer_mut(pointer).into_iter().for_each(|old| *old = value.clone());
    vec![frame]
}

fn swap(frame: Value, pointer: &str, old: impl Into<Value>, new: impl Into<Value>) -> Vec<Value> {
    if frame.pointer(pointer) == Some(&old.into()) {
        set(frame, pointer, new.into())
    } else {
        vec![frame]
    }
}

fn lose(frame: Value, pointer: &str, value: impl Into<Value>) -> Vec<Value> {
    if frame.pointer(pointer) == Some(&value.into()) { vec![] } else { vec![frame] }
}

/// Sends `extra` after the frames that have `value` at `pointer`.
fn add(frame: Value, pointer: &str, value: impl Into<Value>, extra: Value) -> Vec<Value> {
    if frame.pointer(pointer) == Some(&value.into()) { vec![frame, extra] } else { vec![frame] }
}

fn twice(frame: Value, pointer: &str, value: impl Into<Value>) -> Vec<Value> {
    add(frame.clone(), pointer, value, frame)
}

fn call(id: Value, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

/// Makes every request of `method` go to the agent as another one.
fn instead(frame: Value, method: &str, other: &str, params: Value) -> Vec<Value> {
    if frame["method"] == method {
        vec![call(frame["id"].clone(), other, params)]
    } else {
        vec![frame]
    }
}

const STOP: &str = "/result/stopReason";
const KIND: &str = "/params/update/sessionUpdate";

fn chunk() -> Value {
    let update = json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": "late" } });
    json!({ "jsonrpc": "2.0", "method": "session/update", "params": { "sessionId": "s", "update": update } })
}

const FAULTS: &[(&str, Fault)] = &[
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
    ("AUTH-2", |it| {
        set(
            it,
            "/result/authMethods",
            json!([{ "id": "a", "name": "A" }, { "id": "a", "name": "B" }]),
        )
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
    ("TOOL-2", |it| twice(it, KIND, "tool_call")),
    ("PERM-2", |it| set(it, "/params/options/1/optionId", json!("allow"))),
    ("CONF-1", |it| set(it, "/result/modes/currentModeId", json!("other"))),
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
    ("EXT-4", |it| swap(it, "/method", "_reference/progress", "reference/progress")),
    ("EXT-5", |it| lose(it, "/method", "_check/unknown")),
    ("EXT-6", |it| if it["method"] == "session/new" && it["id"] == 1 { vec![] } else { vec![it] }),
    ("EXT-8", |it| swap(it, "/error/code", -32601, -32603)),
];

#[test]
fn the_library_keeps_every_rule_and_every_choice_that_a_scenario_shows() {
    let report = check(reference_agent, options(), |frame| vec![frame], &scenarios());
    let shown = scenarios().into_iter().flat_map(|scenario| scenario.rules());
    for rule in RULES.iter().map(|rule| rule.id).chain(shown) {
        assert_eq!(report.verdict(rule), Verdict::Pass, "{rule}: {report:#?}");
    }
}

#[test]
fn a_faulty_agent_fails_each_rule() {
    assert!(RULES.iter().map(|rule| rule.id).eq(FAULTS.iter().map(|(rule, _)| *rule)));
    for (rule, (_, fault)) in RULES.iter().zip(FAULTS) {
        let report = check(reference_agent, options(), *fault, &of_the_specification());
        let finding =
            report.findings().into_iter().find(|finding| finding.rule.id == rule.id).unwrap();
        assert!(finding.verdict == Verdict::Fail && !finding.frames.is_empty(), "{finding:#?}");
        assert!(report.has_failed() || rule.level != Level::Must);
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

#[test]
fn a_newer_method_is_judged_by_its_gate() {
    let status: Fault = |it| {
        let params = json!({ "state": "authenticated" });
        let news = json!({ "jsonrpc": "2.0", "method": "auth/status_update", "params": params });
        add(it, KIND, "tool_call", news)
    };
    let form: Fault = |it| {
        let params =
            json!({ "sessionId": "s", "message": "Who?", "mode": "form", "requestedSchema": {} });
        add(it, KIND, "tool_call", call(json!("e"), "elicitation/create", params))
    };
    for (fault, gate) in [(status, Verdict::Pass), (form, Verdict::Fail)] {
        let report = check(reference_agent, options(), fault, &of_the_specification());
        let verdicts = ["RPC-1", "EXT-4", "INIT-8"].map(|rule| report.verdict(rule));
        assert_eq!(verdicts, [Verdict::Pass, Verdict::Pass, gate]);
    }
}

fn minimal(_: Sim) -> AgentServer {
    AgentServer::new("minimal", "1", async |_: Turn| Ok(StopReason::EndTurn))
}

#[test]
fn what_cannot_be_observed_is_skipped_with_the_reason() {
    let report =
        check(minimal, Options::new("/project"), |frame| vec![frame], &of_the_specification());
    for (rule, reason) in
        [("CANCEL-2", "slow prompt"), ("SESS-6", "session/load"), ("PERM-2", "sent nothing")]
    {
        let finding =
            report.findings().into_iter().find(|finding| finding.rule.id == rule).unwrap();
        assert!(
            finding.verdict == Verdict::Skipped && finding.reason.contains(reason),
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
    assert_eq!(
        check(locked, options, |frame| vec![frame], &of_the_specification()).verdict("TURN-2"),
        Verdict::Pass
    );
}

#[test]
fn a_crash_a_silence_or_a_missing_method_is_not_mistaken_for_a_skip() {
    let faults: [(&str, Fault); 4] = [
        (
            "CANCEL-2",
            |it| if it["method"] == "session/cancel" { vec![Value::Null] } else { vec![it] },
        ),
        ("RPC-2", |it| lose(it, "/method", "session/load")),
        ("INIT-7", |it| swap(it, "/method", "session/prompt", "_other")),
        ("SESS-6", |it| swap(it, KIND, "user_message_chunk", "agent_thought_chunk")),
    ];
    for (rule, fault) in faults {
        assert_eq!(
            check(reference_agent, options(), fault, &of_the_specification()).verdict(rule),
            Verdict::Fail,
            "{rule}"
        );
    }
}

#[test]
fn what_the_specification_allows_is_not_held_against_an_agent() {
    let liberties: [Fault; 2] = [
        |it| lose(it, "/method", "$/cancel_request"),
        |it| {
            if it["params"]["update"]["content"]["text"] == "Done" {
                vec![json!(it.to_string().replace("Done", r"\ud83e"))]
            } else {
                vec![it]
            }
        },
    ];
    for liberty in liberties {
        assert!(
            check(reference_agent, options(), liberty, &of_the_specification())
                .findings()
                .iter()
                .all(|it| it.verdict == Verdict::Pass)
        );
    }
}

/// Starts in a mode in which it edits without asking. Its other mode has the id `other`.
fn eager(other: &str) -> AgentServer {
    let prompt = async |turn: Turn| {
        if turn.session().mode() == Some("eager".into()) {
            let tool = Tool::new("Rewrite main.rs", &()).kind(ToolKind::Edit);
            turn.tool_call(tool).await?.run_unasked(async |_| Ok(())).await?;
        }
        Ok(StopReason::EndTurn)
    };
    let modes = ["eager", other].map(|id| SessionMode::new(id, id));
    let agent = AgentServer::new("eager", "1", prompt).store(MemoryStore::new());
    agent.modes(SessionModeState::new("eager", modes))
}

#[test]
fn an_agent_is_prompted_in_its_asking_mode_and_not_again_once_it_edits_unasked() {
    let check = |agent| check(agent, options(), |frame| vec![frame], &of_the_specification());
    let careful = check(|_| eager("default"));
    assert_eq!((careful.unasked_change(), careful.verdict("TURN-2")), (None, Verdict::Pass));
    let reckless = check(|_| eager("unknown"));
    assert_eq!(
        (reckless.unasked_change(), reckless.verdict("TURN-2")),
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
    assert_eq!(report.verdict("TURN-2"), Verdict::Skipped);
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
