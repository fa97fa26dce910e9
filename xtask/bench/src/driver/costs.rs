//! Costs in microseconds. Most are CPU time, since the driver or the pipe would hide them.

use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use serde_json::json;

use crate::client::Frame;
use crate::process::{Process, Program};
use crate::workloads::{echoes, read_client_report};

fn cpu_time(agent: &Process, count: usize, job: impl FnOnce() -> Result<()>) -> Result<f64> {
    let before = agent.cpu_time()?;
    job()?;
    Ok((agent.cpu_time()? - before).as_secs_f64() * 1e6 / count as f64)
}

fn expect_part(frame: &[u8], part: &str) -> Result<()> {
    ensure!(memmem::find(frame, part.as_bytes()).is_some(), "a frame lacks {part}");
    Ok(())
}

pub(crate) fn tool_call(agent: &Program, count: usize) -> Result<f64> {
    let (process, mut client) = agent.pipes()?;
    let mut chunks = client.session()?;
    cpu_time(&process, count, || {
        let turn = client.prompt(&chunks.session, &format!("/tools {count}"));
        for _ in 0..count {
            expect_part(client.wire.receive()?, r#""rawInput":{"#)?;
            expect_part(client.wire.receive()?, r#""oldText":"    println!(\"{} items"#)?;
        }
        client.expect_chunk(&mut chunks, b"done")?;
        client.expect_end(turn)
    })
}

pub(crate) fn approval(agent: &Program, count: usize) -> Result<f64> {
    const ALLOW: &str = r#","result":{"outcome":{"outcome":"selected","optionId":"allow"}}}"#;
    let (process, mut client) = agent.pipes()?;
    let mut chunks = client.session()?;
    let mut turn = || {
        let turn = client.prompt(&chunks.session, "/ask /dev/null");
        expect_part(client.wire.receive()?, r#""tool_call""#)?;
        let Frame { id, method, .. } = Frame::parse(client.wire.receive()?)?;
        ensure!(method == Some("session/request_permission"));
        let id = id.context("a request has no id")?.get().to_owned();
        client.wire.send(&[r#"{"jsonrpc":"2.0","id":"#, &id, ALLOW]);
        expect_part(client.wire.receive()?, r#""in_progress""#)?;
        expect_part(client.wire.receive()?, r#""completed""#)?;
        client.expect_chunk(&mut chunks, b"allowed")?;
        client.expect_end(turn)
    };
    cpu_time(&process, count, || (0..count).try_for_each(|_| turn()))
}

/// Of `sample`, repeated to 50 kB.
pub(crate) fn echo(agent: &Program, count: usize, sample: &str) -> Result<f64> {
    let text = sample.repeat(50_000_usize.div_ceil(sample.len()));
    let quoted = json!(text[..text.floor_char_boundary(50_000)]).to_string();
    let (process, mut client) = agent.pipes()?;
    let escaped = &quoted[1..quoted.len() - 1];
    cpu_time(&process, count + 1, || echoes(&mut client, count, escaped).map(drop))
}

pub(crate) fn opening(agent: &Program, count: usize) -> Result<f64> {
    let (process, mut client) = agent.pipes()?;
    cpu_time(&process, count, || (0..count).try_for_each(|_| client.session().map(drop)))
}

/// From the spawn to the answer to `initialize`, by the clock.
pub(crate) fn start(agent: &Program, count: usize) -> Result<f64> {
    let times = (0..count).map(|_| {
        let start = Instant::now();
        agent.pipes().map(|_running| start.elapsed().as_secs_f64() * 1e6)
    });
    Ok(crate::report::percentile(times.collect::<Result<_>>()?, 0.5))
}

/// Of one turn of `client` against `test-agent`.
pub(crate) fn client_on_http(client: &Program, turns: usize) -> Result<f64> {
    let server = Program::test_agent().listen()?;
    let arguments = [turns.to_string(), "/stream 1 64".into(), server.http_url()];
    let (mut process, stdout) = client.with(arguments).printing(Stdio::inherit())?;
    read_client_report(&std::io::read_to_string(stdout)?, turns * 64)?;
    // Once it has been waited for, nothing is known of it.
    let time = process.cpu_time()?;
    ensure!(process.wait()?.success(), "the client failed");
    Ok(time.as_secs_f64() * 1e6 / turns as f64)
}

/// Of one payload in the set `name`, as `sdk-decode` reports it.
pub(crate) fn decoding(decoder: &Program, name: &str, rounds: usize) -> Result<f64> {
    let output = decoder.with([name, &rounds.to_string()]).command().output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(str::from_utf8(&output.stdout)?.trim().parse()?)
}
