//! Resuming, closing and configuring sessions.

use serde_json::json;

use super::steps::*;
use crate::check::Scenario;
use crate::check::v2::V2;

pub(super) fn all() -> Vec<Scenario> {
    let history = json!({ "$anyOf": [user_message("$any"), words_of_agent()] });
    // An agent may speak between turns, so only the user's own words are sure to be history.
    let no_late_history = |rule| {
        [
            listen(500, false),
            check(rule, not(saw(user_message("$any"))), "no history after the answer"),
        ]
        .concat()
    };
    let has_state = || check("REPLAY-2", saw(state("$any")), "a state before the answer");
    let strange_cursor = with(reopen(), "replayFrom", json!({ "type": "_check" }));
    let has_options = answer(1, json!({ "result": { "configOptions": saw(json!("$any")) } }));
    vec![
        scenario(
            "replay",
            [
                V2.open(),
                short_turn(),
                reopened(3, "session/resume", from_the_start()),
                check("REPLAY-1", saw(update("replay_complete")), "the marker before the answer"),
                has_state(),
                need(saw(user_message("$any")), "the agent has not kept the message"),
                check("REPLAY-3", saw(user_message("$message")), "the id that the prompt got"),
                no_late_history("SESS-6"),
            ],
        ),
        scenario(
            "resume",
            [
                V2.open(),
                short_turn(),
                reopened(3, "session/resume", reopen()),
                check("SESS-7", not(saw(history)), "no history"),
                has_state(),
                no_late_history("SESS-7"),
                served(4, "session/close", session()),
                call(5, "session/resume", strange_cursor),
                check("REPLAY-5", failed(5, -32602), "the error -32602"),
            ],
        ),
        scenario(
            "close",
            [
                V2.open(),
                served(2, "session/close", session()),
                call(3, "session/close", json!({ "sessionId": NO_SESSION })),
                check("SESS-12", succeeded(3), "a result"),
            ],
        ),
        scenario(
            "unknown-option",
            [
                V2.open(),
                need(has_options, "the session has no options"),
                call(2, "session/set_config_option", V2.choice("$session", "_check", "_check")),
                check("CONF-13", failed(2, -32602), "the error -32602"),
            ],
        ),
    ]
}
