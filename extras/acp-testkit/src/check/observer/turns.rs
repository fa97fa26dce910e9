//! The rules for an agent's turns and tool calls.

use acp_types::{Method, StopReason};
use serde::Deserialize;
use serde_json::Value;

use super::{CROSSING_SECONDS, Inspection, OpenRequest, items};

impl Inspection<'_> {
    pub(super) fn end_of_turn(&mut self, request: &OpenRequest, message: &Value) {
        let reason = &message["result"]["stopReason"];
        let outcome = message.get("error").unwrap_or(reason);
        if message.get("result").is_some() {
            let is_known = StopReason::deserialize(reason)
                .is_ok_and(|it| !matches!(it, StopReason::Unknown(_)));
            self.judge("TURN-2", is_known, "one of the five stop reasons", reason);
        }
        let was_cancelled = request.cancelled_at.is_some();
        // Such an error has not crossed the cancel, however soon it comes: it is caused by it.
        let words = message["error"]["message"].as_str().unwrap_or_default().to_lowercase();
        let is_an_abort = words.contains("abort") || words.contains("cancel");
        if self.follows_cancel(request) || (was_cancelled && (reason == "cancelled" || is_an_abort))
        {
            self.judge("CANCEL-2", reason == "cancelled", "the stop reason `cancelled`", outcome);
        }
        let session = request.params["sessionId"].to_string();
        if reason == "cancelled" {
            let expected = "another stop reason, since nothing was cancelled";
            self.judge("TURN-2", was_cancelled || request.may_be_cancelled, expected, reason);
            self.conversation
                .finished
                .extend(self.time.map(|now| (session.clone(), (Method::SessionPrompt, now))));
        } else if reason == "refusal" {
            // Such a turn drops out of the conversation.
            self.conversation.has_spoken.remove(&session);
        }
        // A call that is still pending may have been denied, and so has never started.
        let calls =
            self.conversation.tool_calls.iter_mut().filter(|((owner, _), _)| *owner == session);
        let ends: Vec<_> = calls
            .map(|((_, id), status)| (id.clone(), status.take()))
            .filter(|(_, status)| reason == "end_turn" && status.is_string() && status != "pending")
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

    pub(super) fn tool_call(&mut self, session: &Value, call: &Value) {
        self.tool_content(call);
        if self.conversation.is_asking(Method::SessionLoad) {
            return;
        }
        let key = (session.to_string(), call["toolCallId"].to_string());
        if call["sessionUpdate"] == "tool_call" {
            let is_new = !self.conversation.tool_calls.contains_key(&key);
            self.judge("TOOL-2", is_new, "an id that no call has had", &call["toolCallId"]);
        }
        let status = self.conversation.tool_calls.entry(key).or_default();
        if call["status"].is_string() {
            *status = call["status"].clone();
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
