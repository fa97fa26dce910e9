//! `bench-agent STORE [--listen ADDR]`: `test-agent` on SQLite, which also tells what it holds.

#[path = "../../../../examples/test-agent/commands.rs"]
mod commands;

use std::sync::{Arc, OnceLock};

use acp_core::Extensions;
use acp_core::agent::AgentServer;
use acp_core::types::Json;
use acp_store_sqlite::SqliteStore;
use acp_transport_ws::{Admission, Key, Server};
use anyhow::Context;

static RUNNING: OnceLock<(Arc<AgentServer>, Server)> = OnceLock::new();

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let mut words = std::env::args().skip(1);
    let store = SqliteStore::open(words.next().context("no store was given")?)?;
    let census = Extensions::new().raw_requests(async |_, _, _| {
        let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        Ok(Json::new(
            &RUNNING
                .get()
                .map(|(agent, server)| [agent.open_sessions(), server.connections(), tasks]),
        )?)
    });
    let agent = AgentServer::new("bench-agent", "0", commands::prompt).commands(commands::all());
    let agent = Arc::new(agent.store(store).extensions(census));
    let Some(address) = words.nth(1) else { return Ok(acp_transport_stdio::serve(agent).await?) };

    let admission = Admission::key(Key::require_env()?);
    let (_, server) = RUNNING.get_or_init(|| (agent.clone(), Server::shared(agent, admission)));
    let listener = server.listen(address).await?;
    eprintln!("listening on {}", listener.url());
    listener.run().await;
    Ok(())
}
