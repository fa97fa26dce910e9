use std::fmt;
use std::sync::Arc;

use acp_types::{McpServerAcp, McpServerAcpId, NewSessionRequest};

use super::mcp::{McpHandler, McpHandlers};
use crate::runtime::Runtime;

/// What a session is opened with: a request, and the MCP servers that the client itself serves to it.
///
/// An absolute folder or a [`NewSessionRequest`] converts into one, so this is needed only for those
/// servers.
///
/// ```
/// use acp_core::client::{Connection, McpHandler, Session, SessionSetup};
///
/// async fn start(agent: &Connection, page: impl McpHandler) -> acp_core::Result<Session> {
///     agent.new_session(SessionSetup::from("/project").mcp_server("page", page)).await
/// }
/// ```
#[derive(Clone)]
pub struct SessionSetup {
    request: NewSessionRequest,
    servers: Vec<(String, Arc<dyn McpHandler>)>,
}

impl SessionSetup {
    /// Gives the session an MCP server that lives in this program, for as long as the session is open.
    /// The protocol has not made this stable.
    ///
    /// The opening fails unless the agent advertises [`acp`](acp_types::McpCapabilities::acp).
    #[must_use]
    pub fn mcp_server(mut self, name: impl Into<String>, server: impl McpHandler) -> Self {
        self.servers.push((name.into(), Arc::new(server)));
        self
    }

    /// Each opening has ids of its own, so a late request for an earlier one finds no server.
    pub(super) fn into_parts(self, runtime: &dyn Runtime) -> (NewSessionRequest, McpHandlers) {
        let (mut request, mut handlers) = (self.request, McpHandlers::default());
        for (name, handler) in self.servers {
            let id = McpServerAcpId::from(format!("server-{:032x}", runtime.random()));
            request.mcp_servers.push(McpServerAcp::new(name, &id).into());
            handlers.insert(id, handler);
        }
        (request, handlers)
    }
}

impl<T: Into<NewSessionRequest>> From<T> for SessionSetup {
    fn from(request: T) -> Self {
        Self { request: request.into(), servers: Vec::new() }
    }
}

impl fmt::Debug for SessionSetup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers: Vec<_> = self.servers.iter().map(|(name, _)| name).collect();
        f.debug_struct("SessionSetup")
            .field("request", &self.request)
            .field("servers", &servers)
            .finish()
    }
}
