//! `acp prompt`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::ask::User;
use crate::conversation;
use crate::supervisor::supervise;
use crate::terminal::Console;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// What to say to the agent, or `-` to read that from stdin
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Cancel and fail after this long, such as `90s` or `10m`
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    conversation: conversation::Options,
}

pub(crate) async fn run(options: Options, console: &Console) -> Result<ExitCode> {
    let user = User::new(console, options.conversation.permissions);
    supervise(console, options.timeout, async |progress| {
        let mut text = options.text;
        if text == "-" {
            text = user.keyboard.lock().await.rest().await?;
            ensure!(!text.trim().is_empty(), "stdin has no prompt");
        }
        let mut conversation = options.conversation.open(&user, progress).await?;
        let ended = conversation.turn(&text, conversation::SILENCE_AT_THE_END).await;
        conversation.end().and(ended?)
    })
    .await
}
