//! `sdk-decode (ours | theirs) (updates | diff | sorted-diff | FILE) ROUNDS`: prints the microseconds that serde_json
//! takes to read one `session/update`'s params into our types or into the makers'.
//!
//! A FILE has such params on each line.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use serde::de::DeserializeOwned;
use serde_json::Value;

/// A turn of each of four agents, with their members in their order and words of our own.
const UPDATES: &str = include_str!("updates.jsonl");

/// An edit of a file of 150 kB, as each of those agents would report it.
fn diffs() -> Result<String, Box<dyn Error>> {
    let source = include_str!("../agent.rs");
    let text = serde_json::to_string(&source.repeat(150_000 / source.len()))?;
    let edits = UPDATES.lines().filter(|line| line.contains(r#""type":"diff""#));
    let whole = |line: &str| {
        line.replace(r#""let a = 1;\n""#, &text).replace(r#""let a = 2;\n""#, &text) + "\n"
    };
    Ok(edits.map(whole).collect())
}

/// With members in the order of their names, tags come last, as they do from the Python SDK.
fn sorted(lines: &str) -> serde_json::Result<String> {
    let sort = |line| {
        let mut payload: Value = serde_json::from_str(line)?;
        payload.sort_all_objects();
        Ok(format!("{payload}\n"))
    };
    lines.lines().map(sort).collect()
}

fn time<T: DeserializeOwned>(lines: &str, rounds: usize) -> serde_json::Result<f64> {
    let (payloads, start) = (lines.lines().collect::<Vec<_>>(), Instant::now());
    for payload in payloads.iter().cycle().take(rounds * payloads.len()) {
        black_box(serde_json::from_str::<T>(black_box(payload))?);
    }
    Ok(start.elapsed().as_secs_f64() * 1e6 / (rounds * payloads.len()) as f64)
}

fn main() -> Result<(), Box<dyn Error>> {
    let [types, set, rounds] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("(ours | theirs) (updates | diff | sorted-diff | FILE) ROUNDS".into());
    };
    let lines = match &**set {
        "updates" => UPDATES.to_owned(),
        "diff" => diffs()?,
        "sorted-diff" => sorted(&diffs()?)?,
        file => std::fs::read_to_string(file)?,
    };
    let time = match &**types {
        "ours" => time::<acp_types::SessionNotification>,
        _ => time::<agent_client_protocol::v1::schema::SessionNotification>,
    };
    println!("{}", time(&lines, rounds.parse()?)?);
    Ok(())
}
