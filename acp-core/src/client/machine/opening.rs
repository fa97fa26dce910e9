//! How a session begins and ends.

use std::sync::Arc;
use std::time::Duration;

use acp_types::*;

use super::event::{Event, SessionEvent};
use super::ids::{CallId, SessionKey};
use super::inbox::Inbox;
use super::session::{Phase, Session, Way, drop_unknown};
use super::state::{ClientMachine, Purpose};
use crate::error::{Error, Result, quoted};
use crate::files::Roots;
use crate::paths::{check_absolute, without_verbatim_prefix};
use crate::protocol::content::{check_mcp_transport, check_roots};
use crate::protocol::settings::Settings;
use crate::rpc::{Class, Reply};

/// Which session to [open](ClientMachine::open), and how.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Opening {
    /// A new one.
    New,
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
        let (way, id) = match opening {
            Opening::New => (Way::New, None),
            Opening::Resume(id) => (Way::Resume, Some(id)),
            Opening::Load(id) => (Way::Load, Some(id)),
            Opening::StreamedLoad(id) => (Way::StreamedLoad, Some(id)),
        };
        let request = self.encode_opening(way, id.as_ref(), setup)?;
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
        let (settings, inbox) = (Settings::default(), Inbox::default());
        let session = Session { id, phase, roots, settings, inbox, is_reader_waiting: false };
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
        for (index, server) in setup.mcp_servers.iter().enumerate() {
            check_mcp_transport(server, agent)?;
            if let McpServer::Stdio(stdio) = server {
                check_absolute(&format!("mcpServers[{index}].command"), &stdio.command)?;
            }
        }
        Ok(roots)
    }

    fn encode_opening(
        &self,
        way: Way,
        id: Option<&SessionId>,
        setup: NewSessionRequest,
    ) -> Result<(i64, String)> {
        let Some(id) = id else { return self.encoder.standard(&setup) };
        let NewSessionRequest { cwd, additional_directories, mcp_servers, meta, .. } = setup;
        if way == Way::Resume {
            self.check_served(Method::SessionResume)?;
            let mut request = ResumeSessionRequest::new(id, cwd).with_mcp_servers(mcp_servers);
            (request.additional_directories, request.meta) = (additional_directories, meta);
            self.encoder.standard(&request)
        } else {
            self.check_served(Method::SessionLoad)?;
            let mut request = LoadSessionRequest::new(mcp_servers, cwd, id);
            (request.additional_directories, request.meta) = (additional_directories, meta);
            self.encoder.standard(&request)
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
        let purpose = if way == Way::New { Purpose::Create(key) } else { Purpose::Reopen(key) };
        self.rpc.send_request(request, Class::Call, purpose)?;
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

    /// Takes the answer to `session/new`.
    pub(super) fn created(&mut self, key: SessionKey, result: Result<Reply>) {
        let created = result.and_then(|reply| reply.parse::<NewSessionResponse>());
        let NewSessionResponse { session_id: id, modes, config_options, .. } =
            match created.and_then(|it| self.check_vacant(&it.session_id).map(|()| it)) {
                Ok(created) => created,
                Err(error) => return self.end_session(key, &error),
            };
        let Some(session) = self.sessions.get_mut(&key).filter(|session| !session.has_ended())
        else {
            self.ended_ids.insert(&id, self.rpc.limits.sessions);
            return self.send_close(&id);
        };
        session.id = Some(id.clone());
        self.keys.insert(id, key);
        self.opened(key, modes, config_options);
        self.stop_creating(key);
    }

    /// Takes the answer to a load or a resume, which have the same members.
    pub(super) fn reopened(&mut self, key: SessionKey, result: Result<Reply>) {
        match result.and_then(|reply| reply.parse::<LoadSessionResponse>()) {
            Ok(response) => self.opened(key, response.modes, response.config_options),
            Err(error) => self.end_session(key, &error),
        }
    }

    fn opened(
        &mut self,
        key: SessionKey,
        modes: Option<SessionModeState>,
        options: Option<Vec<SessionConfigOption>>,
    ) {
        let Some(Session { id: Some(id), phase: Phase::Opening { .. }, settings, .. }) =
            self.sessions.get_mut(&key)
        else {
            return;
        };
        settings.modes = modes;
        if let Some(mut options) = options {
            drop_unknown(&mut options);
            settings.options = options;
        }
        self.events.push_back(Event::Opened(key, Ok(id.clone())));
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
                // A `session/new` stays as it is, since only its answer says what to close.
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
        let Some(session) = self.sessions.get(&key).filter(|session| !session.has_ended()) else {
            return;
        };
        if let Some(id) = &session.id {
            self.keys.remove(id);
            self.ended_ids.insert(id, self.rpc.limits.sessions);
        }
        if let Phase::Opening { request, .. } = session.phase {
            self.awaited.remove(&CallId(request));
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
            }
            Phase::Idle | Phase::Ended => {}
        }
        self.enter(key, Phase::Ended);
        self.timers.clear(&key);
        self.stop_creating(key);
        self.cancel_questions(key);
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
