//! JSON-RPC, and what an agent does not know.

use serde_json::json;

use super::steps::*;
use crate::check::version::Version;
use crate::check::{Scenario, Step};

pub(super) fn all(version: &Version) -> Vec<Scenario> {
    let other_version = answer(0, json!({ "result": { "protocolVersion": { "$not": 65535 } } }));
    // Version 1 needs nothing but the number.
    let far_ahead = match version.number {
        1 => json!({ "protocolVersion": 65535 }),
        _ => version.greeting(65535, json!({})),
    };
    vec![
        scenario("initialize", [version.initialize()]),
        scenario(
            "unknown-version",
            [
                ask("INIT-2", 0, "initialize", far_ahead),
                check("INIT-2", other_version, "the latest version that the agent speaks"),
            ],
        ),
        scenario(
            "request-ids",
            [
                version.initialize(),
                ask("RPC-2", "é\"7", "session/new", setup()),
                ask("RPC-2", -7, "session/new", setup()),
            ],
        ),
        scenario(
            "unknown-request",
            [
                version.initialize(),
                ask("EXT-5", 1, "_check/unknown", json!({})),
                check("EXT-8", failed(1, -32601), "the error -32601"),
            ],
        ),
        scenario(
            "unknown-notification",
            [
                version.initialize(),
                notify("_check/unknown", json!({})),
                survives("EXT-6", 500),
                check("RPC-4", not(answer(json!({ "$not": 0 }), json!({}))), "no answer"),
                ask("EXT-6", 1, "session/new", setup()),
            ],
        ),
        scenario(
            "not-json",
            [
                version.initialize(),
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
