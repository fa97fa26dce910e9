//! The scenarios. Requests have fixed ids, and `$session` is the session that `open` makes.

use serde_json::{Value, json};

use super::steps::*;
use super::{Scenario, Step};

const NO_FOLDER: &str = "/acp-check/no/such/folder";
const NO_SESSION: &str = "00000000-0000-4000-8000-000000000000";

/// Every scenario: those for the specification's rules, then those for this library's own choices.
pub fn scenarios() -> Vec<Scenario> {
    [messages(), turns(), sessions(), newer_features(), own_choices()].concat()
}

fn messages() -> Vec<Scenario> {
    let other_version = answer(0, json!({ "result": { "protocolVersion": { "$not": 65535 } } }));
    vec![
        scenario("initialize", [initialize()]),
        scenario(
            "unknown-version",
            [
                ask("INIT-2", 0, "initialize", json!({ "protocolVersion": 65535 })),
                check("INIT-2", other_version, "the latest version that the agent speaks"),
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
                check("EXT-8", failed(1, -32601), "the error -32601"),
            ],
        ),
        scenario(
            "unknown-notification",
            [
                initialize(),
                notify("_check/unknown", json!({})),
                survives("EXT-6", 500),
                check("RPC-4", not(answer(json!({ "$not": 0 }), json!({}))), "no answer"),
                ask("EXT-6", 1, "session/new", setup()),
            ],
        ),
        scenario(
            "not-json",
            [
                initialize(),
                vec![Step::SendText { text: "{not json" }],
                // Nothing says that an agent must survive this.
                vec![Step::Listen { milliseconds: 500, keep: true, rule: None }],
                need(
                    saw(json!({ "error": "$any" })),
                    "the agent sent no error for a frame that is not JSON",
                ),
                check(
                    "RPC-7",
                    saw(json!({ "id": null, "error": "$any" })),
                    "an error with the id null",
                ),
            ],
        ),
    ]
}

fn turns() -> Vec<Scenario> {
    let link =
        json!({ "type": "resource_link", "name": "notes", "uri": "https://example.com/notes" });
    let with_link = json!({ "sessionId": "$session", "prompt": [text(SHORT_PROMPT), link] });
    let was_asked = saw(json!({ "method": "session/request_permission" }));
    let is_cancelled = |rule| check(rule, stopped(2, "cancelled"), "the stop reason `cancelled`");
    let falls_silent =
        [listen(500, false), check("CANCEL-3", not(saw(output())), "nothing after the answer")]
            .concat();
    vec![
        scenario("turn", [open(), short_turn()]),
        scenario(
            "resource-link",
            [
                open(),
                call(2, "session/prompt", with_link),
                check("CONTENT-1", succeeded(2), "a stop reason"),
            ],
        ),
        scenario(
            "cancel",
            [
                open(),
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
                open(),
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
                open(),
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
                open_with(
                    json!({ "sessionCapabilities": { "close": {} } }),
                    "the agent does not serve session/close",
                ),
                served(2, "session/close", session()),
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
                is_cancelled("SESS-8"),
                wait("SESS-8", 3),
            ],
        ),
    ]
}

fn sessions() -> Vec<Scenario> {
    let listed = || answer(4, json!({ "result": { "sessions": { "$contains": session() } } }));
    // An agent may speak between turns, so only the user's own words are sure to be history.
    let no_late_history = || not(saw(update("user_message_chunk")));
    let value = json!({ "$contains": { "value": "$value" } });
    let offered = json!({ "$anyOf": [value, { "$contains": { "options": value } }] });
    let option =
        json!({ "type": "select", "id": "$option", "currentValue": "$value", "options": offered });
    let has_option =
        |id| answer(id, json!({ "result": { "configOptions": { "$contains": option } } }));
    let offers_it = json!({ "availableModes": { "$contains": { "id": "$mode" } } });
    let same_value = json!({ "sessionId": "$session", "configId": "$option", "value": "$value" });
    vec![
        scenario(
            "two-sessions",
            [
                open(),
                call(2, "session/new", setup()),
                need(succeeded(2), "a second session was refused"),
                check(
                    "SESS-1",
                    not(answer(2, json!({ "result": session() }))),
                    "another id than the first session's",
                ),
            ],
        ),
        scenario(
            "load",
            [
                open_with(json!({ "loadSession": true }), "the agent does not serve session/load"),
                short_turn(),
                reopened(3, "session/load"),
                check(
                    "SESS-6",
                    saw(update("user_message_chunk")),
                    "the user's message before the answer",
                ),
                listen(500, false),
                check("SESS-6", no_late_history(), "no history after the answer"),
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
                reopened(3, "session/resume"),
                check("SESS-7", not(saw(output())), "no history"),
                listen(500, false),
                check("SESS-7", no_late_history(), "no history after the answer either"),
            ],
        ),
        scenario(
            "list",
            [
                open_with(
                    json!({ "sessionCapabilities": { "list": {} } }),
                    "the agent does not serve session/list",
                ),
                // Many agents list only sessions that were prompted.
                short_turn(),
                served(4, "session/list", json!({})),
                need(
                    answer(4, json!({ "result": { "sessions": saw(json!("$any")) } })),
                    "the agent lists no session that it could filter out",
                ),
                ask("LIST-1", 1, "session/list", json!({ "cwd": NO_FOLDER })),
                check(
                    "LIST-1",
                    answer(1, json!({ "result": { "sessions": [] } })),
                    "an empty list",
                ),
                call(2, "session/list", json!({ "cursor": "not a cursor" })),
                check("LIST-3", answer(2, json!({ "error": "$any" })), "an error"),
                call(4, "session/list", json!({})),
                need(listed(), "the session is not on the first page"),
                call(4, "session/list", json!({ "cwd": "$cwd" })),
                check("LIST-1", listed(), "a list with the folder's own session"),
            ],
        ),
        scenario(
            "delete",
            [
                open_with(
                    json!({ "sessionCapabilities": { "delete": {}, "list": {} } }),
                    "the agent does not serve both list and delete",
                ),
                call(2, "session/delete", json!({ "sessionId": NO_SESSION })),
                check("DEL-2", succeeded(2), "a result"),
                short_turn(),
                call(4, "session/list", json!({ "cwd": "$cwd" })),
                need(listed(), "a new session is not listed"),
                served(3, "session/delete", session()),
                served(4, "session/list", json!({ "cwd": "$cwd" })),
                check("DEL-1", not(listed()), "a list without the session"),
            ],
        ),
        scenario(
            "set-mode",
            [
                open(),
                need(
                    answer(1, json!({ "result": { "modes": { "currentModeId": "$mode" } } })),
                    "the session has no modes",
                ),
                need(
                    answer(1, json!({ "result": { "modes": offers_it } })),
                    "the session's mode is not among its choices",
                ),
                served(
                    2,
                    "session/set_mode",
                    json!({ "sessionId": "$session", "modeId": "$mode" }),
                ),
            ],
        ),
        scenario(
            "set-option",
            [
                open(),
                need(has_option(1), "the session has no option whose value is among its choices"),
                served(2, "session/set_config_option", same_value),
                check("CONF-2", has_option(2), "the option, with its value"),
            ],
        ),
    ]
}

fn newer_features() -> Vec<Scenario> {
    let everything = json!({
        "auth": { "terminal": true },
        "elicitation": { "form": {}, "url": {} },
        "plan": {},
        "session": { "compaction": {}, "configOptions": { "boolean": {} }, "notices": {} },
        "subagents": {},
    });
    let mut strange = setup();
    strange["systemPrompt"] = json!({ "mode": "_check", "content": [text("Be brief.")] });
    let title = |session| json!({ "sessionId": session, "title": "Checked" });
    let listed = |entry| answer(4, json!({ "result": { "sessions": { "$contains": entry } } }));
    vec![
        // The rules for tools and for the newer updates are judged on every frame.
        scenario("newer-client", [initialize_as(everything), create(), turn("$toolPrompt")]),
        scenario(
            "login-status",
            [
                initialize_with(
                    json!({ "auth": { "status": {} } }),
                    "the agent does not serve auth/status",
                ),
                served(1, "auth/status", json!({})),
                check("AUTH-9", answer(1, json!({ "result": { "state": "$any" } })), "a state"),
            ],
        ),
        scenario(
            "system-prompt",
            [
                open_with(
                    json!({ "sessionCapabilities": { "systemPrompt": {} } }),
                    "the agent takes no system prompt",
                ),
                call(2, "session/new", strange),
                check("SYS-3", answer(2, json!({ "error": "$any" })), "an error"),
            ],
        ),
        scenario(
            "title-of-no-session",
            [
                initialize_with(
                    json!({ "sessionCapabilities": { "title": {} } }),
                    "the agent does not serve session/set_title",
                ),
                call(2, "session/set_title", title(NO_SESSION)),
                check("TITLE-2", failed(2, -32002), "the error -32002"),
            ],
        ),
        scenario(
            "title",
            [
                open_with(
                    json!({ "sessionCapabilities": { "list": {}, "title": {} } }),
                    "the agent does not serve both list and set_title",
                ),
                call(3, "session/set_title", title("$session")),
                need(
                    answer(3, json!({ "result": { "title": "$title" } })),
                    "the agent refused the title",
                ),
                call(4, "session/list", json!({ "cwd": "$cwd" })),
                need(listed(session()), "a new session is not listed"),
                check(
                    "TITLE-1",
                    listed(json!({ "sessionId": "$session", "title": "$title" })),
                    "the new title",
                ),
            ],
        ),
    ]
}

fn own_choices() -> Vec<Scenario> {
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
                initialize(),
                ask("GAP-3", 8, "initialize", json!({ "protocolVersion": 1 })),
                check("GAP-3", succeeded(8), "a result"),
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
                check("GAP-7", succeeded(Value::Null), "a result"),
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
                check("GAP-5", succeeded(3), "a result"),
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
                check("GAP-15", stopped(2, "cancelled"), "the stop reason `cancelled`"),
            ],
        ),
        scenario(
            "cancel-without-a-turn",
            [
                open(),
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
