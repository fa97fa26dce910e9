//! Bounds what a server costs that sends messages as fast as it can.

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientResult, ErrorCode, ErrorData, JsonRpcMessage, JsonRpcRequest,
    ServerJsonRpcMessage, ServerRequest,
};
use rmcp::transport::Transport;
use tokio::task::{JoinSet, yield_now};

/// Past this, a server is not reading its replies, and its requests are dropped.
const MOST_UNSENT_REPLIES: usize = 64;

/// rmcp starts a task for each message that is no answer, without limit. So requests are answered
/// here, and the task of each notification gets a turn before the next is read.
pub(crate) struct Paced<T> {
    transport: T,
    replies: JoinSet<()>,
}

impl<T: Transport<RoleClient>> Paced<T> {
    pub(crate) fn new(transport: T) -> Self {
        Self { transport, replies: JoinSet::new() }
    }

    /// This client advertises no capability, so a server may only ping it.
    fn reply(&mut self, JsonRpcRequest { id, request, .. }: JsonRpcRequest<ServerRequest>) {
        while self.replies.try_join_next().is_some() {}
        if self.replies.len() >= MOST_UNSENT_REPLIES {
            return;
        }
        let reply = if request.method() == "ping" {
            JsonRpcMessage::response(ClientResult::empty(()), id)
        } else {
            let error = ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "Method not found", None);
            JsonRpcMessage::error(error, Some(id))
        };
        let sending = self.transport.send(reply);
        self.replies.spawn(async { sending.await.unwrap_or_default() });
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Paced<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.transport.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            yield_now().await;
            match self.transport.receive().await? {
                JsonRpcMessage::Request(request) => self.reply(request),
                message => return Some(message),
            }
        }
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.replies.shutdown().await;
        self.transport.close().await
    }
}
