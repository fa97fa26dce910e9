//! `acp record`.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use acp_core::agent::Peer;
use acp_core::proxy::Proxy;
use acp_core::{Limits, TokioRuntime};
use acp_testkit::recording::Recorder;
use anyhow::{Context, Result};

use crate::target::Target;
use crate::terminal::Console;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Where to write the frames; an earlier recording there is kept as FILE.1, FILE.2 and so on
    file: PathBuf,
    #[command(flatten)]
    target: Target,
}

pub(crate) async fn run(options: Options, console: &Console) -> Result<ExitCode> {
    let cannot_write = || format!("cannot write {}", options.file.display());
    // The editor's log has the agent's stderr, as it would without us.
    let route = options.target.route(None)?.on_stderr(|bytes| drop(io::stderr().write_all(bytes)));
    let agent = route.open().await?;
    let recorder = Recorder::new(
        create(&options.file, console).with_context(cannot_write)?,
        TokioRuntime::current(),
    );
    // A key that is not valid matters only with a URL, and has been refused by now.
    options
        .target
        .credentials
        .key
        .read()
        .into_iter()
        .flatten()
        .for_each(|key| recorder.hide(key.expose()));

    let editor = recorder.proxied_client(acp_transport_stdio::transport(&Limits::default())?);
    let relayed = Proxy::new()
        .relay(editor, recorder.agent(agent), TokioRuntime::current(), Peer::local())
        .await;
    recorder.finish().with_context(cannot_write)?;
    relayed?;
    Ok(ExitCode::SUCCESS)
}

/// An editor starts an agent again after a crash, which must not erase the recording of that.
fn create(file: &Path, console: &Console) -> io::Result<File> {
    if file.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() > 0) {
        let mut numbered = (1..).map(|number: u64| file.with_added_extension(number.to_string()));
        let free = numbered.find(|name| name.symlink_metadata().is_err()).unwrap_or_default();
        fs::rename(file, &free)?;
        console.note(&format!("the earlier recording is now {}", free.display()));
    }
    let mut options = File::options();
    // It has the user's prompts and files.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(true).open(file)
}
