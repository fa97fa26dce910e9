use std::collections::HashMap;

use acp_types::*;

/// Finds the changes that an agent makes to files without asking, for a client that denies all.
///
/// An agent runs its own tools, so this only learns of a change afterwards, and only if the agent
/// reports it as an edit, a delete or a move.
#[derive(Debug, Default)]
pub struct UnaskedChanges {
    calls: HashMap<ToolCallId, Call>,
}

#[derive(Debug, Default)]
struct Call {
    title: Option<String>,
    is_change: bool,
    was_asked: bool,
}

impl UnaskedChanges {
    /// Takes note of a permission request.
    pub fn note_question(&mut self, request: &RequestPermissionRequest) {
        self.calls.entry(request.tool_call.tool_call_id.clone()).or_default().was_asked = true;
    }

    /// Takes note of an update of a running turn. If it completes a change that nobody was asked
    /// about, returns that call's title.
    pub fn note_update(&mut self, update: &SessionUpdate) -> Option<String> {
        let (id, title, kind, status) = match update {
            SessionUpdate::ToolCall(it) => {
                (&it.tool_call_id, Some(&it.title), &it.kind, &it.status)
            }
            SessionUpdate::ToolCallUpdate(it) => {
                (&it.tool_call_id, it.title.as_ref(), &it.kind, &it.status)
            }
            _ => return None,
        };
        let call = self.calls.entry(id.clone()).or_default();
        call.title = title.filter(|title| !title.is_empty()).cloned().or(call.title.take());
        call.is_change |= matches!(kind, Some(ToolKind::Edit | ToolKind::Delete | ToolKind::Move));
        // A call that was asked about is remembered, since its end may be reported twice.
        if call.was_asked
            || !matches!(status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed))
        {
            return None;
        }
        let call = self.calls.remove(id)?;
        (call.is_change && *status == Some(ToolCallStatus::Completed))
            .then(|| call.title.unwrap_or_else(|| id.to_string()))
    }
}
