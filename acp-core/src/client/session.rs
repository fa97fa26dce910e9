use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll};

use acp_types::*;
use futures_util::{Stream, StreamExt};
use serde::de::IgnoredAny;

use super::machine::{ClientMachine, Purpose, Queued, SessionKey};
use super::{AgentHandle, Connection, Event, ModeChoice, PermissionRequest, SessionView};
use crate::engine::Link;
use crate::settings::Settings;
use crate::{Error, ErrorKind, Result, content};

/// An open session: one ordered stream of events for its whole life.
///
/// Keep reading it. Once the unread events of a connection pass
/// [`Limits::unread_bytes_soft`](crate::Limits::unread_bytes_soft), all its turns wait. Dropping a
/// session cancels its turn, ends its terminals and closes it if the agent can.
#[derive(Debug)]
pub struct Session(SessionHandle);

/// Prompts and configures a session, from any task. A [`Session`] derefs to one.
#[derive(Clone, Debug)]
pub struct SessionHandle {
    connection: Connection,
    key: SessionKey,
}

/// The turn that a prompt started. Dropping it changes nothing.
#[derive(Clone, Debug)]
pub struct TurnHandle {
    agent: AgentHandle,
    session: SessionId,
    request: i64,
}

impl Session {
    pub(super) fn new(connection: Connection, id: SessionId, opened_by: i64) -> Self {
        Self(SessionHandle { connection, key: SessionKey { id, opened_by } })
    }

    /// The next event, or `None` once the session is closed or the connection has ended.
    ///
    /// Dropping the future loses nothing, so it can be used in a `select!`.
    pub async fn next(&mut self) -> Option<Event> {
        StreamExt::next(self).await
    }

    /// A handle for other tasks.
    pub fn handle(&self) -> SessionHandle {
        self.0.clone()
    }
}

impl Stream for Session {
    type Item = Event;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        let queued = self.link().lock().poll_event(&self.key, cx.waker());
        queued.map(|queued| {
            Some(match queued? {
                Queued::Update(SessionNotification { update, meta, .. }, origin) => {
                    Event::Update { update, origin, meta }
                }
                Queued::Permission(number, request) => Event::Permission(PermissionRequest {
                    agent: self.connection.agent().clone(),
                    number,
                    request,
                }),
                Queued::TurnEnded(result) => Event::TurnEnded(result),
            })
        })
    }
}

impl Deref for Session {
    type Target = SessionHandle;

    fn deref(&self) -> &SessionHandle {
        &self.0
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.link().lock_at_now().forget(&self.key);
    }
}

impl SessionHandle {
    /// The id that the agent gave the session.
    pub fn id(&self) -> &SessionId {
        &self.key.id
    }

    /// Starts a turn with a message of text, or one other block. See [`send`](Self::send).
    pub async fn prompt(&self, content: impl Into<ContentBlock>) -> Result<TurnHandle> {
        self.send(PromptRequest::new(self.id(), [content.into()])).await
    }

    /// Starts a turn, and returns once the prompt is on its way. The turn's end comes as an event.
    ///
    /// It fails if the last turn has not ended, or the agent does not accept a kind of content.
    pub async fn send(&self, mut request: PromptRequest) -> Result<TurnHandle> {
        request.session_id = self.id().clone();
        content::check_prompt(
            &request.prompt,
            &self.connection.hello.agent_capabilities.prompt_capabilities,
        )?;
        let (id, frame) = self.link().encode_request(PromptRequest::METHOD, request)?;
        let bytes = frame.len();
        self.link()
            .send(bytes, Link::unfenced, |machine| machine.prompt(&self.key, id, frame))
            .await?;
        Ok(TurnHandle {
            agent: self.connection.agent().clone(),
            session: self.id().clone(),
            request: id,
        })
    }

    /// The session's modes as the agent last reported them. Prefer the config options if it has both.
    pub fn modes(&self) -> Option<SessionModeState> {
        self.settings().ok()?.modes
    }

    /// The session's options as the agent last reported them, without those of an unknown type.
    pub fn config_options(&self) -> Vec<SessionConfigOption> {
        self.settings().unwrap_or_default().options
    }

    /// An empty view with the present mode and options, to fold this session's events into.
    pub fn view(&self) -> SessionView {
        let mut view = SessionView::default();
        view.mode = self.modes().map(|modes| modes.current_mode_id);
        view.config_options = self.config_options();
        view
    }

    /// Switches to one of the session's modes. The change also appears in the stream.
    pub async fn set_mode(&self, mode: impl Into<SessionModeId>) -> Result<()> {
        let mode = mode.into();
        self.settings()?.set_mode(&mode)?;
        self.call(
            SetSessionModeRequest::new(self.id(), &mode),
            Purpose::SetMode(self.key.clone(), mode),
        )
        .await
    }

    /// Switches to the mode in which the agent asks before it changes anything, if it has one that
    /// is [known](ModeChoice). Returns how the session stood before, or `None` if it has no modes.
    pub async fn enter_asking_mode(&self) -> Result<Option<ModeChoice>> {
        let Settings { modes, options } = self.settings()?;
        let choice = ModeChoice::of(modes.as_ref(), &options);
        match choice.as_ref().and_then(|choice| Some((&choice.option, choice.change()?))) {
            Some((Some(option), mode)) => self.set_config(option.as_str(), mode.as_str()).await?,
            Some((None, mode)) => self.set_mode(mode).await?,
            None => {}
        }
        Ok(choice)
    }

    /// Sets an option to a value that it offers. The new options also appear in the stream.
    pub async fn set_config(
        &self,
        option: &str,
        value: impl Into<SessionConfigValue>,
    ) -> Result<()> {
        let request = SetSessionConfigOptionRequest::new(self.id(), option, value);
        self.settings()?.set_option(&request.config_id, &request.value)?;
        self.call(request, Purpose::SetConfig(self.key.clone())).await
    }

    /// Cancels the running turn and closes the session. Its stream ends after the events that remain.
    ///
    /// An agent that does not serve `session/close` is only told to cancel.
    pub async fn close(&self) -> Result<()> {
        if !self.link().lock_at_now().begin_close(&self.key) {
            return Ok(());
        }
        match self
            .call(CloseSessionRequest::new(self.id()), Purpose::Leave(self.id().clone()))
            .await
        {
            // GAP-5
            Err(error)
                if error.kind() == ErrorKind::Peer
                    && error.code() == ErrorCode::RESOURCE_NOT_FOUND =>
            {
                Ok(())
            }
            result => result,
        }
    }

    fn link(&self) -> &Link<ClientMachine> {
        self.connection.agent().link()
    }

    fn settings(&self) -> Result<Settings, Error> {
        self.link().lock().settings(&self.key)
    }

    async fn call<R: Request>(&self, params: R, purpose: Purpose) -> Result<()> {
        self.connection.agent().call(R::METHOD, params, purpose).await.map(|IgnoredAny| ())
    }
}

impl TurnHandle {
    /// Asks the agent to stop this turn, and answers its permission requests `cancelled`. After the
    /// turn's end it does nothing, so it cannot hit the next one.
    ///
    /// Updates go on until [`Event::TurnEnded`]. If the agent takes longer than
    /// [`Limits::peer_settle`](crate::Limits::peer_settle), that event has a time-out error, and the
    /// session takes no prompt until the agent has answered.
    pub fn cancel(&self) {
        self.agent.link().lock_at_now().cancel(&self.session, Some(self.request));
    }
}
