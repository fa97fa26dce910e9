//! The options that say where an agent is.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use acp_core::Limits;
use acp_core::client::{Client, Connection};
use acp_core::transport::Transport;
use acp_transport_stdio::{Program, child_transport};
use acp_transport_ws::{Key, Remote};
use anyhow::{Context, Result};

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The agent's address, in place of a command, such as `wss://HOST/acp`
    #[arg(long, conflicts_with = "command")]
    pub(crate) url: Option<String>,
    #[command(flatten)]
    credentials: Credentials,
    /// The agent's program and its arguments
    #[arg(last = true, required_unless_present = "url", value_name = "AGENT")]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
pub(crate) struct Credentials {
    #[command(flatten)]
    key: KeySource,
    /// Trust the certificates in this PEM file, in place of the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct KeySource {
    /// Read the key from this file, in place of `ACP_AUTH_KEY`
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

impl Target {
    pub(crate) async fn connect(&self, client: Client) -> Result<Connection> {
        Ok(match &self.url {
            Some(url) => acp_transport_ws::connect(client, &self.credentials.remote(url)?).await?,
            None => acp_transport_stdio::spawn(client, program(&self.command)?).await?,
        })
    }

    pub(crate) async fn open(&self, limits: &Limits) -> Result<Box<dyn Transport>> {
        Ok(match &self.url {
            Some(url) => Box::new(self.credentials.remote(url)?.transport(limits).await?),
            None => Box::new(child_transport(&program(&self.command)?, limits)?),
        })
    }
}

impl Credentials {
    pub(crate) fn remote(&self, url: &str) -> Result<Remote> {
        let mut remote = Remote::new(url)?;
        if let Some(key) = self.key.read()? {
            remote = remote.key(&key)?;
        }
        match &self.ca_file {
            Some(file) => remote.trust(&read(file)?).with_context(|| file.display().to_string()),
            None => Ok(remote),
        }
    }
}

impl KeySource {
    pub(crate) fn read(&self) -> Result<Option<Key>> {
        Ok(match &self.key_file {
            Some(file) => Some(Key::from_file(file)?),
            None => Key::from_env()?,
        })
    }
}

pub(crate) fn program(command: &[OsString]) -> Result<Program> {
    let (name, arguments) = command.split_first().context("give the agent's command after `--`")?;
    Ok(Program::new(name).args(arguments))
}

pub(crate) fn read(file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}
