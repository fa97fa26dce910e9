//! What the client sends, and the end of that.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use acp_types::*;
use serde::Serialize;

use super::state::{Connection, ConnectionEvent, ConnectionRequest, Served, Timer};
use crate::agent::machine::config::LoginKind;
use crate::agent::machine::message::{Attachment, ClientInfo, Operation, ToSession};
use crate::budget::Reservation;
use crate::error::{Error, Result};
use crate::limits::{Limits, at_most};
use crate::protocol::request::{ClientCall, Opening};
use crate::protocol::settings::not_offered;
use crate::protocol::v1::Codec;
use crate::protocol::{capabilities, content};
use crate::rpc::Input;
use crate::transport::Inbound;

/// A request up to this size is kept without being counted: the limits on connections and sessions
/// bound those, and they must work when the budget is full.
const UNCOUNTED_BYTES: usize = 4 << 10;

/// A frame from a client, decoded. That can take a while and needs no machine, so it is a step of
/// its own.
#[derive(Debug)]
pub struct Received(Option<Input<ClientCall>>);

impl Received {
    /// Decodes what a transport has read.
    pub fn decode(inbound: &Inbound, limits: &Limits) -> Self {
        Self(match inbound.frame(limits) {
            Ok(frame) => Input::decode(frame, limits),
            Err(discarded) => Some(Input::Malformed(discarded)),
        })
    }
}

impl Connection {
    /// Takes the client's next frame.
    pub fn handle_received(&mut self, received: Received) {
        let Some(input) = received.0.filter(|_| self.rpc.ended.is_none()) else { return };
        match input {
            Input::Request { id, method, bytes, call } => {
                if self.rpc.admit(&id, bytes, Served::Here)
                    && let Err(error) = self.serve(&id, method, bytes, call)
                {
                    self.rpc.fail(&id, &error);
                }
            }
            Input::Notification { call: ClientCall::Cancel(session), .. } => self.cancel(session),
            Input::CustomNotification { bytes, call } => {
                if self.client.is_some() && self.rpc.queue_notification(call, bytes) {
                    self.events.push_back(ConnectionEvent::Notifications);
                }
            }
            Input::CancelRequest(id) => match self.rpc.served_mut(&id) {
                Some(Served::Session(session) | Served::Opening(session)) => {
                    let session = session.clone();
                    self.tell(session, ToSession::CancelRequest(id));
                }
                Some(_) => self.events.push_back(ConnectionEvent::Cancelled(id)),
                None => {}
            },
            Input::Response { id: RequestId::Number(id), result } => self.complete(id, result),
            Input::Malformed(malformed) => {
                for id in self.rpc.reject(&malformed) {
                    self.lose_answer(id, malformed.lost_answer());
                }
            }
            Input::Notification { .. } | Input::Response { .. } => {}
        }
    }

    /// With no prompt it does nothing, and nothing is kept for the next one (GAP-9).
    fn cancel(&mut self, id: SessionId) {
        if self.routes.contains_key(&id) {
            return self.tell(id, ToSession::Cancel);
        }
        let parents = self.routes.iter().filter(|(_, route)| route.has_subagents);
        for session in parents.map(|(session, _)| session.clone()).collect::<Vec<_>>() {
            self.tell(session, ToSession::CancelSubagent(id.clone()));
        }
    }

    fn serve(
        &mut self,
        id: &RequestId,
        method: Option<Method>,
        bytes: usize,
        call: Result<ClientCall>,
    ) -> Result<()> {
        if method != Some(Method::Initialize) {
            self.client()?;
            self.is_client_final = true;
        }
        let offered = &self.config.hello.agent_capabilities;
        // A close is always served, since sessions that cannot be closed pile up.
        if let Some(method) = method.filter(|method| *method != Method::SessionClose)
            && capabilities::agent_lacks(method, offered).is_some()
        {
            return Err(Error::method_not_found(method.name()));
        }
        match call? {
            ClientCall::Initialize(hello) => self.initialize(id, hello, bytes)?,
            ClientCall::Prompt(request) => {
                content::check_prompt(&request.prompt, &offered.prompt_capabilities)?;
                if self.is_logged_in == Some(false) {
                    return Err(Error::auth_required());
                }
                self.forward_if_routed(request.session_id.clone(), id, Operation::Prompt(request))?;
            }
            ClientCall::Change(session, change) => {
                self.forward_if_routed(session, id, Operation::Change(change))?;
            }
            ClientCall::Close(session) => {
                // To close a session that is not open here is a success (GAP-5).
                if self.forward_if_routed(session, id, Operation::Close).is_err() {
                    self.rpc.respond(id, Ok(CloseSessionResponse::new()));
                }
            }
            ClientCall::Open(session, opening) => self.open(id, session, opening, bytes)?,
            ClientCall::Delete(session) => {
                let operation = Operation::Delete { checks_login: self.checks_login()? };
                self.forward(Served::Session(session.clone()), session, id, operation);
            }
            ClientCall::Authenticate(request) => {
                let is_it = |it: &AuthMethod| matches!(it, AuthMethod::Agent(it) if it.id == request.method_id);
                if !self.config.hello.auth_methods.iter().any(is_it) {
                    return Err(not_offered("login method", request.method_id.as_str()));
                }
                self.hand_over(Served::Login, id, ConnectionRequest::Authenticate(request));
            }
            ClientCall::Logout => {
                self.is_logged_in = Some(false);
                self.hand_over(Served::Embedder, id, ConnectionRequest::Logout);
            }
            ClientCall::List(request) => {
                let request =
                    ConnectionRequest::List { request, checks_login: self.checks_login()? };
                self.hand_over(Served::Embedder, id, request);
            }
            ClientCall::Custom(call) => {
                self.hand_over(Served::Embedder, id, ConnectionRequest::Custom(call))
            }
            ClientCall::Cancel(_) => {
                return Err(Error::invalid_request("a notification takes no id"));
            }
        }
        Ok(())
    }

    /// Answered on the spot, so a request right behind it finds it done (GAP-2).
    fn initialize(
        &mut self,
        id: &RequestId,
        hello: Box<InitializeRequest>,
        bytes: usize,
    ) -> Result<()> {
        if self.is_client_final {
            return Err(Error::invalid_request("the connection is already initialized"));
        }
        self.client = Some(Arc::new(ClientInfo {
            connection: self.id,
            peer: self.peer.clone(),
            codec: Codec { hello, ids: self.rpc.ids.clone(), limits: self.rpc.limits.clone() },
            is_congested: false.into(),
            _reservation: self.reserve_kept(bytes)?,
        }));
        self.timers.clear(&Timer::Handshake);
        self.rpc.respond(id, Ok(&self.config.hello));
        Ok(())
    }

    fn open(
        &mut self,
        id: &RequestId,
        session: Option<SessionId>,
        opening: Box<Opening>,
        bytes: usize,
    ) -> Result<()> {
        content::check_roots(&opening.roots, &self.config.hello.agent_capabilities)?;
        let checks_login = self.checks_login()?;
        let session = session.unwrap_or_else(|| self.new_session_id());
        if !self.routes.contains_key(&session) {
            at_most("sessions", self.rpc.limits.sessions, self.routes.len() + 1)?;
        }
        let attachment = Arc::new(Attachment {
            session: session.clone(),
            client: self.client()?.clone(),
            opening,
            _reservation: self.reserve_kept(bytes)?,
        });
        self.routes.entry(session.clone()).or_default().openings += 1;
        let operation = Operation::Open { attachment, checks_login };
        self.forward(Served::Opening(session.clone()), session, id, operation);
        Ok(())
    }

    /// Counts a request that is kept beyond its answer.
    fn reserve_kept(&self, bytes: usize) -> Result<Option<Reservation>> {
        let mut reservation = (bytes > UNCOUNTED_BYTES).then(|| self.rpc.account.empty());
        reservation.iter_mut().try_for_each(|reservation| reservation.grow(bytes))?;
        Ok(reservation)
    }

    /// An odd step visits every value once, so ids from one seed never repeat (SESS-1).
    fn new_session_id(&mut self) -> SessionId {
        self.next_session_id =
            self.next_session_id.wrapping_add(0x9E37_79B9_7F4A_7C15_F39C_C060_5CED_C835);
        format!("{:032x}", self.next_session_id).into()
    }

    /// Fails if the user must log in first. True if that depends on a remembered login (AUTH-3).
    fn checks_login(&self) -> Result<bool> {
        match (self.config.login, self.is_logged_in) {
            (LoginKind::None, _) | (_, Some(true)) => Ok(false),
            (LoginKind::Remembered, None) => Ok(true),
            _ => Err(Error::auth_required()),
        }
    }

    fn forward_if_routed(
        &mut self,
        session: SessionId,
        id: &RequestId,
        operation: Operation,
    ) -> Result<()> {
        if !self.routes.contains_key(&session) {
            return Err(Error::unknown_session(&session));
        }
        self.forward(Served::Session(session.clone()), session, id, operation);
        Ok(())
    }

    fn forward(
        &mut self,
        served: Served,
        session: SessionId,
        id: &RequestId,
        operation: Operation,
    ) {
        self.note_served(id, served);
        self.tell(session, ToSession::Request(id.clone(), operation));
    }

    fn hand_over(&mut self, served: Served, id: &RequestId, request: ConnectionRequest) {
        self.note_served(id, served);
        self.events.push_back(ConnectionEvent::Request(id.clone(), request));
    }

    fn note_served(&mut self, id: &RequestId, served: Served) {
        if let Some(note) = self.rpc.served_mut(id) {
            *note = served;
        }
    }

    /// Answers a [`ConnectionEvent::Request`]. It does nothing if that was answered already.
    pub fn respond<T: Serialize>(&mut self, id: &RequestId, result: Result<T>) {
        let (is_ok, result) = (result.is_ok(), result.map_err(|error| self.config.sendable(error)));
        if matches!(self.rpc.respond(id, result), Some(Served::Login)) && is_ok {
            self.is_logged_in = Some(true);
        }
    }

    /// Fires the deadlines that have passed.
    pub fn handle_timeout(&mut self, now: Duration) {
        while let Some(timer) = self.timers.pop_due(now) {
            match timer {
                Timer::Handshake => {
                    self.handle_end(Error::disconnected("`initialize` did not come in time"), now);
                }
                Timer::Calls => self.time_out_calls(now),
                Timer::Commands(session) => self.repeat_commands(&session),
                Timer::Drain => {
                    self.abandon_sessions();
                    let closing = Error::cancelled("the connection is closing");
                    for (id, _) in self.rpc.fail_all(&closing) {
                        self.events.push_back(ConnectionEvent::Cancelled(id));
                    }
                    self.has_given_up = true;
                }
            }
        }
    }

    /// No more input comes, because of `cause`. Turns are cancelled, and other requests are served
    /// for [`Limits::settle`] more (GAP-20). Returns false if the input had ended already.
    pub fn handle_end(&mut self, cause: Error, now: Duration) -> bool {
        if self.rpc.ended.is_some() {
            return false;
        }
        tracing::debug!(%cause, "end of input");
        self.rpc.ended = Some(cause.clone());
        for session in self.routes.keys().cloned().collect::<Vec<_>>() {
            self.tell(session, ToSession::Ended);
        }
        while let Some(id) = self.rpc.pending.keys().next().copied() {
            self.lose_answer(id, cause.clone());
        }
        self.timers.set(Timer::Drain, now.saturating_add(self.rpc.limits.settle));
        true
    }

    /// No more output can be written. Call it after [`handle_end`](Self::handle_end), and at the
    /// latest before the connection is dropped, so that its sessions close.
    pub fn handle_write_failure(&mut self) {
        self.rpc.outbox.close();
        self.abandon_sessions();
        self.events.push_back(ConnectionEvent::Unblocked);
    }

    fn abandon_sessions(&mut self) {
        let asked = self.rpc.all_served().filter_map(|(_, served)| match served {
            Served::Session(session) => Some(session),
            _ => None,
        });
        for session in asked.chain(self.routes.keys()).cloned().collect::<BTreeSet<_>>() {
            self.tell(session, ToSession::Abandoned);
        }
    }
}
