//! The scenarios. Requests have fixed ids, and `$session` is the session that `open` makes.

use serde_json::{Value, json};

use super::steps::*;
use super::{Scenario, Step};

/// Every scenario: those for the specification's rules, then those for this library's own choices.
pub fn scenarios() -> Vec<Scenario> {
    [messages(), turns(), sessions(), own_choices()].concat()
}

fn messages() -> Vec<Scenario> {
    let any_result = json!({ "result": { "protocolVersion": { "$not": 65535 } } });
    vec![
        scenario(
            "initialize",
            [
                initialize(),
                check(
                    "INIT-5",
                    answer(0, json!({ "result": { "agentInfo": { "name": "$any" } } })),
                ),
            ],
        ),
        scenario(
            "unknown-version",
            [
                ask("INIT-2", 0, "initialize", json!({ "protocolVersion": 65535 })),
                check("INIT-2", answer(0, any_result)),
            ],
        ),
        scenario(
            "request-ids",
            [
                initialize(),
                ask("RPC-2", "é\"7", "session/new", setup()),
                ask("RPC-2", -7, "session/new", setup()),
            ],
        ),
        scenario(
            "unknown-request",
            [
                initialize(),
                ask("EXT-5", 1, "_check/unknown", json!({})),
                check("EXT-8", failed(1, -32601)),
            ],
        ),
        scenario(
            "unknown-notification",
            [
                initialize(),
                notify("_check/unknown", json!({})),
                survives("EXT-6", 500),
                check("RPC-4", not(answer(json!({ "$not": 0 }), json!({})))),
                ask("EXT-6", 1, "session/new", setup()),
            ],
        ),
        scenario(
            "not-json",
            [
                initialize(),
                vec![Step::SendText { text: "{not json" }],
                listen(500, true),
                need(
                    saw(json!({ "error": "$any" })),
                    "the agent sent no error for a frame that is not JSON",
                ),
                check("RPC-7", saw(json!({ "id": null, "error": "$any" }))),
            ],
        ),
    ]
}

fn turns() -> Vec<Scenario> {
    let link =
        json!({ "type": "resource_link", "name": "notes", "uri": "https://example.com/notes" });
    let reasons = json!({ "$anyOf": ["end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled"] });
    vec![
        scenario(
            "turn",
            [
                open(),
                ask(
                    "TURN-2",
                    2,
                    "session/prompt",
                    json!({ "sessionId": "$session", "prompt": [text(SHORT_PROMPT), link] }),
                ),
                check("INIT-7", not(failed(2, -32601))),
                need(json!({ "$anyOf": [succeeded(2), failed(2, -32602)] }), "the prompt failed"),
                check("CONTENT-1", succeeded(2)),
                need(succeeded(2), "the prompt failed"),
                check("TURN-2", stopped(2, reasons)),
            ],
        ),
        scenario(
            "cancel",
            [
                open(),
                slow_turn(),
                notify("session/cancel", session()),
                survives("CANCEL-2", 2000),
                check("CANCEL-1", answer(2, json!({}))),
                wait("CANCEL-2", 2),
                check("CANCEL-2", stopped(2, "cancelled")),
                listen(500, false),
                check("CANCEL-3", not(saw(output()))),
            ],
        ),
        scenario(
            "cancel-request",
            [
                open(),
                slow_turn(),
                notify("$/cancel_request", json!({ "requestId": 2 })),
                survives("CANCEL-7", 500),
                // An agent may ignore that, and its turn must still end.
                notify("session/cancel", session()),
                wait("CANCEL-7", 2),
                check("CANCEL-7", json!({ "$anyOf": [succeeded(2), failed(2, -32800)] })),
            ],
        ),
        scenario(
            "close-in-a-turn",
            [
                open_with(
                    json!({ "sessionCapabilities": { "close": {} } }),
                    "the agent does not serve session/close",
                ),
                slow_turn(),
                request(3, "session/close", session()),
                wait("SESS-8", 2),
                check("SESS-8", stopped(2, "cancelled")),
                wait("SESS-8", 3),
            ],
        ),
    ]
}

fn sessions() -> Vec<Scenario> {
    let listed = || answer(4, json!({ "result": { "sessions": { "$contains": session() } } }));
    let choice =
        json!({ "$contains": { "type": "select", "id": "$option", "currentValue": "$value" } });
    vec![
        scenario(
            "two-sessions",
            [
                open(),
                call(2, "session/new", setup()),
                need(succeeded(2), "a second session was refused"),
                check("SESS-1", not(answer(2, json!({ "result": session() })))),
            ],
        ),
        scenario(
            "load",
            [
                open_with(json!({ "loadSession": true }), "the agent does not serve session/load"),
                short_turn(),
                need(
                    saw(update("agent_message_chunk")),
                    "the agent said nothing that it could replay",
                ),
                call(3, "session/load", reopen()),
                need(succeeded(3), "the agent would not load a session that is open"),
                check("SESS-6", saw(update("user_message_chunk"))),
                check("SESS-6", saw(update("agent_message_chunk"))),
                listen(500, false),
                check("SESS-6", not(saw(output()))),
            ],
        ),
        scenario(
            "resume",
            [
                open_with(
                    json!({ "sessionCapabilities": { "resume": {} } }),
                    "the agent does not serve session/resume",
                ),
                short_turn(),
                call(3, "session/resume", reopen()),
                need(succeeded(3), "the agent would not resume a session that is open"),
                check("SESS-7", not(saw(output()))),
            ],
        ),
        scenario(
            "list",
            [
                open_with(
                    json!({ "sessionCapabilities": { "list": {} } }),
                    "the agent does not serve session/list",
                ),
                call(4, "session/list", json!({})),
                need(
                    answer(4, json!({ "result": { "sessions": saw(json!("$any")) } })),
                    "the agent lists no session that it could filter out",
                ),
                ask("LIST-1", 1, "session/list", json!({ "cwd": "/acp-check/no/such/folder" })),
                check("LIST-1", answer(1, json!({ "result": { "sessions": [] } }))),
                call(2, "session/list", json!({ "cursor": "not a cursor" })),
                check("LIST-3", answer(2, json!({ "error": "$any" }))),
            ],
        ),
        scenario(
            "delete",
            [
                open_with(
                    json!({ "sessionCapabilities": { "list": {}, "delete": {} } }),
                    "the agent does not serve both list and delete",
                ),
                call(
                    2,
                    "session/delete",
                    json!({ "sessionId": "00000000-0000-4000-8000-000000000000" }),
                ),
                check("DEL-2", succeeded(2)),
                call(4, "session/list", json!({ "cwd": "$cwd" })),
                need(listed(), "a new session is not listed"),
                call(3, "session/delete", session()),
                need(succeeded(3), "the agent would not delete the session"),
                call(4, "session/list", json!({ "cwd": "$cwd" })),
                check("DEL-1", not(listed())),
            ],
        ),
        scenario(
            "set-option",
            [
                open(),
                need(
                    answer(1, json!({ "result": { "configOptions": choice } })),
                    "the session has no select option",
                ),
                call(
                    2,
                    "session/set_config_option",
                    json!({ "sessionId": "$session", "configId": "$option", "value": "$value" }),
                ),
                need(succeeded(2), "the agent would not set the option"),
                check("CONF-2", answer(2, json!({ "result": { "configOptions": choice } }))),
            ],
        ),
    ]
}

fn own_choices() -> Vec<Scenario> {
    let refused = |rule, method, params, code| {
        [call(9, method, params), check(rule, failed(9, code))].concat()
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
                initialize(),
                ask("GAP-3", 8, "initialize", json!({ "protocolVersion": 1 })),
                check("GAP-3", succeeded(8)),
                call(1, "session/new", setup()),
                refused("GAP-3", "initialize", json!({ "protocolVersion": 1 }), -32600),
            ],
        ),
        scenario(
            "bad-frames",
            [
                initialize(),
                bad_frame("GAP-16", "{", -32700),
                bad_frame("GAP-6", r#"[{"jsonrpc":"2.0","id":1,"method":"logout"}]"#, -32600),
                bad_frame("GAP-7", r#"{"jsonrpc":"2.0","id":1.5,"method":"logout"}"#, -32600),
                ask("GAP-7", Value::Null, "session/new", setup()),
                check("GAP-7", succeeded(Value::Null)),
            ],
        ),
        scenario(
            "bad-params",
            [
                open(),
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
                check("GAP-5", succeeded(3)),
            ],
        ),
        scenario(
            "requests-in-a-turn",
            [
                open(),
                slow_turn(),
                refused("GAP-1", "session/prompt", prompt(SHORT_PROMPT), -32600),
                refused("GAP-13", "session/resume", reopen(), -32600),
                bad_frame("GAP-8", r#"{"jsonrpc":"2.0","id":2,"method":"session/list"}"#, -32600),
                notify("$/cancel_request", json!({ "requestId": 2 })),
                wait("GAP-15", 2),
                check("GAP-15", stopped(2, "cancelled")),
            ],
        ),
        scenario(
            "cancel-without-a-turn",
            [
                open(),
                notify("session/cancel", json!({})),
                listen(100, true),
                check("GAP-12", not(answer(json!({ "$not": 1 }), json!({})))),
                notify("session/cancel", session()),
                call(2, "session/prompt", prompt(SHORT_PROMPT)),
                check("GAP-9", stopped(2, "end_turn")),
            ],
        ),
    ]
}
