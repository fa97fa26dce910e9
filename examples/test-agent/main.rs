//! An agent that echoes, with commands that put a client or a transport through its paces.

mod commands;

use std::time::Duration;

use acp_core::Limits;
use acp_core::agent::AgentServer;
use acp_core::store::MemoryStore;
use acp_transport_http::{Admission, Key, Listen, Server, StreamableHttp};
use acp_workspace::Disk;
use clap::Parser;
use tracing_subscriber::EnvFilter;

/// An ACP agent for testing clients. Whoever can prompt it can run any program.
#[derive(Parser)]
struct Options {
    /// Serve WebSocket and HTTP here in place of stdio, to clients that have the key in `ACP_AUTH_KEY`
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Admit web pages from this origin
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// Allow plain text off loopback, because a proxy in front provides TLS
    #[arg(long)]
    tls_ends_at_proxy: bool,
    /// How long a turn runs on with no client, such as `10m`
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    keep_turns: Duration,
    /// How long running turns may take to finish after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    drain: Duration,
    /// Run without a store: no load, resume, list or delete
    #[arg(long)]
    no_history: bool,
    /// Also serve version 2 of the protocol, and read the disk for a client that serves no files
    #[arg(long)]
    v2: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::from_default_env())
        .with_writer(std::io::stderr)
        .init();
    let mut limits = Limits::default();
    limits.keep_turns = options.keep_turns;
    let agent = AgentServer::new("test-agent", "0.1.0", commands::prompt)
        .commands(commands::all())
        .limits(limits);
    let agent =
        if options.no_history { agent.closable() } else { agent.store(MemoryStore::new()).forks() };
    let agent = if options.v2 { agent.protocol_v2().local_files(Disk::new()) } else { agent };

    let Some(listen) = options.listen.map(Listen::new) else {
        return Ok(acp_transport_stdio::serve(agent).await?);
    };
    let listen = if options.tls_ends_at_proxy { listen.tls_ends_at_proxy() } else { listen };
    let admission = Admission::key(Key::require_env()?);
    let admission =
        options.allow_origin.iter().try_fold(admission, |it, origin| it.allow_origin(origin))?;
    let server = Server::new(agent, admission).with_transport(StreamableHttp::new());
    let listener = server.listen(listen).await?;
    eprintln!("listening on {}", listener.url());
    listener.run_draining(options.drain).await;
    Ok(())
}
