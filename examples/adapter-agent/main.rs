//! An agent whose engine is another ACP agent. It stands for any adapter around an existing engine.
//!
//! `adapter` opens sessions, `link` carries one session's traffic, and `front` what belongs to none.

mod adapter;
mod front;
mod link;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use acp_core::agent::AgentServer;
use acp_core::client::Connection;
use acp_core::store::MemoryStore;
use acp_store_postgres::PostgresStore;
use acp_store_sqlite::SqliteStore;
use acp_transport_http::{Admission, Key, Server, StreamableHttp};
use acp_transport_stdio::Program;
use anyhow::{Context, Result};
use clap::Parser;

use self::front::Front;

/// An ACP agent that passes everything on to another. Whoever can prompt it can use that one.
#[derive(Parser)]
struct Options {
    /// The file that holds the sessions, or a postgres:// URL [default: they are kept in memory]
    #[arg(long, value_name = "FILE")]
    store: Option<PathBuf>,
    /// Serve WebSocket and HTTP here in place of stdio, to clients that have the key in `ACP_AUTH_KEY`
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// How long a turn runs on with no client, such as `10m`
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    keep_turns: Duration,
    /// The backend, with its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    tracing_subscriber::fmt()
        .with_max_level(tracing::Level::WARN)
        .with_writer(std::io::stderr)
        .init();
    let program = Program::new(&options.command[0]).args(&options.command[1..]);
    let program = program.on_stderr(|bytes| _ = std::io::stderr().write_all(bytes));
    let front = Front::default();
    let backend = acp_transport_stdio::spawn(adapter::client(&front), program).await?;

    let agent = adapter::server(&backend, &front)?;
    let mut limits = agent.current_limits().clone();
    limits.keep_turns = options.keep_turns;
    let agent = agent.limits(limits);
    let agent = match &options.store {
        Some(place) if let Some(url) = PostgresStore::url_in(place) => {
            agent.store(PostgresStore::connect(url).await?)
        }
        Some(file) => agent.store(
            SqliteStore::open(file).with_context(|| format!("cannot open {}", file.display()))?,
        ),
        None => agent.store(MemoryStore::new()),
    };
    tokio::select! {
        served = serve(agent, options.listen) => served?,
        cause = ended(&backend) => return Err(cause).context("the backend has ended"),
    }
    backend.close().await;
    Ok(())
}

async fn serve(agent: AgentServer, address: Option<String>) -> Result<()> {
    let Some(address) = address else { return Ok(acp_transport_stdio::serve(agent).await?) };
    let server = Server::new(agent, Admission::key(Key::require_env()?))
        .with_transport(StreamableHttp::new());
    let listener = server.listen(address).await?;
    eprintln!("listening on {}", listener.url());
    listener.run().await;
    Ok(())
}

/// Without its backend the adapter is of no use, and whoever started it can start both again.
async fn ended(backend: &Connection) -> acp_core::Error {
    let cause = backend.closed().await;
    // Meanwhile the requests that were waiting for it are answered with the cause.
    tokio::time::sleep(Duration::from_secs(1)).await;
    cause
}
