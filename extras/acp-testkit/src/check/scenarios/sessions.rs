//! Opening, listing, deleting and configuring sessions.

use serde_json::json;

use super::steps::*;
use crate::check::Scenario;
use crate::check::version::{V1, Version};

/// Those that every version has, given the steps of a short turn in it.
pub(super) fn all(version: &Version, short_turn: fn() -> Steps) -> Vec<Scenario> {
    let listed = || answer(4, json!({ "result": { "sessions": { "$contains": session() } } }));
    let value = json!({ "$contains": { "value": "$value" } });
    let offered = json!({ "$anyOf": [value, { "$contains": { "options": value } }] });
    let option = json!({ "type": "select", version.names.option_id: "$option", "currentValue": "$value", "options": offered });
    let has_option =
        |id| answer(id, json!({ "result": { "configOptions": { "$contains": option } } }));
    let same_value = version.choice("$session", "$option", "$value");
    vec![
        scenario(
            "two-sessions",
            [
                version.open(),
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
            "list",
            [
                version.open_with(
                    &["/sessionCapabilities/list"],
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
                version.open_with(
                    &["/sessionCapabilities/delete", "/sessionCapabilities/list"],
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
            "set-option",
            [
                version.open(),
                need(has_option(1), "the session has no option whose value is among its choices"),
                served(2, "session/set_config_option", same_value),
                check("CONF-2", has_option(2), "the option, with its value"),
            ],
        ),
    ]
}

pub(super) fn only_in_v1() -> Vec<Scenario> {
    // An agent may speak between turns, so only the user's own words are sure to be history.
    let no_late_history = || not(saw(update("user_message_chunk")));
    let offers_it = json!({ "availableModes": { "$contains": { "id": "$mode" } } });
    vec![
        scenario(
            "load",
            [
                V1.initialize(),
                need(
                    V1.offers(json!({ "loadSession": true })),
                    "the agent does not serve session/load",
                ),
                create(),
                short_turn(),
                reopened(3, "session/load", reopen()),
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
                V1.open_with(
                    &["/sessionCapabilities/resume"],
                    "the agent does not serve session/resume",
                ),
                short_turn(),
                reopened(3, "session/resume", reopen()),
                check("SESS-7", not(saw(output())), "no history"),
                listen(500, false),
                check("SESS-7", no_late_history(), "no history after the answer either"),
            ],
        ),
        scenario(
            "set-mode",
            [
                V1.open(),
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
    ]
}
