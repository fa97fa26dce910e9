//! Plays a recording's agent to a live client.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use acp_core::proxy::Side;
use acp_core::transport::Transport;
use acp_core::{BoxFuture, Result, Runtime};
use acp_types::Method;
use serde_json::{Value, json};

use super::live::{Heard, Live};
use super::turns::Turns;
use super::{Frame, Kind, Recording};
use crate::Transcript;

/// How long a turn that was cancelled in the recording waits for the live client to cancel too.
const CANCEL_PATIENCE: Duration = Duration::from_secs(2);

impl Recording {
    /// Acts as the recorded agent, until the client at the other end of `transport` leaves.
    ///
    /// The agent's frames come in their order and without pauses. Each request of the client stands for
    /// the next recorded one of its method, whatever its params, and recorded requests that it does
    /// not make are passed over. A login or a setting that was not recorded is accepted and changes
    /// nothing, and any other such request is refused. If the recorded agent left a request unanswered or a
    /// turn running, the connection ends at that point.
    ///
    /// The client is asked for the recorded writes and commands, in its own folder. Once it refuses a
    /// permission that the recorded one gave, those of that turn are left out.
    ///
    /// # Errors
    ///
    /// If the transport fails.
    pub async fn play_agent(
        &self,
        transport: impl Transport,
        runtime: &impl Runtime,
    ) -> Result<Transcript> {
        let mut unused = BTreeMap::<_, VecDeque<_>>::new();
        for (index, frame) in self.frames.iter().enumerate() {
            if frame.is_request_from(Side::Client) {
                unused.entry(frame.method().unwrap_or_default()).or_default().push_back(index);
            }
        }
        let mut agent = Agent {
            frames: &self.frames,
            turns: Turns::of(self),
            live: Live::new(transport),
            next: 0,
            unused,
            owed: BTreeMap::new(),
            answered: Vec::new(),
            is_cancelled: false,
            was_overruled: false,
            has_left: false,
        };
        agent.play(runtime).await?;
        Ok(agent.live.close().await)
    }
}

struct Agent<'a, T> {
    frames: &'a [Frame],
    turns: Turns,
    live: Live<T>,
    /// The frame that is being played.
    next: usize,
    /// The recorded requests that no live one has stood for, by method.
    unused: BTreeMap<&'a str, VecDeque<usize>>,
    /// The live requests that have no answer yet, by the recorded ones that they stand for.
    owed: BTreeMap<usize, Value>,
    /// The client's answers that the recording has yet to reach.
    answered: Vec<Value>,
    is_cancelled: bool,
    /// Whether the user has refused, in this turn, what was allowed in the recording.
    was_overruled: bool,
    has_left: bool,
}

fn allows(question: &Value, answer: &Value) -> bool {
    let mut options = question["params"]["options"].as_array().into_iter().flatten();
    let chosen =
        options.find(|option| option["optionId"] == answer["result"]["outcome"]["optionId"]);
    chosen.and_then(|option| option["kind"].as_str()).is_some_and(|kind| kind.starts_with("allow"))
}

fn never() -> BoxFuture<'static, ()> {
    Box::pin(std::future::pending())
}

impl<T: Transport> Agent<'_, T> {
    async fn play(&mut self, runtime: &impl Runtime) -> Result<()> {
        while let Some(frame) = self.frames.get(self.next).filter(|_| !self.has_left) {
            match (frame.from, &frame.kind) {
                (Side::Agent, Kind::Answer { request }) => {
                    if let Some(request) = self.owed.remove(request) {
                        self.was_overruled &= request["method"] != Method::SessionPrompt.name();
                        self.live.replay_answer(&frame.text, &request).await?;
                    }
                }
                _ if self.was_overruled && self.is_of_a_change(frame) => {}
                (Side::Agent, _) => {
                    self.live.replay(&frame.text).await?;
                    self.await_held_prompt().await?;
                }
                (Side::Client, Kind::Request { method, .. }) => {
                    // A client that waits for a later frame is not going to make this request.
                    let is_awaited = self.turns.one_runs_at(self.next);
                    let is_over = |it: &Self| {
                        is_awaited || !it.is_unused(method, it.next) || it.owes_later_answer()
                    };
                    self.serve_until(is_over, never()).await?;
                }
                (Side::Client, Kind::Answer { request }) => {
                    self.await_answer(*request, frame).await?
                }
                (Side::Client, _) if frame.method() == Some(Method::SessionCancel.name()) => {
                    self.serve_until(|it| it.is_cancelled, runtime.sleep(CANCEL_PATIENCE)).await?;
                    self.is_cancelled = false;
                }
                (Side::Client, _) => {}
            }
            self.next += 1;
        }
        // What is still owed here had no answer or no end in the recording.
        let is_cut_off = self.turns.one_runs_at(self.next);
        self.serve_until(|it| is_cut_off || !it.owed.is_empty(), never()).await
    }

    /// A prompt that was recorded during a turn may start the next, which must wait for a live one.
    async fn await_held_prompt(&mut self) -> Result<()> {
        let held = self.turns.one_ends_at(self.next).then(|| self.held_prompt()).flatten();
        let Some(held) = held else { return Ok(()) };
        self.serve_until(|it| it.held_prompt() != Some(held) || it.owes_later_answer(), never())
            .await
    }

    /// The first prompt that was passed over, and whose message the agent has yet to accept.
    fn held_prompt(&self) -> Option<usize> {
        let is_accepted =
            |answer: usize| self.frames[answer].message()["result"]["messageId"].is_string();
        let prompts = self.unused.get(Method::SessionPrompt.name())?.iter().copied();
        prompts.take_while(|index| *index < self.next).find(|index| {
            self.frames[*index]
                .answer()
                .is_some_and(|answer| answer > self.next && is_accepted(answer))
        })
    }

    fn is_unused(&self, method: &str, index: usize) -> bool {
        self.unused.get(method).is_some_and(|indices| indices.binary_search(&index).is_ok())
    }

    fn owes_later_answer(&self) -> bool {
        self.owed
            .keys()
            .any(|&request| request > self.next || self.frames[request].answer().is_some())
    }

    async fn await_answer(&mut self, request: usize, recorded: &Frame) -> Result<()> {
        let Kind::Request { id, .. } = &self.frames[request].kind else { return Ok(()) };
        let id = json!(id);
        let find = |it: &Self| it.answered.iter().position(|answer| answer["id"] == id);
        self.serve_until(|it| find(it).is_some(), never()).await?;
        if let Some(answer) = find(self).map(|index| self.answered.remove(index)) {
            self.live.renaming.learn(&recorded.message()["result"], &answer["result"]);
            let question = self.frames[request].message();
            self.was_overruled |=
                allows(&question, &recorded.message()) && !allows(&question, &answer);
        }
        Ok(())
    }

    /// Whether `frame` asks the client to write a file or to run a command, or answers that.
    fn is_of_a_change(&self, frame: &Frame) -> bool {
        let request =
            if let Kind::Answer { request } = frame.kind { &self.frames[request] } else { frame };
        request
            .method()
            .is_some_and(|it| it == Method::FsWriteTextFile.name() || it.starts_with("terminal/"))
    }

    async fn serve_until(
        &mut self,
        is_over: impl Fn(&Self) -> bool,
        mut deadline: BoxFuture<'static, ()>,
    ) -> Result<()> {
        while !self.has_left && !is_over(self) {
            match self.live.listen(&mut deadline).await? {
                Heard::Message(message) => match (message["method"].as_str(), message.get("id")) {
                    (Some(_), Some(_)) => self.take_request(message).await?,
                    (Some(method), None) => {
                        self.is_cancelled |= method == Method::SessionCancel.name()
                    }
                    (None, _) => self.answered.push(message),
                },
                Heard::Nothing => break,
                Heard::End => self.has_left = true,
            }
        }
        Ok(())
    }

    async fn take_request(&mut self, request: Value) -> Result<()> {
        let method = request["method"].as_str().unwrap_or_default();
        let held = self.held_prompt().filter(|_| method == Method::SessionPrompt.name());
        let first = held.unwrap_or(self.next);
        let unused = self.unused.get_mut(method).and_then(|indices| {
            // One that is still to come is better than one that was passed over.
            let to_come = indices.partition_point(|index| *index < first);
            indices.remove(to_come).or_else(|| indices.pop_back())
        });
        let Some(index) = unused else { return self.improvise(&request).await };
        let recorded = &self.frames[index];
        self.live.renaming.learn(&recorded.message()["params"], &request["params"]);

        // To reach its answer in order, whole turns would have to be played that nobody asked for.
        let next_prompt = self
            .unused
            .get(Method::SessionPrompt.name())
            .and_then(|indices| indices.get(indices.partition_point(|index| *index < self.next)));
        let is_beyond_a_turn = next_prompt.is_some_and(|prompt| *prompt < index);
        match recorded.answer() {
            Some(answer) if answer < self.next || is_beyond_a_turn => {
                self.live.replay_answer(&self.frames[answer].text, &request).await
            }
            None if method.starts_with('_') => self.live.refuse(&request, "").await,
            _ => {
                self.owed.insert(index, request);
                Ok(())
            }
        }
    }

    fn session_to_reopen(&self) -> Option<Value> {
        let reopenings = [Method::SessionLoad, Method::SessionResume];
        let index = reopenings.iter().find_map(|method| self.unused.get(method.name())?.front())?;
        self.frames[*index].message().pointer("/params/sessionId").cloned()
    }

    /// Lets a client get as far as its prompt, although it sets up a session in another way.
    async fn improvise(&mut self, request: &Value) -> Result<()> {
        let params = &request["params"];
        let method = request["method"].as_str().unwrap_or_default();
        match Method::from_name(method) {
            None if method == "auth/login" => self.live.answer(request, json!({})).await,
            Some(
                Method::Authenticate
                | Method::SessionSetMode
                | Method::SessionSetModel
                | Method::SessionClose,
            ) => self.live.answer(request, json!({})).await,
            Some(Method::SessionSetConfigOption) => {
                let answers = self.frames[..self.next]
                    .iter()
                    .filter(|it| matches!(it.kind, Kind::Answer { .. }));
                let mut options = answers
                    .rev()
                    .find_map(|it| it.message()["result"]["configOptions"].as_array().cloned())
                    .unwrap_or_default();
                let is_meant = |it: &&mut Value| {
                    it.get("id").or(it.get("configId")) == Some(&params["configId"])
                };
                for option in options.iter_mut().filter(is_meant) {
                    option["currentValue"] = params["value"].clone();
                }
                self.live.answer(request, json!({ "configOptions": options })).await
            }
            Some(Method::SessionNew) if let Some(id) = self.session_to_reopen() => {
                self.live.refuse(request, &format!(", but goes on with the session {id}")).await
            }
            _ => self.live.refuse(request, "").await,
        }
    }
}
