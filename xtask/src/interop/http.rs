//! Streamable HTTP with each of the three official SDKs, in both directions.
//!
//! Each SDK has a small program with two commands:
//!
//! - `agent --listen ADDR` echoes, asks permission for `/ask`, says `sleeping` and waits for a cancel for
//!   `/sleep`, and replays the numbers below 5,000 for a load.
//! - `tour URL FILE` has `test-agent` echo, ask about FILE, be cancelled and report 500 tools. It then loads
//!   the session on a new connection, and prompts once more. It prints what it has at the end of each step.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use acp_core::client::{Client, Connection, Event, Origin, Session};
use acp_core::types::{SessionUpdate, StopReason};
use acp_transport_http::{Remote, connect};
use acp_transport_stdio::Program;
use anyhow::{Context, Result, bail, ensure};

use super::support::{GREETING, Server, block_on, expect, program};
use crate::cargo::{self, output};
use crate::repo;

/// The tool that was asked about is replayed too.
const TOUR: &str = "你好 🎉\nallowed\ncancelled\n501 done\nagain";
const REPLAYED: usize = 5000;

pub(super) fn run(rust: &Path) -> Result<()> {
    let (acp, folder) = (cargo::target("release/acp")?, tempfile::tempdir()?);
    let embedded = Server::start(&mut program(&cargo::target("release/examples/test-agent")?))?;
    // Each connection to a gateway has a process of its own, so a load needs a store on disk.
    let stored = [cargo::target("release/bench-agent")?, folder.path().join("sessions.db")];
    let gateway = Server::listening(
        program(&acp).args(["serve", "--listen", "127.0.0.1:0", "--"]).args(stored),
    )?;

    for (sdk, peer) in
        [("Rust", vec![rust.into()]), ("TypeScript", typescript()?), ("Python", python()?)]
    {
        let peer = |command: &str| {
            let mut peer_command = program(peer[0].as_ref());
            peer_command.args(&peer[1..]).arg(command);
            peer_command
        };
        for (name, server) in [("test-agent", &embedded), ("acp serve", &gateway)] {
            let file = folder.path().join(format!("{sdk} {name}"));
            let printed = output(peer("tour").arg(server.http()).arg(&file))?;
            expect(&format!("the {sdk} client against {name}"), &printed, TOUR)?;
            ensure!(file.exists(), "the approved tool did not run");
        }

        let server = Server::start(&mut peer("agent"))?;
        let client = || Client::new("interop", "1");
        block_on(async {
            tour(connect(client(), &Remote::new(&server.http())?).await?).await?;
            println!("ok: our client against the {sdk} server");
            let bridge = Program::new(&acp).args(["connect", &server.http()]);
            tour(acp_transport_stdio::spawn(client(), bridge).await?).await?;
            println!("ok: acp connect against the {sdk} server");
            Ok(())
        })?;
    }
    Ok(())
}

/// Installs and checks the program, and returns the words that start it.
fn typescript() -> Result<Vec<OsString>> {
    let folder = repo::path("xtask/peers/typescript");
    for arguments in [&["ci", "--silent"][..], &["run", "--silent", "lint"]] {
        cargo::run(Command::new("npm").args(arguments).current_dir(&folder))?;
    }
    Ok(vec!["node".into(), folder.join("peer.js").into()])
}

/// As [`typescript`].
fn python() -> Result<Vec<OsString>> {
    let (folder, environment) = (repo::path("xtask/peers/python"), cargo::target("python")?);
    cargo::run(Command::new("python3").args(["-m", "venv"]).arg(&environment))?;
    let python = environment.join("bin/python");
    for module in [
        "pip install --quiet --disable-pip-version-check --requirement requirements.txt",
        "ruff check --quiet --no-cache",
        "ruff format --quiet --no-cache --check",
        "mypy --strict --no-error-summary --cache-dir /dev/null peer.py",
    ] {
        cargo::run(Command::new(&python).arg("-m").args(module.split(' ')).current_dir(&folder))?;
    }
    Ok(vec![python.into(), folder.join("peer.py").into()])
}

async fn tour(agent: Connection) -> Result<()> {
    let mut session = agent.new_session("/").await?;
    for (prompt, said, reason) in [
        (GREETING, GREETING, StopReason::EndTurn),
        ("/ask a", "allowed", StopReason::EndTurn),
        ("/sleep 60000", "sleeping", StopReason::Cancelled),
    ] {
        let outcome = turn(&mut session, prompt).await?;
        ensure!(outcome == (said.to_owned(), reason), "{prompt}: {outcome:?}");
    }

    // Only what has come before the load's answer counts as its replay.
    let mut loaded = agent.load_session("stored", "/").await?;
    let history: String = (0..REPLAYED).map(|number| format!("{number} ")).collect();
    let mut lacking = &*history;
    while !lacking.is_empty() {
        let Some(Event::Update {
            update: SessionUpdate::AgentMessageChunk(chunk),
            origin: Origin::Replay,
            ..
        }) = loaded.next().await
        else {
            bail!("the load has returned without the last {} bytes of its replay", lacking.len());
        };
        let text = chunk.content.as_text().unwrap_or_default();
        lacking = lacking.strip_prefix(text).context("the replay is out of order")?;
    }
    ensure!(turn(&mut loaded, "again").await?.0 == "again");
    agent.close().await;
    Ok(())
}

/// Allows every tool, and cancels a turn that sleeps.
async fn turn(session: &mut Session, prompt: &str) -> Result<(String, StopReason)> {
    let running = session.prompt(prompt).await?;
    let mut said = String::new();
    loop {
        match session.next().await.context("the session has ended")? {
            Event::Permission(request) => request.allow()?,
            Event::TurnEnded(end) => return Ok((said, end?.stop_reason)),
            update => said += update.text().unwrap_or_default(),
        }
        if said == "sleeping" {
            running.cancel();
        }
    }
}
