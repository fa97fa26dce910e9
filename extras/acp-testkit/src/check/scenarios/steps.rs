//! The vocabulary in which the scenarios are written: runs of steps, then patterns, then params.

use serde_json::{Value, json};

use crate::check::{Scenario, Step};

pub(super) const SHORT_PROMPT: &str = "Reply with one word, and use no tools.";
pub(super) const NO_FOLDER: &str = "/acp-check/no/such/folder";
pub(super) const NO_SESSION: &str = "00000000-0000-4000-8000-000000000000";

pub(super) type Steps = Vec<Step>;

pub(super) fn scenario<const N: usize>(name: &'static str, steps: [Steps; N]) -> Scenario {
    Scenario { name, steps: steps.concat() }
}

pub(super) fn initialize() -> Steps {
    initialize_as(json!({}))
}

pub(super) fn initialize_as(capabilities: Value) -> Steps {
    let info = json!({ "name": "acp-check", "version": "1" });
    let hello =
        json!({ "protocolVersion": 1, "clientCapabilities": capabilities, "clientInfo": info });
    let agreed = answer(0, json!({ "result": { "protocolVersion": 1 } }));
    [ask("INIT-2", 0, "initialize", hello), require("INIT-2", agreed, "an answer with a version")]
        .concat()
}

pub(super) fn create() -> Steps {
    let created = answer(1, json!({ "result": session() }));
    [ask("INIT-7", 1, "session/new", setup()), require("INIT-7", created, "a session's id")]
        .concat()
}

pub(super) fn open() -> Steps {
    [initialize(), create()].concat()
}

pub(super) fn initialize_with(capabilities: Value, otherwise: &'static str) -> Steps {
    [initialize(), need(offers(capabilities), otherwise)].concat()
}

pub(super) fn open_with(capabilities: Value, otherwise: &'static str) -> Steps {
    [initialize_with(capabilities, otherwise), create()].concat()
}

/// A turn that must not fail.
pub(super) fn turn(words: &str) -> Steps {
    [
        ask("TURN-2", 2, "session/prompt", prompt(words)),
        require("TURN-2", succeeded(2), "a stop reason"),
    ]
    .concat()
}

pub(super) fn short_turn() -> Steps {
    let is_kept =
        need(not(stopped(2, "refusal")), "the agent refused the prompt, so it has no history");
    [turn(SHORT_PROMPT), listen(200, true), is_kept].concat()
}

pub(super) fn slow_turn() -> Steps {
    [
        request(2, "session/prompt", prompt("$slowPrompt")),
        listen(500, true),
        vec![Step::Forbid {
            pattern: answer(2, json!({ "error": "$any" })),
            rule: "TURN-2",
            expected: "a turn that runs, or a stop reason",
        }],
        need(not(answer(2, json!({}))), "the slow prompt ended too soon"),
    ]
    .concat()
}

/// A request that the agent has advertised, and so must serve.
pub(super) fn served(id: i64, method: &str, params: Value) -> Steps {
    [call(id, method, params), is_served(id)].concat()
}

/// As [`served`], for a load or a resume of the session that is open.
pub(super) fn reopened(id: i64, method: &str) -> Steps {
    [call(id, method, reopen()), vec![Step::Retry], is_served(id)].concat()
}

fn is_served(id: i64) -> Steps {
    require("INIT-9", succeeded(id), "a result, since the method is advertised")
}

pub(super) fn request(id: impl Into<Value>, method: &str, params: Value) -> Steps {
    vec![Step::Send {
        frame: json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params }),
    }]
}

pub(super) fn notify(method: &str, params: Value) -> Steps {
    vec![Step::Send { frame: json!({ "jsonrpc": "2.0", "method": method, "params": params }) }]
}

pub(super) fn wait(rule: &'static str, id: impl Into<Value>) -> Steps {
    vec![Step::Await { pattern: json!({ "id": id.into(), "method": "$absent" }), rule }]
}

/// A request that must be answered.
pub(super) fn ask(
    rule: &'static str,
    id: impl Into<Value> + Clone,
    method: &str,
    params: Value,
) -> Steps {
    [request(id.clone(), method, params), wait(rule, id)].concat()
}

pub(super) fn call(id: i64, method: &str, params: Value) -> Steps {
    ask("RPC-2", id, method, params)
}

pub(super) fn listen(milliseconds: u64, keep: bool) -> Steps {
    vec![Step::Listen { milliseconds, keep, rule: Some("INIT-7") }]
}

/// Listens after a message that the agent must survive.
pub(super) fn survives(rule: &'static str, milliseconds: u64) -> Steps {
    vec![Step::Listen { milliseconds, keep: true, rule: Some(rule) }]
}

pub(super) fn check(rule: &'static str, pattern: Value, expected: &'static str) -> Steps {
    vec![Step::Check { pattern, rule, expected }]
}

/// A check without which the scenario cannot go on.
pub(super) fn require(rule: &'static str, pattern: Value, expected: &'static str) -> Steps {
    [check(rule, pattern.clone(), expected), need(pattern, "an earlier step failed")].concat()
}

pub(super) fn need(pattern: Value, otherwise: &'static str) -> Steps {
    vec![Step::Need { pattern, otherwise }]
}

pub(super) fn saw(frame: Value) -> Value {
    json!({ "$contains": frame })
}

pub(super) fn not(pattern: Value) -> Value {
    json!({ "$not": pattern })
}

pub(super) fn answer(id: impl Into<Value>, mut rest: Value) -> Value {
    (rest["id"], rest["method"]) = (id.into(), json!("$absent"));
    saw(rest)
}

pub(super) fn succeeded(id: impl Into<Value>) -> Value {
    answer(id, json!({ "result": "$any" }))
}

pub(super) fn failed(id: i64, code: i32) -> Value {
    answer(id, json!({ "error": { "code": code } }))
}

pub(super) fn stopped(id: i64, reason: impl Into<Value>) -> Value {
    answer(id, json!({ "result": { "stopReason": reason.into() } }))
}

pub(super) fn offers(capabilities: Value) -> Value {
    answer(0, json!({ "result": { "agentCapabilities": capabilities } }))
}

pub(super) fn update(kind: impl Into<Value>) -> Value {
    json!({ "method": "session/update", "params": { "update": { "sessionUpdate": kind.into() } } })
}

/// An update that belongs to a turn or a replay.
pub(super) fn output() -> Value {
    update(
        json!({ "$anyOf": ["user_message_chunk", "agent_message_chunk", "agent_thought_chunk", "tool_call", "tool_call_update"] }),
    )
}

pub(super) fn session() -> Value {
    json!({ "sessionId": "$session" })
}

pub(super) fn setup() -> Value {
    json!({ "cwd": "$cwd", "mcpServers": [] })
}

pub(super) fn reopen() -> Value {
    json!({ "sessionId": "$session", "cwd": "$cwd", "mcpServers": [] })
}

pub(super) fn text(words: &str) -> Value {
    json!({ "type": "text", "text": words })
}

pub(super) fn prompt(words: &str) -> Value {
    json!({ "sessionId": "$session", "prompt": [text(words)] })
}
