//! The machine's inputs: frames, time and the connection's end.

use std::sync::Arc;
use std::time::Duration;

use acp_types::*;

use super::decode::{Call, Received};
use super::event::Event;
use super::ids::{CallId, CallbackId};
use super::state::{ClientMachine, News, Purpose, Scope};
use crate::error::{Error, ErrorKind, Result};
use crate::rpc::{Input, Reply};

impl ClientMachine {
    /// Takes the agent's next frame.
    pub fn handle_received(&mut self, received: Received, now: Duration) {
        if self.is_done() {
            return;
        }
        match received.input {
            Input::Notification { bytes, call: Call::Update(update) } => {
                self.receive_update(update, bytes, now);
            }
            Input::Notification { bytes, call: Call::ElicitationCompleted(completion) } => {
                self.receive_completion(completion, bytes);
            }
            Input::Notification { bytes, call: Call::AuthStatus(status) } => {
                self.receive_auth_status(status, bytes);
            }
            Input::Request { id, method, bytes, call } => {
                self.receive_request(id, method, bytes, call);
            }
            Input::CustomNotification { bytes, call } => {
                if let Some(session) = received.session {
                    self.receive_news(News::Custom(session, call.clone()), bytes);
                }
                if self.rpc.queue_notification(call, bytes) {
                    self.events.push_back(Event::Notified);
                }
            }
            Input::CancelRequest(id) => self.receive_withdrawal(id),
            Input::Response { id: RequestId::Number(id), result } => {
                self.complete(id, result, received.frame_bytes);
            }
            Input::Notification { .. } | Input::Response { .. } => {}
            Input::Malformed(malformed) => {
                for id in self.rpc.reject(&malformed) {
                    // The frame may not have been the answer, and then the turn would go on unseen.
                    if let Some(&Purpose::Prompt(key)) = self.rpc.pending.get(&id) {
                        self.send_cancel(key);
                    }
                    self.complete(id, Err(malformed.lost_answer()), 0);
                }
            }
        }
        self.enforce_unread_limit();
    }

    /// Fires the deadlines up to `now`.
    pub fn handle_timeout(&mut self, now: Duration) {
        while let Some(key) = self.timers.pop_due(now) {
            self.time_out_turn(key);
            self.send_queued_opening(key);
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
        let is_awaited = self.awaited.remove(&CallId(id));
        self.cancel_questions(|_, question| question.scope == Scope::Call(id));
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

    /// A client that does not speak the agent's version disconnects (INIT-3).
    fn initialized(&mut self, result: Result<Reply>) {
        let hello = result.and_then(|reply| reply.parse()).and_then(|hello: InitializeResponse| {
            if hello.protocol_version != ProtocolVersion::V1 {
                let message = format!(
                    "the agent speaks version {} of the protocol, and this client version 1",
                    hello.protocol_version
                );
                return Err(Error::other(message).with_kind(ErrorKind::Unsupported));
            }
            Ok(self.encoder.hello.get_or_init(|| Arc::new(hello)).clone())
        });
        if let Err(error) = &hello {
            self.handle_end(error.clone(), true);
        }
        self.events.push_back(Event::Initialized(hello));
    }
}
