//! The ways to stop work, and what becomes of prompts and questions that wait.

use serde_json::json;

use super::steps::*;
use crate::check::v2::V2;
use crate::check::{Scenario, Step};

pub(super) fn all() -> Vec<Scenario> {
    let cancel = || notify("session/cancel", session());
    let is_cancelled = |rule| check(rule, saw(idle("cancelled")), "`idle` with `cancelled`");
    let ends_as_cancelled = [
        vec![Step::Await { pattern: state("idle"), rule: "CANCEL-2" }],
        is_cancelled("CANCEL-2"),
        listen(500, false),
        check("CANCEL-3", not(saw(words_of_agent())), "no message after `idle`"),
    ];
    // The agent may have added the message just before it read the cancel.
    let is_answered = |rule| {
        let outcome = json!({ "$anyOf": [failed(3, -32800), succeeded(3)] });
        [wait(rule, 3), check(rule, outcome, "the error -32800, or a message's id")].concat()
    };
    let question = json!({ "id": "$question", "method": "session/request_permission" });
    let withdrawal =
        json!({ "method": "$/cancel_request", "params": { "requestId": "$question" } });
    let outcome = json!({ "outcome": { "outcome": "cancelled" } });
    let gives_up = json!({ "jsonrpc": "2.0", "id": "$question", "result": outcome });
    vec![
        scenario(
            "cancel",
            [
                V2.open(),
                slow_turn(),
                cancel(),
                survives("CANCEL-2", 2000),
                check("CANCEL-1", saw(state("idle")), "`idle` within two seconds"),
                ends_as_cancelled.concat(),
            ],
        ),
        scenario(
            "cancel-at-a-question",
            [
                V2.open(),
                vec![Step::LeaveQuestions],
                start("$toolPrompt"),
                until_idle("TURN-2"),
                need(saw(question), "it needs a prompt that leads to a question (--tool-prompt)"),
                listen(500, true),
                check("STATE-3", saw(state("requires_action")), "the state `requires_action`"),
                cancel(),
                survives("CANCEL-2", 2000),
                check("CANCEL-10", saw(withdrawal), "`$/cancel_request` within two seconds"),
                vec![Step::Send { frame: gives_up }],
                ends_as_cancelled.concat(),
            ],
        ),
        scenario(
            "cancel-a-held-prompt",
            [V2.open(), held_prompt(), cancel(), is_answered("CANCEL-9"), until_idle("CANCEL-2")],
        ),
        scenario(
            "cancel-request",
            [
                V2.open(),
                held_prompt(),
                notify("$/cancel_request", json!({ "requestId": 3 })),
                survives("CANCEL-7", 500),
                // An agent may ignore that, and the prompt must still be answered.
                cancel(),
                is_answered("CANCEL-7"),
            ],
        ),
        scenario(
            "close-in-a-turn",
            [
                V2.open(),
                slow_turn(),
                ask("SESS-8", 3, "session/close", session()),
                is_cancelled("SESS-8"),
                listen(500, false),
                check(
                    "SESS-11",
                    not(saw(json!({ "params": session() }))),
                    "nothing after the answer",
                ),
            ],
        ),
    ]
}
