//! `acp connect`.

use std::process::ExitCode;

use acp_core::agent::Peer;
use acp_core::proxy::Proxy;
use acp_core::transport::Inbound;
use acp_core::{Limits, TokioRuntime};
use anyhow::Result;
use futures_util::TryStreamExt;

use crate::agent::describe_link;
use crate::target::Credentials;
use crate::terminal::Console;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The agent's address, such as `wss://HOST/acp` or `https://HOST/acp`
    url: String,
    #[command(flatten)]
    credentials: Credentials,
}

pub(crate) async fn run(options: Options, console: &Console) -> Result<ExitCode> {
    let limits = Limits::default();
    let remote = options.credentials.remote(&options.url)?;
    let agent = acp_transport_http::transport(&remote, &limits).await?;
    let console = console.clone();
    let agent = agent.inspect_ok(move |inbound| {
        if let Inbound::Link(state) = inbound {
            console.note(describe_link(*state));
        }
    });
    let editor = acp_transport_stdio::transport(&limits)?;
    Proxy::new().relay(editor, agent, TokioRuntime::current(), Peer::local()).await?;
    Ok(ExitCode::SUCCESS)
}
