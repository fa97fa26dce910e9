//! The rules of version 2.

use acp_core::agent::{AgentServer, Login, Turn};
use acp_core::types::{AuthMethodAgent, Diff, StopReason, ToolCall};
use acp_testkit::check::v2::{reference_agent, rules, scenarios};
use acp_testkit::check::{Report, Rule, Verdict};
use acp_testkit::{Sim, Value, json};

use crate::tampering::*;

const STOP: &str = "/params/update/stopReason";
const STATE: &str = "/params/update/state";

fn check_with(fault: Fault) -> Report {
    check(reference_agent, options(), fault, &scenarios())
}

fn rules_for_agents() -> impl Iterator<Item = &'static Rule> {
    rules().iter().filter(|rule| !rule.is_for_clients)
}

/// An update for the session that `frame` is about.
fn update_like(frame: &Value, update: Value) -> Value {
    let params = json!({ "sessionId": frame["params"]["sessionId"], "update": update });
    json!({ "jsonrpc": "2.0", "method": "session/update", "params": params })
}

/// Sends `update` after the frames that have `value` at `pointer`.
fn follow(frame: Value, pointer: &str, value: &str, update: Value) -> Vec<Value> {
    let extra = update_like(&frame, update);
    add(frame, pointer, value, extra)
}

/// Sends `extra` in every turn.
fn during(frame: Value, extra: Value) -> Vec<Value> {
    add(frame, STATE, "running", extra)
}

fn said(kind: &str) -> Value {
    json!({ "sessionUpdate": kind, "messageId": "m", "content": { "type": "text", "text": "a" } })
}

fn tool(mut call: Value) -> Value {
    (call["sessionUpdate"], call["toolCallId"]) = (json!("tool_call_update"), json!("t"));
    call
}

fn diff(path: &str, patch: &str) -> Value {
    let (changes, patch) = (
        json!([{ "operation": "modify", "path": path }]),
        json!({ "format": "git_patch", "text": patch }),
    );
    tool(json!({ "content": [{ "type": "diff", "changes": changes, "patch": patch }] }))
}

fn is_echo(frame: &Value) -> bool {
    frame.pointer(KIND).and_then(Value::as_str).is_some_and(|kind| kind.starts_with("user_message"))
}

/// Sets a member of the params of every request of `method`.
fn asking(mut frame: Value, method: &str, member: &str, value: Value) -> Vec<Value> {
    if frame["method"] == method {
        frame["params"][member] = value;
    }
    vec![frame]
}

/// For the rules that the fault for version 1 does not break here.
const FAULTS: &[(&str, Fault)] = &[
    ("RPC-2", |it| twice(it, "/id", 0)),
    ("RPC-5", |it| during(it, json!({ "jsonrpc": "2.0", "method": "_a", "params": 7 }))),
    ("RPC-6", |it| during(it, call(Value::Null, "_a", json!({})))),
    ("RPC-9", |it| follow(it, STATE, "running", diff("notes", "diff --git notes notes"))),
    ("STDIO-2", |it| during(it, json!("{"))),
    ("STDIO-3", |it| during(it, json!("a log line"))),
    ("INIT-4", |it| swap(it, KIND, "tool_call_update", "tool_call")),
    ("INIT-5", |it| set(it, "/result/info", Value::Null)),
    ("INIT-9", |it| swap(it, "/method", "session/list", "_other")),
    ("AUTH-2", |it| {
        let login = json!({ "type": "agent", "methodId": "a", "name": "A" });
        set(it, "/result/authMethods", json!([login, login]))
    }),
    ("AUTH-5", |it| {
        asking(it, "initialize", "capabilities", json!({ "auth": { "terminal": {} } }))
    }),
    ("SESS-6", |it| follow(it, KIND, "replay_complete", said("user_message_chunk"))),
    ("SESS-7", |it| asking(it, "session/resume", "replayFrom", json!({ "type": "start" }))),
    ("SESS-8", |it| instead(it, "session/close", "session/close", json!({ "sessionId": "other" }))),
    ("SESS-11", |mut it| {
        // The answer overtakes the last updates.
        if it["params"]["update"]["stopReason"] == "cancelled" {
            let last =
                std::mem::replace(&mut it, json!({ "jsonrpc": "2.0", "id": 3, "result": {} }));
            return vec![it, last];
        }
        vec![it]
    }),
    ("SESS-12", |it| swap(it, "/params/sessionId", "00000000-0000-4000-8000-000000000000", 0)),
    ("TURN-2", |it| lose(it, STOP, "end_turn")),
    ("TURN-3", |it| {
        let stranger = json!({ "params": { "sessionId": "x" } });
        during(it, update_like(&stranger, said("agent_message_chunk")))
    }),
    ("CONTENT-6", |it| {
        swap(
            it,
            "/params/prompt/0",
            json!({ "type": "_check" }),
            json!({ "type": "text", "text": "a" }),
        )
    }),
    ("CANCEL-2", |it| swap(it, STOP, "cancelled", "error")),
    ("CANCEL-3", |it| follow(it, STOP, "cancelled", said("agent_message_chunk"))),
    ("CANCEL-7", |it| lose(it, "/error/code", -32800)),
    ("CANCEL-9", |it| swap(it, "/error/code", -32800, -32603)),
    ("CANCEL-10", |it| lose(it, "/method", "$/cancel_request")),
    ("TOOL-1", |it| follow(it, STATE, "running", tool(json!({ "status": "in_progress" })))),
    ("TOOL-4", |it| {
        let [started, back] = ["in_progress", "pending"].map(|it| tool(json!({ "status": it })));
        let mut frames = follow(it.clone(), STATE, "running", started);
        frames.extend(follow(it, STATE, "running", back).into_iter().skip(1));
        frames
    }),
    ("TOOL-5", |it| follow(it, STATE, "running", diff("/notes", "diff --git a/notes b/notes"))),
    ("CONF-1", |it| set(it, "/result/configOptions/0/currentValue", json!("no choice"))),
    ("CONF-12", |it| set(it, "/result/configOptions/0/options/1/value", json!("ask"))),
    ("CONF-13", |it| swap(it, "/error/code", -32602, -32603)),
    ("EXT-1", |mut it| {
        if it.pointer(STOP).is_some() {
            it["params"]["update"]["cost"] = json!(1);
        }
        vec![it]
    }),
    ("EXT-9", |it| swap(it, STOP, "end_turn", "tired")),
    ("ELICIT-1", |it| {
        during(it, call(json!("e"), "elicitation/create", json!({ "mode": "form" })))
    }),
    ("PROMPT-1", |it| refuse(it, "messageId", -32603)),
    ("PROMPT-2", |it| if is_echo(&it) { vec![] } else { vec![it] }),
    ("PROMPT-3", |it| {
        if it["id"] == 3 { asking(it, "session/prompt", "prompt", json!(7)) } else { vec![it] }
    }),
    ("PROMPT-4", |it| set(it, "/params/idempotencyKey", Value::Null)),
    ("PROMPT-5", |it| swap(it, "/params/idempotencyKey", "", Value::Null)),
    ("STATE-1", |it| {
        if it.pointer(STATE).is_some_and(|state| state != "idle") { vec![] } else { vec![it] }
    }),
    ("STATE-2", |it| swap(it, STOP, "end_turn", Value::Null)),
    ("STATE-3", |it| lose(it, STATE, "requires_action")),
    ("STATE-4", |mut it| {
        if let Some(state) = it.pointer(STATE) {
            it["params"]["update"]["background"] =
                if state == "idle" { json!([]) } else { Value::Null };
        }
        vec![it]
    }),
    ("REPLAY-1", |it| twice(it, KIND, "replay_complete")),
    ("REPLAY-2", |it| if it.pointer(STOP).is_none() { lose(it, STATE, "idle") } else { vec![it] }),
    ("REPLAY-3", |it| {
        if is_echo(&it) { set(it, "/params/update/messageId", json!("m")) } else { vec![it] }
    }),
    ("REPLAY-4", |it| {
        let chunk = update_like(&it, said("agent_message_chunk"));
        if it.pointer(KIND) == Some(&json!("replay_complete")) { vec![chunk, it] } else { vec![it] }
    }),
    ("REPLAY-5", |it| set(it, "/params/replayFrom/type", json!("start"))),
];

/// PROMPT-1, PROMPT-2, PROMPT-3, PROMPT-4, PROMPT-5, STATE-1, STATE-2, STATE-3, STATE-4, REPLAY-1, REPLAY-2,
/// REPLAY-3, REPLAY-4, REPLAY-5, SESS-11, SESS-12, CONTENT-6, CANCEL-9, CANCEL-10, CONF-13.
#[test]
fn the_library_keeps_every_rule() {
    let report = check_with(|frame| vec![frame]);
    assert!(failures(&report).is_empty() && !report.has_failed(), "{:#?}", failures(&report));
    let unseen =
        rules_for_agents().map(|it| it.id).filter(|id| report.verdict(id) != Verdict::Pass);
    // This agent edits nothing, and the library replays whole messages.
    assert_eq!(unseen.collect::<Vec<_>>(), ["TOOL-5", "REPLAY-4"]);
}

/// TOOL-5.
#[test]
fn the_librarys_patches_fit_their_changes() {
    async fn propose(turn: Turn) -> acp_core::Result<StopReason> {
        let diffs = [Diff::new("/new", "a\n"), Diff::new("/a b", "a\n").with_old_text("b\n")];
        turn.update(ToolCall::new("t", "Propose").with_content(diffs.map(Into::into))).await?;
        Ok(StopReason::EndTurn)
    }
    let agent = |_| AgentServer::new("proposer", "1", propose).protocol_v2();
    let report = check(agent, options(), |frame| vec![frame], &scenarios());
    assert_eq!(report.verdict("TOOL-5"), Verdict::Pass, "{:#?}", failures(&report));
}

#[test]
fn a_faulty_agent_fails_each_rule() {
    for rule in rules_for_agents() {
        let mut faults = FAULTS.iter().chain(crate::v1::FAULTS);
        let (_, fault) = faults.find(|(id, _)| *id == rule.id).expect(rule.id);
        assert_fails(rule, &check_with(*fault));
    }
}

#[test]
fn what_the_specification_allows_is_not_held_against_an_agent() {
    let liberties: [Fault; 6] = [
        |it| {
            let idle = json!({ "sessionUpdate": "state_update", "state": "idle" });
            let greeting = update_like(&json!({ "params": it["result"] }), idle);
            if it["result"].get("sessionId").is_some() { vec![it, greeting] } else { vec![it] }
        },
        |it| twice(it, KIND, "state_update"),
        |it| swap(it, STOP, "end_turn", "_own"),
        |it| follow(it, STATE, "running", json!({ "sessionUpdate": "cursor_update" })),
        |it| follow(it, STOP, "cancelled", diff("/a b", "diff --git /a b /a b\n")),
        |it| {
            let icons = json!([{ "src": "https://example.com/icon" }]);
            let link =
                json!({ "type": "resource_link", "name": "a", "uri": "a:a", "icons": icons });
            let message = json!({ "sessionUpdate": "agent_message", "messageId": "m", "content": [link, { "type": "_own" }] });
            follow(it, STATE, "running", message)
        },
    ];
    for (index, liberty) in liberties.into_iter().enumerate() {
        let report = check_with(liberty);
        assert!(
            failures(&report).is_empty() && !report.has_failed(),
            "{index}: {:#?}",
            failures(&report)
        );
    }
}

#[test]
fn an_agent_of_version_1_is_reported_as_such_whichever_number_it_says() {
    let faults: [(Fault, &[&str]); 2] =
        [(|it| vec![it], &[]), (|it| set(it, "/result/protocolVersion", json!(2)), &["INIT-2"])];
    for (fault, failed) in faults {
        let report = check(acp_testkit::check::reference_agent, options(), fault, &scenarios());
        assert!(
            failures(&report).iter().map(|it| &it.rule.id).eq(failed),
            "{:#?}",
            failures(&report)
        );
        assert!(report.has_failed() && report.other_version() == Some(1));
    }
}

#[test]
fn an_agent_that_needs_a_login_gets_it() {
    fn locked(sim: Sim) -> AgentServer {
        reference_agent(sim)
            .login(Login::new([AuthMethodAgent::new("key", "Key")], async |_, _| Ok(())))
    }
    let report = check(locked, options(), |frame| vec![frame], &scenarios());
    assert_eq!((report.has_failed(), report.needs_login), (false, Some(vec!["key".into()])));

    let mut options = options();
    options.login = Some("key".into());
    let report = check(locked, options, |frame| vec![frame], &scenarios());
    assert!(report.verdict("PROMPT-4") == Verdict::Pass && !report.has_failed(), "{report:#?}");
}

#[test]
fn an_agent_is_prompted_in_its_asking_mode_and_not_again_once_it_edits_unasked() {
    let check = |agent| check(agent, options(), |frame| vec![frame], &scenarios());
    let careful = check(|_| eager("default").protocol_v2());
    assert_eq!((careful.unasked_change(), careful.verdict("TURN-2")), (None, Verdict::Pass));
    assert_eq!(check(|_| eager("unknown").protocol_v2()).unasked_change(), Some("Rewrite main.rs"));
}

#[test]
fn every_rule_is_in_the_docs_with_its_level() {
    let page = include_str!("../../../../docs/rules.md");
    for rule in rules() {
        // The section for version 2 is the last, and overrides the others.
        let row = page.lines().rfind(|line| line.starts_with(&format!("| {} |", rule.id)));
        let level = row.and_then(|row| row.split(" | ").nth(2));
        assert_eq!(level, Some(&*rule.level.to_string()), "{}", rule.id);
    }
}
