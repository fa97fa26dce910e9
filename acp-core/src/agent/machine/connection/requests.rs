//! Checks each request of the client's, and hands it to whoever serves it.

use std::sync::{Arc, OnceLock};

use acp_types::*;

use super::state::{Connection, ConnectionEvent, ConnectionRequest, Served, Timer};
use crate::agent::machine::config::LoginKind;
use crate::agent::machine::message::{Attachment, ClientInfo, Operation, Prompt, ToSession};
use crate::budget::Reservation;
use crate::error::{Error, Result};
use crate::limits::at_most;
use crate::protocol::codec::Codec;
use crate::protocol::request::{ClientCall, Opening};
use crate::protocol::settings::not_offered;
use crate::protocol::{content, marks};

use crate::rpc::{CustomCall, Payload};

/// A request up to this size is kept without being counted: the limits on connections and sessions
/// bound those, and they must work when the budget is full.
const UNCOUNTED_BYTES: usize = 4 << 10;

impl Connection {
    pub(super) fn serve(
        &mut self,
        id: &RequestId,
        method: Option<Method>,
        bytes: usize,
        mut call: Result<ClientCall>,
    ) -> Result<()> {
        let mut standard = method;
        if method != Some(Method::Initialize) {
            let version = self.client()?.codec.version;
            self.is_client_final = true;
            call = version.read_request(id, &mut standard, call, &self.config.hello);
        }
        if standard != method
            && let Some(request) = self.rpc.served_mut(id)
        {
            request.method = standard;
            let meta = call.as_ref().ok().and_then(ClientCall::meta);
            request.extras.get_or_insert_default().meta = meta.cloned();
        }
        match call? {
            ClientCall::Initialize(hello) => self.initialize(id, hello, bytes)?,
            ClientCall::Prompt(request, key) => {
                self.check_message(&request.prompt)?;
                let (session, reservation) =
                    (request.session_id.clone(), self.rpc.take_reservation(id));
                self.forward_if_routed(
                    session,
                    id,
                    Operation::Prompt(Prompt { request, key, reservation }),
                )?;
            }
            ClientCall::CancelPart(speaker, part) => {
                let session =
                    self.root_of(&speaker).ok_or_else(|| Error::unknown_session(&speaker))?;
                self.note_served(id, Served::Session(session.clone()));
                self.tell(session, ToSession::CancelPart(id.clone(), speaker, part));
            }
            ClientCall::Change(session, change) => {
                self.forward_if_routed(session, id, Operation::Change(change))?;
            }
            ClientCall::Close(CloseSessionRequest { session_id: session, .. }) => {
                // To close a session that is not open here is a success (GAP-5).
                if self.forward_if_routed(session, id, Operation::Close).is_err() {
                    self.rpc.respond(id, Ok(CloseSessionResponse::new()));
                }
            }
            ClientCall::Open(session, opening) => self.open(id, session, opening, bytes)?,
            ClientCall::Delete(DeleteSessionRequest { session_id: session, .. }) => {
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
            ClientCall::AuthStatus(_) => {
                self.has_asked_status = true;
                let must_log_in = self.checks_login().is_err();
                self.hand_over(Served::Embedder, id, ConnectionRequest::AuthStatus { must_log_in });
            }
            ClientCall::Logout(_) => {
                self.is_logged_in = Some(false);
                self.hand_over(Served::Embedder, id, ConnectionRequest::Logout);
            }
            ClientCall::List(request) => {
                let request =
                    ConnectionRequest::List { request, checks_login: self.checks_login()? };
                self.hand_over(Served::Embedder, id, request);
            }
            ClientCall::SetTitle(mut request) => {
                let checks_login = self.checks_login()?;
                request.title = content::clean_title(&request.title)?;
                self.hand_over(
                    Served::Embedder,
                    id,
                    ConnectionRequest::SetTitle { request, checks_login },
                );
            }
            ClientCall::Custom(call)
                if self.config.takes_steering && call.method == SteeringRequest::METHOD =>
            {
                self.steer(id, &call)?;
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
        let version = self.config.version_for(hello.protocol_version);
        let hello = version.read_hello(hello)?;
        // A client must say that it can run a command to log in (AUTH-5).
        let mut answer = self.config.hello.clone();
        let has_terminal = hello.client_capabilities.auth.terminal;
        answer.auth_methods.retain(|it| has_terminal || !matches!(it, AuthMethod::Terminal(_)));
        if !self.keeps_turns_for().is_zero() {
            marks::add(&mut answer.agent_capabilities.meta, marks::KEEPS_TURNS);
        }
        self.client = Some(Arc::new(ClientInfo {
            connection: self.id,
            peer: self.peer.clone(),
            codec: Codec {
                version,
                hello,
                ids: self.rpc.ids.clone(),
                limits: self.rpc.limits.clone(),
                next_place: ((self.next_session_id >> 80) as u64).into(),
            },
            is_congested: false.into(),
            _reservation: self.reserve_kept(bytes)?,
        }));
        self.timers.clear(&Timer::Handshake);
        self.rpc.answer(id, version.hello(id, answer));
        Ok(())
    }

    fn check_message(&self, message: &[ContentBlock]) -> Result<()> {
        content::check_prompt(message, &self.config.hello.agent_capabilities.prompt_capabilities)?;
        if self.is_logged_in == Some(false) { Err(Error::auth_required()) } else { Ok(()) }
    }

    fn steer(&mut self, id: &RequestId, call: &CustomCall) -> Result<()> {
        let SteeringRequest { session_id, prompt, .. } =
            Payload::new(call.params.as_str()).parse()?;
        self.check_message(&prompt)?;
        self.attachment(&session_id)?;
        self.note_served(id, Served::Session(session_id.clone()));
        self.tell(session_id, ToSession::Steer(id.clone(), prompt));
        Ok(())
    }

    fn open(
        &mut self,
        id: &RequestId,
        session: Option<SessionId>,
        opening: Box<Opening>,
        bytes: usize,
    ) -> Result<()> {
        let offered = &self.config.hello.agent_capabilities;
        content::check_roots(&opening.roots, offered)?;
        opening
            .system_prompt
            .iter()
            .try_for_each(|it| content::check_system_prompt(it, offered))?;
        let checks_login = self.checks_login()?;
        let session = session.unwrap_or_else(|| self.new_session_id());
        if !self.routes.contains_key(&session) {
            at_most("sessions", self.rpc.limits.sessions, self.routes.len() + 1)?;
        }
        let attachment = Arc::new(Attachment {
            first_id: session.clone(),
            chosen_id: OnceLock::new(),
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
            // A login in a terminal does not pass through here, so only the check can find it.
            (LoginKind::Remembered, _) if self.config.has_terminal_login() => Ok(true),
            _ => Err(Error::auth_required()),
        }
    }

    /// The open session that is `id`, or in which it is a subagent with something to cancel.
    fn root_of(&self, id: &SessionId) -> Option<SessionId> {
        let parent =
            || self.routes.iter().find(|(_, route)| route.stoppable_subagents.contains(id));
        let route = self.routes.get_key_value(id).or_else(parent);
        route.map(|(session, _)| session.clone())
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

    pub(super) fn note_served(&mut self, id: &RequestId, served: Served) {
        if let Some(request) = self.rpc.served_mut(id) {
            request.by = served;
        }
    }
}
