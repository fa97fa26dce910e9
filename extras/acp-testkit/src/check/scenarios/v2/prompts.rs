//! Prompts, their echoes and their retries.

use serde_json::json;

use super::steps::*;
use crate::check::v2::V2;
use crate::check::{Scenario, Step};

pub(super) fn all() -> Vec<Scenario> {
    let keyed = |key| with(prompt(SHORT_PROMPT), "idempotencyKey", key);
    let did_work = json!({ "$anyOf": [
        user_message(not(json!("$message"))),
        state(not(json!("idle"))),
        words_of_agent(),
    ] });
    let retry = |id| {
        [
            call(id, "session/prompt", keyed("acp-check")),
            require("PROMPT-4", accepted(id), "the id of the first attempt"),
            listen(500, true),
            check("PROMPT-4", not(saw(did_work.clone())), "no other message, and no work"),
        ]
        .concat()
    };
    let refused = |rule, params| {
        [call(2, "session/prompt", params), check(rule, failed(2, -32602), "the error -32602")]
            .concat()
    };
    let everything =
        json!({ "auth": { "terminal": {} }, "elicitation": { "form": {}, "url": {} } });
    vec![
        scenario(
            "turn",
            [
                V2.open(),
                submit(prompt(SHORT_PROMPT)),
                until_idle("TURN-2"),
                listen(200, true),
                check(
                    "PROMPT-2",
                    saw(user_message("$message")),
                    "a user message with the answer's id",
                ),
                check("STATE-1", saw(state(not(json!("idle")))), "`running` before `idle`"),
                check("STATE-2", saw(idle("$any")), "a stop reason"),
            ],
        ),
        scenario(
            "resource-link",
            [
                V2.open(),
                call(2, "session/prompt", prompt_with_link()),
                check("CONTENT-1", succeeded(2), "a message's id"),
                until_idle("TURN-2"),
            ],
        ),
        scenario(
            "unknown-block",
            [
                V2.open(),
                refused("CONTENT-6", with(session(), "prompt", json!([{ "type": "_check" }]))),
            ],
        ),
        scenario(
            "second-prompt",
            [
                V2.open(),
                request(2, "session/prompt", prompt(SHORT_PROMPT)),
                ask("PROMPT-3", 3, "session/prompt", prompt(SHORT_PROMPT)),
                check("PROMPT-3", succeeded(3), "a message's id"),
                until_idle("TURN-2"),
            ],
        ),
        scenario(
            "retry",
            [
                V2.open(),
                run(keyed("acp-check")),
                retry(3),
                vec![Step::Reconnect],
                call(4, "session/resume", from_the_start()),
                need(saw(user_message("$message")), "the agent has not kept the message"),
                retry(5),
            ],
        ),
        scenario("empty-key", [V2.open(), refused("PROMPT-5", keyed(""))]),
        // The rules for tools, forms and subagents are judged on every frame.
        scenario(
            "newer-client",
            [V2.initialize_as(everything), create(), run(prompt("$toolPrompt"))],
        ),
    ]
}
