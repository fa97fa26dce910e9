//! JSON-RPC, and what an agent does not know.

use serde_json::json;

use super::steps::*;
use crate::check::{Scenario, Step};

pub(super) fn all() -> Vec<Scenario> {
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
