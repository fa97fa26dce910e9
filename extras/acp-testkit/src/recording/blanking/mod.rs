//! Takes the secrets out of frames.

#[cfg(feature = "v2")]
mod v2;

use std::borrow::Cow;

use acp_core::Secrets;
use acp_core::rpc::Message;
use acp_types::{McpServerStdio, Method};
use serde_json::Value;

/// Every frame is searched for each of them.
const MOST_LEARNT: usize = 256;

#[derive(Default)]
pub(super) struct Blanking {
    /// Those that are blanked wherever they appear.
    pub(super) given: Secrets,
    /// Those of the settings so far that cannot be mistaken for ordinary words.
    learnt: Secrets,
}

/// A password such as `postgres` is blanked where it is set. Elsewhere it is more likely a word.
fn looks_like_a_key(secret: &str) -> bool {
    let shortest = if secret.chars().all(char::is_alphabetic) { 12 } else { 6 };
    secret.len() >= shortest && !secret.contains(' ')
}

impl Blanking {
    /// A frame without a secret stays as it is, byte for byte.
    pub(super) fn blank<'a>(&mut self, text: &'a str) -> Cow<'a, str> {
        let has_settings = !is_conversation(text);
        let may_have_secrets = has_settings || self.is_quoted_in(text);
        #[cfg(feature = "v2")]
        let may_have_secrets = may_have_secrets || v2::may_have_secrets(text);
        if !may_have_secrets {
            return text.into();
        }
        let Ok(original) = serde_json::from_str::<Value>(text) else {
            return self.blank_broken(text).into();
        };
        let mut blanked = original.clone();
        if has_settings {
            self.blank_settings(&mut blanked);
            self.keep_only_keys();
        }
        #[cfg(feature = "v2")]
        self.blank_in_v2(&mut blanked);
        each_string(&mut blanked, &mut |text| {
            if self.is_quoted_in(text) {
                *text = self.blank_quotes(text);
            }
        });
        if blanked == original { text.into() } else { blanked.to_string().into() }
    }

    fn keep_only_keys(&mut self) {
        let mut count = 0..MOST_LEARNT;
        self.learnt.retain(|secret| looks_like_a_key(secret) && count.next().is_some());
    }

    fn is_quoted_in(&self, text: &str) -> bool {
        self.given.are_in(text) || self.learnt.are_in(text)
    }

    fn blank_quotes(&self, text: &str) -> String {
        self.learnt.blank(&self.given.blank(text))
    }

    /// In what is no JSON, a variable's value cannot be told from the text around it.
    fn blank_broken(&self, text: &str) -> String {
        let cut = ["mcpServers", "\"env\"", "\"headers\""]
            .iter()
            .filter_map(|name| text.find(name))
            .min();
        let kept = self.blank_quotes(&text[..cut.unwrap_or(text.len())]);
        without_own_secrets(&kept) + if cut.is_some() { Secrets::BLANK } else { "" }
    }

    fn blank_settings(&mut self, value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.blank_settings(item)),
            Value::Object(members) => {
                // A command of the model's is no setting, and there is no end to their number.
                let is_lasting = !members.contains_key("sessionId");
                for (name, member) in members {
                    match (name.as_str(), member) {
                        // A form has the names of settings, and no values.
                        ("requestedSchema", _) => {}
                        ("auth" | "authMethods", group) if !group.is_string() => {
                            self.blank_settings(group)
                        }
                        ("env" | "headers", pairs) => self.blank_pairs(pairs),
                        ("args", Value::Array(arguments)) => {
                            self.blank_arguments(arguments, is_lasting)
                        }
                        ("command", Value::String(line)) => *line = without_own_secrets(line),
                        ("url", Value::String(url)) => self.blank_url(url),
                        (name, secret) if Secrets::is_name_of_one(name) => {
                            each_string(secret, &mut |text| {
                                self.learnt.add(&std::mem::replace(text, Secrets::BLANK.into()))
                            });
                        }
                        (_, other) => self.blank_settings(other),
                    }
                }
            }
            _ => {}
        }
    }

    /// Variables or headers, as a list of names and values or as a map.
    fn blank_pairs(&mut self, pairs: &mut Value) {
        let mut blank = |name: &str, value: &mut Value| {
            self.learnt.find_in_setting(name, value.as_str().unwrap_or_default());
            *value = Secrets::BLANK.into();
        };
        match pairs {
            Value::Object(map) => map.iter_mut().for_each(|(name, value)| blank(name, value)),
            Value::Array(list) => {
                for pair in list {
                    let name = pair["name"].as_str().unwrap_or_default().to_owned();
                    match pair.get_mut("value") {
                        Some(value) => blank(&name, value),
                        None => blank("", pair),
                    }
                }
            }
            _ => {}
        }
    }

    fn blank_arguments(&mut self, arguments: &mut [Value], is_lasting: bool) {
        let texts = arguments.iter().filter_map(|argument| argument.as_str().map(String::from));
        let (program, mut own) =
            (McpServerStdio::new("", "", texts, []).into(), Secrets::default());
        own.find_in_server(&program);
        if is_lasting {
            self.learnt.find_in_server(&program);
        }
        // These options pass on a header or a variable, whatever its name.
        let mut separator = None;
        for argument in arguments {
            let Value::String(text) = argument else { continue };
            let is_name =
                |name: &&str| name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'));
            let name =
                separator.and_then(|it| text.split_once(it)).map(|(name, _)| name).filter(is_name);
            *text = match name.zip(separator) {
                Some((name, separator)) => format!("{name}{separator}{}", Secrets::BLANK),
                None => own.blank(text),
            };
            separator = match text.as_str() {
                "-H" | "--header" => Some(':'),
                "-e" | "--env" => Some('='),
                _ => None,
            };
        }
    }

    /// A query stands in for headers where a client can set none.
    fn blank_url(&mut self, url: &mut String) {
        self.learnt.find_in_setting("", url);
        let (address, query) =
            url.split_once('?').map_or((&**url, None), |(address, query)| (address, Some(query)));
        let blank = |pair: &str| {
            format!("{}{}", &pair[..pair.find('=').map_or(0, |at| at + 1)], Secrets::BLANK)
        };
        let query = query
            .map(|query| format!("?{}", query.split('&').map(blank).collect::<Vec<_>>().join("&")));
        *url = without_own_secrets(address) + &query.unwrap_or_default();
    }
}

fn without_own_secrets(text: &str) -> String {
    let mut own = Secrets::default();
    own.find_in_setting("", text);
    own.blank(text)
}

fn each_string(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, visit)),
        Value::Object(members) => {
            // Whatever else a session's id may be used as, the recording makes no sense without it.
            let others = members.iter_mut().filter(|(name, _)| *name != "sessionId");
            others.for_each(|(_, member)| each_string(member, visit));
        }
        _ => {}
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
        let arguments = ["--token", "hush-1-abc", "--header", "X-Api: hush", "-e", "GH=hush"];
        let servers = json!([
            { "name": "a", "command": "/a", "args": arguments, "env": { "STAGE": "hush" } },
            { "name": "b", "command": 7, "env": [{ "name": "API_KEY", "value": "hush-2-abc" }] },
            { "type": "http", "name": "c", "url": "https://u:hush-3-abc@host/?k=hush&hush",
              "headers": [{ "name": "Authorization", "value": "Bearer hush-4-abc" }] },
        ]);
        let login = json!({ "api-key": "hushhushhushhush", "auth": "hush-5", "apiKeys": ["hush"], "credentials": { "value": "hush" } });
        let command = json!({ "sessionId": "s", "args": ["--token", "hush"], "env": [{ "name": "A", "value": "hush" }] });
        let quote = json!({ "text": "hush-1-abc hush-2-abc hush-3-abc hush-4-abc hush-5 hushhushhushhush" });
        let mut blanking = Blanking::default();
        let frames = [
            call("session/new", json!({ "mcpServers": servers })),
            call("authenticate", json!({ "methodId": "key", "_meta": login })),
            call("terminal/create", command),
            call("session/update", json!({ "content": quote })),
            "sending hush-1-abc with password=hush".into(),
            r#"{"params":{"mcpServers":[{"env":[{"name":"A","value":"hush"#.into(),
        ];
        let blanked = frames.map(|frame| blanking.blank(&frame).into_owned()).join("\n");
        assert!(!blanked.contains("hush"), "{blanked}");
        for kept in ["--token", "X-Api:…", "STAGE", "https://u:…@host/?k=…", r#""methodId":"key""#]
        {
            assert!(blanked.contains(kept), "{kept} in {blanked}");
        }
    }

    #[test]
    fn an_ordinary_value_is_blanked_only_where_it_is_set() {
        let server = json!({
            "url": "https://host/?transport=http&mode=read-only",
            "headers": { "Accept": "application/json" },
            "env": { "PGPASSWORD": "postgres" },
        });
        let mut blanking = Blanking::default();
        blanking.blank(&call("session/new", json!({ "mcpServers": [server] })));
        blanking.blank(&call(
            "terminal/create",
            json!({ "sessionId": "s", "args": ["--key", "Cargo.toml"] }),
        ));
        let said = call(
            "session/update",
            json!({ "text": "http read-only application/json postgres Cargo.toml" }),
        );
        assert_eq!(blanking.blank(&said), said);
    }

    #[test]
    fn a_frame_without_secrets_keeps_its_bytes() {
        for frame in [
            r#"{"z": 1.0, "id":7, "result":{"content":"key = value"}}"#.into(),
            call(
                "elicitation/create",
                json!({ "requestedSchema": { "env": { "type": "string" } } }),
            ),
            call("terminal/create", json!({ "args": ["-e", "s/a=b/c/"] })),
            call("session/prompt", json!({ "text": "token=abcd", "env": { "a": "b" } })),
        ] {
            assert_eq!(Blanking::default().blank(&frame), frame);
        }
    }
}
