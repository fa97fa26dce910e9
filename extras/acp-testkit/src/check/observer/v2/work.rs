//! The rules for a session's states, and for cancelling its work.

use acp_core::proxy::Side;
use acp_types::Method;
use serde_json::Value;

use crate::check::observer::{Inspection, OpenRequest, note_cancel};

/// What is known of a session's work since it was last idle.
#[derive(Default)]
pub(super) struct Work {
    /// Whether the last state was another than `idle`.
    pub(super) is_reported: bool,
    /// Whether a prompt has been accepted for it.
    pub(super) is_prompted: bool,
    pub(super) cancelled_at: Option<f64>,
    /// Whether something else has happened that an agent may take as a cancel, such as a denial.
    pub(super) may_be_cancelled: bool,
    /// Whether the work before it has ended because of the last cancel.
    follows_cancelled: bool,
}

impl Work {
    fn is_going_on(&self) -> bool {
        self.is_reported || self.is_prompted
    }

    /// Some agents let a prompt take the place of the one that runs.
    pub(super) fn note_prompt(&mut self) {
        self.may_be_cancelled |= self.is_going_on();
    }

    /// A cancel that found only this prompt has done all that it had to.
    pub(super) fn note_refusal(&mut self) {
        if !self.is_going_on() {
            self.cancelled_at = None;
        }
    }
}

impl Inspection<'_> {
    pub(super) fn start_of_prompted_work(&mut self, prompt: &OpenRequest) {
        let work = &mut self.session(&prompt.params["sessionId"]).work;
        work.is_prompted = true;
        if prompt.cancelled_at.is_some() && work.follows_cancelled {
            let came = "a message that was added after the cancel had ended the work";
            self.judge("CANCEL-9", false, "the error -32800", came);
        }
    }

    pub(super) fn cancel_of_work(&mut self, session: &Value) {
        let now = self.time.unwrap_or_default();
        let has_prompt = self.conversation.is_asking_in(session, Method::SessionPrompt);
        note_cancel(self.conversation.of_client.values_mut(), session, now);
        let work = &mut self.session(session).work;
        if work.is_going_on() {
            work.follows_cancelled = false;
        }
        if work.is_going_on() || has_prompt {
            work.cancelled_at.get_or_insert(now);
        }
    }

    /// Takes note of a `$/cancel_request` from either side.
    pub(super) fn withdrawal(&mut self, id: &Value) {
        let (conversation, id) = (&mut *self.conversation, id.to_string());
        if self.from == Side::Agent {
            if let Some(question) = conversation.of_agent.get_mut(&id) {
                question.cancelled_at.get_or_insert(self.time.unwrap_or_default());
            }
        } else if let Some(request) = conversation.of_client.get(&id) {
            let session = request.params["sessionId"].clone();
            self.session(&session).work.may_be_cancelled = true;
        }
    }

    pub(super) fn state(&mut self, id: &Value, state: &Value) {
        self.judge_tag("StateUpdate", "state", state);
        self.judge_tag("IdleStateUpdate", "stopReason", state);
        let lists_background = state["background"].is_array();
        if let Some(before) = self.session(id).lists_background.replace(lists_background) {
            let came = "it in only one of this state and the one before";
            self.judge("STATE-4", before == lists_background, "`background` in all or none", came);
        }

        let session = self.session(id);
        let is_snapshot = session.resume.as_mut().map(|resume| resume.note_state()).is_some();
        if state["state"] != "idle" {
            session.work.is_reported = true;
        } else if is_snapshot {
            session.work = Work::default();
        } else if session.work.is_reported
            // Any other `idle` repeats what was known, and may have been on its way before the prompt.
            || (session.work.is_prompted && state["stopReason"].is_string())
        {
            self.end_of_work(id, state);
        }
    }

    fn end_of_work(&mut self, id: &Value, idle: &Value) {
        let reason = &idle["stopReason"];
        let is_cancelled = reason == "cancelled";
        let session = self.session(id);
        let work = std::mem::take(&mut session.work);
        session.work.follows_cancelled = is_cancelled && work.cancelled_at.is_some();
        session.prompts.end_round();

        self.judge("STATE-1", work.is_reported, "`running` first", "only `idle`");
        self.judge("STATE-2", reason.is_string(), "a stop reason", "none");
        self.judge_cancelled_end(work.cancelled_at, reason, &idle["error"]);
        if is_cancelled {
            // Work that was not prompted here may have been cancelled elsewhere.
            let may_have_cause = work.may_be_cancelled || !work.is_prompted;
            self.cancelled_turn(id, work.cancelled_at.is_some() || may_have_cause);
        } else {
            self.pass("TURN-2");
        }
        // A call that goes on in the background need not end with the work.
        self.end_of_tool_calls(id, reason == "end_turn" && idle["background"][0].is_null());
    }

    pub(super) fn words_of_agent(&mut self, session: &Value, kind: &str) {
        if !self.session(session).work.is_going_on() {
            self.output(session, kind);
        }
    }
}
