//! Runs the programs beside it and prints Markdown tables. `cargo xtask bench` builds and starts it.
//!
//! It reads `/proc`, and so works on Linux only.

mod client;
mod comparisons;
mod costs;
mod growth;
mod http;
mod http2;
mod process;
mod report;
mod soak;
mod wire;
mod workloads;

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;

#[derive(Parser)]
struct Options {
    /// The path of `sdk-peer`
    peer: PathBuf,
    /// Run everything once at a tiny size, to see that it works
    #[arg(long)]
    tiny: bool,
    /// Run only the rows whose name contains this
    #[arg(long, default_value = "")]
    only: String,
    /// Run the soak for this many seconds, in place of the tables
    #[arg(long, value_name = "SECONDS")]
    soak: Option<u64>,
}

impl Options {
    fn size(&self, full: usize) -> usize {
        if self.tiny { full.div_ceil(200).max(2) } else { full }
    }

    fn runs(&self) -> usize {
        if self.tiny { 1 } else { 7 }
    }
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    process::allow_many_descriptors()?;
    match options.soak {
        Some(seconds) => soak::run(Duration::from_secs(seconds)),
        None => comparisons::run(&options)
            .and_then(|()| report::own(&options))
            .and_then(|()| growth::run(&options)),
    }
}
