//! The handlers. None checks for cancellation, capabilities or limits: that is the library's job.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use acp_core::agent::{Permission, Tool, ToolOutput, Turn};
use acp_core::types::{
    AvailableCommand, ContentBlock, StopReason, ToolKind, UnstructuredCommandInput,
};
use acp_core::{AUTH_KEY_VARIABLE, Error, Result};
use tokio::process::Command;
use tokio::time::sleep;

/// Each with its name, what follows that, and what it does.
const COMMANDS: [[&str; 3]; 12] = [
    ["stream", "N BYTES", "Say N chunks"],
    ["sleep", "MS", "Wait"],
    ["tick", "PATH", "Append to a file until cancelled"],
    ["ask", "PATH", "Ask to create a file"],
    ["read", "PATH", "Read a file through the client"],
    ["callbacks", "N", "Read a file N times"],
    ["block", "MS", "Block a thread"],
    ["cleanup", "MS PATH", "Wait, and clean up slowly"],
    ["spawn", "PROGRAM ARGS…", "Run a program"],
    ["show", "N", "Run a tool that shows N lines"],
    ["fail", "", "Fail the turn"],
    ["panic", "", "Panic in the handler"],
];

pub(crate) fn all() -> [AvailableCommand; COMMANDS.len()] {
    COMMANDS.map(|[name, hint, about]| match AvailableCommand::new(name, about) {
        command if hint.is_empty() => command,
        command => command.with_input(UnstructuredCommandInput::new(hint)),
    })
}

pub(crate) async fn prompt(turn: Turn) -> Result<StopReason> {
    let line =
        turn.prompt().first().and_then(ContentBlock::as_text).filter(|text| text.starts_with('/'));
    match line.and_then(shlex::split) {
        Some(words) => {
            Box::pin(command(&turn, &words.iter().map(String::as_str).collect::<Vec<_>>())).await?
        }
        None => echo(&turn).await?,
    }
    Ok(StopReason::EndTurn)
}

async fn echo(turn: &Turn) -> Result<()> {
    for block in turn.prompt() {
        match block {
            ContentBlock::Text(text) => turn.say(&text.text).await?,
            ContentBlock::ResourceLink(link) => turn.say(&link.uri).await?,
            _ => {}
        }
    }
    Ok(())
}

async fn command(turn: &Turn, words: &[&str]) -> Result<()> {
    match *words {
        ["/stream", count, bytes] => {
            let dots = ".".repeat(number(bytes)?);
            for index in 0..number(count)? {
                let digits = index.to_string();
                turn.say([&digits, dots.get(digits.len()..).unwrap_or("")].concat()).await?;
            }
            Ok(())
        }
        ["/sleep", time] => {
            sleep(millis(time)?).await;
            turn.say("awake").await
        }
        ["/tick", path] => loop {
            File::options().append(true).create(true).open(path)?.write_all(b".")?;
            turn.say("tick").await?;
            sleep(Duration::from_millis(10)).await;
        },
        ["/ask", path] => {
            let tool =
                Tool::new(format!("Create {path}"), &[path]).kind(ToolKind::Edit).location(path);
            match turn.tool_call(tool).await?.ask().await? {
                Permission::Allowed(approved) => {
                    approved.run(async |_| Ok(File::create(path)?)).await?;
                    turn.say("allowed").await
                }
                Permission::Denied => turn.say("denied").await,
            }
        }
        ["/read", path] => {
            turn.say(
                turn.files().read(path).await.unwrap_or_else(|error| format!("error: {error}")),
            )
            .await
        }
        ["/callbacks", count] => {
            for _ in 0..number(count)? {
                turn.files().read("/bench.txt").await?;
            }
            turn.say("done").await
        }
        ["/block", time] => {
            let time = millis(time)?;
            turn.say("blocking").await?;
            turn.blocking(move || std::thread::sleep(time)).await
        }
        ["/cleanup", time, path] => {
            let (time, path) = (millis(time)?, path.to_owned());
            turn.defer(async move |_| {
                sleep(time).await;
                Ok(File::create(path).map(drop)?)
            });
            turn.say("working").await?;
            std::future::pending().await
        }
        ["/spawn", program, ref arguments @ ..] => {
            println!("stray");
            Command::new(program)
                .args(arguments)
                .env_remove(AUTH_KEY_VARIABLE)
                .kill_on_drop(true)
                .status()
                .await?;
            turn.say("ran").await
        }
        ["/show", count] => {
            let count = number(count)?;
            let show = async |output: ToolOutput| {
                for line in 0..count {
                    output.show(format!("line {line}\n")).await?;
                }
                Ok(())
            };
            turn.tool_call(Tool::new("Show lines", &count)).await?.run_unasked(show).await?;
            turn.say("done").await
        }
        ["/fail"] => Err(Error::other("the handler failed, as it was asked to")),
        ["/panic"] => panic!("as the handler was asked to"),
        _ => echo(turn).await,
    }
}

fn number(word: &str) -> Result<usize> {
    let number = word
        .parse::<u32>()
        .map_err(|_| Error::invalid_params(format!("{word:?} is not a number")))?;
    Ok(number as usize)
}

fn millis(word: &str) -> Result<Duration> {
    Ok(Duration::from_millis(number(word)? as u64))
}
