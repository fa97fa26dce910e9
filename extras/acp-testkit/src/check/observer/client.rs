//! The rules for what a client sends.

use acp_types::Method;
use serde_json::Value;

use super::{Inspection, OpenRequest, items};

/// The agent's capability that `method` needs.
pub(super) fn gate_of_method(method: Method) -> Option<&'static str> {
    Some(match method {
        Method::Logout => "/auth/logout",
        Method::AuthStatus => "/auth/status",
        Method::SessionLoad => "/loadSession",
        Method::SessionResume => "/sessionCapabilities/resume",
        Method::SessionList => "/sessionCapabilities/list",
        Method::SessionClose => "/sessionCapabilities/close",
        Method::SessionDelete => "/sessionCapabilities/delete",
        Method::SessionFork => "/sessionCapabilities/fork",
        Method::SessionSetTitle => "/sessionCapabilities/title",
        _ => return None,
    })
}

impl Inspection<'_> {
    pub(super) fn call_to_agent(&mut self, method: Method, params: &Value) {
        if method.name().starts_with("session/") {
            let is_initialized = !self.conversation.hello.is_null();
            self.judge("INIT-1", is_initialized, "the answer to `initialize` first", method);
        }
        if let Some(capability) = gate_of_method(method) {
            self.judge_gate("INIT-8", method, capability);
        }
        match method {
            Method::Initialize => {
                self.judge_name(params, self.conversation.version.names.client_info)
            }
            Method::Authenticate => self.login(&params["methodId"]),
            Method::SessionNew | Method::SessionFork => self.setup(params),
            Method::SessionLoad | Method::SessionResume => {
                self.setup(params);
                let id = params["sessionId"].as_str().unwrap_or_default();
                // It is not open until the answer says so.
                if self.conversation.sessions.insert(id.into()) {
                    self.conversation.closed.insert(params["sessionId"].to_string());
                }
                self.conversation.finished.remove(&params["sessionId"].to_string());
                // It may take the session from a turn of this connection's.
                self.conversation.excuse_cancelled_turns();
            }
            Method::SessionPrompt => self.prompt(params),
            Method::SessionClose | Method::SessionDelete | Method::CancelRequest => {
                self.conversation.excuse_cancelled_turns();
            }
            _ => {}
        }
    }

    pub(super) fn answer_to_agent(
        &mut self,
        method: Method,
        request: &OpenRequest,
        message: &Value,
    ) {
        if method != Method::SessionRequestPermission {
            return;
        }
        let outcome = message.get("error").unwrap_or(&message["result"]["outcome"]);
        let is_cancelled = outcome["outcome"] == "cancelled" || outcome["code"] == -32800;
        let is_offered =
            items(&request.params["options"]).any(|it| it["optionId"] == outcome["optionId"]);
        self.judge(
            "PERM-1",
            is_cancelled || is_offered,
            "an offered option or `cancelled`",
            outcome,
        );
        if self.follows_cancel(request.cancelled_at)
            || (request.cancelled_at.is_some() && is_cancelled)
        {
            self.judge("CANCEL-4", is_cancelled, "the outcome `cancelled`", outcome);
        }
    }

    fn login(&mut self, id: &Value) {
        let member = self.conversation.version.names.login_id;
        let method =
            items(&self.conversation.hello["authMethods"]).find(|method| method[member] == *id);
        let is_terminal = method.map(|method| method["type"] == "terminal");
        self.judge("AUTH-1", is_terminal.is_some(), "an advertised method", id);
        self.judge("AUTH-6", is_terminal != Some(true), "a method that is no terminal login", id);
    }

    /// An MCP server's command should be absolute too, but every editor passes on what its user typed.
    fn setup(&mut self, params: &Value) {
        self.judge_folders(params);
        if items(&params["additionalDirectories"]).next().is_some() {
            self.judge_gate(
                "INIT-8",
                "further folders",
                "/sessionCapabilities/additionalDirectories",
            );
        }
        for server in items(&params["mcpServers"]) {
            if let Some(transport @ ("http" | "sse")) = server["type"].as_str() {
                let what = format_args!("the MCP server {}", server["name"]);
                self.judge_gate("INIT-8", what, &format!("/mcpCapabilities/{transport}"));
            }
        }
        let system_prompt = &params["systemPrompt"];
        if system_prompt.is_object() {
            let mode = if system_prompt["mode"] == "override" { "/mode/override" } else { "" };
            self.judge_gate(
                "SYS-1",
                "a system prompt",
                &format!("/sessionCapabilities/systemPrompt{mode}"),
            );
        }
    }

    fn prompt(&mut self, params: &Value) {
        let session = &params["sessionId"];
        let is_opening = [Method::SessionLoad, Method::SessionResume]
            .map(|it| self.conversation.is_asking_in(session, it))
            .contains(&true);
        let is_open = self.conversation.knows(session)
            && (!self.conversation.closed.contains(&session.to_string()) || is_opening);
        self.judge("TURN-1", is_open, "the id of an open session", session);
        // Some agents let a prompt take the place of the one that runs.
        let prompts = self
            .conversation
            .of_client
            .values_mut()
            .filter(|it| it.params["sessionId"] == *session);
        if let open @ [_, _, ..] = &mut prompts.collect::<Vec<_>>()[..] {
            open.iter_mut().for_each(|request| request.may_be_cancelled = true);
        }
        self.conversation.finished.remove(&session.to_string());
        for kind in items(&params["prompt"]).filter_map(|block| block["type"].as_str()) {
            let capability = match kind {
                "image" | "audio" => kind,
                "resource" => "embeddedContext",
                _ => continue,
            };
            let what = format_args!("a block of the type `{kind}`");
            self.judge_gate("CONTENT-2", what, &format!("/promptCapabilities/{capability}"));
        }
    }
}
