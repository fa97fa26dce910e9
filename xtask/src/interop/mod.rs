//! Our programs against the official SDKs, and behind nginx.

mod http;
mod nginx;
mod rust;
mod support;
mod v2;

use anyhow::Result;

use crate::cargo;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How long a turn behind nginx says nothing.
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    quiet: u64,
}

pub(crate) fn run(Options { quiet }: Options) -> Result<()> {
    let peer = cargo::build_release()?;
    std::thread::scope(|scope| {
        // That mostly waits, so the rest runs meanwhile.
        let behind_nginx = scope.spawn(|| nginx::run(&peer, quiet));
        rust::run(&peer)?;
        http::run(&peer)?;
        v2::run()?;
        behind_nginx.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
