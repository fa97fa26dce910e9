//! What this library tells its peers in `_meta`, as members that are `true`.

use std::collections::BTreeMap;

use acp_types::{Json, Meta};

/// In the answer to an opening: the history lacks part of a turn.
pub(crate) const INCOMPLETE: &str = "acp-core/incomplete";
/// In the answer to an opening: the client has joined a turn.
pub(crate) const TURN_RUNNING: &str = "acp-core/turnRunning";
/// In an agent's capabilities: this client's turns run on when it leaves.
pub(crate) const KEEPS_TURNS: &str = "acp-core/keepsTurns";

fn members(meta: Option<&Meta>) -> BTreeMap<String, Json> {
    meta.and_then(|meta| meta.parse().ok()).unwrap_or_default()
}

pub(crate) fn has(meta: Option<&Meta>, mark: &str) -> bool {
    members(meta).get(mark).is_some_and(|value| value.as_str() == "true")
}

pub(crate) fn add(meta: &mut Option<Meta>, mark: &str) {
    let mut members = members(meta.as_ref());
    members.extend(Json::new(&true).map(|value| (mark.to_owned(), value)));
    *meta = Meta::new(&members).ok();
}
