//! Our programs against an agent and a client on the official Rust SDK.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use acp_core::client::{Activity, Client, Entry, Event};
use acp_core::types::ContentBlock;
use acp_transport_stdio::Program;
use anyhow::{Context, Result, ensure};

use crate::cargo::{self, output};
use crate::repo;

const GREETING: &str = "你好 🎉 hello";

/// A program that listens, until it is dropped.
struct Server(Child, String);

impl Server {
    fn start(command: &mut Command) -> Result<Self> {
        let mut child = command.args(["--listen", "127.0.0.1:0"]).stderr(Stdio::piped()).spawn()?;
        let line = BufReader::new(child.stderr.as_mut().context("no stderr")?)
            .lines()
            .next()
            .context("no address")??;
        Ok(Self(child, line.trim_start_matches("listening on ").to_owned()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn program(path: &Path) -> Command {
    let mut command = Command::new(path);
    command.env("ACP_AUTH_KEY", "interop").current_dir(repo::path(""));
    command
}

fn expect(case: &str, actual: &str, ending: &str) -> Result<()> {
    ensure!(
        actual.trim_end().ends_with(ending.trim_end()),
        "{case}: expected {ending:?} at the end of {actual:?}"
    );
    println!("ok: {case}");
    Ok(())
}

pub(crate) fn run() -> Result<()> {
    let peer = cargo::build_release()?;
    their_client(&peer)?;
    their_agent(&peer)?;
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(their_newer_features(&peer))?;

    let mut check = program(&cargo::target("release/acp")?);
    let checked = check
        .args(["check", "--slow-prompt", "/sleep 3000", "--"])
        .arg(&peer)
        .args(["agent", "--deaf"])
        .output()?;
    let report = String::from_utf8(checked.stdout)?;
    ensure!(checked.status.code() == Some(1) && report.contains("FAIL    CANCEL-2"), "{report}");
    println!("ok: acp check fails CANCEL-2 for their agent that ignores a cancel");
    Ok(())
}

fn their_client(peer: &Path) -> Result<()> {
    let ask = |prompt: &str, agent: &OsString| {
        output(program(peer).args(["client", "1", prompt]).arg(agent))
    };
    expect(
        "their client, the echo agent",
        &ask(GREETING, &cargo::target("release/examples/echo-agent")?.into())?,
        GREETING,
    )?;

    let agent = cargo::target("release/examples/test-agent")?;
    let server = Server::start(&mut program(&agent))?;
    let (made, large) =
        (format!("/ask '{}'", cargo::target("interop-was-allowed")?.display()), "/stream 1 300000");
    for (transport, agent) in [("stdio", agent.into()), ("WebSocket", OsString::from(&server.1))] {
        for (prompt, ending) in [
            ("/stream 1000 4", "4000 999."),
            (large, "..."),
            (&*made, "allowed"),
            ("/read /a", "buffer"),
            ("/form", "Ada"),
            ("/notice careful", "notice: careful"),
            ("/child hello", "done subagent: hello"),
        ] {
            expect(
                &format!("their client on {transport}, {prompt:.14}"),
                &ask(prompt, &agent)?,
                ending,
            )?;
        }
    }
    Ok(())
}

fn their_agent(peer: &Path) -> Result<()> {
    let server = Server::start(program(peer).arg("agent"))?;
    let on_stdio: Vec<OsString> = vec!["--".into(), peer.into(), "agent".into()];
    let on_websocket = ["--share-workspace", "--url", &server.1].map(OsString::from).to_vec();
    let (acp, read, licence) = (
        cargo::target("release/acp")?,
        format!("/read {}", repo::path("LICENSE").display()),
        repo::read("LICENSE")?,
    );
    for (transport, agent) in [("stdio", on_stdio), ("WebSocket", on_websocket)] {
        let command = |flags: &[&str]| {
            let mut command = program(&acp);
            command.args(["prompt", "--permissions", "allow"]).args(flags).args(&agent);
            command
        };
        for (prompt, ending) in [
            (GREETING, GREETING),
            ("/stream 3 2", "0.1.2."),
            ("/ask a", "allowed"),
            (&*read, &*licence),
        ] {
            expect(
                &format!("their agent on {transport}, {prompt:.14}"),
                &output(&mut command(&[prompt]))?,
                ending,
            )?;
        }

        let mut sleeping = command(&["/sleep 60000", "--json"]).stdout(Stdio::piped()).spawn()?;
        let mut events = BufReader::new(sleeping.stdout.take().context("no stdout")?)
            .lines()
            .map_while(Result::ok);
        events.find(|event| event.contains("sleeping")).context("the turn did not start")?;
        cargo::run(Command::new("sh").args(["-c", &format!("kill -INT {}", sleeping.id())]))?;
        expect(
            &format!("their agent on {transport}, a cancel"),
            &events.collect::<String>(),
            r#""answer":{"stopReason":"cancelled"}}"#,
        )?;
        ensure!(sleeping.wait()?.code() == Some(130));
    }
    Ok(())
}

/// Through the library, since `acp prompt` does not advertise these.
async fn their_newer_features(peer: &Path) -> Result<()> {
    let client = Client::new("interop", "1").forms().notices().subagents();
    let agent = acp_transport_stdio::spawn(client, Program::new(peer).arg("agent")).await?;
    let mut session = agent.new_session(repo::path("")).await?;
    let mut view = session.view();
    for prompt in ["/form", "/notice careful", "/child hello"] {
        session.prompt(prompt).await?;
        loop {
            let activity = session.next_activity().await.context("the session has ended")?;
            view.apply_activity(&activity);
            match activity {
                Activity::Elicitation(form) => form.accept([("name", "Ada")])?,
                Activity::Event(Event::TurnEnded(end)) => break end.map(drop)?,
                _ => {}
            }
        }
    }
    let text = |entries: &[Entry]| match entries.first() {
        Some(Entry::Message(it)) => it.content.iter().filter_map(ContentBlock::as_text).collect(),
        _ => String::new(),
    };
    let child = view.subagent(&"child".into()).context("no subagent was announced")?;
    expect("their agent, a form", &text(view.entries()), "Ada")?;
    expect(
        "their agent, a notice",
        &view.notices.iter().map(|it| &*it.title).collect::<String>(),
        "careful",
    )?;
    expect("their agent, a subagent", &text(child.view.entries()), "hello")?;
    agent.close().await;
    Ok(())
}
