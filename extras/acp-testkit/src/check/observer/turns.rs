//! The rules for an agent's turns and tool calls.

use acp_types::Method;
use serde_json::Value;

use super::{CROSSING_SECONDS, Inspection, items};

impl Inspection<'_> {
    /// For the end of a turn, with its stop reason or its error.
    pub(super) fn judge_cancelled_end(
        &mut self,
        cancelled_at: Option<f64>,
        reason: &Value,
        error: &Value,
    ) {
        // Such an error has not crossed the cancel, however soon it comes: it is caused by it.
        let words = error["message"].as_str().unwrap_or_default().to_lowercase();
        let is_an_abort = words.contains("abort") || words.contains("cancel");
        let is_caused = cancelled_at.is_some() && (reason == "cancelled" || is_an_abort);
        if is_caused || self.follows_cancel(cancelled_at) {
            let outcome = if error.is_null() { reason } else { error };
            self.judge("CANCEL-2", reason == "cancelled", "the stop reason `cancelled`", outcome);
        }
    }

    /// For a turn that has ended with `cancelled`.
    pub(super) fn cancelled_turn(&mut self, session: &Value, has_cause: bool) {
        let expected = "another stop reason, since nothing was cancelled";
        self.judge("TURN-2", has_cause, expected, r#""cancelled""#);
        let end = self.time.map(|now| (session.to_string(), (Method::SessionPrompt, now)));
        self.conversation.finished.extend(end);
    }

    /// Forgets the statuses of a session's tool calls at the end of its turn.
    pub(super) fn end_of_tool_calls(&mut self, session: &Value, must_be_over: bool) {
        let session = session.to_string();
        // A call that is still pending may have been denied, and so has never started.
        let calls =
            self.conversation.tool_calls.iter_mut().filter(|((owner, _), _)| *owner == session);
        let ends: Vec<_> = calls
            .map(|((_, id), status)| (id.clone(), status.take()))
            .filter(|(_, status)| must_be_over && status.is_string() && status != "pending")
            .collect();
        for (id, status) in ends {
            let came = format_args!("the end of the turn, with the call {id} in progress");
            self.judge(
                "TOOL-1",
                status != "in_progress",
                "the status `completed` or `failed`",
                came,
            );
        }
    }

    pub(super) fn tool_content(&mut self, call: &Value) {
        for item in items(&call["locations"]).chain(items(&call["content"])) {
            self.judge_path(&item["path"]);
            if item["type"] == "session" {
                self.judge_gate("SUB-1", "a session in a tool call", "/subagents");
            }
        }
    }

    /// An agent may speak between turns, but what comes right behind an answer belonged before it. A
    /// scenario listens for that itself.
    pub(super) fn output(&mut self, session: &Value, kind: &str) {
        let finished = self.conversation.finished.get(&session.to_string()).copied();
        let Some(((method, then), now)) = finished.zip(self.time) else { return };
        let came = format_args!("the update `{kind}` right behind it");
        match method {
            _ if now - then > CROSSING_SECONDS
                || self.conversation.is_asking_in(session, Method::SessionPrompt) => {}
            Method::SessionPrompt => {
                self.judge("CANCEL-3", false, "nothing after the answer", came)
            }
            // Only the user's own words are sure to be history.
            _ if kind != "user_message_chunk" => {}
            Method::SessionLoad => self.judge("SESS-6", false, "no history after the answer", came),
            _ => self.judge("SESS-7", false, "no history, before the answer or after", came),
        }
    }
}
