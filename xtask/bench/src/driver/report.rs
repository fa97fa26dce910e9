//! The tables of speed and memory.

use anyhow::Result;

use crate::Options;
use crate::process::{Program, pinned};
use crate::wire::BUFFER_BYTES;
use crate::workloads::*;

type Measure<'a> = &'a dyn Fn(&Program) -> Result<f64>;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A rate of something that the floor can do too.
    WithFloor,
    Rate,
    /// Less is better.
    Memory,
    Client,
}

pub(crate) fn percentile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

pub(crate) fn median(options: &Options, measure: impl Fn() -> Result<f64>) -> Result<f64> {
    Ok(percentile((0..options.runs()).map(|_| measure()).collect::<Result<_>>()?, 0.5))
}

/// Three significant digits.
pub(crate) fn figure(value: f64) -> String {
    let magnitude = value.abs().max(0.01).log10().floor() as i32 - 2;
    let rounded = (value / 10_f64.powi(magnitude)).round() * 10_f64.powi(magnitude);
    let mut text = format!("{rounded:.0$}", (-magnitude).max(0) as usize);
    if magnitude >= 0 {
        (1..text.len()).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
    }
    text
}

pub(crate) fn comparisons(options: &Options) -> Result<()> {
    let (chunks, large) = (options.size(200_000), "x".repeat(options.size(4 << 20)));
    let size = |full| options.size(full);
    let (many, some) = (size(100_000), size(20_000));
    let peak = |it: &Program| {
        let (process, mut client) = it.pipes()?;
        stream(&mut client, chunks).and_then(|_| Ok(process.memory("VmHWM")? / 1024.0))
    };
    let rows: [(&str, Kind, Measure); 15] = [
        ("Stream on stdio, chunks/s", Kind::WithFloor, &|it| stream(&mut it.pipes()?.1, chunks)),
        ("Echo over 64 sessions, turns/s", Kind::WithFloor, &|it| {
            pipelined(&mut it.pipes()?.1, many)
        }),
        ("Echo on one core, turns/s", Kind::WithFloor, &|it| {
            pinned(|| turns(&mut it.pipes()?.1, some))
        }),
        ("File callbacks on one core, calls/s", Kind::WithFloor, &|it| {
            pinned(|| callbacks(&mut it.pipes()?.1, some))
        }),
        ("Echo of 4 MiB, turns/s", Kind::WithFloor, &|it| {
            echoes(&mut it.pipes()?.1, size(30), &large)
        }),
        ("Stream on WebSocket, chunks/s", Kind::Rate, &|it| {
            stream(&mut it.listen()?.connect(BUFFER_BYTES)?, chunks)
        }),
        ("Stream on HTTP, chunks/s", Kind::Rate, &|it| {
            stream(&mut it.listen()?.connect_on_http()?, chunks)
        }),
        ("Echo on HTTP/2 over 64 sessions, turns/s", Kind::Rate, &|it| {
            pipelined(&mut it.listen()?.connect_on_http2()?, many)
        }),
        ("Echo on HTTP on one core, turns/s", Kind::WithFloor, &|it| {
            pinned(|| turns(&mut it.listen()?.connect_on_http()?, some))
        }),
        ("Idle WebSocket with a session, KiB", Kind::Memory, &|it| {
            Ok(idle_connections(&it.listen()?, size(1000))?.0)
        }),
        ("Peak while streaming, MiB", Kind::Memory, &peak),
        ("Client reading a stream, chunks/s", Kind::Client, &|it| client_role(it, 1, chunks)),
        ("Client on one core, turns/s", Kind::Client, &|it| pinned(|| client_role(it, some, 1))),
        ("Client reading a stream on HTTP, chunks/s", Kind::Client, &|it| {
            client_on_http(it, 1, chunks)
        }),
        ("Client on HTTP on one core, turns/s", Kind::Client, &|it| {
            pinned(|| client_on_http(it, some, 1))
        }),
    ];
    println!(
        "| Workload | This library | Official SDK | Ratio | Floor |\n| --- | ---: | ---: | ---: | ---: |"
    );
    rows.into_iter()
        .filter(|(name, ..)| name.contains(&options.only))
        .try_for_each(|(name, kind, measure)| compare(options, name, kind, measure))
}

fn compare(options: &Options, name: &str, kind: Kind, measure: Measure) -> Result<()> {
    let advantage =
        |ours: f64, theirs: f64| if kind == Kind::Memory { theirs / ours } else { ours / theirs };
    let (ours, peer) = match (kind, Program::at(&options.peer)) {
        (Kind::Client, peer) => (Program::built("bench-client"), peer.with(["client"])),
        (_, peer) => {
            // The peer gets whichever tokio runtime suits it better.
            let (single, multi) = (peer.with(["agent"]), peer.with(["agent", "--threads"]));
            let prefers_threads = advantage(
                measure(&multi)? + measure(&multi)?,
                measure(&single)? + measure(&single)?,
            ) > 1.0;
            (Program::test_agent(), if prefers_threads { multi } else { single })
        }
    };
    let pairs = (0..options.runs())
        .map(|_| Ok((measure(&ours)?, measure(&peer)?)))
        .collect::<Result<Vec<_>>>()?;
    let middle = |of: &dyn Fn(f64, f64) -> f64| {
        figure(percentile(pairs.iter().map(|(ours, theirs)| of(*ours, *theirs)).collect(), 0.5))
    };
    let floor = (kind == Kind::WithFloor)
        .then(|| median(options, || measure(&Program::built("bench-floor"))))
        .transpose()?;
    let floor = floor.map(figure).unwrap_or_default();
    println!(
        "| {name} | {} | {} | {}× | {floor} |",
        middle(&|ours, _| ours),
        middle(&|_, theirs| theirs),
        middle(&advantage)
    );
    Ok(())
}

/// What has no counterpart in the official SDK.
pub(crate) fn own(options: &Options) -> Result<()> {
    let (agent, chunks, some) =
        (Program::test_agent(), options.size(200_000), options.size(20_000));
    let stored = || {
        let folder = tempfile::tempdir()?;
        stream(
            &mut Program::built("bench-agent").with([folder.path().join("s.db")]).pipes()?.1,
            chunks,
        )
    };
    let cancel =
        |share| Ok(percentile(cancel_latencies(&mut agent.pipes()?.1, options.size(300))?, share));
    let rows: [(&str, &dyn Fn() -> Result<f64>); 6] = [
        ("Stream through `acp serve`, chunks/s", &|| {
            stream(&mut agent.behind_gateway()?.connect(BUFFER_BYTES)?, chunks)
        }),
        ("Echo on WebSocket, turns/s", &|| {
            turns(&mut agent.listen()?.connect(BUFFER_BYTES)?, some)
        }),
        ("Echo through `acp serve`, turns/s", &|| {
            turns(&mut agent.behind_gateway()?.connect(BUFFER_BYTES)?, some)
        }),
        ("Stream with the SQLite store, chunks/s", &stored),
        ("Cancel under load, median, µs", &|| cancel(0.5)),
        ("Cancel under load, 99th percentile, µs", &|| cancel(0.99)),
    ];
    println!("\n| Workload | This library |\n| --- | ---: |");
    for (name, measure) in rows.into_iter().filter(|(name, _)| name.contains(&options.only)) {
        println!("| {name} | {} |", figure(median(options, measure)?));
    }
    Ok(())
}
