//! What really happened inside the agent, and the invariants that tie that to the wire.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use acp_core::transport::Flow;
use acp_testkit::Value;

/// Turns go by the id of their prompt.
#[derive(Default)]
pub(crate) struct Facts {
    /// How many pieces of each turn's work are alive.
    work: BTreeMap<String, usize>,
    /// How many states the agent has for each session.
    states: BTreeMap<String, usize>,
    /// The connection and session of each turn whose handler has not returned.
    pub(crate) unfinished: BTreeMap<String, (Value, Value)>,
    cancelled: BTreeSet<String>,
    /// Those whose prompt has had an answer that no output may follow.
    answered: BTreeSet<String>,
    /// Those of which some client has been told the end. An earlier client may still be reading them.
    ended: BTreeSet<String>,
    /// Those whose stop reason a proxy's client has read.
    told: BTreeSet<String>,
    /// The number of the latest request or cancel that the agent has had from each connection and session.
    latest: BTreeMap<String, usize>,
    /// The turn that each retry repeats.
    pub(crate) keys: BTreeMap<String, String>,
    /// Those that have run, under whichever attempt.
    started: BTreeSet<String>,
    pub(crate) keeps_turns: bool,
    pub(crate) allowed: BTreeSet<String>,
    /// The bytes of each turn's text that have been said and not yet written.
    pub(crate) unwritten: BTreeMap<String, isize>,
    /// Every frame that the agent has been given, and every one that it has sent.
    pub(crate) frames: [Vec<String>; 2],
    /// A panic in a handler would be caught, so breaches are collected.
    pub(crate) breaches: Vec<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Ledger(Arc<Mutex<Facts>>);

/// Counts as alive until it is dropped.
pub(crate) struct Alive(Ledger, fn(&mut Facts) -> &mut BTreeMap<String, usize>, String);

impl Drop for Alive {
    fn drop(&mut self) {
        *self.1(&mut self.0.facts()).entry(self.2.clone()).or_default() -= 1;
    }
}

impl Facts {
    pub(crate) fn require(&mut self, holds: bool, breach: &str, subject: &str) {
        if !holds {
            self.breaches.push(format!("{breach}: {subject}"));
        }
    }

    /// A cancel may overtake a prompt only if that then never arrives.
    fn note_order(&mut self, place: &(Value, Value), id: &str, is_prompt: bool) {
        let Some(Ok(number)) = id.strip_prefix('r').map(str::parse::<usize>) else { return };
        let latest = self.latest.entry(format!("{place:?}")).or_default();
        let is_in_order = number > *latest;
        *latest = number.max(*latest);
        self.require(is_in_order || !is_prompt, "a prompt was overtaken", id);
    }

    fn note_end(&mut self, turn: &str, reason: &str) {
        let is_quiet = self.work.get(turn).is_none_or(|work| *work == 0);
        self.require(is_quiet, "answered while its work was alive", turn);
        let is_heeded = !self.cancelled.contains(turn) || reason == "cancelled";
        self.require(is_heeded, "a cancel was lost", turn);
        self.ended.insert(turn.into());
    }
}

impl Ledger {
    pub(crate) fn facts(&self) -> MutexGuard<'_, Facts> {
        self.0.lock().unwrap()
    }

    pub(crate) fn work(&self, turn: &str) -> Alive {
        *self.facts().work.entry(turn.into()).or_default() += 1;
        Alive(self.clone(), |facts| &mut facts.work, turn.into())
    }

    pub(crate) fn state(&self, session: &str) -> Alive {
        let mut facts = self.facts();
        let earlier = facts.states.insert(session.into(), 1).unwrap_or(0);
        facts.require(earlier == 0, "two owners", session);
        Alive(self.clone(), |facts| &mut facts.states, session.into())
    }

    pub(crate) fn turn_starts(&self, turn: &str) {
        let mut facts = self.facts();
        let first_attempt = facts.keys.get(turn).map_or(turn, String::as_str).to_owned();
        let (is_first, is_refused) =
            (facts.started.insert(first_attempt), facts.answered.contains(turn));
        facts.require(is_first, "a prompt ran twice", turn);
        facts.require(!is_refused, "a prompt ran although it was refused", turn);
    }

    pub(crate) fn tool_starts(&self, turn: &str) {
        let mut facts = self.facts();
        let is_live = facts.allowed.contains(turn)
            && !facts.cancelled.contains(turn)
            && !facts.answered.contains(turn)
            && !facts.ended.contains(turn);
        facts.require(is_live, "a tool ran without a live approval", turn);
    }

    /// For what a client reads from a proxy, which may answer in the agent's place.
    pub(crate) fn observe_behind_proxy(&self, message: &Value) {
        let (mut facts, update) = (self.facts(), &message["params"]["update"]);
        if let Some((turn, reason)) =
            message["id"].as_str().zip(message["result"]["stopReason"].as_str())
        {
            facts.note_end(turn, reason);
            facts.answered.insert(turn.into());
            facts.told.insert(turn.into());
        } else if update["sessionUpdate"] == "agent_thought_chunk"
            && let Some(turn) = update["messageId"].as_str()
        {
            let is_late = facts.told.contains(turn);
            facts.require(!is_late, "the answer has overtaken output", turn);
        }
    }

    /// For the agent's tap. Each frame of the model's names its connection in `_meta`.
    pub(crate) fn observe(&self, flow: Flow, frame: &[u8]) {
        let text = String::from_utf8_lossy(frame).into_owned();
        self.facts().frames[usize::from(flow == Flow::Sent)].push(text);
        let Ok(message) = serde_json::from_slice::<Value>(frame) else { return };
        let (mut facts, params) = (self.facts(), &message["params"]);
        let (id, place) = (
            message["id"].as_str().unwrap_or_default(),
            (params["_meta"].clone(), params["sessionId"].clone()),
        );
        if flow == Flow::Received && message["method"].is_string() {
            facts.note_order(
                &place,
                params["after"].as_str().unwrap_or(id),
                message["method"] == "session/prompt",
            );
        }
        match (flow, message["method"].as_str()) {
            (Flow::Received, Some("session/prompt")) => {
                drop(facts.unfinished.insert(id.into(), place))
            }
            (Flow::Received, Some("session/cancel")) => {
                let turns: Vec<_> = facts
                    .unfinished
                    .iter()
                    .filter(|(_, it)| **it == place)
                    .map(|(turn, _)| turn.clone())
                    .collect();
                facts.cancelled.extend(turns);
            }
            // The turn may move to that client, and then no cancel of its first one counts.
            (Flow::Received, Some("session/load" | "session/resume")) if facts.keeps_turns => {
                facts
                    .unfinished
                    .retain(|_, (from, session)| *from == place.0 || *session != place.1);
            }
            (Flow::Sent, Some("session/update"))
                if let Some(reason) = params["update"]["stopReason"].as_str()
                    && let Some(turn) = params["update"]["_meta"]["turn"].as_str() =>
            {
                facts.note_end(turn, reason);
            }
            // The model's store turns thoughts into messages, so a replay does not count here.
            (Flow::Sent, Some("session/update"))
                if params["update"]["sessionUpdate"] == "agent_thought_chunk"
                    && let Some(turn) = params["update"]["messageId"].as_str() =>
            {
                let is_late = facts.answered.contains(turn);
                facts.require(!is_late, "output after the answer", turn);
                *facts.unwritten.entry(turn.into()).or_default() -=
                    params["update"]["content"]["text"].as_str().map_or(0, str::len) as isize;
            }
            // The turn goes on without the client that has prompted it.
            (Flow::Sent, None)
                if let Some(cause) = message["error"]["message"].as_str()
                    && (cause.contains("turn goes on") || cause.contains("turn has moved")) =>
            {
                facts.unfinished.remove(id);
            }
            (Flow::Sent, None) if let Some(reason) = message["result"]["stopReason"].as_str() => {
                facts.note_end(id, reason);
                facts.answered.insert(id.into());
            }
            (Flow::Sent, None) if message["error"].is_object() => {
                _ = facts.answered.insert(id.into())
            }
            _ => {}
        }
    }
}
