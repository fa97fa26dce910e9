//! Takes the secrets out of frames.

use std::borrow::Cow;

use acp_core::Secrets;
use acp_core::rpc::Message;
use acp_types::{McpServer, Method};
use serde_json::Value;

/// Members that give a message its shape. A secret that happens to be such a word must not break it.
const STRUCTURE: [&str; 9] = [
    "jsonrpc",
    "method",
    "sessionId",
    "sessionUpdate",
    "type",
    "kind",
    "status",
    "outcome",
    "stopReason",
];

#[derive(Default)]
pub(super) struct Blanking {
    /// All that have been seen so far.
    pub(super) secrets: Secrets,
}

impl Blanking {
    /// A frame without a secret stays as it is, byte for byte.
    pub(super) fn blank<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        let has_settings = !is_conversation(text);
        if !has_settings && !self.secrets.are_in(text) {
            return text.into();
        }
        let Ok(original) = serde_json::from_str::<Value>(text) else {
            return self.blank_broken(text).into();
        };
        let mut blanked = original.clone();
        if has_settings {
            self.take_from_settings(&mut blanked);
        }
        self.blank_quotes(&mut blanked);
        if blanked == original { text.into() } else { blanked.to_string().into() }
    }

    /// In what is no JSON, a variable's value cannot be told from the text around it.
    fn blank_broken(&mut self, text: &str) -> String {
        let cut = ["mcpServers", "\"env\"", "\"headers\""]
            .iter()
            .filter_map(|name| text.find(name))
            .min();
        let kept = &text[..cut.unwrap_or(text.len())];
        // A log line is no sure source, so what it seems to give away is not looked for elsewhere.
        let mut own = Secrets::default();
        own.find_in_setting("", kept);
        own.blank(&self.secrets.blank(kept)) + if cut.is_some() { Secrets::BLANK } else { "" }
    }

    fn take_from_settings(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.take_from_settings(item)),
            Value::Object(members) => {
                for (name, member) in members {
                    match (name.as_str(), member) {
                        ("mcpServers", Value::Array(servers)) => {
                            servers.iter_mut().for_each(|server| self.take_from_server(server));
                        }
                        ("env" | "headers", pairs) => self.take_from_pairs(pairs),
                        // These are a file's text, or the output of a command.
                        ("content" | "output", Value::String(_)) => {}
                        (name, Value::String(text)) => self.secrets.find_in_setting(name, text),
                        (_, other) => self.take_from_settings(other),
                    }
                }
            }
            _ => {}
        }
    }

    fn take_from_server(&mut self, server: &mut Value) {
        if let Ok(server) = serde_json::from_str::<McpServer>(&server.to_string()) {
            self.secrets.find_in_server(&server);
        }
        self.take_from_settings(server);
    }

    /// Variables or headers, as a list of names and values or as a map.
    fn take_from_pairs(&mut self, pairs: &mut Value) {
        let mut take = |name: &str, value: &mut Value| {
            self.secrets.find_in_setting(name, value.as_str().unwrap_or_default());
            *value = Secrets::BLANK.into();
        };
        match pairs {
            Value::Object(map) => map.iter_mut().for_each(|(name, value)| take(name, value)),
            Value::Array(list) => {
                for pair in list {
                    let name = pair["name"].as_str().unwrap_or_default().to_owned();
                    match pair.get_mut("value") {
                        Some(value) => take(&name, value),
                        None => take("", pair),
                    }
                }
            }
            _ => {}
        }
    }

    fn blank_quotes(&self, value: &mut Value) {
        match value {
            Value::String(text) if self.secrets.are_in(text) => *text = self.secrets.blank(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.blank_quotes(item)),
            Value::Object(members) => members
                .iter_mut()
                .filter(|(name, member)| {
                    !(member.is_string() && STRUCTURE.contains(&name.as_str()))
                })
                .for_each(|(_, member)| self.blank_quotes(member)),
            _ => {}
        }
    }
}

/// What the user, the model and its tools say is full of words like "key", and has no settings.
fn is_conversation(frame: &str) -> bool {
    let Ok(Message::Request { method, .. } | Message::Notification { method, .. }) =
        Message::parse(frame.as_bytes())
    else {
        return false;
    };
    matches!(
        Method::from_name(&method),
        Some(Method::SessionUpdate | Method::SessionPrompt | Method::SessionRequestPermission)
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn call(method: &str, params: Value) -> String {
        json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string()
    }

    #[test]
    fn secrets_go_wherever_they_are_given_or_quoted() {
        let servers = json!([
            { "name": "a", "command": "/a", "args": ["--token", "hush1"], "env": { "STAGE": "hush2" } },
            { "name": "b", "command": 7, "env": [{ "name": "API_KEY", "value": "hush3" }] },
            { "type": "http", "name": "c", "url": "https://u:hush4@host/?k=hush5",
              "headers": [{ "name": "X", "value": "Bearer hush6" }, { "name": "Y", "value": "text" }] },
        ]);
        let quote = json!({ "type": "text", "text": "hush1 hush3 hush4 hush5 hush6 hush7" });
        let mut blanking = Blanking::default();
        let frames = [
            call("session/new", json!({ "mcpServers": servers })),
            call("authenticate", json!({ "methodId": "key", "_meta": { "api-key": "hush7" } })),
            call("terminal/create", json!({ "env": [{ "name": "A", "value": "hush8" }] })),
            call("session/update", json!({ "content": quote })),
            "sending hush1 with password=hush9".into(),
            r#"{"params":{"mcpServers":[{"env":[{"name":"A","value":"hush10"#.into(),
        ];
        let blanked = frames.map(|frame| blanking.blank(&frame).into_owned()).join("\n");
        assert!(!blanked.contains("hush"), "{blanked}");
        for kept in ["--token", "STAGE", "@host/", r#""methodId":"key""#, r#""type":"text""#] {
            assert!(blanked.contains(kept), "{kept} in {blanked}");
        }
    }

    #[test]
    fn a_frame_without_secrets_keeps_its_bytes() {
        for frame in [
            r#"{"z": 1.0, "id":7, "result":{"content":"key = value"}}"#.into(),
            call("session/prompt", json!({ "text": "token=abcd", "env": { "a": "b" } })),
        ] {
            assert_eq!(Blanking::default().blank(&frame), frame);
        }
    }
}
