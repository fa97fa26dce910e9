//! One connected MCP server, and its tools.

use std::sync::Arc;
use std::time::Duration;

use acp_core::agent::{SessionHandle, ToolOutput, Turn};
use acp_core::types::{Json, McpServer};
use acp_core::{Error, Result, Secrets};
use tokio::time::{Instant, timeout};

use crate::fault::Fault;
use crate::route::Route;
use crate::tool::{CallResult, MOST_ITEMS, ToolPage};
use crate::transport::MESSAGE_BYTES;
use crate::{McpOutput, McpTool};

pub(crate) struct Server {
    name: String,
    secrets: Arc<Secrets>,
    route: Route,
}

pub(crate) fn name_of(server: &McpServer) -> &str {
    match server {
        McpServer::Stdio(stdio) => &stdio.name,
        McpServer::Http(http) => &http.name,
        McpServer::Sse(sse) => &sse.name,
        McpServer::Acp(acp) => &acp.name,
        other => other.tag(),
    }
}

fn secrets_of(server: &McpServer) -> Secrets {
    let mut secrets = Secrets::default();
    secrets.find_in_server(server);
    if let McpServer::Stdio(_) = server {
        // The server inherits this process's variables, and may print them as it crashes.
        for (name, value) in std::env::vars_os() {
            secrets.find_in_setting(&name.to_string_lossy(), &value.to_string_lossy());
        }
    }
    secrets
}

/// Every error about a server is made here, because its words may quote what it was given.
fn failure(name: &str, secrets: &Secrets, cause: &str) -> Error {
    Error::other(format_args!("the MCP server {name:?} failed: {}", secrets.blank(cause)))
}

impl Server {
    pub(crate) async fn start(
        server: &McpServer,
        session: &SessionHandle,
        deadline: Duration,
    ) -> Result<Self> {
        let (name, secrets) = (name_of(server), Arc::new(secrets_of(server)));
        let started = Instant::now();
        let route = Route::open(server, session, &secrets, deadline).await;
        let route = route.map_err(|cause| failure(name, &secrets, &cause))?;
        let server = Self { name: name.into(), secrets, route };
        if server.route.mirrors_arguments() {
            // Without the list, the tools that want no headers still work.
            server.tools(deadline.saturating_sub(started.elapsed())).await.ok();
        }
        Ok(server)
    }

    pub(crate) async fn tools(&self, deadline: Duration) -> Result<Vec<McpTool>> {
        if !self.route.offers_tools() {
            return Ok(Vec::new());
        }
        let late = |_| Err(Fault::Other(format!("it did not list its tools within {deadline:?}")));
        let listed = timeout(deadline, self.list_pages()).await.unwrap_or_else(late);
        self.explained(listed).await
    }

    async fn list_pages(&self) -> Result<Vec<McpTool>, Fault> {
        let (mut tools, mut cursor, mut bytes) = (Vec::new(), None, 0);
        loop {
            let text = self.route.list_tools(cursor).await?;
            let page: ToolPage = serde_json::from_str(&text)?;
            bytes += text.len();
            if bytes > MESSAGE_BYTES || tools.len() + page.tools.len() > MOST_ITEMS {
                return Err(Fault::Other(format!(
                    "it lists more than {MOST_ITEMS} tools, or {} MiB of them",
                    MESSAGE_BYTES >> 20
                )));
            }
            tools.extend(page.tools.into_iter().map(|tool| tool.of_server(&self.name)));
            cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
            if cursor.is_none() {
                return Ok(tools);
            }
        }
    }

    pub(crate) async fn call(
        &self,
        within: (&Turn, &ToolOutput),
        tool: &str,
        arguments: &Json,
        patience: Duration,
    ) -> Result<McpOutput> {
        let called = async {
            let text = self.route.call_tool(within, tool, arguments, patience).await?;
            serde_json::from_str::<CallResult>(&text)?.into_output().map_err(Fault::Other)
        };
        self.explained(called.await).await
    }

    async fn explained<T>(&self, result: Result<T, Fault>) -> Result<T> {
        match result {
            Ok(value) => Ok(value),
            Err(fault) => {
                let cause = self.route.explain(&fault, &self.secrets).await;
                Err(failure(&self.name, &self.secrets, &cause))
            }
        }
    }

    pub(crate) async fn close(self) {
        self.route.close().await;
    }
}
