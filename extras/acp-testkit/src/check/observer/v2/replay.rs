//! The rules for what comes between `session/resume` and its answer.

use std::collections::BTreeSet;

use acp_types::Method;
use serde_json::Value;

use crate::check::observer::Inspection;

pub(super) struct Resume {
    replay: Replay,
    /// Whether a state has come since the end of the replay, or since the request if there is none.
    has_state: bool,
    /// The messages whose content this replay has set, by their kinds and their ids.
    replaced: BTreeSet<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Replay {
    Unwanted,
    Running,
    Complete,
}

impl Resume {
    pub(super) fn note_state(&mut self) {
        self.has_state = true;
    }
}

impl Inspection<'_> {
    pub(super) fn start_of_resume(&mut self, id: &Value, cursor: &Value) {
        let replay = if cursor.is_null() { Replay::Unwanted } else { Replay::Running };
        let session = self.session(id);
        session.resume = Some(Resume { replay, has_state: false, replaced: BTreeSet::new() });
        (session.is_closed, session.work.may_be_cancelled) = (false, true);
    }

    pub(super) fn message_in_resume(&mut self, id: &Value, kind: &str, message: &Value) {
        let has_prompt = self.conversation.is_asking_in(id, Method::SessionPrompt);
        let session = self.session(id);
        // Live messages may have been on their way when the request was sent.
        let may_be_live = has_prompt || session.work.is_reported || session.work.is_prompted;
        let Some(resume) = session.resume.as_mut().filter(|_| !may_be_live) else { return };
        let whole = kind.trim_end_matches("_chunk");
        let key = (whole.to_owned(), message["messageId"].to_string());
        let came = format_args!("the update `{kind}`");
        match resume.replay {
            Replay::Running if whole == kind => {
                resume.replaced.extend(message.get("content").map(|_| key));
            }
            Replay::Running => {
                let is_emptied = resume.replaced.contains(&key);
                self.judge("REPLAY-4", is_emptied, &format!("an empty `{whole}` first"), came);
            }
            // Only the user's own words are sure to be history.
            _ if whole != "user_message" => {}
            Replay::Unwanted => self.judge("SESS-7", false, "no history", came),
            Replay::Complete => self.judge("SESS-6", false, "no history after the marker", came),
        }
    }

    pub(super) fn end_of_replay(&mut self, id: &Value) {
        let is_resuming = self.conversation.is_asking(Method::SessionResume);
        let session = self.session(id);
        session.prompts.end_round();
        let is_due = match &mut session.resume {
            Some(resume) if resume.replay == Replay::Running => {
                (resume.replay, resume.has_state) = (Replay::Complete, false);
                true
            }
            Some(_) => false,
            // Each subagent in a replay has a marker of its own.
            None => is_resuming,
        };
        self.judge("REPLAY-1", is_due, "one marker for each replay that is asked for", "another");
    }

    pub(super) fn end_of_resume(&mut self, id: &Value, answer: &Value) {
        let resume = self.session(id).resume.take();
        let Some(resume) = resume.filter(|_| answer.get("result").is_some()) else { return };
        let has_ended = resume.replay != Replay::Running;
        self.judge("REPLAY-1", has_ended, "`replay_complete` before the answer", "none");
        self.judge("REPLAY-2", resume.has_state, "a state after any replay", "the answer first");
    }
}
