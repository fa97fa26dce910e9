//! Plays one scenario.

use std::io;
use std::path::Path;
use std::time::Duration;

use acp_core::transport::Transport;
use acp_core::{BoxFuture, Runtime};
use serde_json::{Value, json};

use super::caution::Caution;
use super::connection::{Connection, Questions};
use super::pattern::Bindings;
use super::report::Evidence;
use super::{Checker, Step};
use crate::Transcript;

/// Why a scenario ends early.
enum Stop {
    /// The agent did not go on, which breaks the rule that was waiting for it.
    Broken(String),
    /// The same, for an agent that is still there.
    Silent(String),
    /// Nothing follows from it for the present step.
    Skip(String),
}

impl Stop {
    fn skip(reason: &str) -> Self {
        Self::Skip(reason.into())
    }

    fn reason(&self) -> &str {
        let (Self::Broken(reason) | Self::Silent(reason) | Self::Skip(reason)) = self;
        reason
    }
}

const LAST_WORDS: Duration = Duration::from_millis(50);
const CHANGES_UNASKED: &str = "the agent changes files without asking, so it gets no more prompts";

pub(super) struct Player<'a, T, C> {
    agent: Connection<'a, T>,
    connect: C,
    caution: Caution,
    bindings: Bindings,
    hello: Value,
    last_request: Value,
    is_logged_in: bool,
    window: Vec<Value>,
    /// How many frames of the window it took to meet the last `Await`.
    awaited: usize,
}

impl<'a, T: Transport, C: AsyncFnMut() -> io::Result<T>> Player<'a, T, C> {
    pub(super) async fn start(
        checker: &'a mut Checker,
        scenario: &'static str,
        mut connect: C,
        runtime: &'a dyn Runtime,
    ) -> io::Result<Self> {
        let (mut bindings, options) = (Bindings::default(), &checker.options);
        bindings.0.insert("cwd".into(), json!(plain_form(&options.cwd)));
        bindings.0.insert("toolPrompt".into(), json!(options.tool_prompt));
        bindings
            .0
            .extend(options.slow_prompt.iter().map(|text| ("slowPrompt".into(), json!(text))));
        Ok(Self {
            caution: Caution::new(checker.report.version),
            agent: Connection::new(checker, runtime, scenario, connect().await?),
            connect,
            bindings,
            hello: Value::Null,
            last_request: Value::Null,
            is_logged_in: false,
            window: Vec::new(),
            awaited: 0,
        })
    }

    pub(super) async fn play(&mut self, steps: &[Step]) {
        for (index, step) in steps.iter().enumerate() {
            if let Err(stop) = self.take(step, &steps[index + 1..]).await {
                for rule in steps[index..].iter().filter_map(Step::rule) {
                    self.agent.checker.report.skip(rule, stop.reason());
                }
                break;
            }
        }
        // A second answer, or anything else behind the last one, is held to the rules too.
        self.listen(LAST_WORDS).await.ok();
    }

    pub(super) async fn finish(mut self) -> io::Result<Transcript> {
        self.agent.never_reached.take().map_or(Ok(()), Err)?;
        let transcript = std::mem::take(&mut self.agent.transcript);
        // Many agents go on working at the end of their input.
        if let Some(session) =
            self.bindings.0.get("session").filter(|_| self.agent.conversation.is_in_turn())
        {
            self.agent.cancel(session).await.ok();
        }
        self.delete_sessions().await.ok();
        self.agent.close().await;
        Ok(transcript)
    }

    async fn take(&mut self, step: &Step, later: &[Step]) -> Result<(), Stop> {
        match step {
            Step::Send { frame } => {
                let frame = self.bindings.fill(frame);
                let frame =
                    frame.map_err(|_| Stop::skip("it needs a slow prompt (--slow-prompt)"))?;
                let sent = self.prepare_and_send(frame).await;
                self.blame("RPC-2", "an agent that takes requests and answers them", sent)
            }
            Step::SendText { text } => {
                self.window.clear();
                self.agent.send(text).await.map_err(Stop::Broken)
            }
            Step::Await { pattern, rule } => {
                let came = self.wait_for(pattern).await;
                self.note_hang(rule, &came);
                self.blame(rule, "an answer", came)?;
                self.check_can_go_on()?;
                self.pass_unless_checked(rule, later);
                Ok(())
            }
            Step::Listen { milliseconds, keep, rule } => {
                if !keep {
                    self.window.drain(..self.awaited.min(self.window.len()));
                }
                let listened = self.listen(Duration::from_millis(*milliseconds)).await;
                match rule {
                    Some(rule) => self.blame(rule, "that the agent goes on", listened)?,
                    None => listened?,
                }
                self.check_can_go_on()
            }
            Step::Check { pattern, rule, expected } => {
                if self.window_matches(pattern) {
                    self.agent.checker.report.pass(rule);
                } else {
                    self.fail(rule, expected, &summary(&self.window));
                }
                Ok(())
            }
            Step::Forbid { pattern, rule, expected } => {
                if self.window_matches(pattern) {
                    self.fail(rule, expected, &summary(&self.window));
                }
                Ok(())
            }
            Step::Need { pattern, .. } if self.window_matches(pattern) => Ok(()),
            Step::Need { otherwise, .. } => Err(Stop::skip(otherwise)),
            Step::Retry => {
                let retried = self.retry().await;
                self.blame("RPC-2", "an answer to the second try", retried)?;
                self.check_can_go_on()
            }
            Step::CancelAtQuestion => {
                self.agent.questions = Questions::Interrupt;
                Ok(())
            }
            Step::LeaveQuestions => {
                self.agent.questions = Questions::Leave;
                Ok(())
            }
            Step::AwaitIdle { rule } => {
                let ended = self.wait_for_idle().await;
                self.note_hang(rule, &ended);
                self.blame(rule, "the state `idle`", ended)?;
                self.check_can_go_on()?;
                self.pass_unless_checked(rule, later);
                Ok(())
            }
            Step::Reconnect => {
                let reconnected = self.reconnect().await;
                self.blame("INIT-2", "an answer on a second connection", reconnected)
            }
        }
    }

    fn note_hang(&mut self, rule: &str, outcome: &Result<(), Stop>) {
        let is_basic = matches!(rule, "INIT-7" | "TURN-2" | "PROMPT-1");
        if is_basic && matches!(outcome, Err(Stop::Silent(_))) {
            self.agent.checker.hopeless.push(self.last_request["method"].clone());
        }
    }

    fn pass_unless_checked(&mut self, rule: &'static str, later: &[Step]) {
        if !later.iter().any(|it| matches!(it, Step::Check { .. }) && it.rule() == Some(rule)) {
            self.agent.checker.report.pass(rule);
        }
    }

    fn window_matches(&mut self, pattern: &Value) -> bool {
        self.bindings.matches(pattern, Some(&json!(self.window)))
    }

    fn blame(
        &mut self,
        rule: &'static str,
        expected: &str,
        outcome: Result<(), Stop>,
    ) -> Result<(), Stop> {
        if let Err(Stop::Broken(came) | Stop::Silent(came)) = &outcome {
            self.fail(rule, expected, came);
        }
        outcome
    }

    fn fail(&mut self, rule: &'static str, expected: &str, came: &str) {
        let last = &self.window[self.window.len().saturating_sub(3)..];
        let frames: Vec<_> =
            std::iter::once(&self.last_request).chain(last).map(Value::to_string).collect();
        let frames: Vec<_> = frames.iter().map(String::as_str).collect();
        let scenario = self.agent.scenario;
        self.agent
            .checker
            .report
            .fail(rule, || Evidence::of_failure(scenario, expected, came, &frames));
    }

    /// Stops at an answer that breaks no rule, and still lets no scenario go on.
    fn check_can_go_on(&mut self) -> Result<(), Stop> {
        let Connection { checker: Checker { options, report, .. }, conversation, .. } =
            &mut self.agent;
        let (version, names) = (report.version.number, &report.version.names);
        if let Some(other) = conversation.other_version()
            && self.hello["params"]["protocolVersion"] == version
        {
            return Err(Stop::skip(report.note_other_version(other)));
        }
        let ways = conversation.hello["authMethods"].as_array().into_iter().flatten();
        let ways: Vec<_> =
            ways.filter_map(|way| way[names.login_id].as_str().map(String::from)).collect();
        // JSON-RPC gives the code to any failure of a server, and some agents use it so.
        let asks_for_login = |error: &&Value| {
            let message = error["message"].as_str().unwrap_or_default().to_lowercase();
            let signs = [
                "authenticat",
                "unauthori",
                "auth ",
                "auth_",
                "login",
                "log in",
                "sign in",
                "api key",
            ];
            error["code"] == -32000
                && (!ways.is_empty() || signs.iter().any(|it| message.contains(it)))
        };
        let Some(error) = self.window.iter().map(|frame| &frame["error"]).find(asks_for_login)
        else {
            return Ok(());
        };
        if options.login.is_some() && self.is_logged_in {
            report
                .obstacle
                .get_or_insert(format!("the agent still needs a login after `{}`", names.login));
        }
        report.needs_login = Some(ways);
        let words: String =
            error["message"].as_str().unwrap_or_default().chars().take(100).collect();
        Err(Stop::Skip(format!("the agent needs a login: {words:?}")))
    }

    async fn wait_for(&mut self, pattern: &Value) -> Result<(), Stop> {
        let patience = self.agent.patience();
        let (mut deadline, mut next) = (self.agent.runtime.sleep(patience), 0);
        loop {
            let mut unseen = self.window[next..].iter();
            if let Some(offset) =
                unseen.position(|frame| self.bindings.matches(pattern, Some(frame)))
            {
                self.awaited = next + offset + 1;
                self.agent.checker.report.is_reachable = true;
                return Ok(());
            }
            next = self.window.len();
            if !self.receive(&mut deadline).await? {
                return Err(Stop::Silent(format!("none within {patience:?}")));
            }
        }
    }

    async fn wait_for_idle(&mut self) -> Result<(), Stop> {
        let patience = self.agent.patience();
        let mut deadline = self.agent.runtime.sleep(patience);
        while self.agent.conversation.is_in_turn() && self.agent.questions != Questions::Left {
            if !self.receive(&mut deadline).await? {
                return Err(Stop::Silent(format!("none within {patience:?}")));
            }
        }
        self.awaited = self.window.len();
        Ok(())
    }

    async fn listen(&mut self, length: Duration) -> Result<(), Stop> {
        let mut deadline = self.agent.runtime.sleep(length);
        while self.receive(&mut deadline).await? {}
        Ok(())
    }

    /// Takes one message into the window. Returns false at the deadline.
    async fn receive(&mut self, deadline: &mut BoxFuture<'static, ()>) -> Result<bool, Stop> {
        let Some(message) = self.agent.receive(deadline).await.map_err(Stop::Broken)? else {
            return Ok(false);
        };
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
        let change =
            self.agent.conversation.is_in_turn().then(|| self.caution.note_call(method, params));
        let Some(title) = change.flatten() else { return Ok(()) };
        self.agent.checker.report.note_unasked_change(title);
        let session = self.bindings.0.get("session").unwrap_or(&params["sessionId"]);
        self.agent.cancel(session).await.map_err(Stop::Broken)?;
        Err(Stop::skip(CHANGES_UNASKED))
    }

    async fn prepare_and_send(&mut self, frame: Value) -> Result<(), Stop> {
        if self.agent.checker.hopeless.contains(&frame["method"]) {
            return Err(Stop::Skip(format!("{} has hung before", frame["method"])));
        }
        match frame["method"].as_str().unwrap_or_default() {
            "initialize" => self.hello = frame.clone(),
            "auth/status" => {}
            _ => self.log_in().await?,
        }
        if frame["method"] == "session/prompt" {
            self.enter_asking_mode(&frame["params"]["sessionId"]).await?;
        }
        self.send(frame).await
    }

    async fn send(&mut self, frame: Value) -> Result<(), Stop> {
        let text = frame.to_string();
        if frame.get("id").is_some() && frame.get("method").is_some() {
            self.window.clear();
            self.last_request = frame;
        }
        self.agent.send(&text).await.map_err(Stop::Broken)
    }

    /// Sends a request, and returns its answer.
    async fn ask(&mut self, request: Value) -> Result<Value, Stop> {
        let answer = json!({ "id": request["id"], "method": "$absent" });
        self.send(request).await?;
        self.wait_for(&answer).await?;
        Ok(self.window[self.awaited - 1].clone())
    }

    /// A request of the checker's own, outside any scenario.
    async fn call(&mut self, method: &str, params: Value) -> Result<Value, Stop> {
        self.ask(json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params }))
            .await
    }

    async fn retry(&mut self) -> Result<(), Stop> {
        let request = self.last_request.clone();
        let may_pass = |answer: &Value| answer.get("error").is_some_and(|it| it["code"] != -32601);
        if !self.window.iter().any(may_pass) {
            return Ok(());
        }
        if self.agent.conversation.agent_offers("/sessionCapabilities/close") {
            self.call("session/close", json!({ "sessionId": request["params"]["sessionId"] }))
                .await?;
            if !may_pass(&self.ask(request.clone()).await?) {
                return Ok(());
            }
        }
        self.reconnect().await?;
        self.ask(request).await.map(drop)
    }

    async fn reconnect(&mut self) -> Result<(), Stop> {
        self.agent.close().await;
        self.agent
            .restart((self.connect)().await.map_err(|error| Stop::Broken(error.to_string()))?);
        self.is_logged_in = false;
        self.ask(self.hello.clone()).await?;
        self.log_in().await
    }

    async fn enter_asking_mode(&mut self, session: &Value) -> Result<(), Stop> {
        if self.agent.checker.report.unasked_change().is_some() {
            return Err(Stop::skip(CHANGES_UNASKED));
        }
        let session = session.as_str().unwrap_or_default();
        let Some((method, params)) = self.caution.take_switch(session) else { return Ok(()) };
        // An answer that has the old mode in it calls for the switch once more.
        let answer = self.call(method, params).await?;
        self.check_can_go_on()?;
        if answer.get("result").is_none() || self.caution.take_switch(session).is_some() {
            self.fail("INIT-9", "a switch to the mode that the agent offers", &summary(&[answer]));
            return Err(Stop::skip("the agent refused to switch to the mode in which it asks"));
        }
        Ok(())
    }

    async fn log_in(&mut self) -> Result<(), Stop> {
        let login = self.agent.checker.options.login.clone();
        let Some(method) = login.filter(|_| !self.is_logged_in) else { return Ok(()) };
        self.is_logged_in = true;
        let login = self.agent.checker.report.version.names.login;
        let answer = self.call(login, json!({ "methodId": method })).await?;
        if answer.get("error").is_none() {
            self.window.clear();
            return Ok(());
        }
        let obstacle = format!("the login got {}", summary(&[answer]));
        Err(Stop::skip(self.agent.checker.report.obstacle.insert(obstacle)))
    }

    /// The check's sessions should not stay in the user's history.
    async fn delete_sessions(&mut self) -> Result<(), Stop> {
        if self.agent.conversation.agent_offers("/sessionCapabilities/delete") {
            for session in self.agent.conversation.created.clone() {
                self.call("session/delete", json!({ "sessionId": session })).await?;
            }
        }
        Ok(())
    }
}

/// The frames in a few words, with each kind of call named once.
fn summary(frames: &[Value]) -> String {
    let mut parts = Vec::new();
    for frame in frames {
        let part = match (frame["method"].as_str(), frame.get("error")) {
            (Some(method), _) => {
                frame["params"]["update"]["sessionUpdate"].as_str().unwrap_or(method).into()
            }
            (None, Some(error)) => format!("the error {error}"),
            (None, None) => format!("the result {}", frame["result"]),
        };
        if !parts.contains(&part) {
            parts.push(part);
        }
    }
    if parts.is_empty() { "nothing".into() } else { parts.join(", then ") }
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
