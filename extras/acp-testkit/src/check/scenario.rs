use serde::Serialize;
use serde_json::Value;

/// A conversation with an agent, as data.
///
/// Frames and patterns are JSON with placeholders. `"$name"` stands for a value: in a pattern it takes
/// the first value that it meets, and means that one from then on. `$cwd` and `$slowPrompt` are given.
/// A pattern matches an object that has at least its members. `"$any"` matches any value that is there
/// and `"$absent"` one that is not; `{"$not": P}`, `{"$anyOf": [P]}` and `{"$contains": P}` (for a
/// list) do as they say.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Scenario {
    /// A name that is fit for a file.
    pub name: &'static str,
    /// What happens, from a fresh connection on.
    pub steps: Vec<Step>,
}

/// One step of a [`Scenario`].
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "step", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Step {
    /// Sends a frame. A request starts a new window of received frames.
    Send {
        /// The message.
        frame: Value,
    },
    /// Sends text that is no valid message, and starts a new window.
    SendText {
        /// The frame.
        text: &'static str,
    },
    /// Reads until a frame in the window matches. If none does in time, the scenario ends.
    Await {
        /// What to wait for.
        pattern: Value,
        /// The rule that fails if it does not come. It passes, unless a later step decides that.
        rule: &'static str,
    },
    /// Reads for a while.
    Listen {
        /// For how long.
        milliseconds: u64,
        /// Whether the window stays whole. If not, it starts after the frame that was last awaited.
        keep: bool,
        /// The rule that fails if the connection ends meanwhile.
        #[serde(skip_serializing_if = "Option::is_none")]
        rule: Option<&'static str>,
    },
    /// The rule holds if the list of frames in the window matches.
    Check {
        /// A pattern for a list.
        pattern: Value,
        /// The rule's id.
        rule: &'static str,
    },
    /// The scenario ends, with nothing concluded, unless the list of frames in the window matches.
    Need {
        /// A pattern for a list.
        pattern: Value,
        /// Why the rest is then skipped.
        otherwise: &'static str,
    },
}

impl Step {
    pub(super) fn rule(&self) -> Option<&'static str> {
        match self {
            Self::Listen { rule, .. } => *rule,
            Self::Await { rule, .. } | Self::Check { rule, .. } => Some(rule),
            _ => None,
        }
    }
}

impl Scenario {
    /// The ids of the rules that it shows.
    pub fn rules(&self) -> Vec<&'static str> {
        let mut rules: Vec<_> = self.steps.iter().filter_map(Step::rule).collect();
        rules.sort_unstable();
        rules.dedup();
        rules
    }

    /// Whether it shows what this library does where the specification is silent. That is never held
    /// against another agent.
    pub fn is_own_choice(&self) -> bool {
        self.rules().iter().any(|rule| rule.starts_with("GAP-"))
    }
}
