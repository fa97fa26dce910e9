//! Connects, prompts, cancels, takes over and vanishes, over and over, then looks for leaks.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::process::{Process, Program};
use crate::report::figure;
use crate::wire::BUFFER_BYTES;

const SAMPLES: u32 = 5;

pub(crate) fn run(duration: Duration) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let agent = |store| Program::built("bench-agent").with([folder.path().join(store)]);
    let servers =
        [("Embedded", agent("a.db").listen()?), ("`acp serve`", agent("b.db").behind_gateway()?)];
    println!(
        "| Server | Rounds | Memory at each fifth, MiB | Left over |\n| --- | ---: | --- | --- |"
    );
    thread::scope(|scope| {
        let soaks = servers
            .each_ref()
            .map(|(name, server)| scope.spawn(move || soak(name, server, duration)));
        soaks.into_iter().try_for_each(|soak| soak.join().ok().context("a soak panicked")?)
    })
}

fn soak(name: &str, server: &Process, duration: Duration) -> Result<()> {
    round(server, 0)?;
    let (before, start, mut rounds, mut memory) = (census(server)?, Instant::now(), 0, Vec::new());
    for sample in 1..=SAMPLES {
        while start.elapsed() < duration * sample / SAMPLES {
            rounds += 1;
            round(server, rounds).with_context(|| format!("{name}, round {rounds}"))?;
        }
        memory.push(figure(server.memory("VmRSS")? / 1024.0));
    }
    let after = census(server)?;
    ensure!(after == before, "{name} has leaked: it had {before} and has {after}");
    println!("| {name} | {rounds} | {} | nothing: {after} |", memory.join(", "));
    Ok(())
}

/// The agent's sessions, connections and tasks, where it is in the server's process, and then the
/// server's descriptors and children.
fn census(server: &Process) -> Result<String> {
    thread::sleep(Duration::from_secs(3));
    let outside = format!("{} descriptors, {} children", server.descriptors()?, server.children()?);
    Ok(match server.connect(1024)?.call("_census", json!({}))?.as_array().map(Vec::as_slice) {
        Some([sessions, connections, tasks]) => format!(
            "{sessions} sessions, {connections} connection (the census), {tasks} tasks, {outside}"
        ),
        _ => outside,
    })
}

fn round(server: &Process, number: usize) -> Result<()> {
    const BUSY: [&str; 4] =
        ["/tick /dev/null", "/ask /dev/null", "/read /a", "/cleanup 5 /dev/null"];
    let (mut first, mut second) = (server.connect(BUFFER_BYTES)?, server.connect(BUFFER_BYTES)?);
    let mut chunks = first.session()?;
    let session = chunks.session.clone();
    let turn = first.prompt(&session, "/stream 100 64");
    first.expect_stream(&mut chunks, 100).and_then(|()| first.expect_end(turn))?;

    let turn = first.prompt(&session, BUSY[number % 4]);
    first.cancel(&session)?;
    ensure!(first.result(turn)?["stopReason"] == "cancelled");

    let turn = first.prompt(&session, BUSY[number / 4 % 4]);
    first.wire.receive()?;
    let first = number.is_multiple_of(3).then_some(first);
    let how = if number.is_multiple_of(2) { "session/load" } else { "session/resume" };
    second.call(how, json!({ "sessionId": session, "cwd": "/", "mcpServers": [] }))?;
    if let Some(mut first) = first {
        ensure!(first.result(turn)?["stopReason"] == "cancelled");
    }

    // It vanishes in mid-turn, with input unread, which resets the connection.
    second.prompt(&session, "/stream 100000 64");
    second.wire.receive()?;
    drop(second);
    server.connect(1024)?.call("session/delete", json!({ "sessionId": session })).map(drop)
}
