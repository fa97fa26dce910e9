//! The `acp` command.

mod causes;
mod check;
mod connect;
mod prompt;
mod serve;
mod signals;
mod target;
mod text;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tracing_subscriber::EnvFilter;

/// Talk to, serve and check Agent Client Protocol agents.
#[derive(Parser)]
#[command(name = "acp", version)]
enum Command {
    /// Run one turn: the agent's text goes to stdout, and all else to stderr.
    Prompt(prompt::Options),
    /// Put a stdio agent on WebSocket, with one process for each connection.
    Serve(serve::Options),
    /// Look like a stdio agent to an editor, and forward to a remote one.
    Connect(connect::Options),
    /// Report which rules of the protocol an agent keeps.
    Check(check::Options),
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Prompt(options) => prompt::run(options).await,
            Self::Serve(options) => serve::run(options).await,
            Self::Connect(options) => connect::run(options).await,
            Self::Check(options) => check::run(options).await,
        }
    }
}

fn main() -> ExitCode {
    let command = Command::parse();
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::from_default_env())
        .with_writer(std::io::stderr)
        .init();
    let mut runtime = match command {
        Command::Serve(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let outcome = runtime.enable_all().build().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(command.run());
        // Drops every task, which kills what they started. A file that is being written gets a moment
        // to finish, while a blocked stdin or stdout must not keep us.
        runtime.shutdown_timeout(Duration::from_secs(1));
        outcome
    });
    outcome.unwrap_or_else(|error| {
        text::note(&format!("error: {}", causes::describe(&error)));
        ExitCode::FAILURE
    })
}
