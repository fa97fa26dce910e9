//! What is newer than the baseline.

use serde_json::json;

use super::steps::*;
use crate::check::Scenario;
use crate::check::version::{V1, Version};

/// The rules for tools and for the newer updates are judged on every frame.
pub(super) fn newer_client() -> Scenario {
    let everything = json!({
        "auth": { "terminal": true },
        "elicitation": { "form": {}, "url": {} },
        "plan": {},
        "session": { "compaction": {}, "configOptions": { "boolean": {} }, "notices": {} },
        "subagents": {},
    });
    scenario("newer-client", [V1.initialize_as(everything), create(), turn("$toolPrompt")])
}

pub(super) fn all(version: &Version) -> Vec<Scenario> {
    let mut strange = setup();
    strange["systemPrompt"] = json!({ "mode": "_check", "content": [text("Be brief.")] });
    let title = |session| json!({ "sessionId": session, "title": "Checked" });
    let listed = |entry| answer(4, json!({ "result": { "sessions": { "$contains": entry } } }));
    vec![
        scenario(
            "login-status",
            [
                version.initialize_with(&["/auth/status"], "the agent does not serve auth/status"),
                served(1, "auth/status", json!({})),
                check("AUTH-9", answer(1, json!({ "result": { "state": "$any" } })), "a state"),
            ],
        ),
        scenario(
            "system-prompt",
            [
                version.open_with(
                    &["/sessionCapabilities/systemPrompt"],
                    "the agent takes no system prompt",
                ),
                call(2, "session/new", strange),
                check("SYS-3", answer(2, json!({ "error": "$any" })), "an error"),
            ],
        ),
        scenario(
            "title-of-no-session",
            [
                version.initialize_with(
                    &["/sessionCapabilities/title"],
                    "the agent does not serve session/set_title",
                ),
                call(2, "session/set_title", title(NO_SESSION)),
                check("TITLE-2", failed(2, -32002), "the error -32002"),
            ],
        ),
        scenario(
            "title",
            [
                version.open_with(
                    &["/sessionCapabilities/list", "/sessionCapabilities/title"],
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
