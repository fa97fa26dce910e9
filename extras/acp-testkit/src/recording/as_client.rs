//! Plays a recording's client to a live agent.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use acp_core::agent::{AgentServer, Peer};
use acp_core::proxy::Side;
use acp_core::transport::Transport;
use acp_core::{Error, Result, Runtime};
use acp_types::{Method, RequestPermissionRequest};
use serde_json::{Value, json};

use super::live::{Heard, Live};
use super::turns::Turns;
use super::{Frame, Kind, Recording};
use crate::peer::serve_in_memory;
use crate::{Transcript, permission};

const ANSWER_DEADLINE: Duration = Duration::from_secs(120);
/// How much longer than in the recording an agent may take to get to where it was interrupted.
const PROGRESS_PATIENCE: Duration = Duration::from_secs(1);

impl Recording {
    /// Acts as the recorded client, and returns the frames once the agent at the other end of
    /// `transport` has answered every request and ended every turn.
    ///
    /// Each frame waits for the answers and the ends of turns that came before it, and a cancel for as many
    /// updates. The live agent's session ids take the place of the recorded ones. Its requests get the
    /// recorded answers of their method in order. Past those, a permission is denied and anything else is
    /// refused.
    ///
    /// # Errors
    ///
    /// If the agent leaves, or takes more than two minutes for an answer or a turn.
    pub async fn play_client(
        &self,
        transport: impl Transport,
        runtime: &impl Runtime,
    ) -> Result<Transcript> {
        let mut client = Client {
            frames: &self.frames,
            live: Live::new(transport),
            turns: Turns::default(),
            turns_awaited: 0,
            next: 0,
            open: Vec::new(),
            asked: Vec::new(),
            answers: BTreeMap::new(),
            calls_to_come: 0,
        };
        client.play(&Turns::of(self), runtime).await?;
        Ok(client.live.close().await)
    }

    /// As [`play_client`](Self::play_client), against `server` in this process.
    pub async fn play_client_of(
        &self,
        server: impl Into<Arc<AgentServer>>,
        runtime: &(impl Runtime + Clone),
    ) -> Result<Transcript> {
        self.play_client(serve_in_memory(server.into(), Peer::local(), runtime), runtime).await
    }
}

struct Client<'a, T> {
    frames: &'a [Frame],
    live: Live<T>,
    /// The live agent's.
    turns: Turns,
    /// How many of their ends have been waited for.
    turns_awaited: usize,
    /// The frame that is being played.
    next: usize,
    /// The requests that were sent and have no answer yet, with their ids.
    open: Vec<(usize, Value)>,
    /// The live agent's requests that have no answer yet.
    asked: Vec<Value>,
    /// The agent's recorded requests that have been reached and not used, with their answers, by method.
    answers: BTreeMap<&'a str, VecDeque<(usize, usize)>>,
    /// By how many calls the live agent is behind the recorded one, since the client's last call.
    calls_to_come: isize,
}

impl<T: Transport> Client<'_, T> {
    async fn play(&mut self, recorded_turns: &Turns, runtime: &impl Runtime) -> Result<()> {
        let mut last_sent_at = 0.0;
        for (index, frame) in self.frames.iter().enumerate() {
            self.next = index;
            match (frame.from, &frame.kind) {
                (Side::Agent, Kind::Answer { request }) => {
                    self.await_answer(*request, runtime).await?
                }
                (Side::Agent, kind) => {
                    self.calls_to_come += isize::from(frame.method().is_some());
                    if let Kind::Request { method, answer: Some(answer), .. } = kind {
                        self.answers.entry(method).or_default().push_back((index, *answer));
                    }
                    if recorded_turns.one_ends_at(index) {
                        self.await_end_of_turn(frame, runtime).await?;
                    }
                }
                (Side::Client, Kind::Answer { .. }) => {}
                (Side::Client, kind) => {
                    let pause =
                        Duration::try_from_secs_f64(frame.time - last_sent_at).unwrap_or_default();
                    self.await_progress(pause.min(ANSWER_DEADLINE) + PROGRESS_PATIENCE, runtime)
                        .await?;
                    if let Kind::Request { id, .. } = kind {
                        self.open.push((index, json!(id)));
                    }
                    let text = self.live.renaming.apply(&frame.text);
                    self.turns.note(Side::Client, &serde_json::from_str(&text).unwrap_or_default());
                    self.live.send(text).await?;
                    (last_sent_at, self.calls_to_come) = (frame.time, 0);
                }
            }
        }
        self.next = self.frames.len();
        while let Some(&(request, _)) = self.open.first() {
            self.await_answer(request, runtime).await?;
        }
        while let Some(last) = self.frames.last().filter(|_| self.turns.is_any_open()) {
            self.await_end_of_turn(last, runtime).await?;
        }
        Ok(())
    }

    /// Lets a running request or turn get as far as it had when the client spoke again.
    async fn await_progress(&mut self, patience: Duration, runtime: &impl Runtime) -> Result<()> {
        let mut deadline = runtime.sleep(patience);
        while self.calls_to_come > 0 && self.is_busy() {
            self.answer_requests(false).await?;
            let Heard::Message(message) = self.live.listen(&mut deadline).await? else { break };
            self.take(message);
        }
        self.answer_requests(false).await
    }

    fn is_busy(&self) -> bool {
        !self.open.is_empty() || self.turns.is_any_open()
    }

    async fn await_answer(&mut self, request: usize, runtime: &impl Runtime) -> Result<()> {
        let frame = &self.frames[request];
        let method = frame.method().unwrap_or_default();
        let is_answered = |it: &Self| it.open.iter().all(|(open, _)| *open != request);
        self.serve_until(
            is_answered,
            &format!("answer {method:?} of line {}", frame.line),
            runtime,
        )
        .await?;
        if method == Method::SessionPrompt.name() {
            self.forget_approvals();
        }
        Ok(())
    }

    /// The live agent may need fewer turns for the same prompts, so none has to be running.
    async fn await_end_of_turn(&mut self, reached: &Frame, runtime: &impl Runtime) -> Result<()> {
        let has_ended = |it: &Self| it.turns.count() > it.turns_awaited || !it.turns.is_any_open();
        self.serve_until(has_ended, &format!("end its turn at line {}", reached.line), runtime)
            .await?;
        self.turns_awaited = self.turns.count().min(self.turns_awaited + 1);
        self.forget_approvals();
        Ok(())
    }

    /// An approval that a turn did not ask for must not go to a question of the next.
    fn forget_approvals(&mut self) {
        if !self.is_busy() {
            self.answers.clear();
        }
    }

    /// `task` is what the agent has to do to get there, for the error if it does not.
    async fn serve_until(
        &mut self,
        is_there: impl Fn(&Self) -> bool,
        task: &str,
        runtime: &impl Runtime,
    ) -> Result<()> {
        let mut deadline = runtime.sleep(ANSWER_DEADLINE);
        while !is_there(self) {
            self.answer_requests(true).await?;
            match self.live.listen(&mut deadline).await? {
                Heard::Message(message) => self.take(message),
                Heard::Nothing => {
                    return Err(Error::other(format_args!("the agent did not {task}")));
                }
                Heard::End => {
                    return Err(Error::other(format_args!("the agent left, and did not {task}")));
                }
            }
        }
        Ok(())
    }

    fn take(&mut self, message: Value) {
        self.turns.note(Side::Agent, &message);
        if message.get("method").is_some() {
            self.calls_to_come -= 1;
            self.asked.extend(message.get("id").is_some().then_some(message));
        } else if let Some(place) = self.open.iter().position(|(_, id)| *id == message["id"])
            && let Some(answer) = self.frames[self.open.remove(place).0].answer()
        {
            self.live.renaming.learn(&self.frames[answer].message()["result"], &message["result"]);
        }
    }

    /// Unless it `must_answer`, a request stays open until its recorded answer is reached.
    async fn answer_requests(&mut self, must_answer: bool) -> Result<()> {
        for request in std::mem::take(&mut self.asked) {
            let method = request["method"].as_str().unwrap_or_default();
            let is_due = |(_, answer): &mut (usize, usize)| must_answer || *answer < self.next;
            let recorded = self.answers.get_mut(method).and_then(|all| all.pop_front_if(is_due));
            let recorded =
                recorded.map(|(asked, answer)| (&self.frames[asked], &self.frames[answer]));
            let question = permission::choices(&request["params"]);
            let question = question.filter(|_| method == Method::SessionRequestPermission.name());
            match (recorded, question) {
                (Some((asked, answer)), Some(question))
                    if let Some(option) = same_choice(asked, answer, &question) =>
                {
                    let outcome = json!({ "outcome": "selected", "optionId": option });
                    self.live.answer(&request, json!({ "outcome": outcome })).await?;
                }
                (Some((_, answer)), _) => self.live.replay_answer(&answer.text, &request).await?,
                (None, _) if !must_answer => self.asked.push(request),
                (None, Some(question)) => {
                    self.live.answer(&request, json!({ "outcome": question.denial() })).await?;
                }
                (None, None) => self.live.refuse(&request, "").await?,
            }
        }
        Ok(())
    }
}

/// The live option of the kind that was chosen, if the recorded one's id is not on offer.
fn same_choice(asked: &Frame, answer: &Frame, live: &RequestPermissionRequest) -> Option<String> {
    let chosen = answer.message()["result"]["outcome"]["optionId"].as_str()?.to_owned();
    if live.options.iter().any(|option| option.option_id.as_str() == chosen) {
        return None;
    }
    let recorded = permission::choices(&asked.message()["params"])?;
    let kind = &recorded.options.iter().find(|option| option.option_id.as_str() == chosen)?.kind;
    Some(live.options.iter().find(|option| option.kind == *kind)?.option_id.to_string())
}
