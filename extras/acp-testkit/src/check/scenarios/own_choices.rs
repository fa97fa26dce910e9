//! What this library does where the specification is silent.

use serde_json::{Value, json};

use super::steps::*;
use crate::check::version::V1;
use crate::check::{Scenario, Step};

pub(super) fn all() -> Vec<Scenario> {
    let refused = |rule, method, params, code| {
        [
            call(9, method, params),
            check(rule, failed(9, code), "a refusal with the documented code"),
        ]
        .concat()
    };
    let bad_frame = |rule, text, code| {
        vec![
            Step::SendText { text },
            Step::Await { pattern: json!({ "id": null, "error": { "code": code } }), rule },
        ]
    };
    let audio = json!({ "sessionId": "$session", "prompt": [{ "type": "audio", "data": "AA==", "mimeType": "audio/wav" }] });
    vec![
        scenario(
            "order-of-initialize",
            [
                refused("GAP-2", "session/new", setup(), -32600),
                V1.initialize(),
                ask("GAP-3", 8, "initialize", json!({ "protocolVersion": 1 })),
                check("GAP-3", succeeded(8), "a result"),
                call(1, "session/new", setup()),
                refused("GAP-3", "initialize", json!({ "protocolVersion": 1 }), -32600),
            ],
        ),
        scenario(
            "bad-frames",
            [
                V1.initialize(),
                bad_frame("GAP-16", "{", -32700),
                bad_frame("GAP-6", r#"[{"jsonrpc":"2.0","id":1,"method":"logout"}]"#, -32600),
                bad_frame("GAP-7", r#"{"jsonrpc":"2.0","id":1.5,"method":"logout"}"#, -32600),
                ask("GAP-7", Value::Null, "session/new", setup()),
                check("GAP-7", succeeded(Value::Null), "a result"),
            ],
        ),
        scenario(
            "bad-params",
            [
                V1.open(),
                refused(
                    "GAP-4",
                    "session/prompt",
                    json!({ "sessionId": "none", "prompt": [] }),
                    -32002,
                ),
                refused(
                    "GAP-18",
                    "session/new",
                    json!({ "cwd": "here", "mcpServers": [] }),
                    -32602,
                ),
                refused("GAP-18", "session/prompt", audio, -32602),
                call(3, "session/close", json!({ "sessionId": "none" })),
                check("GAP-5", succeeded(3), "a result"),
            ],
        ),
        scenario(
            "requests-in-a-turn",
            [
                V1.open(),
                slow_turn(),
                refused("GAP-1", "session/prompt", prompt(SHORT_PROMPT), -32600),
                refused("GAP-13", "session/resume", reopen(), -32600),
                bad_frame("GAP-8", r#"{"jsonrpc":"2.0","id":2,"method":"session/list"}"#, -32600),
                notify("$/cancel_request", json!({ "requestId": 2 })),
                wait("GAP-15", 2),
                check("GAP-15", stopped(2, "cancelled"), "the stop reason `cancelled`"),
            ],
        ),
        scenario(
            "cancel-without-a-turn",
            [
                V1.open(),
                notify("session/cancel", json!({})),
                listen(100, true),
                check("GAP-12", not(answer(json!({ "$not": 1 }), json!({}))), "no answer"),
                notify("session/cancel", session()),
                call(2, "session/prompt", prompt(SHORT_PROMPT)),
                check("GAP-9", stopped(2, "end_turn"), "the stop reason `end_turn`"),
            ],
        ),
    ]
}
