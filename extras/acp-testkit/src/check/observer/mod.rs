//! The rules that every frame is held to, in a scenario or in a recording.
//!
//! They are written against the JSON, and share no code with the library that they also test.

mod agent;
mod client;
mod envelope;
mod settings;
mod turns;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use acp_core::proxy::Side;
use acp_types::Method;
use serde_json::Value;

use super::report::{Evidence, Report};

/// What has passed on one connection.
#[derive(Default)]
pub(super) struct Conversation {
    /// Each side's unanswered requests, by the text of their ids.
    of_client: BTreeMap<String, OpenRequest>,
    of_agent: BTreeMap<String, OpenRequest>,
    client_capabilities: Value,
    /// The agent's answer to `initialize`.
    pub(super) hello: Value,
    /// Those that were made here.
    pub(super) created: BTreeSet<String>,
    /// Those that were made or opened again here, and their subagents.
    sessions: BTreeSet<String>,
    /// Those of them that were closed since, or whose opening has not succeeded.
    closed: BTreeSet<String>,
    /// For each idle session, the request whose answer should have been its last word, and when that came.
    finished: BTreeMap<String, (Method, f64)>,
    /// Ids that were used as sessions before they were known as such.
    strangers: BTreeSet<String>,
    /// The sessions in which the agent has said something that a load has not repeated since.
    has_spoken: BTreeSet<String>,
    /// The last status of each tool call, by its session and its id.
    tool_calls: BTreeMap<(String, String), Value>,
    /// The ids in the last list of config options.
    options: BTreeSet<String>,
}

struct OpenRequest {
    method: Option<Method>,
    /// Without a prompt's content, which can be large.
    params: Value,
    /// When its session was cancelled.
    cancelled_at: Option<f64>,
    /// Whether something else has happened that an agent may take as a cancel, such as a denial.
    may_be_cancelled: bool,
}

impl Conversation {
    /// What still holds on the next connection to the same agent.
    pub(super) fn carried_over(self) -> Self {
        Self { created: self.created, has_spoken: self.has_spoken, ..Self::default() }
    }

    pub(super) fn is_in_turn(&self) -> bool {
        self.is_asking(Method::SessionPrompt)
    }

    /// The version that was agreed, unless that is the one that these rules are for.
    pub(super) fn other_version(&self) -> Option<u64> {
        self.hello["protocolVersion"].as_u64().filter(|version| *version != 1)
    }

    pub(super) fn client_offers(&self, pointer: &str) -> bool {
        is_on(self.client_capabilities.pointer(pointer))
    }

    pub(super) fn agent_offers(&self, pointer: &str) -> bool {
        is_on(self.hello["agentCapabilities"].pointer(pointer))
    }

    fn is_asking(&self, method: Method) -> bool {
        self.of_client.values().any(|request| request.method == Some(method))
    }

    fn is_asking_in(&self, session: &Value, method: Method) -> bool {
        self.of_client
            .values()
            .any(|it| it.method == Some(method) && it.params["sessionId"] == *session)
    }

    fn excuse_cancelled_turns(&mut self) {
        self.of_client.values_mut().for_each(|request| request.may_be_cancelled = true);
    }

    /// When the oldest cancel was sent whose turn has not ended.
    pub(super) fn oldest_unheeded_cancel(&self) -> Option<f64> {
        let turns = self.of_client.values().filter(|it| it.method == Some(Method::SessionPrompt));
        turns.filter_map(|turn| turn.cancelled_at).min_by(f64::total_cmp)
    }

    fn knows(&self, session: &Value) -> bool {
        session.as_str().is_some_and(|id| self.sessions.contains(id))
    }
}

/// Holds one frame to the rules.
pub(super) struct Inspection<'a> {
    /// Nothing for the checker's own frames, some of which are wrong on purpose.
    pub(super) report: Option<&'a mut Report>,
    pub(super) conversation: &'a mut Conversation,
    pub(super) place: &'a str,
    pub(super) from: Side,
    pub(super) text: &'a str,
    /// In seconds. Only a recording has times, and needs them to tell what crossed on the way.
    pub(super) time: Option<f64>,
}

/// A frame that comes within this many seconds of a cancel may have crossed it.
const CROSSING_SECONDS: f64 = 1.0;

impl Inspection<'_> {
    fn judge(&mut self, rule: &'static str, is_kept: bool, expected: &str, came: impl Display) {
        let Some(report) = &mut self.report else { return };
        if is_kept {
            report.pass(rule);
        } else {
            report.fail(rule, || {
                Evidence::of_failure(self.place, expected, &came.to_string(), &[self.text])
            });
        }
    }

    /// For the use of something that the other side must have advertised at `pointer`.
    fn judge_gate(&mut self, rule: &'static str, what: impl Display, pointer: &str) {
        let is_offered = match self.from {
            Side::Agent => self.conversation.client_offers(pointer),
            Side::Client => self.conversation.agent_offers(pointer),
        };
        let capability = pointer[1..].replace('/', ".");
        let expected = format!("nothing that needs `{capability}`, which was not advertised");
        self.judge(rule, is_offered, &expected, what);
    }

    fn judge_path(&mut self, path: &Value) {
        if let Some(text) = path.as_str() {
            let is_absolute = text.starts_with('/')
                || text.starts_with(r"\\")
                || matches!(text.as_bytes(), [_, b':', b'/' | b'\\', ..]);
            self.judge("RPC-9", is_absolute, "an absolute path", path);
        }
    }

    fn judge_folders(&mut self, session: &Value) {
        self.judge_path(&session["cwd"]);
        items(&session["additionalDirectories"]).for_each(|folder| self.judge_path(folder));
    }

    fn judge_distinct<'v>(
        &mut self,
        rule: &'static str,
        list: impl Iterator<Item = &'v Value>,
        key: &str,
    ) {
        let mut seen = BTreeSet::new();
        let repeated = list.map(|item| item[key].to_string()).find(|id| !seen.insert(id.clone()));
        if !seen.is_empty() {
            let came = format_args!("{} twice", repeated.as_deref().unwrap_or_default());
            self.judge(rule, repeated.is_none(), &format!("each `{key}` once"), came);
        }
    }

    /// Whether its session was cancelled so long before this frame that the sender must have known.
    fn follows_cancel(&self, request: &OpenRequest) -> bool {
        self.time.zip(request.cancelled_at).is_some_and(|(now, then)| now - then > CROSSING_SECONDS)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

/// A capability is on if it is `true`, or an object.
fn is_on(capability: Option<&Value>) -> bool {
    capability.is_some_and(|value| value.is_object() || *value == true)
}
