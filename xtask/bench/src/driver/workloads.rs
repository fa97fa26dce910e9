//! What is measured. A rate is for each second.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use memchr::memmem;

use crate::client::{Client, Frame};
use crate::process::{Process, Program};

const GREETING: &str = "Hello, agent. Please say this back to me.";

fn rate(count: usize, job: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    job()?;
    Ok(count as f64 / start.elapsed().as_secs_f64())
}

pub(crate) fn stream(client: &mut Client, count: usize) -> Result<f64> {
    let mut chunks = client.session()?;
    rate(count, || {
        let turn = client.prompt(&chunks.session, &format!("/stream {count} 64"));
        client.expect_stream(&mut chunks, count)?;
        client.expect_end(turn)
    })
}

pub(crate) fn turns(client: &mut Client, count: usize) -> Result<f64> {
    echoes(client, count, GREETING)
}

/// One more goes first and is not timed, because the first chunk is parsed whole.
pub(crate) fn echoes(client: &mut Client, count: usize, text: &str) -> Result<f64> {
    let mut chunks = client.session()?;
    let mut echo = || {
        let turn = client.prompt(&chunks.session, text);
        client.expect_chunk(&mut chunks, text.as_bytes())?;
        client.expect_end(turn)
    };
    echo()?;
    rate(count, || (0..count).try_for_each(|_| echo()))
}

/// Keeps a turn running in each of 64 sessions.
pub(crate) fn pipelined(client: &mut Client, count: usize) -> Result<f64> {
    let mut sessions = (0..64).map(|_| client.session()).collect::<Result<Vec<_>>>()?;
    let by_id: HashMap<_, _> =
        sessions.iter().enumerate().map(|(index, it)| (it.session.clone(), index)).collect();
    let (mut running, mut has_echoed) = (HashMap::new(), [false; 64]);
    let member = memmem::Finder::new(br#""sessionId":""#);
    rate(count, || {
        running.extend(
            sessions
                .iter()
                .enumerate()
                .take(count)
                .map(|(index, it)| (client.prompt(&it.session, GREETING), index)),
        );
        let mut started = running.len();
        while !running.is_empty() {
            let frame = client.wire.receive()?;
            if let Some(at) = member.find(frame).map(|at| at + member.needle().len()) {
                let index = frame
                    .get(at..at + 32)
                    .and_then(|id| by_id.get(str::from_utf8(id).ok()?))
                    .context("an unknown session")?;
                ensure!(
                    sessions[*index].is(frame, GREETING.as_bytes())
                        && !std::mem::replace(&mut has_echoed[*index], true)
                );
                continue;
            }
            let index = running
                .remove(&Frame::parse(frame)?.ends("end_turn")?)
                .context("an unknown request")?;
            ensure!(std::mem::take(&mut has_echoed[index]), "a turn ended without its chunk");
            if started < count {
                started += 1;
                running.insert(client.prompt(&sessions[index].session, GREETING), index);
            }
        }
        Ok(())
    })
}

pub(crate) fn callbacks(client: &mut Client, count: usize) -> Result<f64> {
    let mut chunks = client.session()?;
    rate(count, || {
        let turn = client.prompt(&chunks.session, &format!("/callbacks {count}"));
        for _ in 0..count {
            let Frame { id, method, params } = Frame::parse(client.wire.receive()?)?;
            ensure!(
                (method, params.path, params.session_id)
                    == (Some("fs/read_text_file"), "/bench.txt", &*chunks.session)
            );
            let id = id.context("a request has no id")?.get().to_owned();
            client.wire.send(&[
                r#"{"jsonrpc":"2.0","id":"#,
                &id,
                r#","result":{"content":"text"}}"#,
            ]);
        }
        client.expect_chunk(&mut chunks, b"done")?;
        client.expect_end(turn)
    })
}

/// The KiB that each connection with one session adds, and how many were opened each second.
pub(crate) fn idle_connections(server: &Process, count: usize) -> Result<(f64, f64)> {
    let (before, mut clients, mut last_pong) =
        (server.memory("VmRSS")?, Vec::<Client>::new(), Instant::now());
    let opened = rate(count, || {
        for _ in 0..count {
            let mut client = server.connect(1024)?;
            client.session()?;
            clients.push(client);
            if last_pong.elapsed() > Duration::from_secs(5) {
                clients.iter_mut().try_for_each(|client| client.wire.pong())?;
                last_pong = Instant::now();
            }
        }
        Ok(())
    })?;
    Ok(((server.memory("VmRSS")? - before) / count as f64, opened))
}

/// Microseconds from a cancel to its `cancelled`, while another session streams as fast as it can.
pub(crate) fn cancel_latencies(client: &mut Client, count: usize) -> Result<Vec<f64>> {
    let (load, probe) = (client.session()?.session, client.session()?.session);
    let is_chunk = |frame: &[u8]| frame.ends_with(b".\"}}}}");
    client.prompt(&load, &format!("/stream {} 64", u32::MAX));
    let latencies = (0..count).map(|_| {
        let turn = client.prompt(&probe, "/sleep 60000");
        client.wire.flush()?;
        for _ in 0..5000 {
            ensure!(is_chunk(client.wire.receive()?));
        }
        let start = Instant::now();
        client.cancel(&probe)?;
        loop {
            let frame = client.wire.receive()?;
            if !is_chunk(frame) {
                ensure!(Frame::parse(frame)?.ends("cancelled")? == turn);
                return Ok(start.elapsed().as_secs_f64() * 1e6);
            }
        }
    });
    latencies.collect()
}

/// Has `client` run turns against the floor, and returns how many chunks of 64 bytes it took each second.
pub(crate) fn client_role(client: &Program, turns: usize, chunks: usize) -> Result<f64> {
    client_on_stream(&Program::built("bench-floor").0[0], client, turns, chunks)
}

/// The same against `test-agent` on HTTP.
pub(crate) fn client_on_http(client: &Program, turns: usize, chunks: usize) -> Result<f64> {
    let server = Program::test_agent().listen()?;
    client_on_stream(server.http_url().as_ref(), client, turns, chunks)
}

/// How many of the floor's tool calls, each with a diff, `client` takes each second.
pub(crate) fn client_on_tools(client: &Program, count: usize) -> Result<f64> {
    const DIFF_BYTES: usize = 1026;
    let (floor, bytes) = (&Program::built("bench-floor").0[0], count * DIFF_BYTES + "done".len());
    Ok(count as f64 / client_seconds(floor, client, 1, &format!("/tools {count}"), bytes)?)
}

fn client_on_stream(agent: &OsStr, client: &Program, turns: usize, chunks: usize) -> Result<f64> {
    let prompt = format!("/stream {chunks} 64");
    Ok((turns * chunks) as f64 / client_seconds(agent, client, turns, &prompt, chunks * 64)?)
}

fn client_seconds(
    agent: &OsStr,
    client: &Program,
    turns: usize,
    prompt: &str,
    bytes_said: usize,
) -> Result<f64> {
    let output = client.with([&turns.to_string(), prompt]).with([agent]).command().output()?;
    read_client_report(str::from_utf8(&output.stdout)?, turns * bytes_said)
}

/// The seconds that a client has printed, if it has also got all the bytes that are `expected`.
pub(crate) fn read_client_report(printed: &str, expected: usize) -> Result<f64> {
    let mut words = printed.split_whitespace();
    let (seconds, bytes) = words.next().zip(words.next()).context("the client failed")?;
    ensure!(bytes.parse::<usize>()? == expected, "the client lost updates");
    Ok(seconds.parse()?)
}
