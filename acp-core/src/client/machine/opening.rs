//! How a session begins and ends.

use std::sync::Arc;
use std::time::Duration;

use acp_types::*;

use super::event::{Event, SessionEvent};
use super::ids::{CallId, SessionKey};
use super::mcp::served_by_client;
use super::session::{Phase, Session, Way};
use super::state::{ClientMachine, Purpose, Scope};
#[cfg(feature = "v2")]
use super::version2::Reading;
use crate::error::{Error, Result, quoted};
use crate::files::Roots;
use crate::paths::{check_absolute, without_verbatim_prefix};
use crate::protocol::content::{check_mcp_transport, check_roots, check_system_prompt};
use crate::protocol::marks;
use crate::rpc::Reply;

/// Which session to [open](ClientMachine::open), and how.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Opening {
    /// A new one.
    New,
    /// A new one that starts with the history of this one. The protocol has not made that stable.
    Fork(SessionId),
    /// An earlier one, without its history.
    Resume(SessionId),
    /// An earlier one, whose history is kept until the load is over. The load fails if that passes
    /// [`Limits::unread_bytes_hard`](crate::Limits::unread_bytes_hard).
    Load(SessionId),
    /// An earlier one, whose history is read as it comes, up to a [`SessionEvent::Loaded`]. The agent
    /// is held to the reader's pace, so the history may have any length.
    StreamedLoad(SessionId),
}

impl ClientMachine {
    /// Starts to open a session, which ends with one [`Event::Opened`]. Whatever comes of it, the key
    /// must be given to [`forget`](Self::forget) in the end.
    ///
    /// # Errors
    ///
    /// If the agent did not advertise what is asked for, a path is not absolute, the session is open
    /// already, too many calls are in flight or the connection has ended. Nothing is sent then.
    pub fn open(
        &mut self,
        opening: Opening,
        mut setup: NewSessionRequest,
        now: Duration,
    ) -> Result<SessionKey> {
        let roots = Arc::new(self.check_setup(&mut setup)?);
        let mcp_servers = served_by_client(&setup.mcp_servers);
        let request = self.encode_opening(&opening, setup)?;
        let (way, id) = match opening {
            Opening::New => (Way::New, None),
            Opening::Fork(_) => (Way::Fork, None),
            Opening::Resume(id) => (Way::Resume, Some(id)),
            Opening::Load(id) => (Way::Load, Some(id)),
            Opening::StreamedLoad(id) => (Way::StreamedLoad, Some(id)),
        };
        id.iter().try_for_each(|id| self.check_vacant(id))?;
        self.rpc.check_open()?;

        let key = SessionKey(self.next_number());
        let phase = if id.as_ref().is_some_and(|id| self.abandoned_load(id).is_some()) {
            self.extend_queued_opening(key, now);
            Phase::Queued { request, way }
        } else {
            self.send_opening(key, request, way)?
        };
        match &id {
            Some(id) => _ = self.keys.insert(id.clone(), key),
            None => _ = self.creating.insert(key),
        }
        let mut session = Session::new(id, phase, roots);
        self.has_offered_mcp |= !mcp_servers.is_empty();
        session.mcp_servers = mcp_servers;
        #[cfg(feature = "v2")]
        let session =
            session.with_reading(self.encoder.is_v2().then(|| Reading::new(&self.rpc.limits)));
        self.sessions.insert(key, session);
        Ok(key)
    }

    /// The user is done with a session, in whatever state. Its turn is cancelled, it is closed if the
    /// agent can do that, and its unread events are dropped.
    pub fn forget(&mut self, session: SessionKey) {
        self.walk_away(session, &Error::cancelled("the session was dropped"));
        self.discard_unread(session);
        self.sessions.remove(&session);
    }

    /// Makes `setup` fit to be sent, or says why it cannot be.
    fn check_setup(&self, setup: &mut NewSessionRequest) -> Result<Roots> {
        let agent = &self.encoder.hello()?.agent_capabilities;
        for root in setup.additional_directories.iter_mut().chain([&mut setup.cwd]) {
            *root = without_verbatim_prefix(root);
        }
        let roots = Roots::new(&setup.cwd, setup.additional_directories.iter().cloned());
        check_roots(&roots, agent)?;
        setup.system_prompt.iter().try_for_each(|prompt| check_system_prompt(prompt, agent))?;
        for (index, server) in setup.mcp_servers.iter().enumerate() {
            check_mcp_transport(server, agent)?;
            if let McpServer::Stdio(stdio) = server {
                check_absolute(&format!("mcpServers[{index}].command"), &stdio.command)?;
            }
        }
        Ok(roots)
    }

    fn encode_opening(&self, opening: &Opening, setup: NewSessionRequest) -> Result<(i64, String)> {
        // These requests have the members of `session/new`, and the id of a session.
        macro_rules! with_setup {
            ($method:ident, $request:expr) => {{
                self.check_served(Method::$method)?;
                let mut request = $request;
                request.mcp_servers = setup.mcp_servers;
                request.additional_directories = setup.additional_directories;
                request.system_prompt = setup.system_prompt;
                (request.meta, request.unknown) = (setup.meta, setup.unknown);
                self.encoder.standard(&request)
            }};
        }
        match opening {
            Opening::New => self.encoder.standard(&setup),
            Opening::Fork(id) => with_setup!(SessionFork, ForkSessionRequest::new(id, setup.cwd)),
            Opening::Resume(id) => {
                with_setup!(SessionResume, ResumeSessionRequest::new(id, setup.cwd))
            }
            Opening::Load(id) | Opening::StreamedLoad(id) => {
                with_setup!(SessionLoad, LoadSessionRequest::new([], setup.cwd, id))
            }
        }
    }

    fn check_vacant(&self, id: &SessionId) -> Result<()> {
        if self.keys.contains_key(id) {
            let message = format!("the session {} is already open", quoted(id.as_str()));
            return Err(Error::invalid_request(message));
        }
        Ok(())
    }

    fn send_opening(&mut self, key: SessionKey, request: (i64, String), way: Way) -> Result<Phase> {
        let id = request.0;
        let purpose = match way {
            Way::New | Way::Fork => Purpose::Create(key),
            Way::Resume | Way::Load | Way::StreamedLoad => Purpose::Reopen(key),
        };
        self.rpc.send_request(request, purpose)?;
        if way != Way::StreamedLoad {
            self.awaited.insert(CallId(id));
        }
        Ok(Phase::Opening { request: id, way })
    }

    /// The request of a load of `id` that was given up and has not been answered.
    pub(super) fn abandoned_load(&self, id: &SessionId) -> Option<i64> {
        self.rpc.pending.iter().find_map(|(request, purpose)| {
            matches!(purpose, Purpose::AbandonedLoad(session) if session == id).then_some(*request)
        })
    }

    /// An agent may never answer a load that was withdrawn, so silence ends the wait for it too.
    pub(super) fn extend_queued_opening(&mut self, key: SessionKey, now: Duration) {
        self.timers.set(key, now.saturating_add(self.rpc.limits.settle));
    }

    pub(super) fn abandoned_load_ended(&mut self, id: &SessionId) {
        if let Some(&key) = self.keys.get(id) {
            self.send_queued_opening(key);
        }
    }

    pub(super) fn send_queued_opening(&mut self, key: SessionKey) {
        let Some(Session { id: Some(id), phase: Phase::Queued { request, way }, .. }) =
            self.sessions.get(&key)
        else {
            return;
        };
        let (request, way) = (request.clone(), *way);
        if let Some(abandoned) = self.abandoned_load(id) {
            self.rpc.pending.remove(&abandoned);
        }
        self.timers.clear(&key);
        match self.send_opening(key, request, way) {
            Ok(phase) => _ = self.enter(key, phase),
            Err(error) => self.end_session(key, &error),
        }
    }

    /// Takes the answer to `session/new` or to a fork, which have the same members.
    pub(super) fn created(&mut self, key: SessionKey, result: Result<Reply>) {
        let answer = result.and_then(|reply| reply.parse::<NewSessionResponse>());
        let answer = match answer.and_then(|it| self.check_vacant(&it.session_id).map(|()| it)) {
            Ok(answer) => answer,
            Err(error) => return self.end_session(key, &error),
        };
        let id = answer.session_id.clone();
        let Some(session) = self.sessions.get_mut(&key).filter(|session| !session.has_ended())
        else {
            self.ended_ids.insert(id.as_str(), ());
            return self.send_close(&id);
        };
        let is_fork = matches!(session.phase, Phase::Opening { way: Way::Fork, .. });
        session.id = Some(id.clone());
        self.keys.insert(id, key);
        if is_fork {
            // What comes before a fork's answer is its history, as with a load.
            self.stop_creating(key);
        }
        self.opened(key, answer);
        self.stop_creating(key);
    }

    /// Takes the answer to a load or a resume.
    pub(super) fn reopened(&mut self, key: SessionKey, result: Result<Reply>) {
        let Some(id) = self.sessions.get(&key).and_then(|session| session.id.clone()) else {
            return;
        };
        match result.and_then(|reply| with_session_id(&reply, id)) {
            Ok(answer) => self.opened(key, answer),
            Err(error) => self.end_session(key, &error),
        }
    }

    fn opened(&mut self, key: SessionKey, answer: NewSessionResponse) {
        #[cfg(feature = "v2")]
        self.flush_waiting(key);
        let Some(session @ Session { phase: Phase::Opening { .. }, .. }) =
            self.sessions.get_mut(&key)
        else {
            return;
        };
        self.events.push_back(Event::Opened(key, Ok(answer.session_id.clone())));
        // What follows is that turn, and no late history.
        session.skips_conversation &= !marks::has(answer.meta.as_ref(), marks::TURN_RUNNING);
        session.note_opening_answer(answer);
        if let Some(Phase::Opening { way: Way::StreamedLoad, .. }) = self.enter(key, Phase::Idle) {
            self.push_event(key, SessionEvent::Loaded(Ok(())), 0);
        }
    }

    /// Ends a session from our side, and tells the agent without waiting for its word.
    pub(super) fn walk_away(&mut self, key: SessionKey, cause: &Error) {
        self.send_cancel(key);
        let Some(session) = self.sessions.get(&key) else { return };
        let mut id = session.id.clone();
        match session.phase {
            Phase::Queued { .. } | Phase::Ended => id = None,
            Phase::Opening { request, way } => {
                self.rpc.withdraw(request);
                // A `session/new` or a fork stays as it is, since only its answer says what to close.
                match (way, &id) {
                    (Way::Load | Way::StreamedLoad, Some(id)) => {
                        self.rpc.pending.insert(request, Purpose::AbandonedLoad(id.clone()));
                    }
                    (Way::Resume, _) => _ = self.rpc.pending.remove(&request),
                    _ => {}
                }
            }
            Phase::Idle | Phase::Turn { .. } => {}
        }
        if let Some(id) = id {
            self.send_close(&id);
        }
        self.end_session(key, cause);
    }

    /// Nothing depends on the answer, so nothing is kept to wait for it.
    fn send_close(&mut self, id: &SessionId) {
        if self.check_served(Method::SessionClose).is_ok()
            && let Some(sent) = self.rpc.request_now(&CloseSessionRequest::new(id), Purpose::Plain)
        {
            self.rpc.pending.remove(&sent);
        }
    }

    /// No more events come. An opening or a turn that is still running fails with `cause`.
    pub(super) fn end_session(&mut self, key: SessionKey, cause: &Error) {
        #[cfg(feature = "v2")]
        self.flush_waiting(key);
        let Some(session) = self.sessions.get(&key).filter(|session| !session.has_ended()) else {
            return;
        };
        if let Some(id) = &session.id {
            self.keys.remove(id);
            self.ended_ids.insert(id.as_str(), ());
        }
        self.subagents.forget_all(key);
        self.listener.take_if(|listener| *listener == key);
        let mut opening = None;
        if let Phase::Opening { request, .. } = session.phase {
            self.awaited.remove(&CallId(request));
            opening = Some(Scope::Call(request));
        }
        match session.phase {
            Phase::Queued { way, .. } | Phase::Opening { way, .. } => {
                self.events.push_back(Event::Opened(key, Err(cause.clone())));
                if way == Way::StreamedLoad {
                    self.push_event(key, SessionEvent::Loaded(Err(cause.clone())), 0);
                } else {
                    self.discard_unread(key);
                }
            }
            Phase::Turn { request, .. } => {
                self.rpc.pending.remove(&request);
                self.end_turn(key, Err(cause.clone()), 0);
                #[cfg(feature = "v2")]
                self.fail_held(key, cause);
            }
            Phase::Idle | Phase::Ended => {}
        }
        self.enter(key, Phase::Ended);
        self.timers.clear(&key);
        self.stop_creating(key);
        self.cancel_questions(|_, it| it.session == key || Some(&it.scope) == opening.as_ref());
        self.end_mcp_requests(key);
        self.wake_reader(key);
        self.events.push_back(Event::Ended(key));
    }

    /// Moves a session that has not ended to `phase`, and returns the one that it was in.
    pub(super) fn enter(&mut self, key: SessionKey, phase: Phase) -> Option<Phase> {
        let session = self.sessions.get_mut(&key).filter(|session| !session.has_ended())?;
        let previous = std::mem::replace(&mut session.phase, phase);
        if session.is_starved() {
            self.starved.insert(key);
        } else {
            self.starved.remove(&key);
        }
        Some(previous)
    }
}

/// The answer to a load or a resume, which is that to `session/new` without the id.
fn with_session_id(reply: &Reply, id: SessionId) -> Result<NewSessionResponse> {
    let LoadSessionResponse { modes, models, config_options, meta, unknown, .. } = reply.parse()?;
    let mut answer = NewSessionResponse::new(id);
    (answer.modes, answer.models, answer.config_options) = (modes, models, config_options);
    (answer.meta, answer.unknown) = (meta, unknown);
    Ok(answer)
}
