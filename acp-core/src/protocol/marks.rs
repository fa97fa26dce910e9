//! What this library tells its peers in `_meta`. Most marks are just `true`.

use std::collections::BTreeMap;

use acp_types::{Json, Meta, ToolCallContent};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// In the answer to an opening: the history lacks part of a turn.
pub(crate) const INCOMPLETE: &str = "acp-core/incomplete";
/// In the answer to an opening: the client has joined a turn.
pub(crate) const TURN_RUNNING: &str = "acp-core/turnRunning";
/// In an agent's capabilities: this client's turns run on when it leaves.
pub(crate) const KEEPS_TURNS: &str = "acp-core/keepsTurns";
/// On a terminal in a tool call: it runs on the agent's machine, and so is no terminal of the client's.
pub(crate) const AGENTS_TERMINAL: &str = "acp-core/agentsTerminal";
/// On a diff: the change of version 2 that it is part of, if that is not to add or to modify a text.
#[cfg(feature = "v2")]
pub(crate) const FILE_CHANGE: &str = "acp-core/fileChange";
/// In an agent's MCP capabilities: it takes no servers on stdio, which only version 2 can say.
pub(crate) const LACKS_STDIO: &str = "acp-core/lacksStdio";
/// On a diff that has only part of its file: the numbers of its first old line and its first new one.
pub(crate) const FIRST_LINES: &str = "acp-core/firstLines";

fn members(meta: Option<&Meta>) -> BTreeMap<String, Json> {
    meta.and_then(|meta| meta.parse().ok()).unwrap_or_default()
}

pub(crate) fn has(meta: Option<&Meta>, mark: &str) -> bool {
    members(meta).get(mark).is_some_and(|value| value.as_str() == "true")
}

pub(crate) fn value<T: DeserializeOwned>(meta: Option<&Meta>, mark: &str) -> Option<T> {
    members(meta).get(mark)?.parse().ok()
}

pub(crate) fn add(meta: &mut Option<Meta>, mark: &str) {
    set(meta, mark, &true);
}

pub(crate) fn set(meta: &mut Option<Meta>, mark: &str, value: &impl Serialize) {
    let mut members = members(meta.as_ref());
    members.extend(Json::new(value).map(|value| (mark.to_owned(), value)));
    *meta = Meta::new(&members).ok();
}

pub(crate) fn remove(meta: &mut Option<Meta>, mark: &str) {
    let mut members = members(meta.as_ref());
    if members.remove(mark).is_some() {
        *meta = Meta::new(&members).ok().filter(|_| !members.is_empty());
    }
}

/// `meta` with each member of `patch` in place of its own, and without those that are null there.
#[cfg(feature = "v2")]
pub(crate) fn patched(meta: &Meta, patch: &Meta) -> Option<Meta> {
    let mut whole = members(Some(meta));
    whole.extend(members(Some(patch)));
    whole.retain(|_, value| value.as_str() != "null");
    Meta::new(&whole).ok()
}

pub(crate) fn is_agents_terminal(item: &ToolCallContent) -> bool {
    matches!(item, ToolCallContent::Terminal(terminal) if has(terminal.meta.as_ref(), AGENTS_TERMINAL))
}
