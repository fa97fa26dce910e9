//! The vocabulary in which the scenarios are written: runs of steps, then patterns, then params.

use serde_json::{Value, json};

use crate::check::version::{V1, Version};
use crate::check::{Scenario, Step};

pub(super) const SHORT_PROMPT: &str = "Reply with one word, and use no tools.";
pub(super) const NO_FOLDER: &str = "/acp-check/no/such/folder";
pub(super) const NO_SESSION: &str = "00000000-0000-4000-8000-000000000000";

pub(super) type Steps = Vec<Step>;

pub(super) fn scenario<const N: usize>(name: &'static str, steps: [Steps; N]) -> Scenario {
    Scenario { name, steps: steps.concat(), version: &V1 }
}

impl Version {
    /// The params of an `initialize` that asks for the version `number`.
    pub(super) fn greeting(&self, number: u64, capabilities: Value) -> Value {
        let (names, info) = (&self.names, json!({ "name": "acp-check", "version": "1" }));
        json!({ "protocolVersion": number, names.client_capabilities: capabilities, names.client_info: info })
    }

    pub(super) fn initialize(&self) -> Steps {
        self.initialize_as(json!({}))
    }

    pub(super) fn initialize_as(&self, capabilities: Value) -> Steps {
        let agreed = answer(0, json!({ "result": { "protocolVersion": self.number } }));
        [
            ask("INIT-2", 0, "initialize", self.greeting(self.number, capabilities)),
            require("INIT-2", agreed, "an answer with a version"),
        ]
        .concat()
    }

    /// Goes on only with an agent that has the capabilities at `paths`, as version 1 names them.
    pub(super) fn initialize_with(&self, paths: &[&str], otherwise: &'static str) -> Steps {
        let mut capabilities = json!({});
        for path in paths.iter().map(|path| (self.capability)(path)) {
            let found =
                path[1..].split('/').fold(&mut capabilities, |within, name| &mut within[name]);
            if found.is_null() {
                *found = json!({});
            }
        }
        [self.initialize(), need(self.offers(capabilities), otherwise)].concat()
    }

    pub(super) fn open(&self) -> Steps {
        [self.initialize(), create()].concat()
    }

    pub(super) fn open_with(&self, paths: &[&str], otherwise: &'static str) -> Steps {
        [self.initialize_with(paths, otherwise), create()].concat()
    }

    pub(super) fn offers(&self, capabilities: Value) -> Value {
        answer(0, json!({ "result": { self.names.agent_capabilities: capabilities } }))
    }
}

pub(super) fn create() -> Steps {
    let created = answer(1, json!({ "result": session() }));
    [ask("INIT-7", 1, "session/new", setup()), require("INIT-7", created, "a session's id")]
        .concat()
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
        forbid(
            "TURN-2",
            answer(2, json!({ "error": "$any" })),
            "a turn that runs, or a stop reason",
        ),
        need(not(answer(2, json!({}))), "the slow prompt ended too soon"),
    ]
    .concat()
}

/// A request that the agent has advertised, and so must serve.
pub(super) fn served(id: i64, method: &str, params: Value) -> Steps {
    [call(id, method, params), is_served(id)].concat()
}

/// As [`served`], for a load or a resume of the session that is open.
pub(super) fn reopened(id: i64, method: &str, params: Value) -> Steps {
    [call(id, method, params), vec![Step::Retry], is_served(id)].concat()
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

pub(super) fn forbid(rule: &'static str, pattern: Value, expected: &'static str) -> Steps {
    vec![Step::Forbid { pattern, rule, expected }]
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

pub(super) fn prompt_with_link() -> Value {
    let link =
        json!({ "type": "resource_link", "name": "notes", "uri": "https://example.com/notes" });
    json!({ "sessionId": "$session", "prompt": [text(SHORT_PROMPT), link] })
}

pub(super) fn prompt(words: &str) -> Value {
    json!({ "sessionId": "$session", "prompt": [text(words)] })
}
