//! Tool calls and the questions about them, in both directions.

use acp_types::*;

use super::git_patch::{read_diff, write_diff};
use super::recast::{from_patch, recast, to_patch};
use crate::protocol::markdown;
use crate::protocol::marks::{self, AGENTS_TERMINAL};
use crate::protocol::ongoing::cancelled;

// Of a permission request. In the type of version 1, they are among the unknown members.
pub(crate) const TITLE: &str = "title";
pub(crate) const DESCRIPTION: &str = "description";
const SUBJECT: &str = "subject";

/// A new call as an update, without its content.
pub(super) fn outline(call: &ToolCall) -> ToolCallUpdate {
    let mut update = ToolCallUpdate::new(&call.tool_call_id).with_title(&call.title);
    (update.name, update.kind, update.status) =
        (call.name.clone(), call.kind.clone(), call.status.clone());
    update.locations = Some(call.locations.clone()).filter(|locations| !locations.is_empty());
    (update.raw_input, update.raw_output) = (call.raw_input.clone(), call.raw_output.clone());
    (update.meta, update.unknown) = (call.meta.clone(), call.unknown.clone());
    update
}

/// All of `update` but its content, which may not have to be sent whole.
pub(super) fn write_call(update: &ToolCallUpdate) -> v2::ToolCallUpdate {
    let mut call = v2::ToolCallUpdate::new(&update.tool_call_id);
    (call.title, call.name) = (to_patch(update.title.clone()), to_patch(update.name.clone()));
    (call.kind, call.locations) =
        (to_patch(update.kind.clone()), to_patch(update.locations.clone()));
    (call.raw_input, call.raw_output) =
        (to_patch(update.raw_input.clone()), to_patch(update.raw_output.clone()));
    call.status = to_patch(update.status.as_ref().and_then(|status| recast(status).ok()));
    (call.meta, call.unknown) = (to_patch(update.meta.clone()), update.unknown.clone());
    call
}

pub(super) fn write_content(item: &ToolCallContent) -> Option<v2::ToolCallContent> {
    Some(match item {
        ToolCallContent::Content(it) => it.clone().into(),
        ToolCallContent::Diff(it) => write_diff(it).into(),
        ToolCallContent::Terminal(it) => {
            let mut terminal = it.clone();
            marks::remove(&mut terminal.meta, AGENTS_TERMINAL);
            terminal.into()
        }
        ToolCallContent::Session(it) => it.clone().into(),
        ToolCallContent::Unknown(it) => v2::ToolCallContent::Unknown(it.clone()),
        _ => return None,
    })
}

pub(super) fn write_contents(content: &[ToolCallContent]) -> Vec<v2::ToolCallContent> {
    content.iter().filter_map(write_content).collect()
}

/// All but its `_meta`, which is a patch of what the call had before.
pub(super) fn read_call(call: v2::ToolCallUpdate) -> ToolCallUpdate {
    let mut update = ToolCallUpdate::new(call.tool_call_id);
    (update.title, update.name) =
        (from_patch(call.title, String::new), from_patch(call.name, String::new));
    update.kind = from_patch(call.kind, || ToolKind::Other);
    update.locations = from_patch(call.locations, Vec::new);
    // Version 1 has no value that clears these two.
    call.raw_input.apply(&mut update.raw_input);
    call.raw_output.apply(&mut update.raw_output);
    update.status = from_patch(call.status, || v2::ToolCallStatus::Pending).and_then(read_status);
    update.content = from_patch(call.content, Vec::new)
        .map(|all| all.into_iter().flat_map(read_content).collect());
    update.unknown = call.unknown;
    update
}

fn read_status(status: v2::ToolCallStatus) -> Option<ToolCallStatus> {
    Some(match status {
        v2::ToolCallStatus::Pending => ToolCallStatus::Pending,
        v2::ToolCallStatus::InProgress | v2::ToolCallStatus::Paused => ToolCallStatus::InProgress,
        v2::ToolCallStatus::Completed => ToolCallStatus::Completed,
        v2::ToolCallStatus::Failed => ToolCallStatus::Failed,
        v2::ToolCallStatus::Cancelled => cancelled(),
        other => recast(&other).ok()?,
    })
}

pub(super) fn read_content(item: v2::ToolCallContent) -> Vec<ToolCallContent> {
    vec![match item {
        v2::ToolCallContent::Content(it) => it.into(),
        v2::ToolCallContent::Diff(it) => {
            return read_diff(it).into_iter().map(Into::into).collect();
        }
        v2::ToolCallContent::Terminal(it) => it.into(),
        v2::ToolCallContent::Session(it) => it.into(),
        v2::ToolCallContent::Unknown(it) => ToolCallContent::Unknown(it),
        _ => return Vec::new(),
    }]
}

pub(super) fn write_question(
    mut request: RequestPermissionRequest,
) -> v2::RequestPermissionRequest {
    let mut take = |name| request.unknown.remove(name);
    let (title, description, subject) = (take(TITLE), take(DESCRIPTION), take(SUBJECT));
    let call = &request.tool_call;
    let title = title.and_then(|title| title.parse().ok()).or(call.title.clone());
    let title = title.unwrap_or_else(|| "Allow this tool call?".to_owned());
    let mut question =
        v2::RequestPermissionRequest::new(request.session_id, title, request.options);
    question.description = description.and_then(|description| description.parse().ok());
    question.subject = subject.and_then(|subject| subject.parse().ok()).unwrap_or_else(|| {
        let mut subject = write_call(call);
        subject.content = to_patch(call.content.as_deref().map(write_contents));
        Some(v2::ToolCallPermissionSubject::new(subject).into())
    });
    (question.meta, question.unknown) = (request.meta, request.unknown);
    question
}

/// A question of version 1 is always about a tool call. `own_id` names one for a question that is not.
pub(crate) fn read_question(
    question: v2::RequestPermissionRequest,
    own_id: ToolCallId,
    read_call: impl FnOnce(v2::ToolCallUpdate) -> ToolCallUpdate,
) -> RequestPermissionRequest {
    let mut unknown = question.unknown;
    let call = match question.subject {
        Some(v2::RequestPermissionSubject::ToolCall(subject)) => read_call(subject.tool_call),
        other => {
            unknown.insert(SUBJECT, Json::new(&other).unwrap_or_default());
            let call = ToolCallUpdate::new(own_id).with_title(&question.title);
            match other {
                Some(v2::RequestPermissionSubject::Command(subject)) => {
                    about_command(call, &subject)
                }
                _ => call.with_content(question.description.iter().map(Into::into)),
            }
        }
    };
    unknown.insert(TITLE, question.title.as_str());
    question
        .description
        .iter()
        .for_each(|description| unknown.insert(DESCRIPTION, description.as_str()));
    let mut request = RequestPermissionRequest::new(question.session_id, call, question.options);
    (request.meta, request.unknown) = (question.meta, unknown);
    request
}

/// Editors show a question's content and not its input, so the command is in both.
fn about_command(
    mut call: ToolCallUpdate,
    subject: &v2::CommandPermissionSubject,
) -> ToolCallUpdate {
    call.tool_call_id = subject.tool_call_id.clone().unwrap_or(call.tool_call_id);
    call.raw_input =
        Json::new(&serde_json::json!({ "command": subject.command, "cwd": subject.cwd })).ok();
    call.content = call.raw_input.as_ref().and_then(markdown::input).map(|shown| vec![shown]);
    call.with_kind(ToolKind::Execute)
}
