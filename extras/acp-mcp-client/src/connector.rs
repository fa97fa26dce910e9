use std::collections::BTreeSet;
use std::time::Duration;

use acp_core::agent::Setup;
use acp_core::types::McpServer;
use acp_core::{Error, Result};
use futures_util::future::try_join_all;

use crate::McpServers;
use crate::server::{Server, name_of};

/// More servers than this in one session is a mistake, and each may be a process.
const MOST_SERVERS: usize = 64;

/// Starts a session's MCP servers.
#[derive(Clone, Debug)]
pub struct Connector {
    own: Vec<McpServer>,
    deadline: Duration,
}

impl Connector {
    /// Connects only the client's servers, within 30 seconds.
    pub fn new() -> Self {
        Self { own: Vec::new(), deadline: Duration::from_secs(30) }
    }

    /// Adds a server of the agent's own to every session. No client may use its name.
    #[must_use]
    pub fn own_server(mut self, server: impl Into<McpServer>) -> Self {
        self.own.push(server.into());
        self
    }

    /// Sets the time in which all servers must have started.
    #[must_use]
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// Starts all servers side by side, those on stdio in the session's `cwd`.
    ///
    /// If one fails or is late, the error names it and the others are ended. Two servers with one name
    /// are refused before any is started.
    pub async fn connect(&self, setup: &Setup) -> Result<McpServers> {
        let wanted: Vec<_> = self.own.iter().chain(setup.mcp_servers()?).collect();
        if wanted.len() > MOST_SERVERS {
            return Err(Error::limit("mcp_servers", MOST_SERVERS));
        }
        let mut names = BTreeSet::new();
        if let Some(name) =
            wanted.iter().map(|server| name_of(server)).find(|name| !names.insert(*name))
        {
            return Err(Error::invalid_params(format!("two MCP servers are called {name:?}")));
        }
        // A remote client's folder is no place to run a program: what lies there may configure it.
        let session = setup.session();
        let cwd = Some(&*session.roots().cwd).filter(|_| !session.client().peer().is_remote());
        let started = wanted.into_iter().map(|server| Server::start(server, cwd, self.deadline));
        Ok(McpServers(try_join_all(started).await?))
    }
}

impl Default for Connector {
    fn default() -> Self {
        Self::new()
    }
}
