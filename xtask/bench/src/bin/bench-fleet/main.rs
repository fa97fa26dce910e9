//! A soak of three servers on one database, while links are cut, servers are killed and the database
//! crashes. `cargo xtask postgres --soak SECONDS` runs it.
//!
//! It fails if an answered turn is missing from a history, if two tools of one session ever run at once,
//! or if the server that is never killed grows.

mod fleet;
mod server;
mod user;

use std::env;
use std::sync::Arc;
use std::time::Duration;

use acp_core::{Runtime, TokioRuntime};
use anyhow::{Context, Result, ensure};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use self::fleet::Fleet;

const USERS: usize = 24;
const KEY: &str = "soak";

fn random(below: u64) -> u64 {
    (TokioRuntime::current().random() % u128::from(below)) as u64
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [address, folder] => server::run(address, folder.into()).await,
        [seconds] => soak(Duration::from_secs(seconds.parse()?)).await,
        _ => anyhow::bail!("give the soak's length in seconds"),
    }
}

async fn soak(length: Duration) -> Result<()> {
    let (fleet, start) = (Arc::new(Fleet::start().await?), Instant::now());
    let mut users = JoinSet::new();
    for _ in 0..USERS {
        users.spawn(user::work_until(fleet.clone(), start + length));
    }
    let watch_memory = async {
        let mut sizes = Vec::new();
        for tenth in 1..=10 {
            sleep_until(start + length / 10 * tenth).await;
            sizes.push(fleet.survivors_memory().await?);
        }
        Ok(sizes)
    };
    let (cuts, kills, restarts, sizes) = tokio::try_join!(
        repeat(1, length, || fleet.cut_a_link()),
        repeat(37, length, || fleet.kill_a_server()),
        repeat(100, length, fleet::crash_database),
        watch_memory,
    )?;

    let mut tally = user::Tally::default();
    for user in users.join_all().await {
        tally += user?;
    }
    println!("{cuts} cuts, {kills} kills, {restarts} crashes of the database\n{tally:?}");
    println!("memory of the server that was never killed, in MiB: {sizes:.1?}");
    ensure!(fleet.overlaps()? == 0, "two tools of one session ran at once");
    ensure!(tally.answered > 0, "no turn was answered");
    let (warm, last) = (sizes[4], *sizes.last().context("no sample")?);
    ensure!(last < warm * 1.1 + 2.0, "memory has grown from {warm:.1} to {last:.1} MiB");
    Ok(())
}

/// Causes `fault` every so many `seconds`, or twice in a short soak. Returns how often it has.
async fn repeat<F>(seconds: u64, length: Duration, fault: impl Fn() -> F) -> Result<usize>
where
    F: Future<Output = Result<()>>,
{
    let (start, pause) = (Instant::now(), Duration::from_secs(seconds).min(length.mul_f64(0.35)));
    let mut count = 0;
    while start.elapsed() + pause < length {
        sleep(pause).await;
        fault().await?;
        count += 1;
    }
    Ok(count)
}
