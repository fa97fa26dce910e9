//! Why an admitted request is not served.

use acp_transport_ws::Refusal;
use axum::http::StatusCode;

const fn refusal(status: StatusCode, reason: &'static str) -> Refusal {
    Refusal { status, reason }
}

pub(super) const BAD_METHOD: Refusal =
    refusal(StatusCode::METHOD_NOT_ALLOWED, "the methods here are GET, POST and DELETE");
pub(super) const NOT_JSON: Refusal =
    refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, "`Content-Type` must be application/json");
pub(super) const NO_EVENTS: Refusal = refusal(
    StatusCode::NOT_ACCEPTABLE,
    "a GET must accept text/event-stream, or ask for a WebSocket",
);
pub(super) const NO_CONNECTION_ID: Refusal = refusal(
    StatusCode::BAD_REQUEST,
    "all but `initialize` needs the `Acp-Connection-Id` that the answer to that has",
);
pub(super) const BAD_SESSION_ID: Refusal =
    refusal(StatusCode::BAD_REQUEST, "`Acp-Session-Id` must be printable ASCII, of at most 1 KiB");
pub(super) const BAD_EVENT_ID: Refusal =
    refusal(StatusCode::BAD_REQUEST, "`Last-Event-ID` is not the id of an event");
pub(super) const BAD_POST_NUMBER: Refusal =
    refusal(StatusCode::BAD_REQUEST, "`Acp-Post` must look like SLOT.NUMBER, with a slot below 16");
pub(super) const NO_MESSAGE: Refusal =
    refusal(StatusCode::BAD_REQUEST, "the body must be one JSON-RPC message");
pub(super) const BROKEN_BODY: Refusal = refusal(StatusCode::BAD_REQUEST, "the body was cut short");
pub(super) const SLOW_BODY: Refusal =
    refusal(StatusCode::REQUEST_TIMEOUT, "the body has stopped coming");
pub(super) const TOO_LARGE: Refusal =
    refusal(StatusCode::PAYLOAD_TOO_LARGE, "the limit `frame_bytes` was reached");
pub(super) const NO_ROOM: Refusal =
    refusal(StatusCode::PAYLOAD_TOO_LARGE, "the limit `server_arriving_bytes` was reached");
pub(super) const HAS_READER: Refusal = refusal(
    StatusCode::CONFLICT,
    "this stream has a reader; send `Last-Event-ID` to take its place",
);
pub(super) const NOT_KEPT: Refusal = refusal(
    StatusCode::GONE,
    "this stream cannot go on from that event; connect again and load the session",
);
pub(super) const TOO_MANY_STREAMS: Refusal = refusal(
    StatusCode::TOO_MANY_REQUESTS,
    "the connection has more streams than the limit `sessions` allows; close some",
);
pub(super) const TOO_MANY_POSTS: Refusal = refusal(
    StatusCode::TOO_MANY_REQUESTS,
    "the limit `server_arriving_bytes` has no room for another request; try again",
);
pub(super) const NO_ANSWER: Refusal =
    refusal(StatusCode::INTERNAL_SERVER_ERROR, "the agent ended before it had answered");
