//! Reads or replaces one member of a request's params.

use std::borrow::Cow;
use std::collections::BTreeMap;

use acp_types::{Json, RequestId};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::rpc::{self, Message};

pub(super) fn get<T: DeserializeOwned>(frame: &str, name: &str) -> Option<T> {
    parts(frame).ok()?.2.get(name)?.parse().ok()
}

pub(super) fn with(frame: &str, name: &str, value: &impl Serialize) -> Result<String> {
    let (id, method, mut members) = parts(frame)?;
    members.insert(name.to_owned(), Json::new(value)?);
    rpc::request(&id, &method, &members)
}

/// The id, the method and the params. Each member stays text, so that a form keeps the order of its fields.
fn parts(frame: &str) -> Result<(RequestId, Cow<'_, str>, BTreeMap<String, Json>)> {
    match Message::parse(frame.as_bytes()).map_err(|malformed| malformed.error)? {
        Message::Request { id, method, params } => Ok((id, method, params.parse()?)),
        _ => Err(Error::other("the frame is no request")),
    }
}
