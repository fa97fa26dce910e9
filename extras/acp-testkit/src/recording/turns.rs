//! Follows turns that outlast their prompt's answer, as those of version 2 do.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use acp_core::proxy::Side;
use acp_types::Method;
use serde_json::Value;

use super::Recording;

/// The turns of one connection, as its frames show them so far.
#[derive(Default)]
pub(super) struct Turns {
    /// By the text of the session's id. A subagent's work is no turn, so it is not among them.
    sessions: BTreeMap<String, Phase>,
    /// The sessions of the unanswered prompts, by the text of the requests' ids.
    prompts: BTreeMap<String, String>,
    /// The user's messages that no further turn is to come for, each with its session. A retry is
    /// answered with one of them, and so is a prompt whose turn has overtaken its answer.
    served: BTreeSet<(String, String)>,
    /// Those that have been echoed since the last end of a turn in their session.
    echoed: BTreeSet<(String, String)>,
    frames: usize,
    ended: Vec<RangeInclusive<usize>>,
}

/// A number is that of the turn's first frame.
#[derive(Clone, Copy)]
enum Phase {
    Idle,
    Prompted(usize),
    Running(usize),
}

impl Turns {
    pub(super) fn of(recording: &Recording) -> Self {
        let mut turns = Self::default();
        // Version 1 has no such turns, so its frames need not be parsed.
        if recording.protocol_version() != Some(1) {
            recording.frames.iter().for_each(|frame| turns.note(frame.from, &frame.message()));
        }
        turns
    }

    pub(super) fn note(&mut self, from: Side, message: &Value) {
        let (method, params) = (message["method"].as_str(), &message["params"]);
        let (id, session) = (message["id"].to_string(), params["sessionId"].to_string());
        match (from, method.and_then(Method::from_name)) {
            (Side::Client, Some(Method::SessionPrompt)) => {
                self.prompts.insert(id, session.clone());
                self.unless_running(session, Phase::Prompted(self.frames));
            }
            (Side::Client, Some(Method::SessionResume)) => {
                self.unless_running(session, Phase::Idle)
            }
            (Side::Agent, Some(Method::SessionUpdate)) => {
                self.note_update(&session, &params["update"])
            }
            (Side::Agent, _) if method.is_none() => self.note_answer(&id, &message["result"]),
            _ => {}
        }
        self.frames += 1;
    }

    fn unless_running(&mut self, session: String, next: Phase) {
        let phase = self.sessions.entry(session).or_insert(next);
        if !matches!(phase, Phase::Running(_)) {
            *phase = next;
        }
    }

    fn note_answer(&mut self, id: &str, result: &Value) {
        let Some(session) = self.prompts.remove(id) else { return };
        let message = result["messageId"].as_str();
        if !message.is_some_and(|it| self.served.insert((session.clone(), it.into()))) {
            self.unless_running(session, Phase::Idle);
        } else if let Some(phase @ Phase::Idle) = self.sessions.get_mut(&session) {
            // It was held until the turn before had ended.
            *phase = Phase::Prompted(self.frames);
        }
    }

    fn note_update(&mut self, session: &str, update: &Value) {
        if let (Some("user_message" | "user_message_chunk"), Some(id)) =
            (update["sessionUpdate"].as_str(), update["messageId"].as_str())
        {
            self.echoed.insert((session.into(), id.into()));
        }
        let phase = self.sessions.get_mut(session);
        let Some(phase) = phase.filter(|_| update["sessionUpdate"] == "state_update") else {
            return;
        };
        *phase = match (*phase, update["state"] == "idle") {
            (Phase::Running(first), true) => {
                self.ended.push(first..=self.frames);
                self.served.extend(self.echoed.extract_if(.., |(owner, _)| owner == session));
                Phase::Idle
            }
            (unchanged, true) => unchanged,
            (Phase::Idle, false) => Phase::Running(self.frames),
            (Phase::Prompted(first) | Phase::Running(first), false) => Phase::Running(first),
        };
    }

    /// How many have ended.
    pub(super) fn count(&self) -> usize {
        self.ended.len()
    }

    /// Whether one has yet to end.
    pub(super) fn is_any_open(&self) -> bool {
        self.sessions.values().any(|phase| !matches!(phase, Phase::Idle))
    }

    pub(super) fn one_ends_at(&self, frame: usize) -> bool {
        self.ended.binary_search_by_key(&frame, |turn| *turn.end()).is_ok()
    }

    /// Whether one has started before `frame`, and has not ended by then.
    pub(super) fn one_runs_at(&self, frame: usize) -> bool {
        let is_endless = |phase: &Phase| matches!(phase, Phase::Prompted(first) | Phase::Running(first) if *first < frame);
        self.ended.iter().any(|turn| *turn.start() < frame && frame < *turn.end())
            || self.sessions.values().any(is_endless)
    }
}
