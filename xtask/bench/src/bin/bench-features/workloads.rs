//! What the agent does beyond the commands of `test-agent`. Each is a shape that would show work which
//! grows with the square of its size.

use std::sync::Arc;

use acp_core::agent::{Command, Tool, ToolOutput, Turn};
use acp_core::store::{Record, SessionStore};
use acp_core::types::*;
use acp_core::{Error, Result};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{commands, peak_memory};

pub(crate) const FILE: &str = "large.rs";
/// A rewrite changes one line in so many, which is far enough apart for a hunk each.
pub(crate) const LINES_PER_CHANGE: usize = 40;

pub(crate) async fn prompt(turn: Turn, store: Arc<dyn SessionStore>) -> Result<StopReason> {
    let command = turn.texts().next().and_then(|text| text.split_once(' '));
    let (name, count) = command.map_or(("", 0), |(name, it)| (name, it.parse().unwrap_or(0)));
    match name {
        "/open-calls" => open_calls(&turn, count).await?,
        "/ask-tools" => ask_tools(&turn, count).await?,
        "/content-chunks" => content_chunks(&turn, count).await?,
        "/terminal" => run_command(&turn, count).await?,
        "/terminals" => run_commands(&turn, count).await?,
        "/subagents" => subagents(&turn, count).await?,
        "/images" => echo_images(&turn, count).await?,
        "/edit" => edit(&turn, count).await?,
        "/rewrite" => rewrite(&turn).await?,
        "/sessions" => add_sessions(&turn, &*store, count).await?,
        "/peak" => turn.say(peak_memory().map_err(Error::other)?.to_string()).await?,
        _ => return commands::prompt(turn).await,
    }
    Ok(StopReason::EndTurn)
}

pub(crate) fn source_line(number: usize) -> String {
    format!("    let value_{number} = compute({number});\n")
}

pub(crate) fn changed(line: &str) -> String {
    line.replace("compute", "look_up")
}

pub(crate) fn rewritten(source: &str) -> String {
    let lines = source.split_inclusive('\n').enumerate();
    lines.map(|(at, it)| if at % LINES_PER_CHANGE == 0 { changed(it) } else { it.into() }).collect()
}

/// Opens all the calls, and then ends them, oldest first.
async fn open_calls(turn: &Turn, count: usize) -> Result<()> {
    let ids = || (0..count).map(|number| format!("call-{number}"));
    for id in ids() {
        turn.update(ToolCall::new(id, "Search")).await?;
    }
    for id in ids() {
        let done = ToolCallUpdate::new(id).with_status(ToolCallStatus::Completed);
        turn.update(done.with_content(["found".into()])).await?;
    }
    Ok(())
}

async fn ask_tools(turn: &Turn, count: usize) -> Result<()> {
    for number in 0..count {
        let show = async |output: ToolOutput| output.show("found").await;
        turn.run_tool(Tool::new("Search", &number), show).await?;
    }
    Ok(())
}

/// What `/show` shows, in the form that only version 2 has.
async fn content_chunks(turn: &Turn, count: usize) -> Result<()> {
    let call = || v2::ToolCallUpdate::new("lines");
    turn.update(v2::SessionUpdate::from(call().with_title("Show lines"))).await?;
    for line in 0..count {
        let content = Content::new(format!("line {line}\n"));
        turn.update(v2::SessionUpdate::from(v2::ToolCallContentChunk::new("lines", content)))
            .await?;
    }
    turn.update(v2::SessionUpdate::from(call().with_status(v2::ToolCallStatus::Completed))).await
}

/// Shows a command that counts to `lines`, and says the last of those.
async fn run_command(turn: &Turn, lines: usize) -> Result<()> {
    let count = async |output: ToolOutput| {
        let terminal = turn.terminal(Command::new("seq").args([lines.to_string()])).await?;
        output.show_terminal(&terminal).await?;
        terminal.wait().await?;
        Ok(terminal.output().await?.output)
    };
    let output = turn.tool_call(Tool::new("Count", &lines)).await?.run_unasked(count).await?;
    turn.say(output.lines().next_back().unwrap_or_default()).await
}

async fn run_commands(turn: &Turn, count: usize) -> Result<()> {
    stream::iter(0..count).map(Ok).try_for_each(|_| run_command(turn, 1)).await
}

async fn subagents(turn: &Turn, count: usize) -> Result<()> {
    for _ in 0..count {
        turn.subagent("Search", async |child: Turn| child.say("found").await).await?;
    }
    Ok(())
}

/// Sends the prompt's last block back `count` times.
async fn echo_images(turn: &Turn, count: usize) -> Result<()> {
    for image in turn.prompt().last().into_iter().cycle().take(count) {
        turn.update(SessionUpdate::AgentMessageChunk(ContentChunk::new(image.clone()))).await?;
    }
    Ok(())
}

async fn edit(turn: &Turn, line: usize) -> Result<()> {
    let old = source_line(line);
    let edit = turn.files().plan_edit(FILE, &old, &changed(&old)).await?;
    let tool = Tool::new("Edit", &line).kind(ToolKind::Edit).content(edit.diff());
    turn.run_tool(tool, |_| edit.apply()).await.map(drop)
}

async fn rewrite(turn: &Turn) -> Result<()> {
    let text = rewritten(&turn.files().read(FILE).await?);
    let edit = turn.files().plan_write(FILE, text).await?;
    let apply = async |output: ToolOutput| output.show(edit.apply().await?).await;
    turn.run_tool(Tool::new("Rewrite", &FILE).kind(ToolKind::Edit), apply).await.map(drop)
}

/// Straight into the store, since a turn in each would wait for the disk.
async fn add_sessions(turn: &Turn, store: &dyn SessionStore, count: usize) -> Result<()> {
    const AT_ONCE: usize = 16;
    let session = turn.session();
    let add = |number| async move {
        let info = SessionInfo::new(format!("{}-{number}", session.id()), &session.roots().cwd);
        let info = info.with_title("A session").with_updated_at("2025-01-01T00:00:00.000Z");
        store.create(session.principal(), &Record::new(info, false, "{}".parse()?), true).await?;
        Ok(())
    };
    stream::iter(0..count).map(Ok).try_for_each_concurrent(AT_ONCE, add).await
}
