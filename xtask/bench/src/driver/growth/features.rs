//! The library's client with its agent, both in `bench-features`. The peak is the larger of their two.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::{Cost, Row};
use crate::process::Program;

/// A row's name, its size, and the arguments of `bench-features run`.
type Feature = (&'static str, usize, &'static str);

const FEATURES: &[Feature] = &[
    ("Chunks in a view", 50_000, "chunks"),
    ("Turns in a session", 2000, "turns"),
    ("Tool calls in a turn", 2000, "tool-calls"),
    ("Tool calls open at once", 5000, "open-calls"),
    ("Tools asked about and run", 1000, "asked-tools"),
    ("Lines that a tool shows", 10_000, "shown-lines"),
    ("Lines that a command prints", 3_000_000, "terminal-lines"),
    ("Subagents in a turn", 2000, "subagents"),
    ("Bytes in an image", 2 << 20, "image-bytes"),
    ("Images in an answer", 500, "images"),
    ("Lines in a file with one edit", 30_000, "edit"),
    ("Lines in a file changed throughout", 30_000, "rewrite"),
    ("Tool calls loaded from memory", 3000, "load"),
    ("Tool calls forked in memory", 3000, "fork"),
    ("Sessions listed from memory", 10_000, "list"),
    ("Tool calls loaded from SQLite", 2000, "load --store sqlite"),
    ("Tool calls forked in SQLite", 2000, "fork --store sqlite"),
    ("Sessions listed from SQLite", 2000, "list --store sqlite"),
    ("Chunks on a WebSocket that is cut and resumed", 50_000, "chunks --link cut-websocket"),
    ("Chunks through two layers", 20_000, "chunks --link proxy"),
    ("Tool calls through two layers", 1000, "tool-calls --link proxy"),
    ("Chunks on HTTP", 50_000, "chunks --link http"),
    ("Turns on HTTP", 500, "turns --link http"),
    ("Version 2: chunks", 50_000, "chunks --v2"),
    ("Version 2: turns", 2000, "turns --v2"),
    ("Version 2: tool calls", 1000, "tool-calls --v2"),
    ("Version 2: tool calls open at once", 5000, "open-calls --v2"),
    ("Version 2: lines that a tool shows", 5000, "shown-lines --v2"),
    ("Version 2: chunks of a tool call", 5000, "content-chunks --v2"),
    ("Version 2: chunks of a tool call, to a client of version 1", 5000, "content-chunks"),
    ("Version 2: lines that a command prints", 3_000_000, "terminal-lines --v2"),
    ("Version 2: lines in a file changed throughout", 30_000, "rewrite --v2"),
    ("Version 2: repeated lines in a file changed throughout", 30_000, "rewrite-table --v2"),
    ("Version 2: tool calls loaded", 1000, "load --v2"),
];

const ON_POSTGRES: &[Feature] = &[
    ("Tool calls loaded from PostgreSQL", 1000, "load --store postgres"),
    ("Tool calls forked in PostgreSQL", 1000, "fork --store postgres"),
    ("Sessions listed from PostgreSQL", 1000, "list --store postgres"),
];

pub(super) fn rows() -> impl Iterator<Item = Row> {
    FEATURES.iter().map(row)
}

pub(super) fn postgres_rows() -> impl Iterator<Item = Row> {
    ON_POSTGRES.iter().map(row)
}

fn row(&(name, size, arguments): &Feature) -> Row {
    Row::new(name, size, move |size| cost(arguments, size))
}

fn cost(arguments: &str, size: usize) -> Result<Cost> {
    let run = Program::built("bench-features").with(["run"]).with(arguments.split(' '));
    let (mut process, stdout) = run.with([size.to_string()]).printing(Stdio::inherit())?;
    let report = std::io::read_to_string(stdout)?;
    ensure!(process.wait()?.success(), "the job has failed");
    let (seconds, memory) = report.trim().split_once(' ').context("the job has no report")?;
    Ok((seconds.parse()?, memory.parse()?))
}
