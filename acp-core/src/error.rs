use std::fmt;
use std::sync::Arc;

use acp_types::{ErrorCode, Json, SessionId};
use serde::Serialize;

/// The result of nearly everything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The longest `message` that is sent. The rest of a longer one goes into `data`.
const MESSAGE_CHARS: usize = 400;

/// A failure, here or at the peer. Returned from a handler, it becomes the JSON-RPC error.
///
/// `?` converts I/O and JSON errors, and keeps them as the [`source`](std::error::Error::source).
/// [`Error::from_source`] does that for any other error, and [`Error::other`] takes any text.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    meaning: ErrorKind,
    is_from_peer: bool,
    wire: acp_types::Error,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// What sort of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The turn or request was cancelled, or is over.
    Cancelled,
    /// The connection has ended.
    Disconnected,
    /// The peer answered with this error. Its code, message and data are kept, and
    /// [`Error::meaning`] says what it stands for.
    Peer,
    /// The peer did not advertise what was asked of it, so nothing was sent.
    Unsupported,
    /// One of the [`Limits`](crate::Limits) was reached.
    Limit,
    /// The peer did not answer in time.
    TimedOut,
    /// A write was sent and never answered. It may or may not have happened.
    OutcomeUnknown,
    /// The request is wrong or not allowed, and would be refused again.
    Refused,
    /// The session is occupied. The same request may succeed later.
    Busy,
    /// There is no such session, file or terminal.
    NotFound,
    /// The user must log in first.
    AuthRequired,
    /// Anything else.
    Other,
}

impl ErrorKind {
    /// The one place where a wire code is interpreted.
    fn of(code: ErrorCode) -> Self {
        match code {
            ErrorCode::REQUEST_CANCELLED => Self::Cancelled,
            ErrorCode::METHOD_NOT_FOUND => Self::Unsupported,
            ErrorCode::LIMIT_EXCEEDED => Self::Limit,
            ErrorCode::PARSE_ERROR | ErrorCode::INVALID_REQUEST | ErrorCode::INVALID_PARAMS => {
                Self::Refused
            }
            ErrorCode::RESOURCE_NOT_FOUND => Self::NotFound,
            ErrorCode::AUTH_REQUIRED => Self::AuthRequired,
            _ => Self::Other,
        }
    }
}

/// The `data` by which a peer can tell "busy" from other errors of its code.
const BUSY: &str = r#"{"busy":true}"#;

impl Error {
    /// An error that is sent with `code`.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        let wire = acp_types::Error::new(code, message);
        Self(Box::new(Details {
            meaning: ErrorKind::of(code),
            is_from_peer: false,
            wire,
            source: None,
        }))
    }

    /// A plain failure (-32603), in the words of `cause`.
    pub fn other(cause: impl fmt::Display) -> Self {
        Self::new(ErrorCode::INTERNAL_ERROR, format!("{cause:#}"))
    }

    /// A plain failure (-32603) that keeps `source`. For `map_err` on an error of any type.
    pub fn from_source(source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let source = source.into();
        Self::other(&source).with_source(source)
    }

    /// The caller's input is wrong (-32602).
    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_PARAMS, message)
    }

    /// What was asked for does not exist (-32002).
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::RESOURCE_NOT_FOUND, message)
    }

    /// The user must log in first (-32000).
    pub fn auth_required() -> Self {
        Self::new(ErrorCode::AUTH_REQUIRED, "Authentication required")
    }

    /// The limit called `name`, which is `value`, was reached (-31000).
    pub fn limit(name: &str, value: usize) -> Self {
        let message = format!("the limit `{name}` of {value} was reached");
        Self::new(ErrorCode::LIMIT_EXCEEDED, message)
            .with_data(&serde_json::json!({ "limit": name }))
    }

    /// Attaches details for the peer.
    #[must_use]
    pub fn with_data<T: Serialize + ?Sized>(mut self, data: &T) -> Self {
        self.0.wire.data = Json::new(data).ok();
        self
    }

    /// Keeps the error that caused this one. It is not sent.
    #[must_use]
    pub fn with_source(
        mut self,
        source: impl Into<Box<dyn std::error::Error + Send + Sync>>,
    ) -> Self {
        self.0.source = Some(source.into().into());
        self
    }

    /// What sort of failure it is. All that the peer answered with are of the kind
    /// [`Peer`](ErrorKind::Peer).
    pub fn kind(&self) -> ErrorKind {
        if self.0.is_from_peer { ErrorKind::Peer } else { self.0.meaning }
    }

    /// What sort of failure it is, whichever side found it. It is never [`Peer`](ErrorKind::Peer).
    pub fn meaning(&self) -> ErrorKind {
        self.0.meaning
    }

    /// The JSON-RPC code.
    pub fn code(&self) -> ErrorCode {
        self.0.wire.code
    }

    /// The message. From a peer it may hold control characters, which `Display` escapes.
    pub fn message(&self) -> &str {
        &self.0.wire.message
    }

    /// The details, if there are any.
    pub fn data(&self) -> Option<&Json> {
        self.0.wire.data.as_ref()
    }

    /// Makes a peer's error this program's own, with its code, message and data. An adapter does that to
    /// pass a backend's refusal on, since a handler's error of kind [`Peer`](ErrorKind::Peer) is sent as a
    /// plain failure.
    #[must_use]
    pub fn into_own(mut self) -> Self {
        self.0.is_from_peer = false;
        self
    }

    pub(crate) fn from_peer(wire: acp_types::Error) -> Self {
        let is_busy = wire.data.as_ref().is_some_and(|data| data.as_str() == BUSY);
        let meaning = if is_busy { ErrorKind::Busy } else { ErrorKind::of(wire.code) };
        Self(Box::new(Details { meaning, is_from_peer: true, wire, source: None }))
    }

    /// The protocol has no code for this, so each case keeps the one that peers expect.
    pub(crate) fn busy(code: ErrorCode, message: &str) -> Self {
        let mut error = Self::new(code, message).with_kind(ErrorKind::Busy);
        error.0.wire.data = BUSY.parse().ok();
        error
    }

    pub(crate) fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_REQUEST, message)
    }

    pub(crate) fn method_not_found(method: &str) -> Self {
        Self::new(
            ErrorCode::METHOD_NOT_FOUND,
            format!("the method {} is not served", quoted(method)),
        )
    }

    pub(crate) fn unknown_session(id: &SessionId) -> Self {
        Self::lost_session(id, format!("the session {} was not found", quoted(id.as_str())))
    }

    pub(crate) fn lost_session(id: &SessionId, message: String) -> Self {
        Self::not_found(message).with_data(&serde_json::json!({ "sessionId": id }))
    }

    pub(crate) fn cancelled(message: &str) -> Self {
        Self::new(ErrorCode::REQUEST_CANCELLED, message)
    }

    pub(crate) fn request_cancelled() -> Self {
        Self::cancelled("the request was cancelled")
    }

    pub(crate) fn tool_cancelled() -> Self {
        Self::cancelled("the user has cancelled the tool call")
    }

    pub(crate) fn turn_is_over() -> Self {
        Self::cancelled("the turn is over")
    }

    pub(crate) fn no_longer_open() -> Self {
        Self::cancelled("the session is no longer open here")
    }

    pub(crate) fn draining() -> Self {
        Self::busy(ErrorCode::INTERNAL_ERROR, "the server is shutting down; connect again")
    }

    pub(crate) fn turn_goes_on() -> Self {
        Self::disconnected("the connection has ended, and the turn goes on without it")
    }

    pub(crate) fn disconnected(cause: impl fmt::Display) -> Self {
        Self::other(cause).with_kind(ErrorKind::Disconnected)
    }

    pub(crate) fn unsupported(capability: &str) -> Self {
        Self::other(format_args!("the peer did not advertise `{capability}`"))
            .with_kind(ErrorKind::Unsupported)
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.meaning = kind;
        self
    }

    /// The same words as a plain failure, where the error's own code would mislead the peer.
    pub(crate) fn into_plain(mut self) -> Self {
        self.0.wire.code = ErrorCode::INTERNAL_ERROR;
        self.with_kind(ErrorKind::Other)
    }

    /// A handler's error as the answer to a request in a session. "No such file" would read there as
    /// "no such session", and the code of a callback's error as our own.
    pub(crate) fn into_handler_failure(self) -> Self {
        let would_mislead = matches!(self.kind(), ErrorKind::Peer | ErrorKind::NotFound);
        if would_mislead { self.into_plain() } else { self }
    }

    /// The error as it is sent, with a message of one short line (RPC-8).
    pub(crate) fn to_wire(&self) -> acp_types::Error {
        let whole = self.message().trim();
        let line: String =
            whole.chars().take_while(|c| !matches!(c, '\n' | '\r')).take(MESSAGE_CHARS).collect();
        let mut wire = acp_types::Error::clone(&self.0.wire);
        if line.len() < whole.len() && wire.data.is_none() {
            wire.data = Json::new(&serde_json::json!({ "details": whole })).ok();
        }
        wire.message = if line.is_empty() { format!("error {}", wire.code) } else { line };
        wire
    }
}

/// A peer's text made fit for a message or a log: short, quoted and escaped.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", &text[..text.floor_char_boundary(100)])
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let data = self.data().filter(|_| self.0.is_from_peer);
        let data = data.map(|data| format!(" ({data})")).unwrap_or_default();
        // A line break in the peer's words could pass for a log line of ours.
        let keep = |c: char| !c.is_control() || (c == '\n' && !self.0.is_from_peer);
        for c in self.message().chars().chain(data.chars()) {
            if keep(c) { write!(f, "{c}") } else { write!(f, "{}", c.escape_default()) }?;
        }
        Ok(())
    }
}

/// Two are equal if they are of one kind and would be sent alike.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        (self.kind(), &self.0.wire) == (other.kind(), &other.0.wire)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::from_source(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::from_source(error)
    }
}

impl From<Box<dyn std::error::Error + Send + Sync>> for Error {
    fn from(error: Box<dyn std::error::Error + Send + Sync>) -> Self {
        Self::from_source(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// RPC-8
    #[test]
    fn a_message_goes_out_as_one_line_and_nothing_is_lost() {
        let wire = Error::other("failed\n  at step 2").to_wire();
        assert_eq!(wire.message, "failed");
        assert_eq!(wire.data.unwrap().as_str(), r#"{"details":"failed\n  at step 2"}"#);
        assert_eq!(Error::other("").to_wire().message, "error -32603");
    }

    #[test]
    fn the_source_is_kept_and_the_meaning_crosses_the_wire() {
        let error = Error::from(std::io::Error::from(std::io::ErrorKind::StorageFull));
        let source = std::error::Error::source(&error).unwrap().downcast_ref::<std::io::Error>();
        assert_eq!(source.unwrap().kind(), std::io::ErrorKind::StorageFull);

        for (error, meaning) in [
            (Error::busy(ErrorCode::INVALID_REQUEST, "later"), ErrorKind::Busy),
            (Error::invalid_request("never"), ErrorKind::Refused),
            (Error::auth_required(), ErrorKind::AuthRequired),
        ] {
            let received = Error::from_peer(error.to_wire());
            assert_eq!([error.kind(), received.meaning()], [meaning; 2]);
            assert_eq!(received.kind(), ErrorKind::Peer);
        }
    }

    #[test]
    fn a_peers_words_are_shown_as_text() {
        let wire = acp_types::Error::new(ErrorCode(1), "a\u{1b}[2J\nb").with_data("why");
        assert_eq!(Error::from_peer(wire).to_string(), r#"a\u{1b}[2J\nb ("why")"#);
    }
}
