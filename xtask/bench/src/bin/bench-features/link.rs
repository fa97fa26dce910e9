//! The ways in which the client reaches the agent.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Stdio;

use acp_core::client::{Client, Connection};
use acp_transport_http::{Key, Remote, connect};
use acp_transport_stdio::{Program, spawn};
use anyhow::{Context, Result};
use tokio::io::{self, AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};

use crate::agent::{self, KEY, Store};

const BYTES_BETWEEN_CUTS: u64 = 8 << 20;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Link {
    Stdio,
    /// On stdio, through a proxy with layers
    Proxy,
    Websocket,
    /// A WebSocket that is cut every 8 MiB, and resumed
    CutWebsocket,
    Http,
}

impl Link {
    /// Starts the agent. If that is a server, it is killed when the child is dropped.
    pub(crate) async fn open(
        self,
        client: Client,
        store: Store,
        folder: &Path,
    ) -> Result<(Connection, Option<Child>)> {
        let listen = !matches!(self, Self::Stdio | Self::Proxy);
        let role = if matches!(self, Self::Proxy) { "proxy" } else { "agent" };
        let arguments = agent::Options { store, folder: folder.into(), listen }.arguments(role);
        let program = std::env::current_exe()?;
        if !listen {
            return Ok((spawn(client, Program::new(program).args(arguments)).await?, None));
        }

        let mut command = Command::new(program);
        let mut server =
            command.args(arguments).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let mut lines = BufReader::new(server.stdout.take().context("no stdout")?).lines();
        let url = lines.next_line().await?.context("the server did not start")?;
        let address = url.split('/').nth(2).context("the URL has no host")?.parse()?;
        let url = match self {
            Self::Http => format!("http://{address}/acp"),
            Self::CutWebsocket => format!("ws://{}/acp", cutting_forwarder(address).await?),
            _ => url,
        };
        Ok((connect(client, &Remote::new(&url)?.key(&Key::new(KEY)?)?).await?, Some(server)))
    }
}

/// Returns the address at which it listens.
async fn cutting_forwarder(server: SocketAddr) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(forward_until_cut(client, server));
        }
    });
    Ok(address)
}

async fn forward_until_cut(mut client: TcpStream, server: SocketAddr) -> io::Result<u64> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut from_client, mut to_client), (from_server, mut to_server)) =
        (client.split(), server.split());
    let mut until_cut = BufReader::with_capacity(64 << 10, from_server.take(BYTES_BETWEEN_CUTS));
    tokio::select! {
        sent = io::copy(&mut from_client, &mut to_server) => sent,
        sent = io::copy_buf(&mut until_cut, &mut to_client) => sent,
    }
}
