//! The rules that every frame is held to, whatever the scenario.

use std::collections::{BTreeMap, BTreeSet};

use acp_types::{Direction, Method};
use serde_json::Value;

use super::Checker;
use crate::schema::Schema;

/// What has passed on one connection.
#[derive(Default)]
pub(super) struct Conversation {
    /// The methods of our unanswered requests, by the text of their ids.
    pub(super) asked: BTreeMap<String, String>,
    pub(super) hello: Value,
    pub(super) sessions: BTreeSet<String>,
    tool_calls: BTreeSet<String>,
    /// The ids in the last list of config options.
    options: BTreeSet<String>,
}

/// Holds one frame to the rules.
pub(super) struct Inspection<'a> {
    pub(super) checker: &'a mut Checker,
    pub(super) conversation: &'a mut Conversation,
    pub(super) text: &'a str,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

fn is_unique<'a>(list: impl Iterator<Item = &'a Value>, key: &str) -> bool {
    let mut seen = BTreeSet::new();
    list.into_iter().all(|item| seen.insert(item[key].to_string()))
}

fn is_absolute(path: &str) -> bool {
    path.starts_with('/')
        || path.starts_with(r"\\")
        || matches!(path.as_bytes(), [_, b':', b'/' | b'\\', ..])
}

/// The date and the time of day. What follows them varies too much to judge.
fn is_iso_8601(time: &str) -> bool {
    humantime::parse_rfc3339(&format!("{}Z", time.get(..19).unwrap_or_default())).is_ok()
}

impl Inspection<'_> {
    fn judge(&mut self, rule: &'static str, is_kept: bool, reason: &str) {
        self.checker.report.judge(rule, is_kept, reason, &[self.text]);
    }

    /// Returns the message, if the frame is one.
    pub(super) fn frame(&mut self, is_utf8: bool) -> Option<Value> {
        // JSON's grammar allows half a surrogate pair, and only that makes a grammatical text fail here.
        let parsed = serde_json::from_str::<Value>(self.text).or_else(|error| {
            serde_json::from_str::<serde::de::IgnoredAny>(self.text).map_err(|_| error)?;
            serde_json::from_str(&self.text.replace("\\ud", "\\uf").replace("\\uD", "\\uf"))
        });
        let is_cut =
            self.text.starts_with('{') && parsed.as_ref().is_err_and(serde_json::Error::is_eof);
        let is_message = |value: &Value| {
            ["jsonrpc", "method", "result", "error"].iter().any(|name| value.get(name).is_some())
        };
        let message = parsed.ok().filter(is_message);
        if self.checker.options.is_stdio {
            self.judge("STDIO-2", !is_cut, "a message breaks off at the end of its line");
            self.judge("STDIO-3", message.is_some() || is_cut, "a line on stdout is no message");
        } else if message.is_none() {
            self.judge("RPC-1", false, "a frame is no JSON-RPC message");
        }
        let message = message?;
        self.judge(
            "RPC-1",
            is_utf8 && message["jsonrpc"] == "2.0",
            "a frame is not UTF-8, or lacks \"jsonrpc\":\"2.0\"",
        );
        match message["method"].as_str() {
            Some(method) => self.call(method, &message),
            None => self.response(&message),
        }
        Some(message)
    }

    fn judge_validity(&mut self, checked: Result<(), String>) {
        self.judge("RPC-1", checked.is_ok(), &checked.err().unwrap_or_default());
    }

    fn response(&mut self, message: &Value) {
        let method = self.conversation.asked.remove(&message["id"].to_string());
        let error = message.get("error");
        if !(message["id"].is_null() && error.is_some()) {
            self.judge("RPC-2", method.is_some(), "a response has the id of no open request");
        }
        let is_proper = |error: &Value| error["code"].is_i64() && error["message"].is_string();
        let has_one_outcome =
            message.get("result").is_some() != error.is_some() && error.is_none_or(is_proper);
        self.judge("RPC-3", has_one_outcome, "a response has no one result or proper error");
        if let Some(text) = message["error"]["message"].as_str() {
            self.judge(
                "RPC-8",
                !text.is_empty() && !text.contains('\n'),
                "an error's message is empty or has several lines",
            );
        }
        if message["error"]["code"] == -32000 {
            let methods = items(&self.conversation.hello["authMethods"])
                .filter_map(|method| method["id"].as_str());
            let methods: Vec<_> = methods.map(String::from).collect();
            self.judge(
                "AUTH-2",
                !methods.is_empty(),
                "it asks for a login and offers no way to log in",
            );
            self.checker.report.needs_login = Some(methods);
        }
        let method = method.as_deref().and_then(Method::from_name);
        if let (Some(method), Some(result)) = (method, message.get("result")) {
            // Asked for more than it has, an agent answers in the shape of its own latest version.
            if method == Method::Initialize && result["protocolVersion"].as_u64() > Some(1) {
                return;
            }
            if method.is_request() {
                self.judge_validity(Schema::Baseline.check_result(method, result));
            }
            self.result(method, result);
        }
    }

    fn result(&mut self, method: Method, result: &Value) {
        if method == Method::Initialize {
            self.conversation.hello = result.clone();
            if items(&result["authMethods"]).next().is_some() {
                self.judge(
                    "AUTH-2",
                    is_unique(items(&result["authMethods"]), "id"),
                    "two login methods have one id",
                );
            }
        }
        self.conversation.sessions.extend(result["sessionId"].as_str().map(String::from));
        for session in items(&result["sessions"]) {
            self.path(&session["cwd"]);
            self.time(&session["updatedAt"]);
        }
        if let Some(current) = result["modes"].get("currentModeId") {
            self.choices(current, items(&result["modes"]["availableModes"]), "id");
        }
        if method == Method::SessionSetConfigOption {
            // The checker only sets an option to the value that it has, which can remove none.
            let is_listed =
                |id: &String| items(&result["configOptions"]).any(|option| option["id"] == **id);
            self.judge(
                "CONF-2",
                self.conversation.options.iter().all(is_listed),
                "an option is missing",
            );
        }
        self.options(&result["configOptions"]);
    }

    fn call(&mut self, name: &str, message: &Value) {
        let (id, params) = (message.get("id"), &message["params"]);
        let has_id_form = id.is_none_or(|id| id.is_string() || id.is_number() || id.is_null());
        let has_params_form =
            message.get("params").is_none_or(|params| params.is_object() || params.is_array());
        self.judge(
            "RPC-5",
            has_id_form && has_params_form,
            "an id or params is of a type that is not allowed",
        );
        if let Some(id) = id {
            self.judge(
                "RPC-6",
                id.is_string() || id.is_i64(),
                "a request's id is null or a fraction",
            );
        }
        let Some(method) =
            Method::from_name(name).filter(|method| method.direction() != Direction::ToAgent)
        else {
            return self.judge(
                "EXT-4",
                name.starts_with('_'),
                "a method is neither the protocol's nor custom",
            );
        };
        // A newer method is judged by its gate, and not once more for being newer.
        let schema =
            if Schema::Baseline.allows(method) { Schema::Baseline } else { Schema::Current };
        self.judge_validity(schema.check_params(method, params));
        self.judge(
            "INIT-8",
            !["elicitation/", "fs/", "terminal/"].iter().any(|gated| name.starts_with(gated)),
            "the client advertised no such method",
        );
        match method {
            Method::SessionUpdate => self.update(params),
            Method::SessionRequestPermission => {
                self.judge(
                    "PERM-2",
                    is_unique(items(&params["options"]), "optionId"),
                    "two options have one id",
                );
                self.tool_call(&params["toolCall"]);
            }
            _ => {}
        }
    }

    fn update(&mut self, params: &Value) {
        let is_asking =
            |method: &str| self.conversation.asked.values().any(|asked| asked == method);
        let (is_creating, is_replaying) = (is_asking("session/new"), is_asking("session/load"));
        if !is_creating {
            let is_known = params["sessionId"]
                .as_str()
                .is_some_and(|id| self.conversation.sessions.contains(id));
            self.judge("TURN-3", is_known, "an update names a session that was never opened");
        }
        let update = &params["update"];
        if update["sessionUpdate"] == "tool_call" && !is_replaying {
            let is_new = self
                .conversation
                .tool_calls
                .insert(format!("{}{}", params["sessionId"], update["toolCallId"]));
            self.judge("TOOL-2", is_new, "a tool call's id was announced twice");
        }
        self.tool_call(update);
        self.time(&update["updatedAt"]);
        self.options(&update["configOptions"]);
    }

    fn tool_call(&mut self, call: &Value) {
        items(&call["locations"])
            .chain(items(&call["content"]))
            .for_each(|item| self.path(&item["path"]));
    }

    fn path(&mut self, path: &Value) {
        path.as_str()
            .into_iter()
            .for_each(|path| self.judge("RPC-9", is_absolute(path), "a path is relative"));
    }

    fn time(&mut self, time: &Value) {
        time.as_str()
            .into_iter()
            .for_each(|time| self.judge("LIST-6", is_iso_8601(time), "updatedAt is not ISO 8601"));
    }

    fn options(&mut self, options: &Value) {
        if options.is_array() {
            self.conversation.options = items(options)
                .filter_map(|option| option["id"].as_str().map(String::from))
                .collect();
        }
        for option in items(options) {
            self.judge("CONF-12", is_unique(items(options), "id"), "two options have one id");
            self.judge(
                "CONF-3",
                option["type"] != "boolean",
                "the client did not advertise boolean options",
            );
            if option["type"] == "select" {
                let grouped = items(&option["options"]).flat_map(|group| items(&group["options"]));
                let values = items(&option["options"])
                    .filter(|choice| choice.get("value").is_some())
                    .chain(grouped);
                self.choices(&option["currentValue"], values, "value");
            }
        }
    }

    fn choices<'a>(
        &mut self,
        current: &Value,
        mut offered: impl Iterator<Item = &'a Value> + Clone,
        key: &str,
    ) {
        self.judge("CONF-12", is_unique(offered.clone(), key), "two values or modes have one id");
        self.judge(
            "CONF-1",
            offered.any(|choice| choice[key] == *current),
            "the current value is not offered",
        );
    }
}
