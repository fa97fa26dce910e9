//! One connected MCP server.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use acp_core::agent::{Hold, Turn};
use acp_core::types::{McpServer, McpServerHttp, McpServerStdio};
use acp_core::{Error, Limits, Result};
use acp_transport_stdio::{Pipes, ProcessTree, Program};
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, ClientRequest, JsonObject,
    ServerResult, Tool,
};
use rmcp::service::{PeerRequestOptions, RequestHandle, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceExt};
use tokio::time::timeout;

/// For saying goodbye to a server, or that a call is cancelled.
const COURTESY: Duration = Duration::from_secs(1);

type Service = RunningService<RoleClient, ()>;
type Cause = Box<dyn std::error::Error + Send + Sync>;

pub(crate) struct Server {
    pub(crate) label: Label,
    service: Service,
    process: Option<ProcessTree>,
}

/// What is needed to speak of a server without giving its secrets away.
pub(crate) struct Label {
    pub(crate) name: String,
    secrets: Vec<String>,
}

pub(crate) fn name_of(server: &McpServer) -> &str {
    match server {
        McpServer::Stdio(stdio) => &stdio.name,
        McpServer::Http(http) => &http.name,
        McpServer::Sse(sse) => &sse.name,
        other => other.tag(),
    }
}

impl Label {
    fn of(server: &McpServer) -> Self {
        let values: Vec<&str> = match server {
            McpServer::Stdio(stdio) => stdio.env.iter().map(|variable| &*variable.value).collect(),
            McpServer::Http(http) => {
                http.headers.iter().map(|header| &*header.value).chain([&*http.url]).collect()
            }
            _ => Vec::new(),
        };
        // The token of `Bearer TOKEN` may be quoted alone. A value like `1` is no secret.
        let parts =
            values.into_iter().flat_map(|value| [value, value.rsplit(' ').next().unwrap_or(value)]);
        let forms = parts.filter(|part| part.len() > 3).flat_map(|part| {
            [
                part.to_owned(),
                part.escape_debug().to_string(),
                part.replace('\\', "\\\\").replace('"', "\\\""),
            ]
        });
        let mut secrets: Vec<_> = forms.collect();
        // Blanking a short one first could hide a long one that contains it.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self { name: name_of(server).into(), secrets }
    }

    /// A server's own error may quote what it was given.
    pub(crate) fn error(&self, cause: impl fmt::Display) -> Error {
        let cause =
            self.secrets.iter().fold(cause.to_string(), |cause, secret| cause.replace(secret, "…"));
        Error::other(format_args!("the MCP server {:?} failed: {cause}", self.name))
    }
}

impl Server {
    pub(crate) async fn start(
        server: &McpServer,
        cwd: Option<&Path>,
        deadline: Duration,
    ) -> Result<Self> {
        let started = timeout(deadline, async {
            match server {
                McpServer::Stdio(stdio) => {
                    spawn(stdio, cwd).await.map(|(service, process)| (service, Some(process)))
                }
                McpServer::Http(http) => reach(http).await.map(|service| (service, None)),
                other => Err(format!("the transport {:?} is not supported", other.tag()).into()),
            }
        });
        let label = Label::of(server);
        match started.await {
            Ok(Ok((service, process))) => Ok(Self { label, service, process }),
            Ok(Err(cause)) => Err(label.error(cause)),
            Err(_) => Err(label.error(format_args!("it did not start within {deadline:?}"))),
        }
    }

    pub(crate) async fn tools(&self) -> Result<Vec<Tool>> {
        if self.service.peer_info().is_some_and(|server| server.capabilities.tools.is_none()) {
            return Ok(Vec::new());
        }
        self.service.list_all_tools().await.map_err(|cause| self.label.error(cause))
    }

    pub(crate) async fn call(
        &self,
        turn: &Turn,
        tool: &str,
        arguments: JsonObject,
    ) -> Result<CallToolResult> {
        let request = CallToolRequest::new(
            CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments),
        );
        let sent = self.service.send_cancellable_request(
            ClientRequest::CallToolRequest(request),
            PeerRequestOptions::no_options(),
        );
        let handle = sent.await.map_err(|cause| self.label.error(cause))?;
        let mut call = CancelOnDrop(None);
        let (handle, _) = call.0.insert((handle, turn.hold()));
        let answer = (&mut handle.rx).await;
        call.0 = None;
        match answer {
            Ok(Ok(ServerResult::CallToolResult(result))) => Ok(result),
            Ok(Err(cause)) => Err(self.label.error(cause)),
            Ok(Ok(_)) => Err(self.label.error("its answer is not a tool's result")),
            Err(_) => Err(self.label.error("the connection has ended")),
        }
    }

    pub(crate) async fn close(mut self) {
        self.service.close_with_timeout(COURTESY).await.ok();
        if let Some(process) = self.process {
            process.shut_down().await;
        }
    }
}

/// Tells the server that a call was dropped, and has the turn wait until it has been told.
struct CancelOnDrop(Option<(RequestHandle<RoleClient>, Hold)>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let (Some((handle, hold)), Ok(runtime)) =
            (self.0.take(), tokio::runtime::Handle::try_current())
        {
            runtime
                .spawn(async move { drop((timeout(COURTESY, handle.cancel(None)).await, hold)) });
        }
    }
}

async fn spawn(
    server: &McpServerStdio,
    cwd: Option<&Path>,
) -> Result<(Service, ProcessTree), Cause> {
    let mut program = Program::new(&server.command).args(&server.args);
    if let Some(cwd) = cwd.filter(|cwd| cwd.is_dir()) {
        program = program.cwd(cwd);
    }
    let program = server
        .env
        .iter()
        .fold(program, |program, variable| program.env(&variable.name, &variable.value));
    let (process, Pipes { stdin, stdout, mut stderr }) = ProcessTree::spawn(&program)?;
    tokio::spawn(async move { tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await });
    let transport = AsyncRwTransport::new_client(stdout, stdin)
        .with_max_line_length(Limits::default().frame_bytes);
    Ok((().serve(transport).await?, process))
}

async fn reach(server: &McpServerHttp) -> Result<Service, Cause> {
    let mut headers = reqwest::header::HeaderMap::new();
    for header in &server.headers {
        let mut value = HeaderValue::try_from(&header.value)?;
        value.set_sensitive(true);
        headers.append(HeaderName::try_from(&header.name)?, value);
    }
    // A redirect could carry the headers to a host that nobody allowed.
    let client = reqwest::Client::builder()
        .default_headers(headers)
        .redirect(reqwest::redirect::Policy::none())
        .build()?;
    let config = StreamableHttpClientTransportConfig::with_uri(&*server.url);
    Ok(().serve(StreamableHttpClientTransport::with_client(client, config)).await?)
}

#[cfg(test)]
mod tests {
    use acp_core::types::EnvVariable;

    use super::*;

    /// GAP-21
    #[test]
    fn secrets_are_blanked_whole_however_they_are_quoted() {
        let env = [EnvVariable::new("USER", "admin"), EnvVariable::new("URL", "db://admin:hu\"sh")];
        let label = Label::of(&McpServerStdio::new("m", "/m", [], env).into());
        assert!(
            label
                .error(r#"db://admin:hu"sh "db://admin:hu\"sh""#)
                .message()
                .ends_with(r#"failed: … "…""#)
        );
    }
}
