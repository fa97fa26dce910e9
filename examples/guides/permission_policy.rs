//! Answers an agent's permission requests by rule, and logs each one:
//! `cargo run --example permission-policy -- PROGRAM ARGS…`.
//!
//! Reading is allowed, deleting is refused, and the rest is left to the user. The kind of a tool is the
//! agent's own word, so this saves questions and is no sandbox.

use acp_core::proxy::{Layer, Next, Proxy};
use acp_core::types::{
    Patch, PermissionOption, PermissionOptionKind, RequestPermissionRequest,
    RequestPermissionResponse, SelectedPermissionOutcome, ToolKind, v2,
};
use acp_core::{Error, Result};
use acp_transport_stdio::{Program, relay};

/// The option that the rules choose, if they choose one and the agent offers it.
fn decide(
    title: &str,
    kind: Option<&ToolKind>,
    options: &[PermissionOption],
) -> Option<SelectedPermissionOutcome> {
    let wanted = match kind {
        Some(ToolKind::Read | ToolKind::Search) => Some(PermissionOptionKind::AllowOnce),
        Some(ToolKind::Delete) => Some(PermissionOptionKind::RejectOnce),
        _ => None,
    };
    let chosen = options.iter().find(|option| Some(&option.kind) == wanted.as_ref());
    // The title is the agent's text, so it is quoted and escaped.
    match chosen {
        Some(option) => eprintln!("{title:?}: {:?}", option.kind),
        None => eprintln!("{title:?}: left to the user"),
    }
    chosen.map(|option| SelectedPermissionOutcome::new(&option.option_id))
}

async fn policy(
    request: RequestPermissionRequest,
    next: Next<RequestPermissionRequest>,
) -> Result<RequestPermissionResponse> {
    let tool = &request.tool_call;
    match decide(tool.title.as_deref().unwrap_or_default(), tool.kind.as_ref(), &request.options) {
        Some(outcome) => Ok(RequestPermissionResponse::new(outcome)),
        None => next.run(request).await,
    }
}

/// Without this one, the proxy would hold its peers to version 1.
async fn policy_v2(
    request: v2::RequestPermissionRequest,
    next: Next<v2::RequestPermissionRequest>,
) -> Result<v2::RequestPermissionResponse> {
    let kind = match &request.subject {
        Some(v2::RequestPermissionSubject::ToolCall(subject)) => match &subject.tool_call.kind {
            Patch::Set(kind) => Some(kind),
            Patch::Keep | Patch::Clear => None,
        },
        _ => None,
    };
    match decide(&request.title, kind, &request.options) {
        Some(outcome) => Ok(v2::RequestPermissionResponse::new(outcome)),
        None => next.run(request).await,
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut words = std::env::args_os().skip(1);
    let name = words.next().ok_or_else(|| Error::other("usage: PROGRAM ARGS…"))?;
    let proxy = Proxy::new().layer(Layer::new().on_request(policy).on_request(policy_v2));
    relay(&proxy, Program::new(name).args(words)).await
}
