//! The ways to log in to an agent.

use std::io;

use acp_core::types::{AuthMethod, InitializeResponse, Json};
use anyhow::{Context, Result, bail, ensure};

use super::Agent;
use crate::ask::User;
use crate::target::Route;
use crate::terminal::text;

/// Returns the agent to go on with. After a login in the terminal, that is a new one from `connect`.
pub(super) async fn log_in(
    agent: Agent,
    id: &str,
    route: &Route,
    user: &User,
    connect: impl AsyncFn() -> Result<Agent>,
) -> Result<Agent> {
    let hello = agent.connection.hello();
    let method = hello.auth_methods.iter().find(|method| id_of(method).as_deref() == Some(id));
    match (method, route) {
        (None, _) => bail!(
            "the agent has no login {id:?}. It has:{}",
            list(hello).as_deref().unwrap_or(" none")
        ),
        (Some(AuthMethod::Terminal(method)), Route::Program(program)) => {
            agent.close().await;
            user.console.drain().await?;
            let mut command = tokio::process::Command::from(program.login_command(method)?);
            // Our stdout is for the agent's answer.
            let status = command.stdout(io::stderr()).kill_on_drop(true).status().await;
            let status = status.context("cannot start the login")?;
            ensure!(status.success(), "the login failed ({status})");
            connect().await
        }
        _ => {
            let login = user.waiting_for("the login", agent.connection.authenticate(id));
            login.await.context("cannot log in")?;
            Ok(agent)
        }
    }
}

/// Further lines for an error that asks for a login.
pub(super) fn help(hello: &InitializeResponse) -> String {
    match list(hello) {
        Some(ways) => format!("\nThe agent needs a login. Try again with one of:{ways}"),
        None => "\nThe agent needs a login. Log in with its own command, then try again.".into(),
    }
}

fn list(hello: &InitializeResponse) -> Option<String> {
    let lines =
        hello.auth_methods.iter().map(|it| format!("\n  {}", text::line(&describe_login(it))));
    Some(lines.collect::<String>()).filter(|lines| !lines.is_empty())
}

/// A method of a kind that the schema does not have is named by the members that all kinds share.
fn member(method: &AuthMethod, name: &str) -> Option<String> {
    let members: serde_json::Value = Json::new(method).ok()?.parse().ok()?;
    members[name].as_str().map(String::from)
}

fn id_of(method: &AuthMethod) -> Option<String> {
    member(method, "id")
}

pub(crate) fn describe_login(method: &AuthMethod) -> String {
    let [id, name] = ["id", "name"].map(|it| member(method, it).unwrap_or_default());
    let about = member(method, "description").map(|about| format!(": {about}")).unwrap_or_default();
    match method {
        AuthMethod::Agent(_) => format!("--login {id}   {name}{about}"),
        AuthMethod::Terminal(_) => format!("--login {id}   {name}{about} (in this terminal)"),
        AuthMethod::Unknown(other) => {
            let variables = other
                .members()
                .get("vars")
                .and_then(|it| it.parse::<Vec<serde_json::Value>>().ok());
            let variables: Vec<_> =
                variables.iter().flatten().filter_map(|it| it["name"].as_str()).collect();
            match &variables[..] {
                [] => format!(
                    "{id}   {name}{about} (of the kind `{}`, which this command cannot do)",
                    other.tag()
                ),
                names => format!("set {}   {name}{about}", names.join(" and ")),
            }
        }
        _ => format!("{id}   {name}{about}"),
    }
}
