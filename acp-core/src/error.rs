use std::fmt;

use acp_types::{ErrorCode, Json, SessionId};
use serde::Serialize;

/// The result of nearly everything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The longest `message` that is sent. The rest of a longer one goes into `data`.
const MESSAGE_CHARS: usize = 400;

/// A failure, here or at the peer. Returned from a handler, it becomes the JSON-RPC error.
///
/// `?` converts I/O and JSON errors, and [`Error::other`] wraps any other.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    kind: ErrorKind,
    wire: Box<acp_types::Error>,
}

/// What sort of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The turn or request was cancelled, or is over.
    Cancelled,
    /// The connection has ended.
    Disconnected,
    /// The peer answered with this error. Its code, message and data are kept.
    Peer,
    /// The peer did not advertise what was asked of it, so nothing was sent.
    Unsupported,
    /// One of the [`Limits`](crate::Limits) was reached.
    Limit,
    /// The peer did not answer in time.
    TimedOut,
    /// A write was sent and never answered. It may or may not have happened.
    OutcomeUnknown,
    /// Anything else.
    Other,
}

impl Error {
    /// An error that is sent with `code`.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self::of_kind(ErrorKind::Other, code, message)
    }

    /// A plain failure (-32603). For `map_err` on an error of any type.
    pub fn other(cause: impl fmt::Display) -> Self {
        Self::new(ErrorCode::INTERNAL_ERROR, format!("{cause:#}"))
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
        Self::of_kind(ErrorKind::Limit, ErrorCode::LIMIT_EXCEEDED, message)
            .with_data(&serde_json::json!({ "limit": name }))
    }

    /// Attaches details for the peer.
    #[must_use]
    pub fn with_data<T: Serialize + ?Sized>(mut self, data: &T) -> Self {
        self.wire.data = Json::new(data).ok();
        self
    }

    /// What sort of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The JSON-RPC code.
    pub fn code(&self) -> ErrorCode {
        self.wire.code
    }

    /// The message. From a peer it may hold control characters, which `Display` escapes.
    pub fn message(&self) -> &str {
        &self.wire.message
    }

    /// The details, if there are any.
    pub fn data(&self) -> Option<&Json> {
        self.wire.data.as_ref()
    }

    fn of_kind(kind: ErrorKind, code: ErrorCode, message: impl Into<String>) -> Self {
        Self { kind, wire: Box::new(acp_types::Error::new(code, message)) }
    }

    pub(crate) fn from_peer(wire: acp_types::Error) -> Self {
        Self { kind: ErrorKind::Peer, wire: Box::new(wire) }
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
        Self::of_kind(ErrorKind::Cancelled, ErrorCode::REQUEST_CANCELLED, message)
    }

    pub(crate) fn disconnected(cause: impl fmt::Display) -> Self {
        Self::other(cause).with_kind(ErrorKind::Disconnected)
    }

    pub(crate) fn unsupported(capability: &str) -> Self {
        Self::other(format_args!("the peer did not advertise `{capability}`"))
            .with_kind(ErrorKind::Unsupported)
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }

    pub(crate) fn with_code(mut self, code: ErrorCode) -> Self {
        self.wire.code = code;
        self
    }

    /// The error as it is sent, with a message of one short line (RPC-8).
    pub(crate) fn to_wire(&self) -> acp_types::Error {
        let whole = self.message().trim();
        let line: String =
            whole.chars().take_while(|c| !matches!(c, '\n' | '\r')).take(MESSAGE_CHARS).collect();
        let mut wire = acp_types::Error::clone(&self.wire);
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
        let data = self.data().filter(|_| self.kind == ErrorKind::Peer);
        let data = data.map(|data| format!(" ({data})")).unwrap_or_default();
        // A line break in the peer's words could pass for a log line of ours.
        let keep = |c: char| !c.is_control() || (c == '\n' && self.kind != ErrorKind::Peer);
        for c in self.message().chars().chain(data.chars()) {
            if keep(c) { write!(f, "{c}") } else { write!(f, "{}", c.escape_default()) }?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::other(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::other(error)
    }
}

impl From<Box<dyn std::error::Error + Send + Sync>> for Error {
    fn from(error: Box<dyn std::error::Error + Send + Sync>) -> Self {
        Self::other(error)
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
    fn a_peers_words_are_shown_as_text() {
        let wire = acp_types::Error::new(ErrorCode(1), "a\u{1b}[2J\nb").with_data("why");
        assert_eq!(Error::from_peer(wire).to_string(), r#"a\u{1b}[2J\nb ("why")"#);
    }
}
