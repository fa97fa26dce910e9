//! The ids that a relay makes up.
//!
//! Each peer has one counterpart, so a request can keep its id and its frame can pass as it is. The
//! exception is an id that the relay has answered itself. The sender may then use it again, while
//! the receiver still owes the first answer, which would pass for the second. Such a request travels
//! under an alias.

use std::collections::BTreeMap;

use acp_types::{Json, Method, RequestId};
use serde_json::value::RawValue;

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
    elicitation(frame).ok()?.1.get(SCOPE)?.parse().ok()
}

/// The elicitation in `frame`, as part of another request.
pub(super) fn with_scope(frame: &str, scope: &RequestId) -> Result<String> {
    let (id, mut members) = elicitation(frame)?;
    members.insert(SCOPE.to_owned(), Json::new(scope)?);
    rpc::request(&id, Method::ElicitationCreate.name(), &members)
}

/// The id and the params. Each member stays text, so that a form keeps the order of its fields.
fn elicitation(frame: &str) -> Result<(RequestId, BTreeMap<String, Json>)> {
    match Message::parse(frame.as_bytes()).map_err(|malformed| malformed.error)? {
        Message::Request { id, params, .. } => Ok((id, params.parse()?)),
        _ => Err(Error::other("an elicitation is a request")),
    }
}
