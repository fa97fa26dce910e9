use serde::Serialize;
use serde_json::Value;

use super::version::Version;

/// A conversation with an agent, as data.
///
/// Frames and patterns are JSON with placeholders. `"$name"` stands for a value: in a pattern it takes
/// the first value that it meets, and means that one from then on. `$cwd`, `$slowPrompt` and
/// `$toolPrompt` are given.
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
    #[serde(skip)]
    pub(super) version: &'static Version,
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
        /// The pattern in words.
        expected: &'static str,
    },
    /// The rule fails if the list of frames in the window matches. Otherwise nothing is concluded.
    Forbid {
        /// A pattern for a list.
        pattern: Value,
        /// The rule's id.
        rule: &'static str,
        /// What should have come instead.
        expected: &'static str,
    },
    /// The scenario ends, with nothing concluded, unless the list of frames in the window matches.
    Need {
        /// A pattern for a list.
        pattern: Value,
        /// Why the rest is then skipped.
        otherwise: &'static str,
    },
    /// An agent may refuse to open a session that is open already. If the window has any other error
    /// than -32601, this closes the session and sends the last request again, and then does so on a
    /// fresh connection.
    Retry,
    /// At the next permission request, the turn is cancelled and the request is answered `cancelled`.
    CancelAtQuestion,
    /// From now on, only the steps answer permission requests.
    LeaveQuestions,
    /// Reads until every prompt is answered and the work that it started has ended, or until a
    /// permission request is left to the steps. If neither happens in time, the scenario ends.
    AwaitIdle {
        /// The rule that this decides.
        rule: &'static str,
    },
    /// Closes the connection, and goes on over a fresh one that is initialized in the same way.
    Reconnect,
}

impl Step {
    pub(super) fn rule(&self) -> Option<&'static str> {
        match self {
            Self::Listen { rule, .. } => *rule,
            Self::Await { rule, .. }
            | Self::AwaitIdle { rule }
            | Self::Check { rule, .. }
            | Self::Forbid { rule, .. } => Some(rule),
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

    /// Whether it is needed to see a rule whose id is `wanted`. Any scenario may show a rule that is
    /// judged on every frame.
    pub fn bears_on(&self, wanted: impl Fn(&str) -> bool) -> bool {
        let scenarios = (self.version.scenarios)();
        let has_scenario = |id: &str| scenarios.iter().any(|it| it.rules().contains(&id));
        self.rules().into_iter().any(&wanted)
            || (self.version.rules)()
                .iter()
                .any(|rule| wanted(rule.id) && !rule.is_for_clients && !has_scenario(rule.id))
    }

    /// Whether it shows what this library does where the specification is silent. That is never held
    /// against another agent.
    pub fn is_own_choice(&self) -> bool {
        self.rules().iter().any(|rule| rule.starts_with("GAP-"))
    }
}
