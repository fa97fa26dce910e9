use std::fmt;
use std::sync::Arc;

use acp_types::*;

use super::connection::Connection;
use super::machine::ClientMachine;
use super::running::Running;
use super::shared::{AgentHandle, Handlers};
use crate::agent::AgentServer;
use crate::driver::DriverHandle;
use crate::error::Result;
use crate::extensions::Extensions;
use crate::files::{ReadFiles, WriteFiles};
use crate::limits::Limits;
use crate::peer::Peer;
use crate::runtime::Runtime;
use crate::terminals::Terminals;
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
        self.handlers.reader = Some(Arc::new(files));
        self
    }

    /// Lets the agent write files. It need not ask for permission first.
    #[must_use]
    pub fn write_files(mut self, files: impl WriteFiles) -> Self {
        self.handlers.writer = Some(Arc::new(files));
        self
    }

    /// Lets the agent run commands. It need not ask for permission first.
    #[must_use]
    pub fn terminals(mut self, terminals: impl Terminals) -> Self {
        self.handlers.terminals = Some(Arc::new(terminals));
        self
    }

    /// Says that the client can show on/off config options.
    #[must_use]
    pub fn boolean_options(mut self) -> Self {
        let options = SessionConfigOptionsCapabilities::new()
            .with_boolean(BooleanConfigOptionCapabilities::new());
        self.session_capabilities().config_options = Some(options);
        self
    }

    /// Says that the client shows forms. They come as [`Activity`](super::Activity).
    #[must_use]
    pub fn forms(mut self) -> Self {
        self.elicitation_capabilities().form = Some(ElicitationFormCapabilities::new());
        self
    }

    /// Says that the client can send the user to a URL. Such requests come as
    /// [`Activity`](super::Activity).
    #[must_use]
    pub fn url_elicitation(mut self) -> Self {
        self.elicitation_capabilities().url = Some(ElicitationUrlCapabilities::new());
        self
    }

    /// Says that the client shows notices, which are no part of the conversation.
    #[must_use]
    pub fn notices(mut self) -> Self {
        self.session_capabilities().notices = Some(NoticeCapabilities::new());
        self
    }

    /// Says that the client shows when the agent compacts its context.
    #[must_use]
    pub fn compaction(mut self) -> Self {
        self.session_capabilities().compaction = Some(CompactionCapabilities::new());
        self
    }

    /// Says that the client shows several plans, each under its id.
    #[must_use]
    pub fn plans_by_id(mut self) -> Self {
        self.hello.client_capabilities.plan = Some(PlanCapabilities::new());
        self
    }

    /// Says that the client shows subagents. What they say comes as [`Activity`](super::Activity).
    #[must_use]
    pub fn subagents(mut self) -> Self {
        self.hello.client_capabilities.subagents = Some(SubagentCapabilities::new());
        self
    }

    /// Says that the client can run the agent's program in a terminal, for the user to log in there.
    /// `Program::login_command` in `acp-transport-stdio` makes that command.
    #[must_use]
    pub fn terminal_login(mut self) -> Self {
        self.hello.client_capabilities.auth.terminal = true;
        self
    }

    /// Changes anything else in the `initialize` request: further capabilities, the client's title or
    /// `_meta`. The protocol's version stays the library's, and files and terminals are advertised
    /// exactly if they have a handler.
    ///
    /// ```
    /// use acp_core::{client::Client, types::ClientCapabilities};
    ///
    /// /// Offers what an adapter's own client does, except for its files and terminals.
    /// fn passing_on(theirs: ClientCapabilities) -> Client {
    ///     Client::new("adapter", "1.0").edit_hello(|hello| hello.client_capabilities = theirs)
    /// }
    /// ```
    #[must_use]
    pub fn edit_hello(mut self, edit: impl FnOnce(&mut InitializeRequest)) -> Self {
        edit(&mut self.hello);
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
        let mut hello = self.hello;
        hello.protocol_version = ProtocolVersion::V1;
        let offered = &mut hello.client_capabilities;
        offered.fs.read_text_file = self.handlers.reader.is_some();
        offered.fs.write_text_file = self.handlers.writer.is_some();
        offered.terminal = self.handlers.terminals.is_some();

        let machine = ClientMachine::new(hello, self.limits.clone())?;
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

    fn session_capabilities(&mut self) -> &mut ClientSessionCapabilities {
        self.hello.client_capabilities.session.get_or_insert_default()
    }

    fn elicitation_capabilities(&mut self) -> &mut ElicitationCapabilities {
        self.hello.client_capabilities.elicitation.get_or_insert_default()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("hello", &self.hello).finish_non_exhaustive()
    }
}
