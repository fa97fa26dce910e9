//! Our programs against an agent and a client on the official Rust SDK.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use acp_core::client::{Activity, Client, Entry, Event};
use acp_core::types::ContentBlock;
use acp_transport_stdio::Program;
use anyhow::{Context, Result, ensure};

use super::support::{GREETING, Server, block_on, expect, program};
use crate::cargo::{self, output};
use crate::repo;

pub(super) fn run(peer: &Path) -> Result<()> {
    their_client(peer)?;
    their_agent(peer)?;
    block_on(their_newer_features(peer))?;

    let mut check = program(&cargo::target("release/acp")?);
    let checked = check
        .args(["check", "--slow-prompt", "/sleep 3000", "--"])
        .arg(peer)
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
    let agents: [(_, OsString); 3] = [
        ("stdio", agent.into()),
        ("WebSocket", server.1.clone().into()),
        ("HTTP", server.http().into()),
    ];
    for (transport, agent) in agents {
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
    let at = |url: &str| ["--share-workspace", "--url", url].map(OsString::from).to_vec();
    let (acp, read, licence) = (
        cargo::target("release/acp")?,
        format!("/read {}", repo::path("LICENSE").display()),
        repo::read("LICENSE")?,
    );
    for (transport, agent) in
        [("stdio", on_stdio), ("WebSocket", at(&server.1)), ("HTTP", at(&server.http()))]
    {
        let command = |flags: &[&str]| {
            let mut command = program(&acp);
            command.args(["prompt", "--permissions", "allow"]).args(flags).args(&agent);
            command
        };
        for (prompt, ending) in [
            (GREETING, GREETING),
            ("/stream 3 2", "0.1.2."),
            ("/ask /dev/null", "allowed"),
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
