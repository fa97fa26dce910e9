//! An agent with its configuration. What it advertises follows from what is configured here.

use std::sync::{Arc, Mutex};
use std::{fmt, io};

use acp_types::*;

use super::connection::{self, ClientHandle};
use super::files::FileKey;
use super::handler::AnyAgent;
use super::machine::Offer;
use super::registry::Registry;
use super::tasks::Owner;
use super::{Agent, Login, OwnHistory, Peer, RemoteAccess};
use crate::engine::lock;
use crate::file_order::FileOrder;
use crate::settings::{Settings, check_unique};
use crate::store::SessionStore;
use crate::transport::{Flow, Tap, Transport};
use crate::{Extensions, Limits, ReadFiles, Runtime, WriteFiles};

/// An [`Agent`], ready to serve any number of connections.
///
/// ```
/// use acp_core::agent::{AgentServer, Turn};
/// use acp_core::store::MemoryStore;
/// use acp_core::types::StopReason;
///
/// async fn prompt(turn: Turn) -> acp_core::Result<StopReason> {
///     turn.say("Hello").await?;
///     Ok(StopReason::EndTurn)
/// }
///
/// let server = AgentServer::new("greeter", "1.0", prompt).store(MemoryStore::new()).images();
/// ```
pub struct AgentServer {
    pub(super) agent: Box<dyn AnyAgent>,
    pub(super) offer: Offer,
    pub(super) commands: Vec<AvailableCommand>,
    pub(super) history: History,
    pub(super) login: Option<Login>,
    pub(super) extensions: Extensions<ClientHandle>,
    pub(super) local_files: Option<Arc<dyn LocalFiles>>,
    pub(super) file_order: FileOrder<FileKey>,
    pub(super) remote_access: RemoteAccess,
    pub(super) is_attended: bool,
    pub(super) tap: Option<Tap>,
    pub(super) registry: Mutex<Registry<Owner>>,
}

/// Where closed sessions are found.
pub(super) enum History {
    None,
    Store(Arc<dyn SessionStore>),
    Own(OwnHistory),
}

pub(super) trait LocalFiles: ReadFiles + WriteFiles {}

impl<T: ReadFiles + WriteFiles> LocalFiles for T {}

impl AgentServer {
    /// Serves `agent` under a name and version, with no optional capability.
    pub fn new(name: impl Into<String>, version: impl Into<String>, agent: impl Agent) -> Self {
        let hello = InitializeResponse::new(ProtocolVersion::V1)
            .with_agent_info(Implementation::new(name, version));
        Self {
            agent: Box::new(agent),
            offer: Offer {
                hello: Arc::new(hello),
                settings: Arc::default(),
                limits: Arc::default(),
                budget: Default::default(),
            },
            commands: Vec::new(),
            history: History::None,
            login: None,
            extensions: Extensions::new(),
            local_files: None,
            file_order: FileOrder::new(),
            remote_access: RemoteAccess::new(),
            is_attended: true,
            tap: None,
            registry: Mutex::new(Registry::new()),
        }
    }

    /// Serves one connection until it ends. The transport crates call this.
    ///
    /// The error is the transport's, if a failure of that ended the connection.
    pub async fn serve(
        self: Arc<Self>,
        transport: impl Transport,
        runtime: impl Runtime,
        peer: Peer,
    ) -> io::Result<()> {
        connection::serve(self, transport, Arc::new(runtime), peer).await
    }

    /// The limits in force.
    pub fn current_limits(&self) -> &Limits {
        &self.offer.limits
    }

    /// How many sessions are open, on all connections.
    pub fn open_sessions(&self) -> usize {
        lock(&self.registry).len()
    }

    fn advertise(mut self, edit: impl FnOnce(&mut AgentCapabilities)) -> Self {
        edit(&mut Arc::make_mut(&mut self.offer.hello).agent_capabilities);
        self
    }

    fn with_history(mut self, history: History, [resume, load, list, delete]: [bool; 4]) -> Self {
        self.history = history;
        self.closable().advertise(|capabilities| {
            capabilities.load_session = load;
            let session = &mut capabilities.session_capabilities;
            session.resume = resume.then(Default::default);
            session.list = list.then(Default::default);
            session.delete = delete.then(Default::default);
        })
    }

    fn with_settings(mut self, edit: impl FnOnce(&mut Settings)) -> Self {
        edit(Arc::make_mut(&mut self.offer.settings));
        self.offer.settings.check().unwrap_or_else(|error| panic!("invalid settings: {error}"));
        self
    }

    /// Keeps sessions in `store`, and serves load, resume, list, delete and close.
    #[must_use]
    pub fn store(self, store: impl SessionStore) -> Self {
        self.with_history(History::Store(Arc::new(store)), [true; 4])
    }

    /// Finds sessions in the agent's own backend, in place of a store, and serves close.
    #[must_use]
    pub fn own_history(self, history: OwnHistory) -> Self {
        let serves = [
            history.resumes,
            history.replay.is_some(),
            history.list.is_some(),
            history.delete.is_some(),
        ];
        self.with_history(History::Own(history), serves)
    }

    /// Serves `session/close`.
    #[must_use]
    pub fn closable(self) -> Self {
        self.advertise(|it| it.session_capabilities.close = Some(Default::default()))
    }

    /// Accepts images in prompts.
    #[must_use]
    pub fn images(self) -> Self {
        self.advertise(|it| it.prompt_capabilities.image = true)
    }

    /// Accepts audio in prompts.
    #[must_use]
    pub fn audio(self) -> Self {
        self.advertise(|it| it.prompt_capabilities.audio = true)
    }

    /// Accepts embedded resources in prompts.
    #[must_use]
    pub fn embedded_resources(self) -> Self {
        self.advertise(|it| it.prompt_capabilities.embedded_context = true)
    }

    /// Accepts roots besides a session's `cwd`.
    #[must_use]
    pub fn additional_directories(self) -> Self {
        self.advertise(|it| {
            it.session_capabilities.additional_directories = Some(Default::default())
        })
    }

    /// Accepts MCP servers on streamable HTTP, besides those on stdio.
    #[must_use]
    pub fn mcp_http(self) -> Self {
        self.advertise(|it| it.mcp_capabilities.http = true)
    }

    /// Accepts MCP servers on server-sent events, besides those on stdio.
    #[must_use]
    pub fn mcp_sse(self) -> Self {
        self.advertise(|it| it.mcp_capabilities.sse = true)
    }

    /// Sets the `_meta` of the agent's capabilities, where extensions are advertised.
    #[must_use]
    pub fn capabilities_meta(self, meta: Meta) -> Self {
        self.advertise(|it| it.meta = Some(meta))
    }

    /// The modes that each session starts with. They are also offered as the config option `mode`.
    ///
    /// # Panics
    ///
    /// If an id is used twice, or the current mode is not among them.
    #[must_use]
    pub fn modes(self, modes: SessionModeState) -> Self {
        self.with_settings(|settings| settings.modes = Some(modes))
    }

    /// Adds an option that each session starts with. A client that cannot show on/off options is not
    /// told of them.
    ///
    /// # Panics
    ///
    /// If an id is used twice, or the current value is not among those offered.
    #[must_use]
    pub fn config_option(self, option: SessionConfigOption) -> Self {
        self.with_settings(|settings| settings.options.push(option))
    }

    /// The slash commands to announce whenever a session is opened.
    #[must_use]
    pub fn commands(mut self, commands: impl IntoIterator<Item = AvailableCommand>) -> Self {
        self.commands = commands.into_iter().collect();
        self
    }

    /// Requires users to log in.
    ///
    /// # Panics
    ///
    /// If there is no method, or two have one id.
    #[must_use]
    pub fn login(mut self, login: Login) -> Self {
        assert!(!login.methods.is_empty(), "a login needs a method");
        let ids = login.methods.iter().map(|method| method.id.as_str());
        check_unique("login method", ids).unwrap_or_else(|error| panic!("{error}"));
        let hello = Arc::make_mut(&mut self.offer.hello);
        hello.auth_methods = login.methods.iter().cloned().map(Into::into).collect();
        hello.agent_capabilities.auth.logout = login.logout.as_ref().map(|_| Default::default());
        self.login = Some(login);
        self
    }

    /// Serves custom methods.
    #[must_use]
    pub fn extensions(mut self, extensions: Extensions<ClientHandle>) -> Self {
        self.extensions = extensions;
        self
    }

    /// What [`Turn::files`](super::Turn::files) uses when the client offers no file method at all.
    /// The crate `acp-workspace` has a backend for the disk.
    #[must_use]
    pub fn local_files(mut self, files: impl ReadFiles + WriteFiles) -> Self {
        self.local_files = Some(Arc::new(files));
        self
    }

    /// What remote clients may reach on this machine.
    #[must_use]
    pub fn remote_access(mut self, access: RemoteAccess) -> Self {
        self.remote_access = access;
        self
    }

    /// Approves tools without asking, except in sealed sessions.
    ///
    /// An agent without this setting seals every session that it opens. The store keeps the seal
    /// until the session is [adopted](SessionStore::adopt). Without a store there is no record of it,
    /// so every loaded or resumed session counts as sealed.
    #[must_use]
    pub fn unattended(mut self) -> Self {
        self.is_attended = false;
        self
    }

    /// Replaces the default limits.
    #[must_use]
    pub fn limits(mut self, limits: Limits) -> Self {
        self.offer.limits = Arc::new(limits);
        self
    }

    /// Shows every frame to `tap`, secrets included. It runs on the connection's own task, so it must
    /// be quick.
    #[must_use]
    pub fn tap(mut self, tap: impl Fn(Flow, &[u8]) + Send + Sync + 'static) -> Self {
        self.tap = Some(Arc::new(tap));
        self
    }

    pub(super) fn session_store(&self) -> Option<&Arc<dyn SessionStore>> {
        match &self.history {
            History::Store(store) => Some(store),
            _ => None,
        }
    }
}

impl fmt::Debug for AgentServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentServer").field("offer", &self.offer).finish_non_exhaustive()
    }
}
