//! Answers an agent's permission requests.

use acp_core::client::PermissionRequest;
use acp_core::types::{Json, PermissionOptionKind, ToolCall, ToolCallContent};
use anyhow::Result;

use super::{User, yes_or_no};
use crate::show::diff_lines;

/// Beside a diff, a longer input is the same change once more.
const INPUT_BESIDE_A_DIFF_BYTES: usize = 400;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Policy {
    /// Show what the tool will do, and read the answer from stdin
    Ask,
    /// Allow each request once
    Allow,
    /// Reject each request, offer neither writes nor terminals, and fail if the agent edits unasked
    Deny,
}

impl User {
    /// A request that is not answered here is rejected when it is dropped.
    pub(crate) async fn decide(
        &self,
        policy: Policy,
        request: &PermissionRequest,
        call: &ToolCall,
    ) {
        let offers = |kind| request.options().iter().any(|option| option.kind == kind);
        let answered = match policy {
            Policy::Allow
                if offers(PermissionOptionKind::AllowAlways)
                    && !offers(PermissionOptionKind::AllowOnce) =>
            {
                Ok("rejected: the agent offers only to allow always, which takes --permissions ask"
                    .into())
            }
            Policy::Allow => request.allow().map(|()| "allowed".into()).map_err(Into::into),
            Policy::Deny => Ok("rejected; --permissions allow or ask would let it run".into()),
            Policy::Ask => tokio::select! {
                answered = self.ask(request, call) => answered,
                () = request.settled() => {
                    self.console.end_prompt();
                    Ok("withdrawn".into())
                }
            },
        };
        let answer = answered.unwrap_or_else(|error| format!("rejected: {error}"));
        self.console.note(&format!("[permission] {answer}"));
    }

    async fn ask(&self, request: &PermissionRequest, call: &ToolCall) -> Result<String> {
        let mut keyboard = self.keyboard.lock().await;
        describe(call).iter().for_each(|line| self.console.note(line));
        for words in request
            .title()
            .filter(|title| *title != call.title)
            .into_iter()
            .chain(request.description())
        {
            words.lines().for_each(|line| self.console.note(&format!("  > {line}")));
        }
        for (option, number) in request.options().iter().zip(1..) {
            self.console.note(&format!("  {number}) {} [{}]", option.name, option.kind));
        }
        let answer = keyboard
            .ask(&self.console, "Choose a number, or y to allow once; anything else rejects: ")
            .await?;
        if answer.as_deref().and_then(yes_or_no) == Some(true) {
            return Ok(request.allow().map(|()| "allowed".into())?);
        }
        let number = answer.and_then(|answer| answer.parse::<usize>().ok());
        match number.and_then(|number| request.options().get(number.checked_sub(1)?)) {
            Some(option) => Ok(request.select(&option.option_id).map(|()| option.name.clone())?),
            None => Ok("rejected".into()),
        }
    }
}

/// All that the agent has said of the call.
fn describe(call: &ToolCall) -> Vec<String> {
    let mut lines = vec![format!("The agent asks to run: {}", call.title)];
    let has_diff = call.content.iter().any(|content| matches!(content, ToolCallContent::Diff(_)));
    lines.extend(call.raw_input.iter().map(|input| match input.as_str().len() {
        bytes if has_diff && bytes > INPUT_BESIDE_A_DIFF_BYTES => {
            format!("  input: {bytes} bytes, for this change")
        }
        _ => format!("  input: {input}"),
    }));
    lines.extend(
        call.locations.iter().map(|location| format!("  file: {}", location.path.display())),
    );
    for content in &call.content {
        match content {
            ToolCallContent::Diff(diff) => lines.extend(diff_lines(diff)),
            ToolCallContent::Content(shown) if let Some(text) = shown.content.as_text() => {
                lines.extend(text.lines().map(|line| format!("  | {line}")));
            }
            other => lines.extend(Json::new(other).map(|json| format!("  | {json}"))),
        }
    }
    lines
}
