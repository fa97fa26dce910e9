//! Where the types depart from a literal reading of the schema. Fields are `Type.wireName`.

/// JSON-RPC envelopes and custom methods, which `acp-core` handles without a type for each.
pub(crate) const DROPPED: &[&str] = &[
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

/// Variants of the baseline that the newer schema narrows, and that were never read more widely: an
/// option of the type `boolean` can no longer be set with a string.
pub(super) const NARROWED: &[&str] = &["SetSessionConfigOptionRequest.value_id"];

/// Definitions whose Rust types are written by hand.
pub(super) const HAND_WRITTEN: &[&str] = &["ErrorCode", "ProtocolVersion", "RequestId"];

/// For a definition that is both a struct and a union: the field and type that hold the union.
pub(super) const SPLIT: &[(&str, &str, &str)] = &[
    ("CreateElicitationRequest", "mode", "ElicitationMode"),
    ("CreateElicitationResponse", "action", "ElicitationAction"),
    ("DiffChange", "operation", "DiffOperation"),
    ("ElicitationFormMode", "scope", "ElicitationScope"),
    ("ElicitationUrlMode", "scope", "ElicitationScope"),
    ("SessionConfigOption", "kind", "SessionConfigKind"),
    ("SetSessionConfigOptionRequest", "value", "SessionConfigValue"),
];

/// For a struct whose union only lists the values of one of its members: that member, and the enum
/// of those values. What a variant adds becomes an optional member of the struct.
pub(super) const FOLDED: &[(&str, &str, &str)] =
    &[("IdleStateUpdate", "stopReason", "IdleStopReason")];

/// Names for the union variants that the schema writes inline.
pub(super) const INLINE_VARIANTS: &[(&str, &str)] = &[
    ("ElicitationAction.cancel", "ElicitationCancelAction"),
    ("ElicitationAction.decline", "ElicitationDeclineAction"),
    ("RequestPermissionOutcome.cancelled", "CancelledPermissionOutcome"),
    ("SessionConfigValue.boolean", "BooleanConfigValue"),
    ("SessionConfigValue.id", "SelectConfigValue"),
    ("SessionConfigValue.value_id", "SelectConfigValue"),
];

/// Unions whose untagged variant also takes every unknown tag (CONF-12).
pub(super) const ABSORBS_UNKNOWN_TAGS: &[&str] = &["SessionConfigValue"];

/// Unions whose untagged variant is known by a member of its own, whatever tag stands beside it.
pub(super) const KNOWN_BY_MEMBER: &[(&str, &str)] = &[("MultiSelectItems", "anyOf")];

/// Fields that decide what runs. Nothing in them is repaired, whatever the schema marks (RPC-12).
pub(super) const STRICT: &[&str] = &[
    "CreateTerminalRequest.args",
    "CreateTerminalRequest.cwd",
    "CreateTerminalRequest.env",
    "CreateTerminalRequest.outputByteLimit",
    "ForkSessionRequest.additionalDirectories",
    "ForkSessionRequest.mcpServers",
    "ForkSessionRequest.systemPrompt",
    "LoadSessionRequest.additionalDirectories",
    "LoadSessionRequest.mcpServers",
    "LoadSessionRequest.systemPrompt",
    "NewSessionRequest.additionalDirectories",
    "NewSessionRequest.mcpServers",
    "NewSessionRequest.systemPrompt",
    "ReadTextFileRequest.limit",
    "ReadTextFileRequest.line",
    "RequestPermissionRequest.subject",
    "RequestPermissionRequest.toolCall",
    "ResumeSessionRequest.additionalDirectories",
    "ResumeSessionRequest.mcpServers",
    "ResumeSessionRequest.replayFrom",
    "ResumeSessionRequest.systemPrompt",
];

/// Lists that are the point of their message. Any other list may be absent or null.
pub(super) const ESSENTIAL_LISTS: &[&str] = &[
    "Diff.changes",
    "PromptRequest.prompt",
    "RequestPermissionRequest.options",
    "SteeringRequest.prompt",
    "StringMultiSelectItems.enum",
    "SystemPrompt.content",
    "TitledMultiSelectItems.anyOf",
];

/// Names with values. A list of them may also be written as an object.
pub(super) const PAIRS: &[&str] = &["EnvVariable", "HttpHeader"];

/// Required text that only informs, which peers leave out. It then reads as empty.
pub(super) const INFORMATIONAL: &[&str] =
    &["AvailableCommand.description", "Implementation.version", "ToolCall.title"];

/// Fields where null clears a value and absence keeps it (LIST-5).
pub(super) const PATCHES: &[&str] = &["SessionInfoUpdate.title", "SessionInfoUpdate.updatedAt"];

/// Types in which that holds for every optional field, `_meta` too.
pub(super) const UPSERTS: &[&str] = &["CompactionUpdate", "SessionMessage", "SubagentUpdate"];

/// Rare fields that would otherwise make every `SessionUpdate` or every turn's answer larger.
pub(super) const BOXED: &[&str] = &["IdleStateUpdate.error", "PromptResponse.usage"];

/// Fields that `Debug` hides: secrets (GAP-21), and who a user is.
pub(super) const SECRETS: &[&str] = &[
    "AuthAccount.email",
    "AuthAccount.name",
    "AuthAccount.organization",
    "AuthMethodTerminal.env",
    "EnvVariable.value",
    "HttpHeader.value",
];

/// Whether a string field, or a list of strings, holds file paths.
pub(super) fn is_path(field: &str) -> bool {
    field == "McpServerStdio.command"
        || [".path", ".oldPath", ".cwd", ".additionalDirectories"]
            .iter()
            .any(|name| field.ends_with(name))
}

/// What holds for version 2 alone. The lists above hold for both versions.
pub(crate) mod v2 {
    /// Definitions that only give a name to a string or to free-form JSON. Version 1 has those inline.
    pub(crate) const INLINED: &[&str] =
        &["AbsolutePath", "ErrorData", "MediaType", "SessionListCursor"];

    /// As [`UPSERTS`](super::UPSERTS).
    pub(crate) const UPSERTS: &[&str] = &[
        "AgentMessage",
        "AgentThought",
        "SessionInfoUpdate",
        "TerminalUpdate",
        "ToolCallUpdate",
        "UsageUpdate",
        "UserMessage",
    ];

    /// Types that differ by so little that version 1's keeps the difference among its unknown members. A
    /// second one would double every type that holds it.
    pub(crate) const SHARED_ANYWAY: &[&str] = &[
        // It gains `_meta`.
        "CancelledPermissionOutcome",
        // It may be any JSON, which fits no field that a form can have.
        "ElicitationContentValue",
        // Its `type` and `properties` become required, and were always written.
        "ElicitationSchema",
        // It gains `icons`.
        "ResourceLink",
        // It loses `pattern`.
        "StringPropertySchema",
    ];
}
