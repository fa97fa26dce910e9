//! The rules that only version 1 has: a turn ends with its prompt's answer, and history comes with a load.

use acp_types::{Method, StopReason};
use serde::Deserialize;
use serde_json::Value;

use super::{Inspection, OpenRequest, note_cancel};

impl Inspection<'_> {
    pub(super) fn call_in_v1(&mut self, method: Method, params: &Value) {
        let (conversation, session) = (&mut *self.conversation, &params["sessionId"]);
        match method {
            Method::SessionCancel => {
                let open =
                    conversation.of_client.values_mut().chain(conversation.of_agent.values_mut());
                note_cancel(open, session, self.time.unwrap_or_default());
            }
            Method::SessionUpdate => self.update_in_v1(session, &params["update"]),
            _ => {}
        }
    }

    pub(super) fn answer_in_v1(&mut self, method: Method, request: &OpenRequest, message: &Value) {
        match method {
            Method::SessionLoad if message.get("result").is_some() => self.end_of_load(request),
            Method::SessionPrompt => self.end_of_turn(request, message),
            _ => {}
        }
    }

    fn update_in_v1(&mut self, session: &Value, update: &Value) {
        let kind = update["sessionUpdate"].as_str().unwrap_or_default();
        if matches!(
            kind,
            "user_message_chunk" | "agent_message_chunk" | "agent_thought_chunk" | "tool_call"
        ) {
            self.output(session, kind);
        }
        match kind {
            "tool_call" | "tool_call_update" => self.tool_call(session, update),
            "user_message_chunk" | "agent_message_chunk"
                if self.conversation.is_asking_in(session, Method::SessionResume) =>
            {
                self.judge("SESS-7", false, "no history", format_args!("the update `{kind}`"));
            }
            "agent_message_chunk"
                if self.conversation.is_asking_in(session, Method::SessionLoad) =>
            {
                self.conversation.has_spoken.remove(&session.to_string());
            }
            "agent_message_chunk"
                if self.conversation.is_asking_in(session, Method::SessionPrompt) =>
            {
                self.conversation.has_spoken.insert(session.to_string());
            }
            _ => {}
        }
    }

    fn tool_call(&mut self, session: &Value, call: &Value) {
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

    fn end_of_load(&mut self, request: &OpenRequest) {
        if self.conversation.has_spoken.remove(&request.params["sessionId"].to_string()) {
            self.judge(
                "SESS-6",
                false,
                "the agent's own messages before the answer",
                "none of them",
            );
        }
    }

    fn end_of_turn(&mut self, request: &OpenRequest, message: &Value) {
        let reason = &message["result"]["stopReason"];
        if message.get("result").is_some() {
            let is_known = StopReason::deserialize(reason)
                .is_ok_and(|it| !matches!(it, StopReason::Unknown(_)));
            self.judge("TURN-2", is_known, "one of the five stop reasons", reason);
        }
        self.judge_cancelled_end(request.cancelled_at, reason, &message["error"]);
        let session = &request.params["sessionId"];
        if reason == "cancelled" {
            self.cancelled_turn(
                session,
                request.cancelled_at.is_some() || request.may_be_cancelled,
            );
        } else if reason == "refusal" {
            // Such a turn drops out of the conversation.
            self.conversation.has_spoken.remove(&session.to_string());
        }
        self.end_of_tool_calls(session, reason == "end_turn");
    }
}
