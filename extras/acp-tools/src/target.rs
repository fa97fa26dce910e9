//! The options that say where an agent is.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use acp_core::Limits;
use acp_core::transport::Transport;
use acp_transport_http::{Key, Remote};
use acp_transport_stdio::{Program, child_transport};
use anyhow::{Context, Result};

#[derive(clap::Args)]
pub(crate) struct Target {
    /// The agent's address, in place of a command, such as `wss://HOST/acp` or `https://HOST/acp`
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    #[command(flatten)]
    pub(crate) credentials: Credentials,
    /// The agent's program and its arguments
    #[arg(last = true, required_unless_present = "url", value_name = "AGENT")]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
pub(crate) struct Credentials {
    #[command(flatten)]
    pub(crate) key: KeySource,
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

#[derive(clap::Args)]
pub(crate) struct Place {
    /// The session's folder, where the agent starts and within which files are served [default: here]
    #[arg(long, value_name = "DIR")]
    pub(crate) cwd: Option<PathBuf>,
    /// The session's folder as an agent on another file system knows it; no files are served
    #[arg(long, value_name = "PATH")]
    pub(crate) agent_cwd: Option<PathBuf>,
}

/// How to reach an agent.
pub(crate) enum Route {
    Program(Program),
    Remote(Box<Remote>),
}

impl Target {
    pub(crate) fn is_program(&self) -> bool {
        self.url.is_none()
    }

    /// A program starts in `folder`, if there is one. Its own path still counts from here.
    pub(crate) fn route(&self, folder: Option<&Path>) -> Result<Route> {
        Ok(match (&self.url, folder) {
            (Some(url), _) => Route::Remote(self.credentials.remote(url)?.into()),
            (None, None) => Route::Program(program(&self.command)?),
            (None, Some(folder)) => {
                let found = Program::new(program(&self.command)?.find()?);
                Route::Program(found.args(&self.command[1..]).cwd(local_folder("--cwd", folder)?))
            }
        })
    }
}

impl Route {
    #[must_use]
    pub(crate) fn on_stderr(self, listener: impl Fn(&[u8]) + Send + Sync + 'static) -> Self {
        match self {
            Self::Program(program) => Self::Program(program.on_stderr(listener)),
            remote @ Self::Remote(_) => remote,
        }
    }

    pub(crate) async fn open(&self) -> std::io::Result<Box<dyn Transport>> {
        let limits = Limits::default();
        Ok(match self {
            Self::Program(program) => Box::new(child_transport(program, &limits)?),
            Self::Remote(remote) => acp_transport_http::transport(remote, &limits).await?,
        })
    }
}

impl Place {
    /// The `cwd` to send. Unless it `must_be_here`, it may be a folder of the agent's machine.
    pub(crate) fn session_folder(&self, must_be_here: bool) -> Result<PathBuf> {
        match &self.agent_cwd {
            Some(theirs) => Ok(theirs.clone()),
            None => folder("--cwd", self.cwd.as_deref().unwrap_or(".".as_ref()), must_be_here),
        }
    }
}

pub(crate) fn folder(flag: &str, path: &Path, must_be_here: bool) -> Result<PathBuf> {
    local_folder(flag, path)
        .or_else(|error| if must_be_here { Err(error) } else { Ok(path.into()) })
}

fn local_folder(flag: &str, path: &Path) -> Result<PathBuf> {
    let real = path.canonicalize().ok().filter(|real| real.is_dir());
    real.with_context(|| format!("{flag}: {} is not a folder", path.display()))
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
