use std::fmt;
use std::sync::Arc;

use acp_types::*;

use super::connection::Connection;
use super::machine::ClientMachine;
use super::running::{AwaitedHello, Running};
use super::shared::{AgentHandle, Handlers, received};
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
    version: ProtocolVersion,
    #[cfg(feature = "v2")]
    keeps_originals: bool,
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
            version: ProtocolVersion::V1,
            #[cfg(feature = "v2")]
            keeps_originals: false,
            handlers: Handlers::default(),
            limits: Arc::default(),
            tap: None,
        }
    }

    /// Asks for [version 2](acp_types::v2) of the protocol. **That version is a preview**, so what this
    /// sends may change in any release.
    ///
    /// Sessions and their events are the same as under version 1. An agent that lacks version 2 is
    /// [started again](Self::connect_with), and only such a one uses the client's files and terminals.
    /// [`Connection::hello`] has the version that came of it.
    #[cfg(feature = "v2")]
    #[must_use]
    pub fn protocol_v2(mut self) -> Self {
        self.version = ProtocolVersion::V2;
        self
    }

    /// Also gives each update of an agent of version 2 [as it came](super::Activity::Original). That is
    /// for what version 1 cannot say, such as states, work in the background and a terminal's raw output.
    #[cfg(feature = "v2")]
    #[must_use]
    pub fn original_updates(mut self) -> Self {
        self.keeps_originals = true;
        self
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

    /// Initializes the agent at the other end of `transport`. One that does not take the version asked
    /// for is initialized a second time, which not all allow: prefer [`connect_with`](Self::connect_with).
    ///
    /// # Errors
    ///
    /// If the agent refuses, speaks another version of the protocol, or leaves before it answers.
    pub async fn connect(
        self,
        transport: impl Transport,
        runtime: impl Runtime,
    ) -> Result<Connection> {
        let (running, hello) =
            self.start(self.machine(self.version)?, transport, Arc::new(runtime));
        Ok(Connection { hello: received(hello).await?, running })
    }

    /// As [`connect`](Self::connect), over a transport that `open` makes. If the agent does not take the
    /// version asked for, it is closed, and `open` is called again for version 1. The transport crates call this.
    pub async fn connect_with<T: Transport, F: Future<Output = Result<T>>>(
        self,
        mut open: impl FnMut() -> F,
        runtime: impl Runtime,
    ) -> Result<Connection> {
        let (runtime, mut version): (Arc<dyn Runtime>, _) = (Arc::new(runtime), self.version);
        loop {
            let mut machine = self.machine(version)?;
            machine.forgo_fallback();
            let (running, hello) = self.start(machine, open().await?, runtime.clone());
            match received(hello).await {
                // Two of its processes at once might get in each other's way.
                Err(_) if version != ProtocolVersion::V1 => running.finished().await,
                hello => return Ok(Connection { hello: hello?, running }),
            }
            version = ProtocolVersion::V1;
        }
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

    fn machine(&self, version: ProtocolVersion) -> Result<ClientMachine> {
        let mut hello = self.hello.clone();
        hello.protocol_version = version;
        let offered = &mut hello.client_capabilities;
        offered.fs.read_text_file = self.handlers.reader.is_some();
        offered.fs.write_text_file = self.handlers.writer.is_some();
        offered.terminal = self.handlers.terminals.is_some();
        let machine = ClientMachine::new(hello, self.limits.clone());
        #[cfg(feature = "v2")]
        let machine = machine
            .map(|machine| if self.keeps_originals { machine.with_originals() } else { machine });
        machine
    }

    fn start(
        &self,
        machine: ClientMachine,
        transport: impl Transport,
        runtime: Arc<dyn Runtime>,
    ) -> (Arc<Running>, AwaitedHello) {
        let handle = DriverHandle::new(runtime, self.limits.clone());
        Running::start(machine, self.handlers.clone(), handle, transport, self.tap.clone())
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
