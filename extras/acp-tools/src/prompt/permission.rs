//! Answers an agent's permission requests.

use std::io::{self, IsTerminal};
use std::sync::LazyLock;

use acp_core::client::PermissionRequest;
use acp_core::types::{Json, PermissionOptionKind, ToolCall, ToolCallContent};

use tokio::sync::{Mutex, mpsc};

use crate::text;

/// One reader for all questions: a read that a withdrawn one left behind would take the next answer.
static TYPED: LazyLock<Mutex<mpsc::Receiver<String>>> = LazyLock::new(|| {
    #[cfg(unix)]
    rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush).ok();
    let (sender, receiver) = mpsc::channel(1024);
    std::thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.blocking_send(line))
    });
    Mutex::new(receiver)
});

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Policy {
    /// Show the tool's input, and read the answer from stdin
    Ask,
    /// Allow each request once
    Allow,
    /// Reject each request, offer neither writes nor terminals, and fail if the agent edits unasked
    Deny,
}

impl Policy {
    /// A request that is not answered here is rejected when it is dropped.
    pub(super) async fn decide(self, request: &PermissionRequest, call: Option<&ToolCall>) {
        let answered = match self {
            Self::Allow if allows_only_always(request) => {
                Ok("rejected: the agent offers only to allow always, which takes --permissions ask"
                    .to_owned())
            }
            Self::Allow => request.allow().map(|()| "allowed".to_owned()),
            Self::Deny => Ok("rejected; --permissions allow or ask would let it run".to_owned()),
            Self::Ask => tokio::select! {
                answered = ask(request, call) => answered,
                () = request.settled() => Ok("withdrawn".to_owned()),
            },
        };
        text::note(&format!(
            "[permission] {}",
            text::line(&answered.unwrap_or_else(|error| format!("rejected: {error}")))
        ));
    }
}

fn allows_only_always(request: &PermissionRequest) -> bool {
    let offers = |kind| request.options().iter().any(|option| option.kind == kind);
    offers(PermissionOptionKind::AllowAlways) && !offers(PermissionOptionKind::AllowOnce)
}

async fn ask(request: &PermissionRequest, call: Option<&ToolCall>) -> acp_core::Result<String> {
    let mut lines = call.map(describe).unwrap_or_default();
    let options = request.options().iter().zip(1..);
    lines.extend(
        options.map(|(option, number)| format!("  {number}) {} [{}]", option.name, option.kind)),
    );
    lines.push("Choose a number; anything else rejects:".to_owned());
    let mut typed = TYPED.lock().await;
    if io::stdin().is_terminal() {
        // What was typed before the question is no answer to it.
        while typed.try_recv().is_ok() {}
    }
    lines.iter().for_each(|line| text::note(&text::line(line)));

    let number = typed.recv().await.and_then(|answer| answer.trim().parse::<usize>().ok());
    match number.and_then(|number| request.options().get(number.checked_sub(1)?)) {
        Some(option) => request.select(&option.option_id).map(|()| option.name.clone()),
        None => Ok("rejected".to_owned()),
    }
}

/// All that the agent has said of the call, uncut.
fn describe(call: &ToolCall) -> Vec<String> {
    let mut lines = vec![format!("The agent asks to run: {}", call.title)];
    lines.extend(call.raw_input.iter().map(|input| format!("  input: {input}")));
    lines.extend(
        call.locations.iter().map(|location| format!("  file: {}", location.path.display())),
    );
    for content in &call.content {
        match content {
            ToolCallContent::Diff(diff) => {
                lines.push(format!("  change to {}:", diff.path.display()));
                lines.extend(
                    diff.old_text
                        .iter()
                        .flat_map(|text| text.lines())
                        .map(|line| format!("  - {line}")),
                );
                lines.extend(diff.new_text.lines().map(|line| format!("  + {line}")));
            }
            ToolCallContent::Content(shown) if let Some(text) = shown.content.as_text() => {
                lines.extend(text.lines().map(|line| format!("  | {line}")));
            }
            other => lines.extend(Json::new(other).map(|json| format!("  | {json}"))),
        }
    }
    lines
}
