//! The part of a permission request that every version of the protocol has.

use acp_types::{PermissionOption, RequestPermissionRequest, ToolCallUpdate};
use serde::Deserialize;
use serde_json::Value;

/// A request with the options in `params` and nothing else of them, which is enough to choose an answer.
pub(crate) fn choices(params: &Value) -> Option<RequestPermissionRequest> {
    let options = Vec::<PermissionOption>::deserialize(&params["options"]).ok()?;
    Some(RequestPermissionRequest::new("", ToolCallUpdate::new(""), options))
}
