use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, OnceLock};

use acp_types::*;
use futures_channel::oneshot;
use futures_util::future::{Shared as SharedFuture, select};
use futures_util::{FutureExt, Stream, TryStreamExt, stream};
use serde::de::IgnoredAny;
use tracing::Instrument;

use super::files::Writes;
use super::habits::Habits;
use super::link::{ClientRole, Shared};
use super::machine::{ClientMachine, Purpose};
use super::terminals::Workspace;
use super::{AgentHandle, Client, Session};
use crate::engine::{Link, Machine, drive};
use crate::paths::{check_absolute, without_verbatim_prefix};
use crate::rpc::AgentOutput;
use crate::settings::not_offered;
use crate::transport::{Tap, Transport};
use crate::{Error, ErrorKind, Result, Roots, Runtime, capabilities, content};

/// An initialized agent.
///
/// A call that the agent did not advertise fails without being sent. If the agent dies or the
/// connection drops, every pending call fails at once with the cause. The connection ends when
/// [`close`](Self::close) is called, or when all its clones and sessions are dropped.
#[derive(Clone, Debug)]
pub struct Connection {
    pub(super) hello: Arc<InitializeResponse>,
    running: Arc<Running>,
}

#[derive(Debug)]
struct Running {
    agent: AgentHandle,
    finished: SharedFuture<oneshot::Receiver<()>>,
}

impl Running {
    fn end(&self) {
        self.agent.link().lock().hang_up();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.end();
    }
}

async fn run(agent: AgentHandle, transport: impl Transport, tap: Option<Tap>) {
    let role = ClientRole { agent: agent.clone(), output: AgentOutput::default() };
    // Every call is given the transport's error, so nothing is lost here.
    drive(role, transport, tap).await.ok();
    // A program often exits once its connection is closed, which would cut a write short.
    let Link { runtime, limits, .. } = agent.link();
    select(pin!(agent.0.writes.finished()), runtime.sleep(limits.callback)).await;
}

impl Connection {
    /// INIT-1
    pub(super) async fn open(
        client: Client,
        transport: impl Transport,
        runtime: Arc<dyn Runtime>,
    ) -> Result<Self> {
        let (request, tap) = (client.hello.clone(), client.tap.clone());
        let machine =
            ClientMachine::new(client.limits.clone(), request.client_capabilities.clone());
        let link = Link::new(machine, runtime.clone());
        let shared = Shared { link, client, writes: Writes::new(), habits: OnceLock::new() };
        let agent = AgentHandle(Arc::new(shared));
        let (finished, receiver) = oneshot::channel();
        let driving = run(agent.clone(), transport, tap).map(|()| drop(finished));
        runtime.spawn(Box::pin(driving.instrument(tracing::info_span!("connection"))));

        let running = Arc::new(Running { agent, finished: receiver.shared() });
        let hello: InitializeResponse =
            running.agent.call(InitializeRequest::METHOD, request, Purpose::Plain).await?;
        if hello.protocol_version != ProtocolVersion::V1 {
            // INIT-3
            let message = format!(
                "the agent speaks version {} of the protocol, and this client version 1",
                hello.protocol_version
            );
            return Err(Error::other(message).with_kind(ErrorKind::Unsupported));
        }
        running.agent.0.habits.get_or_init(|| Habits::of(&hello));
        running.agent.link().lock().can_close =
            hello.agent_capabilities.session_capabilities.close.is_some();
        Ok(Self { hello: Arc::new(hello), running })
    }

    /// The agent's answer to `initialize`: its name, capabilities and ways to log in.
    pub fn hello(&self) -> &InitializeResponse {
        &self.hello
    }

    /// The agent, for custom methods.
    pub fn agent(&self) -> &AgentHandle {
        &self.running.agent
    }

    /// Logs in by one of the methods in [`hello`](Self::hello). An agent asks for this by failing a
    /// call with [`ErrorCode::AUTH_REQUIRED`].
    pub async fn authenticate(&self, method: impl Into<AuthMethodId>) -> Result<()> {
        let id = method.into();
        if !self
            .hello
            .auth_methods
            .iter()
            .any(|method| matches!(method, AuthMethod::Agent(it) if it.id == id))
        {
            return Err(not_offered("login method", id.as_str()));
        }
        self.call(AuthenticateRequest::new(id)).await.map(drop)
    }

    /// Has the agent forget its login.
    pub async fn logout(&self) -> Result<()> {
        self.call(LogoutRequest::new()).await.map(drop)
    }

    /// Starts a session, given an absolute folder or a whole [`NewSessionRequest`].
    pub async fn new_session(&self, setup: impl Into<NewSessionRequest>) -> Result<Session> {
        let mut setup = setup.into();
        let purpose = Purpose::New(self.workspace(&mut setup)?);
        let request = self.agent().link().encode_request(NewSessionRequest::METHOD, setup)?;
        let key = request.0;
        let response: NewSessionResponse = self.agent().send(request, purpose).await?;
        Ok(Session::new(self.clone(), response.session_id, key))
    }

    /// Opens an earlier session, with the same `cwd`. Its history waits in the session's stream,
    /// marked as [replayed](super::Origin::Replay).
    pub async fn load_session(
        &self,
        id: impl Into<SessionId>,
        setup: impl Into<NewSessionRequest>,
    ) -> Result<Session> {
        let (id, mut setup) = (id.into(), setup.into());
        let workspace = self.workspace(&mut setup)?;
        let mut request = LoadSessionRequest::new(setup.mcp_servers, setup.cwd, &id);
        (request.additional_directories, request.meta) = (setup.additional_directories, setup.meta);
        self.reopen(id, request, workspace).await
    }

    /// Opens an earlier session, with the same `cwd`, without its history.
    pub async fn resume_session(
        &self,
        id: impl Into<SessionId>,
        setup: impl Into<NewSessionRequest>,
    ) -> Result<Session> {
        let (id, mut setup) = (id.into(), setup.into());
        let workspace = self.workspace(&mut setup)?;
        let mut request =
            ResumeSessionRequest::new(&id, setup.cwd).with_mcp_servers(setup.mcp_servers);
        (request.additional_directories, request.meta) = (setup.additional_directories, setup.meta);
        self.reopen(id, request, workspace).await
    }

    /// The agent's sessions, or those with this `cwd`. Pages are fetched as the stream is read.
    pub fn list_sessions(
        &self,
        cwd: Option<PathBuf>,
    ) -> impl Stream<Item = Result<SessionInfo>> + Send + Unpin + use<> {
        let mut first = ListSessionsRequest::new();
        first.cwd = cwd.as_deref().map(without_verbatim_prefix);
        let pages =
            stream::try_unfold((self.clone(), Some(first)), async |(connection, request)| {
                let Some(request) = request else { return Ok(None) };
                request.cwd.iter().try_for_each(|cwd| check_absolute("cwd", cwd))?;
                let page = connection.call(request.clone()).await?;
                // LIST-2
                let cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
                if cursor.is_some() && cursor == request.cursor {
                    return Err(Error::other("the agent's list of sessions does not advance"));
                }
                let next = cursor.map(|cursor| request.with_cursor(cursor));
                Ok(Some((stream::iter(page.sessions.into_iter().map(Ok)), (connection, next))))
            });
        Box::pin(pages.try_flatten())
    }

    /// Removes a session from the agent's history.
    pub async fn delete_session(&self, id: impl Into<SessionId>) -> Result<()> {
        self.check_gate(DeleteSessionRequest::METHOD)?;
        let id = id.into();
        let purpose = Purpose::Leave(id.clone());
        self.agent()
            .call(DeleteSessionRequest::METHOD, DeleteSessionRequest::new(id), purpose)
            .await
            .map(|IgnoredAny| ())
    }

    /// Cancels all turns, ends the connection and waits for its transport to shut down, and for
    /// writes that have started.
    pub async fn close(&self) {
        self.running.end();
        self.closed().await;
    }

    /// Waits for the connection to end, and returns why it did.
    pub async fn closed(&self) -> Error {
        self.running.finished.clone().await.ok();
        let cause = self.agent().link().lock().rpc().ended.clone();
        cause.unwrap_or_else(|| Error::disconnected("the runtime is shutting down"))
    }

    /// Makes `setup` fit to be sent, or says why it cannot be.
    fn workspace(&self, setup: &mut NewSessionRequest) -> Result<Arc<Workspace>> {
        for root in setup.additional_directories.iter_mut().chain([&mut setup.cwd]) {
            *root = without_verbatim_prefix(root);
        }
        let roots = Roots::new(&setup.cwd, setup.additional_directories.iter().cloned());
        content::check_roots(&roots, &self.hello.agent_capabilities)?;
        for (index, server) in setup.mcp_servers.iter().enumerate() {
            content::check_mcp_transport(server, &self.hello.agent_capabilities)?;
            if let McpServer::Stdio(stdio) = server {
                check_absolute(&format!("mcpServers[{index}].command"), &stdio.command)?;
            }
        }
        Ok(Arc::new(Workspace::new(roots)))
    }

    async fn reopen<R: Request>(
        &self,
        id: SessionId,
        params: R,
        workspace: Arc<Workspace>,
    ) -> Result<Session> {
        self.check_gate(R::METHOD)?;
        let request = self.agent().link().encode_request(R::METHOD, params)?;
        let (key, replays) = (request.0, R::METHOD == LoadSessionRequest::METHOD);
        let IgnoredAny = self
            .agent()
            .send(request, Purpose::Reopen { session: id.clone(), workspace, replays })
            .await?;
        Ok(Session::new(self.clone(), id, key))
    }

    async fn call<R: Request>(&self, params: R) -> Result<R::Response> {
        self.check_gate(R::METHOD)?;
        self.agent().call(R::METHOD, params, Purpose::Plain).await
    }

    fn check_gate(&self, method: &str) -> Result<()> {
        let missing = Method::from_name(method)
            .and_then(|method| capabilities::agent_lacks(method, &self.hello.agent_capabilities));
        missing.map_or(Ok(()), |capability| Err(Error::unsupported(capability)))
    }
}
