//! A server that lives in the client, and is reached over the ACP connection.
//!
//! That way carries requests one by one, and none from the server, so only the revision of MCP without
//! `initialize` fits it. ACP matches the answers and sends the cancels, which leaves nothing for rmcp to do.

use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use acp_core::agent::{McpChannel, ToolOutput};
use acp_core::types::{Json, JsonObject, MessageMcpNotification};
use rmcp::model::{ErrorCode, ProtocolVersion};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::fault::Fault;
use crate::transport::{MESSAGE_BYTES, codec};

const REVISION: ProtocolVersion = ProtocolVersion::V_2026_07_28;

pub(crate) struct InClient {
    channel: McpChannel,
    offers_tools: bool,
    next_progress_token: AtomicU32,
}

/// The params of any request that is made here.
#[derive(Default, Serialize)]
struct Params<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<&'a Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<&'a str>,
    #[serde(rename = "_meta")]
    meta: Value,
}

/// What is needed of the result of `server/discover`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Discovery {
    supported_versions: Option<Vec<ProtocolVersion>>,
    capabilities: Option<Capabilities>,
}

#[derive(Deserialize)]
struct Capabilities {
    tools: Option<IgnoredAny>,
}

impl InClient {
    pub(crate) async fn open(channel: McpChannel, deadline: Duration) -> Result<Self, Fault> {
        let mut server = Self { channel, offers_tools: true, next_progress_token: 0.into() };
        let asking = server.request("server/discover", Params::default(), None, Duration::MAX);
        let found =
            match timeout(deadline, asking).await.map_err(|_| Fault::late_start(deadline))? {
                // A few lines of script in a page can serve tools without describing themselves.
                Err(Fault::Answered(error)) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                    return Ok(server);
                }
                found => found?.parse::<Discovery>()?,
            };
        if found.supported_versions.is_some_and(|listed| !listed.contains(&REVISION)) {
            return Err(Fault::Other(format!("it lacks the revision {REVISION} of MCP")));
        }
        server.offers_tools = found.capabilities.is_none_or(|it| it.tools.is_some());
        Ok(server)
    }

    pub(crate) fn offers_tools(&self) -> bool {
        self.offers_tools
    }

    pub(crate) async fn list_tools(&self, cursor: Option<&str>) -> Result<Json, Fault> {
        self.request("tools/list", Params { cursor, ..Params::default() }, None, Duration::MAX)
            .await
    }

    pub(crate) async fn call_tool(
        &self,
        name: &str,
        arguments: &Json,
        call: &ToolOutput,
        patience: Duration,
    ) -> Result<Json, Fault> {
        let params = Params { name: Some(name), arguments: Some(arguments), ..Params::default() };
        self.request("tools/call", params, Some(call), patience).await
    }

    /// Fails after `patience` with neither an answer nor progress, which withdraws the request.
    async fn request(
        &self,
        method: &str,
        params: Params<'_>,
        call: Option<&ToolOutput>,
        patience: Duration,
    ) -> Result<Json, Fault> {
        let params = JsonObject::new(&Params { meta: self.meta(), ..params })?;
        let progress = Notify::new();
        let notified = |news: MessageMcpNotification| {
            if news.method == "notifications/progress" {
                progress.notify_one();
            }
        };
        let mut answer = pin!(self.channel.request(method, params, call, notified));
        let answer = loop {
            tokio::select! {
                biased;
                answer = &mut answer => break answer.map_err(Fault::other)?,
                () = progress.notified() => {}
                () = sleep(patience) => return Err(Fault::silence(patience)),
            }
        };
        let bytes = match &answer.outcome {
            Ok(result) => result.as_str().len(),
            Err(error) => error.message.len(),
        };
        if bytes > MESSAGE_BYTES {
            return Err(Fault::Other(format!("its answer cannot be read: {}", codec::too_long())));
        }
        Ok(answer.outcome?)
    }

    /// What each request says in place of a handshake.
    fn meta(&self) -> Value {
        json!({
            "io.modelcontextprotocol/protocolVersion": REVISION,
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": {
                "name": env!("CARGO_PKG_NAME"),
                "version": env!("CARGO_PKG_VERSION"),
            },
            "progressToken": self.next_progress_token.fetch_add(1, Ordering::Relaxed),
        })
    }
}
