//! An agent with its configuration. What it advertises follows from what is configured here.

use std::fmt;
use std::sync::{Arc, Mutex};

use acp_types::*;
use async_lock::Semaphore;
use futures_util::FutureExt;
use futures_util::future::{Either, select};

use super::client_handle::ClientHandle;
use super::handler::{Agent, AnyAgent};
use super::history::OwnHistory;
use super::login::Login;
use super::machine::{AgentConfig, HistoryKind, LoginKind};
use super::remote::RemoteAccess;
use super::shared::SharedServer;
use crate::budget::Budget;
use crate::driver::sleep_fairly;
use crate::error::{Error, Result};
use crate::extensions::Extensions;
use crate::file_order::FileOrder;
use crate::files::{ReadFiles, WriteFiles};
use crate::limits::Limits;
use crate::peer::Principal;
use crate::protocol::settings::check_unique;
use crate::runtime::{BoxFuture, Runtime};
use crate::store::{SessionStore, StoreError};
use crate::sync::lock;
use crate::telemetry;
use crate::transport::{Flow, Tap};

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
    pub(super) history: History,
    pub(super) login: Option<Login>,
    pub(super) extensions: Extensions<ClientHandle>,
    pub(super) tap: Option<Tap>,
    adjust_limits: Option<AdjustLimits>,
    pub(super) shared: SharedServer,
}

type AdjustLimits = Box<dyn Fn(&Principal, &mut Limits) + Send + Sync>;

/// Where closed sessions are found.
pub(super) enum History {
    None,
    Store(Arc<dyn SessionStore>),
    Own(OwnHistory),
}

fn budget_for(limits: &Limits) -> Budget {
    Budget::new("server_request_bytes", limits.server_request_bytes)
}

fn threads_for(limits: &Limits) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(limits.blocking_jobs.max(1)))
}

impl AgentServer {
    /// Serves `agent` under a name and version, with no optional capability.
    pub fn new(name: impl Into<String>, version: impl Into<String>, agent: impl Agent) -> Self {
        let config = AgentConfig::new(name, version);
        let shared = SharedServer {
            budget: budget_for(&config.limits),
            threads: threads_for(&config.limits),
            config: Arc::new(config),
            sessions: Mutex::default(),
            local_files: None,
            local_terminals: None,
            remote_access: Box::new(|_| Arc::default()),
            is_draining: false.into(),
            file_order: FileOrder::default(),
        };
        Self {
            agent: Box::new(agent),
            history: History::None,
            login: None,
            extensions: Extensions::new(),
            tap: None,
            adjust_limits: None,
            shared,
        }
    }

    /// The limits in force.
    pub fn current_limits(&self) -> &Limits {
        &self.shared.config.limits
    }

    /// The limits in force for `principal`.
    pub fn current_limits_for(&self, principal: &Principal) -> Arc<Limits> {
        let Some(adjust) = &self.adjust_limits else { return self.shared.config.limits.clone() };
        let mut limits = self.current_limits().clone();
        adjust(principal, &mut limits);
        Arc::new(limits)
    }

    pub(super) fn config_for(&self, principal: &Principal) -> Arc<AgentConfig> {
        let mut config = self.shared.config.clone();
        if self.adjust_limits.is_some() {
            Arc::make_mut(&mut config).limits = self.current_limits_for(principal);
        }
        config
    }

    /// How many sessions are open, on all connections.
    pub fn open_sessions(&self) -> usize {
        lock(&self.shared.sessions).len()
    }

    fn config(&mut self) -> &mut AgentConfig {
        Arc::make_mut(&mut self.shared.config)
    }

    fn advertise(mut self, edit: impl FnOnce(&mut AgentCapabilities)) -> Self {
        edit(&mut self.config().hello.agent_capabilities);
        self
    }

    fn with_history(
        mut self,
        history: History,
        [resume, load, list, delete, title]: [bool; 5],
    ) -> Self {
        self.config().history = match history {
            History::None => HistoryKind::None,
            History::Store(_) => HistoryKind::Store,
            History::Own(_) => HistoryKind::Own,
        };
        self.history = history;
        self.closable().advertise(|capabilities| {
            capabilities.load_session = load;
            let session = &mut capabilities.session_capabilities;
            session.resume = resume.then(Default::default);
            session.list = list.then(Default::default);
            session.delete = delete.then(Default::default);
            session.title = title.then(Default::default);
        })
    }

    /// Keeps sessions in `store`, and serves load, resume, list, delete, close and `session/set_title`.
    #[must_use]
    pub fn store(self, store: impl SessionStore) -> Self {
        self.with_history(History::Store(Arc::new(store)), [true; 5])
    }

    /// Finds sessions in the agent's own backend, in place of a store, and serves close.
    #[must_use]
    pub fn own_history(self, history: OwnHistory) -> Self {
        let serves = [
            history.resumes,
            history.replay.is_some(),
            history.list.is_some(),
            history.delete.is_some(),
            history.set_title.is_some(),
        ];
        self.with_history(History::Own(history), serves)
    }

    /// Also serves [version 2](acp_types::v2) of the protocol, to each client that asks for it. **That
    /// version is a preview**, so what this sends may change in any release.
    ///
    /// The handlers stay as they are. Such a client has no files or terminals, so give the server
    /// [`local_files`](Self::local_files) and [`local_terminals`](Self::local_terminals) if they use any.
    /// It must be able to list and resume, so a server without a history gets a [`MemoryStore`](crate::store::MemoryStore).
    #[cfg(feature = "v2")]
    #[must_use]
    pub fn protocol_v2(mut self) -> Self {
        self.config().serve_v2();
        if matches!(self.history, History::None) {
            self.store(crate::store::MemoryStore::new())
        } else {
            self
        }
    }

    /// Serves `session/fork` from the agent's history. The protocol has not made this stable.
    ///
    /// [`Agent::open`] builds the fork's state, and must not let it share anything with its
    /// [source](super::Setup::forked_from). A store gives it what the source has saved, and copies the
    /// conversation. With an [own history](Self::own_history), all of that is up to the agent.
    #[must_use]
    pub fn forks(self) -> Self {
        self.advertise(|it| it.session_capabilities.fork = Some(Default::default()))
    }

    /// Accepts a [system prompt](super::Setup::system_prompt) that is to follow the agent's own.
    #[must_use]
    pub fn system_prompts(self) -> Self {
        self.advertise(|it| _ = it.session_capabilities.system_prompt.get_or_insert_default())
    }

    /// Also accepts a [system prompt](super::Setup::system_prompt) that is to replace the agent's own.
    #[must_use]
    pub fn overriding_system_prompts(self) -> Self {
        self.advertise(|it| {
            let accepted = it.session_capabilities.system_prompt.get_or_insert_default();
            accepted.mode.get_or_insert_default().override_ = Some(Default::default());
        })
    }

    /// Accepts messages during a turn, which the handler takes with
    /// [`next_steering`](super::Turn::next_steering). This is an extension that several agents share.
    #[must_use]
    pub fn steering(mut self) -> Self {
        self.config().accept_steering();
        self
    }

    /// Advertises `session/close`, as an agent with a history does. It is served in any case.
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

    /// Accepts MCP servers that live in the client, and are reached through an
    /// [`McpChannel`](super::McpChannel). The protocol has not made this stable.
    #[must_use]
    pub fn mcp_acp(self) -> Self {
        self.advertise(|it| it.mcp_capabilities.acp = true)
    }

    /// Sets the `_meta` of the agent's capabilities, where extensions are advertised.
    #[must_use]
    pub fn capabilities_meta(self, meta: Meta) -> Self {
        self.advertise(|it| it.meta = Some(meta))
    }

    /// Changes the answer to `initialize`, for what has no method here: the agent's title, `_meta`, or
    /// capabilities of a later schema. Advertise no method that nothing serves.
    ///
    /// ```
    /// # fn example(server: acp_core::agent::AgentServer) {
    /// let server = server.edit_hello(|hello| {
    ///     hello.agent_info.iter_mut().for_each(|info| info.title = Some("The Greeter".into()));
    /// });
    /// # }
    /// ```
    #[must_use]
    pub fn edit_hello(mut self, edit: impl FnOnce(&mut InitializeResponse)) -> Self {
        edit(&mut self.config().hello);
        self
    }

    /// The modes that each session starts with. They are also offered as the config option `mode`.
    ///
    /// # Panics
    ///
    /// If an id is used twice, or the current mode is not among them.
    #[must_use]
    pub fn modes(mut self, modes: SessionModeState) -> Self {
        self.config().set_modes(modes).unwrap_or_else(|error| panic!("invalid modes: {error}"));
        self
    }

    /// Adds an option that each session starts with. A client that cannot show on/off options is not
    /// told of them. The first of the category `model` also serves the older `models` and
    /// `session/set_model`.
    ///
    /// # Panics
    ///
    /// If an id is used twice, or the current value is not among those offered.
    #[must_use]
    pub fn config_option(mut self, option: SessionConfigOption) -> Self {
        self.config().add_option(option).unwrap_or_else(|error| panic!("invalid option: {error}"));
        self
    }

    /// Lets the mode and each `select` option take values that they do not list, such as any model's name.
    /// [`Agent::configured`] must then refuse those that will not do. Clients see the present value as
    /// one more choice.
    #[must_use]
    pub fn unlisted_values(mut self) -> Self {
        self.config().accept_unlisted_values();
        self
    }

    /// The slash commands to announce whenever a session is opened.
    #[must_use]
    pub fn commands(mut self, commands: impl IntoIterator<Item = AvailableCommand>) -> Self {
        self.config().set_commands(commands);
        self
    }

    /// Requires users to log in.
    ///
    /// # Panics
    ///
    /// If two methods have one id, or nothing could let a user in: without [`Login::remembered`], there
    /// must be a method, and none for a terminal.
    #[must_use]
    pub fn login(mut self, login: Login) -> Self {
        let is_remembered = login.is_logged_in.is_some();
        assert!(is_remembered || !login.methods.is_empty(), "a login needs a method");
        let ids = login.methods.iter().filter_map(|method| Some(method.id()?.as_str()));
        let has_terminal = login.methods.iter().any(|it| matches!(it, AuthMethod::Terminal(_)));
        assert!(is_remembered || !has_terminal, "a terminal login needs `remembered`");
        check_unique("login method", ids).unwrap_or_else(|error| panic!("{error}"));
        let AgentConfig { hello, login: kind, .. } = self.config();
        *kind = if is_remembered { LoginKind::Remembered } else { LoginKind::Required };
        hello.auth_methods.clone_from(&login.methods);
        hello.agent_capabilities.auth.status = login.status.as_ref().map(|_| Default::default());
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
        self.shared.local_files = Some(Arc::new(files));
        self
    }

    /// What [`Turn::terminal`](super::Turn::terminal) uses for a client of [version 2](Self::protocol_v2),
    /// which only shows commands. The crate `acp-workspace` has a backend for local processes.
    #[cfg(feature = "v2")]
    #[must_use]
    pub fn local_terminals(mut self, terminals: impl crate::Terminals) -> Self {
        self.shared.local_terminals = Some(Arc::new(terminals));
        self
    }

    /// What remote clients may reach on this machine.
    #[must_use]
    pub fn remote_access(mut self, access: RemoteAccess) -> Self {
        let access = Arc::new(access);
        self.shared.remote_access = Box::new(move |_| access.clone());
        self
    }

    /// What each principal's remote clients may reach, so that users can be kept out of each other's
    /// folders. `access` is asked whenever that matters, and must be quick.
    ///
    /// ```
    /// # use acp_core::agent::{AgentServer, RemoteAccess};
    /// # fn example(server: AgentServer) {
    /// // The authenticator must give only names that are fit for a path.
    /// let server = server.remote_access_for(|user| {
    ///     RemoteAccess::new().allow_root(format!("/srv/homes/{}", user.as_str()))
    /// });
    /// # }
    /// ```
    #[must_use]
    pub fn remote_access_for(
        mut self,
        access: impl Fn(&Principal) -> RemoteAccess + Send + Sync + 'static,
    ) -> Self {
        self.shared.remote_access = Box::new(move |principal| Arc::new(access(principal)));
        self
    }

    /// Approves tools without asking, except in sealed sessions.
    ///
    /// An agent without this setting seals every session that it opens. The store keeps the seal
    /// until the session is [adopted](SessionStore::adopt). Without a store there is no record of it,
    /// so every loaded or resumed session counts as sealed.
    #[must_use]
    pub fn unattended(mut self) -> Self {
        self.config().is_attended = false;
        self
    }

    /// Replaces the default limits.
    #[must_use]
    pub fn limits(mut self, limits: Limits) -> Self {
        (self.shared.budget, self.shared.threads) = (budget_for(&limits), threads_for(&limits));
        self.config().limits = Arc::new(limits);
        self
    }

    /// Has `adjust` change the [limits](Self::limits) for each new connection, by its principal.
    ///
    /// `connections` then bounds that principal's own. Those that the whole server shares stay as they
    /// are: `store`, `blocking_jobs` and all that start with `server_`.
    ///
    /// ```
    /// # fn example(server: acp_core::agent::AgentServer) {
    /// let server = server.limits_for(|user, limits| {
    ///     if user.as_str().starts_with("trial:") {
    ///         (limits.connections, limits.sessions) = (2, 4);
    ///     }
    /// });
    /// # }
    /// ```
    #[must_use]
    pub fn limits_for(
        mut self,
        adjust: impl Fn(&Principal, &mut Limits) + Send + Sync + 'static,
    ) -> Self {
        self.adjust_limits = Some(Box::new(adjust));
        self
    }

    /// Shows every frame to `tap`, secrets included. It runs on the connection's own task, so it must
    /// be quick.
    #[must_use]
    pub fn tap(mut self, tap: impl Fn(Flow, &[u8]) + Send + Sync + 'static) -> Self {
        self.tap = Some(Arc::new(tap));
        self
    }

    /// Fails unless the user's login is remembered.
    pub(super) async fn check_login(&self, principal: Principal) -> Result<()> {
        match self.login.as_ref().and_then(|login| login.is_logged_in.as_ref()) {
            Some(is_logged_in) if is_logged_in(principal, ()).await? => Ok(()),
            _ => Err(Error::auth_required()),
        }
    }

    /// Gives a call to the store its deadline.
    pub(super) async fn in_time<T>(
        &self,
        runtime: Arc<dyn Runtime>,
        mut call: BoxFuture<'_, Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let _stopwatch = telemetry::stopwatch("acp_store_call_seconds", &*runtime);
        // A store in memory answers at once, and needs no timer.
        if let Some(answer) = (&mut call).now_or_never() {
            return answer.inspect_err(telemetry::store_failed);
        }
        let patience = self.current_limits().store;
        let deadline = runtime.now().saturating_add(patience);
        let answer = match select(call, Box::pin(sleep_fairly(runtime.clone(), deadline))).await {
            Either::Left((answer, _)) => answer,
            Either::Right(_) => {
                Err(StoreError::Failed(format!("no answer came within {patience:?}")))
            }
        };
        answer.inspect_err(telemetry::store_failed)
    }
}

impl fmt::Debug for AgentServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentServer").field("config", &self.shared.config).finish_non_exhaustive()
    }
}
