use std::collections::BTreeMap;

use serde::Serialize;

use super::{Level, RULES, Rule};

/// Frames are quoted up to this length.
const QUOTED_BYTES: usize = 600;

/// What a check has found.
#[derive(Clone, Debug)]
pub struct Report {
    observed: BTreeMap<&'static str, (Verdict, String, Vec<String>)>,
    /// The ids of the agent's ways to log in, if it asked for a login.
    pub needs_login: Option<Vec<String>>,
    /// Whether the agent ever answered `initialize`. If not, no rule was really tried.
    pub is_reachable: bool,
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
    /// Why it failed or was skipped.
    pub reason: String,
    /// The frames that show a failure.
    pub frames: Vec<String>,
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

impl Report {
    pub(super) fn new() -> Self {
        Self {
            observed: BTreeMap::new(),
            needs_login: None,
            is_reachable: false,
            unasked_change: None,
        }
    }

    /// One finding for each of the [`RULES`].
    pub fn findings(&self) -> Vec<Finding> {
        let unseen =
            (Verdict::Skipped, "the agent sent nothing that it applies to".to_owned(), Vec::new());
        let finding = |rule: &Rule| {
            let (verdict, reason, frames) = self.observed.get(rule.id).unwrap_or(&unseen).clone();
            Finding { rule: *rule, verdict, reason, frames }
        };
        RULES.iter().map(finding).collect()
    }

    /// The verdict on any rule that a scenario shows, this library's own choices included.
    pub fn verdict(&self, rule: &str) -> Verdict {
        self.observed.get(rule).map_or(Verdict::Skipped, |(verdict, ..)| *verdict)
    }

    /// Whether a MUST of the specification was broken.
    pub fn has_failed(&self) -> bool {
        RULES.iter().any(|rule| rule.level == Level::Must && self.verdict(rule.id) == Verdict::Fail)
    }

    /// The title of a tool call that changed a file without asking. No prompt is sent after that.
    pub fn unasked_change(&self) -> Option<&str> {
        self.unasked_change.as_deref()
    }

    pub(super) fn note_unasked_change(&mut self, title: String) {
        self.unasked_change.get_or_insert(title);
    }

    /// Keeps the first of the worst.
    pub(super) fn record(
        &mut self,
        rule: &'static str,
        verdict: Verdict,
        reason: &str,
        frames: &[&str],
    ) {
        if self.observed.get(rule).is_none_or(|(known, ..)| *known < verdict) {
            let quote = |frame: &&str| frame[..frame.floor_char_boundary(QUOTED_BYTES)].to_owned();
            self.observed
                .insert(rule, (verdict, reason.to_owned(), frames.iter().map(quote).collect()));
        }
    }

    pub(super) fn judge(
        &mut self,
        rule: &'static str,
        is_kept: bool,
        reason: &str,
        frames: &[&str],
    ) {
        if is_kept {
            self.record(rule, Verdict::Pass, "", &[])
        } else {
            self.record(rule, Verdict::Fail, reason, frames)
        }
    }
}
