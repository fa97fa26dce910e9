//! Builds and starts the benchmark's driver, and measures what the echo agent costs to build.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;

use crate::cargo::{self, output};
use crate::outside::EchoCrate;
use crate::repo;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// For the driver: `--tiny`, `--only TEXT` or `--soak SECONDS`.
    #[arg(allow_hyphen_values = true)]
    arguments: Vec<String>,
}

pub(crate) fn run(Options { arguments }: Options) -> Result<()> {
    let peer = cargo::build_release()?;
    cargo::run(Command::new(cargo::target("release/bench-driver")?).arg(peer).args(&arguments))?;
    if arguments.is_empty() { footprint() } else { Ok(()) }
}

fn footprint() -> Result<()> {
    let echo = EchoCrate::new(|name| format!("{{ path = {:?} }}", repo::path(name)), "")?;
    cargo::run(&mut echo.cargo("fetch --quiet"))?;
    let tree = output(&mut echo.cargo("tree --edges normal,build --prefix none"))?;
    let crates: BTreeSet<Vec<_>> =
        tree.lines().skip(1).map(|line| line.split(' ').take(2).collect()).collect();
    let start = Instant::now();
    cargo::run(echo.cargo("build --quiet --release").env("CARGO_TARGET_DIR", "target"))?;
    let (seconds, bytes) = (
        start.elapsed().as_secs(),
        echo.path().join("target/release/echo-agent").metadata()?.len(),
    );
    println!("\n| The echo agent, outside the workspace | |\n| --- | ---: |");
    println!("| Crates under it | {} |\n| Clean release build, s | {seconds} |", crates.len());
    println!("| Binary, not stripped, MiB | {:.1} |", bytes as f64 / f64::from(1 << 20));
    Ok(())
}
