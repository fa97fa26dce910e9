//! Builds the echo agent as a user would: outside this checkout, from packages and from git.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::cargo::{self, cargo, output};
use crate::repo;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A crate that has the echo agent's source and the three dependencies that the README names.
pub(crate) struct EchoCrate(TempDir);

impl EchoCrate {
    /// `source` says where one of our crates comes from, and `rest` ends the manifest.
    pub(crate) fn new(source: impl Fn(&str) -> String, rest: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let (core, stdio) = (source("acp-core"), source("acp-transport-stdio"));
        let manifest = format!(
            "[package]\nname = \"echo-agent\"\nedition = \"2024\"\n\n[dependencies]\nacp-core = {core}\n\
             acp-transport-stdio = {stdio}\ntokio = {{ version = \"1\", features = [\"macros\", \"rt\"] }}\n\n{rest}"
        );
        fs::write(folder.path().join("Cargo.toml"), manifest)?;
        fs::create_dir(folder.path().join("src"))?;
        fs::write(folder.path().join("src/main.rs"), repo::read("examples/echo-agent.rs")?)?;
        Ok(Self(folder))
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn cargo(&self, arguments: &str) -> Command {
        let mut command = cargo(arguments);
        command.current_dir(self.path());
        command
    }
}

/// The git builds see only what is committed.
pub(crate) fn run() -> Result<()> {
    let (builds, installed) = (cargo::target("outside")?, tempfile::tempdir()?);
    // Cargo unpacks a version only once for each folder that it packages in, so in a folder that was used
    // before, our crates would be verified against each other's old sources.
    let packages = tempfile::tempdir()?;
    let unpublished = "--exclude xtask --exclude acp-bench --exclude acp-examples --exclude acp-guides --exclude acp-*-agent";
    cargo::run(
        cargo(&format!("package --quiet --workspace --locked {unpublished} --target-dir"))
            .arg(packages.path()),
    )?;
    let url = format!("file://{}", repo::path("").display());
    let mut install = cargo("install --quiet --debug --locked acp-tools --git");
    cargo::run(
        install.arg(&url).arg("--root").arg(installed.path()).arg("--target-dir").arg(&builds),
    )?;

    let unpacked = |name| packages.path().join(format!("package/{name}-{VERSION}"));
    let patches = ["acp-types", "acp-core", "acp-transport-stdio"]
        .map(|name| format!("{name} = {{ path = {:?} }}\n", unpacked(name)));
    let from_packages = EchoCrate::new(
        |_| format!("{VERSION:?}"),
        &format!("[patch.crates-io]\n{}", patches.concat()),
    )?;
    let from_git = EchoCrate::new(|_| format!("{{ git = {url:?} }}"), "")?;
    for (source, echo) in [("the packages", from_packages), ("git", from_git)] {
        cargo::run(echo.cargo("build --quiet --target-dir").arg(&builds))?;
        let mut prompt = Command::new(installed.path().join("bin/acp"));
        let said =
            output(prompt.args(["prompt", "hello", "--"]).arg(builds.join("debug/echo-agent")))?;
        ensure!(said == "hello\n", "the echo agent from {source} said {said:?}");
        println!("ok: acp from git prompts the echo agent from {source}");
    }
    Ok(())
}
