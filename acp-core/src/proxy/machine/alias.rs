//! The ids that a relay makes up.
//!
//! Each peer has one counterpart, so a request can keep its id and its frame can pass as it is. The
//! exception is an id that the relay has answered itself. The sender may then use it again, while
//! the receiver still owes the first answer, which would pass for the second. Such a request travels
//! under an alias.

use acp_types::RequestId;
use serde_json::value::RawValue;

use super::members;
use crate::error::{Error, Result};
use crate::rpc::{self, Message, Payload};

const PREFIX: &str = "proxy-";
/// The member by which an elicitation names the request that it is part of.
const SCOPE: &str = "requestId";

pub(super) fn id(number: i64) -> RequestId {
    RequestId::String(format!("{PREFIX}{number}").into())
}

/// The number of `id`, if it has the form of an alias.
pub(super) fn number(id: &RequestId) -> Option<i64> {
    let RequestId::String(id) = id else { return None };
    id.strip_prefix(PREFIX)?.parse().ok()
}

/// The request or response in `frame`, under another id.
pub(super) fn with_id(frame: &str, id: &RequestId) -> Result<String> {
    fn raw(payload: Payload<'_>) -> Result<&RawValue> {
        Ok(serde_json::from_str(payload.as_str())?)
    }
    match Message::parse(frame.as_bytes()).map_err(|malformed| malformed.error)? {
        Message::Request { method, params, .. } => rpc::request(id, &method, raw(params)?),
        Message::Response { result: Ok(result), .. } => Ok(rpc::response(id, raw(result)?)),
        Message::Response { result: Err(error), .. } => Ok(rpc::failure(id, &error)),
        Message::Notification { .. } => Err(Error::other("a notification has no id")),
    }
}

/// The request that the elicitation in `frame` is part of.
pub(super) fn scope(frame: &str) -> Option<RequestId> {
    members::get(frame, SCOPE)
}

/// The elicitation in `frame`, as part of another request.
pub(super) fn with_scope(frame: &str, scope: &RequestId) -> Result<String> {
    members::with(frame, SCOPE, scope)
}
