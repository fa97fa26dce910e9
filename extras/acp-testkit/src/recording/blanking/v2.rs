//! The secrets that version 2 has among the conversation: it reports commands and failures there, and
//! a terminal's output in base64.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::{Blanking, without_own_secrets};

/// Spares most updates the work of being parsed.
pub(super) fn may_have_secrets(frame: &str) -> bool {
    ["\"terminal_update\"", "\"terminal_output_chunk\"", "\"subject\"", "\"stopReason\""]
        .iter()
        .any(|sign| frame.contains(sign))
}

impl Blanking {
    pub(super) fn blank_in_v2(&mut self, message: &mut Value) {
        let command = match message["params"]["update"]["sessionUpdate"].as_str() {
            Some("terminal_update") => "/params/update/command",
            _ => "/params/subject/command",
        };
        if let Some(Value::String(line)) = message.pointer_mut(command) {
            *line = without_own_secrets(line);
        }
        for output in ["/params/update/data", "/params/update/output/data"] {
            if let Some(Value::String(data)) = message.pointer_mut(output) {
                self.blank_output(data);
            }
        }
        if let Some(error) = message.pointer_mut("/params/update/error") {
            self.blank_settings(error);
            self.keep_only_keys();
        }
    }

    /// Bytes that are not UTF-8 stay as they are, since a chunk may end within a character.
    fn blank_output(&self, data: &mut String) {
        let Ok(output) = BASE64_STANDARD.decode(&data) else { return };
        let mut blanked = Vec::with_capacity(output.len());
        for run in output.utf8_chunks() {
            blanked.extend(self.blank_quotes(run.valid()).as_bytes());
            blanked.extend(run.invalid());
        }
        if blanked != output {
            *data = BASE64_STANDARD.encode(blanked);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_go_from_logins_commands_failures_and_encoded_output() {
        let encoded = |text: &str| BASE64_STANDARD.encode([b"\xff", text.as_bytes()].concat());
        let frames = |secret: &str| {
            let login =
                json!({ "type": "terminal", "env": [{ "name": "API_KEY", "value": secret }] });
            let (command, data) =
                (format!("run --token={}", secret.replace('1', "2")), encoded(secret));
            let error = json!({ "code": 1, "data": { "password": secret.replace('1', "3") } });
            let update =
                |update| json!({ "method": "session/update", "params": { "update": update } });
            [
                json!({ "id": 0, "result": { "authMethods": [login] } }),
                update(json!({ "sessionUpdate": "terminal_output_chunk", "data": data })),
                update(json!({ "sessionUpdate": "terminal_update", "command": command, "output": { "data": data } })),
                update(json!({ "sessionUpdate": "state_update", "stopReason": "error", "error": error })),
                json!({ "id": 0, "method": "session/request_permission", "params": { "subject": { "command": command } } }),
            ]
            .map(|mut frame| {
                frame["jsonrpc"] = json!("2.0");
                frame.to_string()
            })
        };
        let mut blanking = Blanking::default();
        assert_eq!(
            frames("hush-1-abc").map(|frame| blanking.blank(&frame).into_owned()),
            frames("…")
        );
    }
}
