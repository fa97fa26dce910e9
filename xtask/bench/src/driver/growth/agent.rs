//! The agent alone, with the driver as its client.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Cost, Row};
use crate::client::Frame;
use crate::process::Program;
use crate::workloads::{echoes, idle_connections, stream};

pub(super) fn rows() -> [Row; 5] {
    [
        Row::new("Chunks in a turn", 200_000, chunks),
        Row::new("Bytes in a frame", 4 << 20, frame),
        Row::new("Open sessions", 1000, sessions),
        Row::new("Connections", 1000, connections),
        Row::new("Chunks replayed from SQLite", 100_000, replay),
    ]
}

fn chunks(count: usize) -> Result<Cost> {
    let (process, mut client) = Program::test_agent().pipes()?;
    Ok((count as f64 / stream(&mut client, count)?, process.memory("VmHWM")?))
}

fn frame(bytes: usize) -> Result<Cost> {
    let (process, mut client) = Program::test_agent().pipes()?;
    Ok((1.0 / echoes(&mut client, 3, &"x".repeat(bytes))?, process.memory("VmHWM")?))
}

/// A thousand on each connection.
fn sessions(count: usize) -> Result<Cost> {
    let (server, mut clients, start) =
        (Program::test_agent().listen()?, Vec::new(), Instant::now());
    for index in 0..count {
        if index % 1000 == 0 {
            clients.push(server.connect(1024)?);
        }
        clients[index / 1000].session()?;
    }
    Ok((start.elapsed().as_secs_f64(), server.memory("VmHWM")?))
}

fn connections(count: usize) -> Result<Cost> {
    let server = Program::test_agent().listen()?;
    Ok((count as f64 / idle_connections(&server, count)?.1, server.memory("VmHWM")?))
}

/// In a fresh process, so that the peak is the replay's own.
fn replay(count: usize) -> Result<Cost> {
    let folder = tempfile::tempdir()?;
    let agent = Program::built("bench-agent").with([folder.path().join("s.db")]);
    let (writer, mut client) = agent.pipes()?;
    let mut chunks = client.session()?;
    let turn = client.prompt(&chunks.session, &format!("/stream {count} 64"));
    client.expect_stream(&mut chunks, count).and_then(|()| client.expect_end(turn))?;
    drop(writer);

    let ((process, mut client), start) = (agent.pipes()?, Instant::now());
    let load = client.request(
        "session/load",
        json!({ "sessionId": chunks.session, "cwd": "/", "mcpServers": [] }),
    );
    ensure!(
        Frame::parse(client.wire.receive()?)?.method == Some("session/update"),
        "the prompt was not replayed"
    );
    client.expect_joined_stream(count)?;
    client.result(load)?;
    Ok((start.elapsed().as_secs_f64(), process.memory("VmHWM")?))
}
