//! The trait that users implement, and its form with the session's type erased.

use std::any::Any;

use acp_types::*;
use async_trait::async_trait;
use serde::de::DeserializeOwned;

use super::session::SessionHandle;
use super::turn::Turn;
use crate::error::{Error, Result, quoted};
use crate::protocol::content;
use crate::protocol::request::OpenKind;
use crate::runtime::BoxFuture;

/// An agent's behaviour.
///
/// An agent without state for each session needs no impl: any
/// `async fn(Turn) -> Result<StopReason>` is an `Agent`.
///
/// ```
/// use acp_core::agent::{Agent, AgentServer, Setup, Turn};
/// use acp_core::store::MemoryStore;
/// use acp_core::types::{Json, StopReason};
/// use acp_core::{Result, async_trait};
///
/// struct Counter;
///
/// #[async_trait]
/// impl Agent for Counter {
///     type Session = u32;
///
///     async fn open(&self, setup: &Setup) -> Result<u32> {
///         Ok(setup.saved()?.unwrap_or(0))
///     }
///
///     async fn prompt(&self, count: &mut u32, turn: &Turn) -> Result<StopReason> {
///         *count += 1;
///         turn.say(format!("That makes {count}.")).await?;
///         Ok(StopReason::EndTurn)
///     }
///
///     fn save(&self, count: &u32) -> Result<Option<Json>> {
///         Ok(Some(Json::new(count)?))
///     }
/// }
///
/// let server = AgentServer::new("counter", "1.0", Counter).store(MemoryStore::new());
/// ```
#[async_trait]
pub trait Agent: Send + Sync + 'static {
    /// What the agent keeps for each open session.
    type Session: Send + 'static;

    /// Builds the state for a session that is new, loaded, resumed or forked.
    ///
    /// A session never has two states in one server: if it is open, its old state is
    /// [closed](Self::close) first. If another process writes to it while this runs, the new state is
    /// closed too, and this runs again.
    ///
    /// # Errors
    ///
    /// An error refuses the request. A client that had the session keeps it, by way of one more call
    /// of this as for a resume, though its running turn has been cancelled. Another process that has
    /// the session is not disturbed at all.
    async fn open(&self, setup: &Setup) -> Result<Self::Session>;

    /// Runs one turn.
    ///
    /// When the turn is cancelled this future is dropped at its next await, so it need not check for
    /// that. Dropping does not stop what it started with `tokio::spawn` or `tokio::fs`, or a child
    /// process: tie those to the turn with [`Turn::spawn`], [`Turn::blocking`] or [`Turn::hold`]. An
    /// error or a panic fails this turn alone.
    async fn prompt(&self, session: &mut Self::Session, turn: &Turn) -> Result<StopReason>;

    /// Mends `session` after a `prompt` that did not return `Ok`.
    ///
    /// The state is as the last await left it, perhaps with a tool call that has no result. This runs
    /// when the turn's work has stopped, and before the state is saved.
    async fn interrupted(&self, _session: &mut Self::Session) {}

    /// What the store keeps of `session`, and [`Setup::saved`] gives back. Called after `open` and
    /// after each turn. Leave out secrets, such as what the client gave for MCP servers.
    ///
    /// All of it is written each time. For state that grows, use [`SessionHandle::remember`].
    fn save(&self, _session: &Self::Session) -> Result<Option<Json>> {
        Ok(None)
    }

    /// Hears that the client wants `option`, which is `mode` for the mode, to have `value`.
    ///
    /// The value is not in force yet. It is one that the option offers, unless the server takes
    /// [unlisted values](super::AgentServer::unlisted_values). This may run during a turn,
    /// but for only one change of a session at a time.
    ///
    /// To settle on another value, [set](SessionHandle::set_config) that before you return.
    ///
    /// # Errors
    ///
    /// An error refuses the change.
    async fn configured(
        &self,
        _session: &SessionHandle,
        _option: &SessionConfigId,
        _value: &SessionConfigValue,
    ) -> Result<()> {
        Ok(())
    }

    /// Hears of a cancel that only a backend can carry out: one for a subagent that the agent
    /// [relays](Turn::relay), or one for the session while no turn runs. The questions that it concerns
    /// have been withdrawn.
    async fn cancelled(&self, _session: &SessionHandle, _cancel: &CancelNotification) {}

    /// Frees `session` when it is closed, taken over or disconnected. Its next owner waits for this.
    async fn close(&self, _session: Self::Session) {}
}

#[async_trait]
impl<H, F> Agent for H
where
    H: Fn(Turn) -> F + Send + Sync + 'static,
    F: Future<Output = Result<StopReason>> + Send,
{
    type Session = ();

    async fn open(&self, _: &Setup) -> Result<()> {
        Ok(())
    }

    async fn prompt(&self, (): &mut (), turn: &Turn) -> Result<StopReason> {
        self(turn.clone()).await
    }
}

/// The request to open a session.
#[derive(Debug)]
pub struct Setup {
    pub(super) session: SessionHandle,
    pub(super) kind: OpenKind,
    pub(super) saved: Option<Json>,
    pub(super) items: Vec<Json>,
}

impl Setup {
    /// The session. Keep a clone to send its state between turns.
    pub fn session(&self) -> &SessionHandle {
        &self.session
    }

    /// Whether the session is new, loaded, resumed or forked.
    pub fn kind(&self) -> OpenKind {
        self.kind
    }

    /// For a [fork](super::AgentServer::forks), the session that it starts from.
    pub fn forked_from(&self) -> Option<&SessionId> {
        self.session.attachment.opening().source.as_ref().filter(|_| self.kind == OpenKind::Fork)
    }

    /// Gives a new session or a fork an id of the agent's own, such as its backend's, in place of a
    /// random one.
    ///
    /// # Errors
    ///
    /// If the user has a session of this id, or this one is not new or has been given an id before. It
    /// then keeps the id that it has.
    pub async fn set_id(&self, id: impl Into<SessionId>) -> Result<()> {
        let (session, id) = (&self.session.shared, id.into());
        if session.host.is_stored(session, &id).await?
            || !session.rename(self.session.fence, &id)?
        {
            return Err(Error::other(format_args!(
                "the session id {} is taken",
                quoted(id.as_str())
            )));
        }
        Ok(())
    }

    /// The client's instructions for the model, if the server [accepts](super::AgentServer::system_prompts)
    /// them. They are all text. A client need not repeat them with a load, and no store keeps them.
    pub fn system_prompt(&self) -> Option<&SystemPrompt> {
        self.session.attachment.opening().system_prompt.as_ref()
    }

    /// What [`Agent::save`] last gave the store, if anything.
    ///
    /// # Errors
    ///
    /// If that is not a `T`.
    pub fn saved<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.saved.as_ref().map(parse_stored).transpose()
    }

    /// All that was [remembered](SessionHandle::remember) in the session, in order.
    ///
    /// # Errors
    ///
    /// If an item is not a `T`.
    pub fn remembered<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.items.iter().map(parse_stored).collect()
    }

    /// The MCP servers that the client wants used. Fails if [any](Self::each_mcp_server) cannot be.
    pub fn mcp_servers(&self) -> Result<&[McpServer]> {
        self.each_mcp_server().try_for_each(|server| server.map(drop))?;
        Ok(&self.session.attachment.opening().mcp_servers)
    }

    /// Each MCP server that the client wants used, or an error that names it and says why it cannot
    /// be: the agent has not advertised its transport, or the client is remote and
    /// [`RemoteAccess`](super::RemoteAccess) does not allow it.
    ///
    /// Editors pass on what their user typed, so a `command` may be a bare name to look up on `PATH`.
    pub fn each_mcp_server(&self) -> impl Iterator<Item = Result<&McpServer>> {
        let (agent, attachment) = (self.session.server(), &self.session.attachment);
        attachment.opening().mcp_servers.iter().map(|server| {
            content::check_mcp_transport(server, &agent.config.hello.agent_capabilities)?;
            if attachment.client().peer().is_remote() {
                (agent.remote_access)(self.session.principal()).check_server(server)?;
            }
            Ok(server)
        })
    }

    /// The request's `_meta`. To add to the answer, use [`CurrentRequest`](super::CurrentRequest).
    pub fn meta(&self) -> Option<&Meta> {
        self.session.attachment.opening().meta.as_ref()
    }
}

/// The parser's own words may quote the value, so they are kept only as the source.
fn parse_stored<T: DeserializeOwned>(json: &Json) -> Result<T> {
    let error = || Error::other("the session's saved state does not fit this agent");
    json.parse().map_err(|cause| error().with_source(cause))
}

pub(super) type AnySession = Box<dyn Any + Send>;

/// Keeps the session's type out of every other type in the crate.
#[async_trait]
pub(super) trait AnyAgent: Send + Sync {
    async fn open(&self, setup: &Setup) -> Result<AnySession>;
    fn prompt<'a>(
        &'a self,
        session: &'a mut AnySession,
        turn: &'a Turn,
    ) -> BoxFuture<'a, Result<StopReason>>;
    fn interrupted<'a>(&'a self, session: &'a mut AnySession) -> BoxFuture<'a, ()>;
    fn save(&self, session: &AnySession) -> Result<Option<Json>>;
    fn configured<'a>(
        &'a self,
        session: &'a SessionHandle,
        option: &'a SessionConfigId,
        value: &'a SessionConfigValue,
    ) -> BoxFuture<'a, Result<()>>;
    fn cancelled<'a>(
        &'a self,
        session: &'a SessionHandle,
        cancel: &'a CancelNotification,
    ) -> BoxFuture<'a, ()>;
    fn close(&self, session: AnySession) -> BoxFuture<'_, ()>;
}

const OWN_TYPE: &str = "an agent is given only the sessions that it opened";

#[async_trait]
impl<A: Agent> AnyAgent for A {
    async fn open(&self, setup: &Setup) -> Result<AnySession> {
        Ok(Box::new(Agent::open(self, setup).await?))
    }

    fn prompt<'a>(
        &'a self,
        session: &'a mut AnySession,
        turn: &'a Turn,
    ) -> BoxFuture<'a, Result<StopReason>> {
        Agent::prompt(self, session.downcast_mut().expect(OWN_TYPE), turn)
    }

    fn interrupted<'a>(&'a self, session: &'a mut AnySession) -> BoxFuture<'a, ()> {
        Agent::interrupted(self, session.downcast_mut().expect(OWN_TYPE))
    }

    fn save(&self, session: &AnySession) -> Result<Option<Json>> {
        Agent::save(self, session.downcast_ref().expect(OWN_TYPE))
    }

    fn configured<'a>(
        &'a self,
        session: &'a SessionHandle,
        option: &'a SessionConfigId,
        value: &'a SessionConfigValue,
    ) -> BoxFuture<'a, Result<()>> {
        Agent::configured(self, session, option, value)
    }

    fn cancelled<'a>(
        &'a self,
        session: &'a SessionHandle,
        cancel: &'a CancelNotification,
    ) -> BoxFuture<'a, ()> {
        Agent::cancelled(self, session, cancel)
    }

    fn close(&self, session: AnySession) -> BoxFuture<'_, ()> {
        Agent::close(self, *session.downcast().expect(OWN_TYPE))
    }
}
