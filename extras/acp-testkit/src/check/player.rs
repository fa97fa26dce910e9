//! Plays one scenario on one connection.

use std::path::Path;
use std::time::Duration;

use acp_core::transport::{Flow, Inbound, Transport};
use acp_core::{BoxFuture, Runtime};
use acp_types::{CancelledPermissionOutcome, RequestPermissionRequest};
use futures_util::future::{Either, select};
use futures_util::{SinkExt, StreamExt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::caution::Caution;
use super::frames::{Conversation, Inspection};
use super::pattern::Bindings;
use super::{Checker, Scenario, Step, Verdict};
use crate::Transcript;

/// An agent that sends more than this in one scenario is not followed further.
const MOST_BYTES: usize = 64 << 20;

const CHANGES_UNASKED: &str = "the agent changes files without asking, so it gets no more prompts";

/// Why a scenario ends early.
type Stop = String;

pub(super) struct Player<'a> {
    checker: &'a mut Checker,
    transport: Box<dyn Transport>,
    runtime: &'a dyn Runtime,
    conversation: Conversation,
    caution: Caution,
    bindings: Bindings,
    transcript: Transcript,
    last_sent: String,
    window: Vec<Value>,
    /// How many frames of the window it took to meet the last `Await`.
    awaited: usize,
    received_bytes: usize,
    is_cancelling: bool,
}

impl<'a> Player<'a> {
    pub(super) fn new(
        checker: &'a mut Checker,
        transport: Box<dyn Transport>,
        runtime: &'a dyn Runtime,
    ) -> Self {
        let mut bindings = Bindings::default();
        bindings.0.insert("cwd".into(), json!(plain_form(&checker.options.cwd)));
        bindings.0.extend(
            checker.options.slow_prompt.iter().map(|text| ("slowPrompt".into(), json!(text))),
        );
        let (conversation, transcript, last_sent, window) = Default::default();
        Self {
            checker,
            transport,
            runtime,
            conversation,
            caution: Caution::default(),
            bindings,
            transcript,
            last_sent,
            window,
            awaited: 0,
            received_bytes: 0,
            is_cancelling: false,
        }
    }

    pub(super) async fn play(mut self, scenario: &Scenario) -> Transcript {
        for (index, step) in scenario.steps.iter().enumerate() {
            if let Err(reason) = self.take(step, &scenario.steps[index + 1..]).await {
                for rule in scenario.steps[index..].iter().filter_map(Step::rule) {
                    self.checker.report.record(rule, Verdict::Skipped, &reason, &[]);
                }
                break;
            }
        }
        let transcript = std::mem::take(&mut self.transcript);
        self.delete_sessions().await.ok();
        select(self.transport.close(), self.runtime.sleep(self.checker.options.deadline)).await;
        transcript
    }

    async fn take(&mut self, step: &Step, later: &[Step]) -> Result<(), Stop> {
        match step {
            Step::Send { frame } => {
                let frame = self
                    .bindings
                    .fill(frame)
                    .map_err(|_| "it needs a slow prompt (--slow-prompt)")?;
                if frame["method"] != "initialize" {
                    self.log_in().await?;
                }
                if frame["method"] == "session/prompt" {
                    self.prepare_to_prompt(&frame["params"]["sessionId"]).await?;
                }
                if frame.get("id").is_some() {
                    self.window.clear();
                }
                self.send(&frame).await
            }
            Step::SendText { text } => {
                self.window.clear();
                self.send_text(text.to_string()).await
            }
            Step::Await { pattern, rule } => {
                let came = self.wait_for(pattern).await;
                if self.window.iter().any(|frame| frame["error"]["code"] == -32000) {
                    return Err("the agent needs a login (--login)".into());
                }
                match &came {
                    // It was the checker that stopped waiting.
                    Err(reason) if reason == CHANGES_UNASKED => {}
                    Err(reason) => self.judge(rule, false, reason),
                    Ok(())
                        if later.iter().any(
                            |step| matches!(step, Step::Check { rule: it, .. } if it == rule),
                        ) => {}
                    Ok(()) => self.judge(rule, true, ""),
                }
                came
            }
            Step::Listen { milliseconds, keep, rule } => {
                if !keep {
                    self.window.drain(..self.awaited.min(self.window.len()));
                }
                let mut deadline = self.runtime.sleep(Duration::from_millis(*milliseconds));
                loop {
                    match self.receive(&mut deadline).await {
                        Ok(true) => {}
                        Ok(false) => return Ok(()),
                        Err(reason) => {
                            rule.iter().for_each(|rule| self.judge(rule, false, &reason));
                            return Err(reason);
                        }
                    }
                }
            }
            Step::Check { pattern, rule } => {
                let is_kept = self.window_matches(pattern);
                self.judge(rule, is_kept, "the agent's frames are not as the rule asks");
                Ok(())
            }
            Step::Need { pattern, .. } if self.window_matches(pattern) => Ok(()),
            Step::Need { otherwise, .. } => {
                match self.window.iter().find_map(|frame| frame["error"]["message"].as_str()) {
                    Some(message) => Err(format!(
                        "{otherwise}: {}",
                        message.chars().take(200).collect::<String>()
                    )),
                    None => Err(otherwise.to_string()),
                }
            }
        }
    }

    fn is_in_turn(&self) -> bool {
        self.conversation.asked.values().any(|method| method == "session/prompt")
    }

    fn window_matches(&mut self, pattern: &Value) -> bool {
        self.bindings.matches(pattern, Some(&json!(self.window)))
    }

    fn judge(&mut self, rule: &'static str, is_kept: bool, reason: &str) {
        let last: Vec<_> = self.window[self.window.len().saturating_sub(3)..]
            .iter()
            .map(Value::to_string)
            .collect();
        let frames: Vec<_> =
            std::iter::once(&self.last_sent).chain(&last).map(String::as_str).collect();
        self.checker.report.judge(rule, is_kept, reason, &frames);
    }

    async fn wait_for(&mut self, pattern: &Value) -> Result<(), Stop> {
        let patience = if self.is_in_turn() {
            self.checker.options.turn_deadline
        } else {
            self.checker.options.deadline
        };
        let (mut deadline, mut next) = (self.runtime.sleep(patience), 0);
        loop {
            if let Some(offset) = self.window[next..]
                .iter()
                .position(|frame| self.bindings.matches(pattern, Some(frame)))
            {
                self.awaited = next + offset + 1;
                self.checker.report.is_reachable = true;
                return Ok(());
            }
            next = self.window.len();
            if !self.receive(&mut deadline).await? {
                return Err(format!("no answer came within {patience:?}"));
            }
        }
    }

    /// Takes one frame into the window. Returns false at the deadline.
    async fn receive(&mut self, deadline: &mut BoxFuture<'static, ()>) -> Result<bool, Stop> {
        let frame = match select(deadline, self.transport.next()).await {
            Either::Left(_) => return Ok(false),
            Either::Right((Some(Ok(Inbound::Frame(frame))), _))
                if self.received_bytes < MOST_BYTES =>
            {
                frame
            }
            Either::Right((Some(Ok(_)), _)) => {
                return Err("the agent sent more than the checker takes".into());
            }
            Either::Right((Some(Err(error)), _)) => return Err(error.to_string()),
            Either::Right((None, _)) => return Err("the agent closed the connection".into()),
        };
        self.received_bytes += frame.len();
        self.transcript.tap()(Flow::Received, &frame);
        let text = String::from_utf8_lossy(&frame);
        let mut inspection =
            Inspection { checker: self.checker, conversation: &mut self.conversation, text: &text };
        let Some(message) = inspection.frame(str::from_utf8(&frame).is_ok()) else {
            return Ok(true);
        };
        if let (Some(method), Some(id)) = (message["method"].as_str(), message.get("id")) {
            let (member, outcome) = self.refuse(method, &message["params"]);
            self.send_text(json!({ "jsonrpc": "2.0", "id": id, member: outcome }).to_string())
                .await?;
        }
        self.take_care(&message).await?;
        self.window.push(message);
        Ok(true)
    }

    async fn take_care(&mut self, message: &Value) -> Result<(), Stop> {
        let (params, result) = (&message["params"], &message["result"]);
        let Some(method) = message["method"].as_str() else {
            // The answer to a load or a resume does not repeat the session's id.
            let session = result.get("sessionId").or(self.bindings.0.get("session"));
            if let Some(session) = session.and_then(Value::as_str) {
                self.caution.note_setup(session, result);
            }
            return Ok(());
        };
        let change = self.is_in_turn().then(|| self.caution.note_call(method, params));
        let Some(title) = change.flatten() else { return Ok(()) };
        self.checker.report.note_unasked_change(title);
        let params = json!({ "sessionId": params["sessionId"] });
        self.send(&json!({ "jsonrpc": "2.0", "method": "session/cancel", "params": params }))
            .await?;
        Err(CHANGES_UNASKED.into())
    }

    async fn prepare_to_prompt(&mut self, session: &Value) -> Result<(), Stop> {
        if self.checker.report.unasked_change().is_some() {
            return Err(CHANGES_UNASKED.into());
        }
        let session = session.as_str().unwrap_or_default();
        let Some((method, params)) = self.caution.take_switch(session) else { return Ok(()) };
        self.call(method, params).await?;
        let answer = self.window.iter().rfind(|frame| frame["id"] == method);
        let result = answer.and_then(|answer| answer.get("result"));
        // An agent may also answer with the mode that it had.
        result.into_iter().for_each(|result| self.caution.note_setup(session, result));
        if result.is_none() || self.caution.take_switch(session).is_some() {
            return Err("the agent refused to switch to the mode in which it asks".into());
        }
        Ok(())
    }

    /// The checker allows no tool and serves no method.
    fn refuse(&self, method: &str, params: &Value) -> (&'static str, Value) {
        if method != "session/request_permission" {
            return ("error", json!({ "code": -32601, "message": "Method not found" }));
        }
        let outcome = match RequestPermissionRequest::deserialize(params) {
            Ok(request) if !self.is_cancelling => request.denial(),
            _ => CancelledPermissionOutcome::new().into(),
        };
        ("result", json!({ "outcome": outcome }))
    }

    async fn send(&mut self, frame: &Value) -> Result<(), Stop> {
        let method = frame["method"].as_str().unwrap_or_default();
        self.conversation
            .asked
            .extend(frame.get("id").map(|id| (id.to_string(), method.to_owned())));
        self.is_cancelling |= matches!(method, "session/cancel" | "session/close");
        self.last_sent = frame.to_string();
        self.send_text(self.last_sent.clone()).await
    }

    async fn send_text(&mut self, frame: String) -> Result<(), Stop> {
        self.transcript.tap()(Flow::Sent, frame.as_bytes());
        match select(self.transport.send(frame), self.runtime.sleep(self.checker.options.deadline))
            .await
        {
            Either::Left((sent, _)) => sent.map_err(|error| error.to_string()),
            Either::Right(_) => Err("the agent does not read its input".into()),
        }
    }

    /// A request of the checker's own, outside any scenario.
    async fn call(&mut self, method: &str, params: Value) -> Result<(), Stop> {
        self.window.clear();
        self.send(&json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params }))
            .await?;
        self.wait_for(&json!({ "id": method, "method": "$absent" })).await
    }

    async fn log_in(&mut self) -> Result<(), Stop> {
        let Some(method) =
            self.checker.options.login.clone().filter(|_| !self.bindings.0.contains_key("login"))
        else {
            return Ok(());
        };
        self.bindings.0.insert("login".into(), json!(method));
        self.call("authenticate", json!({ "methodId": method })).await
    }

    /// The check's sessions should not stay in the user's history.
    async fn delete_sessions(&mut self) -> Result<(), Stop> {
        if self.conversation.hello["agentCapabilities"]["sessionCapabilities"]["delete"].is_object()
        {
            for session in self.conversation.sessions.clone() {
                self.call("session/delete", json!({ "sessionId": session })).await?;
            }
        }
        Ok(())
    }
}

/// Without the `\\?\` that `canonicalize` puts in front on Windows, which most agents cannot work in.
fn plain_form(folder: &Path) -> String {
    let text = folder.to_string_lossy();
    match text.strip_prefix(r"\\?\") {
        Some(rest) if let Some(share) = rest.strip_prefix(r"UNC\") => format!(r"\\{share}"),
        Some(rest) if rest.get(1..2) == Some(":") => rest.into(),
        _ => text.into(),
    }
}
