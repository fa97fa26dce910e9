//! The rules for a prompt's answer, its echo and its retries.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::check::observer::{Inspection, OpenRequest};

/// The user's messages in one session.
#[derive(Default)]
pub(super) struct Prompts {
    /// By the text of their ids.
    messages: BTreeMap<String, Message>,
    /// The id that each `idempotencyKey` got first.
    keys: BTreeMap<String, String>,
    /// How often work or a replay has ended. A message from an earlier round has no more work to come.
    round: usize,
}

#[derive(Clone, Copy)]
struct Message {
    /// The round in which its id first came.
    round: usize,
    /// Whether a prompt was answered with it.
    is_accepted: bool,
    /// Whether it has come as an update.
    is_echoed: bool,
}

impl Prompts {
    pub(super) fn end_round(&mut self) {
        self.round += 1;
    }

    pub(super) fn forget_keys(&mut self) {
        self.keys.clear();
    }

    /// The id of a message whose work has ended without its echo.
    pub(super) fn never_echoed(&self) -> Option<&String> {
        let mut messages = self.messages.iter();
        messages.find(|(_, it)| !it.is_echoed && it.round < self.round).map(|(id, _)| id)
    }

    fn message(&mut self, id: String) -> &mut Message {
        let new = Message { round: self.round, is_accepted: false, is_echoed: false };
        self.messages.entry(id).or_insert(new)
    }
}

impl Inspection<'_> {
    pub(super) fn answer_to_prompt(&mut self, request: &OpenRequest, answer: &Value) {
        if let Some(error) = answer.get("error") {
            return self.refusal_of_prompt(request, error);
        }
        let (session, id) = (&request.params["sessionId"], &answer["result"]["messageId"]);
        if !id.is_string() {
            return self.judge("PROMPT-1", false, "the id of a message", &answer["result"]);
        }
        let (id, key) = (id.to_string(), request.params["idempotencyKey"].as_str());
        let is_created_here =
            session.as_str().is_some_and(|it| self.conversation.created.contains(it));
        let prompts = &mut self.session(session).prompts;
        if let Some(key) = key {
            if let Some(first) = prompts.keys.get(key).cloned() {
                return self.judge("PROMPT-4", id == first, &format!("the id {first} again"), id);
            }
            prompts.keys.insert(key.into(), id.clone());
            // It may repeat a prompt of an earlier connection, and then nothing follows.
            if !is_created_here && !prompts.messages.contains_key(&id) {
                return;
            }
        }

        let (round, message) = (prompts.round, prompts.message(id.clone()));
        let before = std::mem::replace(message, Message { is_accepted: true, ..*message });
        // An agent may know a key for longer than it has to.
        self.judge("PROMPT-1", !before.is_accepted || key.is_some(), "the id of a new message", id);
        if before.is_echoed {
            self.pass("PROMPT-2");
        }
        if before.round == round {
            self.start_of_prompted_work(request);
        }
    }

    fn refusal_of_prompt(&mut self, request: &OpenRequest, error: &Value) {
        let is_cancelled = error["code"] == -32800;
        if self.follows_cancel(request.cancelled_at)
            || (request.cancelled_at.is_some() && is_cancelled)
        {
            self.judge("CANCEL-9", is_cancelled, "the error -32800", error);
        }
        self.session(&request.params["sessionId"]).work.note_refusal();
    }

    pub(super) fn echo(&mut self, session: &Value, id: &Value) {
        let message = self.session(session).prompts.message(id.to_string());
        message.is_echoed = true;
        if message.is_accepted {
            self.pass("PROMPT-2");
        }
    }
}
