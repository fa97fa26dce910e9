use std::future::poll_fn;
use std::ops::Deref;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use acp_types::*;
use futures_channel::oneshot;
use futures_util::future::select;
use futures_util::{Stream, StreamExt};
use serde::de::IgnoredAny;

use super::activity::Activity;
use super::event::Event;
use super::habits::ModeChoice;
use super::machine::{Command, Opening, SessionEvent, SessionKey, TurnId};
use super::running::Running;
use super::setup::SessionSetup;
use super::shared::{AgentHandle, Shared, received};
use super::view::SessionView;
use crate::driver::DriverHandle;
use crate::error::{Error, Result, quoted};
use crate::protocol::marks;

const ROUND_TRIP_PATIENCE: Duration = Duration::from_millis(500);
const SILENCE_AFTER_HISTORY: Duration = Duration::from_millis(200);
/// After a load whose answer came first.
const SILENCE_BEFORE_HISTORY: Duration = Duration::from_secs(1);

/// An open session: one ordered stream of events for its whole life.
///
/// Keep reading it. Once a connection's unread events pass
/// [`Limits::unread_bytes_soft`](crate::Limits::unread_bytes_soft) the agent is made to wait, unless
/// that would [hold up another session](super::machine::ClientMachine::wants_input). Dropping a
/// session cancels its turn, ends its terminals and closes it if the agent can.
///
/// ```
/// use acp_core::client::{Event, Session};
///
/// /// Runs one turn in which no tool is allowed, and returns what the agent said.
/// async fn ask(session: &mut Session, question: &str) -> acp_core::Result<String> {
///     session.prompt(question).await?;
///     let mut answer = String::new();
///     while let Some(event) = session.next().await {
///         answer.extend(event.text());
///         match event {
///             Event::Update { .. } => {}
///             Event::Permission(request) => request.reject(),
///             Event::TurnEnded(end) => return end.map(|_| answer),
///         }
///     }
///     Ok(answer)
/// }
/// ```
#[derive(Debug)]
pub struct Session {
    handle: SessionHandle,
    /// What came of opening it. `None` until the reader has reached the end of a running load.
    opened: Option<Result<()>>,
}

/// Prompts and configures a session, from any task. A [`Session`] derefs to one.
#[derive(Clone, Debug)]
pub struct SessionHandle {
    running: Arc<Running>,
    id: SessionId,
    key: SessionKey,
}

/// The turn that a prompt started. Dropping it changes nothing.
#[derive(Clone, Debug)]
pub struct TurnHandle {
    agent: AgentHandle,
    id: TurnId,
}

impl Session {
    pub(super) async fn open(
        running: &Arc<Running>,
        opening: Opening,
        setup: SessionSetup,
    ) -> Result<Self> {
        Self::open_skipping(running, opening, setup, false).await
    }

    /// Opens an earlier session, and drops its history even if that comes behind the answer.
    pub(super) async fn open_without_history(
        running: &Arc<Running>,
        opening: Opening,
        setup: SessionSetup,
    ) -> Result<Self> {
        let (shared, is_load) = (running.shared(), matches!(opening, Opening::Load(_)));
        let session = Self::open_skipping(running, opening, setup, true).await?;
        if session.has_joined_turn() {
            return Ok(session);
        }
        let owes_history =
            is_load && shared.inspect(|machine| machine.update_count(session.key)) == 0;
        session
            .catch_up(if owes_history { SILENCE_BEFORE_HISTORY } else { SILENCE_AFTER_HISTORY })
            .await;
        shared.act(|state| {
            state.machine.skip_conversation(session.key, false);
            state.machine.end_cause().cloned().map_or(Ok(()), Err)
        })?;
        Ok(session)
    }

    async fn open_skipping(
        running: &Arc<Running>,
        opening: Opening,
        setup: SessionSetup,
        skips_conversation: bool,
    ) -> Result<Self> {
        let (opener, id) = oneshot::channel();
        let key = running.shared().open(opening, setup, |state, key| {
            state.machine.skip_conversation(key, skips_conversation);
            state.openers.insert(key, opener);
        });
        // It exists before its id is known, so that a failure or a dropped future drops it too.
        let mut session = Self::new(running, "".into(), key.await?);
        session.handle.id = received(id).await?;
        session.opened = Some(Ok(()));
        Ok(session)
    }

    pub(super) async fn start_loading(
        running: &Arc<Running>,
        id: SessionId,
        setup: SessionSetup,
    ) -> Result<Self> {
        let key = running.shared().open(Opening::StreamedLoad(id.clone()), setup, |_, _| {});
        Ok(Self::new(running, id, key.await?))
    }

    fn new(running: &Arc<Running>, id: SessionId, key: SessionKey) -> Self {
        Self { handle: SessionHandle { running: running.clone(), id, key }, opened: None }
    }

    /// The next event, or `None` once the session is closed or the connection has ended. It skips
    /// any other [`Activity`], and answers an elicitation `cancel`.
    ///
    /// Dropping the future loses nothing, so it can be used in a `select!`.
    pub async fn next(&mut self) -> Option<Event> {
        StreamExt::next(self).await
    }

    /// As [`next`](Self::next), but skips nothing. Both read the same stream.
    ///
    /// ```
    /// use acp_core::client::{Activity, Event, Session};
    ///
    /// async fn follow(session: &mut Session) {
    ///     while let Some(activity) = session.next_activity().await {
    ///         match activity {
    ///             Activity::Subagent { id, update, .. } => println!("{id:?}: {update:?}"),
    ///             Activity::Elicitation(form) => form.decline(),
    ///             Activity::Event(Event::TurnEnded(_)) => break,
    ///             _ => {}
    ///         }
    ///     }
    /// }
    /// ```
    pub async fn next_activity(&mut self) -> Option<Activity> {
        poll_fn(|cx| self.poll_activity(cx)).await
    }

    /// The next event of the load that [`start_loading`](super::Connection::start_loading) began, or
    /// `None` once that is over. Until then the session takes no prompts and has no settings. For a
    /// session that was opened in another way, it is `None` at once.
    ///
    /// Dropping the future loses nothing. [`next`](Self::next) gives the same events, but goes on past
    /// the end of the load.
    ///
    /// # Errors
    ///
    /// If the load has failed. The session has then ended.
    pub async fn next_replayed(&mut self) -> Result<Option<Event>> {
        if self.opened.is_none()
            && let Some(event) = poll_fn(|cx| self.poll_up_to_loaded(cx)).await
        {
            return Ok(Some(event));
        }
        self.opened.clone().transpose().map(|_| None)
    }

    /// A handle for other tasks.
    pub fn handle(&self) -> SessionHandle {
        self.handle.clone()
    }

    /// Gives `None` at the end of a load, as well as at the end of the stream.
    fn poll_up_to_loaded(&mut self, cx: &Context<'_>) -> Poll<Option<Event>> {
        loop {
            match ready!(self.poll_activity(cx)) {
                Some(Activity::Event(event)) => return Poll::Ready(Some(event)),
                Some(Activity::Loaded(_)) | None => return Poll::Ready(None),
                // An elicitation is cancelled as it is dropped.
                Some(_) => {}
            }
        }
    }

    #[inline]
    fn poll_activity(&mut self, cx: &Context<'_>) -> Poll<Option<Activity>> {
        let event = ready!(self.shared().poll_read(self.key, cx));
        if let Some(SessionEvent::Loaded(result)) = &event {
            self.opened = Some(result.clone());
        }
        Poll::Ready(event.map(|event| Activity::new(event, &self.running.agent)))
    }
}

impl Stream for Session {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        if self.opened.is_none()
            && let Some(event) = ready!(self.poll_up_to_loaded(cx))
        {
            return Poll::Ready(Some(event));
        }
        self.poll_up_to_loaded(cx)
    }
}

impl Deref for Session {
    type Target = SessionHandle;

    fn deref(&self) -> &SessionHandle {
        &self.handle
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.shared().forget(self.key);
    }
}

impl SessionHandle {
    /// The id that the agent gave the session.
    pub fn id(&self) -> &SessionId {
        &self.id
    }

    /// The agent's whole answer to the opening, as it came. That to a load, a resume or a fork has the
    /// same members. `None` until a [running load](super::Connection::start_loading) has succeeded,
    /// and once the [`Session`] is dropped.
    pub fn opening_answer(&self) -> Option<Arc<NewSessionResponse>> {
        self.shared().inspect(|machine| machine.opening_answer(self.key).cloned())
    }

    /// Whether a turn was running when the session was opened, on a server that
    /// [keeps turns](crate::Limits::keep_turns). Its rest comes in the stream, up to an event that
    /// [says how it has ended](super::Event::end_of_other_turn).
    pub fn has_joined_turn(&self) -> bool {
        self.opening_answer().is_some_and(|it| marks::has(it.meta.as_ref(), marks::TURN_RUNNING))
    }

    /// Starts a turn with a message of text, or one other block. See [`send`](Self::send).
    pub async fn prompt(&self, content: impl Into<ContentBlock>) -> Result<TurnHandle> {
        self.send(PromptRequest::new(self.id(), [content.into()])).await
    }

    /// Starts a turn, and returns once the prompt is on its way. The turn's end comes as an event.
    ///
    /// # Errors
    ///
    /// Of kind [`Busy`](crate::ErrorKind::Busy) if the last turn has not ended, unless the agent speaks
    /// version 2 and so holds the prompt. Of kind [`Unsupported`](crate::ErrorKind::Unsupported) if the agent
    /// does not accept a kind of content.
    pub async fn send(&self, mut request: PromptRequest) -> Result<TurnHandle> {
        request.session_id.clone_from(&self.id);
        let prompt = self.shared().encoder.prompt(request)?;
        let id = self.shared().send(|state| state.machine.prompt(self.key, prompt)).await?;
        Ok(TurnHandle { agent: self.running.agent.clone(), id })
    }

    /// The session's modes as the agent last reported them. Prefer the config options if it has both.
    pub fn modes(&self) -> Option<SessionModeState> {
        self.shared().inspect(|machine| machine.modes(self.key).cloned())
    }

    /// The session's options as the agent last reported them, without those of an unknown type. If
    /// the agent offers its models only in the older way, they are the option `model` here.
    pub fn config_options(&self) -> Vec<SessionConfigOption> {
        self.shared()
            .inspect(|machine| machine.config_options(self.key).unwrap_or_default().to_vec())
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
        self.call(Command::SetMode(self.key, mode.into())).await
    }

    /// Switches to the mode in which the agent asks before it changes anything, if it has one that
    /// is [known](ModeChoice). Returns how the session stood before, or `None` if it has no modes.
    ///
    /// # Errors
    ///
    /// If the agent refuses, or answers that it stays in another mode.
    pub async fn enter_asking_mode(&self) -> Result<Option<ModeChoice>> {
        let choice = self.shared().inspect(|machine| {
            let options = machine.config_options(self.key);
            options.map(|options| ModeChoice::of(machine.modes(self.key), options))
        })?;
        match choice.as_ref().and_then(|choice| Some((&choice.option, choice.change()?))) {
            Some((Some(option), mode)) => {
                let change = Command::SetConfig(self.key, option.clone(), mode.as_str().into());
                let answer: SetSessionConfigOptionResponse = self.shared().call(change).await?;
                let mut options = answer.config_options;
                options.retain(|it| it.id == *option);
                if let Some(now) = ModeChoice::of(None, &options).filter(|it| it.change().is_some())
                {
                    return Err(Error::other(format_args!(
                        "it stays in {}",
                        quoted(now.current.as_str())
                    )));
                }
            }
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
        self.call(Command::SetConfig(self.key, option.into(), value.into())).await
    }

    /// Whether a tool call of the session's own can be [cancelled](Self::cancel_tool_call) now.
    #[cfg(feature = "v2")]
    pub fn can_cancel_tool_call(&self, id: &ToolCallId) -> bool {
        self.shared().inspect(|machine| machine.check_tool_call_cancel(&self.id, id).is_ok())
    }

    /// Asks the agent to stop one tool call, while its turn goes on. The call's end comes as an update.
    /// For a subagent's, or for a terminal, [send the whole request](super::Connection::call).
    ///
    /// # Errors
    ///
    /// Of kind [`Unsupported`](crate::ErrorKind::Unsupported) unless the call offers that, which takes version 2.
    #[cfg(feature = "v2")]
    pub async fn cancel_tool_call(&self, id: impl Into<ToolCallId>) -> Result<()> {
        self.call(Command::Whole(v2::CancelToolCallRequest::new(self.id(), id).into())).await
    }

    /// Waits for the updates that the agent still has on their way. Some agents send the last words of
    /// a turn, or a load's history, right behind the answer that should have come last.
    ///
    /// No message says that nothing follows. So this makes one round trip, with the custom request
    /// `_ping` that the agent need not know, and then waits until no update has come for `silence`. An
    /// agent that does not answer gets half a second, and one that never falls silent
    /// [`Limits::peer_settle`](crate::Limits::peer_settle).
    pub async fn catch_up(&self, silence: Duration) {
        let DriverHandle { runtime, limits, .. } = &self.shared().driver;
        let count = || self.shared().inspect(|machine| machine.update_count(self.key));
        let wait_for_silence = async |length| {
            let mut before = None;
            while before != Some(count()) {
                before = Some(count());
                runtime.sleep(length).await;
            }
        };
        let caught_up = async {
            let no_params = Json::new(&serde_json::Map::new()).unwrap_or_default();
            let round_trip = pin!(self.running.agent.request_raw("_ping", &no_params));
            select(round_trip, pin!(wait_for_silence(ROUND_TRIP_PATIENCE))).await;
            wait_for_silence(silence).await;
        };
        select(pin!(caught_up), runtime.sleep(limits.peer_settle())).await;
    }

    /// Cancels the running turn and closes the session. Its stream ends after the events that remain.
    ///
    /// An agent that does not serve `session/close` is only told to cancel.
    pub async fn close(&self) -> Result<()> {
        self.call(Command::Close(self.key)).await
    }

    fn shared(&self) -> &Shared {
        self.running.shared()
    }

    async fn call(&self, command: Command) -> Result<()> {
        self.shared().call(command).await.map(|IgnoredAny| ())
    }
}

impl TurnHandle {
    /// Adds a message to this turn while it runs. This is an extension that only some agents serve.
    /// The answer says whether the message came in time.
    ///
    /// # Errors
    ///
    /// Of kind [`Cancelled`](crate::ErrorKind::Cancelled) if the turn is cancelled or over. Nothing is
    /// sent then.
    pub async fn steer(&self, content: impl Into<ContentBlock>) -> Result<SteeringResponse> {
        self.agent.0.call(Command::Steer(self.id, vec![content.into()])).await
    }

    /// Asks the agent to stop this turn, and answers its and its subagents' questions `cancelled`.
    /// After the turn's end it does nothing, so it cannot hit the next one.
    ///
    /// Updates go on until [`Event::TurnEnded`]. If the agent takes longer than
    /// [`Limits::peer_settle`](crate::Limits::peer_settle), that event has a time-out error, and the
    /// session takes no prompt until the agent has answered.
    pub fn cancel(&self) {
        let now = self.agent.0.driver.runtime.now();
        self.agent.0.act(|state| state.machine.cancel(self.id, now));
    }
}
