//! Where the types depart from a literal reading of the schema. Fields are `Type.wireName`.

/// JSON-RPC envelopes and custom methods, which `acp-core` handles without a type for each.
pub(super) const DROPPED: &[&str] = &[
    "AgentNotification",
    "AgentRequest",
    "AgentResponse",
    "ClientNotification",
    "ClientRequest",
    "ClientResponse",
    "ExtNotification",
    "ExtRequest",
    "ExtResponse",
];

/// Definitions whose Rust types are written by hand.
pub(super) const HAND_WRITTEN: &[&str] = &["ErrorCode", "ProtocolVersion", "RequestId"];

/// For a definition that is both a struct and a union: the field and type that hold the union.
pub(super) const SPLIT: &[(&str, &str, &str)] = &[
    ("SessionConfigOption", "kind", "SessionConfigKind"),
    ("SetSessionConfigOptionRequest", "value", "SessionConfigValue"),
];

/// Names for the union variants that the schema writes inline.
pub(super) const INLINE_VARIANTS: &[(&str, &str)] = &[
    ("RequestPermissionOutcome.cancelled", "CancelledPermissionOutcome"),
    ("SessionConfigValue.boolean", "BooleanConfigValue"),
    ("SessionConfigValue.value_id", "SelectConfigValue"),
];

/// Unions whose untagged variant also takes every unknown tag (CONF-12).
pub(super) const ABSORBS_UNKNOWN_TAGS: &[&str] = &["SessionConfigValue"];

/// Fields that decide what runs. Nothing in them is repaired, whatever the schema marks (RPC-12).
pub(super) const STRICT: &[&str] = &[
    "CreateTerminalRequest.args",
    "CreateTerminalRequest.cwd",
    "CreateTerminalRequest.env",
    "CreateTerminalRequest.outputByteLimit",
    "LoadSessionRequest.additionalDirectories",
    "LoadSessionRequest.mcpServers",
    "NewSessionRequest.additionalDirectories",
    "NewSessionRequest.mcpServers",
    "ReadTextFileRequest.limit",
    "ReadTextFileRequest.line",
    "RequestPermissionRequest.toolCall",
    "ResumeSessionRequest.additionalDirectories",
    "ResumeSessionRequest.mcpServers",
];

/// Lists that are the point of their message. Any other list may be absent or null.
pub(super) const ESSENTIAL_LISTS: &[&str] =
    &["PromptRequest.prompt", "RequestPermissionRequest.options"];

/// Names with values. A list of them may also be written as an object.
pub(super) const PAIRS: &[&str] = &["EnvVariable", "HttpHeader"];

/// Required text that only informs, which peers leave out. It then reads as empty.
pub(super) const INFORMATIONAL: &[&str] =
    &["AvailableCommand.description", "Implementation.version", "ToolCall.title"];

/// Fields where null clears a value and absence keeps it (LIST-5).
pub(super) const PATCHES: &[&str] = &["SessionInfoUpdate.title", "SessionInfoUpdate.updatedAt"];

/// Fields that `Debug` hides (GAP-21).
pub(super) const SECRETS: &[&str] = &["EnvVariable.value", "HttpHeader.value"];

/// Whether a string field, or a list of strings, holds file paths.
pub(super) fn is_path(field: &str) -> bool {
    field == "McpServerStdio.command"
        || [".path", ".cwd", ".additionalDirectories"].iter().any(|name| field.ends_with(name))
}
