//! The rules of JSON-RPC and of the schema, which bind both sides.

use acp_core::proxy::Side;
use acp_types::{Direction, Method};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Inspection, OpenRequest};
use crate::schema::unstable;

impl Inspection<'_> {
    /// Returns the message, if the frame is one. With `is_line`, the rules of stdio apply.
    pub(in crate::check) fn frame(&mut self, is_utf8: bool, is_line: bool) -> Option<Value> {
        // JSON's grammar allows half a surrogate pair, and only that makes a grammatical text fail here.
        let parsed = serde_json::from_str::<Value>(self.text).or_else(|error| {
            serde_json::from_str::<IgnoredAny>(self.text).map_err(|_| error)?;
            serde_json::from_str(&self.text.replace("\\ud", "\\uf").replace("\\uD", "\\uf"))
        });
        let is_cut =
            self.text.starts_with('{') && parsed.as_ref().is_err_and(serde_json::Error::is_eof);
        let is_message = |value: &Value| {
            ["jsonrpc", "method", "result", "error"].iter().any(|name| value.get(name).is_some())
        };
        let message = parsed.ok().filter(is_message);
        if is_line {
            let rule = if self.from == Side::Agent { "STDIO-3" } else { "STDIO-4" };
            self.judge(
                "STDIO-2",
                !is_cut,
                "a whole message",
                "JSON that breaks off at the end of its line",
            );
            self.judge(rule, message.is_some() || is_cut, "a message", "a line that is none");
        } else if message.is_none() {
            self.judge("RPC-1", false, "a JSON-RPC message", "a frame that is none");
        }
        let message = message?;
        self.judge("RPC-1", is_utf8, "UTF-8", "other bytes");
        let version = &message["jsonrpc"];
        self.judge(
            "RPC-1",
            version == "2.0",
            r#""jsonrpc":"2.0""#,
            format_args!(r#""jsonrpc":{version}"#),
        );
        match message["method"].as_str() {
            Some(name) => self.call(name, &message),
            None => self.response(&message),
        }
        Some(message)
    }

    fn call(&mut self, name: &str, message: &Value) {
        let (id, params) = (message.get("id"), &message["params"]);
        let has_params_form =
            message.get("params").is_none_or(|it| it.is_object() || it.is_array());
        self.judge("RPC-5", has_params_form, "an object or a list as params", params);
        let (version, wrong_way) = (self.conversation.version, self.served_direction());
        let signature = version.schema.signature(name).filter(|it| it.direction != wrong_way);
        let removed = version.schema.removed(name, params);
        let method =
            (version.method)(name).filter(|it| it.direction() != wrong_way && removed.is_none());
        if let Some(id) = id {
            let has_form = id.is_string() || id.is_number() || id.is_null();
            self.judge("RPC-5", has_form, "a string, a number or null as id", id);
            self.judge("RPC-6", id.is_string() || id.is_i64(), "a string or an integer as id", id);
            let params = match method {
                Some(Method::SessionPrompt) => {
                    json!({ "sessionId": params["sessionId"], "idempotencyKey": params["idempotencyKey"] })
                }
                _ => params.clone(),
            };
            let open = match self.from {
                Side::Client => &mut self.conversation.of_client,
                Side::Agent => &mut self.conversation.of_agent,
            };
            open.entry(id.to_string()).or_insert(OpenRequest {
                name: name.into(),
                method,
                params,
                cancelled_at: None,
                may_be_cancelled: false,
            });
        }
        if method == Some(Method::Initialize) {
            self.conversation.greeting = params.clone();
        }
        let asks_for_other_version =
            method == Some(Method::Initialize) && params["protocolVersion"] != version.number;
        if self.conversation.other_version().is_some() || asks_for_other_version {
            return;
        }
        let came = format_args!("`{}`", removed.unwrap_or_default());
        self.judge("INIT-4", removed.is_none(), "nothing that only version 1 has", came);
        let is_unstable =
            params["update"]["sessionUpdate"].as_str().is_some_and(unstable::has_update);
        match signature {
            _ if removed.is_some() => {}
            Some(_) if is_unstable => {}
            Some(signature) => {
                let params = message.get("params").map_or(json!({}), Value::clone);
                let validity = version.schema.check_params(name, &params);
                self.judge_content(validity, signature.params, &params);
            }
            None if method.is_some() || unstable::has_method(name) => {}
            None => {
                let expected = "a method of the protocol, or a name that starts with `_`";
                self.judge("EXT-4", name.starts_with('_'), expected, &message["method"]);
            }
        }
        let Some(method) = method else { return };
        match self.from {
            Side::Client => self.call_to_agent(method, params),
            Side::Agent => self.call_to_client(method, params),
        }
        self.call_by_version(method, params);
    }

    fn response(&mut self, message: &Value) {
        let (id, error) = (&message["id"], message.get("error"));
        let request = match self.from {
            Side::Agent => self.conversation.of_client.remove(&id.to_string()),
            Side::Client => self.conversation.of_agent.remove(&id.to_string()),
        };
        if !(id.is_null() && error.is_some()) {
            self.judge("RPC-2", request.is_some(), "the id of an open request", id);
        }
        let has_one_outcome = message.get("result").is_some() != error.is_some();
        self.judge("RPC-3", has_one_outcome, "either a result or an error", "both or neither");
        if let Some(error) = error {
            let is_proper = error["code"].is_i64() && error["message"].is_string();
            self.judge("RPC-3", is_proper, "an integer code and a message", error);
        }
        if let Some(text) = message["error"]["message"].as_str() {
            let is_one_line = !text.is_empty() && !text.contains('\n');
            self.judge("RPC-8", is_one_line, "a message of one line", &message["error"]["message"]);
        }

        let Some(request) = request else { return };
        if let (Some(Method::Initialize), Some(hello)) = (request.method, message.get("result")) {
            self.conversation.hello = hello.clone();
        }
        if request.method == Some(Method::Initialize) && self.conversation.only_repeats_version() {
            let came = "the number that was asked for, in an answer of version 1";
            self.judge("INIT-2", false, "a version that the agent speaks", came);
        }
        if self.conversation.other_version().is_some() {
            return;
        }
        let schema = self.conversation.version.schema;
        let signature =
            schema.signature(&request.name).filter(|it| it.direction == self.served_direction());
        if let (Some(name), Some(result)) =
            (signature.and_then(|it| it.result), message.get("result"))
        {
            // The specification's own examples have `null` for an answer without members.
            let result = if result.is_null() { &json!({}) } else { result };
            self.judge_content(schema.check_result(&request.name, result), name, result);
        }
        match (self.from, request.method) {
            (_, None) => {}
            (Side::Agent, Some(method)) => self.answer_to_client(method, &request, message),
            (Side::Client, Some(method)) => self.answer_to_agent(method, &request, message),
        }
    }

    /// That of the methods that this frame's sender serves.
    fn served_direction(&self) -> Direction {
        if self.from == Side::Agent { Direction::ToAgent } else { Direction::ToClient }
    }

    fn judge_content(&mut self, validity: Result<(), String>, name: &'static str, value: &Value) {
        let expected = format!("a valid {name}");
        self.judge("RPC-1", validity.is_ok(), &expected, validity.err().unwrap_or_default());
        // The answers that open a session share their members, and some agents repeat its id in all.
        let is_reopening = matches!(name, "LoadSessionResponse" | "ResumeSessionResponse");
        let fullest = if is_reopening { "NewSessionResponse" } else { name };
        let foreign = self.conversation.version.schema.foreign_member(fullest, value);
        let came = format_args!("the member {:?}", foreign.as_deref().unwrap_or_default());
        self.judge(
            "EXT-1",
            foreign.is_none(),
            &format!("only the protocol's members in a {name}"),
            came,
        );
    }
}
