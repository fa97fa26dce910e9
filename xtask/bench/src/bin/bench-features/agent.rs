//! The agent's server, on each store and transport.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use acp_core::agent::AgentServer;
use acp_core::store::{MemoryStore, SessionStore};
use acp_store_postgres::PostgresStore;
use acp_store_sqlite::SqliteStore;
use acp_transport_http::{Admission, Key, Server, StreamableHttp};
use acp_workspace::{Disk, Processes};
use anyhow::Result;
use clap::ValueEnum;

use crate::{commands, workloads};

pub(crate) const KEY: &str = "a key for the benchmark on loopback only";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Store {
    Memory,
    Sqlite,
    /// At `ACP_POSTGRES_URL`
    Postgres,
}

#[derive(clap::Args)]
pub(crate) struct Options {
    pub(crate) store: Store,
    /// Where SQLite's file goes
    pub(crate) folder: PathBuf,
    /// Serve WebSocket and HTTP in place of stdio, and print the address
    #[arg(long)]
    pub(crate) listen: bool,
}

impl Options {
    /// The arguments that start this program in `role` with these options.
    pub(crate) fn arguments(&self, role: &str) -> Vec<OsString> {
        let store = self.store.to_possible_value().map(|store| store.get_name().into());
        let words = [Some(role.into()), store, Some(self.folder.clone().into())];
        words.into_iter().flatten().chain(self.listen.then(|| "--listen".into())).collect()
    }
}

pub(crate) async fn serve(options: Options) -> Result<()> {
    let store: Arc<dyn SessionStore> = match options.store {
        Store::Memory => Arc::new(MemoryStore::new()),
        Store::Sqlite => Arc::new(SqliteStore::open(options.folder.join("sessions.db"))?),
        Store::Postgres => {
            Arc::new(PostgresStore::connect(&std::env::var("ACP_POSTGRES_URL")?).await?)
        }
    };
    let same_store = store.clone();
    let prompt = move |turn| workloads::prompt(turn, same_store.clone());
    let agent = AgentServer::new("bench-features", "0", prompt).commands(commands::all());
    let agent = agent.store(store).forks().images().protocol_v2();
    let agent = agent.local_files(Disk::new()).local_terminals(Processes);
    if !options.listen {
        return Ok(acp_transport_stdio::serve(agent).await?);
    }
    let server = Server::new(agent, Admission::key(Key::new(KEY)?));
    let server = server.with_transport(StreamableHttp::new());
    let listener = server.listen("127.0.0.1:0").await?;
    println!("{}", listener.url());
    listener.run().await;
    Ok(())
}
