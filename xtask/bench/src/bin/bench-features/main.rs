//! Times one feature through the public API, with default settings, and checks its result.
//!
//! It starts itself again as the agent and as the proxy, so one job can be run by hand:
//! `bench-features run tool-calls 1000 --v2 --link proxy --store sqlite`.

mod agent;
#[path = "../../../../../examples/test-agent/commands.rs"]
mod commands;
mod jobs;
mod link;
mod proxy;
mod reader;
mod workloads;

use anyhow::{Context, Result};
use clap::Parser;

#[derive(Parser)]
enum Role {
    /// Be the client, and print the seconds that the job took and the peak memory in KiB
    Run(jobs::Options),
    /// Be the agent
    Agent(agent::Options),
    /// Be a proxy with layers, in front of the agent
    Proxy(agent::Options),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match Role::parse() {
        Role::Run(options) => jobs::run(options).await,
        Role::Agent(options) => agent::serve(options).await,
        Role::Proxy(options) => proxy::serve(options).await,
    }
}

/// Of this process, in KiB.
fn peak_memory() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.context("the system reports no peak")?.trim().parse()?)
}
