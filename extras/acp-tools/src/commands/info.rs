//! `acp info`.

use std::process::ExitCode;
use std::time::Duration;

use acp_core::client::{Event, Session};
use acp_core::types::{
    AvailableCommand, InitializeResponse, Json, NewSessionResponse, SessionUpdate,
};
use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;

use crate::agent::{Query, describe_login};
use crate::ask::User;
use crate::conversation::settings::Setting;
use crate::show::command_line;
use crate::supervisor::supervise;
use crate::terminal::Console;

/// Agents announce their commands some time after the session, or not at all.
const COMMANDS_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Serialize)]
struct Whole<'a> {
    agent: &'a InitializeResponse,
    session: Option<&'a NewSessionResponse>,
    commands: &'a [AvailableCommand],
}

pub(crate) async fn run(options: Query, console: &Console) -> Result<ExitCode> {
    let user = User::new(console, None);
    supervise(console, None, async |progress| {
        let (agent, folder) = options.connect(&user, progress).await?;
        let (connection, hello) = (&agent.connection, agent.connection.hello());
        if !options.json {
            describe_agent(hello)?.iter().for_each(|line| console.print(line));
        }

        let mut opened =
            user.waiting_for("the answer to session/new", connection.new_session(folder)).await;
        let commands = match &mut opened {
            Ok(session) => {
                tokio::time::timeout(COMMANDS_PATIENCE, commands(session)).await.unwrap_or_default()
            }
            Err(_) => Vec::new(),
        };
        if options.json {
            let answer = opened.as_ref().ok().and_then(|session| session.opening_answer());
            let whole = Whole { agent: hello, session: answer.as_deref(), commands: &commands };
            console.print_json(&serde_json::to_string(&whole)?);
        }
        let session = opened.context("cannot start a session")?;
        if !options.json {
            describe_session(&session, &commands).iter().for_each(|line| console.print(line));
        }
        // It should not become the folder's latest. Not every agent can delete it.
        user.waiting_for("the answer to session/delete", connection.delete_session(session.id()))
            .await
            .ok();
        Ok(())
    })
    .await
}

async fn commands(session: &mut Session) -> Vec<AvailableCommand> {
    while let Some(event) = session.next().await {
        if let Event::Update { update: SessionUpdate::AvailableCommandsUpdate(update), .. } = event
        {
            return update.available_commands;
        }
    }
    Vec::new()
}

fn describe_agent(hello: &InitializeResponse) -> Result<Vec<String>> {
    let name = match &hello.agent_info {
        Some(info) => {
            let title = info.title.as_ref().map(|title| format!(" ({title})")).unwrap_or_default();
            format!("{} {}{title}", info.name, info.version)
        }
        None => "An agent that gives no name".into(),
    };
    let mut lines = vec![format!("{name}, protocol version {}", hello.protocol_version)];
    let mut capabilities = Vec::new();
    switched_on("", &Json::new(&hello.agent_capabilities)?.parse()?, &mut capabilities);
    // A capability that is an object is on by being there, so an empty group would look like one.
    capabilities.retain(|it| it.contains('.') || !(it.ends_with("Capabilities") || it == "auth"));
    lines.extend(section("Capabilities", capabilities.iter().map(|it| format!("  {it}"))));
    lines.extend(section(
        "Logins",
        hello.auth_methods.iter().map(|it| format!("  {}", describe_login(it))),
    ));
    Ok(lines)
}

fn describe_session(session: &Session, commands: &[AvailableCommand]) -> Vec<String> {
    let settings = Setting::all(session);
    let settings =
        settings.iter().flat_map(|it| section(&format!("{} ({})", it.name, it.id), it.lines()));
    settings.chain(section("Commands", commands.iter().map(command_line))).collect()
}

fn section<L: Iterator<Item = String>>(
    heading: &str,
    lines: L,
) -> impl Iterator<Item = String> + use<L> {
    let mut lines = lines.peekable();
    let none = if lines.peek().is_none() { " none" } else { "" };
    [String::new(), format!("{heading}:{none}")].into_iter().chain(lines)
}

/// The dotted paths of all within `value` that is on.
fn switched_on(path: &str, value: &Value, paths: &mut Vec<String>) {
    match value {
        Value::Object(members) if !members.is_empty() => {
            for (name, member) in members {
                switched_on(format!("{path}.{name}").trim_start_matches('.'), member, paths);
            }
        }
        _ if path.is_empty() => {}
        Value::Null | Value::Bool(false) => {}
        Value::Object(_) | Value::Bool(true) => paths.push(path.into()),
        other => paths.push(format!("{path} = {other}")),
    }
}
