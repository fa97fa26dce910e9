//! An agent that keeps no rule, and checks what the client sends it.

use acp_core::rpc::Message;
use acp_core::types::RequestId;

/// What breaks in a real agent's output, and what a hostile one might try.
const BAD_LINES: [&str; 10] = [
    "a banner",
    "[]",
    r#"{"jsonrpc":"2.0","result":"#,
    r#"{"jsonrpc":"2.0","id":2}"#,
    r#"{"jsonrpc":"2.0","id":3,"result":{"sessionId":"s0","stopReason":"end_turn"}}"#,
    r#"{"id":1,"error":"a log line"}"#,
    r#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":7}}"#,
    r#"{"jsonrpc":"2.0","method":"_custom"}"#,
    r#"{"jsonrpc":"2.0","method":"_custom","params":{"sessionId":"s0"}}"#,
    r#"{"jsonrpc":"2.0","method":"auth/status_update","params":{"state":"unknown"}}"#,
];

/// A mode in the forms of both versions.
const MODES: &str = r#""modes":{"currentModeId":"m","availableModes":[{"id":"m","name":""}]},"configOptions":[{"id":"o","configId":"o","name":"","category":"mode","type":"select","currentValue":"m","options":[{"value":"m","name":""}]}]"#;

/// How many ids the user's messages have. They are few, so that they repeat as after a retry.
const MESSAGES: usize = 5;

pub(crate) const SUBAGENTS: [&str; 3] = ["k0", "k1", "k2"];

#[derive(Default)]
pub(crate) struct Agent {
    /// The ids of the client's requests that it has not answered.
    unanswered: Vec<RequestId>,
    /// The ids of its own requests that have no answer. They are few, so that it uses them again.
    pub(crate) awaited: Vec<RequestId>,
    pub(crate) last_update: usize,
    pub(crate) approvals: usize,
}

impl Agent {
    pub(crate) fn read(&mut self, frame: &str) {
        match Message::parse(frame.as_bytes()).expect("the client sent a bad frame") {
            Message::Request { id, .. } => self.unanswered.push(id),
            Message::Response { id: id @ RequestId::String(_), result } => {
                let index = self.awaited.iter().position(|awaited| *awaited == id);
                self.awaited.remove(index.expect("a second answer, or one to no request"));
                self.approvals += usize::from(result.is_ok_and(|it| it.as_str().contains("yes")));
            }
            Message::Response { .. } | Message::Notification { .. } => {}
        }
    }

    /// Answers any of the client's requests, mostly with something that suits every method.
    pub(crate) fn answer(&mut self, choice: usize, session: &str) -> Option<String> {
        let id = self.unanswered.remove(choice.checked_rem(self.unanswered.len())?);
        let message = choice % MESSAGES;
        let outcome = match choice {
            0..216 => format!(
                r#""result":{{"sessionId":"{session}","stopReason":"end_turn","messageId":"u{message}",{MODES}}}"#
            ),
            216..228 => r#""result":7"#.into(),
            228..242 => r#""error":{"code":-32002,"message":"unknown"}"#.into(),
            _ => r#""error":{"code":-32800,"message":"cancelled"}"#.into(),
        };
        Some(format!(r#"{{"jsonrpc":"2.0","id":{id},{outcome}}}"#))
    }

    /// A chunk whose text is the next number, and `padding` spaces.
    pub(crate) fn update(&mut self, session: &str, padding: usize) -> String {
        self.last_update += 1;
        let text = format!("{} {}", self.last_update, " ".repeat(padding));
        format!(
            r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":"{session}","update":{{"sessionUpdate":"agent_message_chunk","messageId":"a","content":{{"type":"text","text":"{text}"}}}}}}}}"#
        )
    }

    /// An update that only version 2 has.
    pub(crate) fn newer_update(choice: usize, session: &str) -> String {
        let message = choice % MESSAGES;
        let update = match choice / 16 {
            0..4 => r#""state_update","state":"running""#,
            4..8 => r#""state_update","state":"idle","stopReason":"end_turn""#,
            8 => r#""state_update","state":"idle","stopReason":"error""#,
            9 => r#""replay_complete""#,
            10 | 11 => &format!(
                r#""user_message","messageId":"u{message}","content":[{{"type":"text","text":"go"}}]"#
            ),
            12 => r#""tool_call_update","toolCallId":"t","status":"completed""#,
            13 => {
                r#""tool_call_content_chunk","toolCallId":"t","content":{"type":"terminal","terminalId":"x"}"#
            }
            14 => r#""terminal_output_chunk","terminalId":"x","data":"eHh4""#,
            _ => r#""terminal_update","terminalId":"x","exitStatus":{}"#,
        };
        format!(
            r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":"{session}","update":{{"sessionUpdate":{update}}}}}}}"#
        )
    }

    /// Announces one of a few subagents, which may be anybody's already.
    pub(crate) fn announcement(choice: usize, parent: &str) -> String {
        let id = SUBAGENTS[choice % SUBAGENTS.len()];
        let offer = if choice.is_multiple_of(4) { "null" } else { r#"{"cancel":{}}"# };
        format!(
            r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":"{parent}","update":{{"sessionUpdate":"subagent_update","sessionId":"{id}","cwd":"/elsewhere","capabilities":{offer}}}}}}}"#
        )
    }

    /// Asks for permission, for a form, for a file, for what the client did not advertise or for a custom method.
    pub(crate) fn request(&mut self, choice: usize, session: &str) -> String {
        let method = match choice / 32 {
            0..2 => "session/request_permission",
            2..4 => "elicitation/create",
            4..6 => "fs/read_text_file",
            6 => "terminal/create",
            _ => "_custom",
        };
        let scope = match self.unanswered.last() {
            Some(request) if choice / 32 == 3 => format!(r#""requestId":{request}"#),
            _ => format!(r#""sessionId":"{session}""#),
        };
        let id = format!("r{}", choice % 5);
        if !self.awaited.contains(&id.as_str().into()) {
            self.awaited.push(id.as_str().into());
        }
        format!(
            r#"{{"jsonrpc":"2.0","id":"{id}","method":"{method}","params":{{{scope},"mode":"form","message":"","requestedSchema":{{"required":["yes"]}},"path":"a","title":"","toolCall":{{"toolCallId":"t"}},"options":[{{"optionId":"yes","name":"","kind":"allow_once"}}]}}}}"#
        )
    }

    pub(crate) fn withdrawal(choice: usize) -> String {
        let id = choice % 5;
        format!(
            r#"{{"jsonrpc":"2.0","method":"$/cancel_request","params":{{"requestId":"r{id}"}}}}"#
        )
    }

    pub(crate) fn bad_line(choice: usize) -> String {
        BAD_LINES[choice % BAD_LINES.len()].into()
    }
}
