//! The rules that only version 2 has.

mod prompts;
mod replay;
mod tools;
mod work;

use std::collections::BTreeMap;

use acp_types::Method;
use serde_json::Value;

use self::prompts::Prompts;
use self::replay::Resume;
use self::work::Work;
use super::settings::choices;
use super::{Inspection, OpenRequest, items};
use crate::check::report::{Evidence, Report};
use crate::schema::{unstable, v2::has_variant};

/// What has passed in each session, by the text of its id.
#[derive(Default)]
pub(super) struct Sessions(BTreeMap<String, Session>);

#[derive(Default)]
struct Session {
    prompts: Prompts,
    work: Work,
    /// The `session/resume` that is being served.
    resume: Option<Resume>,
    /// Whether its last state listed background work, once it has had a state.
    lists_background: Option<bool>,
    is_closed: bool,
}

impl Sessions {
    pub(super) fn is_any_working(&self) -> bool {
        self.0.values().any(|session| session.work.is_prompted)
    }

    /// When each cancel was sent whose work has not ended.
    pub(super) fn unheeded_cancels(&self) -> impl Iterator<Item = f64> {
        let running = self.0.values().filter(|session| session.work.is_reported);
        running.filter_map(|session| session.work.cancelled_at)
    }

    /// An echo may come at any time, so only the end of a recording shows that there was none.
    pub(super) fn judge_echoes(&self, report: &mut Report) {
        if let Some(id) = self.0.values().find_map(|session| session.prompts.never_echoed()) {
            let expected = format!("a user message with the id {id}");
            report.fail("PROMPT-2", || Evidence::of_failure("the end", &expected, "none", &[]));
        }
    }
}

impl Inspection<'_> {
    fn session(&mut self, id: &Value) -> &mut Session {
        self.conversation.v2.0.entry(id.to_string()).or_default()
    }

    /// For a rule whose failure shows elsewhere.
    fn pass(&mut self, rule: &'static str) {
        self.report.iter_mut().for_each(|report| report.pass(rule));
    }

    pub(super) fn call_in_v2(&mut self, method: Method, params: &Value) {
        let session = &params["sessionId"];
        match method {
            Method::SessionNew => self.servers_on_stdio(params),
            Method::SessionResume => {
                self.servers_on_stdio(params);
                self.start_of_resume(session, &params["replayFrom"]);
            }
            Method::SessionPrompt => self.session(session).work.note_prompt(),
            Method::SessionCancel | Method::SessionClose => self.cancel_of_work(session),
            Method::SessionDelete => self.session(session).work.may_be_cancelled = true,
            Method::CancelRequest => self.withdrawal(&params["requestId"]),
            Method::SessionRequestPermission | Method::ElicitationCreate => {
                self.judge_open(session, method.name());
                self.session(session).work.may_be_cancelled = true;
                self.judge_path(&params["subject"]["cwd"]);
                if let Some(call) = params["subject"].get("toolCall") {
                    self.tool_call_in_v2(session, call);
                }
            }
            Method::SessionUpdate => self.update_in_v2(session, &params["update"]),
            _ => {}
        }
    }

    pub(super) fn answer_in_v2(&mut self, method: Method, request: &OpenRequest, message: &Value) {
        let session = &request.params["sessionId"];
        match method {
            Method::SessionPrompt => self.answer_to_prompt(request, message),
            Method::SessionResume => self.end_of_resume(session, message),
            Method::SessionClose if message.get("result").is_some() => self.end_of_close(session),
            _ => {}
        }
        self.current_values(&message["result"]["configOptions"]);
    }

    fn update_in_v2(&mut self, session: &Value, update: &Value) {
        let kind = update["sessionUpdate"].as_str().unwrap_or_default();
        self.judge_open(session, kind);
        if !unstable::has_update(kind) {
            self.judge_tag("SessionUpdate", "sessionUpdate", update);
        }
        match kind {
            "user_message" | "user_message_chunk" => {
                self.message_in_resume(session, kind, update);
                self.echo(session, &update["messageId"]);
            }
            "agent_message" | "agent_message_chunk" | "agent_thought" | "agent_thought_chunk" => {
                self.message_in_resume(session, kind, update);
                self.words_of_agent(session, kind);
            }
            "state_update" => self.state(session, update),
            "replay_complete" => self.end_of_replay(session),
            "tool_call_update" => self.tool_call_in_v2(session, update),
            "tool_call_content_chunk" => self.diff(&update["content"]),
            "terminal_update" => self.judge_path(&update["cwd"]),
            "config_option_update" => self.current_values(&update["configOptions"]),
            _ => {}
        }
    }

    /// The schema lets any `tag` of the union `name` pass, since later ones may add to it.
    fn judge_tag(&mut self, name: &str, tag: &str, value: &Value) {
        if let Some(text) = value[tag].as_str() {
            let is_proper = text.starts_with('_') || has_variant(name, tag, text);
            let expected = format!("a `{tag}` of the protocol, or one that starts with `_`");
            self.judge("EXT-9", is_proper, &expected, &value[tag]);
        }
    }

    fn judge_open(&mut self, session: &Value, what: &str) {
        if self.session(session).is_closed {
            self.judge("SESS-11", false, "nothing for a closed session", format_args!("`{what}`"));
        }
    }

    fn end_of_close(&mut self, id: &Value) {
        if self.session(id).work.is_reported {
            self.judge("SESS-8", false, "`idle` before the answer", "the answer first");
        }
        // An agent need not know a key for longer than its session is open.
        let session = self.session(id);
        session.prompts.forget_keys();
        (session.work, session.is_closed) = (Work::default(), true);
    }

    fn servers_on_stdio(&mut self, params: &Value) {
        for server in items(&params["mcpServers"]).filter(|server| server["type"] == "stdio") {
            let what = format_args!("the MCP server {}", server["name"]);
            self.judge_gate("INIT-8", what, "/mcpCapabilities/stdio");
            self.judge_path(&server["command"]);
        }
    }

    fn current_values(&mut self, options: &Value) {
        for option in items(options).filter(|option| option["type"] == "select") {
            let current = &option["currentValue"];
            let is_offered = choices(option).any(|it| it["value"] == *current);
            let came = format_args!("{current} in the option {}", option["configId"]);
            self.judge("CONF-1", is_offered, "a `currentValue` that is among the choices", came);
        }
    }
}
