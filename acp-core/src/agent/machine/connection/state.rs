use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use acp_types::*;

use crate::agent::machine::config::AgentConfig;
use crate::agent::machine::message::{
    Attachment, CallId, CallKind, ClientInfo, ConnectionId, SessionInput, ToSession,
};
use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::peer::Peer;
use crate::protocol::additions::Additions;
use crate::rpc::{CustomCall, Endpoint, Reply};
use crate::timers::Timers;

/// The agent's side of one connection: the JSON-RPC endpoint, the login, and the way to the sessions
/// that the client has open.
///
/// After any `handle_*` call, or any other that takes `&mut self`:
///
/// 1. Take [`poll_event`](Self::poll_event) until it is empty, and act on each event in order.
/// 2. Take [`poll_transmit`](Self::poll_transmit) for as long as the transport accepts frames. Not
///    taking them is what slows the sessions down. It can lead to further events.
/// 3. Arrange to call [`handle_timeout`](Self::handle_timeout) at
///    [`poll_deadline`](Self::poll_deadline), after reading what has arrived by then.
/// 4. Read on only while it [`wants_input`](Self::wants_input), and close the transport once it
///    [`is_done`](Self::is_done) and has nothing to transmit.
///
/// Each `now` is the time since any fixed moment. The [module](crate::agent::machine) has an example.
#[derive(Debug)]
pub struct Connection {
    pub(super) id: ConnectionId,
    pub(super) config: Arc<AgentConfig>,
    pub(super) peer: Peer,
    pub(super) rpc: Endpoint<Pending, InService>,
    pub(super) client: Option<Arc<ClientInfo>>,
    /// Whether a request has relied on `client`, which may then no longer change (GAP-3).
    pub(super) is_client_final: bool,
    /// The outcome of the last `authenticate` or `logout`.
    pub(super) is_logged_in: Option<bool>,
    /// Whether the client has shown that it knows of the login's status, by asking for it.
    pub(super) has_asked_status: bool,
    pub(super) routes: BTreeMap<SessionId, Box<Route>>,
    /// The sessions that get credit as the outbox gets near their mark, in order.
    pub(super) needing_credit: VecDeque<(u64, SessionId)>,
    /// The sessions whose own stream is behind, and whether each waits for credit.
    pub(super) behind: BTreeMap<SessionId, bool>,
    /// The calls whose deadline starts once the outbox has sent up to their mark, in order.
    pub(super) unsent_calls: VecDeque<(u64, i64)>,
    /// Whether a call of the connection's own has found no room.
    pub(super) has_blocked: bool,
    pub(super) next_session_id: u128,
    pub(super) events: VecDeque<ConnectionEvent>,
    pub(super) timers: Timers<Timer>,
    pub(super) away_since: Option<Duration>,
    pub(super) has_given_up: bool,
}

/// What a [`Connection`] needs done.
#[derive(Debug)]
#[non_exhaustive]
pub enum ConnectionEvent {
    /// Give this to its [`Session`](crate::agent::machine::Session), and make that if there is none.
    Session(SessionInput),
    /// Serve this, and then [`respond`](Connection::respond).
    Request(RequestId, ConnectionRequest),
    /// The client no longer wants that request served. It must still be answered.
    Cancelled(RequestId),
    /// Custom notifications are waiting. Take [`poll_notification`](Connection::poll_notification)
    /// until it is empty.
    Notifications,
    /// An MCP server in the client has news of a request, which may be over or never have been made.
    McpNotification(Box<MessageMcpNotification>),
    /// The client has answered a [`request`](Connection::request), or never will.
    Answered(CallId, Result<Reply>),
    /// A call that was pending may now succeed.
    Unblocked,
}

/// A request that needs no open session.
#[derive(Debug)]
#[non_exhaustive]
pub enum ConnectionRequest {
    /// Log in by one of the advertised methods.
    Authenticate(AuthenticateRequest),
    /// Say how the login stands.
    AuthStatus {
        /// Whether this connection gets no session until it has logged in, whatever else is known.
        must_log_in: bool,
    },
    /// Forget the login.
    Logout,
    /// List sessions.
    List {
        /// Which ones.
        request: ListSessionsRequest,
        /// Whether to refuse unless the user's login is remembered.
        checks_login: bool,
    },
    /// Store a session's title, and then [tell](crate::agent::machine::Session::handle_title) the
    /// session if there is one.
    SetTitle {
        /// Which session, and its title as it is to be stored.
        request: SetSessionTitleRequest,
        /// Whether to refuse unless the user's login is remembered.
        checks_login: bool,
    },
    /// A method that the protocol does not define.
    Custom(CustomCall),
}

/// A request of the client's that has not been answered.
#[derive(Debug)]
pub(super) struct InService {
    pub(super) by: Served,
    /// `None` for a custom one.
    pub(super) method: Option<Method>,
    /// Nearly no request has any, and a connection moves these entries about with each prompt.
    pub(super) extras: Option<Box<Extras>>,
}

#[derive(Debug, Default)]
pub(super) struct Extras {
    /// That of a prompt stays in the prompt.
    pub(super) meta: Option<Meta>,
    pub(super) additions: Additions,
}

/// Who is serving a request.
#[derive(Debug)]
pub(super) enum Served {
    /// The connection itself, at once.
    Here,
    Embedder,
    Login,
    Session(SessionId),
    Opening(SessionId),
}

/// A request of ours that the client has not answered.
#[derive(Debug)]
pub(super) struct Pending {
    /// The session that has made it, and what that calls it. A custom request of the connection's own has
    /// none.
    pub(super) caller: Option<(SessionId, CallId)>,
    pub(super) kind: CallKind,
    pub(super) is_withdrawn: bool,
    pub(super) deadline: Option<Duration>,
}

/// A session that the client has open, or is opening.
#[derive(Debug, Default)]
pub(super) struct Route {
    pub(super) attachment: Option<Arc<Attachment>>,
    /// How many requests to open it are unanswered.
    pub(super) openings: usize,
    /// When its commands are announced again, and the latest frame that did.
    pub(super) repeat_commands_at: Duration,
    pub(super) commands: Option<String>,
    pub(super) has_subagents: bool,
    /// Those of them that have a tool call or a terminal which can be cancelled.
    pub(super) stoppable_subagents: BTreeSet<SessionId>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    Handshake,
    /// The earliest deadline of a call. It is left running when that call is answered, since setting
    /// and clearing a timer for each would cost more than a look now and then.
    Calls,
    Commands(SessionId),
    /// The client has been away for as long as its turns may run without it.
    Unwatched,
    /// After the end of input, what is still running is given up.
    Drain,
}

impl Connection {
    /// A connection from `peer`, whose memory counts against `budget`. Session ids are made from
    /// `seed`, which nobody must be able to predict.
    pub fn new(
        config: Arc<AgentConfig>,
        peer: Peer,
        budget: &Budget,
        seed: u128,
        now: Duration,
    ) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let limits = config.limits.clone();
        let account = budget.account(peer.principal(), "request_bytes", limits.request_bytes);
        let mut timers = Timers::new();
        if peer.is_remote() {
            timers.set(Timer::Handshake, now.saturating_add(limits.handshake));
        }
        let mut rpc = Endpoint::new(limits, account);
        if peer.router.is_some() {
            rpc.outbox.start_routing();
        }
        Self {
            id: ConnectionId(LAST_ID.fetch_add(1, Ordering::Relaxed)),
            config,
            peer,
            rpc,
            client: None,
            is_client_final: false,
            is_logged_in: None,
            has_asked_status: false,
            routes: BTreeMap::new(),
            needing_credit: VecDeque::new(),
            behind: BTreeMap::new(),
            unsent_calls: VecDeque::new(),
            has_blocked: false,
            next_session_id: seed,
            // An idle connection keeps this, and its events are taken as they come.
            events: VecDeque::with_capacity(1),
            timers,
            away_since: None,
            has_given_up: false,
        }
    }

    /// What sessions know this connection by.
    pub fn id(&self) -> ConnectionId {
        self.id
    }

    /// The client.
    ///
    /// # Errors
    ///
    /// Until it has sent `initialize`.
    pub fn client(&self) -> Result<&Arc<ClientInfo>> {
        self.client.as_ref().ok_or_else(|| Error::invalid_request("`initialize` must come first"))
    }

    /// The next thing to do.
    pub fn poll_event(&mut self) -> Option<ConnectionEvent> {
        self.events.pop_front()
    }

    /// The next custom notification.
    pub fn poll_notification(&mut self) -> Option<CustomCall> {
        self.rpc.next_notification()
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due.
    pub fn poll_deadline(&self) -> Option<Duration> {
        self.timers.next_deadline()
    }

    /// Whether to read on. It is false after the end, and while the client does not take its refusals.
    pub fn wants_input(&self) -> bool {
        self.rpc.wants_input()
    }

    /// Whether [`poll_transmit`](Self::poll_transmit) or [`poll_route`](Self::poll_route) has anything.
    pub fn has_output(&self) -> bool {
        !self.rpc.outbox.is_empty()
    }

    /// Whether the input has ended, and all that it asked for is answered and closed or given up.
    pub fn is_done(&self) -> bool {
        self.has_given_up
            || (self.rpc.ended.is_some() && self.routes.is_empty() && self.rpc.is_idle())
    }

    pub(super) fn tell_all(&mut self, message: impl Fn() -> ToSession) {
        for session in self.routes.keys().cloned().collect::<Vec<_>>() {
            self.tell(session, message());
        }
    }

    pub(super) fn tell(&mut self, session: SessionId, message: ToSession) {
        // A session is reached only by a request, and that needs a client.
        if let Some(client) = self.client.clone() {
            self.events.push_back(ConnectionEvent::Session(SessionInput {
                session,
                client,
                message,
            }));
        }
    }
}
