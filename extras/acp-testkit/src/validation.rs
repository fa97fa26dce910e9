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
    "/result/agentCapabilities/mcpCapabilities/acp",
    "/result/agentCapabilities/sessionCapabilities/systemPrompt",
    "/result/agentCapabilities/sessionCapabilities/title",
];

pub(crate) struct Validation {
    schema: Option<Schema>,
    /// Whether a test chose the schema, so that nothing on the wire changes it.
    is_chosen: bool,
    /// The schema of the version that `initialize` has agreed on, unless that is version 1.
    agreed: Option<Schema>,
    /// The methods of the peer's unanswered requests, by the text of their ids.
    asked: HashMap<String, String>,
    /// The id of the `initialize` that the peer has yet to answer.
    greeting: Option<Value>,
}

impl Validation {
    pub(crate) fn new() -> Self {
        Self {
            schema: Some(Schema::Baseline),
            is_chosen: false,
            agreed: None,
            asked: HashMap::new(),
            greeting: None,
        }
    }

    pub(crate) fn choose(&mut self, schema: Option<Schema>) {
        (self.schema, self.is_chosen) = (schema, true);
    }

    pub(crate) fn note_sent(&mut self, frame: &str) {
        let Ok(message) = serde_json::from_str::<Value>(frame) else { return };
        let method = message["method"].as_str();
        match (method, message.get("id")) {
            (Some(method), Some(id)) => _ = self.asked.insert(id.to_string(), method.into()),
            (None, Some(id)) if self.greeting.take_if(|it| it == id).is_some() => {
                self.note_agreement(&message);
            }
            _ => {}
        }
        let mut advertised = NEWER_CAPABILITIES.iter().filter_map(|path| message.pointer(path));
        let shows_newer = advertised.any(|value| value.is_object() || *value == true)
            || method.and_then(Method::from_name).is_some_and(|it| !Schema::Baseline.allows(it));
        if shows_newer && !self.is_chosen {
            self.schema = Some(Schema::Current);
        }
    }

    /// Errors and custom methods have no schema to fail.
    pub(crate) fn check_received(&mut self, message: &Value) -> Result<(), String> {
        let method = message["method"].as_str();
        let is_response = message.get("method").is_none();
        let answered = is_response.then(|| self.asked.remove(&message["id"].to_string())).flatten();
        if method == Some(Method::Initialize.name()) {
            self.greeting = message.get("id").cloned();
        } else if answered.as_deref() == Some(Method::Initialize.name()) {
            self.note_agreement(message);
        }

        let Some(schema) = self.agreed.filter(|_| !self.is_chosen).or(self.schema) else {
            return Ok(());
        };
        let none = json!({});
        let params = message.get("params").unwrap_or(&none);
        let is_defined =
            |it| schema.signature(it).is_some() || schema.removed(it, params).is_some();
        let has_result = |it| schema.signature(it).is_some_and(|it| it.result.is_some());
        let checked = match (method, answered.as_deref(), message.get("result")) {
            (Some(method), ..) if is_defined(method) => schema.check_params(method, params),
            (_, Some(method), Some(result)) if has_result(method) => {
                schema.check_result(method, result)
            }
            _ => Ok(()),
        };
        checked.map_err(|fault| format!("under Schema::{schema:?}, {fault}"))
    }

    /// Takes note of an answer to `initialize`. A refusal changes nothing.
    fn note_agreement(&mut self, answer: &Value) {
        if let Some(hello) = answer.get("result") {
            self.agreed = Schema::of_later_version(&hello["protocolVersion"]);
        }
    }
}
