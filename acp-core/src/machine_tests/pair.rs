//! An agent machine and a client machine, and the wire between them.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use acp_types::*;
use bytes::Bytes;
use futures_channel::oneshot;

use super::task::Task;
use crate::agent::machine::{AgentMachine, Callback, CallbackKind, Fence, Offer, Update};
use crate::client::machine::{ClientMachine, Purpose, Queued, SessionKey};
use crate::client::terminals::Workspace;
use crate::engine::outbox::{Frames, Tally};
use crate::engine::{Input, Machine};
use crate::{Error, Extensions, Limits, Roots, rpc};

const UNSENT_BYTES: usize = 600;

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    // The user.
    Resume,
    Prompt,
    Cancel,
    Drop,
    Read,
    // The wire and the clock.
    ToAgent,
    ToClient,
    Wait,
    Disconnect,
    // The session's task and the handler.
    Work,
    Say,
    Ask,
    Hold,
    ReleaseHolds,
    Return,
}

impl Action {
    pub(super) const MIX: &[Self] = {
        use Action::*;
        &[
            Resume,
            Resume,
            Prompt,
            Prompt,
            Prompt,
            Cancel,
            Cancel,
            Drop,
            Read,
            Read,
            Read,
            ToAgent,
            ToAgent,
            ToAgent,
            ToAgent,
            ToClient,
            ToClient,
            ToClient,
            ToClient,
            Wait,
            Disconnect,
            Work,
            Work,
            Work,
            Work,
            Work,
            Work,
            Say,
            Say,
            Say,
            Ask,
            Hold,
            ReleaseHolds,
            Return,
        ]
    };
}

pub(super) fn session() -> SessionId {
    "s".into()
}

pub(super) struct Pair {
    pub(super) agent: AgentMachine,
    pub(super) task: Task,
    pub(super) transcript: String,
    client: ClientMachine,
    key: Option<SessionKey>,
    /// The prompt that the user waits for.
    prompt: Option<i64>,
    /// The requests that the agent has been given and not answered.
    unanswered: Vec<RequestId>,
    /// Prompts that a cancel has reached while their turn had not been answered.
    cancelled: Vec<RequestId>,
    last_id: i64,
}

impl Pair {
    pub(super) fn new() -> Self {
        let limits = Arc::new(Limits { unsent_bytes: UNSENT_BYTES, ..Limits::default() });
        let sessions = SessionCapabilities::new()
            .with_resume(SessionResumeCapabilities::new())
            .with_close(SessionCloseCapabilities::new());
        let hello = InitializeResponse::new(ProtocolVersion::V1)
            .with_agent_capabilities(AgentCapabilities::new().with_session_capabilities(sessions));
        let offer = Offer {
            hello: Arc::new(hello),
            settings: Arc::default(),
            limits: limits.clone(),
            budget: Default::default(),
        };
        let mut pair = Self {
            agent: AgentMachine::new(offer, 0),
            task: Task::default(),
            transcript: String::new(),
            client: ClientMachine::new(limits, ClientCapabilities::new()),
            key: None,
            prompt: None,
            unanswered: Vec::new(),
            cancelled: Vec::new(),
            last_id: 1000,
        };
        pair.client.can_close = true;
        let (id, frame) = pair.encode(&InitializeRequest::new(ProtocolVersion::V1));
        pair.client.call(id, frame, None, Purpose::Plain).unwrap();
        pair
    }

    fn encode<R: Request>(&mut self, params: &R) -> (i64, String) {
        self.last_id += 1;
        (self.last_id, rpc::request(&self.last_id.into(), R::METHOD, params).unwrap())
    }

    pub(super) fn act(&mut self, action: Action) {
        match (action, self.key.clone(), self.task.last_turn) {
            (Action::Resume, None, _) => {
                let (id, frame) = self.encode(&ResumeSessionRequest::new(session(), "/"));
                let workspace = Arc::new(Workspace::new(Roots::new("/", [])));
                self.client
                    .call(
                        id,
                        frame,
                        None,
                        Purpose::Reopen { session: session(), workspace, replays: false },
                    )
                    .ok();
                self.key = Some(SessionKey { id: session(), opened_by: id });
            }
            (Action::Prompt, Some(key), _) if self.prompt.is_none() => {
                let (id, frame) = self.encode(&PromptRequest::new(session(), []));
                self.prompt = self.client.prompt(&key, id, frame).ok().map(|()| id);
            }
            (Action::Cancel, ..) => self.client.cancel(&session(), self.prompt),
            (Action::Drop, Some(key), _) => {
                self.client.forget(&key);
                (self.key, self.prompt) = (None, None);
            }
            (Action::Read, Some(key), _) => self.read(&key),
            (Action::ToAgent, ..) => self.deliver_to_agent(),
            (Action::ToClient, ..) => self.deliver_to_client(),
            (Action::Wait, ..) => {
                self.agent.rpc().now += Duration::from_secs(3);
                self.client.rpc().now += Duration::from_secs(3);
                self.agent.handle_timeouts();
                self.client.handle_timeouts();
            }
            (Action::Disconnect, ..) => {
                self.agent.handle_end(Error::disconnected("gone"));
                self.client.handle_end(Error::disconnected("gone"));
            }
            (Action::Say, _, Some(turn)) => self.say(turn),
            (Action::Ask, _, Some(turn)) if self.agent.is_running(&session(), turn) => {
                let (id, frame) = self.encode(&RequestPermissionRequest::new(
                    session(),
                    ToolCallUpdate::new("t"),
                    [],
                ));
                self.agent
                    .call(
                        id,
                        frame,
                        Callback::new(
                            CallbackKind::Patient,
                            oneshot::channel().0,
                            Some((session(), turn)),
                        ),
                    )
                    .ok();
            }
            (Action::Hold, _, Some(turn)) => {
                self.task.holds += usize::from(self.agent.hold(&session(), turn))
            }
            (Action::ReleaseHolds, ..) => (0..std::mem::take(&mut self.task.holds))
                .for_each(|_| self.agent.release_hold(&session())),
            (Action::Return, ..) => self.task.has_returned = true,
            _ => {}
        }
    }

    /// With the last turn's handle, whether that turn is over or not.
    fn say(&mut self, turn: u64) {
        let update = Update::new(
            &SessionNotification::new(session(), SessionUpdate::AgentMessageChunk("x".into())),
            false,
        )
        .unwrap();
        let (mut ticket, before) = (None, self.agent.rpc().outbox.unsent().bytes);
        let has_credit = self
            .agent
            .rpc()
            .outbox
            .poll_credit(&mut ticket, update.frame().len(), Waker::noop())
            .is_ready();
        self.agent.rpc().outbox.leave(ticket);
        if has_credit && self.agent.send_update(&session(), Fence::LastWords(turn), update).is_ok()
        {
            assert!(self.task.is_in_turn(), "output after the turn's answer");
            assert!(
                before == 0 || self.agent.rpc().outbox.unsent().bytes <= UNSENT_BYTES,
                "the outbox passed its bound"
            );
        }
    }

    fn read(&mut self, key: &SessionKey) {
        while let Poll::Ready(event) = self.client.poll_event(key, Waker::noop()) {
            match event {
                Some(Queued::TurnEnded(_)) => {
                    assert!(self.prompt.take().is_some(), "a turn ended twice")
                }
                Some(_) => {}
                None => return self.act(Action::Drop),
            }
        }
    }

    fn deliver_to_agent(&mut self) {
        for frame in take_frames(&mut self.client) {
            self.transcript += &format!("-> {frame}\n");
            let input = Input::decode(&Bytes::from(frame), &Extensions::<()>::new()).unwrap();
            match &input {
                _ if self.agent.rpc().ended.is_some() => continue,
                Input::Request { id, .. } => self.unanswered.push(id.clone()),
                Input::Notification { .. } => {
                    // What has been answered by now is out of the cancel's reach.
                    self.deliver_to_client();
                    self.cancelled.extend(self.unanswered.iter().cloned());
                }
                _ => {}
            }
            self.agent.handle(input);
        }
    }

    fn deliver_to_client(&mut self) {
        for frame in take_frames(&mut self.agent) {
            self.transcript += &format!("<- {frame}\n");
            let ended_normally = frame.contains("end_turn");
            let input = Input::decode(&Bytes::from(frame), &Extensions::<()>::new()).unwrap();
            if let Input::Response { id, .. } = &input {
                self.unanswered.remove(
                    self.unanswered
                        .iter()
                        .position(|it| it == id)
                        .expect("one answer for each request"),
                );
                assert!(!(ended_normally && self.cancelled.contains(id)), "a cancel was lost");
            }
            self.client.handle(input);
        }
    }

    pub(super) fn check(&mut self) {
        assert!(
            self.task.holds == 0 || self.task.is_in_turn(),
            "a turn was answered while its work was alive"
        );
        assert!(
            self.task.is_in_turn() || self.agent.rpc().pending.is_empty(),
            "a callback outlived its turn"
        );
    }

    pub(super) fn check_empty(&mut self) {
        assert!(
            self.unanswered.is_empty() && self.prompt.is_none(),
            "a request was never answered"
        );
        assert!(self.agent.is_done() && self.agent.rpc().is_idle() && self.client.rpc().is_idle());
        assert!(self.agent.rpc().pending.is_empty() && self.client.rpc().pending.is_empty());
    }
}

fn take_frames(machine: &mut impl Machine) -> Vec<String> {
    let (outbox, mut frames) = (&mut machine.rpc().outbox, Frames::new());
    outbox.exchange(Tally::default(), &mut frames, Waker::noop());
    outbox.exchange(outbox.unsent(), &mut frames, Waker::noop());
    frames.into_iter().map(|(frame, _)| frame).collect()
}
