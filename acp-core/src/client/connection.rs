use std::path::PathBuf;
use std::sync::Arc;

use acp_types::*;
use futures_util::{Stream, TryStreamExt, stream};
use serde::de::IgnoredAny;

use super::listener::Listener;
use super::machine::{Command, Opening, WholeRequest};
use super::running::Running;
use super::session::Session;
use super::setup::SessionSetup;
use super::shared::AgentHandle;
use crate::error::{Error, ErrorKind, Result};

/// An initialized agent.
///
/// A call that the agent did not advertise fails without being sent. If the agent dies or the
/// connection drops, every pending call fails at once with the cause. The connection ends when
/// [`close`](Self::close) is called, or when all its clones and sessions are dropped.
///
/// ```
/// use acp_core::client::{Connection, Session};
/// use acp_core::{ErrorKind, Result};
///
/// /// Starts a session, and logs in first if the agent wants that.
/// async fn start(agent: &Connection, login: &str) -> Result<Session> {
///     match agent.new_session("/project").await {
///         Err(error) if error.meaning() == ErrorKind::AuthRequired => {
///             agent.authenticate(login).await?;
///             agent.new_session("/project").await
///         }
///         started => started,
///     }
/// }
/// ```
#[derive(Clone, Debug)]
pub struct Connection {
    pub(super) hello: Arc<InitializeResponse>,
    pub(super) running: Arc<Running>,
}

impl Connection {
    /// The agent's answer to `initialize`: its name, capabilities and ways to log in.
    pub fn hello(&self) -> &InitializeResponse {
        &self.hello
    }

    /// The agent, for custom methods.
    pub fn agent(&self) -> &AgentHandle {
        &self.running.agent
    }

    /// Logs in by one of the methods in [`hello`](Self::hello). An agent asks for this by failing a
    /// call with an error that [means](Error::meaning) [`AuthRequired`](crate::ErrorKind::AuthRequired).
    /// A [terminal login](super::Client::terminal_login) is not done this way, and is refused.
    pub async fn authenticate(&self, method: impl Into<AuthMethodId>) -> Result<()> {
        self.run(Command::Authenticate(method.into())).await
    }

    /// Has the agent forget its login.
    pub async fn logout(&self) -> Result<()> {
        self.run(Command::Logout).await
    }

    /// Asks whether the user must log in, and which accounts the agent uses.
    pub async fn auth_status(&self) -> Result<AuthStatusResponse> {
        self.call(AuthStatusRequest::new()).await
    }

    /// Starts the stream of what belongs to no open session. It begins with the last change of the
    /// login and the dropped frames that nobody has heard of.
    ///
    /// # Errors
    ///
    /// Of kind [`Busy`](crate::ErrorKind::Busy) while the connection has another listener.
    pub fn listen(&self) -> Result<Listener> {
        let key = self.running.shared().act(|state| state.machine.listen())?;
        Ok(Listener { agent: self.agent().clone(), key })
    }

    /// Starts a session, given an absolute folder, a whole [`NewSessionRequest`] or a [`SessionSetup`].
    pub async fn new_session(&self, setup: impl Into<SessionSetup>) -> Result<Session> {
        Session::open(&self.running, Opening::New, setup.into()).await
    }

    /// Opens an earlier session, with the same `cwd`. Its history waits in the session's stream,
    /// marked as [replayed](super::Origin::Replay), and chunks of one message may be joined.
    ///
    /// # Errors
    ///
    /// Of kind [`Limit`](crate::ErrorKind::Limit), if the history passes
    /// [`Limits::unread_bytes_hard`](crate::Limits::unread_bytes_hard). The connection goes on, and
    /// [`start_loading`](Self::start_loading) has no such limit.
    pub async fn load_session(
        &self,
        id: impl Into<SessionId>,
        setup: impl Into<SessionSetup>,
    ) -> Result<Session> {
        Session::open(&self.running, Opening::Load(id.into()), setup.into()).await
    }

    /// As [`load_session`](Self::load_session), but returns once the request is on its way. The
    /// history comes as fast as [`Session::next_replayed`] reads it, so it may have any length.
    ///
    /// ```
    /// # async fn example(agent: acp_core::client::Connection) -> acp_core::Result<()> {
    /// let mut session = agent.start_loading("an-id", "/project").await?;
    /// while let Some(event) = session.next_replayed().await? {
    ///     println!("{event:?}");
    /// }
    /// session.prompt("Go on").await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn start_loading(
        &self,
        id: impl Into<SessionId>,
        setup: impl Into<SessionSetup>,
    ) -> Result<Session> {
        Session::start_loading(&self.running, id.into(), setup.into()).await
    }

    /// Opens an earlier session, with the same `cwd`, without its history.
    pub async fn resume_session(
        &self,
        id: impl Into<SessionId>,
        setup: impl Into<SessionSetup>,
    ) -> Result<Session> {
        Session::open(&self.running, Opening::Resume(id.into()), setup.into()).await
    }

    /// Opens an earlier session for a program that does not show its history, by whatever the agent
    /// offers: a resume, and if there is none or that fails, a load. The history is dropped as it comes,
    /// also if the agent sends it with a resume or [behind its answer](super::SessionHandle::catch_up).
    /// For that it waits until the agent has been silent for 200 ms, or for a second after a load that
    /// had brought nothing yet.
    pub async fn continue_session(
        &self,
        id: impl Into<SessionId>,
        setup: impl Into<SessionSetup>,
    ) -> Result<Session> {
        let (id, setup) = (id.into(), setup.into());
        let open = |opening| Session::open_without_history(&self.running, opening, setup.clone());
        match open(Opening::Resume(id.clone())).await {
            Err(error)
                if self.hello.agent_capabilities.load_session
                    && error.meaning() != ErrorKind::AuthRequired =>
            {
                // If the load fails too, the resume's error may be the one that says why.
                let was_sent = error.kind() == ErrorKind::Peer;
                let loaded = open(Opening::Load(id)).await;
                loaded
                    .map_err(|failure| if was_sent { failure.with_source(error) } else { failure })
            }
            resumed => resumed,
        }
    }

    /// Starts a session with the history of the session `id`, which need not be open and stays as it
    /// is. The protocol has not made this stable.
    pub async fn fork_session(
        &self,
        id: impl Into<SessionId>,
        setup: impl Into<SessionSetup>,
    ) -> Result<Session> {
        Session::open(&self.running, Opening::Fork(id.into()), setup.into()).await
    }

    /// The agent's sessions, or those with this `cwd`. Pages are fetched as the stream is read.
    pub fn list_sessions(
        &self,
        cwd: Option<PathBuf>,
    ) -> impl Stream<Item = Result<SessionInfo>> + Send + Unpin + use<> {
        let mut first = ListSessionsRequest::new();
        first.cwd = cwd;
        let pages =
            stream::try_unfold((self.running.clone(), Some(first)), async |(running, request)| {
                let Some(request) = request else { return Ok(None) };
                let page: ListSessionsResponse =
                    running.shared().call(Command::ListSessions(request.clone())).await?;
                // A cursor is opaque, and the last page has none (LIST-2).
                let cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
                if cursor.is_some() && cursor == request.cursor {
                    return Err(Error::other("the agent's list of sessions does not advance"));
                }
                let next = cursor.map(|cursor| request.with_cursor(cursor));
                Ok(Some((stream::iter(page.sessions.into_iter().map(Ok)), (running, next))))
            });
        Box::pin(pages.try_flatten())
    }

    /// Removes a session from the agent's history.
    pub async fn delete_session(&self, id: impl Into<SessionId>) -> Result<()> {
        self.run(Command::DeleteSession(id.into())).await
    }

    /// Renames a session, open or not, and returns the title as the agent has stored it. An open
    /// session's stream shows it too.
    pub async fn set_title(
        &self,
        id: impl Into<SessionId>,
        title: impl Into<String>,
    ) -> Result<String> {
        Ok(self.call(SetSessionTitleRequest::new(id, title)).await?.title)
    }

    /// Sends any [`WholeRequest`] as it is, `_meta` included, and returns the whole answer.
    ///
    /// It has the effects of the shorter method for the same request. Only a config option's value is
    /// not held to those on offer, since an agent may take others.
    ///
    /// ```
    /// # async fn example(agent: acp_core::client::Connection) -> acp_core::Result<()> {
    /// use acp_core::types::{Meta, SetSessionModeRequest};
    ///
    /// let meta = Meta::new(&serde_json::json!({ "trace": 7 }))?;
    /// let answer = agent.call(SetSessionModeRequest::new("an-id", "plan").with_meta(meta)).await?;
    /// println!("{:?}", answer.meta);
    /// # Ok(())
    /// # }
    /// ```
    pub async fn call<R: Request + Into<WholeRequest>>(&self, request: R) -> Result<R::Response> {
        self.running.shared().call(Command::Whole(request.into())).await
    }

    /// Sends a cancel as it is, `_meta` included. If it names an open session, it stops whatever runs
    /// there, as [`TurnHandle::cancel`](super::TurnHandle::cancel) does. If it names a subagent, it
    /// stops only that one and those that work for it.
    ///
    /// # Errors
    ///
    /// If there is no such session, or the subagent does not offer to be cancelled.
    pub fn cancel(&self, cancel: &CancelNotification) -> Result<()> {
        let shared = self.running.shared();
        shared.act(|state| state.machine.cancel_whole(cancel, shared.driver.runtime.now()))
    }

    /// Cancels all turns, ends the connection and waits for its transport to shut down, and for
    /// writes that have started.
    pub async fn close(&self) {
        self.running.hang_up();
        self.running.finished().await;
    }

    /// Whether the link is down, on a connection that may yet be resumed. A [listener](Self::listen) hears
    /// when this changes.
    pub fn is_away(&self) -> bool {
        self.running.shared().inspect(|machine| machine.is_away())
    }

    /// Waits for the connection to end, and returns why it did.
    pub async fn closed(&self) -> Error {
        self.running.finished().await;
        let cause = self.running.shared().inspect(|machine| machine.end_cause().cloned());
        cause.unwrap_or_else(|| Error::disconnected("the runtime is shutting down"))
    }

    async fn run(&self, command: Command) -> Result<()> {
        self.running.shared().call(command).await.map(|IgnoredAny| ())
    }
}
