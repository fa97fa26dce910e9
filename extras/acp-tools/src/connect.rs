//! `acp connect`.

use std::process::ExitCode;

use acp_core::agent::Peer;
use acp_core::proxy::Proxy;
use acp_core::{Limits, TokioRuntime};
use anyhow::{Result, anyhow};

use crate::target::Credentials;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The agent's address, such as `wss://HOST/acp`
    url: String,
    #[command(flatten)]
    credentials: Credentials,
}

pub(crate) async fn run(options: Options) -> Result<ExitCode> {
    let limits = Limits::default();
    let agent = options.credentials.remote(&options.url)?.transport(&limits).await?;
    let editor = acp_transport_stdio::transport(&limits)?;
    let relayed = Proxy::new().relay(editor, agent, TokioRuntime::current(), Peer::local()).await;
    // The message has the words of its source already, which would be printed again.
    relayed.map_err(|error| anyhow!("{error}"))?;
    Ok(ExitCode::SUCCESS)
}
