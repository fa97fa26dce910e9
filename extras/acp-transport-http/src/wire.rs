//! What both sides must agree on. The page on Streamable HTTP in the project's docs describes it.

use acp_core::streams::MOST_ID_BYTES;
use acp_core::types::SessionId;
use acp_transport_ws::extend::tokens;
use hyper::header::{HeaderMap, HeaderName};

pub(crate) const SESSION_ID: HeaderName = HeaderName::from_static("acp-session-id");
pub(crate) const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
/// On a resumable connection, `SLOT.NUMBER`. A slot has one POST at a time and its numbers only grow, so the
/// server can tell a repeat by remembering one number for each.
pub(crate) const POST_NUMBER: HeaderName = HeaderName::from_static("acp-post");
pub(crate) const POST_SLOTS: usize = 16;

pub(crate) const JSON: &str = "application/json";
pub(crate) const EVENT_STREAM: &str = "text/event-stream";

/// A comment by which the server asks the client of a resumable connection to acknowledge its events.
pub(crate) const ACKNOWLEDGE: &str = "acp-ack";
/// A comment that ends a stream together with its connection. The reason may follow.
pub(crate) const LAST: &str = "acp-last";

/// A session's stream, or else the connection's own.
pub(crate) type StreamKey = Option<SessionId>;

/// Whether every client can put this id in a header, and have it arrive unchanged. The frames of any other
/// session go on the connection's stream.
pub(crate) fn can_have_stream(session: &SessionId) -> bool {
    let id = session.as_str();
    (1..=MOST_ID_BYTES).contains(&id.len())
        && id.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && id.trim_ascii() == id
}

/// Whether the header `name` lists `media_type`, with any parameters.
pub(crate) fn lists_type(headers: &HeaderMap, name: HeaderName, media_type: &str) -> bool {
    let mut listed = tokens(headers, name).filter_map(|item| item.split(';').next());
    listed.any(|item| item.trim_end().eq_ignore_ascii_case(media_type))
}
