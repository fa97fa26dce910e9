//! A whole editor integration without a model: commands stand where its tool calls would.

mod editor;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use acp_core::Limits;
use acp_core::agent::{Principal, RemoteAccess};
use acp_core::store::SessionStore;
use acp_mcp_client::Connector;
use acp_store_postgres::PostgresStore;
use acp_store_sqlite::SqliteStore;
use acp_transport_http::{Admission, Key, Server, StreamableHttp};
use acp_workspace::Processes;
use anyhow::{Context, Result, ensure};
use clap::Parser;
use tracing_subscriber::EnvFilter;

/// An ACP agent that reads, writes and edits files, runs commands and calls MCP tools.
#[derive(Parser)]
struct Options {
    /// The file that holds the sessions, or a postgres:// URL [default: in the user's data folder]
    #[arg(long, value_name = "FILE")]
    store: Option<PathBuf>,
    /// Do not ask for approval in sessions that are not sealed
    #[arg(long)]
    unattended: bool,
    /// Refuse a session if one of its MCP servers fails or is not allowed
    #[arg(long)]
    require_mcp: bool,
    /// Unseal this session, if no turn is running in it, and exit
    #[arg(long, value_name = "SESSION")]
    adopt: Option<String>,
    /// Serve WebSocket and HTTP here in place of stdio, to clients that have the key in `ACP_AUTH_KEY`
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Admit web pages from this origin
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// How long a turn runs on with no client, such as `10m`
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    keep_turns: Duration,
    /// How long running turns may take to finish after SIGTERM
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = humantime::parse_duration)]
    drain: Duration,
    /// Also serve version 2 of the protocol, whose clients' commands run on this machine
    #[arg(long)]
    v2: bool,
    /// Let remote clients of version 2 run commands, which start under an allowed root
    #[arg(long, requires = "v2")]
    allow_terminals: bool,
    /// Let remote clients reach the disk under this folder
    #[arg(long, value_name = "DIR")]
    allow_root: Vec<PathBuf>,
    /// Let remote clients start this MCP server: a program with its arguments
    #[arg(long, value_name = "COMMAND")]
    allow_mcp_command: Vec<String>,
    /// Let remote clients set this variable for such a server
    #[arg(long, value_name = "NAME")]
    allow_mcp_variable: Vec<String>,
    /// Let remote clients name MCP servers at this host
    #[arg(long, value_name = "HOST")]
    allow_mcp_host: Vec<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::from_default_env())
        .with_writer(std::io::stderr)
        .init();
    let store = open_store(options.store.clone()).await?;
    if let Some(session) = options.adopt {
        ensure!(
            store.adopt(&Principal::owner(), &session.into()).await?,
            "there is no such session"
        );
        return Ok(());
    }

    let mcp = Connector::new().require_all(options.require_mcp);
    let mut limits = Limits::default();
    limits.keep_turns = options.keep_turns;
    let agent =
        editor::server(mcp).store(store).limits(limits).remote_access(remote_access(&options)?);
    let agent = if options.unattended { agent.unattended() } else { agent };
    let agent = if options.v2 { agent.protocol_v2().local_terminals(Processes) } else { agent };
    let Some(address) = options.listen else { return Ok(acp_transport_stdio::serve(agent).await?) };
    let admission = Admission::key(Key::require_env()?);
    let admission =
        options.allow_origin.iter().try_fold(admission, |it, origin| it.allow_origin(origin))?;
    let server = Server::new(agent, admission).with_transport(StreamableHttp::new());
    let listener = server.listen(address).await?;
    eprintln!("listening on {}", listener.url());
    listener.run_draining(options.drain).await;
    Ok(())
}

async fn open_store(place: Option<PathBuf>) -> Result<Arc<dyn SessionStore>> {
    if let Some(url) = place.as_deref().and_then(PostgresStore::url_in) {
        return Ok(Arc::new(PostgresStore::connect(url).await?));
    }
    let default_file = || Some(dirs::data_local_dir()?.join("acp-editor-agent/sessions.db"));
    let file = place.or_else(default_file).context("there is no data folder; give --store")?;
    let store =
        SqliteStore::open(&file).with_context(|| format!("cannot open {}", file.display()))?;
    Ok(Arc::new(store))
}

fn remote_access(options: &Options) -> Result<RemoteAccess> {
    let mut access = RemoteAccess::new();
    if options.allow_terminals {
        access = access.allow_terminals();
    }
    for root in &options.allow_root {
        access = access.allow_root(std::path::absolute(root)?);
    }
    for command in &options.allow_mcp_command {
        access = access.allow_mcp_command(
            shlex::split(command).context("--allow-mcp-command: a quote is not closed")?,
        );
    }
    access = options.allow_mcp_variable.iter().fold(access, RemoteAccess::allow_mcp_variable);
    Ok(options.allow_mcp_host.iter().fold(access, RemoteAccess::allow_mcp_host))
}
