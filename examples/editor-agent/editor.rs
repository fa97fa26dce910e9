//! The agent itself.

use std::time::Duration;

use acp_core::agent::{
    Agent, AgentServer, Command, OpenKind, PlannedEdit, Setup, Tool, ToolOutput, Turn,
};
use acp_core::types::*;
use acp_core::{Error, Result, async_trait};
use acp_mcp_client::{Connector, McpServers};
use acp_workspace::Disk;
use serde_json::json;
use tokio::time::timeout;

/// Each with its name, what follows that, and what it does.
const COMMANDS: [[&str; 3]; 5] = [
    ["read", "PATH", "Show a file"],
    ["write", "PATH TEXT", "Replace a file's text"],
    ["edit", "PATH OLD NEW", "Replace one piece of a file"],
    ["run", "PROGRAM ARGS…", "Run a program in the terminal"],
    ["mcp", "SERVER TOOL JSON", "Call an MCP tool"],
];

pub(crate) fn server(mcp: Connector) -> AgentServer {
    let commands = COMMANDS.map(|[name, hint, about]| {
        AvailableCommand::new(name, about).with_input(UnstructuredCommandInput::new(hint))
    });
    let modes = [SessionMode::new("brief", "Brief"), SessionMode::new("aloud", "Think aloud")];
    let titles = ["first", "latest"]
        .map(|which| SessionConfigSelectOption::new(which, format!("The {which} prompt")));
    AgentServer::new("editor-agent", "0.1.0", Editor { mcp })
        .commands(commands)
        .modes(SessionModeState::new("brief", modes))
        .config_option(SessionConfigOption::new(
            "title",
            "Title",
            SessionConfigSelect::new("first", titles.to_vec()),
        ))
        .images()
        .embedded_resources()
        .additional_directories()
        .mcp_http()
        .mcp_acp()
        .local_files(Disk::new())
}

struct Editor {
    mcp: Connector,
}

struct Session {
    mcp: McpServers,
    has_title: bool,
}

#[async_trait]
impl Agent for Editor {
    type Session = Session;

    async fn open(&self, setup: &Setup) -> Result<Session> {
        Ok(Session {
            mcp: self.mcp.connect(setup).await?,
            has_title: setup.kind() != OpenKind::New,
        })
    }

    async fn prompt(&self, session: &mut Session, turn: &Turn) -> Result<StopReason> {
        session.mcp.report_missing(turn).await?;
        let line = turn.prompt().first().and_then(ContentBlock::as_text).unwrap_or_default();
        if !std::mem::replace(&mut session.has_title, true)
            || turn.session().config("title") == Some("latest".into())
        {
            turn.session().set_title(line.chars().take(60).collect::<String>()).await?;
        }
        let name = line.strip_prefix('/').and_then(|rest| rest.split_whitespace().next());
        let Some([name, hint, about]) =
            COMMANDS.into_iter().find(|[known, ..]| Some(*known) == name)
        else {
            return echo(turn).await;
        };
        if turn.session().mode() == Some("aloud".into()) {
            turn.think(about).await?;
        }
        let usage = Error::other(format!("write it as /{name} {hint}"));
        match command(turn, &session.mcp, line, usage).await {
            Ok(Some(said)) => turn.say(said).await?,
            Ok(None) => turn.say("denied").await?,
            Err(error) => turn.say(format!("error: {error}")).await?,
        }
        Ok(StopReason::EndTurn)
    }

    async fn close(&self, session: Session) {
        session.mcp.close().await;
    }
}

async fn echo(turn: &Turn) -> Result<StopReason> {
    for block in turn.prompt() {
        match block {
            ContentBlock::Text(text) => turn.say(&text.text).await?,
            ContentBlock::ResourceLink(link) => turn.say(&link.uri).await?,
            _ => {}
        }
    }
    Ok(StopReason::EndTurn)
}

/// What to say, or `None` if the user refused.
async fn command(
    turn: &Turn,
    mcp: &McpServers,
    line: &str,
    usage: Error,
) -> Result<Option<String>> {
    let words = shlex::split(line).ok_or_else(|| Error::other("a quote is not closed"))?;
    let files = turn.files();
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["/read", path] => {
            let tool = Tool::new(format!("Read {path}"), &json!({ "path": path }));
            turn.run_tool(tool.kind(ToolKind::Read).location(path).scope("/read"), |_| {
                files.read(path)
            })
            .await
        }
        ["/write", path, text] => {
            let tool = Tool::new(format!("Write {path}"), &json!({ "path": path, "text": text }));
            // The question does not wait long for the present text.
            let planned = timeout(Duration::from_secs(2), files.plan_write(path, text)).await;
            let planned = planned.ok().and_then(Result::ok);
            let tool = shown(tool, planned.as_ref().map(PlannedEdit::diff));
            let write = |_| async move {
                match planned {
                    Some(planned) => drop(planned.apply().await?),
                    None => files.write(path, text).await?,
                }
                Ok("written".to_owned())
            };
            turn.run_tool(tool.kind(ToolKind::Edit).location(path).scope("/write"), write).await
        }
        ["/edit", path, old, new] => {
            let planned = files.plan_edit(path, old, new).await;
            let tool =
                Tool::new(format!("Edit {path}"), &json!({ "path": path, "old": old, "new": new }));
            let tool = shown(tool, planned.as_ref().ok().map(PlannedEdit::diff));
            let edit = |_| async { planned?.apply().await.map(|_| "edited".to_owned()) };
            turn.run_tool(tool.kind(ToolKind::Edit).location(path).scope("/edit"), edit).await
        }
        ["/run", program, ref arguments @ ..] => {
            let whole =
                shlex::try_join(words[1..].iter().map(String::as_str)).map_err(Error::other)?;
            let tool = Tool::new(format!("Run {whole}"), &json!({ "command": whole }));
            let command = Command::new(program).args(arguments.iter().copied());
            let run = |output: ToolOutput| async move {
                let terminal = turn.terminal(command).await?;
                output.show_terminal(&terminal).await?;
                terminal.wait().await?;
                Ok(terminal.output().await?.output)
            };
            turn.run_tool(tool.kind(ToolKind::Execute).scope(format!("/run {program}")), run).await
        }
        ["/mcp", server, tool, arguments] => {
            Ok(mcp.call(turn, server, tool, &arguments.parse()?).await?.map(|output| output.text()))
        }
        _ => Err(usage),
    }
}

/// Without a diff, the question shows the tool's input.
fn shown(tool: Tool, diff: Option<Diff>) -> Tool {
    diff.into_iter().fold(tool, Tool::content)
}
