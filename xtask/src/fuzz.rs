//! Seeds the fuzz targets from the fixtures, and runs each.

use std::fs;

use acp_types::Method;
use anyhow::{Context, Result};
use serde_json::Value;

use crate::cargo::{self, cargo};
use crate::{fixtures, repo};

const TARGETS: [&str; 9] =
    ["lines", "frames", "events", "envelope", "types", "admission", "resumable", "agent", "client"];

#[derive(clap::Args)]
pub(crate) struct Options {
    /// How long to run each target.
    #[arg(long, default_value_t = 5)]
    seconds: u32,
    /// Run only these.
    #[arg(value_parser = TARGETS)]
    targets: Vec<String>,
}

pub(crate) fn run(Options { seconds, targets }: Options) -> Result<()> {
    for target in TARGETS
        .into_iter()
        .filter(|target| targets.is_empty() || targets.iter().any(|it| it == target))
    {
        let corpus = repo::path(&format!("fuzz/corpus/{target}"));
        fs::create_dir_all(&corpus)?;
        for (index, seed) in seeds(target)?.into_iter().enumerate() {
            fs::write(corpus.join(format!("seed-{index}")), seed)?;
        }
        // Many short runs of a machine find more than a few long ones.
        let length = if matches!(target, "resumable" | "agent" | "client") { 256 } else { 4096 };
        let limits = format!(
            "-max_total_time={seconds} -max_len={length} -timeout=20 -verbosity=0 -print_final_stats=1"
        );
        cargo::run(&mut cargo(&format!("fuzz run --sanitizer none {target} -- {limits}")))?;
    }
    Ok(())
}

fn seeds(target: &str) -> Result<Vec<Vec<u8>>> {
    let mut transcripts = Vec::new();
    for file in fs::read_dir(repo::path(fixtures::TRANSCRIPTS))? {
        let transcript: Value = serde_json::from_slice(&fs::read(file?.path())?)?;
        let entries =
            transcript["example"].as_array().context("a transcript has no example")?.iter();
        transcripts.push(
            entries
                .filter_map(|entry| Some(entry.as_object()?.values().next()?.to_string()))
                .collect::<Vec<_>>(),
        );
    }
    Ok(match target {
        "envelope" => transcripts.concat().into_iter().map(String::into_bytes).collect(),
        "types" => {
            let cases: Vec<Value> = serde_json::from_str(&repo::read(&format!(
                "{}/methods.json",
                fixtures::MESSAGES
            ))?)?;
            let index = |case: &Value| {
                Method::ALL.iter().position(|method| case["method"] == method.name()).unwrap_or(0)
                    as u8
            };
            let updates = serde_json::from_str::<Vec<Value>>(&repo::read(&format!(
                "{}/variants.json",
                fixtures::MESSAGES
            ))?)?;
            let updates = updates.into_iter().filter(|case| case["type"] == "SessionUpdate");
            let updates = updates.map(|case| serde_json::json!({ "method": "session/update", "value": { "sessionId": "s", "update": case["value"] } }));
            cases
                .into_iter()
                .chain(updates)
                .map(|case| [&[index(&case)], case["value"].to_string().as_bytes()].concat())
                .collect()
        }
        "admission" => {
            let heads = [
                "authorization:Bearer s3cret/key",
                "sec-websocket-protocol:acp.v1, acp.bearer.czNjcmV0L2tleQ",
                "host:localhost:80",
            ];
            heads.map(|head| format!("{head}\norigin:https://app.example").into_bytes()).into()
        }
        "events" => vec![b"\x03\x08id: 1\r\ndata: a\rdata:b\n\n: comment\n\n".into()],
        "resumable" => {
            ["1#ack 0\nframe\n\n#ack 1\n#last", "0any bytes are actions"].map(Vec::from).into()
        }
        // To the machines' targets any bytes are a sequence of actions.
        _ => transcripts.iter().map(|frames| frames.join("\n").into_bytes()).collect(),
    })
}
