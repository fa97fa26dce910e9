use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use acp_core::agent::Setup;
use acp_core::types::McpServer;
use acp_core::{Error, Result};
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;

use crate::McpServers;
use crate::server::{Server, name_of};
use crate::servers::Entry;

/// More servers than this in one session is a mistake, and each may be a process.
const MOST_SERVERS: usize = 64;

/// Starts a session's MCP servers.
#[derive(Clone, Debug)]
pub struct Connector {
    own: Vec<McpServer>,
    policy: Policy,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub(crate) deadline: Duration,
    pub(crate) call_deadline: Duration,
    pub(crate) requires_all: bool,
}

impl Connector {
    /// Connects only the client's servers, all or none, within 30 seconds.
    pub fn new() -> Self {
        let policy = Policy {
            deadline: Duration::from_secs(30),
            call_deadline: Duration::from_mins(5),
            requires_all: true,
        };
        Self { own: Vec::new(), policy }
    }

    /// Adds a server of the agent's own to every session. No client may use its name.
    #[must_use]
    pub fn own_server(mut self, server: impl Into<McpServer>) -> Self {
        self.own.push(server.into());
        self
    }

    /// Sets the time that a server has to start, and later to list its tools.
    #[must_use]
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.policy.deadline = deadline;
        self
    }

    /// Sets how long a call waits for its result. Each report of progress starts that time anew. The
    /// default is five minutes.
    #[must_use]
    pub fn call_deadline(mut self, deadline: Duration) -> Self {
        self.policy.call_deadline = deadline;
        self
    }

    /// Sets whether one server that cannot be used fails [`connect`](Self::connect), as it does by
    /// default. If not, the session goes on with the others, and [`McpServers::report_missing`] tells
    /// the user.
    #[must_use]
    pub fn require_all(mut self, is_required: bool) -> Self {
        self.policy.requires_all = is_required;
        self
    }

    /// Starts all servers side by side, those on stdio in the session's `cwd`.
    ///
    /// If [all are required](Self::require_all) and one fails or is late, the error names it and the
    /// others are ended. None is started if an entry is not allowed or repeats a name.
    pub async fn connect(&self, setup: &Setup) -> Result<McpServers> {
        let policy = self.policy;
        let wanted = self.wanted(setup);
        if let Some(Err(cause)) = wanted.iter().find(|it| policy.requires_all && it.is_err()) {
            return Err(cause.clone());
        }
        let session = setup.session();
        let starting = wanted.into_iter().enumerate().map(async |(place, wanted)| {
            let (name, started) = match wanted {
                Ok(it) => (Some(name_of(it)), Server::start(it, session, policy.deadline).await),
                Err(cause) => (None, Err(cause)),
            };
            match started {
                Err(cause) if policy.requires_all => Err(cause),
                started => Ok((place, Entry::new(name, started))),
            }
        });
        // Taken as they finish, so that a failure does not wait for a slow server before it.
        let entries: BTreeMap<_, _> =
            starting.collect::<FuturesUnordered<_>>().try_collect().await?;
        Ok(McpServers { entries: entries.into_values().collect(), policy })
    }

    /// Each server to start, or why it will not be.
    fn wanted<'a>(&'a self, setup: &'a Setup) -> Vec<Result<&'a McpServer>> {
        let mut all = self.own.iter().map(Ok).chain(setup.each_mcp_server());
        let mut names = BTreeSet::new();
        let checked = all.by_ref().take(MOST_SERVERS).map(|server| {
            let server = server?;
            match name_of(server) {
                name if names.insert(name) => Ok(server),
                name => Err(Error::invalid_params(format!("two MCP servers are called {name:?}"))),
            }
        });
        let mut wanted: Vec<_> = checked.collect();
        wanted.extend(all.next().map(|_| Err(Error::limit("mcp_servers", MOST_SERVERS))));
        wanted
    }
}

impl Default for Connector {
    fn default() -> Self {
        Self::new()
    }
}
