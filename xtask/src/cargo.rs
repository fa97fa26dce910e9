//! Building the programs that other commands run.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::repo;

pub(crate) fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.args(arguments.split(' ')).current_dir(repo::path(""));
    command
}

pub(crate) fn run(command: &mut Command) -> Result<()> {
    ensure!(
        command.status().with_context(|| format!("cannot run {command:?}"))?.success(),
        "{command:?} failed"
    );
    Ok(())
}

/// The stdout of a command that succeeds.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// A path in the folder that this program was built into.
pub(crate) fn target(relative: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.ancestors().nth(2).context("no target folder")?.join(relative))
}

/// Builds our programs, and the peer on the official SDK, whose path it returns.
pub(crate) fn build_release() -> Result<PathBuf> {
    // Without `xtask`, whose dependencies would turn on serde_json's `preserve_order`.
    let packages = "-p acp-bench -p acp-tools -p acp-examples -p acp-test-agent";
    run(&mut cargo(&format!("build --quiet --release --locked --bins --examples {packages}")))?;
    run(cargo(
        "build --quiet --release --locked --manifest-path xtask/sdk/Cargo.toml --target-dir",
    )
    .arg(target("sdk")?))?;
    target("sdk/release/sdk-peer")
}
