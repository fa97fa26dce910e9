//! The rules for what an agent sends.

use acp_types::Method;
use serde_json::Value;

use super::client::gate_of_method;
use super::{Inspection, OpenRequest, items};

/// The rule and the client's capability for each kind of update that needs one.
fn gate_of_update(kind: &str) -> Option<(&'static str, &'static str)> {
    Some(match kind {
        "notice" => ("NOTICE-1", "/session/notices"),
        "compaction_update" | "compaction_summary_chunk" => ("COMPACT-1", "/session/compaction"),
        "plan_update" | "plan_removed" => ("PLAN-3", "/plan"),
        "subagent_update" | "session_message" | "session_message_chunk" => ("SUB-1", "/subagents"),
        _ => return None,
    })
}

/// The date, the hour and the minute. What follows them varies too much to judge.
fn is_iso_8601(time: &str) -> bool {
    humantime::parse_rfc3339(&format!("{}:00Z", time.get(..16).unwrap_or_default())).is_ok()
}

impl Inspection<'_> {
    pub(super) fn call_to_client(&mut self, method: Method, params: &Value) {
        if matches!(method, Method::SessionRequestPermission | Method::ElicitationCreate) {
            self.conversation.excuse_cancelled_turns();
        }
        match method {
            Method::SessionUpdate => self.update(params),
            Method::SessionRequestPermission => {
                self.note_speaker(&params["sessionId"]);
                self.judge_distinct("PERM-2", items(&params["options"]), "optionId");
                self.tool_content(&params["toolCall"]);
            }
            Method::ElicitationCreate => self.elicitation(params),
            Method::ElicitationComplete => self.judge_gate("ELICIT-1", method, "/elicitation/url"),
            Method::FsReadTextFile => self.judge_gate("INIT-8", method, "/fs/readTextFile"),
            Method::FsWriteTextFile => self.judge_gate("INIT-8", method, "/fs/writeTextFile"),
            _ if method.name().starts_with("terminal/") => {
                self.judge_gate("INIT-8", method, "/terminal")
            }
            _ => {}
        }
        self.judge_path(&params["path"]);
        self.judge_path(&params["cwd"]);
    }

    pub(super) fn answer_to_client(
        &mut self,
        method: Method,
        request: &OpenRequest,
        message: &Value,
    ) {
        let result = &message["result"];
        if message["error"]["code"] == -32000 {
            self.login_needed(method);
        }
        self.service(method, message);
        self.note_session(method, &request.params["sessionId"], message);
        match method {
            Method::Initialize if result.is_object() => self.hello(result),
            Method::SessionNew | Method::SessionFork
                if let Some(id) = result["sessionId"].as_str() =>
            {
                if !self.conversation.created.is_empty() {
                    let is_fresh = !self.conversation.created.contains(id);
                    self.judge(
                        "SESS-1",
                        is_fresh,
                        "an id that no session has had",
                        &result["sessionId"],
                    );
                }
                self.conversation.created.insert(id.into());
                self.conversation.sessions.insert(id.into());
            }
            Method::SessionList => {
                for session in items(&result["sessions"]) {
                    self.judge_folders(session);
                    self.time(&session["updatedAt"]);
                }
            }
            Method::SessionSetConfigOption if result.is_object() => {
                self.change_of_option(request, result)
            }
            _ => {}
        }
        self.answer_by_version(method, request, message);
        self.modes(&result["modes"]);
        self.options(&result["configOptions"]);
    }

    /// Any other error may have its reason, so only a scenario can hold it against the agent.
    fn service(&mut self, method: Method, message: &Value) {
        let rule = match method {
            Method::SessionNew | Method::SessionPrompt => "INIT-7",
            _ if gate_of_method(method).is_some_and(|it| self.conversation.agent_offers(it)) => {
                "INIT-9"
            }
            _ => return,
        };
        if message.get("result").is_some() || message["error"]["code"] == -32601 {
            self.judge(
                rule,
                message.get("result").is_some(),
                &format!("an agent that serves {method}"),
                &message["error"],
            );
        }
    }

    fn note_session(&mut self, method: Method, session: &Value, message: &Value) {
        let (conversation, session) = (&mut *self.conversation, session.to_string());
        match (method, message.get("result")) {
            (Method::SessionLoad | Method::SessionResume, Some(_)) => {
                conversation.closed.remove(&session);
                conversation.finished.extend(self.time.map(|now| (session, (method, now))));
            }
            (Method::SessionClose | Method::SessionDelete, Some(_)) => {
                _ = conversation.closed.insert(session)
            }
            _ => {}
        }
    }

    fn hello(&mut self, hello: &Value) {
        let names = &self.conversation.version.names;
        self.judge_name(hello, names.agent_info);
        self.judge_distinct("AUTH-2", items(&hello["authMethods"]), names.login_id);
        for method in items(&hello["authMethods"]).filter(|method| method["type"] == "terminal") {
            self.judge_gate(
                "AUTH-5",
                format_args!("the login {}", method[names.login_id]),
                "/auth/terminal",
            );
        }
    }

    fn login_needed(&mut self, method: Method) {
        let has_ways = items(&self.conversation.hello["authMethods"]).next().is_some();
        self.judge("AUTH-2", has_ways, "a way to log in", "-32000 from an agent that offers none");
        if method == Method::AuthStatus {
            self.judge("AUTH-9", false, "a status", "the error -32000");
        }
    }

    fn update(&mut self, params: &Value) {
        let (session, update) = (&params["sessionId"], &params["update"]);
        let kind = update["sessionUpdate"].as_str().unwrap_or_default();
        self.note_speaker(session);
        if let Some((rule, capability)) = gate_of_update(kind) {
            self.judge_gate(rule, format_args!("the update `{kind}`"), capability);
        }
        match kind {
            "subagent_update" => self.subagent(update),
            "plan_update" => self.judge_path(&update["plan"]["path"]),
            "session_info_update" => self.time(&update["updatedAt"]),
            "config_option_update" => self.options(&update["configOptions"]),
            _ => {}
        }
    }

    /// Until a new session's id is known, any id may be that one.
    fn note_speaker(&mut self, session: &Value) {
        let conversation = &mut self.conversation;
        if conversation.is_asking(Method::SessionNew) || conversation.is_asking(Method::SessionFork)
        {
            return;
        }
        let is_known = conversation.knows(session);
        conversation.strangers.extend(session.as_str().filter(|_| !is_known).map(String::from));
        self.judge("TURN-3", is_known, "the id of an open session", session);
    }

    fn subagent(&mut self, update: &Value) {
        self.judge_folders(update);
        if let Some(id) = update["sessionId"].as_str()
            && self.conversation.sessions.insert(id.into())
        {
            let is_first = !self.conversation.strangers.contains(id);
            let came = format_args!("frames of {id:?} before this one");
            self.judge("SUB-2", is_first, "the announcement first", came);
        }
    }

    fn elicitation(&mut self, params: &Value) {
        let mode = params["mode"].as_str().unwrap_or_default();
        self.judge_gate("ELICIT-1", "an elicitation", &format!("/elicitation/{mode}"));
        let conversation = &self.conversation;
        let has_scope = conversation.knows(&params["sessionId"])
            || conversation.of_client.contains_key(&params["requestId"].to_string())
            || (params["sessionId"].is_string() && conversation.is_asking(Method::SessionNew));
        self.judge("ELICIT-2", has_scope, "an open session or request", "neither");
    }

    fn time(&mut self, time: &Value) {
        if let Some(text) = time.as_str() {
            self.judge("LIST-6", is_iso_8601(text), "a time in ISO 8601", time);
        }
    }
}
