use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use acp_core::agent::{Permission, Tool, ToolCallHandle, ToolOutput, Turn};
use acp_core::types::{ContentBlock, Json};
use acp_core::{Error, Result};
use futures_util::future::join_all;

use crate::connector::Policy;
use crate::server::Server;
use crate::{McpOutput, McpTool};

/// A server that failed its last listing gets this fraction of the deadline for the next, so that one
/// that hangs does not hold up every turn.
const SECOND_CHANCE: u32 = 10;

/// The MCP servers of one open session. Dropping them kills their processes.
pub struct McpServers {
    pub(crate) entries: Vec<Entry>,
    pub(crate) policy: Policy,
}

/// A server that the session should have.
pub(crate) struct Entry {
    /// `None` if the client's entry is not usable.
    name: Option<String>,
    server: Result<Server>,
    absence: Mutex<Option<Absence>>,
}

/// Why a server's tools are missing.
struct Absence {
    cause: Error,
    is_reported: bool,
}

impl McpServers {
    /// The tools that the servers offer now.
    ///
    /// A server that has died, or does not list its tools within the [deadline](crate::Connector::deadline),
    /// is left out and counts as [missing](Self::missing) until it does. This fails only if
    /// [all are required](crate::Connector::require_all) and none is left.
    pub async fn tools(&self) -> Result<Vec<McpTool>> {
        let lists = join_all(self.entries.iter().map(|entry| entry.tools(self.policy))).await;
        if self.policy.requires_all
            && lists.iter().all(Result::is_err)
            && let Some(Err(cause)) = lists.first()
        {
            return Err(cause.clone());
        }
        Ok(lists.into_iter().flatten().flatten().collect())
    }

    /// Calls a tool, as a tool call of `turn` with an approval of its own. `None` means that it was
    /// denied.
    ///
    /// An `always` answer covers this tool of this server. The server gets the arguments as they were
    /// approved, digit for digit. A tool that reports an error fails with its words. If the turn is
    /// cancelled, the server is told so before the turn is answered.
    pub async fn call(
        &self,
        turn: &Turn,
        server: &str,
        tool: &str,
        arguments: &Json,
    ) -> Result<Option<McpOutput>> {
        let (found, call) = self.announce(turn, server, tool, arguments).await?;
        let Permission::Allowed(approved) = call.ask().await? else { return Ok(None) };
        approved.run(|shown| self.run(found, turn, tool, arguments, shown)).await.map(Some)
    }

    /// As [`call`](Self::call), for a tool that the agent knows to need nobody's approval. Do not decide
    /// that by the server's own hints, unless you trust the server.
    pub async fn call_unasked(
        &self,
        turn: &Turn,
        server: &str,
        tool: &str,
        arguments: &Json,
    ) -> Result<McpOutput> {
        let (found, call) = self.announce(turn, server, tool, arguments).await?;
        call.run_unasked(|shown| self.run(found, turn, tool, arguments, shown)).await
    }

    async fn announce(
        &self,
        turn: &Turn,
        server: &str,
        tool: &str,
        arguments: &Json,
    ) -> Result<(&Server, ToolCallHandle)> {
        let found = self.find(server)?;
        if !arguments.as_str().starts_with('{') {
            return Err(Error::invalid_params("a tool's arguments must be a JSON object"));
        }
        // Quoted, so that no other server and tool spell the same scope.
        let words = format!("the tool {tool:?} of {server:?}");
        let call = Tool::new(format!("Call {words}"), arguments).name(tool).scope(words);
        Ok((found, turn.tool_call(call).await?))
    }

    async fn run(
        &self,
        server: &Server,
        turn: &Turn,
        tool: &str,
        arguments: &Json,
        shown: ToolOutput,
    ) -> Result<McpOutput> {
        let output =
            server.call((turn, &shown), tool, arguments, self.policy.call_deadline).await?;
        let content = to_show(&output).into_iter().map(Into::into);
        // The tool has had its effect, so its result counts even if it is too long to show.
        shown.update(|update| update.with_content(content)).await.ok();
        Ok(output)
    }

    /// An error for each server that did not start or failed its last listing, with its name and the
    /// cause.
    pub fn missing(&self) -> Vec<Error> {
        self.entries.iter().filter_map(|it| Some(it.absence().as_ref()?.cause.clone())).collect()
    }

    /// Tells the user which servers are [missing](Self::missing) and why, each only once. Call it at the
    /// start of every turn, after [`tools`](Self::tools).
    pub async fn report_missing(&self, turn: &Turn) -> Result<()> {
        for entry in &self.entries {
            let news = entry.absence().as_ref().filter(|it| !it.is_reported).map(Absence::report);
            let Some(news) = news else { continue };
            turn.say(news).await?;
            if let Some(absence) = &mut *entry.absence() {
                absence.is_reported = true;
            }
        }
        Ok(())
    }

    /// Closes the transports, and waits until the processes have ended.
    pub async fn close(self) {
        join_all(self.entries.into_iter().flat_map(|entry| entry.server).map(Server::close)).await;
    }

    fn find(&self, name: &str) -> Result<&Server> {
        match self.entries.iter().find(|entry| entry.name.as_deref() == Some(name)) {
            Some(entry) => entry.server.as_ref().map_err(Error::clone),
            None => Err(Error::invalid_params(format!("there is no MCP server called {name:?}"))),
        }
    }
}

/// The blocks that ACP has, or else the structured result.
fn to_show(output: &McpOutput) -> Vec<ContentBlock> {
    let known = output.content.iter().filter(|block| !matches!(block, ContentBlock::Unknown(_)));
    match &output.structured {
        Some(data) if output.content.is_empty() => vec![data.to_string().into()],
        _ => known.cloned().collect(),
    }
}

impl Entry {
    pub(crate) fn new(name: Option<&str>, server: Result<Server>) -> Self {
        let absence = Mutex::new(server.as_ref().err().map(Absence::new));
        Self { name: name.map(Into::into), server, absence }
    }

    async fn tools(&self, policy: Policy) -> Result<Vec<McpTool>> {
        let server = self.server.as_ref().map_err(Error::clone)?;
        let divisor = if self.absence().is_some() { SECOND_CHANCE } else { 1 };
        let listed = server.tools(policy.deadline / divisor).await;
        let mut absence = self.absence();
        *absence = listed.as_ref().err().map(|cause| Absence {
            is_reported: absence.as_ref().is_some_and(|earlier| earlier.is_reported),
            ..Absence::new(cause)
        });
        listed
    }

    fn absence(&self) -> MutexGuard<'_, Option<Absence>> {
        self.absence.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Absence {
    fn new(cause: &Error) -> Self {
        Self { cause: cause.clone(), is_reported: false }
    }

    /// Editors show a message as Markdown, so the server's words go in a code block that they cannot end.
    fn report(&self) -> String {
        let cause = self.cause.to_string();
        let longest_run = cause.split(|c| c != '`').map(str::len).max().unwrap_or_default();
        let fence = "`".repeat(longest_run.max(2) + 1);
        format!("An MCP server is missing:\n{fence}\n{cause}\n{fence}\n\n")
    }
}

impl fmt::Debug for McpServers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let started = self.entries.iter().filter(|entry| entry.server.is_ok());
        f.debug_list().entries(started.flat_map(|entry| &entry.name)).finish()
    }
}
