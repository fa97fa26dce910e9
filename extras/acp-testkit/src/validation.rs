//! Holds what a scripted peer receives to the schema that the peer knows.

use std::collections::HashMap;

use acp_types::Method;
use serde_json::{Value, json};

use crate::schema::Schema;

/// The capabilities that the baseline lacks, as paths into an `initialize` request or its response.
const NEWER_CAPABILITIES: &[&str] = &[
    "/params/clientCapabilities/auth/terminal",
    "/params/clientCapabilities/elicitation",
    "/params/clientCapabilities/plan",
    "/params/clientCapabilities/session/compaction",
    "/params/clientCapabilities/session/notices",
    "/params/clientCapabilities/subagents",
    "/result/agentCapabilities/auth/status",
    "/result/agentCapabilities/sessionCapabilities/systemPrompt",
    "/result/agentCapabilities/sessionCapabilities/title",
];

pub(crate) struct Validation {
    schema: Option<Schema>,
    /// Whether a test chose the schema, so that nothing sent changes it.
    is_chosen: bool,
    /// The methods of the peer's unanswered requests, by the text of their ids.
    asked: HashMap<String, Method>,
}

fn method(message: &Value) -> Option<Method> {
    Method::from_name(message["method"].as_str()?)
}

impl Validation {
    pub(crate) fn new() -> Self {
        Self { schema: Some(Schema::Baseline), is_chosen: false, asked: HashMap::new() }
    }

    pub(crate) fn choose(&mut self, schema: Option<Schema>) {
        (self.schema, self.is_chosen) = (schema, true);
    }

    pub(crate) fn note_sent(&mut self, frame: &str) {
        let Ok(message) = serde_json::from_str::<Value>(frame) else { return };
        let method = method(&message);
        if let (Some(method), Some(id)) = (method, message.get("id")) {
            self.asked.insert(id.to_string(), method);
        }
        let mut advertised = NEWER_CAPABILITIES.iter().filter_map(|path| message.pointer(path));
        let shows_newer = advertised.any(|value| value.is_object() || *value == true)
            || method.is_some_and(|method| !Schema::Baseline.allows(method));
        if shows_newer && !self.is_chosen {
            self.schema = Some(Schema::Current);
        }
    }

    /// Errors and custom methods have no schema to fail.
    pub(crate) fn check_received(&mut self, message: &Value) -> Result<(), String> {
        let is_response = message.get("method").is_none();
        let answered = is_response.then(|| self.asked.remove(&message["id"].to_string())).flatten();
        let Some(schema) = self.schema else { return Ok(()) };
        let checked = match (method(message), answered, message.get("result")) {
            (Some(method), ..) => {
                schema.check_params(method, message.get("params").unwrap_or(&json!({})))
            }
            (_, Some(method), Some(result)) if method.is_request() => {
                schema.check_result(method, result)
            }
            _ => Ok(()),
        };
        checked.map_err(|fault| format!("under Schema::{schema:?}, {fault}"))
    }
}
