//! The way to an MCP server that lives in the client.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use acp_types::*;
use futures_util::StreamExt;

use super::session::SessionHandle;
use super::tool_output::ToolOutput;
use super::turn::parse_reply;
use crate::error::{Error, Result, quoted};

/// Carries MCP requests to a server that lives in the client. The protocol has not made this stable.
///
/// It knows nothing of MCP itself: `acp-mcp-client` builds on it, and is what most agents want. Once the
/// session is closed or has changed hands, every request fails.
///
/// ```
/// use acp_core::agent::{McpChannel, Tool, Turn};
/// use acp_core::types::JsonObject;
///
/// async fn call(turn: &Turn, server: &McpChannel, params: JsonObject) -> acp_core::Result<()> {
///     let tool = Tool::new("Read the page", &params);
///     let run = async |call| server.request("tools/call", params, Some(&call), drop).await;
///     if let Some(answer) = turn.run_tool(tool, run).await? {
///         turn.say(format!("{:?}", answer.outcome)).await?;
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone, Debug)]
pub struct McpChannel {
    session: SessionHandle,
    server: McpServerAcpId,
}

impl SessionHandle {
    /// The way to one of the servers that the client has named for this session.
    ///
    /// # Errors
    ///
    /// If it has named no such server.
    pub fn mcp_channel(&self, server: &McpServerAcpId) -> Result<McpChannel> {
        let mut named = self.attachment.opening().mcp_servers.iter();
        if named.any(|it| matches!(it, McpServer::Acp(it) if it.server_id == *server)) {
            return Ok(McpChannel { session: self.clone(), server: server.clone() });
        }
        let id = quoted(server.as_str());
        Err(Error::invalid_params(format!("the session has no MCP server with the id {id}")))
    }
}

impl McpChannel {
    /// Sends a request, and waits for the server's answer without a deadline. Dropping the future
    /// withdraws it.
    ///
    /// A request that is made for a running `tool` names that call, and ends with its turn. `notified`
    /// is given the server's notifications about the request. One of more than 16 KiB is dropped, as are
    /// those that come while 64 wait.
    ///
    /// # Errors
    ///
    /// If the client has left, or could not pass the request on. The server's own error is in the answer.
    pub async fn request(
        &self,
        method: &str,
        params: JsonObject,
        tool: Option<&ToolOutput>,
        mut notified: impl FnMut(MessageMcpNotification),
    ) -> Result<MessageMcpResponse> {
        let id = format!("mcp-{:032x}", self.session.shared.runtime.random());
        let request = MessageMcpRequest::new(&self.server, id, method).with_params(params);
        let mut inbox = self.session.connection.mcp_inboxes.open(&request);
        let mut answer = pin!(async {
            match tool {
                Some(tool) => self.send_for(tool, request).await,
                None => self.send(request).await,
            }
        });
        let answer = poll_fn(|cx| {
            // The inbox comes second, so that all that came before the answer is in it.
            let answer = answer.as_mut().poll(cx);
            while let Poll::Ready(Some(notification)) = inbox.unread.poll_next_unpin(cx) {
                notified(notification);
            }
            answer
        });
        self.session.yielding(answer.await).await
    }

    async fn send_for(
        &self,
        tool: &ToolOutput,
        mut request: MessageMcpRequest,
    ) -> Result<MessageMcpResponse> {
        let (call, attachment) = ((tool.turn.shared.ticket, &tool.id), &self.session.attachment);
        let session = &tool.turn.session().shared;
        parse_reply(session.ask_client(|it| it.call_mcp(call, attachment, &mut request)).await?)
    }

    async fn send(&self, mut request: MessageMcpRequest) -> Result<MessageMcpResponse> {
        let SessionHandle { shared, attachment, .. } = &self.session;
        request.session_id = shared.read(|machine| machine.id_for_mcp(attachment))?;
        let client = self.session.client();
        client.call(|machine| machine.request(MessageMcpRequest::METHOD, &request)).await?.parse()
    }
}
