//! Replaces the values that no schema defines, for a client that knows only the baseline.
//!
//! An agent has such values only if it relays them. That schema has no room for them, so a strict client
//! would drop the whole frame.

use acp_types::*;

/// Whether [`mend`] would change `update`.
pub(super) fn has_unknown(update: &SessionUpdate) -> bool {
    match update {
        SessionUpdate::ToolCall(call) => has_unknown_parts(&call.content, &call.kind, &call.status),
        SessionUpdate::ToolCallUpdate(call) => {
            has_unknown_parts(call.content.as_deref().unwrap_or_default(), &call.kind, &call.status)
        }
        SessionUpdate::Plan(plan) => plan.entries.iter().any(|entry| {
            matches!(entry.status, PlanEntryStatus::Unknown(_))
                || matches!(entry.priority, PlanEntryPriority::Unknown(_))
        }),
        SessionUpdate::AvailableCommandsUpdate(update) => update
            .available_commands
            .iter()
            .any(|it| it.input.as_ref().is_some_and(is_unknown_input)),
        other => is_unknown_whole(other),
    }
}

/// `None` if nothing of `update` is left.
pub(super) fn mend(mut update: SessionUpdate) -> Option<SessionUpdate> {
    match &mut update {
        SessionUpdate::ToolCall(call) => {
            mend_parts(Some(&mut call.content), &mut call.kind, &mut call.status);
        }
        SessionUpdate::ToolCallUpdate(call) => {
            mend_parts(call.content.as_mut(), &mut call.kind, &mut call.status);
        }
        SessionUpdate::Plan(plan) => plan.entries.iter_mut().for_each(mend_entry),
        SessionUpdate::AvailableCommandsUpdate(update) => {
            for command in &mut update.available_commands {
                command.input.take_if(|input| is_unknown_input(input));
            }
        }
        other if is_unknown_whole(other) => return None,
        _ => {}
    }
    Some(update)
}

/// An option of an unknown kind is left out, since any known kind might misstate what it does.
pub(super) fn mend_question(request: &mut RequestPermissionRequest) {
    let call = &mut request.tool_call;
    mend_parts(call.content.as_mut(), &mut call.kind, &mut call.status);
    request.options.retain(|option| !matches!(option.kind, PermissionOptionKind::Unknown(_)));
}

fn is_unknown_whole(update: &SessionUpdate) -> bool {
    match update {
        SessionUpdate::UserMessageChunk(chunk)
        | SessionUpdate::AgentMessageChunk(chunk)
        | SessionUpdate::AgentThoughtChunk(chunk) => {
            matches!(chunk.content, ContentBlock::Unknown(_))
        }
        other => matches!(other, SessionUpdate::Unknown(_)),
    }
}

fn is_unknown_input(input: &AvailableCommandInput) -> bool {
    matches!(input, AvailableCommandInput::Unknown(_))
}

fn is_unknown_content(item: &ToolCallContent) -> bool {
    match item {
        ToolCallContent::Content(item) => matches!(item.content, ContentBlock::Unknown(_)),
        other => matches!(other, ToolCallContent::Unknown(_)),
    }
}

fn has_unknown_parts(
    content: &[ToolCallContent],
    kind: &Option<ToolKind>,
    status: &Option<ToolCallStatus>,
) -> bool {
    matches!(kind, Some(ToolKind::Unknown(_)))
        || matches!(status, Some(ToolCallStatus::Unknown(_)))
        || content.iter().any(is_unknown_content)
}

fn mend_parts(
    content: Option<&mut Vec<ToolCallContent>>,
    kind: &mut Option<ToolKind>,
    status: &mut Option<ToolCallStatus>,
) {
    content.into_iter().for_each(|content| content.retain(|item| !is_unknown_content(item)));
    if let Some(ToolKind::Unknown(_)) = kind {
        *kind = Some(ToolKind::Other);
    }
    status.take_if(|status| matches!(status, ToolCallStatus::Unknown(_)));
}

fn mend_entry(entry: &mut PlanEntry) {
    if let PlanEntryStatus::Unknown(_) = entry.status {
        entry.status = PlanEntryStatus::Pending;
    }
    if let PlanEntryPriority::Unknown(_) = entry.priority {
        entry.priority = PlanEntryPriority::Medium;
    }
}
