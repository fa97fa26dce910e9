//! The two ways to a server, behind one set of requests. Each result is JSON text.

use std::sync::Arc;
use std::time::Duration;

use acp_core::Secrets;
use acp_core::agent::{SessionHandle, ToolOutput, Turn};
use acp_core::types::{Json, McpServer};
use rmcp::model::{ListToolsRequest, PaginatedRequestParams};

use crate::connection::Connection;
use crate::fault::Fault;
use crate::in_client::InClient;
use crate::transport::codec;

pub(crate) enum Route {
    /// A connection of its own, on stdio or HTTP.
    Direct(Connection),
    ThroughClient(InClient),
}

impl Route {
    /// Connects, or says why that failed.
    pub(crate) async fn open(
        server: &McpServer,
        session: &SessionHandle,
        secrets: &Arc<Secrets>,
        deadline: Duration,
    ) -> Result<Self, String> {
        if let McpServer::Acp(server) = server {
            let channel = session.mcp_channel(&server.server_id).map_err(|it| it.to_string())?;
            let opened = InClient::open(channel, deadline).await;
            return opened.map(Self::ThroughClient).map_err(|fault| fault.to_string());
        }
        // A remote client's folder is no place to run a program: what lies there may configure it.
        let cwd = Some(&*session.roots().cwd).filter(|_| !session.client().peer().is_remote());
        Connection::open(server, cwd, secrets, deadline).await.map(Self::Direct)
    }

    pub(crate) fn offers_tools(&self) -> bool {
        match self {
            Self::Direct(connection) => connection.offers_tools(),
            Self::ThroughClient(server) => server.offers_tools(),
        }
    }

    pub(crate) fn mirrors_arguments(&self) -> bool {
        matches!(self, Self::Direct(connection) if connection.mirrors_arguments())
    }

    /// One page. It has no deadline, since the caller has one for all pages.
    pub(crate) async fn list_tools(&self, cursor: Option<String>) -> Result<String, Fault> {
        match self {
            Self::Direct(connection) => {
                let params = PaginatedRequestParams::default().with_cursor(cursor);
                let request = ListToolsRequest::with_param(params).into();
                connection.request(request, Duration::MAX, None).await
            }
            Self::ThroughClient(server) => {
                Ok(server.list_tools(cursor.as_deref()).await?.to_string())
            }
        }
    }

    pub(crate) async fn call_tool(
        &self,
        (turn, call): (&Turn, &ToolOutput),
        name: &str,
        arguments: &Json,
        patience: Duration,
    ) -> Result<String, Fault> {
        match self {
            Self::Direct(connection) => {
                let request = codec::tool_call(name, arguments);
                connection.request(request, patience, Some(turn.hold())).await
            }
            Self::ThroughClient(server) => {
                Ok(server.call_tool(name, arguments, call, patience).await?.to_string())
            }
        }
    }

    /// The words for a fault of a request.
    pub(crate) async fn explain(&self, fault: &Fault, secrets: &Secrets) -> String {
        match self {
            Self::Direct(connection) => connection.explain(fault, secrets).await,
            Self::ThroughClient(_) => fault.to_string(),
        }
    }

    pub(crate) async fn close(self) {
        if let Self::Direct(connection) = self {
            connection.close().await;
        }
    }
}
