//! The client's side: an rmcp server that is served over the ACP connection.

use std::borrow::Cow;
use std::fmt;
use std::future::pending;
use std::sync::Arc;

use acp_core::client::{McpHandler, McpNotifier};
use acp_core::types::{Json, JsonObject, McpError, MessageMcpRequest, MessageMcpResponse};
use acp_core::{Error, Result, async_trait};
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, ErrorData, GetExtensions,
    JsonRpcMessage, ProtocolVersion, RequestId, ServerJsonRpcMessage, ServerResult,
};
use rmcp::service::{NotificationContext, RequestContext, ServiceRole, serve_directly};
use rmcp::transport::Transport;
use rmcp::{RoleServer, Service};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use crate::transport::MESSAGE_BYTES;

type Outcome = Result<ServerResult, ErrorData>;

/// Any rmcp server, as one that a client gives to a session. It needs the feature `server`, and runs on
/// tokio.
///
/// ```
/// use acp_core::client::{Connection, Session, SessionSetup};
/// use acp_mcp_client::ClientTools;
///
/// async fn start(agent: &Connection, tools: impl rmcp::ServerHandler) -> acp_core::Result<Session> {
///     let setup = SessionSetup::from("/project").mcp_server("editor", ClientTools::new(tools));
///     agent.new_session(setup).await
/// }
/// ```
///
/// - A request's `extensions` hold the [`SessionId`](acp_core::types::SessionId) and the
///   [`ToolCallId`](acp_core::types::ToolCallId) that the agent has named, if any. They are no proof that
///   the user was asked.
/// - When a request is withdrawn or its session ends, its token is cancelled, and its handler is polled
///   once more and then dropped.
/// - A request's `peer` takes notifications until the request is answered. It takes no requests, since
///   the protocol has no way to carry them.
///
/// Clones share the server, so one can serve many sessions.
pub struct ClientTools<S>(Arc<S>);

impl<S: Service<RoleServer>> ClientTools<S> {
    /// Takes anything that implements rmcp's `ServerHandler` or `Service`.
    pub fn new(server: S) -> Self {
        Self(Arc::new(server))
    }
}

#[async_trait]
impl<S: Service<RoleServer>> McpHandler for ClientTools<S> {
    async fn serve(
        &self,
        request: MessageMcpRequest,
        notifier: McpNotifier,
    ) -> Result<MessageMcpResponse> {
        let outcome = match read_request(request) {
            Ok(request) => {
                let (answer, answered) = oneshot::channel();
                let exchange = Exchange { request: Some(request), notifier, answer: Some(answer) };
                // A service for each request is what ties a notification to its request. Dropping it
                // cancels the handler.
                let _running = serve_directly(Cancellable(self.0.clone()), exchange, None);
                answered
                    .await
                    .map_err(|_| Error::other("the MCP server ended without an answer"))?
            }
            Err(refusal) => Err(refusal),
        };
        Ok(MessageMcpResponse::new(match outcome {
            Ok(result) => Ok(Json::new(&result)?),
            Err(error) => Err(Json::new(&error)?.parse::<McpError>()?),
        }))
    }
}

/// A method and its params, as both protocols write them.
#[derive(Serialize, Deserialize)]
struct Call {
    method: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<JsonObject>,
}

fn read_request(outer: MessageMcpRequest) -> Result<ClientJsonRpcMessage, ErrorData> {
    // rmcp makes a tree of them, which can take many times the memory.
    if outer.params.as_ref().is_some_and(|params| params.as_str().len() > MESSAGE_BYTES) {
        let words = format!("the params are longer than the limit of {} MiB", MESSAGE_BYTES >> 20);
        return Err(ErrorData::invalid_params(words, None));
    }
    let call = Json::new(&Call { method: outer.method, params: outer.params });
    let request = call.and_then(|call| call.parse::<ClientRequest>());
    let mut request =
        request.map_err(|cause| ErrorData::invalid_params(cause.to_string(), None))?;
    if let Some(session) = outer.session_id {
        request.extensions_mut().insert(session);
    }
    if let Some(tool_call) = outer.tool_call_id {
        request.extensions_mut().insert(tool_call);
    }
    Ok(JsonRpcMessage::request(request, RequestId::String(outer.request_id.as_str().into())))
}

/// The transport of one request.
struct Exchange {
    request: Option<ClientJsonRpcMessage>,
    notifier: McpNotifier,
    answer: Option<oneshot::Sender<Outcome>>,
}

impl Exchange {
    fn answer(&mut self, outcome: Outcome) {
        if let Some(answer) = self.answer.take() {
            answer.send(outcome).ok();
        }
    }
}

impl Transport<RoleServer> for Exchange {
    type Error = Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<()>> + Send + 'static {
        let notifier = self.notifier.clone();
        let news = match message {
            JsonRpcMessage::Notification(news) => Ok(Some(news.notification)),
            JsonRpcMessage::Request(_) => {
                Err(Error::other("a server in the client cannot send requests"))
            }
            JsonRpcMessage::Response(response) => {
                self.answer(Ok(response.result));
                Ok(None)
            }
            JsonRpcMessage::Error(failure) => {
                self.answer(Err(failure.error));
                Ok(None)
            }
        };
        async move {
            let Some(news) = news? else { return Ok(()) };
            let Call { method, params } = Json::new(&news)?.parse()?;
            notifier.notify(&method, params).await
        }
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        match self.request.take() {
            None => pending().await,
            request => request,
        }
    }

    async fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

/// rmcp only tells a handler that it is cancelled. One that does not listen would run on, and an agent
/// could pile up any number of those.
struct Cancellable<S>(Arc<S>);

impl<S: Service<RoleServer>> Service<RoleServer> for Cancellable<S> {
    async fn handle_request(
        &self,
        request: ClientRequest,
        context: RequestContext<RoleServer>,
    ) -> Outcome {
        let (token, cancelled) = (context.ct.clone(), ErrorData::internal_error("cancelled", None));
        token.run_until_cancelled(self.0.handle_request(request, context)).await.ok_or(cancelled)?
    }

    async fn handle_notification(
        &self,
        notification: ClientNotification,
        context: NotificationContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.0.handle_notification(notification, context).await
    }

    fn get_info(&self) -> <RoleServer as ServiceRole>::Info {
        self.0.get_info()
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        self.0.supported_protocol_versions()
    }
}

impl<S> Clone for ClientTools<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S> fmt::Debug for ClientTools<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientTools").finish_non_exhaustive()
    }
}
