//! The names in the protocol's unstable schemas that `acp-types` has no types for, in one version or in
//! both. They are the protocol's own, so a peer that uses them has invented nothing.

const MEMBERS: &[(&str, &[&str])] = &[
    ("AgentCapabilities", &["providers", "quota"]),
    ("ClientCapabilities", &["session"]),
    ("ClientSessionCapabilities", &["cursors", "promptSuggestions"]),
    ("IdleStateUpdate", &["usage"]),
    ("ListSessionsRequest", &["archived"]),
    ("LoadSessionRequest", &["configOptions"]),
    ("McpCapabilities", &["acp"]),
    ("NewSessionRequest", &["configOptions"]),
    ("PromptCapabilities", &["skill"]),
    ("ResumeSessionRequest", &["configOptions"]),
    ("SessionCapabilities", &["archive", "fork", "options", "status"]),
    ("SessionInfo", &["archived"]),
];

const METHODS: &[&str] = &[
    "mcp/message",
    "providers/disable",
    "providers/list",
    "providers/set",
    "proxy/initialize",
    "proxy/successor",
    "quota/status",
    "quota/status_update",
    "session/archive",
    "session/options",
    "session/status",
    "session/unarchive",
];

const UPDATES: &[&str] = &["cursor_update", "prompt_suggestions_update", "token_usage"];

pub(super) fn has_member(type_name: &str, member: &str) -> bool {
    MEMBERS.iter().any(|(name, members)| *name == type_name && members.contains(&member))
}

pub(crate) fn has_method(name: &str) -> bool {
    METHODS.contains(&name)
}

pub(crate) fn has_update(kind: &str) -> bool {
    UPDATES.contains(&kind)
}
