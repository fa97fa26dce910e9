//! The `acp` command.

mod agent;
mod ask;
mod causes;
mod commands;
mod conversation;
mod inputs;
mod show;
mod supervisor;
mod target;
mod terminal;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tracing_subscriber::EnvFilter;

use self::commands::{chat, check, connect, info, prompt, record, replay, serve, sessions};
use self::terminal::{Console, INTERRUPTED, Signal, Signals};

/// Talk to, serve, record and check Agent Client Protocol agents.
#[derive(Parser)]
#[command(name = "acp", version)]
enum Command {
    /// Run one turn: the agent's text goes to stdout, and all else to stderr.
    Prompt(prompt::Options),
    /// Run many turns in one session. On a pipe, each line is a prompt.
    Chat(chat::Options),
    /// Show an agent's capabilities and logins, and a new session's settings and commands.
    Info(agent::Query),
    /// List a folder's sessions, newest first.
    Sessions(agent::Query),
    /// Put a stdio agent on WebSocket and Streamable HTTP, with one process for each connection.
    Serve(serve::Options),
    /// Look like a stdio agent to an editor, and forward to a remote one.
    Connect(connect::Options),
    /// Look like the agent to an editor, and write every frame to a file.
    Record(record::Options),
    /// Act as the agent of a recording.
    Replay(replay::Options),
    /// Report which rules of the protocol an agent keeps, or both sides of a recording.
    Check(check::Options),
}

impl Command {
    async fn run(self, console: &Console) -> anyhow::Result<ExitCode> {
        match self {
            Self::Prompt(options) => prompt::run(options, console).await,
            Self::Chat(options) => chat::run(options, console).await,
            Self::Info(options) => info::run(options, console).await,
            Self::Sessions(options) => sessions::run(options, console).await,
            Self::Serve(options) => serve::run(options, console).await,
            Self::Connect(options) => connect::run(options, console).await,
            Self::Record(options) => record::run(options, console).await,
            Self::Replay(options) => replay::run(options).await,
            Self::Check(options) => check::run(options, console).await,
        }
    }

    /// Runs it, and writes out all that it has to say.
    async fn complete(self) -> ExitCode {
        let console = Console::start();
        let status = self.run(&console).await.unwrap_or_else(|error| {
            console.note_lines(&format!("error: {}", causes::describe(&error)));
            ExitCode::FAILURE
        });
        let mut signals = Signals::listen();
        tokio::select! {
            written = console.finish() => if written.is_ok() { status } else { ExitCode::FAILURE },
            signal = signals.next() => match signal {
                Signal::Interrupt => INTERRUPTED.into(),
                Signal::Termination => ExitCode::FAILURE,
            },
        }
    }
}

fn main() -> std::io::Result<ExitCode> {
    let command = Command::parse();
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::from_default_env())
        .with_writer(std::io::stderr)
        .init();
    let mut runtime = match command {
        Command::Serve(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime = runtime.enable_all().build()?;
    let status = runtime.block_on(command.complete());
    // Drops every task, which kills what they started. A file that is being written gets a moment to finish.
    runtime.shutdown_timeout(Duration::from_secs(1));
    Ok(status)
}
