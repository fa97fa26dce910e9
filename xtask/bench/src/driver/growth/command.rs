//! `acp prompt` on a long turn of `test-agent`'s.

use std::io::Read;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::{Cost, Row};
use crate::process::Program;

pub(super) fn rows() -> [Row; 2] {
    [
        Row::new("Chunks that `acp prompt` prints", 50_000, chunks),
        Row::new("Tool calls that `acp prompt` reports", 3000, tool_calls),
    ]
}

fn chunks(count: usize) -> Result<Cost> {
    let text: String = (0..count).map(|index| format!("{index:.<64}")).collect();
    Ok(prompt(&format!("/stream {count} 64"), &text)?.0)
}

fn tool_calls(count: usize) -> Result<Cost> {
    let (cost, notes) = prompt(&format!("/tools {count}"), "done")?;
    let ends = notes.lines().filter(|line| *line == "[tool] Edit main.rs (completed)");
    ensure!(ends.count() == count, "some calls were not reported");
    Ok(cost)
}

/// Also returns stderr. The time ends with the `answer`, since the command then waits for a silence.
fn prompt(text: &str, answer: &str) -> Result<(Cost, String)> {
    let command = Program::built("acp").with(["prompt", text, "--permissions", "allow", "--"]);
    let (notes, start) = (tempfile::NamedTempFile::new()?, Instant::now());
    let (mut process, mut stdout) =
        command.with(&Program::test_agent().0).printing(notes.reopen()?.into())?;
    let mut printed = vec![0; answer.len()];
    let read = stdout.read_exact(&mut printed);
    let seconds = start.elapsed().as_secs_f64();
    // It is still there for that silence, unless this thread has been held up for as long.
    let memory = process.memory("VmHWM").unwrap_or(f64::NAN);
    let (status, notes) = (process.wait()?, std::io::read_to_string(notes)?);
    ensure!(status.success(), "it has failed: {}", notes.lines().next_back().unwrap_or_default());
    ensure!(read.is_ok() && printed == answer.as_bytes(), "the text is not the one expected");
    Ok(((seconds, memory), notes))
}
