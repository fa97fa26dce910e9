//! A proxy with two layers, each of which handles every prompt and update.

use acp_core::proxy::{Layer, Proxy};
use acp_core::types::{PromptRequest, SessionNotification, v2};
use acp_transport_stdio::{Program, relay};
use anyhow::Result;

use crate::agent::Options;

pub(crate) async fn serve(agent: Options) -> Result<()> {
    let agent = Program::new(std::env::current_exe()?).args(agent.arguments("agent"));
    Ok(relay(&Proxy::new().layer(pass_all()).layer(pass_all()), agent).await?)
}

fn pass_all() -> Layer {
    Layer::new()
        .on_request(async |prompt: PromptRequest, next| next.run(prompt).await)
        .on_request(async |prompt: v2::PromptRequest, next| next.run(prompt).await)
        .on_notification(async |update: SessionNotification, _| Ok(Some(update)))
        .on_notification(async |update: v2::UpdateSessionNotification, _| Ok(Some(update)))
}
