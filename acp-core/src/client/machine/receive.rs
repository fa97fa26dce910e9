//! The machine's inputs: frames, time and the connection's end.

use std::time::Duration;

use acp_types::*;

use super::decode::{Call, Content, Received};
use super::event::Event;
use super::ids::{CallId, CallbackId};
use super::state::{ClientMachine, News, Purpose, Scope};
#[cfg(feature = "v2")]
use super::version2::Frame;
use crate::error::{Error, Result, quoted};
use crate::rpc::{Input, Reply};

/// An answer over several lines may be a log of the real one, which then follows at once.
const SPREAD_ANSWER_GRACE: Duration = Duration::from_secs(1);

impl ClientMachine {
    /// Takes the agent's next frame.
    pub fn handle_received(&mut self, received: Received, now: Duration) {
        if self.is_done() {
            return;
        }
        self.now = now;
        let Received { content, frame_bytes, session, repair } = received;
        if repair.is_some() {
            self.report_repair(content.name(), repair);
        }
        match content {
            Content::Frame(input) => self.receive_frame(input, session, frame_bytes),
            Content::Stray(line) => self.report_dropped(line.message()),
            Content::Link(state) => self.receive_link_state(state),
            Content::SpreadAnswer(id) => {
                if self.rpc.pending.contains_key(&id) && !self.spread_answers.is_set(&id) {
                    self.spread_answers.set(id, now.saturating_add(SPREAD_ANSWER_GRACE));
                }
            }
        }
        self.enforce_unread_limit();
    }

    fn receive_frame(
        &mut self,
        input: Input<Call>,
        session: Option<SessionId>,
        frame_bytes: usize,
    ) {
        match input {
            Input::Notification { bytes, call: Call::Update(update) } => {
                self.receive_update(update, bytes);
            }
            Input::Notification { bytes, call: Call::ElicitationCompleted(completion) } => {
                self.receive_completion(completion, bytes);
            }
            Input::Notification { bytes, call: Call::AuthStatus(status) } => {
                self.receive_auth_status(status, bytes);
            }
            #[cfg(feature = "v2")]
            Input::Notification { bytes, call: Call::V2(Frame::Update(update)) } => {
                self.receive_news(News::V2(update), bytes)
            }
            Input::Notification { .. } => {}
            Input::CustomNotification { bytes, call } => {
                if let Some(session) = session {
                    self.receive_news(News::Custom(session, call.clone()), bytes);
                }
                if self.rpc.queue_notification(call, bytes) {
                    self.events.push_back(Event::Notified);
                }
            }
            Input::BadNotification(fault) => self.report_dropped(fault.message()),
            Input::Request { id, method, bytes, call } => {
                self.receive_request(id, method, bytes, call);
            }
            Input::CancelRequest(id) => self.receive_withdrawal(id),
            Input::Response { id: RequestId::Number(id), result }
                if self.rpc.ids.has_given_out(id) && self.last_answered != Some(id) =>
            {
                self.last_answered = Some(id);
                let ((), repair) = watch_repairs(|| self.complete(id, result, frame_bytes));
                self.report_repair("an answer", repair);
            }
            Input::Response { id, result } => {
                let id = quoted(&id.to_string());
                let what = result
                    .map_or_else(|error| format!("the error `{error}`"), |_| "an answer".into());
                self.report_dropped(format_args!(
                    "{what} with the id {id}, which no open request has"
                ));
            }
            Input::Malformed(malformed) => {
                self.report_dropped(format_args!("a bad frame: {}", malformed.error.message()));
                for id in self.rpc.reject(&malformed) {
                    self.lose_answer(id, malformed.lost_answer());
                }
            }
        }
    }

    fn lose_answer(&mut self, id: i64, cause: Error) {
        // The frame may not have been the answer, and then the turn would go on unseen.
        if let Some(&Purpose::Prompt(key)) = self.rpc.pending.get(&id) {
            self.send_cancel(key);
        }
        self.complete(id, Err(cause), 0);
    }

    /// Fires the deadlines up to `now`.
    pub fn handle_timeout(&mut self, now: Duration) {
        self.now = now;
        while let Some(key) = self.timers.pop_due(now) {
            self.time_out_turn(key);
            self.send_queued_opening(key);
        }
        while let Some(key) = self.content_delays.pop_due(now) {
            self.wake_reader(key);
        }
        while let Some(id) = self.spread_answers.pop_due(now) {
            let cause =
                "the agent's answer is spread over several lines, and a message must be one";
            self.lose_answer(id, Error::other(cause));
        }
    }

    /// No more input comes, and whatever waits for the agent fails with `cause`. If `can_write` is
    /// false, no more output goes either. It may be called again, and the first cause counts.
    pub fn handle_end(&mut self, cause: Error, can_write: bool) {
        if !can_write {
            self.rpc.outbox.close();
        }
        if self.is_done() {
            return;
        }
        tracing::debug!("the connection has ended");
        self.rpc.ended = Some(cause.clone());
        for key in self.sessions.keys().copied().collect::<Vec<_>>() {
            self.end_session(key, &cause);
        }
        while let Some(&id) = self.rpc.pending.keys().next() {
            self.complete(id, Err(cause.clone()), 0);
        }
        for (request, number) in self.rpc.fail_all(&Error::cancelled("the connection is closing")) {
            self.events.push_back(Event::Withdrawn(CallbackId { number, request }));
        }
        self.wake_senders();
    }

    /// Ends the connection from our side. It cancels all turns first, because many agents go on
    /// working at the end of their input.
    pub fn hang_up(&mut self) {
        for key in self.sessions.keys().copied().collect::<Vec<_>>() {
            self.send_cancel(key);
        }
        self.handle_end(Error::disconnected("the connection was closed"), true);
    }

    /// Applies an answer at once, so that the frame behind it already finds the change.
    fn complete(&mut self, id: i64, result: Result<Reply>, bytes: usize) {
        let Some(purpose) = self.rpc.pending.remove(&id) else { return };
        self.spread_answers.clear(&id);
        let is_awaited = self.awaited.remove(&CallId(id));
        self.cancel_questions(|_, question| question.scope == Scope::Call(id));
        #[cfg(feature = "v2")]
        let result = match purpose {
            Purpose::Prompt(key) if self.encoder.is_v2() => {
                return self.prompt_answered(key, id, result, bytes);
            }
            _ if self.encoder.is_v2() => {
                result.and_then(|reply| self.read_result(&purpose, reply, bytes))
            }
            _ => result,
        };
        let result = match purpose {
            Purpose::Initialize => return self.initialized(result),
            Purpose::Create(key) => return self.created(key, result),
            Purpose::Reopen(key) => return self.reopened(key, result),
            Purpose::AbandonedLoad(session) => return self.abandoned_load_ended(&session),
            Purpose::Prompt(key) => {
                return self.end_turn(key, result.and_then(|reply| reply.parse()), bytes);
            }
            Purpose::Plain => result,
            Purpose::SetMode(key, mode) => result
                .inspect(|_| self.push_update(key, CurrentModeUpdate::new(mode).into(), None, 0)),
            Purpose::SetConfig(key) => result.and_then(|reply| self.configured(key, reply, bytes)),
            Purpose::SetModel(key, model) => result.inspect(|_| self.model_set(key, model)),
            Purpose::SetModelOption(key, model) => result.and_then(|reply| {
                self.model_set(key, model);
                self.as_config_answer(key, &reply)
            }),
            Purpose::SetTitle(key) => result.inspect(|reply| self.retitled(key, reply, bytes)),
            // A session that the agent does not know is as good as closed (GAP-5).
            Purpose::Close(key) if self.left(key, &result) => result.or(Ok(Reply::null())),
            Purpose::Close(_) => result,
            Purpose::Delete(key) => {
                self.left(key, &result);
                result
            }
        };
        if is_awaited {
            self.events.push_back(Event::Answered(CallId(id), result));
        }
    }
}
