use std::fmt;
use std::sync::Arc;

use acp_types::*;

use super::connection::Connection;
use super::machine::ClientMachine;
use super::running::Running;
use super::shared::{AgentHandle, Handlers};
use super::terminals::Terminals;
use crate::agent::AgentServer;
use crate::driver::DriverHandle;
use crate::error::Result;
use crate::extensions::Extensions;
use crate::files::{ReadFiles, WriteFiles};
use crate::limits::Limits;
use crate::peer::Peer;
use crate::runtime::Runtime;
use crate::transport::{self, Flow, Tap, Transport};

/// A client's configuration. What it advertises follows from the handlers that it is given.
/// Clones share those handlers, so one configuration can serve many connections.
///
/// The transport crates connect it to a program or a URL. This one talks to an agent in the same
/// process:
///
/// ```
/// use acp_core::agent::{AgentServer, Turn};
/// use acp_core::{TokioRuntime, client::Client, types::StopReason};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> acp_core::Result<()> {
/// let server = AgentServer::new("greeter", "1.0", async |turn: Turn| {
///     turn.say("Hello").await?;
///     Ok(StopReason::EndTurn)
/// });
/// let client = Client::new("my-editor", "1.0");
/// let agent = client.connect_in_memory(server, TokioRuntime::current()).await?;
///
/// let mut session = agent.new_session("/project").await?;
/// session.prompt("Hi").await?;
/// assert_eq!(session.next().await.unwrap().text(), Some("Hello"));
/// agent.close().await;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Client {
    hello: InitializeRequest,
    handlers: Handlers,
    limits: Arc<Limits>,
    tap: Option<Tap>,
}

impl Client {
    /// A client of this name and version, which serves permission requests and nothing else.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self {
            hello: InitializeRequest::new(ProtocolVersion::V1)
                .with_client_info(Implementation::new(name, version)),
            handlers: Handlers::default(),
            limits: Arc::default(),
            tap: None,
        }
    }

    /// Lets the agent read files.
    #[must_use]
    pub fn read_files(mut self, files: impl ReadFiles) -> Self {
        self.hello.client_capabilities.fs.read_text_file = true;
        self.handlers.reader = Some(Arc::new(files));
        self
    }

    /// Lets the agent write files. It need not ask for permission first.
    #[must_use]
    pub fn write_files(mut self, files: impl WriteFiles) -> Self {
        self.hello.client_capabilities.fs.write_text_file = true;
        self.handlers.writer = Some(Arc::new(files));
        self
    }

    /// Lets the agent run commands. It need not ask for permission first.
    #[must_use]
    pub fn terminals(mut self, terminals: impl Terminals) -> Self {
        self.hello.client_capabilities.terminal = true;
        self.handlers.terminals = Some(Arc::new(terminals));
        self
    }

    /// Says that the client can show on/off config options.
    #[must_use]
    pub fn boolean_options(mut self) -> Self {
        let options = SessionConfigOptionsCapabilities::new()
            .with_boolean(BooleanConfigOptionCapabilities::new());
        self.hello.client_capabilities.session =
            Some(ClientSessionCapabilities::new().with_config_options(options));
        self
    }

    /// Sets the `_meta` of the client's capabilities, where extensions are advertised.
    #[must_use]
    pub fn capabilities_meta(mut self, meta: Meta) -> Self {
        self.hello.client_capabilities.meta = Some(meta);
        self
    }

    /// Serves custom methods.
    #[must_use]
    pub fn extensions(mut self, extensions: Extensions<AgentHandle>) -> Self {
        self.handlers.extensions = extensions;
        self
    }

    /// Replaces the default limits.
    #[must_use]
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = Arc::new(limits);
        self
    }

    /// Shows every frame to `tap`, secrets included. It runs on the connection's own task, so it must
    /// be quick.
    #[must_use]
    pub fn tap(mut self, tap: impl Fn(Flow, &[u8]) + Send + Sync + 'static) -> Self {
        self.tap = Some(Arc::new(tap));
        self
    }

    /// The limits in force.
    pub fn current_limits(&self) -> &Limits {
        &self.limits
    }

    /// Initializes the agent at the other end of `transport`. The transport crates call this.
    ///
    /// # Errors
    ///
    /// If the agent refuses, speaks another version of the protocol, or leaves before it answers.
    pub async fn connect(
        self,
        transport: impl Transport,
        runtime: impl Runtime,
    ) -> Result<Connection> {
        let machine = ClientMachine::new(self.hello, self.limits.clone())?;
        let handle = DriverHandle::new(Arc::new(runtime), self.limits);
        let (running, hello) =
            Running::start(machine, self.handlers, handle, transport, self.tap).await?;
        Ok(Connection { hello, running: Arc::new(running) })
    }

    /// Connects to an agent in this process, over [`transport::in_memory`].
    pub async fn connect_in_memory(
        self,
        server: impl Into<Arc<AgentServer>>,
        runtime: impl Runtime + Clone,
    ) -> Result<Connection> {
        let (ours, theirs) = transport::in_memory();
        let serving = server.into().serve(theirs, runtime.clone(), Peer::local());
        // The client hears of a failure through its own end.
        runtime.spawn(Box::pin(async { drop(serving.await) }));
        self.connect(ours, runtime).await
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("hello", &self.hello).finish_non_exhaustive()
    }
}
