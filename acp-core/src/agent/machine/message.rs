//! What a connection and a session say to each other.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use acp_types::*;

use crate::budget::Reservation;
use crate::error::{Error, ErrorKind, Result};
use crate::peer::Peer;
use crate::protocol::codec::{Codec, Conduct};
use crate::protocol::request::{Change, Opening, Part};
use crate::rpc::{self, Reply};
use crate::telemetry;

/// Tells a connection from all others in the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub(super) u64);

/// The client at the other end of an initialized connection.
#[derive(Debug)]
pub struct ClientInfo {
    pub(super) connection: ConnectionId,
    pub(super) peer: Peer,
    pub(super) codec: Codec,
    /// Set while much output is unsent and the memory budget is used up. A session's credit alone
    /// would let each of a thousand sessions add one more frame of any size.
    pub(super) is_congested: AtomicBool,
    /// Counts `hello`, if that is large.
    pub(super) _reservation: Option<Reservation>,
}

impl ClientInfo {
    /// The connection.
    pub fn connection(&self) -> ConnectionId {
        self.connection
    }

    /// What the transport knows of the client.
    pub fn peer(&self) -> &Peer {
        &self.peer
    }

    /// The client's `initialize` request. That of version 2 has been put in the shape of version 1.
    pub fn hello(&self) -> &InitializeRequest {
        &self.codec.hello
    }

    pub(crate) fn conduct(&self) -> &Conduct {
        self.codec.conduct()
    }
}

/// One connection's place in one session, from its opening to its end.
#[derive(Debug)]
pub struct Attachment {
    /// The id that the client named, or that the connection made for a new session.
    pub(super) first_id: SessionId,
    /// The one that the agent has chosen in its place.
    pub(super) chosen_id: OnceLock<SessionId>,
    pub(super) client: Arc<ClientInfo>,
    pub(super) opening: Box<Opening>,
    /// Counts `opening`, if that is large.
    pub(super) _reservation: Option<Reservation>,
}

impl Attachment {
    /// The session.
    pub fn session(&self) -> &SessionId {
        self.chosen_id.get().unwrap_or(&self.first_id)
    }

    /// The client.
    pub fn client(&self) -> &Arc<ClientInfo> {
        &self.client
    }

    /// How the client opened the session.
    pub fn opening(&self) -> &Opening {
        &self.opening
    }
}

/// Something for a session, from [`Connection::poll_event`](super::Connection::poll_event).
#[derive(Debug)]
pub struct SessionInput {
    pub(super) session: SessionId,
    pub(super) client: Arc<ClientInfo>,
    pub(super) message: ToSession,
}

#[derive(Debug)]
pub(super) enum ToSession {
    Request(RequestId, Operation),
    /// A message for the running turn. It waits there, and not in the queue.
    Steer(RequestId, Vec<ContentBlock>),
    /// `session/cancel`, for the session or perhaps for one of its subagents.
    Cancel(Box<CancelNotification>),
    /// A request to cancel a tool call or a terminal of the session or subagent of this id.
    CancelPart(RequestId, SessionId, Part),
    /// `$/cancel_request`.
    CancelRequest(RequestId),
    Answer {
        call: CallId,
        /// Its id on the connection. An earlier opening of the session may have used the same `call`.
        sent_as: i64,
        kind: CallKind,
        result: Result<Reply>,
    },
    /// The output before the last [`ToConnection::NeedCredit`] is nearly sent, and so much more may
    /// follow.
    Credit(usize),
    /// The client has been away for too long. It may still come back.
    Unwatched,
    Watched,
    /// No more input comes. What has been asked is still served.
    Ended {
        keeps_turn_for: Duration,
    },
    /// The connection has stopped waiting for anything.
    Abandoned,
}

/// A request that waits for its turn in a session's queue.
#[derive(Debug)]
pub(super) enum Operation {
    Open { attachment: Arc<Attachment>, checks_login: bool },
    Prompt(Prompt),
    Change(Box<Change>),
    Close,
    Delete { checks_login: bool },
}

#[derive(Debug)]
pub(super) struct Prompt {
    pub(super) request: PromptRequest,
    pub(super) key: Option<Box<str>>,
    /// Counts `request` for as long as its turn holds it, which may be long after its answer.
    pub(super) reservation: Reservation,
}

impl SessionInput {
    /// The session that it is for. Ids are unique only for each principal.
    pub fn session(&self) -> &SessionId {
        &self.session
    }

    /// The client that it is from.
    pub fn client(&self) -> &ClientInfo {
        &self.client
    }

    /// Whether it asks to open the session. A server that has no room for another refuses that.
    pub fn is_opening(&self) -> bool {
        matches!(self.message, ToSession::Request(_, Operation::Open { .. }))
    }

    /// Whether it asks for a turn. A server that is shutting down refuses that.
    pub fn is_prompt(&self) -> bool {
        matches!(self.message, ToSession::Request(_, Operation::Prompt(_)))
    }

    /// If this is a request, the output that refuses it. That goes to the connection in place of this
    /// going to the session.
    pub fn refusal(&self, error: &Error) -> Option<SessionOutput> {
        let ToSession::Request(id, _) = &self.message else { return None };
        telemetry::refused(error);
        let message = ToConnection::Answer(id.clone(), rpc::failure(id, error));
        Some(SessionOutput { connection: self.client.connection, message })
    }
}

/// Something for a connection, from [`Session::poll_output`](super::Session::poll_output).
#[derive(Debug)]
pub struct SessionOutput {
    pub(super) connection: ConnectionId,
    pub(super) message: ToConnection,
}

impl SessionOutput {
    /// The connection that it is for.
    pub fn connection(&self) -> ConnectionId {
        self.connection
    }

    /// Whether it only adds a frame to the outbox, with no event or deadline.
    pub(crate) fn is_only_a_frame(&self) -> bool {
        matches!(self.message, ToConnection::Frame(_))
    }
}

#[derive(Debug)]
pub(super) enum ToConnection {
    Frame(String),
    /// A frame that announces the session's commands.
    Commands(SessionId, String),
    Answer(RequestId, String),
    Call {
        caller: (SessionId, CallId),
        kind: CallKind,
        /// Its id on the connection, and its frame.
        request: (i64, String),
    },
    Withdraw(i64),
    NeedCredit(SessionId),
    /// The session has announced its first subagent.
    HasSubagents(SessionId),
    /// Whether a subagent of the session has any part that can be cancelled.
    StoppableSubagent(SessionId, bool),
    /// The session that this request opens has been given another id.
    Renamed(RequestId, Arc<Attachment>),
    Attached(Arc<Attachment>),
    Detached(Arc<Attachment>),
}

impl ToConnection {
    /// What it costs of a session's credit.
    pub(super) fn frame_bytes(&self) -> usize {
        match self {
            Self::Frame(frame)
            | Self::Commands(_, frame)
            | Self::Call { request: (_, frame), .. } => frame.len(),
            _ => 0,
        }
    }
}

/// Names a request to a client, within the machine that has made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub(super) i64);

/// What a request to the client means for its turn, when it is slow or no longer wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CallKind {
    /// Waits for a person or a program.
    NoDeadline,
    /// Has a deadline, and can be forgotten.
    Timed,
    /// Counts as the turn's work until it is answered, and is never sent again.
    Write,
    /// Is remembered until it is answered, because what it made must be released.
    CreateTerminal,
    /// Ends a terminal. It is sent whatever the limits, and never withdrawn.
    Release,
}

impl CallKind {
    pub(super) fn of(method: &str) -> Self {
        match Method::from_name(method) {
            Some(Method::FsWriteTextFile) => Self::Write,
            Some(Method::TerminalCreate) => Self::CreateTerminal,
            Some(
                Method::TerminalWaitForExit
                | Method::SessionRequestPermission
                | Method::ElicitationCreate,
            )
            | None => Self::NoDeadline,
            Some(_) => Self::Timed,
        }
    }

    /// The error for a request whose answer will never be known.
    pub(super) fn unanswered(self, cause: Error) -> Error {
        if self != Self::Write {
            return cause;
        }
        Error::other(format_args!("the write may or may not have happened: {cause}"))
            .with_kind(ErrorKind::OutcomeUnknown)
            .with_source(cause)
    }
}
