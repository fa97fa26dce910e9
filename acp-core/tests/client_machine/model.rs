//! Joins a user, the machine and an agent, and checks the invariants after each step.

use std::sync::Arc;
use std::time::Duration;

use acp_core::client::machine::*;
use acp_core::transport::Inbound;
use acp_core::types::{self, InitializeRequest, ProtocolVersion};
use acp_core::{Error, Limits};

use super::agent::{Agent, SUBAGENTS};
use super::user::{Session, User};

const HARD_LIMIT: usize = 12_000;

struct World {
    machine: ClientMachine,
    decoder: Decoder,
    now: Duration,
    is_v2: bool,
    user: User,
    agent: Agent,
}

/// The first byte says which version is spoken, and whether the agent can close sessions. Each later
/// two are an action and its argument.
pub(crate) fn run(bytes: &[u8]) {
    let Some((first, actions)) = bytes.split_first() else { return };
    let mut world = World::new(ProtocolVersion(1 + u16::from(first / 128)), first % 4 != 0);
    for [action, argument] in actions.as_chunks().0 {
        world.act(*action, usize::from(*argument));
        world.check();
    }
    world.finish();
}

fn pick<T: Clone>(items: &[T], choice: usize) -> Option<T> {
    items.get(choice.checked_rem(items.len())?).cloned()
}

impl World {
    fn new(version: ProtocolVersion, can_close: bool) -> Self {
        let mut limits = Limits::default();
        (limits.unread_bytes_soft, limits.unread_bytes_hard) = (2000, HARD_LIMIT);
        (limits.requests, limits.sessions) = (12, 2);
        let (limits, mut hello) = (Arc::new(limits), InitializeRequest::new(version));
        hello.client_capabilities.fs.read_text_file = true;
        let forms = types::ElicitationFormCapabilities::new();
        hello.client_capabilities.elicitation =
            Some(types::ElicitationCapabilities::new().with_form(forms));
        let mut world = Self {
            machine: ClientMachine::new(hello, limits.clone()).expect("a small hello"),
            decoder: Decoder::new(limits),
            now: Duration::ZERO,
            is_v2: version == ProtocolVersion::V2,
            user: User::default(),
            agent: Agent::default(),
        };
        let close = if can_close { "{}" } else { "null" };
        world.machine.poll_transmit();
        let offers = match world.is_v2 {
            true => {
                r#""info":{"name":"","version":""},"capabilities":{"session":{"fork":{},"delete":{}}}"#
            }
            false => &format!(
                r#""agentCapabilities":{{"loadSession":true,"sessionCapabilities":{{"resume":{{}},"fork":{{}},"delete":{{}},"close":{close}}}}}"#
            ),
        };
        world.receive(format!(
            r#"{{"jsonrpc":"2.0","id":0,"result":{{"protocolVersion":{version},{offers}}}}}"#
        ));
        assert!(!world.machine.is_done());
        world
    }

    fn act(&mut self, action: u8, choice: usize) {
        // Few ids, so that each is opened again and again.
        let id = if action < 160 { "s0" } else { "s1" };
        let key = pick(&self.user.sessions.keys().copied().collect::<Vec<_>>(), choice);
        match (action % 32, key) {
            (0, _) if choice >= 192 => self.listen(),
            (0..4, _) => self.open(id, choice),
            (4..7, Some(key)) => self.prompt(key, choice >= 192),
            (7, _) if choice >= 192 => self.cancel_subagent(SUBAGENTS[choice % SUBAGENTS.len()]),
            (7, _) if choice >= 128 => self.cancel_session(id),
            (7, _) if let Some(turn) = pick(&self.user.turns, choice) => {
                self.machine.cancel(turn, self.now);
            }
            (8..11, Some(key)) => self.user.read(&mut self.machine, key, 1 + choice / 32),
            (11 | 12, Some(key)) => self.call(key, id, choice),
            (13, _) if !self.user.calls.is_empty() => {
                self.machine.abandon(self.user.calls.remove(choice % self.user.calls.len()));
            }
            (14 | 15, Some(key)) => {
                self.user.sessions.remove(&key);
                self.machine.forget(key);
            }
            (16, _) if let Some(question) = pick(&self.user.questions, choice) => {
                let yes = types::SelectedPermissionOutcome::new("yes").into();
                let unfit = types::CreateElicitationResponse::accept();
                assert!(self.machine.answer_elicitation(question, &unfit).is_err());
                let filled = types::CreateElicitationResponse::accept_with([("yes", "")]);
                self.user.approvals += usize::from(self.machine.decide(question, yes).is_ok())
                    + usize::from(self.machine.answer_elicitation(question, &filled).is_ok());
            }
            (17, _) if let Some(callback) = pick(&self.user.callbacks, choice) => {
                self.machine.respond(Response::success(callback, &()));
            }
            (18, _) => {
                self.now += Duration::from_secs(choice as u64 % 12);
                self.machine.handle_timeout(self.now);
                assert!(self.machine.poll_deadline().is_none_or(|deadline| deadline > self.now));
            }
            (19, _) if choice == 255 => self.machine.hang_up(),
            (19.., _) if self.machine.wants_input() => self.agent_acts(action % 32, id, choice),
            _ => {}
        }
    }

    fn agent_acts(&mut self, action: u8, id: &str, choice: usize) {
        let speaker = SUBAGENTS.get(choice % 7).copied().unwrap_or(id);
        let frame = match action {
            19 if choice < 128 => Agent::bad_line(choice),
            19 => Agent::withdrawal(choice),
            20..22 => self.agent.request(choice, speaker),
            22 => Agent::announcement(choice, speaker),
            25 if self.is_v2 => Agent::newer_update(choice, speaker),
            26 | 27 if self.is_v2 => Agent::newer_update(choice, id),
            23..26 => {
                let frame = self.agent.update(id, if choice < 240 { 0 } else { 4000 });
                let is_meant = |it: &&mut Session| it.is_open() && it.id == Some(id.into());
                for session in self.user.sessions.values_mut().filter(is_meant) {
                    session.owed.push_back(self.agent.last_update);
                }
                frame
            }
            _ if let Some(answer) = self.agent.answer(choice, id) => answer,
            _ => return,
        };
        self.receive(frame);
    }

    fn receive(&mut self, frame: String) {
        if let Some(received) = self.decoder.decode(&Inbound::Frame(frame.into())) {
            self.machine.handle_received(received, self.now);
        }
    }

    fn open(&mut self, id: &str, choice: usize) {
        let opening = match choice % 4 {
            0 if choice >= 128 => Opening::Fork(id.into()),
            0 => Opening::New,
            1 => Opening::Resume(id.into()),
            2 => Opening::Load(id.into()),
            _ => Opening::StreamedLoad(id.into()),
        };
        let is_streamed = matches!(opening, Opening::StreamedLoad(_));
        let session = Session {
            id: (!matches!(opening, Opening::New | Opening::Fork(_))).then(|| id.into()),
            is_streamed,
            unfinished: is_streamed.into(),
            last_update: self.agent.last_update,
            ..Session::default()
        };
        if let Ok(key) = self.machine.open(opening, "/project".into(), self.now) {
            assert!(self.user.sessions.insert(key, session).is_none());
        }
    }

    fn listen(&mut self) {
        if let Ok(key) = self.machine.listen() {
            let listener = Session { opened: Some(true), ..Session::default() };
            assert!(self.user.sessions.insert(key, listener).is_none());
        }
    }

    fn cancel_session(&mut self, id: &str) {
        if self.machine.cancel_whole(&types::CancelNotification::new(id), self.now).is_ok() {
            let named = self.user.sessions.values().filter(|it| it.id == Some(id.into()));
            let is_asking =
                named.flat_map(|it| &it.questions).any(|it| self.machine.is_asking(*it));
            assert!(!is_asking, "a question outlived the cancel of its session");
        }
    }

    fn cancel_subagent(&mut self, id: &str) {
        let deadline = self.machine.poll_deadline();
        self.machine.cancel_whole(&types::CancelNotification::new(id), self.now).ok();
        assert_eq!(self.machine.poll_deadline(), deadline, "a subagent's cancel stopped a turn");
    }

    fn prompt(&mut self, key: SessionKey, has_key: bool) {
        let Some(session @ Session { id: Some(_), .. }) = self.user.sessions.get_mut(&key) else {
            return;
        };
        let request = types::PromptRequest::new(session.id.clone().expect("an id"), ["go".into()]);
        let request = if has_key { request.with_idempotency_key("k") } else { request };
        let prompt = self.machine.encoder().prompt(request).expect("a small prompt");
        if let Ok(turn) = self.machine.prompt(key, prompt) {
            assert!(session.is_open(), "a session that is not open took a prompt");
            session.unfinished += 1;
            self.user.turns.push(turn);
        }
    }

    fn call(&mut self, key: SessionKey, id: &str, choice: usize) {
        let command = match choice / 64 {
            0 | 1 => Command::Close(key),
            2 => Command::DeleteSession(id.into()),
            _ => Command::SetMode(key, "m".into()),
        };
        for (other, session) in &mut self.user.sessions {
            session.may_end |= match &command {
                Command::Close(key) => key == other,
                Command::DeleteSession(id) => session.id.as_ref() == Some(id),
                _ => false,
            };
        }
        self.user.calls.extend(self.machine.call(command, self.now));
    }

    fn check(&mut self) {
        self.user.take_events(&mut self.machine);
        while let Some(frame) = self.machine.poll_transmit() {
            self.agent.read(&frame);
        }
        assert!(self.agent.approvals <= self.user.approvals, "an approval that nobody gave");
        if self.machine.is_done() {
            return;
        }
        let is_opening = |session: &Session| session.opened.is_none() && !session.is_streamed;
        if !self.user.calls.is_empty() || self.user.sessions.values().any(is_opening) {
            assert!(self.machine.wants_input(), "an answer is awaited and cannot be read");
        }
        let is_starved = |session: &Session| session.is_waiting && session.unfinished > 0;
        let unread = self.machine.unread_bytes();
        if self.user.sessions.values().any(is_starved) && unread <= HARD_LIMIT / 2 {
            assert!(self.machine.wants_input(), "an unread session delays another");
        }
        // The user's own actions can each add the end of a turn or of a load.
        let ends: usize =
            self.user.sessions.values().map(|session| session.unfinished.max(1)).sum();
        assert!(unread <= HARD_LIMIT + 1000 * ends);
    }

    fn read_all(&mut self) {
        for key in self.user.sessions.keys().copied().collect::<Vec<_>>() {
            self.user.read(&mut self.machine, key, usize::MAX);
        }
    }

    /// The agent answers all that it owes, and then works once more. No turn may outlast that.
    fn end_turns(&mut self) {
        let mut frames = Vec::from_iter(std::iter::from_fn(|| self.agent.answer(0, "s0")));
        if self.is_v2 {
            frames.extend(
                ["s0", "s1"]
                    .iter()
                    .flat_map(|id| [0, 64].map(|state| Agent::newer_update(state, id))),
            );
        }
        for frame in frames {
            self.receive(frame);
            self.check();
            self.read_all();
        }
        let has_turn = |session: &Session| session.is_open() && session.unfinished > 0;
        assert!(
            !self.user.sessions.values().any(has_turn),
            "a turn has outlasted its agent's work"
        );
    }

    fn finish(mut self) {
        self.read_all();
        self.end_turns();
        self.check();
        self.read_all();
        if self.user.sessions.values().all(|session| session.id.is_some() || session.has_ended) {
            assert_eq!(self.machine.unread_bytes(), 0, "bytes that nobody can read");
        }
        for question in self.user.questions.drain(..) {
            self.machine.decide(question, types::CancelledPermissionOutcome::new().into()).ok();
            self.machine
                .answer_elicitation(question, &types::CreateElicitationResponse::cancel())
                .ok();
        }
        for callback in self.user.callbacks.drain(..) {
            self.machine.respond(Response::success(callback, &()));
        }
        self.check();
        assert_eq!(self.agent.awaited, [], "a request was never answered");

        self.machine.handle_end(Error::other("the agent has left"), false);
        self.check();
        self.read_all();
        assert_eq!(self.user.calls, [], "a call never ended");
        for session in self.user.sessions.values() {
            assert!(session.opened.is_some() && session.has_ended, "a session never ended");
            assert_eq!(session.unfinished, 0, "a turn or a load never ended");
            assert!(session.owed.is_empty(), "an update was lost");
        }
        assert_eq!((self.machine.unread_bytes(), self.machine.poll_deadline()), (0, None));
    }
}
