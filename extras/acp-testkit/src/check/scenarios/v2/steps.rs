//! The vocabulary of the scenarios, with turns and output as version 2 has them.

use serde_json::{Value, json};

use crate::check::Step;
pub(super) use crate::check::scenarios::steps::*;

/// A prompt that must be accepted.
pub(super) fn submit(params: Value) -> Steps {
    [
        ask("PROMPT-1", 2, "session/prompt", params),
        require("PROMPT-1", accepted(2), "a message's id"),
    ]
    .concat()
}

/// A prompt, and the work that it starts.
pub(super) fn run(params: Value) -> Steps {
    [submit(params), until_idle("TURN-2"), listen(200, true)].concat()
}

pub(super) fn short_turn() -> Steps {
    run(prompt(SHORT_PROMPT))
}

/// An `idle` that only greets the new session must not be taken for the end of this work.
pub(super) fn start(words: &str) -> Steps {
    [listen(100, true), submit(prompt(words))].concat()
}

pub(super) fn slow_turn() -> Steps {
    [start("$slowPrompt"), listen(500, true), is_still_working()].concat()
}

/// Sends the request 3 during a slow turn, and goes on if the agent lets it wait.
pub(super) fn held_prompt() -> Steps {
    let refused = answer(3, json!({ "error": "$any" }));
    let is_taken = json!({ "$anyOf": [answer(3, json!({})), saw(user_message("$any"))] });
    [
        slow_turn(),
        request(3, "session/prompt", prompt(SHORT_PROMPT)),
        listen(300, true),
        forbid("PROMPT-3", refused, "a prompt that waits, or a message's id"),
        need(not(is_taken), "the agent let no prompt wait"),
        is_still_working(),
    ]
    .concat()
}

fn is_still_working() -> Steps {
    need(not(saw(state("idle"))), "the slow prompt ended too soon")
}

pub(super) fn until_idle(rule: &'static str) -> Steps {
    vec![Step::AwaitIdle { rule }]
}

pub(super) fn accepted(id: i64) -> Value {
    answer(id, json!({ "result": { "messageId": "$message" } }))
}

fn update_with(members: Value) -> Value {
    json!({ "method": "session/update", "params": { "sessionId": "$session", "update": members } })
}

pub(super) fn state(name: impl Into<Value>) -> Value {
    update_with(json!({ "sessionUpdate": "state_update", "state": name.into() }))
}

pub(super) fn idle(reason: &str) -> Value {
    update_with(json!({ "sessionUpdate": "state_update", "state": "idle", "stopReason": reason }))
}

pub(super) fn user_message(id: impl Into<Value>) -> Value {
    let kind = json!({ "$anyOf": ["user_message", "user_message_chunk"] });
    update_with(json!({ "sessionUpdate": kind, "messageId": id.into() }))
}

/// A message or a thought. Unlike a tool call, neither can go on in the background.
pub(super) fn words_of_agent() -> Value {
    let kinds = ["agent_message", "agent_message_chunk", "agent_thought", "agent_thought_chunk"];
    update(json!({ "$anyOf": kinds }))
}

pub(super) fn with(mut params: Value, member: &str, value: impl Into<Value>) -> Value {
    params[member] = value.into();
    params
}

pub(super) fn from_the_start() -> Value {
    with(reopen(), "replayFrom", json!({ "type": "start" }))
}
