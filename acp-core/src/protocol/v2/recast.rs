//! Between two types that differ in Rust and agree on the wire.

use acp_types::{Json, Patch};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Result;

/// Goes by way of JSON, so a member that only one of the types has is kept as an unknown one. That
/// is too slow for text and tool calls, and right for all that is small and rare.
pub(super) fn recast<T: DeserializeOwned>(value: &impl Serialize) -> Result<T> {
    Ok(Json::new(value)?.parse()?)
}

/// A member of version 1, whose absence leaves things as they are.
pub(super) fn to_patch<T>(value: Option<T>) -> Patch<T> {
    value.map_or(Patch::Keep, Patch::Set)
}

/// Version 1 cannot clear a member, so it is given the value that means nothing.
pub(super) fn from_patch<T>(patch: Patch<T>, nothing: impl FnOnce() -> T) -> Option<T> {
    match patch {
        Patch::Keep => None,
        Patch::Clear => Some(nothing()),
        Patch::Set(value) => Some(value),
    }
}
