//! The machine's data, and its outputs. Each sibling file adds the methods for one concern.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use acp_types::*;

use super::dropped_frames::DroppedFrames;
use super::encode::Encoder;
use super::event::Event;
use super::ids::{CallId, CallbackId, QuestionId, SessionKey};
use super::session::Session;
use super::subagents::Subagents;
use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::peer::Principal;
use crate::protocol::capabilities::agent_lacks;
use crate::recent::RecentIds;
use crate::rpc::{CustomCall, Endpoint};
use crate::timers::Timers;
use crate::transport::LinkState;

/// The client's side of one connection. It does no I/O, reads no clock and runs no user code.
///
/// # Call order
///
/// 1. Tell it what has happened:
///    - a frame has come: [`handle_received`](Self::handle_received), with what a
///      [`Decoder`](super::Decoder) made of it. Read only while it [`wants_input`](Self::wants_input);
///    - its deadline has passed: [`handle_timeout`](Self::handle_timeout), after the frames that have
///      already arrived;
///    - the transport has ended: [`handle_end`](Self::handle_end);
///    - the user acts: [`open`](Self::open), [`prompt`](Self::prompt), [`read`](Self::read),
///      [`call`](Self::call) and so on, once the agent is [initialized](Event::Initialized).
/// 2. Act on each [`poll_event`](Self::poll_event), until there is none.
/// 3. Write each [`poll_transmit`](Self::poll_transmit), for as long as the transport takes frames.
/// 4. If it [`is_done`](Self::is_done), close the transport. Otherwise wait for any of step 1, at
///    most until [`poll_deadline`](Self::poll_deadline).
///
/// Every `now` is monotonic time since one fixed moment.
///
/// ```
/// use std::{sync::Arc, task::Poll, time::Duration};
///
/// use acp_core::client::machine::{ClientMachine, Decoder, Event, Opening, SessionEvent};
/// use acp_core::types::{InitializeRequest, PromptRequest, ProtocolVersion, StopReason};
/// use acp_core::{Limits, transport::Inbound};
///
/// // What an agent would answer.
/// let mut lines = [
///     r#"{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":1}}"#,
///     r#"{"jsonrpc":"2.0","id":1,"result":{"sessionId":"s"}}"#,
///     r#"{"jsonrpc":"2.0","id":2,"result":{"stopReason":"end_turn"}}"#,
/// ]
/// .into_iter();
///
/// let limits = Arc::new(Limits::default());
/// let mut client = ClientMachine::new(InitializeRequest::new(ProtocolVersion::V1), limits.clone())?;
/// let (mut decoder, mut stop_reason) = (Decoder::new(limits), None);
/// while !client.is_done() {
///     while let Some(frame) = client.poll_transmit() {
///         println!("{frame}");
///     }
///     match lines.next().map(|line| decoder.decode(&Inbound::Frame(line.into()))) {
///         Some(Some(received)) => client.handle_received(received, Duration::ZERO),
///         Some(None) => {}
///         None => client.hang_up(),
///     }
///     while let Some(event) = client.poll_event() {
///         let session = match event {
///             Event::Initialized(hello) => {
///                 hello?;
///                 client.open(Opening::New, "/project".into(), Duration::ZERO)?
///             }
///             Event::Opened(session, id) => {
///                 let prompt = client.encoder().prompt(PromptRequest::new(id?, ["Hello".into()]))?;
///                 client.prompt(session, prompt)?;
///                 session
///             }
///             Event::Readable(session) => session,
///             _ => continue,
///         };
///         while let Poll::Ready(Some(event)) = client.read(session) {
///             if let SessionEvent::TurnEnded(end) = event {
///                 stop_reason = Some(end?.stop_reason);
///             }
///         }
///     }
/// }
/// assert_eq!(stop_reason, Some(StopReason::EndTurn));
/// # Ok::<(), acp_core::Error>(())
/// ```
#[derive(Debug)]
pub struct ClientMachine {
    /// The note on a request that is served is its number.
    pub(super) rpc: Endpoint<Purpose, u64>,
    pub(super) encoder: Encoder,
    pub(super) capabilities: ClientCapabilities,
    pub(super) events: VecDeque<Event>,
    /// The last number given to a session, a question or a callback.
    last_number: u64,

    pub(super) sessions: BTreeMap<SessionKey, Session>,
    /// The sessions that have an id and have not ended.
    pub(super) keys: BTreeMap<SessionId, SessionKey>,
    /// The sessions that ended last, in which the agent may still be at work.
    pub(super) ended_ids: RecentIds,
    pub(super) subagents: Subagents,
    /// The one among `sessions` that is no session, but the stream of what belongs to none.
    pub(super) listener: Option<SessionKey>,
    pub(super) unheard_auth_status: Option<(Box<AuthStatusUpdateNotification>, usize)>,
    pub(super) dropped: DroppedFrames,
    pub(super) link: LinkState,
    pub(super) has_reported_away: bool,
    /// Only a repeat of this one can be told from the late answer to a call that was given up.
    pub(super) last_answered: Option<i64>,
    /// When each request whose answer came over several lines fails.
    pub(super) spread_answers: Timers<i64>,
    /// The sessions whose id the agent has yet to tell us.
    pub(super) creating: BTreeSet<SessionKey>,
    pub(super) early_news: Vec<EarlyNews>,
    pub(super) questions: BTreeMap<QuestionId, Question>,
    /// Whether any session has been opened with an MCP server that lives in the client.
    pub(super) has_offered_mcp: bool,
    pub(super) mcp_requests: BTreeMap<CallbackId, McpRequest>,
    /// The stream that each URL elicitation went to, until it is complete.
    pub(super) url_elicitations: RecentIds<SessionKey>,
    /// When a cancelled turn must have ended, or a queued opening waits no longer.
    pub(super) timers: Timers<SessionKey>,
    /// Until when a session's tool content waits for more, even if its reader has nothing else.
    pub(super) content_delays: Timers<SessionKey>,

    /// What `early_news` and all inboxes hold.
    pub(super) unread_bytes: usize,
    /// The requests whose answer somebody waits for, other than by reading a session.
    pub(super) awaited: BTreeSet<CallId>,
    /// The sessions that [are starved](Session::is_starved).
    pub(super) starved: BTreeSet<SessionKey>,
    pub(super) is_sender_waiting: bool,
    pub(super) greeting: Greeting,
    /// When the last frame or deadline came.
    pub(super) now: Duration,
    #[cfg(feature = "v2")]
    pub(super) keeps_originals: bool,
}

/// Which version the unanswered `initialize` has asked for.
#[derive(Debug, Default)]
pub(super) enum Greeting {
    #[default]
    Oldest,
    /// With the request to send if the agent does not take it.
    #[cfg_attr(not(feature = "v2"), expect(dead_code, reason = "there is no newer version"))]
    Newer { fallback: Option<Box<InitializeRequest>> },
}

/// What the answer to a request changes. Only a key leads to a session, and never an id, so an answer
/// that comes late cannot touch a later opening.
#[derive(Debug)]
pub(super) enum Purpose {
    Initialize,
    Plain,
    Create(SessionKey),
    Reopen(SessionKey),
    /// A load that was given up, and whose history may still be coming.
    AbandonedLoad(SessionId),
    Prompt(SessionKey),
    SetMode(SessionKey, SessionModeId),
    SetConfig(SessionKey),
    SetModel(SessionKey, ModelId),
    /// The same request, for a caller who has set the option that stands for the models.
    SetModelOption(SessionKey, ModelId),
    SetTitle(SessionKey),
    Close(SessionKey),
    Delete(SessionKey),
}

/// A notification that names a session or a subagent.
#[derive(Debug)]
pub(super) enum News {
    Update(Box<SessionNotification>),
    Custom(SessionId, CustomCall),
    #[cfg(feature = "v2")]
    V2(Box<v2::UpdateSessionNotification>),
}

impl News {
    pub(super) fn session(&self) -> &SessionId {
        match self {
            Self::Update(notification) => &notification.session_id,
            Self::Custom(session, _) => session,
            #[cfg(feature = "v2")]
            Self::V2(notification) => &notification.session_id,
        }
    }
}

/// News for an id that may turn out to be a new session's (GAP-11).
#[derive(Debug)]
pub(super) struct EarlyNews {
    pub(super) news: News,
    pub(super) bytes: usize,
    /// The last session that had been asked for when it came. It cannot be for a later one.
    pub(super) newest: SessionKey,
}

/// A request that one of the client's MCP servers is working on.
#[derive(Debug)]
pub(super) struct McpRequest {
    pub(super) session: SessionKey,
    pub(super) server_id: McpServerAcpId,
    pub(super) request_id: McpRequestId,
}

/// A permission request or an elicitation that waits for the user.
#[derive(Debug)]
pub(super) struct Question {
    pub(super) request: RequestId,
    /// Whose stream it is in.
    pub(super) session: SessionKey,
    pub(super) scope: Scope,
    pub(super) kind: QuestionKind,
}

/// What a question is part of, and so ends with.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Scope {
    Turn,
    /// It was asked between turns, and no turn's end concerns it.
    Session,
    Subagent(SessionId),
    /// The client's request of this id.
    Call(i64),
}

/// What a question's answer must fit.
#[derive(Debug)]
pub(super) enum QuestionKind {
    Permission(Vec<PermissionOptionId>),
    Elicitation(Arc<CreateElicitationRequest>),
}

impl ClientMachine {
    /// A new connection, whose first frame is `hello`. Only the callbacks that this advertises become
    /// events. With the feature `v2`, it may ask for version 2, and an agent that does not take that is
    /// initialized again for version 1.
    ///
    /// # Errors
    ///
    /// If `hello` does not fit within `limits`.
    pub fn new(hello: InitializeRequest, limits: Arc<Limits>) -> Result<Self> {
        // A client shares its memory with no other connection, so only its own limit applies.
        let account = Budget::new("request_bytes", usize::MAX).account(
            &Principal::owner(),
            "request_bytes",
            limits.request_bytes,
        );
        let rpc = Endpoint::new(limits.clone(), account);
        let encoder =
            Encoder { ids: rpc.ids.clone(), limits: limits.clone(), hello: Arc::default() };
        let mut machine = Self {
            rpc,
            encoder,
            capabilities: hello.client_capabilities.clone(),
            events: VecDeque::new(),
            last_number: 0,
            sessions: BTreeMap::new(),
            keys: BTreeMap::new(),
            ended_ids: RecentIds::new(limits.sessions),
            subagents: Subagents::new(limits.sessions),
            listener: None,
            unheard_auth_status: None,
            dropped: DroppedFrames::default(),
            link: LinkState::Back,
            has_reported_away: false,
            last_answered: None,
            spread_answers: Timers::new(),
            creating: BTreeSet::new(),
            early_news: Vec::new(),
            questions: BTreeMap::new(),
            has_offered_mcp: false,
            mcp_requests: BTreeMap::new(),
            url_elicitations: RecentIds::new(limits.requests),
            timers: Timers::new(),
            content_delays: Timers::new(),
            unread_bytes: 0,
            awaited: BTreeSet::new(),
            starved: BTreeSet::new(),
            is_sender_waiting: false,
            greeting: Greeting::default(),
            now: Duration::ZERO,
            #[cfg(feature = "v2")]
            keeps_originals: false,
        };
        machine.greet(&hello)?;
        Ok(machine)
    }

    /// What prepares this machine's prompts and custom messages. Clone it to use it outside a lock.
    pub fn encoder(&self) -> &Encoder {
        &self.encoder
    }

    /// The next thing to know or do.
    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// The next frame to write. It counts as sent, so take it only when the transport is ready.
    pub fn poll_transmit(&mut self) -> Option<String> {
        let frame = self.rpc.outbox.pop();
        self.wake_senders();
        frame
    }

    /// Whether [`poll_transmit`](Self::poll_transmit) has a frame.
    pub fn has_output(&self) -> bool {
        !self.rpc.outbox.is_empty()
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    pub fn poll_deadline(&self) -> Option<Duration> {
        self.agents_deadline().into_iter().chain(self.content_delays.next_deadline()).min()
    }

    /// The next time by which the agent must have sent something.
    pub(super) fn agents_deadline(&self) -> Option<Duration> {
        self.timers.next_deadline().into_iter().chain(self.spread_answers.next_deadline()).min()
    }

    /// Whether more may be sent now. If not, [`Event::Writable`] follows.
    ///
    /// The protocol has no flow control. To keep unsent output bounded, ask this before each
    /// [`open`](Self::open), [`prompt`](Self::prompt), [`call`](Self::call) and
    /// [`notify`](Self::notify).
    pub fn has_room(&mut self) -> bool {
        let is_full = self.is_full();
        self.is_sender_waiting |= is_full;
        !is_full
    }

    /// Whether the transport may close once the remaining frames are written.
    pub fn is_done(&self) -> bool {
        self.rpc.ended.is_some()
    }

    /// Why the connection has ended, if it has.
    pub fn end_cause(&self) -> Option<&Error> {
        self.rpc.ended.as_ref()
    }

    /// After the end nobody waits for room: a send fails at once.
    fn is_full(&self) -> bool {
        !self.rpc.has_room() && !self.is_done()
    }

    pub(super) fn wake_senders(&mut self) {
        if self.is_sender_waiting && !self.is_full() {
            self.is_sender_waiting = false;
            self.events.push_back(Event::Writable);
        }
    }

    pub(super) fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    /// Fails unless the agent has advertised `method`.
    pub(super) fn check_served(&self, method: Method) -> Result<()> {
        let missing = agent_lacks(method, &self.encoder.hello()?.agent_capabilities);
        missing.map_or(Ok(()), |capability| Err(Error::unsupported(capability)))
    }

    /// The session in whose stream the session or subagent `id` speaks.
    pub(super) fn stream_of(&self, id: &SessionId) -> Option<SessionKey> {
        self.keys.get(id).copied().or_else(|| self.subagents.root(id))
    }

    /// The [open session](Self::open_session) that has this id now.
    pub(super) fn named_session(&self, id: &SessionId) -> Result<(SessionKey, &Session)> {
        self.rpc.check_open()?;
        let key = *self.keys.get(id).ok_or_else(|| Error::unknown_session(id))?;
        Ok((key, self.open_session(key)?.1))
    }

    /// A session that takes prompts and settings, and its id.
    pub(super) fn open_session(&self, key: SessionKey) -> Result<(&SessionId, &Session)> {
        self.rpc.check_open()?;
        match self.sessions.get(&key).map(|session| (&session.id, session)) {
            Some((Some(id), session)) if session.is_open() => Ok((id, session)),
            Some((_, session)) if !session.has_ended() => {
                Err(Error::busy(ErrorCode::INVALID_REQUEST, "the session is still being opened"))
            }
            Some((Some(id), _)) => Err(Error::unknown_session(id)),
            _ => Err(Error::not_found("the session has ended")),
        }
    }
}
