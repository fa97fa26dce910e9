//! An agent whose engine is another ACP agent. It stands for any adapter around an existing engine.
//!
//! `adapter` opens sessions, `link` carries one session's traffic, and `front` what belongs to none.

mod adapter;
mod front;
mod link;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use acp_core::store::MemoryStore;
use acp_store_sqlite::SqliteStore;
use acp_transport_stdio::Program;
use acp_transport_ws::{Admission, Key, Server};
use anyhow::{Context, Result};
use clap::Parser;

use self::front::Front;

/// An ACP agent that passes everything on to another. Whoever can prompt it can use that one.
#[derive(Parser)]
struct Options {
    /// The file that holds the sessions [default: they are kept in memory]
    #[arg(long, value_name = "FILE")]
    store: Option<PathBuf>,
    /// Serve WebSocket here in place of stdio, to clients that have the key in `ACP_AUTH_KEY`
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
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
    let agent = match &options.store {
        Some(file) => agent.store(
            SqliteStore::open(file).with_context(|| format!("cannot open {}", file.display()))?,
        ),
        None => agent.store(MemoryStore::new()),
    };
    match options.listen {
        None => acp_transport_stdio::serve(agent).await?,
        Some(address) => {
            let listener =
                Server::new(agent, Admission::key(Key::require_env()?)).listen(address).await?;
            eprintln!("listening on {}", listener.url());
            tokio::select! {
                () = listener.run() => {}
                cause = backend.closed() => return Err(cause).context("the backend has ended"),
            }
        }
    }
    backend.close().await;
    Ok(())
}
