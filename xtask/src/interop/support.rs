use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::repo;

pub(super) const KEY: &str = "interop";
pub(super) const GREETING: &str = "你好 🎉 hello";

/// A program that listens, until it is dropped.
pub(super) struct Server(pub(super) Child, pub(super) String);

impl Server {
    pub(super) fn start(command: &mut Command) -> Result<Self> {
        Self::listening(command.args(["--listen", "127.0.0.1:0"]))
    }

    /// For a command that has its address already.
    pub(super) fn listening(command: &mut Command) -> Result<Self> {
        let mut child = command.stderr(Stdio::piped()).spawn()?;
        let line = BufReader::new(child.stderr.as_mut().context("no stderr")?)
            .lines()
            .next()
            .context("no address")??;
        Ok(Self(child, line.trim_start_matches("listening on ").to_owned()))
    }

    /// Its URL for Streamable HTTP.
    pub(super) fn http(&self) -> String {
        self.1.replacen("ws://", "http://", 1)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

pub(super) fn program(path: &Path) -> Command {
    let mut command = Command::new(path);
    command.env("ACP_AUTH_KEY", KEY).current_dir(repo::path(""));
    command
}

pub(super) fn expect(case: &str, actual: &str, ending: &str) -> Result<()> {
    ensure!(
        actual.trim_end().ends_with(ending.trim_end()),
        "{case}: expected {ending:?} at the end of {actual:?}"
    );
    println!("ok: {case}");
    Ok(())
}

pub(super) fn block_on<T>(steps: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(steps)
}
