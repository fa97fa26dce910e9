//! The table of what is measured on its own, and how figures are printed.

use anyhow::Result;

use crate::Options;
use crate::process::Program;
use crate::wire::BUFFER_BYTES;
use crate::workloads::*;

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
