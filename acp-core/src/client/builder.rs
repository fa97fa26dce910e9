use std::fmt;
use std::sync::Arc;

use acp_types::*;

use super::{AgentHandle, Connection, Terminals};
use crate::agent::{AgentServer, Peer};
use crate::transport::{self, Flow, Tap, Transport};
use crate::{Extensions, Limits, ReadFiles, Result, Runtime, WriteFiles};

/// A client's configuration. What it advertises follows from the handlers that it is given.
pub struct Client {
    pub(super) hello: InitializeRequest,
    pub(super) reader: Option<Box<dyn ReadFiles>>,
    pub(super) writer: Option<Box<dyn WriteFiles>>,
    pub(super) terminals: Option<Box<dyn Terminals>>,
    pub(super) extensions: Extensions<AgentHandle>,
    pub(super) limits: Arc<Limits>,
    pub(super) tap: Option<Tap>,
}

impl Client {
    /// A client of this name and version, which serves permission requests and nothing else.
    pub fn new(name: impl Into<String>, version: impl Into<String>) -> Self {
        Self {
            hello: InitializeRequest::new(ProtocolVersion::V1)
                .with_client_info(Implementation::new(name, version)),
            reader: None,
            writer: None,
            terminals: None,
            extensions: Extensions::new(),
            limits: Arc::default(),
            tap: None,
        }
    }

    /// Lets the agent read files.
    #[must_use]
    pub fn read_files(mut self, files: impl ReadFiles) -> Self {
        self.hello.client_capabilities.fs.read_text_file = true;
        self.reader = Some(Box::new(files));
        self
    }

    /// Lets the agent write files. It need not ask for permission first.
    #[must_use]
    pub fn write_files(mut self, files: impl WriteFiles) -> Self {
        self.hello.client_capabilities.fs.write_text_file = true;
        self.writer = Some(Box::new(files));
        self
    }

    /// Lets the agent run commands. It need not ask for permission first.
    #[must_use]
    pub fn terminals(mut self, terminals: impl Terminals) -> Self {
        self.hello.client_capabilities.terminal = true;
        self.terminals = Some(Box::new(terminals));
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
        self.extensions = extensions;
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
    pub async fn connect(
        self,
        transport: impl Transport,
        runtime: impl Runtime,
    ) -> Result<Connection> {
        Connection::open(self, transport, Arc::new(runtime)).await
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
