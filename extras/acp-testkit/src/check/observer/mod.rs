//! The rules that every frame is held to, in a scenario or in a recording.
//!
//! They are written against the JSON, and share no code with the library that they also test.

mod agent;
mod client;
mod envelope;
mod settings;
mod turns;
mod v1;
#[cfg(feature = "v2")]
mod v2;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use acp_core::proxy::Side;
use acp_types::Method;
use serde_json::Value;

use super::report::{Evidence, Report};
use super::version::{V1, Version};

/// What has passed on one connection.
pub(super) struct Conversation {
    /// The one whose rules apply.
    version: &'static Version,
    /// Each side's unanswered requests, by the text of their ids.
    of_client: BTreeMap<String, OpenRequest>,
    of_agent: BTreeMap<String, OpenRequest>,
    /// The params of the client's `initialize`.
    greeting: Value,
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
    #[cfg(feature = "v2")]
    v2: v2::Sessions,
}

struct OpenRequest {
    name: String,
    method: Option<Method>,
    /// Without a prompt's content, which can be large.
    params: Value,
    /// When it or its session was cancelled.
    cancelled_at: Option<f64>,
    /// Whether something else has happened that an agent may take as a cancel, such as a denial.
    may_be_cancelled: bool,
}

impl Conversation {
    pub(super) fn new(version: &'static Version) -> Self {
        Self {
            version,
            of_client: BTreeMap::new(),
            of_agent: BTreeMap::new(),
            greeting: Value::Null,
            hello: Value::Null,
            created: BTreeSet::new(),
            sessions: BTreeSet::new(),
            closed: BTreeSet::new(),
            finished: BTreeMap::new(),
            strangers: BTreeSet::new(),
            has_spoken: BTreeSet::new(),
            tool_calls: BTreeMap::new(),
            options: BTreeSet::new(),
            #[cfg(feature = "v2")]
            v2: v2::Sessions::default(),
        }
    }

    /// Keeps only what still holds on the next connection to the same agent.
    pub(super) fn start_again(&mut self) {
        let earlier = std::mem::replace(self, Self::new(self.version));
        (self.created, self.has_spoken) = (earlier.created, earlier.has_spoken);
    }

    pub(super) fn is_in_turn(&self) -> bool {
        #[cfg(feature = "v2")]
        if self.v2.is_any_working() {
            return true;
        }
        self.is_asking(Method::SessionPrompt)
    }

    /// The version that the agent speaks, unless that is the one that these rules are for.
    pub(super) fn other_version(&self) -> Option<u64> {
        let said = self.hello["protocolVersion"].as_u64()?;
        let spoken = if self.only_repeats_version() { V1.number } else { said };
        (spoken != self.version.number).then_some(spoken)
    }

    /// Many agents of version 1 answer with whichever number they were asked for.
    fn only_repeats_version(&self) -> bool {
        let has = |member| self.hello.get(member).is_some();
        self.version.number != V1.number
            && self.hello["protocolVersion"] == self.version.number
            && !has(self.version.names.agent_info)
            && (has(V1.names.agent_info) || has(V1.names.agent_capabilities))
    }

    pub(super) fn client_offers(&self, pointer: &str) -> bool {
        (self.version.client_offers)(&self.greeting, pointer)
    }

    pub(super) fn agent_offers(&self, pointer: &str) -> bool {
        (self.version.agent_offers)(&self.hello, pointer)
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

    /// Judges what only the end of a recording shows, which was at `now`.
    pub(super) fn judge_end(&self, report: &mut Report, now: f64) {
        let turns = self.of_client.values().filter(|it| it.method == Some(Method::SessionPrompt));
        let unheeded = turns.filter_map(|turn| turn.cancelled_at);
        #[cfg(feature = "v2")]
        let unheeded = unheeded.chain(self.v2.unheeded_cancels());
        if let Some(oldest) = unheeded.min_by(f64::total_cmp)
            && now - oldest > UNHEEDED_SECONDS
        {
            let came = format!("no answer in the {:.0} s after the cancel", now - oldest);
            report.fail("CANCEL-2", || {
                Evidence::of_failure("the end", "the stop reason `cancelled`", &came, &[])
            });
        }
        #[cfg(feature = "v2")]
        self.v2.judge_echoes(report);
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

/// A recording that ends sooner after a cancel may just have been stopped.
const UNHEEDED_SECONDS: f64 = 30.0;

/// A frame that comes within this many seconds of a cancel may have crossed it.
const CROSSING_SECONDS: f64 = 1.0;

impl Inspection<'_> {
    /// Holds a call from either side to the rules that are not the same in every version.
    fn call_by_version(&mut self, method: Method, params: &Value) {
        match self.conversation.version.number {
            #[cfg(feature = "v2")]
            2 => self.call_in_v2(method, params),
            _ => self.call_in_v1(method, params),
        }
    }

    /// The same for an answer of the agent's.
    fn answer_by_version(&mut self, method: Method, request: &OpenRequest, message: &Value) {
        match self.conversation.version.number {
            #[cfg(feature = "v2")]
            2 => self.answer_in_v2(method, request, message),
            _ => self.answer_in_v1(method, request, message),
        }
    }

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
        let capability = (self.conversation.version.capability)(pointer)[1..].replace('/', ".");
        let expected = format!("nothing that needs `{capability}`, which was not advertised");
        self.judge(rule, is_offered, &expected, what);
    }

    fn judge_name(&mut self, introduction: &Value, member: &str) {
        let info = &introduction[member];
        self.judge("INIT-5", info["name"].is_string(), &format!("`{member}` with a name"), info);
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

    /// Whether a cancel came so long before this frame that the sender must have known.
    fn follows_cancel(&self, cancelled_at: Option<f64>) -> bool {
        self.time.zip(cancelled_at).is_some_and(|(now, then)| now - then > CROSSING_SECONDS)
    }
}

fn note_cancel<'a>(open: impl Iterator<Item = &'a mut OpenRequest>, session: &Value, now: f64) {
    for request in open.filter(|request| request.params["sessionId"] == *session) {
        request.cancelled_at.get_or_insert(now);
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}
