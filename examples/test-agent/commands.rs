//! The handlers. None checks for cancellation, capabilities or limits: that is the library's job.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use acp_core::agent::{Permission, Tool, ToolOutput, Turn};
use acp_core::types::*;
use acp_core::{AUTH_KEY_VARIABLE, Error, Result};
use tokio::process::Command;
use tokio::time::sleep;

/// Each with its name, what follows that, and what it does.
const COMMANDS: [[&str; 3]; 19] = [
    ["stream", "N BYTES", "Say N chunks"],
    ["sleep", "MS", "Wait"],
    ["tick", "PATH", "Append to a file until cancelled"],
    ["ask", "PATH", "Ask to create a file"],
    ["read", "PATH", "Read a file through the client"],
    ["callbacks", "N", "Read a file N times"],
    ["block", "MS", "Block a thread"],
    ["cleanup", "MS PATH", "Wait, and clean up slowly"],
    ["spawn", "PROGRAM ARGS…", "Run a program"],
    ["steps", "N MS", "Say N chunks, with pauses"],
    ["tools", "N", "Relay N edits"],
    ["show", "N", "Run a tool that shows N lines"],
    ["choose", "", "Ask with options of the agent's own"],
    ["later", "MS TEXT", "Say something after the turn"],
    ["form", "", "Ask for a name in a form"],
    ["notice", "TEXT", "Send a warning"],
    ["child", "TEXT", "Have a subagent say something"],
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
    let line = turn.prompt().first().and_then(ContentBlock::as_text).filter(|it| is_command(it));
    match line.and_then(shlex::split) {
        Some(words) => {
            Box::pin(command(&turn, &words.iter().map(String::as_str).collect::<Vec<_>>())).await?
        }
        None => echo(&turn).await?,
    }
    Ok(StopReason::EndTurn)
}

/// Source code that opens with a comment is not one.
fn is_command(line: &str) -> bool {
    line.strip_prefix('/')
        .is_some_and(|rest| COMMANDS.iter().any(|[name, ..]| rest.starts_with(name)))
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
        ["/steps", count, time] => {
            for step in 0..number(count)? {
                if step > 0 {
                    sleep(millis(time)?).await;
                }
                turn.say(format!("{step} ")).await?;
            }
            Ok(())
        }
        ["/tools", count] => relay_edits(turn, number(count)?).await,
        ["/choose"] => choose(turn).await,
        ["/later", time, ref text @ ..] => {
            let (time, text) = (millis(time)?, text.join(" "));
            turn.session().background(async move |later: Turn| {
                sleep(time).await;
                later.say(text).await
            })
        }
        ["/form"] => ask_name(turn).await,
        ["/notice", ref title @ ..] => {
            turn.update(Notice::new(NoticeSeverity::Warning, title.join(" "))).await
        }
        ["/child", ref text @ ..] => {
            turn.subagent("Child", async |child: Turn| child.say(text.join(" ")).await).await?;
            turn.say("done").await
        }
        ["/fail"] => Err(Error::other("the handler failed, as it was asked to")),
        ["/panic"] => panic!("as the handler was asked to"),
        _ => echo(turn).await,
    }
}

/// Reports edits as an engine does that runs its own tools.
async fn relay_edits(turn: &Turn, count: usize) -> Result<()> {
    static LAST_ID: AtomicU64 = AtomicU64::new(0);
    const SOURCE_BYTES: usize = 1024;
    let source = |line: &str| line.repeat(SOURCE_BYTES / line.len() + 1)[..SOURCE_BYTES].to_owned();
    let old = source("    println!(\"{} items\", list.len());\n");
    let new = source("    eprintln!(\"{} entries\", list.len());\n");
    let path = turn.session().roots().cwd.join("main.rs");
    let input =
        Json::new(&serde_json::json!({ "path": "main.rs", "old": "items", "new": "entries" }))?;
    for _ in 0..count {
        let id = format!("edit-{}", LAST_ID.fetch_add(1, Ordering::Relaxed));
        let call = ToolCall::new(&*id, "Edit main.rs").with_kind(ToolKind::Edit);
        turn.update(
            call.with_locations([ToolCallLocation::new(&path)]).with_raw_input(input.clone()),
        )
        .await?;
        let diff = Diff::new(&path, &new).with_old_text(&old);
        let done = ToolCallUpdate::new(id).with_status(ToolCallStatus::Completed);
        turn.update(done.with_content([diff.into()])).await?;
    }
    turn.say("done").await
}

async fn choose(turn: &Turn) -> Result<()> {
    let options = [
        PermissionOption::new("once", "This time", PermissionOptionKind::AllowOnce),
        PermissionOption::new("host", "Always for this host", PermissionOptionKind::AllowAlways),
        PermissionOption::new("explain", "Explain first", PermissionOptionKind::RejectOnce),
    ];
    let choice = turn.tool_call(Tool::new("Fetch a page", &())).await?.ask_with(options).await?;
    if let Permission::Allowed(approved) = choice.permission {
        approved.run(async |_| Ok(())).await?;
    }
    turn.say(choice.option.as_ref().map_or("none", PermissionOptionId::as_str)).await
}

async fn ask_name(turn: &Turn) -> Result<()> {
    let form = ElicitationSchema::new().with_required_property("name", StringPropertySchema::new());
    match turn.form("What is your name?", form).await {
        Ok(answer) => {
            turn.say(answer.value("name").and_then(|it| it.as_str()).unwrap_or("declined")).await
        }
        Err(error) => turn.say(format!("error: {error}")).await,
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
