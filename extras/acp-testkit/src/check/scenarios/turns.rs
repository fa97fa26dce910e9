//! Prompts, and the ways to cancel them.

use serde_json::json;

use super::steps::*;
use crate::check::version::V1;
use crate::check::{Scenario, Step};

pub(super) fn all() -> Vec<Scenario> {
    let was_asked = saw(json!({ "method": "session/request_permission" }));
    let is_cancelled = |rule| check(rule, stopped(2, "cancelled"), "the stop reason `cancelled`");
    let falls_silent =
        [listen(500, false), check("CANCEL-3", not(saw(output())), "nothing after the answer")]
            .concat();
    vec![
        scenario("turn", [V1.open(), short_turn()]),
        scenario(
            "resource-link",
            [
                V1.open(),
                call(2, "session/prompt", prompt_with_link()),
                check("CONTENT-1", succeeded(2), "a stop reason"),
            ],
        ),
        scenario(
            "cancel",
            [
                V1.open(),
                slow_turn(),
                notify("session/cancel", session()),
                survives("CANCEL-2", 2000),
                check("CANCEL-1", answer(2, json!({})), "the answer within two seconds"),
                wait("CANCEL-2", 2),
                is_cancelled("CANCEL-2"),
                falls_silent.clone(),
            ],
        ),
        scenario(
            "cancel-at-a-question",
            [
                V1.open(),
                vec![Step::CancelAtQuestion],
                call(2, "session/prompt", prompt("$toolPrompt")),
                need(
                    was_asked,
                    "it needs a slow prompt (--slow-prompt), or one that leads to a question (--tool-prompt)",
                ),
                is_cancelled("CANCEL-2"),
                falls_silent,
            ],
        ),
        scenario(
            "cancel-request",
            [
                V1.open(),
                slow_turn(),
                notify("$/cancel_request", json!({ "requestId": 2 })),
                survives("CANCEL-7", 500),
                // An agent may ignore that, and its turn must still end.
                notify("session/cancel", session()),
                wait("CANCEL-7", 2),
                check(
                    "CANCEL-7",
                    json!({ "$anyOf": [succeeded(2), failed(2, -32800)] }),
                    "a result or the error -32800",
                ),
            ],
        ),
        scenario(
            "close",
            [
                V1.open_with(
                    &["/sessionCapabilities/close"],
                    "the agent does not serve session/close",
                ),
                served(2, "session/close", session()),
            ],
        ),
        scenario(
            "close-in-a-turn",
            [
                V1.open_with(
                    &["/sessionCapabilities/close"],
                    "the agent does not serve session/close",
                ),
                slow_turn(),
                request(3, "session/close", session()),
                wait("SESS-8", 2),
                is_cancelled("SESS-8"),
                wait("SESS-8", 3),
            ],
        ),
    ]
}
