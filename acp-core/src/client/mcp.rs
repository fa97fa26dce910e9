//! MCP servers that live in the client.

use std::collections::BTreeMap;
use std::sync::Arc;

use acp_types::*;
use async_trait::async_trait;

use super::machine::CallbackId;
use super::shared::AgentHandle;
use crate::error::{Error, Result};

/// An MCP server that lives in the client, for [`SessionSetup::mcp_server`](super::SessionSetup::mcp_server).
/// `acp-mcp-client` makes one of any rmcp server. The protocol has not made this stable.
///
/// Each request stands alone, as in the revision 2026-07-28 of MCP, and they are served side by side.
/// The agent need not have asked the user first.
#[async_trait]
pub trait McpHandler: Send + Sync + 'static {
    /// Answers one request. If that names a session, it is the server's own or one of its subagents.
    ///
    /// The future is dropped when the agent withdraws the request, and when the session ends.
    ///
    /// # Errors
    ///
    /// Only if the server could not be asked. Its own refusal goes in the response.
    async fn serve(
        &self,
        request: MessageMcpRequest,
        notifier: McpNotifier,
    ) -> Result<MessageMcpResponse>;
}

/// Tells the agent how one MCP request is going.
#[derive(Clone, Debug)]
pub struct McpNotifier {
    agent: AgentHandle,
    callback: CallbackId,
    server_id: McpServerAcpId,
    request_id: McpRequestId,
}

impl McpNotifier {
    /// Sends an MCP notification, such as `notifications/progress`. It waits while the agent is behind.
    ///
    /// # Errors
    ///
    /// Once the request is over.
    pub async fn notify(&self, method: &str, params: Option<JsonObject>) -> Result<()> {
        let mut news = MessageMcpNotification::new(&self.server_id, &self.request_id, method);
        news.params = params;
        let shared = &self.agent.0;
        let frame = shared.encoder.notification(MessageMcpNotification::METHOD, &news)?;
        let sent = shared.send(|state| state.machine.notify_mcp(&self.callback, frame)).await;
        shared.driver.pace().await;
        sent
    }
}

/// One session's servers. Dropping them runs user code, so that is never done under the lock.
#[derive(Default)]
pub(super) struct McpHandlers(BTreeMap<McpServerAcpId, Arc<dyn McpHandler>>);

impl McpHandlers {
    pub(super) fn insert(&mut self, id: McpServerAcpId, handler: Arc<dyn McpHandler>) {
        self.0.insert(id, handler);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) async fn serve(
        &self,
        agent: AgentHandle,
        callback: CallbackId,
        request: MessageMcpRequest,
    ) -> Result<MessageMcpResponse> {
        let (server_id, request_id) = (request.server_id.clone(), request.request_id.clone());
        let handler = self.0.get(&server_id);
        let handler = handler.ok_or_else(|| Error::not_found("that MCP server has no handler"))?;
        handler.serve(request, McpNotifier { agent, callback, server_id, request_id }).await
    }
}
