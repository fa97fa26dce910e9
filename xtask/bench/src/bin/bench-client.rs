//! `bench-client TURNS PROMPT (URL | PROGRAM)`: the counterpart of `sdk-peer client`, with the same output.

use std::time::Instant;

use acp_core::client::{Client, Event};
use acp_core::types::{SessionUpdate, StopReason, ToolCallContent};
use acp_transport_http::{Key, Remote, connect};
use acp_transport_stdio::{Program, spawn};
use anyhow::{Context, bail, ensure};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let [turns, prompt, target] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        bail!("TURNS PROMPT (URL | PROGRAM)")
    };
    let client = Client::new("bench", "0");
    let agent = match target.contains("://") {
        true => connect(client, &Remote::new(target)?.key(&Key::require_env()?)?).await?,
        false => spawn(client, Program::new(target)).await?,
    };
    let mut session = agent.new_session("/").await?;
    let (start, mut bytes) = (Instant::now(), 0);
    for _ in 0..turns.parse()? {
        session.prompt(prompt).await?;
        let end = loop {
            match session.next().await.context("the session ended")? {
                Event::TurnEnded(end) => break end?,
                Event::Update { update: SessionUpdate::ToolCallUpdate(call), .. } => {
                    if let Some([ToolCallContent::Diff(diff)]) = call.content.as_deref() {
                        bytes += diff.new_text.len();
                    }
                }
                event => bytes += event.text().map_or(0, str::len),
            }
        };
        ensure!(end.stop_reason == StopReason::EndTurn);
    }
    println!("{} {bytes}", start.elapsed().as_secs_f64());
    Ok(())
}
