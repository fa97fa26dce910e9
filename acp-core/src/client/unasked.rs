use std::collections::HashMap;

use acp_types::*;

/// Finds the changes that an agent makes to files without asking, for a client that denies all.
///
/// An agent runs its own tools, so this only learns of a change afterwards, and only if the agent
/// reports it as an edit, a delete or a move, or shows its diff.
#[derive(Debug, Default)]
pub struct UnaskedChanges {
    calls: HashMap<ToolCallId, Call>,
}

#[derive(Debug, Default)]
struct Call {
    title: Option<String>,
    is_change: bool,
    is_completed: bool,
    has_ended: bool,
    /// It was asked about, or has been reported.
    is_known: bool,
}

impl UnaskedChanges {
    /// Takes note of a permission request.
    pub fn note_question(&mut self, request: &RequestPermissionRequest) {
        let call = self.calls.entry(request.tool_call.tool_call_id.clone()).or_default();
        (call.is_known, call.has_ended) = (true, false);
    }

    /// Takes note of an update of a running turn. If it completes a change that nobody was asked
    /// about, returns that call's title.
    pub fn note_update(&mut self, update: &SessionUpdate) -> Option<String> {
        let (id, title, kind, status, content) = match update {
            SessionUpdate::ToolCall(it) => {
                (&it.tool_call_id, Some(&it.title), &it.kind, &it.status, Some(&it.content))
            }
            SessionUpdate::ToolCallUpdate(it) => {
                (&it.tool_call_id, it.title.as_ref(), &it.kind, &it.status, it.content.as_ref())
            }
            _ => return None,
        };
        let call = self.calls.entry(id.clone()).or_default();
        let title = title.filter(|title| !title.is_empty());
        let ends = matches!(status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed));
        // Some agents use an id again, and some report one end twice.
        let is_another = !ends || title.is_some_and(|title| Some(title) != call.title.as_ref());
        if call.has_ended && matches!(update, SessionUpdate::ToolCall(_)) && is_another {
            *call = Call::default();
        }
        call.title = title.cloned().or(call.title.take());
        call.has_ended |= ends;
        call.is_completed |= *status == Some(ToolCallStatus::Completed);
        call.is_change |= matches!(kind, Some(ToolKind::Edit | ToolKind::Delete | ToolKind::Move))
            || content.into_iter().flatten().any(|it| matches!(it, ToolCallContent::Diff(_)));
        let is_news = call.is_change && call.is_completed && !call.is_known;
        call.is_known |= is_news;
        is_news.then(|| call.title.clone().unwrap_or_else(|| id.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn completed(id: &str, title: &str) -> ToolCall {
        ToolCall::new(id, title).with_status(ToolCallStatus::Completed)
    }

    #[test]
    fn a_change_is_found_by_a_late_kind_by_its_diff_and_under_an_id_that_was_used_before() {
        let mut changes = UnaskedChanges::default();
        changes.note_question(&RequestPermissionRequest::new("s", ToolCallUpdate::new("3"), []));
        let updates: [SessionUpdate; 6] = [
            completed("1", "late").into(),
            ToolCallUpdate::new("1").with_kind(ToolKind::Edit).into(),
            completed("2", "diff").with_content([Diff::new("/a", "").into()]).into(),
            completed("3", "asked").with_kind(ToolKind::Edit).into(),
            completed("3", "asked").with_kind(ToolKind::Edit).into(),
            completed("3", "again").with_kind(ToolKind::Delete).into(),
        ];
        let found: Vec<_> = updates.iter().filter_map(|it| changes.note_update(it)).collect();
        assert_eq!(found, ["late", "diff", "again"]);
    }
}
