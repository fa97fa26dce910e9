use std::collections::BTreeMap;

use serde::Serialize;

use super::version::Version;
use super::{Level, Rule};

/// Frames and values are quoted up to this length.
const QUOTED_BYTES: usize = 600;

/// What a check has found.
#[derive(Clone, Debug)]
pub struct Report {
    observed: BTreeMap<&'static str, (Verdict, Evidence)>,
    pub(super) version: &'static Version,
    other_version: Option<u64>,
    is_of_both_sides: bool,
    /// The ids of the agent's ways to log in, if it asked for a login.
    pub needs_login: Option<Vec<String>>,
    /// Whether the agent could be initialized. If not, no rule was really tried.
    pub is_reachable: bool,
    /// What kept the rules from being tried, if that breaks none of them: another version of the
    /// protocol, or a login that failed.
    pub obstacle: Option<String>,
    unasked_change: Option<String>,
}

/// What is known of one rule.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The rule.
    #[serde(flatten)]
    pub rule: Rule,
    /// Whether it was kept.
    pub verdict: Verdict,
    /// What shows that.
    #[serde(flatten)]
    pub evidence: Evidence,
}

/// Why a rule failed or was skipped. It is empty for a pass.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Evidence {
    /// For a failure, the scenario, or the line of the recording and whose it is.
    pub place: String,
    /// For a failure, what should have come.
    pub expected: String,
    /// What came in its place, or why the rule was skipped.
    pub reason: String,
    /// The frames that show a failure.
    pub frames: Vec<String>,
    /// The end of the agent's stderr in the scenario that failed.
    pub stderr: Vec<String>,
}

/// Whether a rule was kept. One failure outweighs any number of passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It could not be observed.
    Skipped,
    /// It was observed, and kept each time.
    Pass,
    /// It was broken.
    Fail,
}

impl Evidence {
    pub(super) fn of_failure(place: &str, expected: &str, came: &str, frames: &[&str]) -> Self {
        let quote = |text: &str| match text.floor_char_boundary(QUOTED_BYTES) {
            end if end < text.len() => format!("{}…", &text[..end]),
            _ => text.to_owned(),
        };
        Self {
            place: place.into(),
            expected: expected.into(),
            reason: quote(came),
            frames: frames.iter().copied().map(quote).collect(),
            stderr: Vec::new(),
        }
    }
}

impl Report {
    pub(super) fn new(version: &'static Version, is_of_both_sides: bool) -> Self {
        Self {
            observed: BTreeMap::new(),
            version,
            other_version: None,
            is_of_both_sides,
            needs_login: None,
            is_reachable: false,
            obstacle: None,
            unasked_change: None,
        }
    }

    /// One finding for each rule of the version that was checked, such as the [`RULES`](super::RULES) of
    /// version 1. Those for clients are left out unless this is the report on a recording.
    pub fn findings(&self) -> Vec<Finding> {
        let reason = if self.is_of_both_sides {
            "the recording does not decide it"
        } else {
            "nothing came that it applies to"
        };
        let unseen = (Verdict::Skipped, Evidence { reason: reason.into(), ..Evidence::default() });
        let finding = |rule: &Rule| {
            let (verdict, evidence) = self.observed.get(rule.id).unwrap_or(&unseen).clone();
            Finding { rule: *rule, verdict, evidence }
        };
        (self.version.rules)()
            .iter()
            .filter(|rule| self.is_of_both_sides || !rule.is_for_clients)
            .map(finding)
            .collect()
    }

    /// The verdict on any rule that a scenario shows, this library's own choices included.
    pub fn verdict(&self, rule: &str) -> Verdict {
        self.observed.get(rule).map_or(Verdict::Skipped, |(verdict, _)| *verdict)
    }

    /// Whether a MUST of the specification was broken, or the check could not be carried out for any
    /// other reason than that the agent needs a login.
    pub fn has_failed(&self) -> bool {
        let is_broken =
            |rule: &Rule| rule.level == Level::Must && self.verdict(rule.id) == Verdict::Fail;
        (self.version.rules)().iter().any(is_broken)
            || !self.is_reachable
            || self.obstacle.is_some()
            || self.unasked_change.is_some()
    }

    /// The title of a tool call that changed a file without asking. No prompt is sent after that.
    pub fn unasked_change(&self) -> Option<&str> {
        self.unasked_change.as_deref()
    }

    /// The version of the protocol that the agent speaks, if the rules are for another. That is the
    /// [`obstacle`](Self::obstacle) then.
    pub fn other_version(&self) -> Option<u64> {
        self.other_version
    }

    /// Returns the obstacle that this is.
    pub(super) fn note_other_version(&mut self, other: u64) -> &str {
        let own = self.version.number;
        self.other_version = Some(other);
        self.obstacle.insert(format!(
            "the agent speaks version {other} of the protocol, and these rules are for version {own}"
        ))
    }

    pub(super) fn note_unasked_change(&mut self, title: String) {
        self.unasked_change.get_or_insert(title);
    }

    pub(super) fn note_stderr(&mut self, place: &str, lines: &[String]) {
        for (_, evidence) in self.observed.values_mut().filter(|(_, it)| it.place == place) {
            evidence.stderr = lines.to_vec();
        }
    }

    pub(super) fn pass(&mut self, rule: &'static str) {
        self.record(rule, Verdict::Pass, Evidence::default);
    }

    pub(super) fn fail(&mut self, rule: &'static str, evidence: impl FnOnce() -> Evidence) {
        self.record(rule, Verdict::Fail, evidence);
    }

    pub(super) fn skip(&mut self, rule: &'static str, reason: &str) {
        self.record(rule, Verdict::Skipped, || Evidence {
            reason: reason.into(),
            ..Evidence::default()
        });
    }

    /// Keeps the first of the worst.
    fn record(
        &mut self,
        rule: &'static str,
        verdict: Verdict,
        evidence: impl FnOnce() -> Evidence,
    ) {
        if self.observed.get(rule).is_none_or(|(known, _)| *known < verdict) {
            self.observed.insert(rule, (verdict, evidence()));
        }
    }
}
