//! The ids that a relay makes up.
//!
//! Each peer has one counterpart, so a request can keep its id and its frame can pass as it is. The
//! exception is an id that the relay has answered itself. The sender may then use it again, while
//! the receiver still owes the first answer, which would pass for the second. Such a request travels
//! under an alias.

use acp_types::RequestId;
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::rpc::{self, Message, Payload};

const PREFIX: &str = "proxy-";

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
